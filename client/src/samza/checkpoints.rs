//! Reads what a Samza job has recorded: its checkpoints, in either version, and its changelog mapping.

use std::collections::BTreeMap;

use grete_connector::system::{At, Framing, Source};
use grete_core::batch::RawRecord;
use grete_core::{Error, JobId, Result, Split};
use serde_json::Value;

const STATE_BACKEND: &str = "org.apache.samza.storage.KafkaChangelogStateBackendFactory";

/// One task's last checkpoint. Samza's offsets are those of the last record, not of the next.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// By stream and partition. A changelog without an offset was empty.
    pub offsets: BTreeMap<(String, u32), Option<i64>>,
    /// When it was written, in epoch milliseconds.
    pub time: i64,
}

fn topic(kind: &str, JobId { name, id }: &JobId) -> String {
    format!("__samza_{kind}_{}_{}", name.replace('_', "-"), id.replace('_', "-"))
}

pub fn checkpoint_topic(job: &JobId) -> String {
    topic("checkpoint_ver_1_for", job)
}

/// Hands over each record of a partition, up to its present end.
pub async fn scan(
    source: &dyn Source,
    split: &Split,
    mut take: impl AsyncFnMut(RawRecord<'_>) -> Result<()>,
) -> Result<()> {
    let locate =
        async |at| Result::<_>::Ok(source.locate(std::slice::from_ref(split), at).await?.pop().unwrap_or_default());
    let (end, mut reader) = (locate(At::Newest).await?.offset, source.reader());
    reader.subscribe(0, split.clone(), locate(At::Oldest).await?, Framing::Lines);
    loop {
        let chunk = reader.next().await?;
        for record in chunk.batches.iter().flat_map(|batch| batch.records()) {
            take(record?).await?;
        }
        if chunk.next >= end {
            return Ok(());
        }
    }
}

fn json(bytes: Option<&[u8]>) -> Value {
    bytes.and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default()
}

/// By task name.
pub async fn read_checkpoints(source: &dyn Source, job: &JobId) -> Result<BTreeMap<String, Checkpoint>> {
    let (split, mut latest) = (Split::new(checkpoint_topic(job), 0), BTreeMap::new());
    scan(source, &split, async |record| {
        let key = json(record.key);
        if let (Some(task), Some("checkpoint" | "checkpoint-v2")) = (key["taskName"].as_str(), key["type"].as_str()) {
            latest.insert(task.to_owned(), (record.offset, record.timestamp, json(record.value)));
        }
        Ok(())
    })
    .await?;
    let parse = |(task, (offset, time, value)): (String, (i64, i64, Value))| {
        let offsets = if value.get("checkpoint-id").is_some() { version_2(&value) } else { version_1(&value) };
        let unreadable =
            || Error::permanent(format!("{split}, offset {offset}: the checkpoint of {task} is unreadable"));
        let offsets = offsets.ok_or_else(unreadable)?;
        Ok((task, Checkpoint { offsets, time }))
    };
    latest.into_iter().map(parse).collect()
}

/// A changelog's offset follows the checkpoint's id and a colon.
fn offset(value: &Value) -> Option<Option<i64>> {
    match value.as_str().and_then(|text| text.rsplit(':').next()) {
        None | Some("null") => Some(None),
        Some(digits) => digits.parse().ok().map(Some),
    }
}

fn version_1(value: &Value) -> Option<BTreeMap<(String, u32), Option<i64>>> {
    let entry = |it: &Value| {
        Some(((it["stream"].as_str()?.into(), it["partition"].as_str()?.parse().ok()?), offset(&it["offset"])?))
    };
    value.as_object()?.values().map(entry).collect()
}

fn version_2(value: &Value) -> Option<BTreeMap<(String, u32), Option<i64>>> {
    let input = |(name, value): (&String, &Value)| {
        let (stream, partition) = name.split_once('.')?.1.rsplit_once('.')?;
        Some(((stream.into(), partition.parse().ok()?), offset(value)?))
    };
    let changelog = |marker: &Value| {
        let marker: Value = serde_json::from_str(marker.as_str()?).ok()?;
        let split = &marker["changelog-ssp"];
        Some((
            (split["stream"].as_str()?.into(), split["partition"].as_u64()?.try_into().ok()?),
            offset(&marker["changelog-offset"])?,
        ))
    };
    let markers =
        value["state-checkpoint-markers"][STATE_BACKEND].as_object().into_iter().flat_map(|stores| stores.values());
    value["input-offsets"].as_object()?.iter().map(input).chain(markers.map(changelog)).collect()
}

/// By task name, its partition of every changelog. Samza numbers them in the order of the names as text.
pub async fn read_changelog_mapping(source: &dyn Source, job: &JobId) -> Result<BTreeMap<String, u32>> {
    let (stream, mut mapping) = (topic("coordinator", job), BTreeMap::new());
    if source.describe(&stream).await?.is_some() {
        scan(source, &Split::new(stream, 0), async |record| {
            let (key, value) = (json(record.key), json(record.value));
            let partition = value["values"]["Partition"].as_str().and_then(|partition| partition.parse::<u32>().ok());
            mapping.extend(key[2].as_str().filter(|_| key[1] == "set-changelog").map(String::from).zip(partition));
            Ok(())
        })
        .await?;
    }
    Ok(mapping)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_versions_give_the_same_offsets_and_nonsense_gives_none() {
        let entry = |stream, partition, offset| json!({"system": "kafka", "stream": stream, "partition": partition, "offset": offset});
        let first = json!({"a": entry("in.put", "10", "41"), "b": entry("log", "2", "17-5:8"), "c": entry("empty", "2", "17-5:null")});
        let marker = |stream, offset| {
            json!({"changelog-ssp": {"stream": stream, "partition": 2}, "changelog-offset": offset}).to_string()
        };
        let markers = json!({STATE_BACKEND: {"a": marker("log", Some("8")), "b": marker("empty", None)}});
        let second = json!({"input-offsets": {"kafka.in.put.10": "41"}, "state-checkpoint-markers": markers});
        let expected = [("in.put", 10, Some(41)), ("log", 2, Some(8)), ("empty", 2, None)];
        let expected =
            Some(expected.map(|(stream, partition, offset)| ((stream.to_owned(), partition), offset)).into());
        assert_eq!((version_1(&first), version_2(&second)), (expected.clone(), expected));
        assert_eq!((version_1(&json!({"a": entry("in", "0", "soon")})), version_1(&Value::Null)), (None, None));
    }
}
