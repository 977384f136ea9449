//! Offsets: each goes to the task that now reads its partition for its stage.

use std::collections::{BTreeMap, BTreeSet};

use grete_core::{StreamName, TaskId};

use super::{Fate, Work};
use crate::checkpoint::InputMark;
use crate::graph::Stage;
use crate::{StageModel, StreamModel};

/// By partition, the marks that an old stage has in one stream, each with the number of its task.
type Marks<'a> = BTreeMap<u32, Vec<(u32, &'a InputMark)>>;

/// Whether a mark was made in a stream, perhaps while the stream's system had another name.
fn is_in(mark: &InputMark, stream: &StreamModel) -> bool {
    let is_same = stream.identity.is_some() && mark.position.identity == stream.identity;
    mark.stream == stream.name || mark.stream.name == stream.name.name && is_same
}

impl<'a> Work<'a> {
    pub(super) fn carry_offsets(&mut self) {
        let mut carried = BTreeSet::new();
        for stage in &self.plan.graph.stages {
            self.carry_stage_offsets(stage, &mut carried);
        }
        let is_outside = |mark: &&InputMark| {
            let mut streams = self.old.model.streams.values().filter(|stream| stream.is_input());
            streams.any(|stream| stream.member(&mark.stream).is_some())
        };
        let mut unbound = self.old.unbound.clone();
        let mut newly_unbound = BTreeSet::new();
        for stage in &self.old.model.stages {
            let marks = self.old_checkpoints(stage).flat_map(|(_, checkpoint)| &checkpoint.inputs).filter(is_outside);
            for mark in marks.filter(|mark| !carried.contains(&(&*stage.name, &mark.stream))) {
                unbound.stages.entry(stage.name.to_string()).or_default().push(mark.clone());
                newly_unbound.insert(&mark.stream);
            }
        }
        for (stage, marks) in std::mem::take(&mut unbound.stages) {
            let marks = Vec::from_iter(marks.into_iter().filter(|mark| !carried.contains(&(&*stage, &mark.stream))));
            // The offsets follow a stage that is renamed.
            let heir = self.heir_of(&stage).map_or(stage, str::to_owned);
            unbound.stages.entry(heir).or_default().extend(marks);
        }
        unbound.stages.retain(|_, marks| !marks.is_empty());
        self.migration.after.unbound = unbound;
        for stream in newly_unbound {
            self.note(format!("input {stream}"), Fate::Unbound, "its offsets are remembered");
        }
    }

