//! HDFS, and views over several. All of a process's calls share one client per cluster.

mod calls;
mod reader;
mod writer;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use grete_connector::system::{Holdup, Patience};
use grete_core::{Error, Result};
use grete_hadoop::{Mount, NameNode, Site};
use hdfs_native::Client;
use hdfs_native::client::FileStatus;

use self::calls::{Caller, Effect, RUNTIME, as_the_library_would};
use self::reader::HdfsReader;
use self::writer::HdfsWriter;
use super::{Entry, FileSystem, Kind, NewFile};

/// How much goes between the caller and the client's thread at a time.
const HANDFUL_BYTES: usize = 1 << 20;
const SHORTAGE_LASTS: Duration = Duration::from_secs(60);

/// The installation's settings, if the environment names one.
fn site() -> Result<Site> {
    Ok(Site::directory().map(|folder| Site::load(&folder)).transpose().map_err(Error::config)?.unwrap_or_default())
}

/// `fs.defaultFS`, as `hdfs://AUTHORITY` or `viewfs://NAME`.
pub fn default_root() -> Result<String> {
    site()?.default_root().ok_or_else(|| {
        Error::config("no core-site.xml names an HDFS in fs.defaultFS")
            .remedy("set HADOOP_CONF_DIR, or write the URL as hdfs://HOST:PORT/PATH")
    })
}

/// The root and path of an `hdfs:` or `viewfs:` URL.
pub fn split_url(url: &str) -> Result<Option<(String, &str)>> {
    let Some((root, path)) = grete_hadoop::split_hdfs_url(url) else { return Ok(None) };
    if path.is_empty() {
        return Err(
            Error::config(format!("{url} names no path")).remedy("write it as hdfs:///PATH or hdfs://HOST:PORT/PATH")
        );
    }
    Ok(Some((root.map_or_else(default_root, |root| Ok(root.to_owned()))?, path)))
}

/// A container's process may belong to the node's user. YARN names the job's in USER.
fn user_of_container() -> Option<String> {
    std::env::var("USER").ok().filter(|_| std::env::var_os("CONTAINER_ID").is_some())
}

/// What a process knows of one cluster.
struct Cluster {
    client: Client,
    name_node: tokio::sync::Mutex<NameNode>,
    replication: u32,
    file_mode: u32,
    /// When a write last failed again and again.
    shortage: Mutex<Option<Instant>>,
}

impl Cluster {
    fn note_shortage(&self) {
        *self.shortage.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    /// Whether a pipeline of full length is likely to take in a dead DataNode, and one node less is still two.
    fn is_short_of_nodes(&self) -> bool {
        let shortage = self.shortage.lock().unwrap_or_else(PoisonError::into_inner);
        self.replication > 2 && shortage.is_some_and(|noted| noted.elapsed() < SHORTAGE_LASTS)
    }

    fn shared(site: &Site, root: &str) -> Result<Arc<Self>> {
        static OPEN: Mutex<BTreeMap<String, Arc<Cluster>>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if !open.contains_key(root) {
            open.insert(root.to_owned(), Arc::new(Self::new(site, root)?));
        }
        Ok(open[root].clone())
    }

    fn new(site: &Site, root: &str) -> Result<Self> {
        // The client of an encryption zone's key server needs the TLS provider that this installs.
        drop(grete_core::http_client());
        let user = user_of_container().or_else(|| site.user()).unwrap_or_default();
        let mut builder = site.hdfs(root).with_io_runtime(RUNTIME.as_ref()?.handle().clone());
        if !site.is_secure() {
            builder = builder.with_user(&user);
        }
        let client = builder.build().map_err(|error| {
            Error::config(format!("cannot use {root}: {error}"))
                .remedy("name HOST:PORT, or a nameservice of hdfs-site.xml")
        })?;
        let name_node = NameNode::new(site, root, &user).map_err(Error::config)?;
        // A mask that is not in octal counts as the strictest.
        let mask =
            site.get("fs.permissions.umask-mode").map_or(0o022, |mask| u32::from_str_radix(&mask, 8).unwrap_or(0o077));
        Ok(Self {
            client,
            replication: name_node.replication(),
            name_node: name_node.into(),
            file_mode: 0o666 & !mask,
            shortage: Mutex::default(),
        })
    }
}

/// A path in one cluster.
#[derive(Clone)]
struct Place {
    cluster: Arc<Cluster>,
    path: String,
    caller: Caller,
}

impl Place {
    fn call<T: Send + 'static, F: Future<Output = hdfs_native::Result<T>> + Send + 'static>(
        &self,
        effect: Effect,
        mut call: impl FnMut(Arc<Cluster>, String) -> F,
    ) -> io::Result<T> {
        self.caller.call(effect, || call(self.cluster.clone(), self.path.clone()))
    }
}

pub struct Hdfs {
    site: Arc<Site>,
    mounts: Vec<(Mount, Arc<Cluster>)>,
    caller: Caller,
    home: OnceLock<PathBuf>,
}

impl Hdfs {
    pub fn new(root: &str, patience: Patience) -> Result<Self> {
        let site = Arc::new(site()?);
        let connect = |mount: Mount| Cluster::shared(&site, &mount.root).map(|cluster| (mount, cluster));
        let mounts = site.mounts(root).map_err(Error::config)?.into_iter().map(connect).collect::<Result<_>>()?;
        Ok(Self { site, mounts, caller: Caller { root: root.to_owned(), patience }, home: OnceLock::new() })
    }

