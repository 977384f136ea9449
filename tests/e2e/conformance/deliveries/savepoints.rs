//! A result that was committed before a savepoint is delivered once, by the old job or by the new one.

use super::database::Database;
use super::sql::jdbc_options;
use super::text::{SLOW_FILES, await_commit, copy_script, parts};
use crate::support::sandbox::{GRETE, Running, Sandbox, sorted, until};

const RESTORE: &str = "run job.sql --name new --from-savepoint saved --until-caught-up";

/// Has a job commit two records that wait for their file, and gives what its folder and its successor's hold at last.
fn split_between(flags: &str, take_savepoint: impl Fn(&Sandbox, Running, &str)) -> [String; 2] {
    let sandbox = Sandbox::new(GRETE);
    sandbox.write("job.sql", copy_script(SLOW_FILES));
    sandbox.feed("produce embedded:in --partitions 2", "1\n2\n");
    let job = sandbox.start(&format!("run job.sql --name old {flags}"));
    await_commit(&sandbox, "embedded:seen", 2);
    take_savepoint(&sandbox, job, &format!("savepoint job.sql --name old {flags} --to saved"));
    sandbox.feed("produce embedded:in --partitions 2", "3\n");
    sandbox.write("job.sql", copy_script(&SLOW_FILES.replace("'out'", "'next'")));
    sandbox.run(RESTORE);
    ["out", "next"].map(|folder| sorted(&parts(&sandbox, folder).concat()).concat())
}

fn after_a_kill(sandbox: &Sandbox, job: Running, savepoint: &str) {
    drop(job);
    sandbox.run(savepoint);
}

#[test]
fn a_running_job_delivers_first() {
    let while_running = |sandbox: &Sandbox, _job: Running, savepoint: &str| drop(sandbox.run(savepoint));
    assert_eq!(split_between("", while_running), ["12", "3"]);
}

#[test]
fn what_a_killed_job_has_not_delivered_is_saved() {
    assert_eq!(split_between("", after_a_kill), ["", "123"]);
}

#[test]
fn the_hidden_parts_of_a_killed_job_are_published() {
    assert_eq!(split_between("--config streams.kept.parts.per.task=true", after_a_kill), ["12", "3"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_batch_that_arrives_after_the_last_checkpoint_is_not_saved() {
    let database = Database::start();
    let sandbox = Sandbox::new(GRETE);
    // The job's commit waits at a gate, so that it can be killed before it hears of the outcome.
    database.own(
        "CREATE TABLE kept (n bigint CHECK (n <> 2)); CREATE TABLE gate (is_open bool);
        CREATE FUNCTION wait() RETURNS trigger AS $$ BEGIN
            WHILE NOT EXISTS (TABLE gate) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NULL; END $$ LANGUAGE plpgsql;
        CREATE FUNCTION defer() RETURNS trigger AS $$ BEGIN
            SET CONSTRAINTS ALL DEFERRED; INSERT INTO commits VALUES (1); RETURN NULL; END $$ LANGUAGE plpgsql;
        CREATE TABLE commits (n int);
        CREATE CONSTRAINT TRIGGER waits AFTER INSERT ON commits DEFERRABLE FOR EACH ROW EXECUTE FUNCTION wait();
        CREATE TABLE grete_receipts (lineage text PRIMARY KEY, target text, writer bigint, receipt text);
        CREATE TRIGGER defers AFTER UPDATE OF receipt ON grete_receipts FOR EACH ROW EXECUTE FUNCTION defer()",
    );
    sandbox.write("job.sql", copy_script(&format!("{}, 'on.error' = 'skip'", jdbc_options(&database, "kept"))));
    sandbox.feed("produce embedded:in", "1\n2\n3\n");
    let job = sandbox.start("run job.sql --name old");
    let waiting = "SELECT query FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    until("the commit waits", || database.sql(waiting) == "COMMIT");
    drop(job);
    database.sql("INSERT INTO gate VALUES (true)");
    until("the batch arrives", || !database.sql("TABLE kept").is_empty());

    sandbox.run("savepoint job.sql --name old --to saved");
    database.sql("ALTER TABLE kept DROP CONSTRAINT kept_n_check");
    sandbox.feed("produce embedded:in", "4\n");
    sandbox.run(RESTORE);
    assert_eq!(database.sql("SELECT string_agg(n::text, '' ORDER BY n) FROM kept"), "1234");
}
