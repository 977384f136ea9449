//! S3 as an output and as an input.

use std::cell::RefCell;

use super::lake::{SECRET, Store, duckdb};
use super::parquet::count;
use super::{AWAY, Server, all_once, fence_a_predecessor, suffer};
use crate::support::sandbox::{GRETE, sorted, until};

impl Server for RefCell<Store> {
    fn crash(&self) {
        self.borrow_mut().crash();
    }

    fn up(&self) {
        self.borrow_mut().up();
    }
}

#[test]
#[ignore = "needs MinIO, DuckDB and Kafka"]
fn kills_pauses_crashes_of_the_store_and_a_predecessor_lose_and_repeat_nothing() {
    let store = RefCell::new(Store::start());
    let sandbox = store.borrow().sandbox(GRETE);
    fence_a_predecessor(store.borrow().config(), "s3://lake/fenced.parquet");
    store.borrow().download("fenced.parquet", &sandbox.path(""));
    assert_eq!(duckdb(&sandbox, "SELECT n FROM 'fenced.parquet/*.parquet' ORDER BY n"), "0\n1");

    sandbox.write("job.properties", "streams.output.schema=key INT, n BIGINT\nsystems.s3.roll.ms=50\n");
    let has_rows = |rows| {
        store.borrow().download("out.parquet", &sandbox.path(""));
        count(&sandbox, "out.parquet") >= rows
    };
    suffer(&sandbox, "s3a://lake/out.parquet --config-path job.properties", Some(&store), has_rows);
    std::fs::remove_dir_all(sandbox.path("out.parquet")).unwrap();
    assert!(has_rows(1));
    assert_eq!(duckdb(&sandbox, "SELECT count(*), count(DISTINCT n), sum(n) FROM 'out.parquet/*.parquet'"), all_once());
    assert_eq!(store.borrow().keys("out.parquet/.grete").len(), 2);
    assert_eq!(
        sandbox.run("run copy --input s3://lake/out.parquet").lines().count().to_string(),
        all_once().split('|').next().unwrap()
    );
}

#[test]
#[ignore = "needs MinIO"]
fn large_objects_go_up_in_parts_and_an_abandoned_upload_is_ended() {
    let store = Store::start();
    let sandbox = store.sandbox(GRETE);
    // What a task leaves that dies while it uploads.
    let abandoned = "big/.grete/00000/000000000000-dead-0";
    store.call("PUT", "/big/.grete/00000/.000000000000-dead-0.upload", b"");
    store.call("POST", &format!("/{abandoned}?uploads~"), b"");
    let uploads = || store.call("GET", &format!("?prefix~{}&uploads~", abandoned.replace('/', "%2F")), b"");
    assert!(uploads().contains("<UploadId>"));

    let text = String::from_iter((0..2000).map(|n| format!("{n:010000}\n")));
    sandbox.write("in", &text);
    sandbox.run("run copy --input in --output s3://lake/big");
    assert!(!uploads().contains("<UploadId>"));
    let keys = store.keys("big");
    assert!(
        matches!(&keys[..], [manifest, success, _] if manifest.ends_with("manifest") && success == "big/_SUCCESS"),
        "{keys:?}"
    );
    assert!(store.call("GET", &format!("/{}", keys[2]), b"") == text);
    assert!(sandbox.run("run copy --input s3://lake/big") == text);
    assert!(
        sorted(&sandbox.run("run copy --input s3://lake/big/part-* --config streams.input.split.bytes=7000000"))
            == sorted(&text)
    );
    sandbox.fails("run copy --input in --output s3://lake/big", 2, &["already has files"]);
}

#[test]
#[ignore = "needs MinIO"]
fn a_folder_is_watched_through_an_outage_and_mistakes_are_named() {
    let mut store = Store::start();
    let sandbox = store.sandbox(GRETE);
    store.call("PUT", "/in/day=1/a", b"first\n");
    let mut job = sandbox.start("run copy --name watch --input s3://lake/in --config streams.input.watch=true");
    until("the first object is read", || job.said().contains("first"));
    store.crash();
    assert!(sandbox.await_diagnosis("watch", AWAY).to_string().contains("waiting for S3 at"));
    store.up();
    store.call("PUT", "/in/day=2/b", b"second\n");
    until("the second object is read", || job.said().contains("second"));
    sandbox.await_healthy("watch");
    job.interrupt();
    assert!(job.said().matches("first").count() == 1 && !job.said().contains(SECRET));

    sandbox.fails("plan copy --input s3://lake/absent", 2, &["does not exist"]);
    sandbox.fails("plan copy --input s3://lake/in --output s3://absent/out", 1, &["NoSuchBucket"]);
    sandbox.fails("produce s3://lake/out", 2, &["only as a job's output"]);
    let wrong = store.sandbox(GRETE).with("AWS_SECRET_ACCESS_KEY", "wrong");
    wrong.fails("plan copy --input s3://lake/in", 1, &["403"]);
}

#[test]
#[ignore = "needs MinIO"]
fn a_job_goes_on_from_a_savepoint_in_the_store() {
    let store = Store::start();
    let sandbox = store.sandbox(GRETE);
    let job = |name: &str| {
        format!("word-count --name {name} --input embedded:in --output embedded:out --config streams.counts.text=true")
    };
    sandbox.feed("produce embedded:in", "a b a\n");
    sandbox.run(&format!("run {} --until-caught-up", job("original")));
    sandbox.run(&format!("savepoint {} --to s3://lake/saved", job("original")));
    assert!(store.keys("saved").contains(&"saved/manifest.sha256".into()));
    sandbox.feed("produce embedded:in", "a\n");
    sandbox.run(&format!("run {} --from-savepoint s3://lake/saved --until-caught-up", job("copy")));
    assert!(sandbox.run("consume embedded:out").ends_with("a\t3\n"));
}

mod long {
    use super::*;

    #[test]
    #[ignore = "needs MinIO, and makes a thousand calls"]
    fn a_listing_goes_on_past_its_first_page() {
        let store = Store::start();
        (0..1010).for_each(|n| drop(store.call("PUT", &format!("/in/{n}"), format!("{n}\n").as_bytes())));
        let read = store.sandbox(GRETE).run("run copy --input s3://lake/in --config streams.input.split.bytes=1000000");
        assert_eq!(sorted(&read), sorted(&String::from_iter((0..1010).map(|n| format!("{n}\n")))));
    }
}
