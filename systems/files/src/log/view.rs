//! What a log's files say, and the streams that follow from reading them in order.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use grete_connector::refusals;
use grete_connector::system::{Purpose, StreamSpec};
use grete_core::stored::Stored;
use grete_core::{Result, Split};
use serde::{Deserialize, Serialize};

/// How much is kept of the records that were read along with manifests, apart from those of tables.
const KEPT_BYTES: usize = 8 << 20;

/// One change. In its file it follows the batches that it names, and is followed by its length in four bytes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub create: Vec<StreamSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delete: Vec<String>,
    /// A transactional id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub take: Option<String>,
    /// By stream, the runs in the order in which they lie in the file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub append: Vec<(String, Vec<Run>)>,
}

impl Stored for Manifest {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "manifest of a folder log";
}

/// Whole batches of one partition, side by side: the partition, their bytes, and their records.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Run(pub u32, pub u32, pub u32);

/// A run, and its places in its file and in its partition.
#[derive(Clone)]
pub struct Piece {
    pub file: u64,
    pub bytes: Range<u64>,
    pub offsets: Range<i64>,
    pub kept: Option<Bytes>,
}

pub struct Stream {
    pub spec: StreamSpec,
    pub identity: String,
    partitions: HashMap<u32, Vec<Piece>>,
}

#[derive(Default)]
pub struct View {
    /// The random name of the folder with the files, so that a zombie cannot write into a later log of the same name.
    pub life: Option<String>,
    /// How many files have been read.
    pub files: u64,
    pub streams: HashMap<String, Stream>,
    /// By transactional id, the [stamp](Self::stamp) of the file in which it was last taken.
    pub holders: HashMap<String, String>,
    kept_bytes: usize,
}

impl View {
    pub fn of(life: Option<String>) -> Self {
        Self { life, ..Self::default() }
    }

    /// Names the next file, as no file of any other log is named.
    pub fn stamp(&self) -> String {
        format!("{}.{}", self.life.as_deref().unwrap_or_default(), self.files)
    }

    pub fn partition(&self, split: &Split) -> Result<(&Stream, &[Piece])> {
        let stream = self.streams.get(&*split.stream).filter(|stream| split.partition < stream.spec.partitions);
        let stream = stream.ok_or_else(|| refusals::missing(split))?;
        Ok((stream, stream.partitions.get(&split.partition).map_or(&[], Vec::as_slice)))
    }

    pub fn end(&self, split: &Split) -> Result<i64> {
        Ok(self.partition(split)?.1.last().map_or(0, |last| last.offsets.end))
    }

    /// Takes in the next file, of which the bytes from `tail_start` on are at hand.
    pub fn apply(&mut self, manifest: &Manifest, tail_start: u64, tail: &[u8]) {
        let stamp = self.stamp();
        for spec in &manifest.create {
            let stream = Stream { spec: spec.clone(), identity: stamp.clone(), partitions: HashMap::new() };
            self.streams.entry(spec.name.clone()).or_insert(stream);
        }
        self.streams.retain(|name, _| !manifest.delete.contains(name));
        self.holders.extend(manifest.take.clone().map(|id| (id, stamp)));
        let mut at = 0;
        for (name, &Run(partition, bytes, records)) in
            manifest.append.iter().flat_map(|(name, runs)| runs.iter().map(move |run| (name, run)))
        {
            let bytes = at..at + u64::from(bytes);
            at = bytes.end;
            let Some(stream) = self.streams.get_mut(name) else { continue };
            let wanted = stream.spec.purpose == Purpose::Table || self.kept_bytes < KEPT_BYTES;
            let start = bytes.start.checked_sub(tail_start).filter(|_| wanted);
            let kept = start
                .and_then(|start| tail.get(start as usize..(bytes.end - tail_start) as usize))
                .map(Bytes::copy_from_slice);
            self.kept_bytes += kept.as_ref().map_or(0, Bytes::len);
            let pieces = stream.partitions.entry(partition).or_default();
            let first = pieces.last().map_or(0, |last| last.offsets.end);
            pieces.push(Piece { file: self.files, bytes, offsets: first..first + i64::from(records), kept });
        }
        self.files += 1;
    }
}
