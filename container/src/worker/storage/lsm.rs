//! The default engine for local copies: an LSM tree that is only ever added to in sorted runs.

use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use grete_connector::store::{DiskEntry, KeyRange, SortedMap, StoreEngine, StoreProvider};
use grete_core::{Error, Result, inventory};
use lsm_tree::compaction::Leveled;
use lsm_tree::config::PinningPolicy;
use lsm_tree::{AbstractTree, AnyTree, Cache, DescriptorTable, Guard, SeqNo, SequenceNumberCounter};

/// Table files that a worker keeps open, over all its stores.
const OPEN_FILES: usize = 256;
/// How many runs are compacted together. A scan seeks in each of them.
const RUNS_IF_SCANNED: u8 = 4;
/// A lookup asks only their filters, so that the level below can be rewritten less often.
const RUNS_OTHERWISE: u8 = 10;
/// The size that the first level grows to. The library makes it that of so many tables as there are runs.
const FIRST_LEVEL_BYTES: u64 = 256 << 20;

inventory::submit!(StoreProvider {
    factories: &[
        "lsm",
        "storage.kv.RocksDbKeyValueStorageEngineFactory",
        "storage.kv.inmemory.InMemoryKeyValueStorageEngineFactory",
    ],
    start: |memory_bytes| Rc::new(Engine {
        blocks: Arc::new(Cache::with_capacity_bytes(memory_bytes as u64)),
        files: Arc::new(DescriptorTable::new(OPEN_FILES)),
    }),
});

struct Engine {
    blocks: Arc<Cache>,
    files: Arc<DescriptorTable>,
}

struct Tree {
    tree: AnyTree,
    sequence: SequenceNumberCounter,
    /// Whether it has been scanned since the last save.
    is_scanned: AtomicBool,
    compaction: Mutex<Option<JoinHandle<lsm_tree::Result<()>>>>,
}

impl StoreEngine for Engine {
    fn open(&self, folder: &Path) -> Result<Box<dyn SortedMap>> {
        // The library panics without one, and a NodeManager that restarts removes those of its orphans.
        std::env::current_dir().map_err(|_| Error::transient("the process's working folder is gone"))?;
        let sequence = SequenceNumberCounter::default();
        // Filters and indexes go through the block cache in pieces, so that memory does not grow with the state.
        let tree = lsm_tree::Config::new(folder, sequence.clone(), SequenceNumberCounter::default())
            .use_cache(self.blocks.clone())
            .use_descriptor_table(Some(self.files.clone()))
            .filter_block_pinning_policy(PinningPolicy::all(false))
            .index_block_pinning_policy(PinningPolicy::all(false))
            .filter_block_partitioning_policy(PinningPolicy::all(true))
            .index_block_partitioning_policy(PinningPolicy::all(true))
            .open()?;
        sequence.set(tree.get_highest_seqno().map_or(1, |highest| highest + 1));
        Ok(Box::new(Tree { tree, sequence, is_scanned: AtomicBool::default(), compaction: Mutex::default() }))
    }
}

impl Tree {
    fn compaction(&self) -> MutexGuard<'_, Option<JoinHandle<lsm_tree::Result<()>>>> {
        self.compaction.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn compact(&self) -> Result<()> {
        /// One compaction at a time bounds a container's memory and leaves its cores to the workers.
        static TURN: Mutex<()> = Mutex::new(());
        let runs = if self.is_scanned.swap(false, Ordering::Relaxed) { RUNS_IF_SCANNED } else { RUNS_OTHERWISE };
        // With twice as many, a save waits, or reads would slow without bound.
        if self.is_busy() && self.tree.l0_run_count() <= 2 * usize::from(runs) {
            return Ok(());
        }
        self.close()?;
        let (tree, sequence) = (self.tree.clone(), self.sequence.clone());
        let table_bytes = FIRST_LEVEL_BYTES / u64::from(runs);
        let strategy = Arc::new(Leveled::default().with_l0_threshold(runs).with_table_target_size(table_bytes));
        *self.compaction() = Some(std::thread::Builder::new().name("compaction".into()).spawn(move || {
            let _turn = TURN.lock();
            loop {
                let before = tree.current_version().id();
                tree.compact(strategy.clone(), sequence.get())?;
                if tree.current_version().id() == before {
                    return Ok(());
                }
            }
        })?);
        Ok(())
    }
}

impl SortedMap for Tree {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.tree.get(key, SeqNo::MAX)?.map(|value| value.to_vec()))
    }

    fn range(&self, range: KeyRange) -> Box<dyn Iterator<Item = Result<DiskEntry>> + '_> {
        self.is_scanned.store(true, Ordering::Relaxed);
        Box::new(self.tree.range(range, SeqNo::MAX, None).map(|entry| {
            let (key, value) = entry.into_inner()?;
            Ok((key.to_vec(), value.to_vec()))
        }))
    }

    fn save(&self, changes: &mut dyn Iterator<Item = (Vec<u8>, Option<&[u8]>)>) -> Result<()> {
        let mut run = self.tree.ingestion()?;
        for (key, value) in changes {
            match value {
                Some(value) => run.write(key, value)?,
                None => run.write_tombstone(key)?,
            }
        }
        run.finish()?;
        self.compact()
    }

    fn bytes(&self) -> u64 {
        self.tree.disk_space()
    }

    fn is_busy(&self) -> bool {
        self.compaction().as_ref().is_some_and(|running| !running.is_finished())
    }

    fn close(&self) -> Result<()> {
        let Some(running) = self.compaction().take() else { return Ok(()) };
        Ok(running.join().map_err(|_| Error::transient("its compaction panicked"))??)
    }
}
