//! `checkpoint` and `reset`.

use super::Obey;
use crate::support::sandbox::until;

fn offset(job: &Obey) -> Option<i64> {
    let rows: serde_json::Value = serde_json::from_str(&job.sandbox.run(&job.line("checkpoint --json"))).unwrap();
    rows[0]["offset"].as_i64()
}

fn rewinds_and_resets(job: &Obey) {
    job.order("add a\nadd a\n");
    assert_eq!(offset(job), None);
    job.catch_up("");
    let between = jiff::Timestamp::now();
    job.order("add b\n");
    job.catch_up("");
    assert_eq!(offset(job), Some(3));

    job.fails("checkpoint --to oldest", 2, &["--reset-state", "--keep-state"]);
    job.fails("checkpoint --to 4 --keep-state", 2, &["no offset 4"]);
    let mut expected = "a=1 a=2 b=1".to_owned();
    for (to, moved, answers) in [
        ("1 --keep-state".to_owned(), 1, " a=3 b=2"),
        (format!("{between} --keep-state"), 2, " b=3"),
        ("oldest --reset-state".to_owned(), 0, " a=1 a=2 b=1"),
    ] {
        job.sandbox.run(&job.line(&format!("checkpoint --to {to}")));
        assert_eq!(offset(job), Some(moved));
        job.catch_up("");
        expected += answers;
        assert_eq!(job.answers(), expected, "after moving to {to}");
    }

    job.order("fail a\n");
    job.sandbox.run(&job.line("checkpoint --to newest --keep-state"));
    job.order("add a\n");
    let mut running = job.sandbox.start(&job.line("run"));
    until("it answers", || job.answers() == format!("{expected} a=3"));
    job.fails("checkpoint --to oldest --keep-state", 1, &["already running"]);
    job.fails("reset --yes", 1, &["already running"]);
    running.interrupt();

    job.fails("reset", 2, &["nothing was deleted", "--yes"]);
    assert_eq!(offset(job), Some(5));
    job.sandbox.run(&job.line("reset --yes"));
    assert_eq!(offset(job), None);
    job.catch_up("--config streams.orders.on.error=skip");
    assert_eq!(job.answers(), format!("{expected} a=3 a=1 a=2 b=1 a=3"));
}

#[test]
fn on_the_embedded_log() {
    rewinds_and_resets(&Obey::embedded());
}

#[test]
#[ignore = "needs Kafka"]
fn on_kafka() {
    rewinds_and_resets(&Obey::kafka());
}
