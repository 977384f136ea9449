//! Files, here, on HDFS or on S3.

use std::fmt::{self, Write};
use std::rc::Rc;

use bumpalo::Bump;
use grete_core::format::Framing;
use grete_core::{Error, Result};
use grete_task::codec::Field;

use super::{Binding, Connection, Layout, Part, PartitionCommit, Request};
use crate::data::spelling::{Spelt, Style};
use crate::data::{Type, Value};
use crate::formats::{Format, Rows, Sign};
use crate::need::Need;
use crate::options::size;
use crate::problem::{Checked, unsupported};

/// Files have their size without compaction, and are finished by their age alone.
const IDLE: [&str; 5] = [
    "auto-compaction",
    "compaction.file-size",
    "sink.rolling-policy.check-interval",
    "sink.rolling-policy.inactivity-interval",
    "sink.shuffle-by-partition.enable",
];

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
    } else {
        request.part(
            format,
            (0..request.columns.len()).filter(|at| !request.partitioned_by.contains(at)).collect(),
            "",
        )?
    };
    let mut layout = Layout::of_part(part, request.columns.len());
    if layout.value.columns.len() < request.columns.len() {
        layout.key = Some(folders(request)?);
        binding.stream.push(("key.folders", "true".into()));
    }
    let partition_commit = PartitionCommit::of(request, &mut binding)?;
    if !request.is_read && layout.value.format.framing() == Framing::CsvRows {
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
    options.tolerate(&IDLE);
    Ok(Connection {
        is_bounded: !is_watched,
        can_look_up: true,
        partition_commit,
        ..Connection::new(Some(binding), layout)
    })
}

fn folders(request: &Request) -> Checked<Part> {
    if request.is_read {
        let remedy = "declare the table again for reading, without its partition columns";
        return Err(unsupported(request.options.at, "reading a table that is PARTITIONED BY", remedy));
    }
    let columns = request.partitioned_by.iter().map(|at| request.columns[*at].clone()).collect();
    let default = request.options.text("partition.default-name").unwrap_or("__DEFAULT_PARTITION__").into();
    Ok(Part { format: Rc::new(Folders { columns, default }), columns: request.partitioned_by.into() })
}

/// A path as Hive names its partitions, such as `day=2024-01-01/time=12%3A30`.
struct Folders {
    columns: Vec<(String, Type)>,
    /// What stands for null, and for empty text.
    default: String,
}

/// Escapes the text that it is given.
struct Escaped<'a>(&'a mut Vec<u8>);

impl fmt::Write for Escaped<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let digit = |half: u8| b"0123456789ABCDEF"[usize::from(half)];
        for byte in text.bytes() {
            if byte.is_ascii_control() || byte.is_ascii_punctuation() && b"\"#%'*/:=?\\{}[]^".contains(&byte) {
                self.0.extend([b'%', digit(byte >> 4), digit(byte & 15)]);
            } else {
                self.0.push(byte);
            }
        }
        Ok(())
    }
}

impl Format for Folders {
    fn name(&self) -> &'static str {
        "folders"
    }

    fn read<'a>(&self, _: Field<'a>, _: &Need, _: &'a Bump, _: &mut Rows<'a>) -> Result<()> {
        Err(Error::config("the names of folders cannot be read"))
    }

    fn write(&self, row: &[Value<'_>], _: Sign, into: &mut Vec<u8>) -> Result<()> {
        for (at, (value, (name, of))) in row.iter().zip(&self.columns).enumerate() {
            into.extend((at > 0).then_some(b'/'));
            Escaped(into).write_str(name)?;
            into.push(b'=');
            match value {
                Value::Null | Value::Text("") => Escaped(into).write_str(&self.default),
                Value::Text(text) => Escaped(into).write_str(text),
                other => write!(Escaped(into), "{}", Spelt(*other, of, Style::Data(' '))),
            }?;
        }
        Ok(())
    }
}
