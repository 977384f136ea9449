//! Who and where a container is.

use std::path::PathBuf;

use crate::{AllocationId, Endpoint};

/// What a container is started with, besides the config.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Its run.
    pub run: String,
    /// Its name.
    pub allocation: AllocationId,
    /// Its AM.
    pub master: Endpoint,
    /// What it runs in.
    pub hosting: Hosting,
    /// Where the job keeps local state on this host.
    pub state_dir: PathBuf,
}

/// What a container runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hosting {
    /// A thread of the AM's process, to which signals belong.
    Thread,
    /// A child of the AM's process, which ends with it.
    Process,
    /// An allocation, which outlives an AM.
    Yarn,
}
