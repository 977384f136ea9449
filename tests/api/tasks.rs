//! A task's callbacks, inputs, timers and metrics.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use grete::prelude::*;

const WORDS: Topic<Unit, Utf8> = Topic::new("words");
const NUMBERS: Topic<Utf8, U64> = Topic::new("numbers");
const SAID: Topic<Unit, Utf8> = Topic::new("said");
const SECOND: Duration = Duration::from_secs(1);

#[track_caller]
fn expect_said(job: &mut TestJob, lines: &[&str]) {
    job.expect(SAID, lines.iter().map(|line| ((), *line)));
}

#[derive(Clone)]
struct Narrator {
    said: Output<Unit, Utf8>,
    alarms: Timers<Utf8>,
    closed: Arc<Mutex<u32>>,
}

impl Task<Unit, Utf8> for Narrator {
    fn init(&mut self, cx: &mut Context) -> Result<()> {
        cx.out.send(self.said, (), "init")
    }

    fn process(&mut self, word: Record<'_, Unit, Utf8>, cx: &mut Context) -> Result<()> {
        match word.value.split_once(' ') {
            Some(("set", name)) => cx.state.set_timer(self.alarms, name, 2500),
            Some(("cancel", name)) => cx.state.cancel_timer(self.alarms, name, 2500),
            _ => {
                cx.commit_soon();
                cx.out.send(self.said, (), word.value)
            }
        }
    }

    fn window(&mut self, cx: &mut Context) -> Result<()> {
        cx.out.send(self.said, (), "window")
    }

    fn timer(&mut self, timer: Timer<'_>, cx: &mut Context) -> Result<()> {
        cx.out.send(self.said, (), timer.key(self.alarms)?)
    }

    fn end(&mut self, cx: &mut Context) -> Result<Step> {
        cx.out.send(self.said, (), "end").map(|()| Step::Done)
    }

    fn close(&mut self) {
        *self.closed.lock().unwrap() += 1;
    }
}

fn narrator(closed: Arc<Mutex<u32>>) -> TestJob {
    TestJob::new(move |job| {
        let closed = closed.clone();
        let task = |stage: &grete::Stage| Narrator {
            said: stage.output(SAID),
            alarms: stage.timers("alarms", Clock::Processing),
            closed,
        };
        job.task(WORDS, task).also(NUMBERS, |task, number, cx| cx.out.send(task.said, (), &number.value.to_string()));
    })
}

#[test]
fn callbacks_run_in_the_order_of_a_tasks_life() {
    let closed = Arc::<Mutex<u32>>::default();
    let mut job = narrator(closed.clone()).config("task.window.ms", 1000);
    job.send(WORDS, (), "one");
    job.advance_clock(SECOND);
    job.send(NUMBERS, "two", 2);
    job.end();
    expect_said(&mut job, &["init", "one", "window", "2", "end"]);
    assert_eq!(*closed.lock().unwrap(), 1);
}

#[test]
fn timers_outlive_a_crash_and_fire_once() {
    let mut job = narrator(Arc::default());
    ["set a", "set a", "set b", "cancel b"].into_iter().for_each(|word| job.send(WORDS, (), word));
    job.advance_clock(2 * SECOND);
    job.crash_and_restart();
    expect_said(&mut job, &["init", "init"]);
    job.advance_clock(SECOND);
    job.crash_and_restart();
    expect_said(&mut job, &["a", "init"]);
}

#[test]
fn a_requested_commit_happens_before_the_next_record() {
    let mut job = narrator(Arc::default());
    job.send(WORDS, (), "one");
    job.crash_and_restart();
    expect_said(&mut job, &["init", "one", "init"]);
}

#[test]
fn bootstrap_inputs_go_first_and_then_the_highest_priority() {
    let mut job = TestJob::new(|job| {
        let (stage, input) = (job.stage(), |id| Input::<Unit, Utf8>::new(Topic::new(id)));
        let said = stage.output(SAID);
        for input in [input("low"), input("high").priority(1), input("first").bootstrap()] {
            stage.on_record(input, move |word, cx| cx.out.send(said, (), word.value));
        }
    });
    for id in ["low", "high", "first", "low", "high", "first"] {
        job.send(Topic::<Unit, Utf8>::new(id), (), id);
    }
    expect_said(&mut job, &["first", "first", "high", "high", "low", "low"]);
}

#[test]
fn a_side_input_fills_a_store() {
    const NAMES: Topic<Utf8, Option<Utf8>> = Topic::new("names");
    let mut job = TestJob::new(|job| {
        let stage = job.stage();
        let (names, said) = (stage.side_input::<Utf8, Utf8>("known", NAMES), stage.output(SAID));
        stage.on_record(WORDS, move |word, cx| cx.out.send(said, (), cx.state.get(names, word.value)?.unwrap_or("?")));
    });
    job.send(WORDS, (), "fr");
    job.send(NAMES, "fr", Some("France"));
    job.commit();
    job.send(NAMES, "fr", None);
    job.commit();
    job.crash_and_restart();
    job.send(WORDS, (), "fr");
    expect_said(&mut job, &["France", "?"]);
}

#[test]
fn counters_are_exact_after_a_crash() {
    let mut job = TestJob::new(|job| {
        let (stage, step) = (job.stage(), job.setting("words.step", 1u64));
        let words = stage.counter("words");
        stage.on_record(WORDS, move |word, cx| {
            words.add(step, cx);
            cx.count(word.value, 1)
        });
    })
    .config("words.step", 10)
    .partitions(2);
    job.send(WORDS, (), "a/b c");
    job.commit();
    job.send(WORDS, (), "a/b c");
    job.crash_and_restart();
    assert_eq!((job.counter("words"), job.counter("a/b c")), (20, 2));
}

#[test]
fn an_expiring_store_forgets_by_the_clock() {
    let mut job = TestJob::new(|job| {
        let stage = job.stage();
        let recent = stage.expiring_store::<Utf8, U64>("recent", 10 * SECOND);
        stage.on_record(NUMBERS, move |number, cx| cx.state.put(recent, number.key, number.value));
    });
    job.send(NUMBERS, "old", 1);
    job.advance_clock(6 * SECOND);
    job.send(NUMBERS, "new", 2);
    job.advance_clock(6 * SECOND);
    assert_eq!(job.store::<Utf8, U64>("recent").pairs(), [("new", 2)]);
}
