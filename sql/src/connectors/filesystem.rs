//! Files, here, on HDFS or on S3.

use grete_core::format::Framing;

use super::{Binding, Connection, Layout, Request};
use crate::options::size;
use crate::problem::{Checked, unsupported};

pub fn open(request: &Request) -> Checked<Connection> {
    let options = request.options;
    // Flink's oldest connectors have other names for their options.
    let [path, format] =
        if options.text("connector.type").is_some() { ["connector.path", "format.type"] } else { ["path", "format"] };
    let path = options.required(path)?;
    let mut binding = Binding {
        url: path.strip_prefix("file:").filter(|rest| !rest.starts_with("//")).unwrap_or(path).into(),
        ..Binding::default()
    };
    let columns = (0..request.columns.len()).collect();
    let part = if options.text(format) == Some("parquet") {
        let compression = options.choice("parquet.compression", &["snappy", "zstd"])?;
        if !request.is_read {
            binding.stream.push(("file.format", "parquet".into()));
            binding.stream.push(("compression", compression.into()));
            binding.stream.push(("partition.by", request.names(request.partitioned_by)));
        }
        request.rows(columns, false)
    } else if request.partitioned_by.is_empty() {
        request.part(format, columns, "")?
    } else {
        return Err(unsupported(options.at, "PARTITIONED BY in this format", "use parquet, or remove it"));
    };
    let layout = Layout::of_part(part, request.columns.len());
    if layout.value.format.name() == "avro-confluent" {
        return Err(unsupported(options.place(format), "avro-confluent in files", "use json or csv"));
    } else if !request.is_read && layout.value.format.framing() == Framing::CsvRows {
        return Err(unsupported(options.place("csv.header"), "writing a header row", "remove 'csv.header'"));
    }
    let is_watched = options.duration("source.monitor-interval")?.is_some() && request.is_read;
    if is_watched {
        binding.stream.push(("watch", "true".into()));
    }
    let key = "sink.rolling-policy.file-size";
    let bytes =
        options.text(key).map(|text| size(text).ok_or_else(|| options.wrong(key, "a size like 128 MB"))).transpose()?;
    let age = options.duration("sink.rolling-policy.rollover-interval")?.map(|age| age.as_millis() as u64);
    for (key, value) in [("roll.bytes", bytes), ("roll.ms", age)].into_iter().filter(|_| !request.is_read) {
        binding.system.extend(value.map(|value| (key.into(), value.to_string(), false)));
    }
    options.tolerate(&["sink.rolling-policy.check-interval", "sink.rolling-policy.inactivity-interval"]);
    Ok(Connection { is_bounded: !is_watched, can_look_up: true, ..Connection::new(Some(binding), layout) })
}
