//! Searches a store that no task runs, by restoring it into a temporary local copy.

use std::rc::Rc;

use futures_util::TryStreamExt;
use grete_control::stored::Batches;
use grete_core::query::{Findings, StateQuery};
use grete_core::{Config, Error, Result, Split, now_ms};
use grete_task::engine::{Program, StateControl};

use super::Storage;
use super::local_copy::{LocalCopy, Tag};
use crate::worker::panic::catch_panic;

const CACHE_BYTES: usize = 64 << 20;
const BLOCK_BYTES: usize = 8 << 20;

/// What a query finds in one task's store, given its changelog.
pub async fn search_changelog(
    program: &Program,
    config: &Config,
    query: &StateQuery,
    task: u32,
    mut changelog: Batches<'_>,
) -> Result<Findings> {
    let has_store = |stage: &grete_plan::graph::Stage| stage.stores.iter().any(|store| store.name == query.store);
    let missing = || Error::config(format!("the job's code has no store named {}", query.store));
    let code = &program.stages[program.graph.stages.iter().position(has_store).ok_or_else(missing)?];
    let folder = tempfile::TempDir::with_prefix("grete-")?;
    let storage = Storage::new(folder.path().into(), &program.graph, config, BLOCK_BYTES)?;
    let copy = Rc::new(LocalCopy::create(&storage, &query.store, &Split::new("inspected", task))?);
    let (_, mut state) = code.new_task();
    let index = state.attach(&query.store, usize::MAX)?;
    while let Some(batch) = changelog.try_next().await? {
        let cache = state.cache(index)?;
        for record in batch.records() {
            let record = record?;
            cache.restore(record.key.unwrap_or_default(), record.value, false);
        }
        if cache.bytes() > CACHE_BYTES {
            cache.save(|changes| copy.save(&Tag::default(), changes))?;
            cache.evict(copy.clone());
        }
    }
    state.begin(now_ms());
    catch_panic(|| code.search(&mut state, task, query).ok_or_else(missing)?)
}
