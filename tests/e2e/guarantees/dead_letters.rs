//! `dead-letters` lists what a job has passed over, and hands it back once.

use super::Obey;
use crate::support::sandbox::{Sandbox, example};

const KEEP: &str = "--config streams.orders.on.error=dead-letter";

fn are_listed_and_replayed_once(job: &Obey) {
    // The job `depend` fails on a file that holds no text.
    let run = |command: &str| job.sandbox.run(&job.line(&format!("{command} {KEEP}")).replace(" obey ", " depend "));
    job.sandbox.write("good", "good");
    job.sandbox.write("mended", b"\xff");
    job.sandbox.write("hopeless", b"\xff");
    job.order("mended\ngood\nhopeless\n");
    run("run --until-caught-up");
    let listed = run("dead-letters");
    let cells = Vec::from_iter(listed.lines().map(|line| Vec::from_iter(line.split('\t'))));
    assert_eq!(Vec::from_iter(cells.iter().map(|row| row[3])), ["mended", "hopeless"]);
    assert!(cells[1][0] == format!("{}-orders/0@2", job.name) && cells[1][1].contains("UTF-8"), "{listed}");

    job.sandbox.write("mended", "mended");
    run("dead-letters --replay");
    assert_eq!(run("dead-letters"), "");
    for _ in 0..2 {
        run("run --until-caught-up");
        assert_eq!(job.answers(), "good mended");
    }
    let again: serde_json::Value = serde_json::from_str(&run("dead-letters --json")).unwrap();
    assert!(again["value"] == "hopeless" && again["offset"] == 2, "{again}");
    assert_eq!(run("dead-letters --all").lines().count(), 3);
    assert_eq!(job.sandbox.run(&format!("consume {}", job.url("orders"))).lines().count(), 3);
}

#[test]
fn what_a_rewind_reads_again_is_not_replayed_too() {
    const REWIND: &str = "checkpoint --to oldest --reset-state";
    for steps in [["dead-letters --replay", REWIND], [REWIND, "dead-letters --replay"]] {
        let job = Obey::embedded();
        let run =
            |command: &str| job.sandbox.run(&job.line(&format!("{command} {KEEP}")).replace(" obey ", " depend "));
        job.sandbox.write("mended", b"\xff");
        job.order("mended\n");
        run("run --until-caught-up");
        job.sandbox.write("mended", "mended");
        steps.into_iter().for_each(|step| drop(run(step)));
        run("run --until-caught-up");
        assert_eq!(job.answers(), "mended");
        assert_eq!(run("dead-letters"), "");
    }
}

#[test]
fn in_files_they_keep_their_reason_their_origin_and_every_byte() {
    let job = Obey::embedded();
    job.order(b"add a\nfail \"a\"\nadd \xff\n");
    let options = format!("{KEEP} --output dead-letters=letters");
    job.sandbox.run(&job.line(&format!("run {options} --bounded")));
    let lines = job.sandbox.run("consume letters");
    let letters = Vec::<serde_json::Value>::from_iter(lines.lines().map(|line| line.parse().unwrap()));
    let expected = [(1, "cannot fail", serde_json::json!("fail \"a\"")), (2, "UTF-8", serde_json::json!(b"add \xff"))];
    assert_eq!(letters.len(), expected.len(), "{lines}");
    for (letter, (offset, reason, value)) in letters.iter().zip(expected) {
        assert_eq!(letter["stream"], format!("{}-orders", job.name));
        assert!(letter["partition"] == 0 && letter["offset"] == offset && letter["value"] == value, "{letter}");
        assert!(letter["reason"].as_str().unwrap().contains(reason), "{letter}");
    }
    job.fails(&format!("dead-letters {options}"), 2, &["grete consume"]);
}

#[test]
fn on_the_embedded_log() {
    are_listed_and_replayed_once(&Obey::embedded());
}

#[test]
#[ignore = "needs Kafka"]
fn on_kafka() {
    are_listed_and_replayed_once(&Obey::kafka());
}

#[test]
fn late_records_are_among_them_and_are_not_processed_twice() {
    let sandbox = Sandbox::new(example("trials"));
    let job = "minutes --name minutes --input embedded:times --output embedded:counts";
    sandbox.feed("produce embedded:times", "1700000000000\n1700000600000\n1700000001000\n");
    sandbox.run(&format!("run {job} --until-caught-up"));
    let late: serde_json::Value = serde_json::from_str(&sandbox.run(&format!("dead-letters {job} --json"))).unwrap();
    assert!(late["value"] == "1700000001000" && late["reason"].as_str().unwrap().contains("late for"), "{late}");
    sandbox.run(&format!("dead-letters {job} --replay"));
    sandbox.run(&format!("run {job} --until-caught-up"));
    assert_eq!(sandbox.status("minutes")["records"]["records_in"], 0);
    assert_eq!(sandbox.run(&format!("dead-letters {job} --all")).lines().count(), 1);
}
