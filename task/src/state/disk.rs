//! What lies behind a cache.

use grete_connector::store::{DiskEntry, KeyRange};
use grete_core::Result;

/// The local copy of a store, which holds committed data only.
pub trait Disk {
    /// A key's value.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;
    /// The entries in a range, in key order.
    fn range(&self, range: &KeyRange) -> Box<dyn Iterator<Item = Result<DiskEntry>> + '_>;
}
