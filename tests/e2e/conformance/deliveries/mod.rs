//! Outputs that follow committed records, on servers that each test starts for itself.

pub mod database;
mod debezium;
pub mod lake;
mod parquet;
mod postgres;
mod s3;
mod savepoints;
mod sql;
mod text;

use std::rc::Rc;
use std::time::Duration;

use grete_connector::Systems;
use grete_connector::delivery::{DeliveredOutput, DeliveryTask, Destination, Receipt};
use grete_connector::system::Patience;
use grete_core::batch::RawRecord;
use grete_core::format::RecordFormat;
use grete_core::{Config, ErrorKind};
use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::health::SHORT_MEMORY;
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{Sandbox, signal, until};
use crate::support::streams::seed;

const ROUNDS: u64 = 8;
const RECORDS_PER_ROUND: u64 = 3000;
/// How many records [`suffer`] feeds. Every thousandth has text in place of its number.
const FED: u64 = ROUNDS * RECORDS_PER_ROUND;

/// Two orders of the job `orders`, with all that needs escaping.
const ORDERS: &str = r#"{"id":1,"note":"tab\t \\N 'q' \"é\"\n\\.","price":0.1,"paid":true,"state":"Open","at":"2024-02-29T23:59:59.123456Z","day":"1969-12-31","tags":["a,b","NULL","\"\\"],"lines":[{"item":"x","counts":[1,2]},{"item":"y","counts":null},{"item":"z","counts":[]}],"sizes":{"s":1,"m":-2}}
{"id":9007199254740993,"note":null,"price":-1e+300,"paid":false,"state":"Shipped","at":"1901-01-01T00:00:00Z","day":"2024-02-29","tags":[],"lines":[],"sizes":{}}
"#;

/// The diagnosis of a job whose server is away.
const AWAY: &str = "system-unreachable";

/// What a test can crash, and bring back.
trait Server {
    fn crash(&self);
    fn up(&self);
}

/// Copies numbered rows from Kafka to an output while the job is killed and paused, and its server is crashed.
/// `has_rows` says whether so many good rows have arrived. It checks that each bad one is a dead letter, once.
fn suffer(sandbox: &Sandbox, output: &str, server: Option<&dyn Server>, has_rows: impl Fn(u64) -> bool) {
    let brokers = Brokers::shared();
    let (topic, name) = (unique("rows"), unique("suffer"));
    let url = format!("kafka://{}/{topic}", brokers.bootstrap());
    let run = format!(
        "run copy --name {name} --input {url} --output {output} --containers 2 --config task.commit.ms=20 \
         --config streams.output.on.error=dead-letter --config streams.output.delivery.tasks=2 \
         --config {SHORT_MEMORY}"
    );
    let mut random = StdRng::seed_from_u64(seed());
    let feed = |numbers: std::ops::Range<u64>| {
        let line = |n: u64| match n % 1000 {
            999 => format!("{}|{{\"key\":{},\"n\":\"bad{n}\"}}\n", n % 16, n % 16),
            _ => format!("{}|{{\"key\":{},\"n\":{n}}}\n", n % 16, n % 16),
        };
        sandbox.feed(&format!("produce {url} --key-separator | --partitions 3"), String::from_iter(numbers.map(line)));
    };
    for round in 0..ROUNDS {
        let first = round * RECORDS_PER_ROUND;
        feed(first..first + 1000);
        let mut job = sandbox.start(&run);
        until("the job delivers", || has_rows(first - first / 1000 + 1) || job.has_ended());
        let is_paused = round % 4 == 1;
        let crashed = server.filter(|_| round % 2 == 1);
        std::thread::scope(|scope| {
            scope.spawn(|| feed(first + 1000..first + 2000));
            std::thread::sleep(Duration::from_millis(random.random_range(0..150)));
            if is_paused {
                signal(job.child.id(), Signal::SIGSTOP);
            }
            crashed.inspect(|server| server.crash());
        });
        feed(first + 2000..first + RECORDS_PER_ROUND);
        if crashed.is_some() && !is_paused {
            sandbox.await_diagnosis(&name, AWAY);
        }
        crashed.inspect(|server| server.up());
        signal(job.child.id(), Signal::SIGCONT);
        if round % 4 == 3 {
            let fed = first + RECORDS_PER_ROUND;
            until("the job gets over the outage", || has_rows(fed - fed / 1000) || job.has_ended());
        }
        if round == ROUNDS - 1 {
            sandbox.await_healthy(&name);
        }
        std::thread::sleep(Duration::from_millis(random.random_range(0..200)));
        assert!(!job.has_ended());
        drop(job);
        assert!(!sandbox.output(&format!("status {name} --check"), "").status.success());
    }
    sandbox.run(&format!("{run} --until-caught-up"));
    let mut letters = brokers.read(&format!("grete.{name}.1.dead-letters"), "%s");
    letters.sort();
    let mut bad = Vec::from_iter((999..FED).step_by(1000).map(|n| format!("{{\"key\":{},\"n\":\"bad{n}\"}}", n % 16)));
    bad.sort();
    assert_eq!(letters, bad);
}

