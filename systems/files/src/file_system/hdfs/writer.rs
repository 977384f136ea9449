//! Writes a new file of HDFS.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::stream::{FuturesUnordered, StreamExt};
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, HdfsError, WriteOptions};
use tokio::net::TcpStream;

use super::calls::{Effect, as_the_library_would};
use super::{Cluster, HANDFUL_BYTES, Place};
use crate::file_system::{BROKEN_OFF, NewFile};

const USUAL_BLOCK: u64 = 128 << 20;
/// A file is begun anew so often before it makes do with a shorter pipeline.
const FULL_TRIES: u32 = 2;
const FIRST_SEND: Duration = Duration::from_secs(3);
const LONGEST_SEND: Duration = Duration::from_secs(30);
/// A new pipeline that has been silent for so long is searched for a dead DataNode.
const SUSPICIOUS_SILENCE: Duration = Duration::from_millis(100);

pub struct HdfsWriter {
    place: Place,
    /// Absent after an error.
    file: Option<FileWriter>,
    /// Whether it was created with a replica less than it is to have.
    is_short: bool,
    buffer: Vec<u8>,
    length: usize,
}

#[derive(Clone, Copy)]
enum Then {
    GoOn,
    Sync,
    Close,
}

impl HdfsWriter {
    pub fn create(place: Place) -> io::Result<Self> {
        let is_short = place.cluster.is_short_of_nodes();
        let file = Some(create(&place, is_short)?);
        Ok(Self { place, file, is_short, buffer: Vec::new(), length: 0 })
    }

    fn send(&mut self, then: Then) -> io::Result<()> {
        let bytes = Bytes::from(std::mem::take(&mut self.buffer));
        let is_first = self.length == 0;
        self.length += bytes.len();
        if !is_first {
            return self.try_send(bytes, then, LONGEST_SEND);
        }
        // The library fails, or hangs, if a DataNode of a new block's pipeline is dead, and cannot ask for others. The
        // NameNode goes on choosing such a node for ten minutes. So the file is begun anew until it has better luck.
        // Only a sync shows that the pipeline works.
        let then = if matches!(then, Then::GoOn) { Then::Sync } else { then };
        let began = Instant::now();
        let mut tries = 0;
        loop {
            tries += 1;
            let patience = FIRST_SEND + FIRST_SEND * (tries / 4);
            match self.try_send(bytes.clone(), then, patience.min(LONGEST_SEND)) {
                Err(error) if error.kind() == BROKEN_OFF && !self.place.caller.gives_up(began) => {
                    tracing::debug!("beginning {} again after try {tries}: {error}", self.place.path);
                }
                sent => break sent?,
            }
            if tries >= FULL_TRIES {
                self.place.cluster.note_shortage();
            }
            self.is_short = self.place.cluster.is_short_of_nodes();
            let remove = |cluster: Arc<Cluster>, path: String| async move { cluster.client.delete(&path, false).await };
            self.place.call(Effect::Repeatable, remove)?;
            self.file = Some(create(&self.place, self.is_short)?);
        }
        if std::mem::take(&mut self.is_short) {
            let restore = |cluster: Arc<Cluster>, path: String| async move {
                cluster.client.set_replication(&path, cluster.replication).await
            };
            self.place.call(Effect::Repeatable, restore)?;
        }
        Ok(())
    }

