//! The user's private folder on HDFS, which holds uploaded packages and the secrets of runs.

use std::io::Read;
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
const CHUNK_BYTES: u64 = 4 << 20;

pub struct Hdfs {
    client: Client,
    root: Url,
}

impl Hdfs {
    /// The HDFS that holds a path of a file system, and the path there.
    fn holding(root: &str, path: &str, site: &Site) -> Result<(Self, String)> {
        // The client of an encryption zone's key server needs the TLS provider that this installs.
        drop(grete_core::http_client());
        let (root, path) = site.place(root, path).map_err(Error::config)?;
        Ok((Self { client: site.hdfs(&root).build()?, root: Url::parse(&format!("{root}/"))? }, path))
    }

    /// A file's URL on its own HDFS, its length and its modification time. Without a host, it is on the default one.
    pub async fn describe(url: &Url, site: &Site) -> Result<(Url, (Option<u64>, u64))> {
        let root = url.host_str().map(|_| url[..url::Position::BeforePath].to_owned()).or_else(|| site.default_root());
        let root = root.ok_or_else(|| Error::config("core-site.xml names no HDFS in fs.defaultFS"))?;
        let (hdfs, path) =
            Self::holding(&root, &percent_encoding::percent_decode_str(url.path()).decode_utf8()?, site)?;
        let status = hdfs.patiently(hdfs.client.get_file_info(&path)).await??;
        Ok((hdfs.url_of(&path), (Some(status.length as u64), status.modification_time)))
    }

    fn url_of(&self, path: &str) -> Url {
        let mut url = self.root.clone();
        url.set_path(&path.replace('%', "%25"));
        url
    }

    async fn patiently<T>(&self, call: impl Future<Output = T>) -> Result<T> {
        let answer = tokio::time::timeout(PATIENCE, call).await;
        answer.map_err(|_| {
            Error::transient(format!("HDFS at {} does not answer", self.root)).remedy("check that it is running")
        })
    }

    /// Writes an owner-only file that appears whole or not at all.
    async fn write(&self, folder: &str, name: &str, contents: impl Iterator<Item = Result<Vec<u8>>>) -> Result<()> {
        self.patiently(self.client.mkdirs(folder, 0o700, true)).await??;
        let partial = format!("{folder}/.{:x}.partial", rand::random::<u64>());
        let mut writer = self.client.create(&partial, WriteOptions::default().permission(0o600)).await?;
        for chunk in contents {
            writer.write_bytes(chunk?.into()).await?;
        }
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

async fn staging(site: &Site) -> Result<Option<(Hdfs, String)>> {
    let Some(root) = site.default_root() else { return Ok(None) };
    Hdfs::holding(&root, &format!("/user/{}/.grete", site.short_user(&root).await?), site).map(Some)
}

/// Uploads a file under the hash of its contents, unless it is there, so that no running job's file ever changes.
pub async fn upload(file: &Path, site: &Site) -> Result<Url> {
    let mut hash = Sha256::new();
    for chunk in chunks_of(file)? {
        hash.update(chunk?);
    }
    let (hdfs, home) = staging(site).await?.ok_or_else(|| {
        Error::config(format!("{} cannot be uploaded, because fs.defaultFS names no HDFS", file.display()))
            .remedy("give an http: or file: URL that every node can read")
    })?;
    let folder = format!("{home}/packages/{}", hex::encode(&hash.finalize()[..16]));
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character), "_");
    let path = format!("{folder}/{name}");
    match hdfs.patiently(hdfs.client.get_file_info(&path)).await? {
        Err(HdfsError::FileNotFound(_)) => hdfs.write(&folder, &name, chunks_of(file)?).await,
        found => found.map(drop).map_err(Error::from),
    }
    .context(|| format!("cannot upload {} to {folder}", file.display()))?;
    Ok(hdfs.url_of(&path))
}

fn chunks_of(path: &Path) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
    let unreadable = |cause| Error::config(format!("{}: {cause}", path.display()));
    let file = std::fs::File::open(path).map_err(unreadable)?;
    Ok(std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        let read = (&file).take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(unreadable);
        read.map(|bytes| (bytes > 0).then_some(chunk)).transpose()
    }))
}

pub async fn stage_secret(site: &Site, entry: &Entry, ended_runs: &[String]) -> Result<()> {
    let Some((hdfs, home)) = staging(site).await? else { return Ok(()) };
    let folder = format!("{home}/runs");
    hdfs.write(&folder, &entry.run, std::iter::once(entry.to_stored())).await?;
    for file in hdfs.client.list_status(&folder, false).await? {
        if ended_runs.iter().any(|run| file.path.ends_with(run)) {
            hdfs.client.delete(&file.path, false).await?;
        }
    }
    Ok(())
}

/// The secret of a run that this user submitted from another machine.
pub async fn staged_secret(site: &Site, run: &str) -> Option<Secret> {
    let (hdfs, home) = staging(site).await.ok()??;
    let mut file = hdfs.patiently(hdfs.client.read(&format!("{home}/runs/{run}"))).await.ok()?.ok()?;
    Some(Entry::from_stored(&file.read_bytes(file.file_length()).await.ok()?).ok()?.secret)
}