/// The count, distinct count and sum of the good rows that [`suffer`] feeds, between bars.
fn all_once() -> String {
    let good = (0..FED).filter(|n| n % 1000 != 999);
    format!("{0}|{0}|{1}", good.clone().count(), good.sum::<u64>())
}

/// An output with the column `n`, and its one task.
pub fn destination(mut config: Config, url: &str) -> (Rc<dyn Destination>, DeliveredOutput, DeliveryTask) {
    let name = grete_connector::locate(&mut config, url).unwrap();
    config.bind("output", &name);
    config.insert("streams.output.schema", "n BIGINT");
    let mut format = RecordFormat::default();
    format.value.name = "json".into();
    let output = DeliveredOutput::new("output", &name.name, &format, &config).unwrap();
    let task = DeliveryTask { lineage: "0123".into(), partition: 0, partitions: 1, stops_at_bad_records: true };
    (Systems::new(&config, Patience::Endless).destination(&name.system).unwrap(), output, task)
}

/// Publishes the rows with `n` of 0 and 1, each once, although a predecessor tries to publish 1 and 2 as well.
fn fence_a_predecessor(config: Config, url: &str) {
    let (destination, output, task) = destination(config, url);
    let row = |offset, value: &'static str| RawRecord { offset, value: Some(value.as_bytes()), ..RawRecord::default() };
    let up_to = |next| Receipt { next, rejected: Vec::new() };
    let run = async {
        let (mut zombie, _) = destination.open(&output, &task).await?;
        zombie.add(&row(0, r#"{"n":0}"#))?;
        zombie.publish(up_to(1)).await?;
        zombie.add(&row(1, r#"{"n":1}"#))?;
        zombie.add(&row(2, r#"{"n":2}"#))?;

        let (mut successor, receipt) = destination.open(&output, &task).await?;
        assert_eq!(receipt, up_to(1));
        successor.add(&row(1, r#"{"n":1}"#))?;
        successor.publish(up_to(2)).await?;
        assert_eq!(zombie.publish(up_to(3)).await.unwrap_err().kind(), ErrorKind::Fenced);
        successor.publish(up_to(5)).await?;
        assert_eq!(destination.open(&output, &task).await?.1, up_to(5));
        let anew = DeliveryTask { lineage: "4567".into(), ..task.clone() };
        assert_eq!(destination.open(&output, &anew).await?.1, up_to(0));
        Ok(())
    };
    grete_connector::block_on(run).unwrap();
}

#[test]
fn a_jobs_crate_compiles_none_of_this_unless_it_asks() {
    let crates_of = |package: &str| {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["tree", "--locked", "--edges=normal", "--prefix=none", "--package", package]);
        let tree = crate::support::kafka::output(cargo.current_dir(env!("CARGO_MANIFEST_DIR")), b"");
        ["parquet ", "object_store ", "tokio-postgres "].map(|name| tree.lines().any(|line| line.starts_with(name)))
    };
    assert_eq!((crates_of("grete"), crates_of("package-template")), ([true; 3], [false; 3]));
}
