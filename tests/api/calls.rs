//! Calls to services.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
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
        job.read(NUMBERS).map_async_overlapping::<U64, _>(call).write(RESULTS);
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

#[test]
fn calls_for_one_key_reach_the_service_in_order_while_other_keys_overlap() {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let service = arrivals.clone();
    let mut job = TestJob::new(move |job| {
        let service = service.clone();
        let upsert = move |&key: &u64, &number: &u64| {
            let service = service.clone();
            async move {
                // Later calls would arrive sooner.
                for _ in number..30 {
                    tokio::task::yield_now().await;
                }
                service.lock().unwrap().push((key, number));
                Ok(number)
            }
        };
        job.read(NUMBERS).map_async::<U64, _>(upsert).write(RESULTS);
    });
    (0..30).for_each(|number| job.send(NUMBERS, number % 3, number));
    job.expect(RESULTS, (0..30).map(|number| (number % 3, number)));
    let arrivals = arrivals.lock().unwrap();
    assert!((0..3).all(|key| arrivals.iter().filter(|arrival| arrival.0 == key).is_sorted()), "{arrivals:?}");
    assert!(!arrivals.is_sorted_by_key(|(_, number)| *number), "no calls overlapped");
}

async fn refuse_three(number: u64) -> Result<u64> {
    if number == 3 { Err(Error::permanent("three is refused")) } else { Ok(number) }
}

#[test]
fn a_failed_call_names_its_record_or_follows_the_policy() {
    let fed = |policy: &str| {
        let mut job = TestJob::new(|job| job.read(NUMBERS).map_async::<U64, _>(|_, n| refuse_three(*n)).write(RESULTS))
            .config("streams.numbers.on.error", policy);
        (0..6).for_each(|number| job.send(NUMBERS, number, number));
        job
    };
    let error = fed("stop").try_commit().unwrap_err().to_string();
    assert!(["offset 3", "three is refused", "on.error"].iter().all(|words| error.contains(words)), "{error}");
    fed("skip").expect(RESULTS, [0, 1, 2, 4, 5].map(|number| (number, number)));
}

#[test]
fn a_record_whose_call_fails_leaves_none_of_its_earlier_effects() {
    let mut job = TestJob::new(|job| {
        let sums = job.read(NUMBERS).reduce("sums", |sum, number| sum + number);
        sums.map_async::<U64, _>(|_, sum| refuse_three(*sum)).write(RESULTS);
    })
    .config("streams.numbers.on.error", "skip");
    [1, 2, 10].into_iter().for_each(|number| job.send(NUMBERS, 0, number));
    job.expect(RESULTS, [(0, 1), (0, 11)]);
}

#[test]
fn a_skipped_record_is_not_counted() {
    let mut job = TestJob::new(|job| {
        let numbers = job.read(NUMBERS);
        let declared = numbers.stage().counter("declared");
        numbers.sink(move |_, number, cx| {
            declared.add(*number, cx);
            cx.count("undeclared", *number)?;
            if *number == 10 { Err(Error::permanent("ten")) } else { Ok(()) }
        });
    })
    .config("streams.numbers.on.error", "skip");
    [10, 1, 10, 2].into_iter().for_each(|number| job.send(NUMBERS, 0, number));
    assert_eq!([job.counter("declared"), job.counter("undeclared")], [3, 3]);
}

#[test]
fn an_error_that_is_passed_up_costs_the_record_only_if_it_can_be_at_fault() {
    let fed = |fail: fn() -> Result<()>| {
        let mut job = TestJob::new(move |job| job.read(NUMBERS).sink(move |_, _, _| fail()))
            .config("streams.numbers.on.error", "skip");
        job.send(NUMBERS, 0, 0);
        job.try_commit().map_err(|error| error.kind())
    };
    assert_eq!(fed(|| Ok("x".parse::<u8>().map(drop)?)), Ok(()));
    assert_eq!(
        fed(|| Err(std::io::Error::from(std::io::ErrorKind::ConnectionRefused).into())),
        Err(ErrorKind::Unavailable)
    );
    assert_eq!(fed(|| Err(std::io::Error::other("the disk is gone").into())), Err(ErrorKind::Transient));
}
