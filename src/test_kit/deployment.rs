//! Starts a job under test as its AM would, and reaches its streams.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use futures_util::TryStreamExt;
use grete_connector::Systems;
use grete_connector::system::{Patience, Position, Purpose, StreamSpec};
use grete_container::worker::{Setup, Stepper};
use grete_control::{discovery, migration, stored};
use grete_core::batch::{Batch, OutBatch};
use grete_core::settings::{CONTAINER_MEMORY_MB, EMBEDDED_SYSTEM};
use grete_core::{Config, Error, Result, Split};
use grete_plan::migrate::{Migration, Recorded};
use grete_plan::{JobModel, Plan};
use grete_task::Definition;

/// A run that has been checked, and has not begun.
pub(super) struct Deployment {
    definition: Definition,
    plan: Plan,
    systems: Systems,
    recorded: Recorded,
    migration: Migration,
}

pub(super) struct Started {
    pub setup: Setup,
    pub model: JobModel,
    pub workers: Stepper,
    systems: Systems,
}

impl Deployment {
    /// Inputs that do not exist yet get so many partitions.
    pub async fn prepare(definition: &Definition, config: &Config, partitions: u32) -> Result<Self> {
        config.check()?;
        let plan = discovery::bind(definition.graph(config)?, config)?;
        let systems = Systems::new(config, Patience::Brief);
        let spec = |id: &String| StreamSpec { name: plan.streams[id].name.clone(), partitions, purpose: Purpose::Data };
        systems
            .log(EMBEDDED_SYSTEM)?
            .create(&Vec::from_iter(plan.graph.inputs().iter().map(|input| spec(&input.id))))
            .await?;
        let recorded = match grete_am::recorded_model(&plan, &systems).await? {
            Some(model) => Some(stored::recorded(&plan, &systems, model, true).await?),
            None => None,
        };
        let migration = migration::preview(&plan, config, &systems, recorded.as_ref(), false).await?;
        Ok(Self { definition: definition.clone(), plan, systems, recorded: recorded.unwrap_or_default(), migration })
    }

    pub fn changes(&self) -> Vec<String> {
        self.migration.changes.iter().map(ToString::to_string).collect()
    }

    pub async fn start(self, folder: &Path, run: u32, workers: u32) -> Result<Started> {
        let Self { definition, plan, systems, recorded, mut migration } = self;
        // The test says when a bounded job's inputs end.
        migration.after.model.streams.values_mut().for_each(|stream| stream.until = None);
        let mut writer = systems.log(EMBEDDED_SYSTEM)?.writer().await?;
        let supply = |cargo: &_, partition| stored::contents(&plan, &systems, &recorded, cargo, partition);
        let model = migration::carry_out(migration, &plan, &systems, &supply, &mut *writer).await?;
        migration::remove_retired(&model, &plan, &systems).await;
        let config = systems.config().clone();
        let setup = Setup {
            job: definition,
            memory_bytes: (config.get(&CONTAINER_MEMORY_MB)?.get() as usize) << 20,
            config,
            plan: Arc::new(plan),
            state_dir: folder.join("state"),
            activity: Default::default(),
        };
        let workers = Stepper::start(&setup, &model, &format!("test-{run}"), workers).await?;
        Ok(Started { setup, model, workers, systems })
    }
}

impl Started {
    /// Appends batches to partitions of inputs, which are named by their ids.
    pub async fn send(&self, batches: Vec<(Split, Vec<OutBatch>)>) -> Result<()> {
        let plan = &self.setup.plan;
        let mut writer = self.systems.log(EMBEDDED_SYSTEM)?.writer().await?;
        for (Split { stream: id, partition }, batches) in batches {
            if plan.graph.inputs().iter().all(|input| *input.id != *id) {
                return Err(Error::config(format!("the job has no input named {id}")));
            }
            for batch in batches {
                writer.write(&Split::new(plan.streams[&*id].name.as_str(), partition), batch).await?;
            }
        }
        writer.commit().await
    }

    /// Reads a stream from the offsets `seen` to its end, and moves them there.
    pub async fn read(&self, name: &str, seen: &mut BTreeMap<Split, i64>) -> Result<Vec<Batch>> {
        let log = self.systems.log(EMBEDDED_SYSTEM)?;
        let info = log.describe(name).await?.ok_or_else(|| Error::config(format!("{name} does not exist")))?;
        let mut all = Vec::new();
        for split in Split::all(name, info.partitions) {
            let next = seen.entry(split.clone()).or_default();
            let start = Position { offset: *next, ..Position::default() };
            let batches: Vec<Batch> = stored::read(&*log, split, Some(start), 0).await?.try_collect().await?;
            *next = batches.last().map_or(*next, Batch::next_offset);
            all.extend(batches);
        }
        Ok(all)
    }
}
