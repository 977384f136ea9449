//! Where state lives below its cache: in a changelog, which is the truth, and in a disposable local copy.

mod inspect;
mod local_copy;
mod lsm;
mod replica;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use grete_connector::store::{StoreEngine, StoreProvider};
use grete_core::{Config, Error, Result, ResultExt, Split};
use grete_plan::graph::Graph;

pub use inspect::search_changelog;
pub(super) use replica::{Bounds, Replica};

/// An engine, with its provider's short name.
type Engine = (&'static str, Rc<dyn StoreEngine>);

/// What a worker's local copies share.
#[derive(Clone)]
pub(super) struct Storage {
    root: PathBuf,
    /// By store.
    engines: Rc<BTreeMap<String, Engine>>,
    fault: Rc<Cell<Option<Error>>>,
}

impl Storage {
    pub fn new(root: PathBuf, graph: &Graph, config: &Config, block_bytes: usize) -> Result<Self> {
        let mut users = BTreeMap::<_, (&StoreProvider, Vec<_>)>::new();
        for store in graph.stages.iter().flat_map(|stage| &stage.stores) {
            let provider = StoreProvider::of(&store.name, config)?;
            users.entry(provider.factories[0]).or_insert((provider, Vec::new())).1.push(store.name.clone());
        }
        let (share, mut engines) = (block_bytes / users.len().max(1), BTreeMap::new());
        for (name, (provider, stores)) in users {
            let engine = (provider.start)(share);
            engines.extend(stores.into_iter().map(|store| (store, (name, engine.clone()))));
        }
        if root.exists() {
            keep_private(&root)?;
        }
        Ok(Self { root, engines: Rc::new(engines), fault: Rc::default() })
    }

    fn engine(&self, store: &str) -> Result<&Engine> {
        self.engines.get(store).ok_or_else(|| Error::config(format!("the job has no store named {store}")))
    }

    /// Fails if a local copy has. A task may swallow such an error, and a policy must not blame the record for it.
    pub fn check(&self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)
    }

    fn folder_of(&self, changelog: &Split) -> PathBuf {
        self.root.join(format!("{}.{}", changelog.stream, changelog.partition))
    }
}

/// Closes the job's folder, and so all that is in it, to other users.
fn keep_private(root: &Path) -> Result<()> {
    fs::set_permissions(root, Permissions::from_mode(0o700))
        .context(|| format!("cannot make {} private", root.display()))
}
