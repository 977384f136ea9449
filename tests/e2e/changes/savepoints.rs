//! Savepoints are taken, read and restored.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{count, has_counted, words};
use crate::support::hadoop;
use crate::support::hdfs::HdfsFolder;
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{GRETE, Sandbox, until};

#[test]
fn a_savepoint_of_a_busy_job_goes_on_under_another_name_with_other_tasks() {
    let sandbox = Sandbox::new(GRETE);
    let original = format!("{} --config cluster-manager.container.cpu.cores=3", count("in", "embedded:out"));
    sandbox.feed("produce embedded:in --partitions 4", words(500));
    let mut job = sandbox.start(&format!("run {original}"));
    until("the job runs", || sandbox.status("count")["state"] == "running");
    let is_saved = AtomicBool::new(false);
    let rounds = std::thread::scope(|scope| {
        let feed =
            || (2..300).find(|_| (sandbox.feed("produce embedded:in", words(500)), is_saved.load(Ordering::Relaxed)).1);
        let feeder = scope.spawn(feed);
        for number in 0..3 {
            sandbox.run(&format!("savepoint {original} --to saved-{number}"));
        }
        is_saved.store(true, Ordering::Relaxed);
        feeder.join().unwrap().unwrap_or(299)
    });
    sandbox.feed("produce embedded:in", words(500));
    until("the job goes on", || has_counted(&sandbox.run("consume embedded:out"), 500, rounds + 1));
    job.interrupt();

    for number in 0..3 {
        let copy =
            count("in", &format!("embedded:out-{number}")).replace("--name count", &format!("--name copy-{number}"));
        let tasks = format!("--config job.intermediate.stream.partitions={}", 3 * number + 1);
        // The same command resumes the job.
        for _ in 0..2 {
            sandbox.run(&format!("run {copy} --from-savepoint saved-{number} {tasks} --until-caught-up"));
        }
        assert!(has_counted(&sandbox.run(&format!("consume embedded:out-{number}")), 500, rounds + 1));
    }
    sandbox.fails(&format!("run {original} --from-savepoint saved-0"), 2, &["state of its own", "--name"]);
}

#[test]
fn a_savepoint_can_be_read_and_a_damaged_one_is_refused() {
    let sandbox = Sandbox::new(GRETE);
    let line = count("in", "embedded:out");
    sandbox.feed("produce embedded:in", "a b a\n");
    sandbox.fails(&format!("savepoint {line} --to saved"), 2, &["nothing stored"]);
    sandbox.run(&format!("run {line} --until-caught-up"));
    sandbox.run(&format!("savepoint {line} --to saved"));
    sandbox.fails(&format!("savepoint {line} --to saved"), 2, &["not empty"]);
    assert_eq!(sandbox.run("state word-count totals --savepoint saved"), "a\t2\t0\nb\t1\t0\n");
    assert_eq!(sandbox.run(&format!("state {line} totals b --stopped")), "b\t1\t0\n");

    let restore = format!("run {} --from-savepoint saved --until-caught-up", line.replace("name count", "name copy"));
    for name in ["state.totals.0", "manifest.json", "manifest.sha256"].map(|name| format!("saved/{name}")) {
        let whole = std::fs::read(sandbox.path(&name)).unwrap();
        let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
        for damaged in [&whole[..whole.len() - 1], &flipped(10), &flipped(whole.len() - 2), &[]] {
            sandbox.write(&name, damaged);
            sandbox.fails(&restore, 1, &["saved is not a whole savepoint"]);
        }
        std::fs::remove_file(sandbox.path(&name)).unwrap();
        sandbox.fails(&restore, 1, &["saved is not a whole savepoint", "it has no"]);
        sandbox.write(&name, whole);
    }
    sandbox.feed("produce embedded:in", "a\n");
    sandbox.run(&restore);
    assert!(sandbox.run("consume embedded:out").ends_with("a\t3\n"));
}

#[test]
#[ignore = "needs HDFS and Kafka"]
fn a_job_moves_through_hdfs_to_another_log_and_finds_a_copy_of_its_input_by_time() {
    let (sandbox, brokers, hdfs, name) = (hadoop::client(GRETE), Brokers::shared(), HdfsFolder::new(), unique("saved"));
    let url = |topic| format!("kafka://{}/{name}-{topic}", brokers.bootstrap());
    let (saved, text) = (format!("hdfs://{}/saved", hdfs.path), "--config streams.counts.text=true --until-caught-up");
    let original = format!("word-count --name {name} --input embedded:in --output embedded:out {text}");
    sandbox.feed("produce embedded:in", words(50));
    sandbox.run(&format!("run {original}"));
    sandbox.feed("produce embedded:in", words(50));
    sandbox.run(&format!("savepoint {original} --to {saved}"));
    assert!(hdfs.names("saved").contains(&"manifest.sha256".into()));

    // The copy's offsets differ, because it starts with a record that is older still.
    sandbox.run(&format!("produce {}", url("in")));
    crate::support::streams::run(async {
        let log = crate::support::streams::kafka_log(&brokers.bootstrap(), &[]);
        let (mut writer, split) = (log.writer().await?, grete_core::Split::new(format!("{name}-in"), 0));
        let timestamp = grete_core::now_ms() - 3_600_000;
        let record = grete_core::batch::RawRecord { timestamp, value: Some(b"w0"), ..Default::default() };
        writer.write(&split, grete_core::batch::OutBatch::of(&record)).await?;
        writer.commit().await
    });
    sandbox.run(&format!("run copy --input embedded:in --output {} --until-caught-up", url("in")));
    let moved = format!(
        "run word-count --name {name} --input {} --output {} {text} --from-savepoint {saved}",
        url("in"),
        url("out")
    );
    sandbox.fails(&moved, 2, &["another stream", "--inputs-by-time"]);
    sandbox.run(&format!("{moved} --inputs-by-time --config job.intermediate.stream.partitions=3"));
    let counts = brokers.read(&format!("{name}-out"), "%k\\t%s");
    assert!(counts.len() == 50 && has_counted(&counts.join("\n"), 50, 2), "{counts:?}");
}
