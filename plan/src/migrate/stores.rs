//! Stores: each follows its name to whichever stage has it now, and its entries follow their keys.

use std::collections::BTreeMap;

use super::{Cargo, Fate, Route, Transfer, Work};
use crate::graph::{Routing, Stage, Store};
use crate::{StageModel, StoreModel};

const KEEP_NAME: &str = "keep an operator's name and settings to keep its state";
const KEEP_TASKS: &str = "keep the stage's number of tasks, or say how the store is keyed with Stage::keyed_by";

/// What becomes of a store's entries.
enum Way {
    Stay,
    Move(Route),
    /// They are only a cache.
    Forget,
    /// They cannot go on, for this reason.
    Barred(String, &'static str),
}

impl<'a> Work<'a> {
    pub(super) fn carry_stores(&mut self) {
        let old_stages = self.old.model.stages.iter();
        let mut old = BTreeMap::from_iter(
            old_stages.flat_map(|stage| stage.stores.iter().map(move |store| (&store.name, (stage, store)))),
        );
        let mut fronts = BTreeMap::new();
        for stage in &self.plan.graph.stages {
            let front = self.front_of(stage, &fronts);
            fronts.insert(stage.name.as_str(), front);
            for store in &stage.stores {
                let is_carried = old.remove(&store.name).is_some_and(|old| self.carry_store(old, (stage, store)));
                if !is_carried {
                    self.start_store(stage, store, front);
                }
            }
        }
        for (name, (stage, store)) in old {
            if self.has_entries(stage, store) {
                self.abandon(("store", name), "holds state, and the job has no store of that name any more", KEEP_NAME);
            }
        }
    }

    /// A running job may write an entry at any moment.
    fn has_entries(&self, stage: &StageModel, store: &StoreModel) -> bool {
        let mut marks =
            self.old_checkpoints(stage).filter_map(|(_, checkpoint)| checkpoint.changelogs.get(&store.name));
        self.circumstances.unread.is_none() || marks.any(|mark| mark.end.offset > 0)
    }