    fn carry_stage_offsets(&mut self, stage: &'a Stage, carried: &mut BTreeSet<(&'a str, &'a StreamName)>) {
        let mut found = BTreeMap::<(usize, StreamName), (Marks<'a>, u32)>::new();
        for (number, input) in stage.inputs.iter().enumerate() {
            for stream in self.model().streams[&input.stream.id].members().to_vec() {
                let reader = self.earlier_reader(stage, &stream);
                if !input.stream.repartition {
                    self.note_input(&input.stream.id, &stream, reader.as_ref().map(|(_, marks)| marks));
                }
                let Some((old_stage, marks)) = reader else { continue };
                carried.extend(marks.values().flatten().map(|(_, mark)| (old_stage, &mark.stream)));
                self.heritage.entry(stage.name.clone()).or_default().insert(old_stage);
                let old_tasks = self.old.model.stage(old_stage).map_or(1, |old| old.tasks);
                found.insert((number, stream.name), (marks, old_tasks));
            }
        }
        for partition in 0..self.model().stage(&stage.name).map_or(0, |stage| stage.tasks) {
            let task = TaskId { stage: stage.name.as_str().into(), partition };
            let mut inputs: Vec<InputMark> = Vec::new();
            for (number, name, read) in self.model().partitions_of(stage, &task) {
                let Some((marks, old_tasks)) = found.get(&(number, name.clone())) else { continue };
                let Some(marks) = marks.get(&read) else { continue };
                // Where all tasks read a partition, each goes on from the one whose stores it gets.
                let twin = partition % old_tasks;
                let source = if marks.iter().any(|(task, _)| *task == twin) { twin } else { marks[0].0 };
                // A stage may read one partition as several inputs.
                let nth = inputs.iter().filter(|mark| mark.stream == *name && mark.partition == read).count();
                let mark = marks.iter().filter(|(task, _)| *task == source).nth(nth);
                inputs.extend(mark.map(|(_, mark)| InputMark { stream: name.clone(), ..InputMark::clone(mark) }));
            }
            self.checkpoint(&stage.name, partition).inputs = inputs;
        }
    }

    /// The old stage whose offsets in a stream a stage takes on: itself, or else one that has stopped reading it.
    fn earlier_reader(&self, stage: &Stage, stream: &StreamModel) -> Option<(&'a str, Marks<'a>)> {
        if self.migration.fresh_streams.contains(&stream.name.name) {
            return None;
        }
        let still_reads = |name: &str| {
            let inputs = self.model().stage(name).into_iter().flat_map(|stage| &stage.inputs);
            inputs.into_iter().any(|id| self.model().streams[id].member(&stream.name).is_some())
        };
        let is_akin = |old: &StageModel| {
            old.stores.iter().any(|store| stage.stores.iter().any(|new| new.name == store.name))
                || old.inputs.iter().any(|id| stage.inputs.iter().any(|input| input.stream.id == *id))
        };
        let names = self.old.model.stages.iter().map(|old| &*old.name);
        let names = names.chain(self.old.unbound.stages.keys().map(String::as_str));
        let mut names = Vec::from_iter(names.filter(|name| *name == stage.name || !still_reads(name)));
        names.sort_by_key(|name| (*name != stage.name, !self.old.model.stage(name).is_some_and(is_akin)));
        names.into_iter().map(|name| (name, self.old_marks(name, stream))).find(|(_, marks)| !marks.is_empty())
    }

    fn old_marks(&self, stage: &str, stream: &StreamModel) -> Marks<'a> {
        let checkpoints = self.old.model.stage(stage).into_iter().flat_map(|stage| self.old_checkpoints(stage));
        let bound = checkpoints.flat_map(|(task, checkpoint)| checkpoint.inputs.iter().map(move |mark| (task, mark)));
        let unbound = self.old.unbound.stages.get(stage).into_iter().flatten().map(|mark| (0, mark));
        let mut marks = Marks::new();
        for (task, mark) in bound.chain(unbound).filter(|(_, mark)| is_in(mark, stream)) {
            marks.entry(mark.partition).or_default().push((task, mark));
        }
        marks
    }

    fn note_input(&mut self, id: &str, stream: &StreamModel, marks: Option<&Marks<'_>>) {
        const MOST_NAMED: usize = 8;
        let subject = format!("input {id}");
        let Some(marks) = marks else {
            let start = if stream.from.is_some() { "after its newest record" } else { "at its oldest record" };
            return self.note(subject, Fate::New, format!("{} starts {start}", stream.name));
        };
        let offsets = marks.values().take(MOST_NAMED).map(|marks| marks[0].1.position.offset.to_string());
        let more = if marks.len() > MOST_NAMED { ", …" } else { "" };
        self.note(
            subject,
            Fate::Kept,
            format!("{} goes on from {}{more}", stream.name, Vec::from_iter(offsets).join(", ")),
        );
    }

    /// The new stage that stands for an old one: that of its name, or else one that has taken something over from it.
    pub(super) fn heir_of(&self, old: &str) -> Option<&'a str> {
        let stages = || self.plan.graph.stages.iter().map(|stage| stage.name.as_str());
        let has_inherited = |new: &&str| self.heritage.get(*new).is_some_and(|from| from.contains(old));
        stages().find(|new| *new == old).or_else(|| stages().find(has_inherited))
    }
}
