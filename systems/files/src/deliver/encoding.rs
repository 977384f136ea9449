//! How a record waits in the spool, and what kind of file it is for.

use grete_connector::delivery::DeliveredOutput;
use grete_connector::system::Framing;
use grete_core::batch::RawRecord;
use grete_core::{Error, Result};

use crate::Compression;
use crate::write::key_folders;

pub enum Encoding {
    Text {
        framing: Framing,
        compression: Option<Compression>,
        has_key_folders: bool,
    },
    #[cfg(feature = "parquet")]
    Parquet(grete_parquet::Layout, grete_parquet::Codec),
}

/// The record at hand.
#[derive(Default)]
pub struct Scratch {
    pub folder: String,
    pub bytes: Vec<u8>,
    #[cfg(feature = "parquet")]
    spans: Vec<std::ops::Range<usize>>,
}

impl Encoding {
    #[cfg(not(feature = "parquet"))]
    pub fn parquet(_: &DeliveredOutput, _: &[String], _: Option<Compression>) -> Result<Self> {
        Err(Error::config("this program was built without Parquet")
            .remedy("add \"parquet\" to the features of grete in its Cargo.toml"))
    }

    #[cfg(feature = "parquet")]
    pub fn parquet(
        output: &DeliveredOutput,
        partition_by: &[String],
        compression: Option<Compression>,
    ) -> Result<Self> {
        let codec = match compression {
            None | Some(Compression::Snappy) => grete_parquet::Codec::Snappy,
            Some(Compression::Zstd) => grete_parquet::Codec::Zstd,
            Some(other) => {
                return Err(Error::config(format!("Parquet is compressed with snappy or zstd, not {other}")));
            }
        };
        let schema = output.columns()?.ok_or_else(|| {
            let key = grete_connector::delivery::SCHEMA.of(&output.id).key();
            Error::config("Parquet needs columns, and the job's type does not tell them")
                .remedy(format!("list them in {key}, like `id BIGINT, name STRING, at TIMESTAMP_LTZ`"))
        })?;
        if let Some(name) = partition_by.iter().find(|name| crate::listing::is_hidden(name)) {
            return Err(Error::config(format!(
                "readers would pass over folders that are named after the column {name}"
            )));
        }
        Ok(Self::Parquet(grete_parquet::Layout::new(schema, partition_by, output.picks_fields)?, codec))
    }

    pub fn suffix(&self) -> &'static str {
        match self {
            Self::Text { compression, .. } => compression.map_or("", Compression::suffix),
            #[cfg(feature = "parquet")]
            Self::Parquet(..) => ".parquet",
        }
    }

    /// A first guess at the size of a file over what it takes in the spool.
    pub fn usual_shrinking(&self) -> f64 {
        if matches!(self, Self::Text { compression: None, .. }) { 1.0 } else { 0.3 }
    }

    /// Checks a folder that a record has named.
    pub fn check_folder(&self, folder: &str) -> Result<()> {
        if matches!(self, Self::Text { has_key_folders: true, .. }) { key_folders::check(folder) } else { Ok(()) }
    }

    /// Checks a record, gives its bytes for the spool, and adds the folders that its columns or its key name.
    pub fn record(&self, record: &RawRecord<'_>, into: &mut Scratch) -> Result<()> {
        into.bytes.clear();
        match self {
            Self::Text { framing, has_key_folders, .. } => {
                if *has_key_folders {
                    into.folder.extend((!into.folder.is_empty()).then_some('/'));
                    into.folder.push_str(key_folders::folder_of(record)?);
                }
                let key = record.key.filter(|_| !has_key_folders);
                RawRecord { key, ..*record }.write_line(b"\t", &mut into.bytes)?;
                // A CSV row quotes its line breaks.
                match memchr::memchr_iter(b'\n', &into.bytes).nth(1).filter(|_| *framing != Framing::CsvRows) {
                    Some(_) => Err(Error::permanent("it holds a line break, and the file has a line for each record")),
                    None => Ok(()),
                }
            }
            #[cfg(feature = "parquet")]
            Self::Parquet(layout, _) => {
                let row =
                    record.value.ok_or_else(|| Error::permanent("its value is null, and a file cannot delete rows"))?;
                let row = grete_connector::delivery::json::utf8(row)?;
                let folder = |name: &str, value: Option<&str>| crate::hive::push_folder(&mut into.folder, name, value);
                layout.record(row, &mut into.spans, &mut into.bytes, folder)
            }
        }
    }
}
