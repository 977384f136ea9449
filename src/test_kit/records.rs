//! What a test reads from a job.

use grete_core::batch::Batch;
use grete_task::Record;
use grete_task::codec::Codec;

use super::or_panic;

/// Records that were read from a job under test.
pub struct Records<K, V> {
    pub(super) batches: Vec<Batch>,
    pub(super) topic: std::marker::PhantomData<fn() -> (K, V)>,
}

impl<K: Codec, V: Codec> Records<K, V> {
    /// The records, with their timestamps and headers.
    pub fn iter(&self) -> impl Iterator<Item = Record<'_, K, V>> {
        self.batches.iter().flat_map(Batch::records).map(|record| or_panic(record.and_then(|raw| Record::decode(&raw))))
    }

    /// Their keys and values.
    pub fn pairs(&self) -> Vec<(K::View<'_>, V::View<'_>)> {
        self.iter().map(|record| (record.key, record.value)).collect()
    }
}
