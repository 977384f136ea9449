//! What the AM remembers for people. No decision depends on it.

use std::collections::VecDeque;

use grete_control::{Departure, Happening, Load};
use grete_core::Error;

use super::Time;
use super::containers::Container;

const KEPT: usize = 100;

#[derive(Default)]
pub struct History {
    pub timeline: VecDeque<Happening>,
    pub departures: VecDeque<Departure>,
    pub failures: u64,
    pub departed: Load,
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
