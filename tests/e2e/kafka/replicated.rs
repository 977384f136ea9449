//! Three brokers, of which one at a time is dead.

use std::time::Duration;

use grete_connector::system::{At, Chunk, Log, Position, Purpose};
use grete_core::{ErrorKind, Result, Split};

use crate::support::kafka::{Brokers, unique};
use crate::support::streams::{create, kafka_log, locate, reader, records, run, texts, write_texts};

/// One cluster serves all three, because starting it takes longer than they do.
#[test]
#[ignore = "needs Java and Maven"]
fn a_replicated_cluster() {
    check(&Brokers::start(3, &[]));
}

mod long {
    use super::*;

    #[test]
    #[ignore = "needs Java and Maven"]
    fn a_replicated_cluster_whose_fetches_carry_no_epoch() {
        check(&Brokers::start(3, &[("KAFKA_VERSION", "2.4.1")]));
    }
}

fn check(brokers: &Brokers) {
    run(own_topics_are_replicated(brokers));
    run(leaders_and_coordinators_move(brokers));
    run(lost_records_are_noticed(brokers));
}

async fn own_topics_are_replicated(brokers: &Brokers) -> Result<()> {
    for (purpose, policy) in [(Purpose::Changelog, "cleanup.policy=compact"), (Purpose::Data, "")] {
        let split = create(&*kafka_log(&brokers.bootstrap(), &[]), 1, purpose).await?.remove(0);
        let described = brokers.grid(&format!("topics --describe --topic {}", split.stream));
        for setting in ["ReplicationFactor: 3", "min.insync.replicas=2", policy] {
            assert!(described.contains(setting), "{described}");
        }
    }
    Ok(())
}

/// Follows a chunk as a task does.
fn advance(position: &mut Position, chunk: &Chunk) {
    position.offset = chunk.next;
    position.epoch = chunk.batches.last().map_or(position.epoch, |batch| batch.epoch());
}

async fn leaders_and_coordinators_move(brokers: &Brokers) -> Result<()> {
    let log = kafka_log(&brokers.bootstrap(), &[]);
    let splits = create(&*log, 3, Purpose::Repartition).await?;
    let mut writer = log.take(&unique("id"), Duration::from_secs(120)).await?;
    let (mut follower, mut position) = (reader(&*log, &splits[0], Position::default()), Position::default());
    let mut written = Vec::new();
    for broker in 1..=3 {
        let values = Vec::from_iter((0..10_000).map(|number| format!("{broker}-{number:0100}")));
        for (half, kill) in values.chunks(5000).zip([true, false]) {
            for split in &splits {
                write_texts(&mut *writer, split, half).await?;
            }
            if kill {
                brokers.grid(&format!("kill {broker}"));
            }
        }
        writer.commit().await?;
        // A reader that starts from a checkpoint must agree with the one that lives through it all.
        let mut resumed = reader(&*kafka_log(&brokers.bootstrap(), &[]), &splits[0], position.clone());
        for reader in [&mut follower, &mut resumed] {
            let mut read = Vec::new();
            while read.len() < values.len() {
                let chunk = reader.next().await?;
                advance(&mut position, &chunk);
                read.extend(texts(records(&chunk)));
            }
            assert!(read == values);
        }
        written.extend(values);
        brokers.grid("up");
        brokers.await_replicas();
    }
    let judged = brokers.read(&splits[0].stream, "%p|%s");
    for prefix in ["0|", "1|", "2|"] {
        assert!(judged.iter().filter_map(|line| line.strip_prefix(prefix)).eq(&written));
    }
    Ok(())
}

async fn append(log: &dyn Log, split: &Split, count: u32) -> Result<()> {
    let mut writer = log.writer().await?;
    write_texts(&mut *writer, split, 0..count).await?;
    writer.commit().await
}

async fn lost_records_are_noticed(brokers: &Brokers) -> Result<()> {
    let topic = brokers.topic("--replica-assignment 1:2 --config unclean.leader.election.enable=true");
    let (log, split) = (kafka_log(&brokers.bootstrap(), &[]), Split::new(topic, 0));
    append(&*log, &split, 5).await?;
    brokers.grid("kill 2");
    append(&*log, &split, 5).await?;
    let mut position = locate(&*log, &split, At::Oldest).await?;
    let mut running = reader(&*log, &split, position.clone());
    while position.offset < 10 {
        advance(&mut position, &running.next().await?);
    }

    brokers.grid("kill 1");
    brokers.grid("up 2");
    // The log grows past the old end, so the offset alone looks fine.
    append(&*log, &split, 20).await?;
    for mut reader in [running, reader(&*log, &split, position)] {
        let error = reader.next().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Permanent, "{error}");
        assert!(error.message().contains("read up to offset 10, but has been cut back to 5"), "{error}");
    }
    Ok(())
}
