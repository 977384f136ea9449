//! What keeps the local copy of a store on disk. The changelog is the truth, so a copy may be thrown away at any time.

use std::ops::Bound;
use std::path::Path;
use std::rc::Rc;

use grete_core::{Config, Result, inventory, setting};

use crate::provider::Provider;

setting! {
    /// The provider of a store's local copy.
    pub STORE_FACTORY: String = ["stores.*.factory"], default "lsm";
}

/// The bounds of a scan.
pub type KeyRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);
/// A key and its value.
pub type DiskEntry = (Vec<u8>, Vec<u8>);

/// A kind of local copy. Register one from any crate with `inventory::submit!`.
pub struct StoreProvider {
    /// The values of `stores.NAME.factory` that choose it, without `org.apache.` or `samza.`; the short one first.
    pub factories: &'static [&'static str],
    /// Starts it for one worker, whose stores may together keep so many bytes of it in memory.
    pub start: fn(memory_bytes: usize) -> Rc<dyn StoreEngine>,
}

inventory::collect!(StoreProvider);

impl Provider for StoreProvider {
    fn names(&self) -> &'static [&'static str] {
        self.factories
    }
}

impl StoreProvider {
    /// The provider that the config names for a store.
    pub fn of(store: &str, config: &Config) -> Result<&'static Self> {
        let setting = STORE_FACTORY.of(store);
        let factory = config.get(&setting)?;
        Self::named(&factory)
            .ok_or_else(|| Self::unknown(format!("store {store} has the unknown factory {factory}"), &setting.key()))
    }
}

/// Opens one worker's local copies.
pub trait StoreEngine {
    /// Opens the copy in a folder, or makes an empty one if there is no such folder.
    fn open(&self, folder: &Path) -> Result<Box<dyn SortedMap>>;
}

/// Keys and values on disk. After any error it is rebuilt from the changelog.
///
/// One thread may read it while another saves.
pub trait SortedMap: Send + Sync {
    /// A key's value.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// The entries in a range, in key order.
    fn range(&self, range: KeyRange) -> Box<dyn Iterator<Item = Result<DiskEntry>> + '_>;

    /// Sets or deletes keys, which come in order. After a crash it has all of these changes or none.
    fn save(&self, changes: &mut dyn Iterator<Item = (Vec<u8>, Option<&[u8]>)>) -> Result<()>;

    /// The size of its files.
    fn bytes(&self) -> u64;

    /// Whether [`close`](Self::close) would have to wait.
    fn is_busy(&self) -> bool {
        false
    }

    /// Ends its background work, before its folder is given up.
    fn close(&self) -> Result<()> {
        Ok(())
    }
}