    fn try_send(&mut self, bytes: Bytes, then: Then, patience: Duration) -> io::Result<()> {
        let length = self.length;
        let is_first = length == bytes.len();
        self.file = self.place.call(Effect::Writes, |cluster, path| {
            let dead_node = await_dead_node(cluster.clone(), path.clone());
            let file = self.file.take();
            let bytes = bytes.clone();
            let send = async move {
                let mut file = file.ok_or_else(|| HdfsError::OperationFailed("an earlier write has failed".into()))?;
                file.write_bytes(bytes).await?;
                match then {
                    Then::GoOn => {}
                    Then::Sync => file.hsync().await?,
                    Then::Close => return close(file, &cluster.client, &path, length).await.map(|()| None),
                }
                Ok(Some(file))
            };
            let stuck = |_| HdfsError::DataTransferError("a write is not acknowledged".into());
            async move {
                tokio::select! {
                    sent = tokio::time::timeout(patience, send) => sent.map_err(stuck)?,
                    // A later write is left to the library, which can often go on with the other nodes.
                    dead = dead_node, if is_first => Err(HdfsError::DataTransferError(format!("the DataNode {dead} is down"))),
                }
            }
        })?;
        Ok(())
    }
}

/// Ends when a DataNode that a file is written to refuses connections, and names it.
async fn await_dead_node(cluster: Arc<Cluster>, path: String) -> String {
    let refuses = |(host, port): (String, u16)| async move {
        let refused = TcpStream::connect((&*host, port))
            .await
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
        refused.then(|| format!("{host}:{port}"))
    };
    let mut pause = SUSPICIOUS_SILENCE;
    loop {
        tokio::time::sleep(pause).await;
        pause *= 2;
        let cluster = cluster.clone();
        let path = path.clone();
        // A task of its own is not dropped in the middle of a call on the shared connection.
        let asked = tokio::spawn(async move { cluster.name_node.lock().await.pipeline(path).await });
        let nodes = asked.await.ok().and_then(Result::ok).unwrap_or_default();
        let mut answers = FuturesUnordered::from_iter(nodes.into_iter().map(refuses));
        while let Some(answer) = answers.next().await {
            if let Some(dead) = answer {
                return dead;
            }
        }
    }
}

/// An erasure-coded file cannot be synced, so ours are replicated in any folder.
fn create(place: &Place, is_short: bool) -> io::Result<FileWriter> {
    let replication = is_short.then(|| place.cluster.replication - 1);
    let is_erasure_coded = place.call(Effect::Repeatable, |cluster, path| async move {
        let folder = Path::new(&path).parent().unwrap_or(Path::new("/")).display().to_string();
        cluster.name_node.lock().await.is_erasure_coded(folder).await.map_err(as_the_library_would)
    })?;
    if !is_erasure_coded {
        return place.call(Effect::Once, |cluster, path| async move {
            cluster
                .client
                .create(&path, WriteOptions { replication, ..WriteOptions::default().create_parent(false) })
                .await
        });
    }
    place.call(Effect::Once, |cluster, path| async move {
        let created = cluster.name_node.lock().await.create_replicated(path, cluster.file_mode, USUAL_BLOCK).await;
        created.map_err(as_the_library_would)
    })?;
    place.call(Effect::Once, |cluster, path| async move {
        if let Some(replication) = replication {
            cluster.client.set_replication(&path, replication).await?;
        }
        cluster.client.append(&path).await
    })
}

/// A request to close usually overtakes the DataNode's report of the last block, and the client library then waits
/// half a second before it asks again. Once the report is in, ending the lease closes the file at once.
async fn close(mut file: FileWriter, client: &Client, path: &str, length: usize) -> hdfs_native::Result<()> {
    let mut closing = tokio::spawn(async move { file.close().await });
    let mut pause = Duration::from_millis(4);
    loop {
        if let Ok(closed) = tokio::time::timeout(pause, &mut closing).await {
            return closed.map_err(io::Error::other)?;
        }
        if client.read(path).await.is_ok_and(|file| file.file_length() == length) && client.recover_lease(path).await? {
            return Ok(());
        }
        pause += pause / 4;
    }
}

impl Write for HdfsWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= HANDFUL_BYTES / 4 {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send(Then::GoOn)
    }
}

impl NewFile for HdfsWriter {
    fn sync(&mut self) -> io::Result<()> {
        self.send(Then::Sync)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.send(Then::Close)
    }
}
