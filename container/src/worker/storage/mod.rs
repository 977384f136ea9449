//! Where state lives below its cache: in a changelog, which is the truth, and in a disposable local copy.

mod local_copy;
mod replica;

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use grete_model::{Error, Result, Split};
pub(super) use replica::{Bounds, Replica};

/// Table files that a worker keeps open, over all its stores.
const OPEN_FILES: usize = 256;

/// What a worker's local copies share.
#[derive(Clone)]
pub(super) struct Storage {
    root: PathBuf,
    blocks: Arc<lsm_tree::Cache>,
    files: Arc<lsm_tree::DescriptorTable>,
    fault: Rc<Cell<Option<Error>>>,
}

impl Storage {
    pub fn new(root: PathBuf, block_bytes: usize) -> Self {
        let blocks = Arc::new(lsm_tree::Cache::with_capacity_bytes(block_bytes as u64));
        Self { root, blocks, files: Arc::new(lsm_tree::DescriptorTable::new(OPEN_FILES)), fault: Rc::default() }
    }

    /// Fails if a local copy has. A task may swallow such an error, and a policy must not blame the record for it.
    pub fn check(&self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)
    }

    fn folder_of(&self, changelog: &Split) -> PathBuf {
        self.root.join(format!("{}.{}", changelog.stream, changelog.partition))
    }
}
