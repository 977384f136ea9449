//! Takes what a job has stored over to another shape of the job. Facts go by what they are about, not by a task's place.
//!
//! | Fact | Belongs to | See |
//! |---|---|---|
//! | An offset | A partition and the stage that reads it, also while that is bound to something else | `offsets` |
//! | State and timers | A store's name and each entry's routing key | `stores` |
//! | Unread records | A repartition stream's id and each record's key | `streams` |
//! | Rows that are kept up to date | The output's stream and the query that wrote them | `queries` |
//! | Part files | A task's number, which no other task ever gets | `tasks` |

mod change;
mod offsets;
mod queries;
mod stores;
mod streams;
mod tasks;
mod transfer;

use std::collections::{BTreeMap, BTreeSet};

pub use change::{Change, Fate};
use grete_core::{Config, Error, Result, StreamName, TaskId, setting};
pub use transfer::{Cargo, Route, Transfer};

use crate::checkpoint::{Checkpoint, Checkpoints, Unbound};
use crate::{JobModel, Plan, StageModel};

setting! {
    /// The stores, repartition streams and queries whose contents or results a change may abandon.
    pub DROP: Vec<String> = ["job.drop"], default "";
}

/// All that a job has stored, but for the contents of its stores and repartition streams.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recorded {
    /// Its tasks and streams.
    pub model: JobModel,
    /// Where each task goes on.
    pub checkpoints: Checkpoints,
    /// Its offsets in streams that it does not read now.
    pub unbound: Unbound,
}

/// What a migration must know beyond the two shapes.
#[derive(Clone, Debug, Default)]
pub struct Circumstances {
    /// The ids of the repartition streams that hold unread records. `None` means that the job still runs.
    pub unread: Option<BTreeSet<String>>,
    /// Whether the contents lie in a savepoint, so that all of them move.
    pub is_import: bool,
    /// The wall clock.
    pub now: i64,
}

/// How a job gets from one shape to another.
#[derive(Clone, Debug, Default)]
pub struct Migration {
    /// What it has stored afterwards, but for the marks of the changelogs that are transferred.
    pub after: Recorded,
    /// Whether the checkpoints must be written anew.
    pub rewrites: bool,
    /// The records to copy into new streams first.
    pub transfers: Vec<Transfer>,
    /// What removed tasks have promised, to be published first.
    pub promises: Vec<Promise>,
    /// The own streams that are to start empty, whatever an interrupted attempt has left in them.
    pub fresh_streams: BTreeSet<String>,
    /// Whether the running job must empty its repartition streams before it stops.
    pub needs_drain: bool,
    /// What happens, for people.
    pub changes: Vec<Change>,
}

/// Output that is committed, but may still be hidden.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Promise {
    /// The output.
    pub stream: StreamName,
    /// The number of the task that wrote it.
    pub task: u32,
    /// What its sink needs to publish it.
    pub promise: String,
}

impl Migration {
    /// That of a job which has stored nothing.
    pub fn first(model: JobModel) -> Self {
        Self { after: Recorded { model, ..Recorded::default() }, ..Self::default() }
    }
}

/// Takes a job from what it has stored to a plan and the model that [`JobModel::new`] made for it.
///
/// It refuses to abandon state or unread records that `job.drop` does not name.
pub fn migrate(
    old: &Recorded,
    plan: &Plan,
    model: JobModel,
    config: &Config,
    circumstances: &Circumstances,
) -> Result<Migration> {
    let checkpoints = model.tasks().map(|task| (task, Checkpoint::default())).collect();
    let mut work = Work {
        old,
        plan,
        circumstances,
        generation: old.model.generation + 1,
        may_drop: config.get(&DROP)?,
        obstacles: Vec::new(),
        heritage: BTreeMap::new(),
        migration: Migration {
            after: Recorded { model, checkpoints, unbound: Unbound::default() },
            ..Migration::default()
        },
    };
    work.carry_streams();
    work.carry_offsets();
    work.carry_stores();
    work.carry_tasks();
    work.carry_queries();
    work.refuse_obstacles()?;
    Ok(work.finish())
}

