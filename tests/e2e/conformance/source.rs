//! What every `Source` and its `Reader` must do.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use grete_connector::system::{At, Chunk, Extent, Framing, Position, Reader, Subscription};
use grete_core::{ErrorKind, Result};

use super::{Subject, rows, suite};
use crate::support::streams::{locate, reader, records, texts};

suite!(embedded, files, folder_log, #[ignore = "needs HDFS"] hdfs, #[ignore = "needs HDFS"] folder_log_on_hdfs, #[ignore = "needs Kafka"] kafka, #[ignore = "needs DuckDB"] parquet, #[ignore = "needs MinIO"] s3, #[ignore = "needs PostgreSQL"] postgres => [
    reads_many_partitions_in_order_and_in_turn,
    holds_back_what_is_paused_or_unsubscribed,
    loses_nothing_when_a_call_is_dropped,
    refuses_a_position_that_is_not_in_the_stream,
]);

/// A table has one partition, and goes on only from a bookmark.
mod by_offset {
    use super::*;

    suite!(embedded, files, folder_log, #[ignore = "needs HDFS"] hdfs, #[ignore = "needs HDFS"] folder_log_on_hdfs, #[ignore = "needs Kafka"] kafka, #[ignore = "needs DuckDB"] parquet, #[ignore = "needs MinIO"] s3 => [
        describes_what_exists,
        starts_anywhere_and_serves_a_partition_twice,
    ]);
}

fn at_end(chunk: &Chunk) -> bool {
    chunk.end == Some(chunk.next)
}

/// Reads until so many subscriptions have reached their ends.
async fn drain(reader: &mut dyn Reader, subscriptions: usize) -> Result<BTreeMap<Subscription, Vec<String>>> {
    let (mut values, mut ended) = (BTreeMap::<_, Vec<_>>::new(), 0);
    while ended < subscriptions {
        let chunk = reader.next().await?;
        ended += usize::from(at_end(&chunk));
        values.entry(chunk.subscription).or_default().extend(texts(records(&chunk)));
    }
    Ok(values)
}

async fn describes_what_exists(subject: &Subject) -> Result<()> {
    let (source, name) = (subject.source(), subject.new_name());
    assert_eq!(source.describe(&name).await?, None);
    let splits = subject.fill(&name, &[rows("a", 2), Vec::new(), rows("c", 1)]).await?;
    assert_eq!(source.describe(&name).await?.unwrap().partitions, 3);
    assert!(source.locate(&splits, At::Oldest).await?.iter().map(|position| position.offset).eq([0; 3]));

    let empty = reader(&*source, &splits[1], Position::default()).next().await?;
    assert_eq!((empty.batches.len(), empty.next, empty.end), (0, 0, Some(0)));
    assert_eq!(empty.last, source.extent(&name) != Extent::Endless);
    Ok(())
}

async fn reads_many_partitions_in_order_and_in_turn(subject: &Subject) -> Result<()> {
    let sizes = [50_000, 50_000].into_iter().chain([3; 30]);
    let written: Vec<_> = sizes.enumerate().map(|(partition, size)| rows(&partition.to_string(), size)).collect();
    let splits = subject.fill(&subject.new_name(), &written).await?;
    let mut reader = subject.source().reader();
    for (subscription, split) in (0..).zip(splits) {
        reader.subscribe(subscription, split, Position::default(), Framing::Lines);
    }
    let (mut read, mut ended) = (vec![Vec::new(); written.len()], 0);
    while ended < written.len() {
        let chunk = reader.next().await?;
        let values = &mut read[chunk.subscription as usize];
        assert!(records(&chunk).iter().map(|(offset, _)| *offset).eq(values.len() as i64..chunk.next));
        assert!(chunk.batches.iter().map(|batch| batch.bytes()).sum::<usize>() <= 1 << 20);
        values.extend(texts(records(&chunk)));
        ended += usize::from(at_end(&chunk));
        assert!(read[0].len().abs_diff(read[1].len()) < 50_000, "one partition starves the other");
    }
    assert!(read == written);
    Ok(())
}

async fn starts_anywhere_and_serves_a_partition_twice(subject: &Subject) -> Result<()> {
    let written = rows("a", 20_000);
    let split = subject.fill(&subject.new_name(), std::slice::from_ref(&written)).await?.remove(0);
    let source = subject.source();
    let oldest = locate(&*source, &split, At::Oldest).await?;
    let mut reader = reader(&*source, &split, oldest.clone());
    reader.next().await?;
    let starts = [7, 0, 12_345, 20_000];
    for (subscription, offset) in (0..).zip(starts) {
        reader.subscribe(subscription, split.clone(), Position { offset, ..oldest.clone() }, Framing::Lines);
    }
    let read = drain(&mut *reader, starts.len()).await?;
    assert!(read.values().eq(starts.map(|start| &written[start as usize..])));
    Ok(())
}

async fn holds_back_what_is_paused_or_unsubscribed(subject: &Subject) -> Result<()> {
    let written = ["a", "b", "c"].map(|prefix| rows(prefix, 30_000));
    let mut reader = subject.source().reader();
    for (subscription, split) in (0..).zip(subject.fill(&subject.new_name(), &written).await?) {
        reader.subscribe(subscription, split, Position::default(), Framing::Lines);
    }
    let first = reader.next().await?;
    let [paused, gone, free] = [0, 1, 2].map(|step| (first.subscription + step) % 3);
    reader.pause(paused, true);
    reader.unsubscribe(gone);
    assert!(drain(&mut *reader, 1).await? == BTreeMap::from([(free, written[free as usize].clone())]));
    assert!(tokio::time::timeout(Duration::from_millis(50), reader.next()).await.is_err());

    reader.pause(paused, false);
    let rest = written[paused as usize][first.next as usize..].to_vec();
    assert!(drain(&mut *reader, 1).await? == BTreeMap::from([(paused, rest)]));
    Ok(())
}

async fn loses_nothing_when_a_call_is_dropped(subject: &Subject) -> Result<()> {
    let written = rows("a", 30_000);
    let split = subject.fill(&subject.new_name(), std::slice::from_ref(&written)).await?.remove(0);
    let mut reader = reader(&*subject.source(), &split, Position::default());
    let mut read = Vec::new();
    for polls in (1..4).cycle() {
        let mut next = reader.next();
        for _ in 0..polls {
            tokio::task::yield_now().await;
            if let Some(chunk) = (&mut next).now_or_never() {
                read.extend(texts(records(&chunk?)));
                break;
            }
        }
        if read.len() >= written.len() {
            break;
        }
    }
    assert!(read == written);
    Ok(())
}

async fn refuses_a_position_that_is_not_in_the_stream(subject: &Subject) -> Result<()> {
    let name = subject.new_name();
    let split = subject.fill(&name, &[rows("old", 5)]).await?.remove(0);
    let old = locate(&*subject.source(), &split, At::Oldest).await?;
    let mut refused = vec![reader(&*subject.source(), &split, Position { offset: 6, ..old.clone() }).next().await];
    // Topics have had ids since Kafka 2.8.
    if old.identity.is_some() {
        subject.fill(&name, &[rows("new", 9)]).await?;
        refused.push(reader(&*subject.source(), &split, Position { offset: 2, ..old }).next().await);
    }
    for error in refused.into_iter().map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::Permanent, "{error}");
        assert!(error.message().contains(&name) && error.to_string().contains("help:"), "{error}");
    }
    Ok(())
}
