//! The format of repartition streams.
//!
//! A record without headers is plain data. Any other has a first header named `grete`, whose value is a version and a
//! kind, and then big-endian numbers:
//!
//! | Version | Kind | Is | Numbers |
//! |---|---|---|---|
//! | 1 | 0 | Data | How many milliseconds its source was ahead of it, as an `i64` |
//! | 1 | 1 | A marker, which says nothing | |
//! | 2 | 2 | An announcement | The model's generation and the task's number as `u32`, and its watermark as an `i64` |

use grete_core::batch::{HeaderList, Headers, RawRecord};
use grete_core::{Error, Result, now_ms};

const NAME: &[u8] = b"grete";
const DATA: [u8; 2] = [1, 0];
const MARKER: [u8; 2] = [1, 1];
const ANNOUNCEMENT: [u8; 2] = [2, 2];

/// What a record of a repartition stream is.
pub enum Contents<'a> {
    /// One that a task sent.
    Data {
        /// How many milliseconds its source was ahead of it.
        behind: i64,
        /// Its own headers.
        headers: Headers<'a>,
    },
    /// One of Grete's own, which may announce a watermark.
    Control(Option<Announcement>),
}

/// A task's watermark, sent among its records so that the next stage need not wait for a commit's worth of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Announcement {
    /// That of the job's model.
    pub generation: u32,
    /// The task's number in the job.
    pub task: u32,
    /// Its watermark.
    pub watermark: i64,
}

/// The headers for data that lags its source by so many milliseconds, or has headers of its own.
pub fn wrap<'a>(behind: i64, headers: Headers<'_>, into: &'a mut HeaderList) -> Headers<'a> {
    let mut value = [DATA[0], DATA[1], 0, 0, 0, 0, 0, 0, 0, 0];
    value[2..].copy_from_slice(&behind.to_be_bytes());
    into.clear();
    into.push(NAME, Some(&value));
    into.extend(headers);
    into.as_headers()
}

/// The record for an announcement, or a marker.
pub fn control(announcement: Option<Announcement>, headers: &mut HeaderList) -> RawRecord<'_> {
    let value = announcement.map_or(MARKER.to_vec(), |Announcement { generation, task, watermark }| {
        [&ANNOUNCEMENT[..], &generation.to_be_bytes(), &task.to_be_bytes(), &watermark.to_be_bytes()].concat()
    });
    headers.clear();
    headers.push(NAME, Some(&value));
    RawRecord { timestamp: now_ms(), headers: headers.as_headers(), ..RawRecord::default() }
}

/// Reads a record's envelope.
pub fn open<'a>(record: &RawRecord<'a>) -> Result<Contents<'a>> {
    let mut headers = record.headers;
    let Some((name, value)) = headers.next() else { return Ok(Contents::Data { behind: 0, headers }) };
    match value.filter(|_| name == NAME).and_then(<[u8]>::split_first_chunk) {
        Some((&DATA, behind)) => Ok(Contents::Data { behind: i64::from_be_bytes(behind.try_into()?), headers }),
        Some((&MARKER, [])) => Ok(Contents::Control(None)),
        Some((&ANNOUNCEMENT, numbers)) if numbers.len() == 16 => Ok(Contents::Control(Some(Announcement {
            generation: u32::from_be_bytes(numbers[..4].try_into()?),
            task: u32::from_be_bytes(numbers[4..8].try_into()?),
            watermark: i64::from_be_bytes(numbers[8..].try_into()?),
        }))),
        _ => Err(Error::permanent("the record is not in this release's repartition format")
            .remedy("let only this job write to the stream, and run it with the release that did, or a newer one")),
    }
}
