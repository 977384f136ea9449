//! The user's private folder on HDFS, which holds uploaded packages and the secrets of runs.

use std::path::Path;
use std::time::Duration;

use grete_control::Secret;
use grete_core::stored::Stored;
use grete_core::{Error, Result, ResultExt};
use grete_hadoop::Site;
use hdfs_native::{Client, HdfsError, WriteOptions};
use sha2::{Digest, Sha256};
use url::Url;

use crate::registry::Entry;

/// The client library would try a NameNode that is down for minutes.
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Hdfs {
    client: Client,
    root: Url,
}

impl Hdfs {
    /// The file system of a URL; for one without a host, the default file system.
    pub fn open(url: &Url, site: &Site) -> Result<Self> {
        let root = match url.host_str() {
            Some(_) => url.join("/")?,
            None => default_root(site).ok_or_else(|| Error::config("core-site.xml names no HDFS in fs.defaultFS"))?,
        };
        Ok(Self { client: site.hdfs(root.as_str()).build()?, root })
    }

    /// A file's whole URL, its length and its modification time.
    pub async fn describe(&self, url: &Url) -> Result<(Url, (Option<u64>, u64))> {
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8()?;
        let status = self.patiently(self.client.get_file_info(&path)).await??;
        Ok((self.root.join(url.path())?, (Some(status.length as u64), status.modification_time)))
    }

    async fn patiently<T>(&self, call: impl Future<Output = T>) -> Result<T> {
        let answer = tokio::time::timeout(PATIENCE, call).await;
        answer.map_err(|_| {
            Error::transient(format!("HDFS at {} does not answer", self.root)).remedy("check that it is running")
        })
    }

    /// Writes an owner-only file that appears whole or not at all.
    async fn write(&self, folder: &str, name: &str, contents: Vec<u8>) -> Result<()> {
        self.patiently(self.client.mkdirs(folder, 0o700, true)).await??;
        let partial = format!("{folder}/.{:x}.partial", rand::random::<u64>());
        let mut writer = self.client.create(&partial, WriteOptions::default().permission(0o600)).await?;
        writer.write_bytes(contents.into()).await?;
        writer.close().await?;
        let path = format!("{folder}/{name}");
        if let Err(error) = self.client.rename(&partial, &path, false).await {
            // Another client was quicker. Its file stays, because a running job may rely on that one's time.
            self.client.delete(&partial, false).await?;
            self.client.get_file_info(&path).await.map_err(|_| error)?;
        }
        Ok(())
    }
}

pub fn default_root(site: &Site) -> Option<Url> {
    Url::parse(&site.get("fs.defaultFS")?).ok().filter(|url| url.scheme() == "hdfs")?.join("/").ok()
}

fn staging(site: &Site) -> Result<Option<(Hdfs, String)>> {
    let Some((root, user)) = default_root(site).zip(site.user()) else { return Ok(None) };
    Ok(Some((Hdfs::open(&root, site)?, format!("/user/{user}/.grete"))))
}

/// Uploads a file under the hash of its contents, unless it is there, so that no running job's file ever changes.
pub async fn upload(file: &Path, site: &Site) -> Result<Url> {
    let contents = std::fs::read(file).map_err(|cause| Error::config(format!("{}: {cause}", file.display())))?;
    let (hdfs, home) = staging(site)?.ok_or_else(|| {
        Error::config(format!("{} cannot be uploaded, because fs.defaultFS names no HDFS", file.display()))
            .remedy("give an http: or file: URL that every node can read")
    })?;
    let folder = format!("{home}/packages/{}", hex::encode(&Sha256::digest(&contents)[..16]));
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character), "_");
    let path = format!("{folder}/{name}");
    match hdfs.patiently(hdfs.client.get_file_info(&path)).await? {
        Err(HdfsError::FileNotFound(_)) => hdfs.write(&folder, &name, contents).await,
        found => found.map(drop).map_err(Error::from),
    }
    .context(|| format!("cannot upload {} to {folder}", file.display()))?;
    Ok(hdfs.root.join(&path)?)
}

pub async fn stage_secret(site: &Site, entry: &Entry, ended_runs: &[String]) -> Result<()> {
    let Some((hdfs, home)) = staging(site)? else { return Ok(()) };
    let folder = format!("{home}/runs");
    hdfs.write(&folder, &entry.run, entry.to_stored()?).await?;
    for file in hdfs.client.list_status(&folder, false).await? {
        if ended_runs.iter().any(|run| file.path.ends_with(run)) {
            hdfs.client.delete(&file.path, false).await?;
        }
    }
    Ok(())
}

/// The secret of a run that this user submitted from another machine.
pub async fn staged_secret(site: &Site, run: &str) -> Option<Secret> {
    let (hdfs, home) = staging(site).ok()??;
    let mut file = hdfs.patiently(hdfs.client.read(&format!("{home}/runs/{run}"))).await.ok()?.ok()?;
    Some(Entry::from_stored(&file.read_bytes(file.file_length()).await.ok()?).ok()?.secret)
}
