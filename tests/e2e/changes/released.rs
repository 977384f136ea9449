//! Jobs that release 0.1.0 stopped, or lost to a kill, go on.
//!
//! The long tests build that release from the repository's history. With `GRETE_WRITE_FIXTURES=1` they write the archives anew.

use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use super::parts;
use crate::support::sandbox::{Running, Sandbox, example, signal, sorted, until};

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/formats/killed-with-open-windows.tar.gz");
const JOIN_ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/formats/stopped-with-open-join.tar.gz");
const IN_RAIN: &str = "run in-rain --until-caught-up --input flights=embedded:flights --input weather=embedded:weather \
                       --input airlines=embedded:airlines --output out";
const ORIGINS: [&str; 6] = ["EWR", "JFK", "LGA", "BOS", "ORD", "SFO"];

/// Four flights from each airport on each of these days of January.
fn flights(days: std::ops::Range<u32>) -> String {
    let row = |day, origin, hour| {
        format!("2013,1,1,1,1,5,1,1,1,UA,1,N1,{origin},X,1,1,1,1,2013-01-{day:02}T{hour:02}:00:00Z\n")
    };
    String::from_iter(
        days.flat_map(|day| ORIGINS.into_iter().flat_map(move |it| (0..4).map(move |hour| row(day, it, hour)))),
    )
}

fn job(input: &str) -> String {
    format!("by-origin-and-utc-day --name {} --input {input} --output out", input.rsplit(['/', ':']).next().unwrap())
}

/// Leaves a job with open windows, unread repartition records, and, if it is killed, parts that are not published.
fn leave(sandbox: &Sandbox, released: &Path, input: &str, end: Signal) {
    let start = |options: &str| {
        let mut command = Command::new(released);
        command.args(format!("run {} {options}", job(input)).split_whitespace()).current_dir(sandbox.path(""));
        command.env("XDG_STATE_HOME", sandbox.path(".state"));
        Running::new(command)
    };
    let run = |line: &str| {
        crate::support::kafka::output(
            Command::new(released).args(line.split_whitespace()).current_dir(sandbox.path("")),
            b"",
        )
    };
    let lags = |stream: &str| {
        let rows: serde_json::Value = serde_json::from_str(&run(&format!("checkpoint {} --json", job(input)))).unwrap();
        let rows = rows.as_array().unwrap().iter().filter(|row| row["stream"] == stream);
        Vec::from_iter(rows.map(|row| row["newest"].as_i64().unwrap() - row["offset"].as_i64().unwrap()))
    };
    let produce = |days| {
        sandbox.write("flights", flights(days));
        run(&format!("produce {input} flights --partitions 1"));
    };
    produce(1..8);
    let mut running =
        start("--containers 2 --config job.factory.class=process --config job.intermediate.stream.partitions=1");
    until("all is read", || lags("flights") == [0] && lags("by-day-shuffle").iter().any(|lag| *lag <= 1));
    until("the first windows are committed", || {
        std::fs::read_dir(sandbox.path("out")).is_ok_and(|mut files| files.next().is_some())
    });

    // The container that holds the windows stands still, and the other one goes on.
    let threads = std::fs::read_dir(format!("/proc/{}/task", running.child.id())).unwrap().flatten();
    let children =
        String::from_iter(threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("children"))));
    let containers = Vec::from_iter(children.split_whitespace().map(|pid| pid.parse().unwrap()));
    let writes_parts = |pid: &u32| {
        let files = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        files.flat_map(|file| std::fs::read_link(file.path())).any(|file| file.to_string_lossy().contains(".part-"))
    };
    let windows = containers.iter().copied().find(writes_parts).unwrap();
    if end == Signal::SIGKILL {
        until("the windows' container rests", || lags("by-day-shuffle") == [0]);
        signal(windows, Signal::SIGSTOP);
    }
    produce(8..12);
    until("the flights are passed on", || lags("flights") == [0]);
    signal(running.child.id(), end);
    containers.iter().filter(|_| end == Signal::SIGKILL).for_each(|pid| signal(*pid, end));
    running.wait();
    assert!(end != Signal::SIGKILL || lags("by-day-shuffle")[0] > 10 && parts(sandbox).is_empty());
}

fn go_on(sandbox: &Sandbox, input: &str, tasks: u32) {
    sandbox.feed(&format!("produce {input}"), flights(12..20));
    sandbox.run(&format!("run {} --until-caught-up --config job.intermediate.stream.partitions={tasks}", job(input)));
    // A day closes one day after its end.
    let days = (1..18).flat_map(|day| ORIGINS.map(|origin| format!("{origin},2013-01-{day:02},4,5\n")));
    assert_eq!(sorted(&parts(sandbox)), sorted(&String::from_iter(days)));
}