    /// A relative path starts in the user's home.
    fn absolute(&self, path: &Path) -> io::Result<String> {
        if path.is_relative() && self.home.get().is_none() {
            let ask = || {
                let site = self.site.clone();
                let root = self.caller.root.clone();
                async move { site.short_user(&root).await.map_err(as_the_library_would) }
            };
            let user = user_of_container().map_or_else(|| self.caller.call(Effect::Repeatable, ask), Ok)?;
            self.home.get_or_init(|| Path::new("/user").join(user));
        }
        let whole = self.home.get().map_or_else(|| path.to_owned(), |home| home.join(path));
        Ok(PathBuf::from_iter(whole.components()).to_string_lossy().into_owned())
    }

    fn place(&self, path: &Path) -> io::Result<Place> {
        let path = self.absolute(path)?;
        let place = |(mount, cluster): &(Mount, Arc<Cluster>)| {
            Some(Place { cluster: cluster.clone(), path: mount.place(&path)?, caller: self.caller.clone() })
        };
        let outside =
            || io::Error::new(io::ErrorKind::InvalidFilename, format!("it lies in no mount of {}", self.caller.root));
        self.mounts.iter().find_map(place).ok_or_else(outside)
    }

    /// Makes a call that can be repeated.
    fn call<T: Send + 'static, F: Future<Output = hdfs_native::Result<T>> + Send + 'static>(
        &self,
        path: &Path,
        call: impl FnMut(Arc<Cluster>, String) -> F,
    ) -> io::Result<T> {
        self.place(path)?.call(Effect::Repeatable, call)
    }
}

fn entry_of(path: PathBuf, status: &FileStatus) -> Entry {
    let kind = if status.isdir { Kind::Folder } else { Kind::File };
    Entry { path, kind, bytes: status.length as u64, modified_ns: u128::from(status.modification_time) * 1_000_000 }
}

impl FileSystem for Hdfs {
    fn is_shared(&self) -> bool {
        true
    }

    fn url(&self, path: &Path) -> String {
        format!("{}{}", self.caller.root, self.absolute(path).unwrap_or_else(|_| path.display().to_string()))
    }

    fn entry(&self, path: &Path) -> io::Result<Option<Entry>> {
        match self.call(path, |cluster, path| async move { cluster.client.get_file_info(&path).await }) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            status => Ok(Some(entry_of(path.to_owned(), &status?))),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let all = self.call(folder, |cluster, path| async move { cluster.client.list_status(&path, false).await })?;
        Ok(all
            .iter()
            .map(|status| entry_of(folder.join(status.path.rsplit('/').next().unwrap_or_default()), status))
            .collect())
    }

    fn open(&self, path: &Path, from: u64) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(HdfsReader::open(self.place(path)?, from)?))
    }

    fn read(&self, path: &Path, choose: &dyn Fn(u64) -> Range<u64>) -> io::Result<(u64, Bytes)> {
        let place = self.place(path)?;
        let file = place.call(Effect::Repeatable, |cluster, path| async move { cluster.client.read(&path).await })?;
        let Range { start, end } = choose(file.file_length() as u64);
        let mut first = Some(file);
        let bytes = place.call(Effect::Repeatable, |cluster, path| {
            let first = first.take();
            async move {
                // The blocks may have moved during an outage.
                let file = match first {
                    Some(file) => file,
                    None => cluster.client.read(&path).await?,
                };
                match end <= file.file_length() as u64 {
                    true => file.read_range(start as usize, (end - start) as usize).await.map(Some),
                    false => Ok(None),
                }
            }
        })?;
        Ok((start, bytes.ok_or(io::ErrorKind::UnexpectedEof)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(HdfsWriter::create(self.place(path)?)?))
    }

    fn make_folder(&self, path: &Path, mode: u32) -> io::Result<()> {
        self.call(path, |cluster, path| async move { cluster.client.mkdirs(&path, mode, true).await })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = self.place(to)?.path;
        self.place(from)?.call(Effect::Once, |cluster, from| {
            let to = to.clone();
            async move { cluster.client.rename(&from, &to, false).await }
        })
    }

    fn claim(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(path, |cluster, path| async move { cluster.client.delete(&path, false).await.map(drop) })
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        self.call(path, |cluster, path| async move { cluster.client.delete(&path, true).await.map(drop) })
    }

    /// The last block of a file that is open cannot be read, so its writer's lease is ended.
    fn settle(&self, path: &Path) -> io::Result<()> {
        self.call(path, |cluster, path| async move {
            while !cluster.client.recover_lease(&path).await? {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            Ok(())
        })
    }

    fn is_being_written(&self, path: &Path) -> io::Result<bool> {
        self.call(path, |cluster, path| async move {
            Ok(!cluster.name_node.lock().await.is_closed(path).await.map_err(as_the_library_would)?)
        })
    }

    fn trouble(&self) -> Option<Holdup> {
        calls::trouble()
    }

    /// They are only a hint, so any failure gives none.
    fn block_hosts(&self, path: &Path) -> Vec<(u64, Vec<String>)> {
        let hosts =
            self.call(path, |cluster, path| async move { Ok(cluster.name_node.lock().await.block_hosts(path).await) });
        hosts.ok().and_then(Result::ok).unwrap_or_default()
    }
}
