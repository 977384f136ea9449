//! The records of the progress stream: how workers write them, and what readers learn from them.
//!
//! A report lists only the offsets that have changed since the one before it, and compaction may have removed that
//! one. So reports form numbered chains, and a reader that has missed a link must find the partitions' ends itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use grete_core::stored::Stored;
use serde::{Deserialize, Serialize};

use super::Progress;

/// By repartition stream and partition, the offset after the last record written.
type Ends = BTreeMap<String, BTreeMap<u32, i64>>;

/// What one worker says of its tasks in one stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// That of the job's model. A report from before a migration no longer holds.
    generation: u32,
    stage: Arc<str>,
    /// A bit for each task, from the lowest bit of the first byte on.
    #[serde(with = "hex")]
    tasks: Vec<u8>,
    chain: u64,
    link: u64,
    progress: Progress,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    written: Ends,
}

impl Stored for Report {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "progress report";
}

/// Makes one worker's reports on one stage.
#[derive(Clone, Debug)]
pub struct Reporter {
    generation: u32,
    stage: Arc<str>,
    last: Option<Report>,
    unreported: Ends,
}

impl Reporter {
    /// One that has reported nothing.
    pub fn new(generation: u32, stage: Arc<str>) -> Self {
        Self { generation, stage, last: None, unreported: Ends::new() }
    }

    /// Notes how far the worker has written a partition of one of the stage's repartition streams.
    pub fn wrote(&mut self, stream: &str, partition: u32, end: i64) {
        self.unreported.entry(stream.to_owned()).or_default().insert(partition, end);
    }

    /// The report to commit behind what was written, if there is news. `new_chain` gives a number never used before.
    pub fn report(
        &mut self,
        tasks: &BTreeSet<u32>,
        progress: Progress,
        new_chain: impl FnOnce() -> u64,
    ) -> Option<&Report> {
        let mut bits = vec![0; tasks.last().map_or(0, |last| *last as usize / 8 + 1)];
        tasks.iter().for_each(|task| bits[*task as usize / 8] |= 1 << (task % 8));
        // What a task wrote under its earlier owner is in no link of this chain.
        self.last.take_if(|last| last.tasks != bits);
        if self.last.as_ref().map_or(progress == Progress::default(), |last| last.progress == progress) {
            return None;
        }
        let written = std::mem::take(&mut self.unreported);
        let report = match self.last.take() {
            Some(last) => Report { link: last.link + 1, progress, written, ..last },
            None => Report {
                generation: self.generation,
                stage: self.stage.clone(),
                tasks: bits,
                chain: new_chain(),
                link: 0,
                progress,
                written: Ends::new(),
            },
        };
        Some(self.last.insert(report))
    }
}

/// What one worker knows of all tasks' progress.
#[derive(Clone, Debug)]
pub struct Board {
    generation: u32,
    run: String,
    stages: BTreeMap<Arc<str>, Vec<Progress>>,
    /// By key in the progress stream, the last chain and link.
    links: BTreeMap<Vec<u8>, (u64, u64)>,
    ends: Ends,
    lacks_ends: bool,
}

impl Board {
    /// A board for stages with so many tasks, none of which has reported.
    pub fn new(generation: u32, run: &str, stages: impl Iterator<Item = (Arc<str>, u32)>) -> Self {
        let stages = stages.map(|(name, tasks)| (name, vec![Progress::default(); tasks as usize])).collect();
        Self { generation, run: run.to_owned(), stages, links: BTreeMap::new(), ends: Ends::new(), lacks_ends: true }
    }

    /// Takes in the next record of the progress stream.
    pub fn read(&mut self, key: &[u8], report: Report) {
        let Some(tasks) = self.stages.get_mut(&report.stage).filter(|_| report.generation == self.generation) else {
            return;
        };
        for (number, task) in tasks.iter_mut().enumerate() {
            if report.tasks.get(number / 8).is_some_and(|bits| bits >> (number % 8) & 1 == 1) {
                task.learn(&report.progress, &self.run);
            }
        }
        let before = self.links.insert(key.to_vec(), (report.chain, report.link));
        self.lacks_ends |= before.is_none_or(|(chain, link)| chain != report.chain || link + 1 != report.link);
        for (stream, ends) in report.written {
            ends.into_iter().for_each(|(partition, end)| self.raise_end(&stream, partition, end));
        }
    }

    /// What holds for all tasks of some stages, once their records have been read up to the [ends](Self::end).
    pub fn progress<'a>(&self, stages: impl Iterator<Item = &'a str> + Clone) -> Progress {
        Progress::of_all(stages.filter_map(|stage| self.stages.get(stage)).flatten(), &self.run)
    }

    /// The newest time that any task has reported.
    pub fn newest(&self) -> Option<i64> {
        self.stages.values().flatten().filter_map(|task| task.newest).max()
    }

    /// Whether the ends must be [found](Self::found_ends) before any progress may be passed on.
    pub fn lacks_ends(&self) -> bool {
        self.lacks_ends
    }

    /// Notes that the worker reads partitions whose ends it has not found.
    pub fn forget_ends(&mut self) {
        self.lacks_ends = true;
    }

    /// Takes the ends of all partitions that the worker reads, as found after the last report was read.
    pub fn found_ends<'a>(&mut self, ends: impl Iterator<Item = (&'a str, u32, i64)>) {
        ends.for_each(|(stream, partition, end)| self.raise_end(stream, partition, end));
        self.lacks_ends = false;
    }

    /// The offset before which lies all that the reporting tasks had sent to a partition.
    pub fn end(&self, stream: &str, partition: u32) -> i64 {
        assert!(!self.lacks_ends, "progress is passed on only when the ends are known");
        self.ends.get(stream).and_then(|ends| ends.get(&partition)).copied().unwrap_or(0)
    }

    fn raise_end(&mut self, stream: &str, partition: u32, end: i64) {
        let known = self.ends.entry(stream.to_owned()).or_default().entry(partition).or_default();
        *known = end.max(*known);
    }
}
