//! What the AM remembers for people. No decision depends on it.

use std::collections::{BTreeMap, VecDeque};

use grete_control::messages::WorkerReport;
use grete_control::{Counters, Departure, Diagnosis, Happening, Load};
use grete_core::Error;

use super::Time;
use super::containers::Container;
use super::symptoms::LOSSES;

const KEPT: usize = 100;

#[derive(Default)]
pub struct History {
    pub timeline: VecDeque<Happening>,
    pub departures: VecDeque<Departure>,
    pub failures: u64,
    pub departed: Load,
    /// When records were last lost, in each way.
    pub lost_at: BTreeMap<Diagnosis, Time>,
    /// The highest that each of the job's counters has been seen at.
    pub counters: Counters,
    /// The sums of the containers that have stopped at the end of the run.
    last_counts: Counters,
}

fn keep<T>(latest: &mut VecDeque<T>, item: T) {
    latest.push_back(item);
    latest.drain(..latest.len().saturating_sub(KEPT));
}

impl History {
    /// Puts something on the timeline, and in the log.
    pub fn note(&mut self, at: Time, text: String) {
        tracing::info!("{text}");
        keep(&mut self.timeline, Happening { at, text });
    }

    pub fn note_losses(&mut self, at: Time, before: &WorkerReport, after: &WorkerReport) {
        let [before, after] = [before, after].map(|report| {
            let mut counts = Load::default();
            counts.count(report);
            counts
        });
        let grown = LOSSES.iter().filter(|loss| (loss.count)(&after) > (loss.count)(&before));
        self.lost_at.extend(grown.map(|loss| (loss.diagnosis, at)));
    }

    pub fn raise_counters(&mut self, counters: Counters) {
        for (name, count) in counters {
            let highest = self.counters.entry(name).or_default();
            *highest = count.max(*highest);
        }
    }

    pub fn note_last_counts(&mut self, container: &Container) {
        for (name, count) in Load::of(container.workers.iter().map(|worker| &worker.report)).counters() {
            let sum = self.last_counts.entry(name).or_default();
            *sum = sum.saturating_add(count);
        }
        self.raise_counters(self.last_counts.clone());
    }

    pub fn note_departure(&mut self, at: Time, container: &Container, cause: Option<Error>) {
        let Container { seat, allocation, host, logs, usage, .. } = container;
        let reports = container.workers.iter().map(|worker| &worker.report);
        reports.clone().for_each(|report| self.departed.count(report));
        let tasks = reports.flat_map(|report| report.active_tasks()).count();
        let (allocation, host, logs) = (allocation.clone(), host.clone(), logs.clone());
        let departure = Departure { seat: *seat, allocation, host, logs, usage: *usage, tasks, at, cause };
        let text = match &departure.cause {
            Some(cause) => {
                self.failures += 1;
                tracing::info!("lost {departure}");
                format!("lost container {seat} on {}: {}", departure.host, cause.public().message())
            }
            None => format!("container {seat} on {} stopped, as told", departure.host),
        };
        keep(&mut self.timeline, Happening { at, text });
        keep(&mut self.departures, departure);
    }
}
