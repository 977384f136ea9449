//! What every `Log` must do.

use std::collections::BTreeMap;
use std::time::Duration;

use grete_connector::system::{At, Position, Purpose, StreamSpec};
use grete_core::{ErrorKind, Result, Split, now_ms};

use super::{Subject, numbered, suite};
use crate::support::kafka::unique;
use crate::support::streams::{
    Owned, create, locate, read_all, read_texts, reader, records, texts, write, write_texts,
};

suite!(embedded, folder_log, #[ignore = "needs HDFS"] folder_log_on_hdfs, #[ignore = "needs Kafka"] kafka, #[ignore = "needs Kafka"] kafka_with_v1_transactions => [
    records_come_back_unchanged,
    a_transaction_is_seen_whole_or_not_at_all,
    taking_an_id_fences_its_holder,
    writers_of_one_partition_abort_separately,
    tells_offsets_before_the_commit,
    racing_writers_each_get_their_turn,
    checks_and_deletes_streams,
]);

mod lasting {
    use super::*;

    suite!(embedded, #[ignore = "needs Kafka"] kafka => [finds_times_and_trims]);
}

const TIMEOUT: Duration = Duration::from_secs(60);

async fn records_come_back_unchanged(subject: &Subject) -> Result<()> {
    let log = subject.log();
    let split = create(&*log, 1, Purpose::Repartition).await?.remove(0);
    let headers = vec![(b"h".into(), None), (b"h".into(), Some(Vec::new())), (Vec::new(), Some(b"v".into()))];
    let written = [
        Owned { timestamp: now_ms() + 86_400_000, key: None, value: None, headers },
        Owned { timestamp: 1, key: Some(Vec::new()), value: Some(Vec::new()), headers: Vec::new() },
        Owned { timestamp: -1, ..Owned::keyed("no time", "") },
        Owned::keyed("larger than a fetch", "x".repeat(6 << 20)),
        Owned::text("after it"),
    ];
    assert!(log.target(&split.stream).await?.unwrap().max_batch_bytes > 7 << 20);
    let mut writer = log.take(&unique("id"), TIMEOUT).await?;
    write(&mut *writer, &split, &written).await?;
    writer.commit().await?;
    assert!(read_all(&*subject.log(), &split).await?.into_iter().map(|(_, record)| record).eq(written));
    Ok(())
}

async fn a_transaction_is_seen_whole_or_not_at_all(subject: &Subject) -> Result<()> {
    let (log, id) = (subject.log(), unique("id"));
    let splits = [create(&*log, 2, Purpose::Data).await?, create(&*log, 1, Purpose::Data).await?].concat();
    let mut follower = reader(&*subject.log(), &splits[0], Position::default());
    let mut writer = log.take(&id, TIMEOUT).await?;
    writer.commit().await?;
    let mut committed = Vec::new();
    for (round, commits) in [true, true, false, true, false, false, true].into_iter().enumerate() {
        let values = numbered(&round.to_string(), 6000);
        for split in &splits {
            write_texts(&mut *writer, split, &values).await?;
        }
        writer.flush().await?;
        while let Ok(chunk) = tokio::time::timeout(Duration::from_millis(20), follower.next()).await {
            assert!(records(&chunk?).is_empty(), "a record is seen before its commit");
        }
        if commits {
            writer.commit().await?;
            let mut seen = Vec::new();
            while seen.len() < values.len() {
                seen.extend(texts(records(&follower.next().await?)));
            }
            assert!(seen == values);
            committed.extend(values);
        } else {
            writer = log.take(&id, TIMEOUT).await?;
        }
    }
    for split in &splits {
        assert!(read_texts(&*log, split).await? == committed);
    }
    Ok(())
}

async fn taking_an_id_fences_its_holder(subject: &Subject) -> Result<()> {
    let (log, id) = (subject.log(), unique("id"));
    let split = create(&*log, 1, Purpose::Data).await?.remove(0);
    for in_transaction in [true, false] {
        let mut zombie = log.take(&id, TIMEOUT).await?;
        write_texts(&mut *zombie, &split, ["before"]).await?;
        zombie.commit().await?;
        if in_transaction {
            write_texts(&mut *zombie, &split, ["open"]).await?;
            zombie.flush().await?;
        }
        let mut successor = subject.log().take(&id, TIMEOUT).await?;
        if !in_transaction {
            write_texts(&mut *zombie, &split, ["late"]).await?;
        }
        assert_eq!(zombie.commit().await.unwrap_err().kind(), ErrorKind::Fenced);
        write_texts(&mut *successor, &split, ["after"]).await?;
        successor.commit().await?;
    }
    assert_eq!(read_texts(&*log, &split).await?, ["before", "after", "before", "after"]);
    Ok(())
}

async fn writers_of_one_partition_abort_separately(subject: &Subject) -> Result<()> {
    let (log, doomed_id) = (subject.log(), unique("id"));
    let split = create(&*log, 1, Purpose::Data).await?.remove(0);
    let mut writers =
        [log.take(&doomed_id, TIMEOUT).await?, log.take(&unique("id"), TIMEOUT).await?, log.writer().await?];
    for round in 0..2 {
        for (writer, name) in writers.iter_mut().zip(["aborted", "committed", "plain"]) {
            write_texts(&mut **writer, &split, [format!("{name} {round}")]).await?;
            writer.flush().await?;
        }
    }
    writers[1].commit().await?;
    log.take(&doomed_id, TIMEOUT).await?;
    let mut read = read_texts(&*log, &split).await?;
    read.sort();
    assert_eq!(read, ["committed 0", "committed 1", "plain 0", "plain 1"]);
    Ok(())
}

async fn racing_writers_each_get_their_turn(subject: &Subject) -> Result<()> {
    let split = create(&*subject.log(), 1, Purpose::Data).await?.remove(0);
    let race = async |name| {
        let mut writer = subject.log().take(&unique("id"), TIMEOUT).await?;
        for value in numbered(name, 8) {
            write_texts(&mut *writer, &split, [value]).await?;
            writer.commit().await?;
        }
        Result::<()>::Ok(())
    };
    futures_util::future::try_join_all(["a", "b", "c"].map(race)).await?;
    let read = read_texts(&*subject.log(), &split).await?;
    for name in ["a", "b", "c"] {
        assert!(read.iter().filter(|value| value.starts_with(name)).eq(&numbered(name, 8)));
    }
    Ok(())
}

async fn tells_offsets_before_the_commit(subject: &Subject) -> Result<()> {
    let log = subject.log();
    let split = create(&*log, 1, Purpose::Changelog).await?.remove(0);
    for mut writer in [log.take(&unique("id"), TIMEOUT).await?, log.writer().await?] {
        assert_eq!(writer.end_offset(&split), None);
        for _ in 0..2 {
            write(&mut *writer, &split, &[Owned::keyed("a", 1), Owned::keyed("b", 2)]).await?;
            writer.flush().await?;
            let told = writer.end_offset(&split);
            writer.commit().await?;
            assert_eq!(told, read_all(&*log, &split).await?.pop().map(|(offset, _)| offset + 1));
            assert_eq!(told, writer.end_offset(&split));
        }
    }
    Ok(())
}

async fn finds_times_and_trims(subject: &Subject) -> Result<()> {
    let log = subject.log();
    let split = create(&*log, 1, Purpose::Repartition).await?.remove(0);
    let mut writer = log.writer().await?;
    for times in [[10, 20], [40, 30], [50, 60]] {
        write(&mut *writer, &split, &times.map(|timestamp| Owned { timestamp, ..Owned::text(timestamp) })).await?;
    }
    writer.commit().await?;
    for (at, offset) in [(At::Time(0), 0), (At::Time(20), 1), (At::Time(25), 2), (At::Time(61), 6), (At::Newest, 6)] {
        assert_eq!(locate(&*log, &split, at).await?.offset, offset, "{at:?}");
    }

    for before in [3, 1] {
        log.trim(&BTreeMap::from([(split.clone(), before)])).await?;
    }
    assert_eq!(read_texts(&*log, &split).await?, ["30", "50", "60"]);
    let error = reader(&*log, &split, Position::default()).next().await.unwrap_err();
    assert!(error.message().contains("offsets 0 to 2 were deleted"), "{error}");
    Ok(())
}

async fn checks_and_deletes_streams(subject: &Subject) -> Result<()> {
    let log = subject.log();
    let spec = |name: &str, partitions, purpose| [StreamSpec { name: name.into(), partitions, purpose }];
    let mut names = vec![unique("missing")];
    log.check(&spec(&names[0], 1, Purpose::Table)).await?;
    for (purpose, other) in [(Purpose::Changelog, Purpose::Repartition), (Purpose::Repartition, Purpose::Table)] {
        let name = create(&*log, 2, purpose).await?[0].stream.to_string();
        log.check(&spec(&name, 2, purpose)).await?;
        for wrong in [spec(&name, 3, purpose), spec(&name, 2, other)] {
            assert_eq!(log.check(&wrong).await.unwrap_err().kind(), ErrorKind::Config);
        }
        names.push(name);
    }
    log.delete(&names).await?;
    for name in &names {
        assert_eq!((subject.log().describe(name).await?, log.target(name).await?), (None, None));
    }
    let gone = Split::new(names[1].as_str(), 0);
    let mut writer = log.take(&unique("id"), TIMEOUT).await?;
    write_texts(&mut *writer, &gone, ["nowhere"]).await?;
    let mut reader = reader(&*log, &gone, Position::default());
    let (read, written) = tokio::join!(reader.next(), writer.commit());
    for error in [read.unwrap_err(), written.unwrap_err()] {
        assert!(error.kind() == ErrorKind::Permanent && error.message().contains("does not exist"), "{error}");
    }
    Ok(())
}
