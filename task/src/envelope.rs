//! The format of repartition streams.
//!
//! A record without headers is plain data. Any other has a first header named `grete`, whose value is the format's
//! version and a kind. Kind 0 is data, followed by how many milliseconds its source was ahead of it, as a big-endian
//! `i64`. Kind 1 is an announcement, whose key names a task and whose value is its [`Progress`] as JSON.

use grete_core::batch::{HeaderList, Headers, RawRecord};
use grete_core::{Error, Result, TaskId, now_ms};
use grete_plan::checkpoint::Progress;

const NAME: &[u8] = b"grete";
const VERSION: u8 = 1;
const DATA: u8 = 0;
const ANNOUNCEMENT: u8 = 1;

pub(crate) enum Contents<'a> {
    Data { behind: i64, headers: Headers<'a> },
    Announcement(Box<(String, Progress)>),
}

pub(crate) fn wrap<'a>(behind: i64, headers: Headers<'_>, into: &'a mut HeaderList) -> Headers<'a> {
    let mut value = [VERSION, DATA, 0, 0, 0, 0, 0, 0, 0, 0];
    value[2..].copy_from_slice(&behind.to_be_bytes());
    into.clear();
    into.push(NAME, Some(&value));
    into.extend(headers);
    into.as_headers()
}

/// Hands over the record by which a task tells the next stage of its progress.
pub(crate) fn announce(task: &TaskId, progress: &Progress, send: impl FnOnce(&RawRecord<'_>)) -> Result<()> {
    let mut headers = HeaderList::default();
    headers.push(NAME, Some(&[VERSION, ANNOUNCEMENT]));
    let (key, value) = (task.to_string(), serde_json::to_vec(progress)?);
    let (key, value, headers) = (Some(key.as_bytes()), Some(value.as_slice()), headers.as_headers());
    send(&RawRecord { offset: 0, timestamp: now_ms(), key, value, headers });
    Ok(())
}

pub(crate) fn open<'a>(record: &RawRecord<'a>) -> Result<Contents<'a>> {
    let mut headers = record.headers;
    match headers.next() {
        Some((NAME, Some([VERSION, DATA, behind @ ..]))) => {
            Ok(Contents::Data { behind: i64::from_be_bytes(behind.try_into()?), headers })
        }
        Some((NAME, Some([VERSION, ANNOUNCEMENT]))) => {
            let task = String::from_utf8_lossy(record.key.unwrap_or_default()).into_owned();
            Ok(Contents::Announcement(Box::new((task, serde_json::from_slice(record.value.unwrap_or_default())?))))
        }
        _ => Err(Error::permanent("the record is not in this release's repartition format")
            .remedy("let only this job write to the stream, and run it with the release that did, or a newer one")),
    }
}
