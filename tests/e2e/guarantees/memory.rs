//! A job stays inside its memory, however much its input expands.

use grete_connector::system::Purpose;

use crate::support::kafka::Brokers;
use crate::support::sandbox::{Running, Sandbox, example, until};
use crate::support::streams::{create, kafka_log, run};

const MEMORY: &str = "--config cluster-manager.container.memory.mb=128";

#[track_caller]
fn assert_inside_memory(running: &Running) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.child.id())).unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    assert!(peak.unwrap() < 128 << 10, "{peak:?} KiB");
}

#[test]
#[ignore = "needs Kafka"]
fn a_join_holds_no_expanded_batch_per_partition() {
    let brokers = Brokers::shared();
    let mut topics = Vec::new();
    run(async {
        let log = kafka_log(&brokers.bootstrap(), &[("producer.compression.type", "zstd")]);
        let mut writer = log.writer().await?;
        for _ in 0..2 {
            let splits = create(&*log, 24, Purpose::Data).await?;
            for split in &splits {
                let mut batch = grete_core::batch::BatchBuilder::default();
                for timestamp in (grete_core::now_ms() - 60_000..).take(1000) {
                    let record =
                        grete_core::batch::RawRecord { timestamp, value: Some(&[b'x'; 8000]), ..Default::default() };
                    assert!(batch.push(&record, usize::MAX).is_none());
                }
                writer.write(split, batch.finish().unwrap()).await?;
            }
            topics.push(format!("kafka://{}/{}", brokers.bootstrap(), splits[0].stream));
        }
        writer.commit().await
    });
    let (sandbox, name) = (Sandbox::new(example("trials")), crate::support::kafka::unique("merge"));
    let running = sandbox
        .start(&format!("run merge --name {name} --input left={} --input right={} {MEMORY}", topics[0], topics[1]));
    until("each record is read once", || sandbox.status(&name)["total"]["records_in"] == 48_000);
    assert_inside_memory(&running);
}

#[test]
#[ignore = "needs Kafka"]
fn one_record_may_send_more_than_fits_in_memory() {
    let brokers = Brokers::shared();
    for policy in ["stop", "skip"] {
        let (sandbox, name) = (Sandbox::new(example("trials")), crate::support::kafka::unique("fan"));
        let url = format!("kafka://{}/{name}", brokers.bootstrap());
        sandbox.feed(&format!("produce {url}"), "150000\n");
        let running = sandbox.start(&format!(
            "run fan-out --name {name} --input {url} --output {url}-out {MEMORY} --config streams.left.on.error={policy} \
             --config systems.kafka.producer.compression.type=zstd --config task.transaction.timeout.ms=60000"
        ));
        let results = || sandbox.output(&format!("consume {url}-out"), "").stdout;
        until("it is committed", || !results().is_empty());
        assert_inside_memory(&running);
        let numbers = String::from_utf8(results()).unwrap();
        assert!(numbers.lines().map(|line| line.parse::<u32>().unwrap()).eq(0..150_000));
    }
}
