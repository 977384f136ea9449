//! HDFS. All of a process's calls share one client per cluster, on a runtime of their own.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::stream::{BoxStream, StreamExt};
use grete_connector::system::Patience;
use grete_core::{Error, Result};
use grete_hadoop::Site;
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, HdfsError, WriteOptions};
use tokio::runtime::{Builder, Runtime};

use super::{Entry, FileSystem, Kind, NewFile, block_hosts};

/// How each of its errors starts.
pub const HDFS_AT: &str = "HDFS at";
const SCHEME: &str = "hdfs://";
/// How much goes between the caller and the client's thread at a time.
const HANDFUL_BYTES: usize = 1 << 20;

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("hdfs").enable_all().build());

/// The installation's settings, if the environment names one.
fn site() -> Result<Site> {
    Ok(Site::directory().map(|folder| Site::load(&folder)).transpose().map_err(Error::config)?.unwrap_or_default())
}

/// `fs.defaultFS`, as `hdfs://AUTHORITY`.
pub fn default_root() -> Result<String> {
    let root = site()?.get("fs.defaultFS").filter(|root| root.starts_with(SCHEME));
    root.map(|root| root.trim_end_matches('/').to_owned()).ok_or_else(|| {
        Error::config("no core-site.xml names an HDFS in fs.defaultFS")
            .remedy("set HADOOP_CONF_DIR, or write the URL as hdfs://HOST:PORT/PATH")
    })
}

/// An `hdfs:` URL's root and path.
pub fn split_url(url: &str) -> Result<Option<(String, &str)>> {
    let Some(rest) = url.strip_prefix("hdfs:") else { return Ok(None) };
    let (authority, path) =
        rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
    if path.is_empty() {
        return Err(
            Error::config(format!("{url} names no path")).remedy("write it as hdfs:///PATH or hdfs://HOST:PORT/PATH")
        );
    }
    Ok(Some((if authority.is_empty() { default_root()? } else { format!("{SCHEME}{authority}") }, path)))
}

/// What a process knows of one cluster.
struct Cluster {
    root: String,
    site: Site,
    user: String,
    client: Client,
}

impl Cluster {
    fn shared(root: &str) -> Result<Arc<Self>> {
        static OPEN: Mutex<BTreeMap<String, Arc<Cluster>>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if !open.contains_key(root) {
            open.insert(root.to_owned(), Arc::new(Self::new(root)?));
        }
        Ok(open[root].clone())
    }

    fn new(root: &str) -> Result<Self> {
        let site = site()?;
        // A container's process may belong to the node's user. YARN names the job's in USER.
        let of_job = std::env::var("USER").ok().filter(|_| std::env::var_os("CONTAINER_ID").is_some());
        let user = of_job.or_else(|| site.user()).unwrap_or_default();
        let mut builder = site.hdfs(root).with_io_runtime(RUNTIME.as_ref()?.handle().clone());
        if !site.is_secure() {
            builder = builder.with_user(&user);
        }
        let client = builder.build().map_err(|error| {
            Error::config(format!("cannot use {root}: {error}"))
                .remedy("name HOST:PORT, or a nameservice of hdfs-site.xml")
        })?;
        Ok(Self { root: root.to_owned(), site, user, client })
    }
}

#[derive(Clone)]
pub struct Hdfs {
    cluster: Arc<Cluster>,
    /// The client library would try a NameNode that is down for a quarter of an hour, and say nothing.
    timeout: Duration,
}

impl Hdfs {
    pub fn new(root: &str, patience: Patience) -> Result<Self> {
        let timeout = Duration::from_secs(if patience == Patience::Brief { 15 } else { 120 });
        Ok(Self { cluster: Cluster::shared(root)?, timeout })
    }

    /// A relative path starts in the user's home.
    fn absolute(&self, path: &Path) -> String {
        let whole = PathBuf::from_iter(Path::new("/user").join(&self.cluster.user).join(path).components());
        whole.to_string_lossy().into_owned()
    }

    /// Blocks while a call runs on the client's thread.
    fn wait<T: Send + 'static>(
        &self,
        call: impl Future<Output = hdfs_native::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let (answer, answered) = mpsc::channel();
        let running = RUNTIME.as_ref().map_err(io::Error::other)?.spawn(async move { drop(answer.send(call.await)) });
        let result = answered.recv_timeout(self.timeout).map_err(|_| {
            running.abort();
            io::Error::new(io::ErrorKind::TimedOut, format!("{HDFS_AT} {} does not answer", self.cluster.root))
        });
        result?.map_err(|error| self.explain(&error))
    }

    fn call<T: Send + 'static, F: Future<Output = hdfs_native::Result<T>> + Send + 'static>(
        &self,
        path: &Path,
        call: impl FnOnce(Client, String) -> F,
    ) -> io::Result<T> {
        self.wait(call(self.cluster.client.clone(), self.absolute(path)))
    }

    fn explain(&self, error: &HdfsError) -> io::Error {
        use io::ErrorKind::*;
        let (kind, message) = match error {
            HdfsError::FileNotFound(message) => (NotFound, message.clone()),
            HdfsError::AlreadyExists(message) => (AlreadyExists, message.clone()),
            HdfsError::PermissionDenied(message) => (PermissionDenied, message.clone()),
            HdfsError::RPCError(class, message) if class.ends_with("QuotaExceededException") => {
                (QuotaExceeded, message.clone())
            }
            HdfsError::RPCError(class, message) if class.ends_with("NotDirectoryException") => {
                (NotADirectory, message.clone())
            }
            other => (Other, other.to_string()),
        };
        // A Java stack trace may follow.
        io::Error::new(kind, format!("{HDFS_AT} {}: {}", self.cluster.root, message.lines().next().unwrap_or_default()))
    }

    fn reader(&self, path: &Path) -> io::Result<hdfs_native::file::FileReader> {
        self.call(path, |client, path| async move { client.read(&path).await })
    }
}

