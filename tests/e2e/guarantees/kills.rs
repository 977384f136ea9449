//! A local job on the embedded log is killed again and again.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::tally::{Written, input_line};
use crate::support::health::SHORT_MEMORY;
use crate::support::sandbox::{Sandbox, example, until};
use crate::support::streams::seed;

const RUN: &str = "run tally --input embedded:numbers --output embedded:tallies --containers 2 \
                   --config streams.numbers.on.error=dead-letter --config task.commit.ms=10";
const RECORDS_PER_KILL: u64 = 5000;

fn survives(kills: u64) {
    let (sandbox, mut random) =
        (Sandbox::new(example("trials")).with("GRETE_LOG", "info"), StdRng::seed_from_u64(seed()));
    let read =
        |topic: &str| Vec::from_iter(sandbox.run(&format!("consume embedded:{topic}")).lines().map(str::to_owned));
    for kill in 0..kills {
        let lines: String = (kill * RECORDS_PER_KILL..(kill + 1) * RECORDS_PER_KILL).map(input_line).collect();
        sandbox.feed("produce embedded:numbers --key-separator | --partitions 3", lines);
        let mut job = sandbox.start(RUN);
        // Most kills should hit work, and some the start.
        if random.random_ratio(4, 5) {
            until("a task runs", || job.said().contains("is restored") || job.has_ended());
        }
        std::thread::sleep(Duration::from_millis(random.random_range(0..80)));
        assert!(!job.has_ended());
        drop(job);
        assert!(!sandbox.passes_check("tally"));
    }
    let mut job = sandbox.start(&format!("{RUN} --config {SHORT_MEMORY}"));
    sandbox.await_healthy("tally");
    job.interrupt();
    sandbox.run(&format!("{RUN} --until-caught-up"));
    let written = Written {
        tallies: read("tallies"),
        dead_letters: read("grete.tally.1.dead-letters --values-only"),
        totals: read("grete.tally.1.changelog.totals"),
    };
    assert_eq!(written.check(kills * RECORDS_PER_KILL), Ok(()));
    assert!(read("grete.tally.1.repartition.by-key").len() < written.tallies.len(), "nothing was trimmed");
}

#[test]
fn ten_kills_lose_and_repeat_nothing() {
    survives(10);
}

mod long {
    #[test]
    #[ignore = "needs a minute"]
    fn two_hundred_kills_lose_and_repeat_nothing() {
        super::survives(200);
    }
}
