//! What `produce` and `consume` share.

use grete_connector::system::{Source, StreamInfo};
use grete_core::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};

/// Reads `--key-separator`. A tab is hard to type, so `\t` stands for one.
pub fn separator(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it must not be empty") } else { Ok(text.replace("\\t", "\t")) }
}

/// Describes a stream that must exist.
pub async fn existing(source: &dyn Source, stream: &str, url: &str) -> Result<StreamInfo> {
    let missing = || Error::config(format!("{url} does not exist")).remedy("check its name");
    source.describe(stream).await?.filter(|info| info.partitions > 0).ok_or_else(missing)
}

/// Counts records on stderr, if that is a terminal.
pub fn progress() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {human_pos} records")?;
    Ok(ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear))
}
