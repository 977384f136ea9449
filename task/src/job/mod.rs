//! How a job's code declares its stages.

mod check;
mod delivery;
mod keyed_by;
mod program;
mod stage;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use grete_core::{Config, Error, Result};
use grete_plan::graph::Graph;

use crate::codec::Codec;
use crate::{Input, Task};
pub use keyed_by::KeyedBy;
pub use program::{Hook, Program, StageProgram};
pub use stage::{Stage, StageKeying, StageTiming, TaskStage};

/// A job under construction: stages, joined by repartition streams.
#[derive(Clone)]
pub struct Job {
    draft: Rc<RefCell<program::Draft>>,
    config: Rc<Config>,
}

impl Job {
    /// Adds a stage that runs a task on each partition of an input. `task` declares what it needs, and makes it.
    pub fn task<K: Codec, V: Codec, T: Task<K, V>>(
        &self,
        input: impl Into<Input<K, V>>,
        task: impl FnOnce(&Stage) -> T,
    ) -> TaskStage<T> {
        let stage = self.stage();
        let task = task(&stage);
        TaskStage::new(stage, input.into(), task)
    }

    /// Adds an empty stage, whose work is then given as closures.
    pub fn stage(&self) -> Stage {
        Stage::new(self.clone())
    }

    /// The job's config.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// A value from the config, or a default if the key is not set. A bad value fails the job at `plan`.
    pub fn setting<T: grete_core::config::Value>(&self, key: &str, default: T) -> T {
        self.config.parse(key).map_err(|error| self.refuse(error)).ok().flatten().unwrap_or(default)
    }

    /// Makes the job fail at `plan`, with the first error given.
    pub fn refuse(&self, error: Error) {
        self.draft.borrow_mut().error.get_or_insert(error);
    }
}

/// How operators use the times of a job's inputs, by id.
pub trait TimeUse {
    /// The input fills a table, of which only the current rows count.
    fn read_as_table(&self, input: &str);

    /// Results depend on the input's times, even if it also fills a table.
    fn wait_for_time_of(&self, input: &str);
}

impl TimeUse for Job {
    fn read_as_table(&self, input: &str) {
        self.draft.borrow_mut().is_table.entry(input.to_owned()).or_insert(true);
    }

    fn wait_for_time_of(&self, input: &str) {
        self.draft.borrow_mut().is_table.insert(input.to_owned(), false);
    }
}

/// How a job says that its later results replace earlier ones.
pub trait Updating {
    /// The query with this fingerprint keeps its rows in the output up to date. A change that ends it needs consent.
    fn keep_up_to_date(&self, output: &str, query: String);

    /// A fold takes the results of one without a window as separate records, which is right only if they are final.
    fn refold(&self, first: &str, second: &str);
}

impl Updating for Job {
    fn keep_up_to_date(&self, output: &str, query: String) {
        self.draft.borrow_mut().queries.entry(output.to_owned()).or_default().insert(query);
    }

    fn refold(&self, first: &str, second: &str) {
        self.draft.borrow_mut().refold.get_or_insert_with(|| [first.into(), second.into()]);
    }
}

/// A job's name and the function that declares it. Client, AM and each worker call the function, and must get the same job.
#[derive(Clone)]
pub struct Definition {
    name: Arc<str>,
    declare: Arc<dyn Fn(&Job) + Send + Sync>,
}

impl Definition {
    /// Names a job.
    pub fn new(name: &str, declare: impl Fn(&Job) + Send + Sync + 'static) -> Self {
        Self { name: name.into(), declare: Arc::new(declare) }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its stages and streams.
    pub fn graph(&self, config: &Config) -> Result<Graph> {
        Ok(self.program(config)?.graph)
    }

    /// Its stages with their code.
    pub fn program(&self, config: &Config) -> Result<Program> {
        let job = Job { draft: Rc::default(), config: Rc::new(config.clone()) };
        (self.declare)(&job);
        job.add_deliveries()?;
        job.draft.take().finish().map_err(|error| error.context(format!("job {}", self.name)))
    }
}
