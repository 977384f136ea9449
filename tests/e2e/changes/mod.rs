//! Jobs are rebound, rescaled, saved and upgraded, as users do it.

mod at_random;
mod released;
mod savepoints;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::support::sandbox::{GRETE, Sandbox, signal, sorted, until};

/// Lines with each of so many words once.
fn words(count: usize) -> String {
    String::from_iter((0..count).map(|word| format!("w{word}\n")))
}

/// The last count of each word in what `word-count` has written.
fn last_counts(lines: &str) -> BTreeMap<&str, u64> {
    lines
        .lines()
        .map(|line| line.split_once('\t').unwrap())
        .map(|(word, count)| (word, count.parse().unwrap()))
        .collect()
}

/// Whether `word-count` has counted each of so many words so often.
fn has_counted(lines: &str, words: usize, times: u64) -> bool {
    let counts = last_counts(lines);
    counts.len() == words && counts.values().all(|count| *count == times)
}

fn count(input: &str, output: &str) -> String {
    format!("word-count --name count --input embedded:{input} --output {output} --config streams.counts.text=true")
}

fn parts(sandbox: &Sandbox) -> String {
    let files = std::fs::read_dir(sandbox.path("out")).unwrap().map(|file| file.unwrap().path());
    let parts = files.filter(|file| file.file_name().unwrap().to_string_lossy().starts_with("part-"));
    String::from_iter(parts.map(|part| std::fs::read_to_string(part).unwrap()))
}

#[test]
fn an_input_with_fewer_or_more_partitions_loses_no_part_file_and_holds_nothing_up() {
    let sandbox = Sandbox::new(GRETE);
    let mut expected = Vec::new();
    for (run, partitions) in [4, 2, 2, 5, 1].into_iter().enumerate() {
        sandbox.feed(&format!("produce embedded:in{partitions} --partitions {partitions}"), words(20));
        sandbox.run(&format!("run {} --until-caught-up", count(&format!("in{partitions}"), "out")));
        expected.extend((0..20).map(|word| format!("w{word}\t{}", run + 1)));
    }
    assert_eq!(sorted(&parts(&sandbox)), sorted(&expected.join("\n")));
}

#[test]
fn the_parts_of_a_killed_task_are_published_although_it_is_removed() {
    let sandbox = Sandbox::new(GRETE);
    sandbox.feed("produce embedded:in", words(40));
    let line = |tasks| format!("{} --config job.intermediate.stream.partitions={tasks}", count("in", "out"));
    let job = sandbox.start(&format!("run {}", line(4)));
    let stored = || sandbox.output(&format!("state {} totals --stopped", line(4)), "").stdout;
    until("all words are counted", || String::from_utf8(stored()).unwrap().lines().count() == 40);
    drop(job);
    assert_eq!(parts(&sandbox), "");
    sandbox.run(&format!("run {} --until-caught-up", line(1)));
    assert!(has_counted(&parts(&sandbox), 40, 1) && parts(&sandbox).lines().count() == 40);
}

#[test]
fn offsets_are_remembered_while_an_input_is_bound_elsewhere() {
    let sandbox = Sandbox::new(GRETE);
    ["main", "repairs"].iter().for_each(|topic| drop(sandbox.feed(&format!("produce embedded:{topic}"), "a\n")));
    for input in ["main", "repairs"] {
        sandbox.run(&format!("run {} --until-caught-up", count(input, "embedded:out")));
    }
    let plan = sandbox.run(&format!("plan {}", count("main", "embedded:out")));
    for words in ["embedded:main goes on from 1", "unbound    input embedded:repairs", "kept       store totals"] {
        assert!(plan.contains(words), "{plan}");
    }
    sandbox.run(&format!("run {} --until-caught-up", count("main", "embedded:out")));
    assert_eq!(sandbox.run("consume embedded:out"), "a\t1\na\t2\n");
}

#[test]
fn a_kill_in_the_middle_of_rescaling_loses_nothing_and_leaves_no_stream_behind() {
    const WORDS: usize = 100_000;
    let sandbox = Sandbox::new(GRETE).with("GRETE_LOG", "info");
    let line = |tasks| format!("{} --config job.intermediate.stream.partitions={tasks}", count("in", "embedded:out"));
    sandbox.feed("produce embedded:in", words(WORDS));
    sandbox.run(&format!("run {} --until-caught-up", line(2)));
    for (tasks, delay_ms) in [(5, 0), (3, 30), (7, 100), (4, 300)] {
        let mut job = sandbox.start(&format!("run {}", line(tasks)));
        until("the state begins to move", || job.said().contains("INFO") && job.said().matches("moved  ").count() > 1);
        let began = Instant::now();
        until("it is under way", || began.elapsed() >= Duration::from_millis(delay_ms));
        signal(job.child.id(), Signal::SIGKILL);
        job.wait();
        assert!(!sandbox.passes_check("count"));
    }
    let mut job = sandbox.start(&format!("run {}", line(6)));
    sandbox.await_healthy("count");
    job.interrupt();
    sandbox.feed("produce embedded:in", words(WORDS));
    sandbox.run(&format!("run {} --until-caught-up", line(6)));
    assert!(has_counted(&sandbox.run("consume embedded:out"), WORDS, 2));
    let listed = String::from_utf8(sandbox.output(&format!("reset {}", line(6)), "").stderr).unwrap();
    assert_eq!(listed.matches(".changelog.").count(), 1, "{listed}");
}
