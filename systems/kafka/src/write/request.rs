//! Encodes a produce request around its batches. The protocol crate would copy them into it.

use bytes::{BufMut, Bytes};
use grete_core::Split;

/// From this version on, lengths are varints and structures end in tagged fields.
const FLEXIBLE: i16 = 9;
const ACKS_ALL: i16 = -1;
/// Smaller batches are copied, which costs less than a piece of their own.
const SMALLEST_PIECE: usize = 2048;

struct Encoder {
    flexible: bool,
    pieces: Vec<Bytes>,
    open: Vec<u8>,
}

impl Encoder {
    /// The length of an array or of bytes, or of a string, which takes fewer bytes in old versions. -1 is null.
    fn length(&mut self, length: i64, old_bytes: usize) {
        if !self.flexible {
            return self.open.put_int(length, old_bytes);
        }
        let mut rest = length + 1;
        while rest >= 0x80 {
            self.open.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.open.push(rest as u8);
    }

    fn string(&mut self, text: Option<&str>) {
        self.length(text.map_or(-1, |text| text.len() as i64), 2);
        self.open.put_slice(text.unwrap_or_default().as_bytes());
    }

    fn batch(&mut self, batch: &Bytes) {
        self.length(batch.len() as i64, 4);
        if batch.len() < SMALLEST_PIECE {
            self.open.put_slice(batch);
        } else {
            self.pieces.extend([std::mem::take(&mut self.open).into(), batch.clone()]);
        }
    }

    fn end_structure(&mut self) {
        self.open.extend(self.flexible.then_some(0));
    }
}

/// The body of a request with one batch for each of some partitions, which are in order.
pub fn encode(version: i16, transactional_id: Option<&str>, timeout_ms: i32, batches: &[(Split, Bytes)]) -> Vec<Bytes> {
    let mut encoder = Encoder { flexible: version >= FLEXIBLE, pieces: Vec::new(), open: Vec::new() };
    encoder.string(transactional_id);
    encoder.open.put_i16(ACKS_ALL);
    encoder.open.put_i32(timeout_ms);
    let topics = batches.chunk_by(|(a, _), (b, _)| a.stream == b.stream);
    encoder.length(topics.clone().count() as i64, 4);
    for partitions in topics {
        encoder.string(Some(&partitions[0].0.stream));
        encoder.length(partitions.len() as i64, 4);
        for (split, batch) in partitions {
            encoder.open.put_u32(split.partition);
            encoder.batch(batch);
            encoder.end_structure();
        }
        encoder.end_structure();
    }
    encoder.end_structure();
    encoder.pieces.push(encoder.open.into());
    encoder.pieces
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::ProduceRequest;
    use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
    use kafka_protocol::protocol::Encodable;

    use super::*;
    use crate::cluster::metadata::by_topic;
    use crate::net::{Api, text};

    #[test]
    fn the_bytes_are_those_of_the_protocol_crate() {
        let batches = [("a", 0, 70), ("a", 3, 200_000), ("b", 1, 127)]
            .map(|(topic, partition, size)| (Split::new(topic, partition), Bytes::from(vec![partition as u8; size])));
        let topics = by_topic(
            &batches,
            |(split, _)| split,
            |(split, batch)| {
                PartitionProduceData::default().with_index(split.partition as i32).with_records(Some(batch.clone()))
            },
            |(split, _), all| TopicProduceData::default().with_name(text(&split.stream)).with_partition_data(all),
        );
        for version in ProduceRequest::SPOKEN {
            for id in [None, Some("id")] {
                let request =
                    ProduceRequest::default().with_acks(-1).with_timeout_ms(9).with_topic_data(topics.clone());
                let mut expected = Vec::new();
                request.with_transactional_id(id.map(text)).encode(&mut expected, version).unwrap();
                assert!(encode(version, id, 9, &batches).concat() == expected, "version {version}, id {id:?}");
            }
        }
    }
}