    /// Says whether the new store has the old one's entries.
    fn carry_store(
        &mut self,
        (old_stage, old): (&'a StageModel, &StoreModel),
        (stage, store): (&Stage, &Store),
    ) -> bool {
        let tasks = self.model().stage(&stage.name).expect("the new model has the stage").tasks;
        let subject = format!("store {}", store.name);
        match self.way((old_stage, old), (stage, store), tasks) {
            Way::Stay => {
                self.store(stage, store).generation = old.generation;
                self.note(subject, Fate::Kept, "");
                for (partition, checkpoint) in self.old_checkpoints(old_stage) {
                    let marks = checkpoint.changelogs.get_key_value(&store.name);
                    self.checkpoint(&stage.name, partition)
                        .changelogs
                        .extend(marks.map(|(k, v)| (k.clone(), v.clone())));
                }
            }
            Way::Move(route) => {
                self.renew_store(stage, store);
                self.note(subject, Fate::Moved, format!("from {} tasks to {tasks}", old_stage.tasks));
                let cargo = Cargo::State(store.name.clone());
                self.migration.transfers.push(Transfer { cargo, from: old_stage.tasks, to: tasks, route });
            }
            Way::Forget => return false,
            Way::Barred(why, way_out) => {
                if self.has_entries(old_stage, old) {
                    self.abandon(("store", &store.name), &why, way_out);
                }
                return false;
            }
        }
        self.heritage.entry(stage.name.clone()).or_default().insert(&old_stage.name);
        let gaps =
            self.old_checkpoints(old_stage).filter_map(|(_, checkpoint)| checkpoint.missed_until.get(&store.name));
        self.set_missed(stage, store, gaps.copied().max());
        self.keep_closed((old_stage, old), (stage, store), tasks);
        true
    }

    /// By how much a stage's watermark must go back because a delay in it, or before it, is shorter now. What that
    /// makes due at once is sent with times that the watermark has passed, and must not be late where it arrives.
    pub(super) fn setback(&self, stage: &Stage) -> i64 {
        let mut setbacks = BTreeMap::new();
        for stage in &self.plan.graph.stages {
            let cut = |store: &Store| Some(self.old.model.store(&store.name)?.1.event_delay? - store.event_delay?);
            let writers = stage.inputs.iter().flat_map(|input| self.plan.graph.writers(&input.stream.id));
            let earlier = writers.filter_map(|writer| setbacks.get(&writer.name).copied());
            let setback = stage.stores.iter().filter_map(cut).chain(earlier).fold(0, i64::max);
            setbacks.insert(&stage.name, setback);
        }
        setbacks[&stage.name]
    }

    /// What has come due must not come due again because the delay is longer now, or the watermark goes back.
    fn keep_closed(
        &mut self,
        (old_stage, old): (&'a StageModel, &StoreModel),
        (stage, store): (&Stage, &Store),
        tasks: u32,
    ) {
        let longer = store.event_delay.map(|delay| delay.saturating_add(self.setback(stage)));
        let shorter = old.event_delay.filter(|_| old.event_delay < longer);
        let closed = self.old_checkpoints(old_stage).filter_map(|(partition, checkpoint)| {
            let due = checkpoint.progress.watermark.zip(shorter).map(|(time, delay)| time.saturating_sub(delay));
            Some((partition, due.max(checkpoint.closed_until.get(&store.name).copied())?))
        });
        let closed = BTreeMap::from_iter(closed);
        let is_in_place = tasks == old_stage.tasks && *old_stage.name == *stage.name;
        for partition in 0..tasks {
            let until = if is_in_place { closed.get(&partition) } else { closed.values().max() };
            self.checkpoint(&stage.name, partition)
                .closed_until
                .extend(until.map(|until| (store.name.clone(), *until)));
        }
    }

    fn way(&self, (old_stage, old): (&StageModel, &StoreModel), (stage, store): (&Stage, &Store), tasks: u32) -> Way {
        if old.format != store.format {
            return Way::Barred(format!("held {}, not {}", old.format, store.format), KEEP_NAME);
        }
        if old.settings.is_some() && old.settings != store.settings {
            let [then, now] = [&old.settings, &store.settings].map(|settings| settings.as_deref().unwrap_or("none"));
            return Way::Barred(format!("was filled with {then}, not {now}"), KEEP_NAME);
        }
        let new_stage = self.model().stage(&stage.name).expect("the new model has the stage");
        let was_by_key = old_stage.is_by_key(&self.old.model, new_stage);
        let is_by_key = stage.is_by_key();
        let is_same_rule = tasks == 1 || store.routing == Routing::Everywhere || was_by_key == is_by_key;
        if tasks == old_stage.tasks && is_same_rule {
            return if self.circumstances.is_import { Way::Move(Route::Fold) } else { Way::Stay };
        }
        let is_ending = |(_, checkpoint): (u32, &crate::checkpoint::Checkpoint)| !checkpoint.scans.is_empty();
        let barred = |why: &str| {
            Way::Barred(format!("cannot move from {} tasks to {tasks}: {why}", old_stage.tasks), KEEP_TASKS)
        };
        let has_null_keys =
            stage.inputs.iter().any(|input| input.is_by_key() && input.stream.format.key.name == "unit");
        match store.routing {
            Routing::Cache => Way::Forget,
            _ if self.old_checkpoints(old_stage).any(is_ending) => {
                barred("its stage has begun to give its last results")
            }
            Routing::Unknown => barred("it does not say how it is keyed"),
            Routing::Everywhere => Way::Move(Route::Copy),
            _ if tasks == 1 || !was_by_key && !is_by_key && old_stage.tasks % tasks == 0 => Way::Move(Route::Fold),
            _ if was_by_key && !is_by_key => Way::Barred(
                "was filled behind a repartition, and the input's producer may place keys otherwise".into(),
                "keep the repartition",
            ),
            routing => Way::Move(Route::ByKey { routing, has_null_keys, is_checked: was_by_key == is_by_key }),
        }
    }

    fn store(&mut self, stage: &Stage, store: &Store) -> &mut StoreModel {
        let stages = self.migration.after.model.stages.iter_mut().filter(|new| *new.name == *stage.name);
        stages.flat_map(|new| &mut new.stores).find(|new| new.name == store.name).expect("the new model has the store")
    }

    fn renew_store(&mut self, stage: &Stage, store: &Store) {
        let (generation, plan) = (self.generation, self.plan);
        let model = self.store(stage, store);
        model.generation = generation;
        let changelog = model.changelog(plan);
        self.migration.fresh_streams.insert(changelog);
    }

    fn start_store(&mut self, stage: &Stage, store: &Store, front: Option<i64>) {
        self.renew_store(stage, store);
        let front = front.filter(|_| store.event_delay.is_some());
        self.set_missed(stage, store, front);
        let detail = front.map_or("it starts empty".into(), |front| {
            let front = jiff::Timestamp::from_millisecond(front).map_or(format!("{front} ms"), |time| time.to_string());
            format!(
                "it starts empty, without the records up to {front}. A window or join gives no result that needs them"
            )
        });
        self.note(format!("store {}", store.name), Fate::New, detail);
    }

    fn set_missed(&mut self, stage: &Stage, store: &Store, until: Option<i64>) {
        for partition in 0..self.model().stage(&stage.name).map_or(0, |stage| stage.tasks) {
            self.checkpoint(&stage.name, partition).missed_until.extend(until.map(|until| (store.name.clone(), until)));
        }
    }

    /// The newest time among the records that a stage, or one before it, is past. `earlier` has that of earlier stages.
    fn front_of(&self, stage: &Stage, earlier: &BTreeMap<&str, Option<i64>>) -> Option<i64> {
        let streams = stage.inputs.iter().filter(|input| !input.stream.repartition && !input.table && !input.bootstrap);
        let is_of_streams =
            |name| streams.clone().any(|input| self.model().streams[&input.stream.id].member(name).is_some());
        let tasks = self.migration.after.checkpoints.iter().filter(|(task, _)| *task.stage == *stage.name);
        let marks = tasks.flat_map(|(_, checkpoint)| &checkpoint.inputs).filter(|mark| is_of_streams(&mark.stream));
        let marks = marks.chain(self.migration.after.unbound.stages.get(&stage.name).into_iter().flatten());
        let now = self.circumstances.now;
        let known = marks.clone().filter_map(|mark| mark.time.or(mark.timestamp.map(|stamp| stamp.min(now)))).max();
        let own = known.or(marks.clone().any(|mark| mark.position.offset > 0).then_some(now));
        let writers = stage.inputs.iter().flat_map(|input| self.plan.graph.writers(&input.stream.id));
        writers.filter_map(|writer| *earlier.get(writer.name.as_str())?).chain(own).max()
    }
}
