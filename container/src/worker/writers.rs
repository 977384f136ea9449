//! A worker's writers: the transactional one for the job's log, and one for each other system that it writes.

use std::collections::BTreeSet;
use std::sync::Arc;

use grete_connector::system::{Target, Writer};
use grete_control::coordinator::SamzaOutputs;
use grete_core::batch::{BATCH_BYTES, BatchBuilder, OutBatch};
use grete_core::settings::STREAM_TEXT;
use grete_core::{Error, Owner, Result, Split, StreamName};
use grete_plan::{JobModel, Plan, graph};
use grete_task::Outputs;
use grete_task::engine::{Lane, OutputsControl, Route};

use super::manner::Manner;
use super::shared::Shared;
use super::shortcuts::{Place, Shortcuts};

pub(super) struct Writers {
    /// The log's comes first.
    writers: Vec<(String, Box<dyn Writer>)>,
    lanes: Vec<Destination>,
    /// The lanes and partitions that were written since the last commit.
    written: BTreeSet<Place>,
    /// Those that were written at any time.
    in_use: BTreeSet<Place>,
    pub shortcuts: Shortcuts,
    /// What tasks send through.
    pub out: Outputs,
}

struct Destination {
    id: Arc<str>,
    repartition: bool,
    writer: usize,
    stream: Arc<str>,
    route: Route,
    max_batch_bytes: usize,
    manner: Option<Manner>,
}

/// Describes a stream that the AM has created.
pub(super) async fn target(shared: &Shared, stream: &StreamName) -> Result<Target> {
    let target = shared.systems.sink(&stream.system)?.target(&stream.name).await?;
    target.ok_or_else(|| {
        Error::transient(format!("{stream} does not exist")).remedy("submit the job again to have it created")
    })
}

impl Writers {
    /// Takes the owner's transactional id, which ends whatever transaction it had open.
    pub async fn open(shared: &Shared, owner: &Owner, model: &JobModel) -> Result<Self> {
        let plan = &shared.plan;
        let mut writers =
            vec![(plan.log_system.clone(), grete_control::streams::take_id(plan, model, &*shared.log, owner).await?)];
        let (mut lanes, mut destinations) = (Vec::new(), Vec::new());
        let dead_letters = plan.streams.keys().filter(|id| *id == Plan::DEAD_LETTERS);
        for id in shared.program.lanes.iter().chain(dead_letters) {
            let name = model.streams.get(id).map_or(&plan.streams[id], |stream| &stream.name);
            let sink = shared.systems.sink(&name.system)?;
            let writer = writers.iter().position(|(system, _)| *system == name.system).unwrap_or(writers.len());
            if writer == writers.len() {
                writers.push((name.system.clone(), sink.writer().await?));
            }
            let Target { partitions, max_batch_bytes } = target(shared, name).await?;
            let read_by = plan.graph.stages.iter().flat_map(|stage| &stage.inputs).find(|input| input.stream.id == *id);
            let route = match (read_by, model.streams.get(id)) {
                (Some(input), Some(stream)) if input.broadcast => Route::Broadcast(stream.partitions),
                (Some(input), Some(stream)) if input.one_to_one => Route::OneToOne(stream.partitions),
                (_, Some(stream)) => Route::Keyed(stream.partitions),
                _ => partitions.map_or(Route::PerTask, Route::Keyed),
            };
            let repartition = read_by.is_some();
            let delivery = plan.graph.stages.iter().find(|stage| stage.name == *id && stage.delivers);
            let delivered = delivery.map(|stage| &plan.streams[&stage.outputs[0].id]);
            let text =
                delivered.is_some() || !repartition && (sink.is_text() || shared.config.get(&STREAM_TEXT.of(id))?);
            let has_lines = match delivered {
                Some(output) => shared.systems.destination(&output.system)?.takes_lines(&output.name)?,
                None => text && route == Route::PerTask,
            };
            lanes.push(Lane {
                id: id.clone(),
                route,
                repartition,
                text,
                has_lines,
                max_batch_bytes,
                rules: sink.rules(&name.name),
            });
            destinations.push(Destination {
                id: id.as_str().into(),
                repartition,
                writer,
                stream: name.name.as_str().into(),
                route,
                max_batch_bytes,
                manner: None,
            });
        }
        Ok(Self {
            writers,
            lanes: destinations,
            written: BTreeSet::new(),
            in_use: BTreeSet::new(),
            shortcuts: Shortcuts::new(shared.tuning.open_batch_bytes),
            out: Outputs::new(lanes).spilling_to(&shared.scratch),
        })
    }

    /// Before any task runs: has outputs placed and stamped as the config says, or as Samza did.
    pub fn set_manners(&mut self, shared: &Shared, samzas: &SamzaOutputs) -> Result<()> {
        let outputs = shared.plan.graph.outputs();
        for lane in self.lanes.iter_mut().filter(|lane| !lane.repartition) {
            if let Some(output) = outputs.iter().find(|output| *output.id == *lane.id) {
                lane.manner = Manner::of(output, &shared.config, samzas)?;
            }
        }
        Ok(())
    }

