//! Calls to services.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use grete::ErrorKind;
use grete::prelude::*;

const NUMBERS: Topic<U64, U64> = Topic::new("numbers");
const RESULTS: Topic<U64, U64> = Topic::new("results");

#[test]
fn calls_overlap_up_to_the_limit_and_their_results_keep_their_order() {
    let (running, most) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let gauges = (running, most.clone());
    let mut job = TestJob::new(move |job| {
        let gauges = gauges.clone();
        let call = move |_: &u64, &number: &u64| {
            let (running, most) = gauges.clone();
            async move {
                most.fetch_max(running.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
                // Later calls finish sooner.
                for _ in number..20 {
                    tokio::task::yield_now().await;
                }
                running.fetch_sub(1, Ordering::Relaxed);
                Ok(number * 2)
            }
        };
        job.read(NUMBERS).map_async::<U64, _>(call).write(RESULTS);
    })
    .config("task.max.concurrency", 4);
    (0..20).for_each(|number| job.send(NUMBERS, 0, number));
    job.crash_and_restart();
    job.expect(RESULTS, (0..20).map(|number| (0, number * 2)));
    assert_eq!(most.load(Ordering::Relaxed), 4);
}

#[test]
fn a_call_that_never_returns_fails_the_task_and_names_the_setting() {
    let mut job =
        TestJob::new(|job| job.read(NUMBERS).map_async::<U64, _>(|_, _| std::future::pending()).write(RESULTS))
            .config("task.callback.timeout.ms", 10);
    job.send(NUMBERS, 0, 0);
    assert!(job.try_commit().unwrap_err().to_string().contains("task.callback.timeout.ms"));
}

#[test]
fn a_remote_table_is_asked_again_only_when_its_answer_has_expired() {
    let asked = Arc::new(AtomicU64::new(0));
    let mut job = TestJob::new(move |job| {
        let asked = asked.clone();
        let fetch =
            move |key: &u64| std::future::ready(Ok((*key > 0).then_some(asked.fetch_add(1, Ordering::Relaxed))));
        let lookup = job.read(NUMBERS).lookup::<U64, _>("cache", Duration::from_secs(60), fetch);
        lookup.left(|_, _, row| row.copied().unwrap_or(99)).write(RESULTS);
    });
    for wait in [30, 31, 0] {
        job.send(NUMBERS, 1, 0);
        job.send(NUMBERS, 0, 0);
        job.advance_clock(Duration::from_secs(wait));
    }
    job.expect(RESULTS, [(1, 0), (1, 0), (1, 2), (0, 99), (0, 99), (0, 99)]);
}

#[test]
fn no_policy_skips_a_record_because_a_service_is_away() {
    let mut job = TestJob::new(|job| {
        job.read(NUMBERS).sink(|_, _, _| Err(Error::new(ErrorKind::Unavailable, "the service is away")));
    })
    .config("streams.numbers.on.error", "skip");
    job.send(NUMBERS, 0, 0);
    assert!(job.try_commit().unwrap_err().message().contains("the service is away"));
}
