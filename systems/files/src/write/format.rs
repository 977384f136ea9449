//! Tells text outputs from those that only a delivery can write.

use grete_core::{Error, Result, choices, setting};

use crate::StreamSettings;

setting! {
    /// What an output's files are: by default Parquet if its folder's name ends in `.parquet`.
    FORMAT: FileFormat = ["streams.*.file.format"];
}

choices! {
    /// What an output's files are.
    enum FileFormat {
        Text = "text",
        Parquet = "parquet",
    }
}

pub fn is_parquet(settings: &StreamSettings, stream: &str) -> Result<bool> {
    let is_named_so = stream.trim_end_matches('/').to_ascii_lowercase().ends_with(".parquet");
    Ok(settings.of(stream, &FORMAT)?.map_or(is_named_so, |format| format == FileFormat::Parquet))
}

/// The error for a writer that is no delivery.
pub fn only_by_jobs(what: &str) -> Error {
    Error::config(format!("{what} can be written only as a job's output"))
        .remedy("use `grete run copy --input FILE --output URL`")
}
