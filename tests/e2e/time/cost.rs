//! What the guide's job writes to its own topics at 50 records a second.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use grete_core::now_ms;

use super::shop::{order, payment};
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{Sandbox, example, until};

/// It neither compacts nor removes what is trimmed, so its files grow by all that is written.
fn broker_that_keeps_all() -> Brokers {
    Brokers::start(1, &[("KAFKA_SETTINGS", "log.cleaner.enable=false log.initial.task.delay.ms=3600000")])
}

/// The size of the job's own topics, by the broker's log segments.
fn own_bytes(brokers: &Brokers, name: &str) -> u64 {
    let grid = std::env::var_os("GRID_DIR").map_or(std::env::temp_dir().join("grete-grid"), Into::into);
    let partitions = std::fs::read_dir(grid.join(format!("kafka-{}/data", brokers.ports[0]))).unwrap().flatten();
    let own = partitions.filter(|folder| folder.file_name().to_string_lossy().starts_with(&format!("grete.{name}.")));
    let files = own.flat_map(|folder| std::fs::read_dir(folder.path()).unwrap().flatten());
    let segments = files.filter(|file| file.file_name().to_string_lossy().contains(".log"));
    segments.filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

fn bytes_per_record(brokers: &Brokers, partitions: usize, records: usize) -> u64 {
    let (sandbox, name) = (Sandbox::new(example("guide")), unique("trickle"));
    let url = |topic| format!("kafka://{}/{name}-{topic}", brokers.bootstrap());
    for topic in ["orders", "payments"] {
        sandbox.run(&format!("produce {} --partitions {partitions}", url(topic)));
        // Time moves only once every partition has had a record.
        let line = if topic == "orders" { order("0", "s", now_ms()) } else { payment("0", now_ms()) };
        let keyed =
            (0..20 * partitions).map(|key| format!("{key}|{}", line.replace("\"0\"", &format!("\"{topic}{key}\""))));
        sandbox.feed(&format!("produce {} --key-separator |", url(topic)), String::from_iter(keyed));
    }
    let line = format!(
        "run --name {name} --input orders={} --input payments={} --output {}",
        url("orders"),
        url("payments"),
        url("unpaid")
    );
    sandbox.run(&format!("{line} --until-caught-up"));
    let mut job = sandbox.start(&line);
    until("the job runs", || sandbox.status(&name)["state"] == "running");
    let trickle = |round: &str, records: usize| {
        let producer = |topic| {
            let arguments =
                ["-P", "-K|", "-b", &brokers.bootstrap(), "-t", &format!("{name}-{topic}")].map(String::from);
            Command::new("kcat").args(arguments).stdin(Stdio::piped()).spawn().unwrap()
        };
        let mut producers = ["orders", "payments"].map(producer);
        for number in 0..records {
            let id = format!("{round}-{}", number / 2);
            let line = if number % 2 == 0 {
                order(&id, &format!("s{}", number % 50), now_ms())
            } else {
                payment(&id, now_ms())
            };
            // kcat reads its input in blocks of 1 KiB.
            write!(producers[number % 2].stdin.as_ref().unwrap(), "{id:1024}|{line}").unwrap();
            std::thread::sleep(Duration::from_millis(20));
        }
        producers.iter_mut().for_each(|producer| assert!(producer.wait().unwrap().success()));
    };
    trickle("warm-up", 100);
    let before = own_bytes(brokers, &name);
    trickle("measured", records);
    job.interrupt();
    let each = (own_bytes(brokers, &name) - before) / records as u64;
    println!("{each} bytes for each record on {partitions} partitions");
    assert!(each > 200, "the records did not pass through the job's own topics");
    each
}

#[test]
#[ignore = "needs Kafka"]
fn a_trickle_costs_a_few_kilobytes_for_each_record() {
    assert!(bytes_per_record(&broker_that_keeps_all(), 16, 300) <= 5000);
}

mod long {
    use super::*;

    #[test]
    #[ignore = "needs Kafka"]
    fn a_thousand_partitions_cost_at_most_twice_as_much_as_sixteen() {
        let brokers = broker_that_keeps_all();
        let [few, many] = [16, 1000].map(|partitions| bytes_per_record(&brokers, partitions, 1500));
        assert!(few <= 5000 && many <= 2 * few);
    }
}
