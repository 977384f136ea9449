//! Starts a job from a savepoint. That is a migration like any other, whose contents come from files.

use futures_util::{StreamExt, TryStreamExt};
use grete_connector::Systems;
use grete_connector::system::{At, Patience};
use grete_control::{discovery, streams};
use grete_core::{Config, Error, Result, Split, now_ms};
use grete_plan::checkpoint::InputMark;
use grete_plan::migrate::{Cargo, Circumstances, DROP, Migration, Recorded, migrate};
use grete_plan::{JobModel, Plan, StreamModel};

use super::{FROM_SAVEPOINT, INPUTS_BY_TIME, Savepoint, file_name, progress_bar};

/// A savepoint that a job has yet to take in.
pub struct Restore(Savepoint);

impl Restore {
    /// What the config asks for, with the migration that it takes. It changes nothing.
    pub async fn prepare(plan: &Plan, config: &Config, systems: &Systems) -> Result<Option<(Self, Migration)>> {
        let Some(url) = config.optional(&FROM_SAVEPOINT)? else { return Ok(None) };
        let savepoint = Savepoint::open(&url, config)?;
        let id = &savepoint.manifest.id;
        match grete_am::recorded_model(plan, systems).await? {
            // The same command resumes the job later.
            Some(model) if model.savepoint.as_ref() == Some(id) => return Ok(None),
            Some(_) => {
                return Err(Error::config(format!(
                    "job {} has state of its own, which a savepoint would replace",
                    plan.job
                ))
                .remedy("give the job another --name, or delete its state with `grete reset`"));
            }
            None => streams::check_outputs_unused(plan, systems).await?,
        }

        let mut recorded = savepoint.recorded.clone();
        let model = discovery::discover(plan, config, systems, Some(&recorded.model)).await?;
        savepoint.follow_other_inputs(&mut recorded, &model, config, systems).await?;
        let repartitions = recorded.model.streams.iter().filter(|(_, stream)| stream.format.is_some());
        let has_file = |id: &String, partition| {
            savepoint.manifest.files.contains_key(&file_name(&Cargo::Unread(id.clone()), partition))
        };
        let unread =
            repartitions.filter(|(id, stream)| (0..stream.partitions).any(|partition| has_file(id, partition)));
        let circumstances =
            Circumstances { unread: Some(unread.map(|(id, _)| id.clone()).collect()), is_import: true, now: now_ms() };
        let mut migration = migrate(&recorded, plan, model, config, &circumstances)?;
        migration.after.model.savepoint = Some(id.clone());
        Ok(Some((Self(savepoint), migration)))
    }

    pub async fn run(self, migration: Migration, plan: &Plan, config: &Config) -> Result<()> {
        let Self(savepoint) = self;
        let progress = progress_bar("restoring", Some(savepoint.manifest.files.values().map(|file| file.bytes).sum()));
        let supply = |cargo: &Cargo, partition| {
            savepoint.contents(cargo, partition).inspect_ok(|batch| progress.inc(batch.bytes() as u64)).boxed_local()
        };
        let imported =
            grete_am::stopped_job::import(plan, config, &Systems::new(config, Patience::Brief), migration, &supply)
                .await;
        progress.finish_and_clear();
        imported
    }
}

impl Savepoint {
    /// Offsets mean nothing in another topic, even in a copy. Such an input is found by time, or read from its start.
    async fn follow_other_inputs(
        &self,
        recorded: &mut Recorded,
        model: &JobModel,
        config: &Config,
        systems: &Systems,
    ) -> Result<()> {
        for (id, now) in model.streams.iter().filter(|(_, stream)| stream.format.is_none()) {
            let Some(then) = self.recorded.model.streams.get(id).filter(|then| is_other(then, now)) else { continue };
            let marks = match self.manifest.input_times.get(id) {
                _ if config.get(&DROP)?.contains(id) => Vec::new(),
                Some(times) if config.get(&INPUTS_BY_TIME)? => find_by_time(now, times, systems).await?,
                _ => {
                    return Err(Error::config(format!(
                        "input {id} is another stream than the savepoint's {}",
                        then.name
                    ))
                    .remedy(format!(
                        "if it is a copy, pass --inputs-by-time; to read it from its start, pass --drop {id}"
                    )));
                }
            };
            for stage in recorded.model.stages.iter().filter(|stage| stage.inputs.contains(id)) {
                let tasks = recorded.checkpoints.iter_mut().filter(|(task, _)| task.stage == stage.name);
                let old_marks =
                    Vec::from_iter(tasks.flat_map(|(_, it)| it.inputs.extract_if(.., |mark| mark.stream == then.name)));
                let unbound = recorded.unbound.stages.entry(stage.name.to_string()).or_default();
                unbound.retain(|mark| mark.stream != now.name);
                for mark in &marks {
                    // With the same partitions, the same records are late as would have been.
                    let twin = old_marks
                        .iter()
                        .find(|old| old.partition == mark.partition && then.partitions == now.partitions);
                    unbound.push(InputMark { time: twin.and_then(|twin| twin.time), ..mark.clone() });
                }
            }
        }
        Ok(())
    }
}

/// The identity of a folder changes with its files, which its offsets allow for.
fn is_other(then: &StreamModel, now: &StreamModel) -> bool {
    let is_made_anew = now.listing.is_none() && then.identity.is_some() && then.identity != now.identity;
    then.name.name != now.name.name || is_made_anew
}

async fn find_by_time(stream: &StreamModel, times: &[Option<i64>], systems: &Systems) -> Result<Vec<InputMark>> {
    let source = systems.source(&stream.name.system)?;
    let earliest = times.iter().copied().min().flatten();
    let mut marks = Vec::new();
    for partition in 0..stream.partitions {
        let time = if times.len() == stream.partitions as usize { times[partition as usize] } else { earliest };
        let split = Split::new(stream.name.name.as_str(), partition);
        let position = source.locate(&[split], time.map_or(At::Oldest, At::Time)).await?.pop().unwrap_or_default();
        marks.push(InputMark { stream: stream.name.clone(), partition, position, time: None, timestamp: time });
    }
    Ok(marks)
}
