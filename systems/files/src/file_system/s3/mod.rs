//! S3 and the stores that speak its protocol. A path is `/BUCKET/KEY`, and a folder is the keys that start with it.
//!
//! An object appears only when it is finished. Renaming copies it, which is not atomic and takes no folders.

mod client;
mod login;
mod upload;

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, TryStreamExt};
use grete_connector::system::{Holdup, Location, Patience, SystemProvider};
use grete_core::{Config, Error, Result, inventory};
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use self::client::{Bucket, Outage};
use self::login::Login;
use self::upload::Upload;
use super::{Entry, FileSystem, Kind, NewFile};
use crate::Files;
use crate::hash::hash;

const READ_BYTES: u64 = 4 << 20;
const NANOSECONDS: u64 = 1_000_000_000;

inventory::submit!(SystemProvider {
    factories: &["s3"],
    locate,
    open: |name, config, patience| Files::open(Arc::new(S3::new(name, config, patience)?), name, config),
});

fn locate(url: &str) -> Result<Option<Location>> {
    let Some(path) = url.strip_prefix("s3://").or(url.strip_prefix("s3a://")) else { return Ok(None) };
    let stream = format!("/{}", path.trim_end_matches('/'));
    let wrong = |_| Error::config("the S3 URL is malformed").remedy("write s3://BUCKET/PATH, with no keys in it");
    split(Path::new(&stream)).map_err(wrong)?;
    Ok(Some(Location { settings: Vec::new(), stream }))
}

fn split(path: &Path) -> io::Result<(&str, Key)> {
    let invalid = || io::Error::new(io::ErrorKind::InvalidFilename, "it names no bucket and key");
    let text = path.to_str().and_then(|text| text.strip_prefix('/')).ok_or_else(invalid)?;
    let (bucket, key) = text.split_once('/').unwrap_or((text, ""));
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    let key = Key::parse(key).ok().filter(|_| bucket.len() > 2 && bucket.bytes().all(is_allowed));
    Ok((bucket, key.ok_or_else(invalid)?))
}

pub struct S3 {
    login: Login,
    patience: Patience,
    outage: Outage,
    buckets: Mutex<HashMap<String, Bucket>>,
}

impl S3 {
    fn new(system: &str, config: &Config, patience: Patience) -> Result<Self> {
        let login = Login::of(system, config, &|name| std::env::var(name).ok())?;
        Ok(Self { login, patience, outage: Outage::default(), buckets: Mutex::default() })
    }

    fn find(&self, path: &Path) -> io::Result<(Bucket, Key)> {
        let (name, key) = split(path)?;
        let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        if !buckets.contains_key(name) {
            buckets.insert(name.to_owned(), Bucket::new(name, &self.login, self.patience, &self.outage)?);
        }
        Ok((buckets[name].clone(), key))
    }

    fn head(&self, path: &Path) -> io::Result<(Bucket, ObjectMeta)> {
        let (bucket, key) = self.find(path)?;
        let object = bucket.call(key, async |store, key| store.head(&key).await)?;
        Ok((bucket, object))
    }
}

/// A listing gives times more finely than other answers do. The tag tells versions apart within a second.
fn file(path: PathBuf, object: &ObjectMeta) -> Entry {
    let tag = hash(object.e_tag.as_deref().unwrap_or_default().trim_matches('"').bytes()) % NANOSECONDS;
    let seconds = u128::try_from(object.last_modified.timestamp()).unwrap_or(0);
    Entry {
        path,
        kind: Kind::File,
        bytes: object.size,
        modified_ns: seconds * u128::from(NANOSECONDS) + u128::from(tag),
    }
}

fn folder(path: PathBuf) -> Entry {
    Entry { path, kind: Kind::Folder, bytes: 0, modified_ns: 0 }
}

