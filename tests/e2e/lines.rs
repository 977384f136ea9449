//! `produce` and `consume`.

use std::io::Write;
use std::process::Stdio;

use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{GRETE, Running, Sandbox, sorted, until};

#[test]
fn lines_go_in_and_come_out() {
    let grete = Sandbox::new(GRETE);
    grete.feed("produce embedded:plain", "one\r\n\nthree");
    assert_eq!(grete.run("consume embedded:plain"), "one\n\nthree\n");
    assert_eq!(grete.run("consume embedded:plain --from 2"), "three\n");
    assert_eq!(grete.run("consume embedded:plain --from newest"), "");

    grete.feed("produce embedded:keyed --key-separator : --partitions 3", "a:1\nb:2:3\n");
    assert_eq!(sorted(&grete.run("consume embedded:keyed")), ["a\t1", "b\t2:3"]);
    assert_eq!(sorted(&grete.run("consume embedded:keyed --values-only")), ["1", "2:3"]);

    grete.write("staff.CSV", "id;name\r\n1;Li, B\r\n");
    grete.run("produce folder staff.CSV");
    assert_eq!(grete.run("consume folder"), "1,\"Li, B\"\n");
}

#[test]
fn lines_without_keys_fill_all_partitions_however_few_come_at_once() {
    let grete = Sandbox::new(GRETE);
    for lines in ["1\n2\n3\n4\n", "5\n", "6\n"] {
        grete.feed("produce embedded:t --partitions 3", lines);
    }
    let partitions = [0, 1, 2].map(|partition| grete.run(&format!("consume embedded:t --partition {partition}")));
    assert_eq!(partitions, ["1\n4\n", "2\n5\n", "3\n6\n"]);
}

#[test]
fn mistakes_are_named() {
    let grete = Sandbox::new(GRETE);
    grete.write("lines", "a:1\nno key\nb:2\n");
    grete.fails("produce embedded:t lines --key-separator :", 1, &["after writing 1 records", "line 2 has no key"]);
    assert_eq!(grete.run("consume embedded:t"), "a\t1\n");
    grete.fails("produce embedded:t lines --partitions 2", 2, &["has 1 partitions already"]);
    grete.fails("produce lines embedded:t", 2, &["stream first"]);
    grete.fails("produce embedded:t nowhere", 2, &["nowhere does not exist"]);
    grete.fails("consume embedded:other", 2, &["embedded:other does not exist"]);
    grete.fails("consume embedded:t --partition 1", 2, &["no partition 1"]);
    grete.fails("consume embedded:t --from 9", 2, &["no offset 9", "from 0 to 1"]);
}

#[test]
fn a_trickle_is_passed_on_without_waiting_for_its_end() {
    let grete = Sandbox::new(GRETE);
    grete.feed("produce embedded:t", "first\n");
    let follower = grete.start("consume embedded:t --follow");
    let mut producer = grete.command("produce embedded:t");
    producer.stdin(Stdio::piped());
    let mut producer = Running::new(producer);
    producer.child.stdin.as_mut().unwrap().write_all(b"x\n").unwrap();
    until("the line arrives", || follower.said() == "first\nx\n");
}

#[test]
#[ignore = "needs Kafka"]
fn librdkafka_agrees_with_both() {
    let (grete, brokers) = (Sandbox::new(GRETE), Brokers::shared());
    let (ours, theirs) = (unique("ours"), unique("theirs"));
    let url = |topic| format!("kafka://{}/{topic}", brokers.bootstrap());
    let lines: String = (0..50_000).map(|number| format!("k{}|{number:050}\n", number % 97)).collect();
    grete.feed(&format!("produce {} --key-separator | --partitions 5", url(&ours)), &lines);
    grete.run(&format!("produce {} --partitions 5", url(&theirs)));
    brokers.kcat(&format!("-P -t {theirs} -K | -X partitioner=murmur2 -X enable.idempotence=true"), lines.as_bytes());

    let [ours_placed, theirs_placed] = [&ours, &theirs].map(|topic| brokers.read(topic, "%p|%o|%k|%s").join("\n"));
    assert!(sorted(&ours_placed) == sorted(&theirs_placed));
    assert!(sorted(&grete.run(&format!("consume {} --key-separator |", url(&theirs)))) == sorted(&lines));
}