    pub fn log(&mut self) -> &mut dyn Writer {
        &mut *self.writers[0].1
    }

    /// Hands the finished batches to their systems. A slow system holds this up, and with it the reading.
    pub async fn write_full(&mut self) -> Result<()> {
        while let Some(((lane, partition), batch)) = self.out.take_full()? {
            if !self.written.contains(&(lane, partition)) && self.shortcuts.has_room((lane, partition)) {
                self.shortcuts.push((lane, partition), batch);
                continue;
            }
            let Destination { manner: Some(manner), route, .. } = &self.lanes[lane] else {
                self.log_waiting((lane, partition)).await?;
                self.write(lane, partition, batch).await?;
                continue;
            };
            let partitions = if let Route::Keyed(all) = route { Some(*all) } else { None };
            for (partition, batch) in manner.rewrite(batch, partition, partitions)? {
                self.write(lane, partition, batch).await?;
            }
        }
        Ok(())
    }

    /// Finishes a stage's batches that can take a shortcut, where a small one costs nothing.
    pub fn finish_shortcut_batches(&mut self, stage: &graph::Stage) {
        for output in stage.outputs.iter().filter(|output| output.repartition) {
            let Some(lane) = self.lane_of(&output.id) else { continue };
            let is_unlogged = |partition| !self.written.contains(&(lane, partition));
            self.out
                .finish_lane(lane, |partition| is_unlogged(partition) && self.shortcuts.has_room((lane, partition)));
        }
    }

    /// Sends what waits at a partition's shortcut through the log after all.
    pub async fn log_waiting(&mut self, (lane, partition): Place) -> Result<()> {
        let limit = BATCH_BYTES.min(self.lanes[lane].max_batch_bytes);
        let mut open = BatchBuilder::default();
        while let Some(batch) = self.shortcuts.pop((lane, partition)) {
            for record in batch.records() {
                if let Some(full) = open.push(&record?, limit) {
                    self.write(lane, partition, full).await?;
                }
            }
        }
        match open.finish() {
            Some(last) => self.write(lane, partition, last).await,
            None => Ok(()),
        }
    }

    pub fn lane_of(&self, id: &str) -> Option<usize> {
        self.lanes.iter().position(|lane| *lane.id == *id)
    }

    async fn write(&mut self, lane: usize, partition: u32, batch: OutBatch) -> Result<()> {
        if self.written.insert((lane, partition)) {
            self.in_use.insert((lane, partition));
        }
        let Destination { writer, stream, .. } = &self.lanes[lane];
        self.writers[*writer].1.write(&Split::new(stream.clone(), partition), batch).await
    }

    /// How many partitions of outputs and repartition streams have been written. At a trickle, one commit has few of them.
    pub fn partitions_in_use(&self) -> usize {
        self.in_use.len()
    }

    /// After a flush: the id, number and end of each of those that belongs to a repartition stream.
    pub fn repartition_ends(&self) -> Vec<(Arc<str>, u32, i64)> {
        self.ends().map(|((lane, partition), end)| (self.lanes[lane].id.clone(), partition, end)).collect()
    }

    fn ends(&self) -> impl Iterator<Item = (Place, i64)> {
        self.written.iter().filter(|(lane, _)| self.lanes[*lane].repartition).map(|&(lane, partition)| {
            let Destination { writer, stream, .. } = &self.lanes[lane];
            let end = self.writers[*writer].1.end_offset(&Split::new(stream.clone(), partition));
            ((lane, partition), end.expect("a log knows where its flushed records end"))
        })
    }

    /// The writer and partition of an output in which each task has a partition of its own.
    pub fn own_partition(&mut self, id: &str, task_number: u32) -> Option<(&mut dyn Writer, Split)> {
        let lane = self.lanes.iter().find(|lane| *lane.id == *id && lane.route == Route::PerTask)?;
        Some((&mut *self.writers[lane.writer].1, Split::new(lane.stream.clone(), task_number)))
    }

    pub fn is_throttled(&self) -> bool {
        self.writers.iter().any(|(_, writer)| writer.room().is_some())
    }

    pub fn is_full(&self) -> bool {
        self.writers.iter().any(|(_, writer)| writer.is_full())
    }

    /// The log goes last, because its flush may take a lock that lasts until the commit.
    pub async fn flush(&mut self) -> Result<()> {
        for (_, writer) in self.writers.iter_mut().rev() {
            writer.flush().await?;
        }
        Ok(())
    }

    /// The log goes first: the others only publish what its checkpoints have promised.
    pub async fn commit(&mut self) -> Result<()> {
        assert_eq!(self.shortcuts.bytes(), 0, "what has not been taken is logged before the commit");
        Vec::from_iter(self.ends()).into_iter().for_each(|(place, end)| self.shortcuts.note_end(place, end));
        self.written.clear();
        for (_, writer) in &mut self.writers {
            writer.commit().await?;
        }
        Ok(())
    }
}
