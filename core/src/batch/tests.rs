use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::*;

fn field() -> impl Strategy<Value = Option<Vec<u8>>> {
    option::of(vec(any::<u8>(), 0..200))
}

proptest! {
    #[test]
    fn records_come_back_unchanged_from_batches_within_the_limit(
        given in vec((any::<i64>(), field(), field(), vec(("[a-b]{0,2}", field()), 0..3)), 1..40),
        limit in 0..2000usize,
    ) {
        let lists: Vec<HeaderList> = given.iter().map(|(.., headers)| {
            let mut list = HeaderList::default();
            headers.iter().for_each(|(name, value)| list.push(name, value.as_deref()));
            list
        }).collect();
        let records: Vec<RawRecord> = given.iter().zip(&lists).zip(0..).map(|(((timestamp, key, value, _), list), offset)| {
            RawRecord { offset, timestamp: *timestamp, key: key.as_deref(), value: value.as_deref(), headers: list.as_headers() }
        }).collect();

        let mut builder = BatchBuilder::default();
        let mut written: Vec<OutBatch> = records.iter().filter_map(|record| builder.push(record, limit)).collect();
        written.extend(builder.finish());

        let mut batches: Vec<Batch> = Vec::new();
        for batch in written {
            prop_assert!(batch.as_ref().len() <= limit || batch.header().records == 1);
            prop_assert_eq!(BatchHeader::parse(batch.as_ref()), Some(*batch.header()));
            batches.push(batch.into_batch(batches.last().map_or(0, Batch::next_offset)));
        }
        let read: Result<Vec<_>, _> = batches.iter().flat_map(Batch::records).collect();
        prop_assert_eq!(read.unwrap(), records);
    }

    #[test]
    fn a_varints_size_is_known_beforehand(number in any::<i64>(), shift in 0..64u32) {
        let mut bytes = Vec::new();
        varint::put(number >> shift, &mut bytes);
        prop_assert_eq!(bytes.len(), varint::size(number >> shift));
        prop_assert_eq!(varint::take(&mut bytes.as_slice()), Some(number >> shift));
    }

    #[test]
    fn a_truncated_record_is_an_error(value in vec(any::<u8>(), 0..100), cut in 1..7usize) {
        let batch = OutBatch::of(&RawRecord { value: Some(&value), ..RawRecord::default() });
        let bytes = batch.as_ref();
        let batch = Batch::placed(0, bytes[..bytes.len() - cut].to_vec().into()).unwrap();
        prop_assert!(batch.records().map(|record| record.is_err()).eq([true]));
    }
}

#[test]
fn skipping_leaves_the_records_from_an_offset_on() {
    let mut builder = BatchBuilder::default();
    (0..5).for_each(|_| assert!(builder.push(&RawRecord::default(), BATCH_BYTES).is_none()));
    let mut batch = builder.finish().unwrap().into_batch(10);
    batch.skip_to(13).unwrap();
    assert!(batch.records().map(|record| record.unwrap().offset).eq([13, 14]));
}

#[test]
fn keys_hash_as_in_java() {
    for (key, murmur2) in [("21", -973_932_308), ("foobar", -790_332_482), ("abc", 479_470_107)] {
        assert_eq!(partition_for(key.as_bytes(), u32::MAX), (murmur2 & i32::MAX) as u32);
    }
}
