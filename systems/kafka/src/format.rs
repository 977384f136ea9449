//! What Kafka adds to a record batch: flags, compression and a checksum.

use bytes::Bytes;
use grete_core::batch::{Batch, BatchHeader, HEADER_BYTES, OutBatch};
use grete_core::{Error, Result};

use crate::compression::Codec;

pub const TRANSACTIONAL: u16 = 1 << 4;
pub const CONTROL: u16 = 1 << 5;
/// The checksum covers a batch from here on.
const CHECKED_FROM: usize = 21;
/// The most that one batch may expand to.
const LARGEST_PLAIN_BATCH: usize = 128 << 20;

/// A batch as it is sent, under a header that names its producer.
pub fn seal(mut batch: OutBatch, header: BatchHeader, codec: Codec) -> Result<Bytes> {
    if codec != Codec::None {
        let mut packed = Vec::with_capacity(batch.as_ref().len());
        packed.resize(HEADER_BYTES, 0);
        codec.compress(&batch.as_ref()[HEADER_BYTES..], &mut packed)?;
        // A batch that grew might pass the topic's limit.
        if packed.len() < batch.as_ref().len() {
            packed.shrink_to_fit();
            let length = (packed.len() - BatchHeader::UNCOUNTED_BYTES) as i32;
            let mut header = BatchHeader { length, attributes: header.attributes | codec as u16, ..header };
            packed[..HEADER_BYTES].copy_from_slice(&header.to_bytes());
            header.crc = checksum(&packed);
            packed[..HEADER_BYTES].copy_from_slice(&header.to_bytes());
            return Ok(packed.into());
        }
    }
    batch.set_header(header);
    batch.set_header(BatchHeader { crc: checksum(batch.as_ref()), ..header });
    Ok(Bytes::from_owner(batch))
}

/// The size of a batch once it is sealed with a codec.
pub fn packed_size(batch: &OutBatch, codec: Codec) -> usize {
    let mut packed = Vec::new();
    let fits = batch.as_ref().len() <= LARGEST_PLAIN_BATCH
        && codec.compress(&batch.as_ref()[HEADER_BYTES..], &mut packed).is_ok();
    if fits { HEADER_BYTES + packed.len() } else { batch.as_ref().len() }
}

/// The records of a whole batch as it was fetched.
pub fn open(header: &BatchHeader, mut bytes: Bytes) -> Result<Batch> {
    if checksum(&bytes) != header.crc {
        return Err(unreadable(header.base_offset, "fails its checksum"));
    }
    bytes::Buf::advance(&mut bytes, HEADER_BYTES);
    match Codec::of_attributes(header.attributes) {
        Some(Codec::None) => Ok(Batch::new(header, bytes)),
        Some(codec) => {
            let mut plain = Vec::with_capacity((4 * bytes.len()).min(LARGEST_PLAIN_BATCH));
            codec.decompress(&bytes, LARGEST_PLAIN_BATCH, &mut plain).map_err(|error| {
                unreadable(header.base_offset, &format!("cannot be decompressed with {codec}: {error}"))
            })?;
            Ok(Batch::new(header, plain.into()))
        }
        None => Err(unreadable(header.base_offset, "is compressed with an unknown codec")),
    }
}

#[cold]
pub fn unreadable(offset: i64, problem: &str) -> Error {
    Error::permanent(format!("the record batch at offset {offset} {problem}"))
        .remedy("move the job past it with `grete checkpoint`")
}

fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[CHECKED_FROM..])
}
