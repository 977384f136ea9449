//! The job `tally` under a steady flow of records, none of which may be lost or repeated.

use std::ops::{Deref, DerefMut};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use super::job::{Job, send};
use crate::guarantees::tally::Written;
use crate::support::kafka::Brokers;

const RECORDS_AT_ONCE: u64 = 32;

pub struct Tally {
    job: Job,
    flowing: Sender<()>,
    /// Gives the number of records that it has sent.
    feeder: JoinHandle<u64>,
}

impl Tally {
    #[track_caller]
    pub fn start(options: &str) -> Self {
        let mut job = Job::new("tally", 4);
        job.submit(options);
        let ((flowing, stopped), topic) = (channel(), job.topic("in"));
        let feeder = std::thread::spawn(move || {
            let mut fed = 0;
            loop {
                let lines: String = (fed..fed + RECORDS_AT_ONCE).map(|n| format!("s{}|{n}\n", n % 16)).collect();
                send(&Brokers::shared(), &topic, lines.as_bytes());
                fed += RECORDS_AT_ONCE;
                if stopped.recv_timeout(Duration::from_millis(400)) != Err(RecvTimeoutError::Timeout) {
                    return fed;
                }
            }
        });
        let tally = Self { job, flowing, feeder };
        tally.await_progress();
        tally
    }

    /// Waits until records that have not been sent yet are committed.
    #[track_caller]
    pub fn await_progress(&self) {
        self.outputs(self.brokers.read(&self.topic("in"), "%o").len() + 1, "%o");
    }

    /// Ends the flow, and checks the output and the state against the input.
    #[track_caller]
    pub fn check(self) -> Job {
        let Self { job, flowing, feeder } = self;
        drop(flowing);
        let fed = feeder.join().unwrap();
        let tallies = job.outputs(fed as usize, "%k\\t%s");
        // Rescaling leaves one changelog, whose name ends in a number.
        let topics = job.brokers.kcat("-L", b"");
        let prefix = format!("grete.{}.1.changelog.totals", job.name);
        let changelogs = Vec::from_iter(topics.split('"').filter(|topic| topic.starts_with(&prefix)));
        let [changelog] = changelogs[..] else { panic!("not one changelog: {changelogs:?}") };
        let totals = job.brokers.read(changelog, "%k\\t%s");
        assert_eq!(Written { tallies, dead_letters: Vec::new(), totals }.check(fed), Ok(()));
        job
    }
}

impl Deref for Tally {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.job
    }
}

impl DerefMut for Tally {
    fn deref_mut(&mut self) -> &mut Job {
        &mut self.job
    }
}