fn tar(sandbox: &Sandbox, arguments: &[&str]) {
    assert!(Command::new("tar").args(arguments).current_dir(sandbox.path("")).status().unwrap().success());
}

#[test]
fn a_killed_job_goes_on_as_it_was_and_with_more_tasks() {
    for tasks in [1, 3] {
        let sandbox = Sandbox::new(example("flights"));
        tar(&sandbox, &["-xzf", ARCHIVE, "--no-same-owner"]);
        go_on(&sandbox, "embedded:flights", tasks);
    }
}

#[test]
fn a_join_finds_the_records_that_it_held_and_those_that_it_adds() {
    let sandbox = Sandbox::new(example("flights"));
    tar(&sandbox, &["-xzf", JOIN_ARCHIVE, "--no-same-owner"]);
    go_on_with_join(&sandbox);
}

/// The join holds 20 flights for each airport and hour of the first day.
fn go_on_with_join(sandbox: &Sandbox) {
    sandbox.feed("produce embedded:flights", flights(1..2).repeat(30));
    sandbox.run(IN_RAIN);
    sandbox.feed("produce embedded:weather", "EWR,2013,1,1,1,1,1,1,1,1,1,0.5,1,1,2013-01-01T02:00:00Z\n");
    sandbox.run(IN_RAIN);
    assert_eq!(parts(sandbox).lines().last(), Some("United,50"));
}

mod long {
    use std::path::PathBuf;

    use super::*;
    use crate::support::kafka::{Brokers, output, unique};

    const RELEASE: &str = "d5ef5f6";

    /// The release's `flights` example, unless `GRETE_RELEASED` names a folder that has it.
    fn released() -> PathBuf {
        if let Some(folder) = std::env::var_os("GRETE_RELEASED") {
            return Path::new(&folder).join("flights");
        }
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(RELEASE);
        let script = "mkdir -p \"$1\" && git archive \"$2\" | tar -x -C \"$1\" && cd \"$1\" && \
                      cargo build --quiet --target-dir target --example flights";
        let mut build = Command::new("sh");
        output(build.args(["-c", script, "sh"]).arg(&folder).arg(RELEASE).current_dir(env!("CARGO_MANIFEST_DIR")), b"");
        folder.join("target/debug/examples/flights")
    }

    #[test]
    #[ignore = "builds the release"]
    fn a_join_goes_on_after_a_stop() {
        let (sandbox, released) = (Sandbox::new(example("flights")), released());
        let run = |line: &str, input: &str| {
            let mut command = Command::new(&released);
            command.args(line.split_whitespace()).current_dir(sandbox.path(""));
            output(command.env("XDG_STATE_HOME", sandbox.path(".state")), input.as_bytes())
        };
        run("produce embedded:flights --partitions 1", &flights(1..2).repeat(20));
        run("produce embedded:weather --partitions 1", "JFK,2013,1,1,1,1,1,1,1,1,1,0,1,1,2013-01-01T00:00:00Z\n");
        run("produce embedded:airlines --partitions 1", "UA,United\n");
        run(IN_RAIN, "");
        if std::env::var_os("GRETE_WRITE_FIXTURES").is_some() {
            tar(&sandbox, &["-czf", JOIN_ARCHIVE, "--owner=0", "--group=0", ".grete"]);
        }
        go_on_with_join(&sandbox);
    }

    #[test]
    #[ignore = "needs Kafka"]
    fn jobs_go_on_after_a_stop_and_a_kill_on_kafka_and_on_the_embedded_log() {
        let released = released();
        for (end, tasks) in [(Signal::SIGINT, 1), (Signal::SIGKILL, 1), (Signal::SIGKILL, 4)] {
            let on_kafka = format!("kafka://{}/{}", Brokers::shared().bootstrap(), unique("released"));
            for input in ["embedded:flights", &on_kafka] {
                let sandbox = Sandbox::new(example("flights"));
                leave(&sandbox, &released, input, end);
                if std::env::var_os("GRETE_WRITE_FIXTURES").is_some() && input != on_kafka && end == Signal::SIGKILL {
                    tar(&sandbox, &["-czf", ARCHIVE, "--owner=0", "--group=0", ".grete", "out"]);
                }
                go_on(&sandbox, input, tasks);
            }
        }
    }
}
