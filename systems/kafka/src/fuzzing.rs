//! Ways into the parsers, for the fuzz targets.

use bytes::Bytes;
use grete_core::batch::{Batch, BatchHeader, OutBatch};
use grete_core::config::Value;

use crate::compression::Codec;
use crate::read::fetched::{CHUNK_BYTES, Fetched};
use crate::security::jaas;
use crate::security::stores::jks;

/// A batch as a broker stores it, compressed with the codec of that number.
pub fn stored(batch: OutBatch, codec: u16) -> Option<Bytes> {
    let header = *batch.header();
    crate::format::seal(batch, header, Codec::of_attributes(codec)?).ok()
}

/// The batches in a partition's part of a fetch response. The first one's checksum is made to fit.
pub fn fetched(mut bytes: Vec<u8>) -> Vec<Batch> {
    if let Some(header) = BatchHeader::parse(&bytes)
        && let Some(checked) = bytes.get(21..header.length as u32 as usize + BatchHeader::UNCOUNTED_BYTES)
    {
        let crc = crc_fast::crc32_iscsi(checked);
        bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    }
    Fetched::new(bytes.into(), vec![(0, 1)])
        .and_then(|mut all| all.take(&mut 1, &mut None, CHUNK_BYTES))
        .unwrap_or_default()
}

/// Reads a JAAS entry, and a Java key store.
pub fn credentials(bytes: &[u8]) {
    let _ = (jaas::Jaas::parse(&String::from_utf8_lossy(bytes)), jks::read(bytes, None, Some("word")));
}
