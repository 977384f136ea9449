//! Text from jobs that never end, and the markers of SQL's partitions.

use std::fs;
use std::io::BufRead;

use crate::support::sandbox::{GRETE, Sandbox, sorted, until};

/// What each part in a folder holds, in the order of their names.
pub fn parts(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let files = fs::read_dir(sandbox.path(folder)).into_iter().flatten().map(Result::unwrap);
    let mut parts = Vec::from_iter(files.filter(|file| file.file_name().to_str().unwrap().starts_with("part-")));
    parts.sort_by_key(fs::DirEntry::path);
    parts.iter().map(|part| fs::read_to_string(part.path()).unwrap()).collect()
}

/// Waits until a job has committed so many records to a topic, and so those for its other outputs too.
pub fn await_commit(sandbox: &Sandbox, topic: &str, records: usize) {
    let committed = || sandbox.output(&format!("consume {topic}"), "").stdout.lines().count();
    until("the records are committed", || committed() == records);
}

/// Copies the topic `in` to a table with these options, and to the topic `seen`.
pub fn copy_script(options: &str) -> String {
    format!(
        "CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'embedded', 'topic' = 'in', 'format' = 'csv');
        CREATE TABLE seen (n BIGINT) WITH ('connector' = 'embedded', 'topic' = 'seen', 'format' = 'csv');
        CREATE TABLE kept (n BIGINT) WITH ({options});
        INSERT INTO seen SELECT n FROM numbers; INSERT INTO kept SELECT n FROM numbers;"
    )
}

pub const SLOW_FILES: &str =
    "'connector' = 'filesystem', 'path' = 'out', 'format' = 'csv', 'sink.rolling-policy.rollover-interval' = '1 h'";

#[test]
fn many_tasks_share_one_part() {
    let sandbox = Sandbox::new(GRETE);
    let lines = String::from_iter((0..640).map(|n| format!("{n}\tline\n")));
    sandbox.feed("produce embedded:in --key-separator | --partitions 64", lines.replace('\t', "|"));
    sandbox.run("run copy --input embedded:in --output out --until-caught-up");
    let [part] = &parts(&sandbox, "out")[..] else { panic!("{:?}", parts(&sandbox, "out")) };
    assert_eq!(sorted(part), sorted(&lines));
}

#[test]
fn the_hidden_parts_of_each_task_are_published_when_a_delivery_takes_over() {
    let sandbox = Sandbox::new(GRETE);
    sandbox.write("job.sql", copy_script(SLOW_FILES));
    sandbox.feed("produce embedded:in --partitions 2", "1\n2\n");
    let job = sandbox.start("run job.sql --config streams.kept.parts.per.task=true");
    await_commit(&sandbox, "embedded:seen", 2);
    drop(job);
    assert!(parts(&sandbox, "out").is_empty());
    sandbox.feed("produce embedded:in --partitions 2", "3\n");
    sandbox.run("run job.sql --until-caught-up");
    assert_eq!(sorted(&parts(&sandbox, "out").concat()), ["1", "2", "3"]);
    assert!(sandbox.path("out/.grete").exists());
}

#[test]
fn a_job_that_is_stopped_publishes_what_it_has() {
    let sandbox = Sandbox::new(GRETE);
    sandbox.write("job.sql", copy_script(SLOW_FILES));
    sandbox.feed("produce embedded:in --partitions 2", "1\n2\n");
    let mut job = sandbox.start("run job.sql");
    await_commit(&sandbox, "embedded:seen", 2);
    job.interrupt();
    // On a slow machine it may give up, and must then say so.
    if job.said().contains("wait for the next run") {
        sandbox.run("run job.sql --until-caught-up");
    }
    assert_eq!(sorted(&parts(&sandbox, "out").concat()), ["1", "2"]);
}

#[test]
fn a_line_break_is_the_fault_of_the_record_that_was_read() {
    let sandbox = Sandbox::new(GRETE);
    sandbox.feed("produce embedded:in --partitions 2", "{\"line\":\"a\\nb\"}\n{\"line\":\"c\"}\n");
    sandbox.write(
        "job.sql",
        "CREATE TABLE lines (line STRING) WITH ('connector' = 'embedded', 'topic' = 'in', 'format' = 'json');
        CREATE TABLE kept WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'raw') AS SELECT * FROM lines;",
    );
    sandbox.fails("run job.sql --until-caught-up", 1, &["output kept has a line for each record"]);
    sandbox.run("run job.sql --until-caught-up --config streams.lines.on.error=skip");
    assert_eq!(parts(&sandbox, "out"), ["c\n"]);
}