fn entry_of(path: PathBuf, status: &FileStatus) -> Entry {
    match status.isdir {
        true => Entry { path, kind: Kind::Folder, bytes: 0, modified_ns: 0 },
        false => {
            let modified_ns = u128::from(status.modification_time) * 1_000_000;
            Entry { path, kind: Kind::File, bytes: status.length as u64, modified_ns }
        }
    }
}

impl FileSystem for Hdfs {
    fn is_shared(&self) -> bool {
        true
    }

    fn entry(&self, path: &Path) -> io::Result<Option<Entry>> {
        match self.call(path, |client, path| async move { client.get_file_info(&path).await }) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            status => Ok(Some(entry_of(path.to_owned(), &status?))),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let all = self.call(folder, |client, path| async move { client.list_status(&path, false).await })?;
        Ok(all
            .iter()
            .map(|status| entry_of(folder.join(status.path.rsplit('/').next().unwrap_or_default()), status))
            .collect())
    }

    fn open(&self, path: &Path, from: u64) -> io::Result<Box<dyn Read + Send>> {
        let file = self.reader(path)?;
        let from = file.file_length().min(from as usize);
        let rest = Some(file.read_range_stream(from, file.file_length() - from).boxed());
        Ok(Box::new(HdfsReader { hdfs: self.clone(), rest, packets: VecDeque::new() }))
    }

    fn read(&self, path: &Path, choose: &dyn Fn(u64) -> Range<u64>) -> io::Result<(u64, Bytes)> {
        let file = self.reader(path)?;
        let Range { start, end } = choose(file.file_length() as u64);
        if end > file.file_length() as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok((start, self.wait(async move { file.read_range(start as usize, (end - start) as usize).await })?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewFile>> {
        let options = WriteOptions::default().create_parent(false);
        let file = Some(self.call(path, |client, path| async move { client.create(&path, options).await })?);
        Ok(Box::new(HdfsWriter { hdfs: self.clone(), path: path.to_owned(), file, buffer: Vec::new(), length: 0 }))
    }

    fn make_folder(&self, path: &Path, mode: u32) -> io::Result<()> {
        self.call(path, |client, path| async move { client.mkdirs(&path, mode, true).await })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = self.absolute(to);
        self.call(from, |client, from| async move { client.rename(&from, &to, false).await })
    }

    fn claim(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(path, |client, path| async move { client.delete(&path, false).await.map(drop) })
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        self.call(path, |client, path| async move { client.delete(&path, true).await.map(drop) })
    }

    /// The last block of a file that is open cannot be read, so its writer's lease is ended.
    fn settle(&self, path: &Path) -> io::Result<()> {
        self.call(path, |client, path| async move {
            while !client.recover_lease(&path).await? {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            Ok(())
        })
    }

    fn block_hosts(&self, path: &Path) -> Vec<(u64, Vec<String>)> {
        let cluster = self.cluster.clone();
        let ask = |_, path| async move {
            Ok(block_hosts::ask(&cluster.root[SCHEME.len()..], &cluster.site, &cluster.user, path).await)
        };
        self.call(path, ask).ok().flatten().unwrap_or_default()
    }
}

struct HdfsReader {
    hdfs: Hdfs,
    /// Absent after an error.
    rest: Option<BoxStream<'static, hdfs_native::Result<Bytes>>>,
    packets: VecDeque<Bytes>,
}

impl Read for HdfsReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.packets.is_empty() {
            let mut rest = self.rest.take().ok_or_else(|| io::Error::other("an earlier read has failed"))?;
            (self.rest, self.packets) = self.hdfs.wait(async move {
                let (mut packets, mut bytes) = (VecDeque::new(), 0);
                while bytes < HANDFUL_BYTES
                    && let Some(packet) = rest.next().await.transpose()?
                {
                    bytes += packet.len();
                    packets.push_back(packet);
                }
                Ok((Some(rest), packets))
            })?;
        }
        let mut filled = 0;
        while let Some(packet) = self.packets.front_mut().filter(|_| filled < into.len()) {
            let end = into.len().min(filled + packet.len());
            packet.copy_to_slice(&mut into[filled..end]);
            self.packets.pop_front_if(|packet| packet.is_empty());
            filled = end;
        }
        Ok(filled)
    }
}

struct HdfsWriter {
    hdfs: Hdfs,
    /// Absent after an error.
    file: Option<FileWriter>,
    path: PathBuf,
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
    fn send(&mut self, then: Then) -> io::Result<()> {
        let mut file = self.file.take().ok_or_else(|| io::Error::other("an earlier write has failed"))?;
        let bytes = Bytes::from(std::mem::take(&mut self.buffer));
        self.length += bytes.len();
        let length = self.length;
        self.file = self.hdfs.call(&self.path, |client, path| async move {
            file.write_bytes(bytes).await?;
            match then {
                Then::GoOn => {}
                Then::Sync => file.hsync().await?,
                Then::Close => return close(file, &client, &path, length).await.map(|()| None),
            }
            Ok(Some(file))
        })?;
        Ok(())
    }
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
