//! The errors that every log gives in the same words.

use std::ops::Range;

use grete_core::{Error, Result, Split};

use crate::system::{Position, StreamSpec};

const REWIND: &str = "choose where to go on with `grete checkpoint`, or start afresh with `grete reset`";

/// The stream or its partition does not exist.
pub fn missing(split: &Split) -> Error {
    Error::permanent(format!("{split} does not exist")).remedy("check the name, or create it")
}

/// The stream is not the one that an offset was taken from.
pub fn recreated(split: &Split) -> Error {
    Error::permanent(format!("{split} was deleted and created anew, so its offsets have started again")).remedy(REWIND)
}

/// Records that were read are no longer in the partition.
pub fn truncated(split: &Split, offset: i64, end: i64) -> Error {
    Error::permanent(format!("{split} was read up to offset {offset}, but has been cut back to {end}")).remedy(REWIND)
}

/// Refuses a position that was taken in another stream of the same name.
pub fn check_identity(split: &Split, position: &Position, identity: Option<&str>) -> Result<()> {
    match (position.identity.as_deref(), identity) {
        (Some(then), Some(now)) if then != now => Err(recreated(split)),
        _ => Ok(()),
    }
}

/// Refuses an offset that is neither kept nor the next to be written.
pub fn check_offset(split: &Split, offset: i64, kept: Range<i64>) -> Result<()> {
    if offset < kept.start {
        let message = format!("{split}: offsets {offset} to {} were deleted before they were read", kept.start - 1);
        return Err(Error::permanent(message).remedy(REWIND));
    }
    if offset > kept.end { Err(truncated(split, offset, kept.end)) } else { Ok(()) }
}

/// Refuses an existing stream with another partition count than is needed.
pub fn check_partitions(spec: &StreamSpec, partitions: u32) -> Result<()> {
    if partitions == spec.partitions {
        return Ok(());
    }
    Err(Error::config(format!("{} has {partitions} partitions, but the job needs {}", spec.name, spec.partitions))
        .remedy("start afresh with `grete reset`, or under another job.id"))
}

/// An existing stream was made for something else.
pub fn other_purpose(spec: &StreamSpec) -> Error {
    Error::config(format!("{} exists, and is not a {} stream", spec.name, format!("{:?}", spec.purpose).to_lowercase()))
        .remedy("remove it with `grete reset`, or use another job.id")
}

/// Refuses a name that Kafka would not take for a topic.
pub fn check_topic_name(name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&name.len()) && name.bytes().all(allowed) && name != "." && name != ".." {
        return Ok(());
    }
    Err(Error::config(format!("{name:?} is not a valid topic name"))
        .remedy("use 1 to 249 ASCII letters, digits, dots, hyphens and underscores"))
}

/// Like [`check_topic_name`], but lets a pattern pass.
pub fn check_topic_or_pattern(name: &str) -> Result<()> {
    if name.starts_with('^') { Ok(()) } else { check_topic_name(name) }
}