fn bids_script(watermark: &str, options: &str) -> String {
    format!(
        "CREATE TABLE bids (price INT, ts TIMESTAMP(3) {watermark})
            WITH ('connector' = 'embedded', 'topic' = 'bids', 'format' = 'csv');
        CREATE TABLE logged (price INT, dt STRING, hm STRING) PARTITIONED BY (dt, hm)
            WITH ('connector' = 'filesystem', 'path' = 'out', 'sink.partition-commit.policy.kind' = 'success-file',
            'sink.rolling-policy.rollover-interval' = '50 ms', 'sink.rolling-policy.check-interval' = '1min', {options});
        INSERT INTO logged SELECT price, DATE_FORMAT(ts, 'yyyyMMdd'), DATE_FORMAT(ts, 'HH:mm') FROM bids;"
    )
}

#[test]
fn a_partition_is_marked_when_the_watermark_has_passed_its_time_and_the_delay() {
    for (format, tasks) in [("csv", 1), ("parquet", 2)] {
        let sandbox = Sandbox::new(GRETE);
        let options = format!(
            "'format' = '{format}', 'sink.partition-commit.trigger' = 'partition-time',
            'sink.partition-commit.delay' = '1 min', 'partition.time-extractor.timestamp-pattern' = '$dt $hm:00',
            'partition.time-extractor.timestamp-formatter' = 'yyyyMMdd HH:mm:ss'"
        );
        let run = format!("run job.sql --until-caught-up --config streams.logged.delivery.tasks={tasks}");
        sandbox.feed("produce embedded:bids", "1,2024-01-01 12:29:59\n2,2024-01-01 12:30:00\n3,2024-01-01 12:31:03\n");
        sandbox.write("job.sql", bids_script("", &options));
        sandbox.fails(&run, 2, &["bids has none", "WATERMARK"]);

        sandbox.write("job.sql", bids_script(", WATERMARK FOR ts AS ts - INTERVAL '4' SECOND", &options));
        let folder = |minute: u32| format!("out/dt=20240101/hm=12%3A{minute}");
        let marks = || [29, 30, 31].map(|minute| sandbox.path(&folder(minute)).join("_SUCCESS").exists());
        let mut job = sandbox.start(&run.replace("--until-caught-up", ""));
        until("the first minute is marked", || marks()[0]);
        assert_eq!(marks(), [true, false, false]);
        sandbox.feed("produce embedded:bids", "4,2024-01-01 12:30:59\n5,2024-01-01 12:31:05\n");
        until("the second minute is marked", || marks()[1]);
        assert_eq!(sandbox.run(&format!("consume {}", folder(30))).lines().count(), 2);
        job.interrupt();
        assert_eq!(marks(), [true, true, false]);
    }
}

#[test]
fn a_partition_is_marked_by_the_clock_or_at_the_end() {
    let sandbox = Sandbox::new(GRETE);
    let options =
        "'format' = 'json', 'sink.partition-commit.success-file.name' = '_DONE', 'sink.partition-commit.delay'";
    let folder = "out/dt=20240101/hm=12%3A30";
    let is_marked = || sandbox.path(folder).join("_DONE").exists();
    sandbox.feed("produce embedded:bids", "1,2024-01-01 12:30:00\n");
    sandbox.write("job.sql", bids_script("", &format!("{options} = '1 h'")));
    for (flag, is_over) in [("--until-caught-up", false), ("--bounded", true)] {
        sandbox.run(&format!("run job.sql {flag}"));
        assert_eq!(parts(&sandbox, folder), ["{\"price\":1}\n"]);
        assert_eq!(is_marked(), is_over);
        fs::remove_dir_all(sandbox.path("out")).unwrap();
    }
    sandbox.write("job.sql", bids_script("", &format!("{options} = '300 ms'")));
    let _job = sandbox.start("run job.sql --name soon");
    until("the folder is marked", is_marked);
    assert_eq!(parts(&sandbox, folder).len(), 1);
}