/// The model for a running job whose inputs have grown. It refuses growth that would move anything.
pub fn grow(old: &JobModel, plan: &Plan, model: JobModel, config: &Config) -> Result<JobModel> {
    let recorded = Recorded { model: old.clone(), ..Recorded::default() };
    let migration = migrate(&recorded, plan, model, config, &Circumstances::default())?;
    if !migration.fresh_streams.is_empty() {
        return Err(Error::config("the job's inputs have new partitions, and its state must move to other tasks")
            .remedy("submit the job again, which moves it"));
    }
    // No checkpoint changes, so all progress still holds.
    Ok(JobModel { generation: old.generation, ..migration.after.model })
}

/// A migration in the making.
struct Work<'a> {
    old: &'a Recorded,
    plan: &'a Plan,
    circumstances: &'a Circumstances,
    /// That of the new model, which names its new streams.
    generation: u32,
    may_drop: Vec<String>,
    obstacles: Vec<Obstacle>,
    /// By new stage, the old ones from which it has offsets or stores.
    heritage: BTreeMap<String, BTreeSet<&'a str>>,
    migration: Migration,
}

/// Something that would be lost.
struct Obstacle {
    /// What `job.drop` must name.
    name: String,
    problem: String,
    /// What the user can do instead.
    way_out: &'static str,
}

impl<'a> Work<'a> {
    fn model(&self) -> &JobModel {
        &self.migration.after.model
    }

    fn checkpoint(&mut self, stage: &str, partition: u32) -> &mut Checkpoint {
        let task = TaskId { stage: stage.into(), partition };
        self.migration.after.checkpoints.get_mut(&task).expect("every task of the new model has a checkpoint")
    }

    /// The checkpoints of an old stage's tasks, with their partition numbers.
    fn old_checkpoints(&self, stage: &StageModel) -> impl Iterator<Item = (u32, &'a Checkpoint)> + Clone + use<'a> {
        let task = |partition| TaskId { stage: stage.name.clone(), partition };
        self.old.checkpoints.range(task(0)..task(stage.tasks)).map(|(task, checkpoint)| (task.partition, checkpoint))
    }

    fn note(&mut self, subject: String, fate: Fate, detail: impl Into<String>) {
        self.migration.changes.push(Change { subject, fate, detail: detail.into() });
    }

    /// Gives something up if the user has named it.
    fn abandon(&mut self, (kind, name): (&str, &str), why: &str, way_out: &'static str) {
        if self.may_drop.iter().any(|named| named == name) {
            self.note(format!("{kind} {name}"), Fate::Abandoned, why);
        } else {
            self.obstacles.push(Obstacle { name: name.to_owned(), problem: format!("{kind} {name} {why}"), way_out });
        }
    }

    fn refuse_obstacles(&self) -> Result<()> {
        if self.obstacles.is_empty() {
            return Ok(());
        }
        let problems = String::from_iter(self.obstacles.iter().map(|obstacle| format!("\n  {}", obstacle.problem)));
        let ways_out = Vec::from_iter(BTreeSet::from_iter(self.obstacles.iter().map(|obstacle| obstacle.way_out)));
        let names = self.may_drop.iter().chain(self.obstacles.iter().map(|obstacle| &obstacle.name));
        let names = Vec::from_iter(BTreeSet::from_iter(names.map(String::as_str)));
        Err(Error::config(format!(
            "the job has changed so that it would lose or misread what it has stored:{problems}"
        ))
        .remedy(format!("{}; or give that up with --drop {}", ways_out.join("; "), names.join(","))))
    }

    fn finish(mut self) -> Migration {
        let (old, new) = (&self.old.model, &mut self.migration.after.model);
        let streams = |model: &JobModel| {
            let members = model.streams.iter().flat_map(|(id, all)| all.members().iter().map(move |one| (id, one)));
            Vec::from_iter(members.map(|(id, stream)| (id.clone(), stream.name.clone())))
        };
        self.migration.rewrites = self.circumstances.is_import
            || new.stages != old.stages
            || new.outputs != old.outputs
            || new.queries != old.queries
            || streams(new) != streams(old);
        new.generation = if self.migration.rewrites { self.generation } else { old.generation };
        if !self.circumstances.is_import {
            let kept = new.data_streams(self.plan);
            let streams = old.data_streams(self.plan).into_iter().map(|stream| stream.name);
            new.retired = streams.filter(|name| kept.iter().all(|stream| stream.name != *name)).collect();
            new.savepoint = old.savepoint.clone();
        }
        if !self.migration.rewrites {
            self.migration.changes.clear();
        }
        self.migration
    }
}
