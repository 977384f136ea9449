//! What every `Sink` and its `Writer` must do, and what those must that make promises.

use std::time::Duration;

use grete_connector::system::{Purpose, StreamSpec, Writer};
use grete_core::{Result, Split};

use super::{Subject, numbered, suite};
use crate::support::hdfs::HdfsFolder;
use crate::support::streams::write_texts;

suite!(embedded, files, folder_log, #[ignore = "needs HDFS"] hdfs, #[ignore = "needs HDFS"] folder_log_on_hdfs, #[ignore = "needs Kafka"] kafka => [keeps_each_partitions_order]);

mod promises {
    use super::*;

    suite!(files, #[ignore = "needs HDFS"] hdfs => [
        publishes_what_was_promised_and_no_more,
        is_not_harmed_by_a_zombie,
        publishes_committed_records_when_idle,
        overwrites_nothing,
    ]);
}

async fn create(subject: &Subject, partitions: u32) -> Result<Vec<Split>> {
    let spec = StreamSpec { name: subject.new_name(), partitions, purpose: Purpose::Data };
    for _ in 0..2 {
        subject.sink().create(std::slice::from_ref(&spec)).await?;
    }
    Ok((0..partitions).map(|partition| Split::new(spec.name.as_str(), partition)).collect())
}

async fn keeps_each_partitions_order(subject: &Subject) -> Result<()> {
    let (sink, splits) = (subject.sink(), create(subject, 3).await?);
    assert!(sink.target(&splits[0].stream).await?.unwrap().partitions.is_none_or(|partitions| partitions == 3));
    let written = ["a", "b", "c"].map(|prefix| numbered(prefix, 40_000));
    let mut writer = sink.writer().await?;
    for round in [0..1, 1..2, 2..30_000, 30_000..40_000] {
        for (split, values) in splits.iter().zip(&written) {
            write_texts(&mut *writer, split, &values[round.clone()]).await?;
        }
    }
    splits.iter().for_each(|split| writer.close(split));
    writer.commit().await?;
    for (split, values) in splits.iter().zip(&written) {
        assert!(subject.visible(split).await? == *values);
    }
    Ok(())
}

async fn resume(subject: &Subject, split: &Split, promise: Option<&str>) -> Result<Box<dyn Writer>> {
    let mut writer = subject.sink().writer().await?;
    writer.resume(split, promise).await?;
    Ok(writer)
}

/// Goes as far as a commit's checkpoint.
async fn promise(writer: &mut dyn Writer, split: &Split, value: &str) -> Result<Option<String>> {
    write_texts(writer, split, [value]).await?;
    writer.flush().await?;
    Ok(writer.promise(split))
}

async fn publishes_what_was_promised_and_no_more(subject: &Subject) -> Result<()> {
    let split = create(subject, 1).await?.remove(0);
    promise(&mut *resume(subject, &split, None).await?, &split, "lost before any checkpoint").await?;

    let mut writer = resume(subject, &split, None).await?;
    let kept = promise(&mut *writer, &split, "one").await?;
    writer.commit().await?;
    promise(&mut *writer, &split, "lost after a checkpoint").await?;
    assert!(subject.visible(&split).await?.is_empty());

    drop(resume(subject, &split, kept.as_deref()).await?);
    let mut writer = resume(subject, &split, kept.as_deref()).await?;
    assert_eq!(subject.visible(&split).await?, ["one"]);
    writer.close(&split);
    let last = promise(&mut *writer, &split, "two").await?;
    drop(resume(subject, &split, last.as_deref()).await?);

    for _ in 0..2 {
        subject.sink().complete(&split.stream).await?;
    }
    assert_eq!(subject.visible(&split).await?, ["one", "two"]);
    assert_eq!(subject.names(&split.stream), ["_SUCCESS", "part-00000-00000", "part-00000-00001"]);
    Ok(())
}

async fn is_not_harmed_by_a_zombie(subject: &Subject) -> Result<()> {
    let split = create(subject, 1).await?.remove(0);
    let mut zombie = resume(subject, &split, None).await?;
    let kept = promise(&mut *zombie, &split, "one").await?;
    let mut successor = resume(subject, &split, kept.as_deref()).await?;
    let last = promise(&mut *successor, &split, "two").await?;

    zombie.commit().await?;
    // HDFS refuses this, and a disk does not.
    let _ = promise(&mut *zombie, &split, "from the old writer").await;
    promise(&mut *resume(subject, &split, kept.as_deref()).await?, &split, "from one that started late").await?;

    resume(subject, &split, last.as_deref()).await?;
    assert_eq!(subject.visible(&split).await?, ["one", "two"]);
    Ok(())
}

async fn publishes_committed_records_when_idle(subject: &Subject) -> Result<()> {
    let mut config = subject.config.clone();
    config.insert(format!("systems.{}.roll.ms", subject.system), "100");
    let subject = Subject {
        hdfs: subject.hdfs.as_ref().map(|_| HdfsFolder::new()),
        ..Subject::new(subject.system, config, None)
    };
    let splits = create(&subject, 2).await?;
    let mut writer = subject.sink().writer().await?;
    promise(&mut *writer, &splits[1], "committed").await?;
    writer.commit().await?;
    promise(&mut *writer, &splits[0], "not committed").await?;
    while subject.visible(&splits[1]).await?.is_empty() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(subject.visible(&splits[1]).await?, ["committed"]);
    assert!(subject.visible(&splits[0]).await?.is_empty());
    Ok(())
}

async fn overwrites_nothing(subject: &Subject) -> Result<()> {
    let split = create(subject, 1).await?.remove(0);
    subject.sink().check_unused(&split.stream).await?;
    let [mut first, mut second] = [resume(subject, &split, None).await?, resume(subject, &split, None).await?];
    for (writer, value) in [(&mut first, "the first job's"), (&mut second, "the second job's")] {
        writer.close(&split);
        promise(&mut **writer, &split, value).await?;
    }
    let promised = first.promise(&split);
    first.commit().await?;
    assert!(second.commit().await.unwrap_err().message().contains("is not what this job wrote"));
    assert!(subject.sink().check_unused(&split.stream).await.is_err());
    assert_eq!(subject.visible(&split).await?, ["the first job's"]);

    match &subject.hdfs {
        Some(hdfs) => hdfs.remove(&split.stream),
        None => std::fs::remove_dir_all(&*split.stream)?,
    }
    let error = resume(subject, &split, promised.as_deref()).await.err().unwrap();
    assert!(error.message().contains("is gone"), "{error}");
    Ok(())
}