/// Reads the version of an object that was found.
fn fetch(bucket: &Bucket, object: &ObjectMeta, bytes: Range<u64>) -> io::Result<Bytes> {
    if bytes.end > object.size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    } else if bytes.is_empty() {
        return Ok(Bytes::new());
    }
    let options = GetOptions { range: Some(bytes.into()), if_match: object.e_tag.clone(), ..GetOptions::default() };
    let get = async |store: client::Store, (key, options): (Key, _)| store.get_opts(&key, options).await?.bytes().await;
    bucket.call((object.location.clone(), options), get)
}

impl FileSystem for S3 {
    fn is_shared(&self) -> bool {
        true
    }

    fn can_sync(&self) -> bool {
        false
    }

    fn settings_for_other_hosts(&self) -> Vec<(String, String)> {
        self.login.settings.clone()
    }

    fn url(&self, path: &Path) -> String {
        format!("s3a:/{}", path.display())
    }

    fn entry(&self, path: &Path) -> io::Result<Option<Entry>> {
        let (bucket, key) = self.find(path)?;
        if !key.as_ref().is_empty() {
            match self.head(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                found => return Ok(Some(file(path.into(), &found?.1))),
            }
        }
        let first = bucket.call(key.clone(), async |store, key| store.list(Some(&key)).next().await.transpose())?;
        Ok((first.is_some() || key.as_ref().is_empty()).then(|| folder(path.into())))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let (bucket, key) = self.find(path)?;
        let found = bucket.call(key.clone(), async |store, key| store.list_with_delimiter(Some(&key)).await)?;
        let inside = |inner: &Key| path.join(inner.filename().unwrap_or_default());
        // Some tools keep an empty object under the folder's own name.
        let objects = found.objects.iter().filter(|object| object.location != key);
        let folders = found.common_prefixes.iter().filter(|inner| **inner != key).map(|inner| folder(inside(inner)));
        Ok(objects.map(|object| file(inside(&object.location), object)).chain(folders).collect())
    }

    fn open(&self, path: &Path, from: u64) -> io::Result<Box<dyn Read + Send>> {
        let (bucket, object) = self.head(path)?;
        Ok(Box::new(Download { bucket, object, next: from, piece: Bytes::new() }))
    }

    fn read(&self, path: &Path, choose: &dyn Fn(u64) -> Range<u64>) -> io::Result<(u64, Bytes)> {
        let (bucket, object) = self.head(path)?;
        let bytes = choose(object.size);
        Ok((bytes.start, fetch(&bucket, &object, bytes)?))
    }

    /// It replaces an object of that name.
    fn create(&self, path: &Path) -> io::Result<Box<dyn NewFile>> {
        let (bucket, key) = self.find(path)?;
        Ok(Box::new(Upload::new(bucket, key)))
    }

    fn make_folder(&self, _path: &Path, _mode: u32) -> io::Result<()> {
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (bucket, key) = self.find(from)?;
        bucket.call((key, split(to)?.1), async |store, (from, to)| store.copy(&from, &to).await)?;
        self.remove(from)
    }

    /// It is for small files. If an answer is lost, the name may seem taken by another although it is ours.
    fn claim(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (_, bytes) = self.read(from, &|size| 0..size)?;
        let (bucket, key) = self.find(to)?;
        bucket.call((key, bytes), async |store, (key, bytes)| {
            store.put_opts(&key, bytes.into(), PutMode::Create.into()).await
        })?;
        self.remove(from)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let (bucket, key) = self.find(path)?;
        upload::remove(&bucket, key)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        let (bucket, key) = self.find(path)?;
        let objects: Vec<_> = bucket.call(key, async |store, key| store.list(Some(&key)).try_collect().await)?;
        objects.into_iter().try_for_each(|object| upload::remove(&bucket, object.location))
    }

    fn trouble(&self) -> Option<Holdup> {
        self.outage.holdup()
    }
}

struct Download {
    bucket: Bucket,
    object: ObjectMeta,
    next: u64,
    piece: Bytes,
}

impl Read for Download {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() && self.next < self.object.size {
            self.piece = fetch(&self.bucket, &self.object, self.next..self.object.size.min(self.next + READ_BYTES))?;
            self.next += self.piece.len() as u64;
        }
        (&mut self.piece).reader().read(into)
    }
}
