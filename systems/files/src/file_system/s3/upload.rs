//! Writes an object: a small one with one call, and a large one in parts.
//!
//! An unfinished upload is in no listing, but costs money. So a note beside the object, `.NAME.upload`, lasts as long as
//! the upload may, and removing the note ends it.

use std::io::{self, Write};

use bytes::Bytes;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use object_store::{MultipartId, ObjectStoreExt};

use super::client::Bucket;
use crate::file_system::NewFile;

const PART_BYTES: usize = 8 << 20;
const NOTE: &str = ".upload";

pub struct Upload {
    bucket: Bucket,
    key: Key,
    unsent: Vec<u8>,
    id: Option<MultipartId>,
    parts: Vec<PartId>,
}

fn beside(key: &Key, name: &str) -> io::Result<Key> {
    let folder = key.as_ref().rsplit_once('/').map_or("", |(folder, _)| folder);
    Key::parse(format!("{folder}/{name}")).map_err(io::Error::other)
}

fn unless_missing(done: io::Result<()>) -> io::Result<()> {
    done.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Removes an object, and if that is a note, first the uploads that it stands for.
pub fn remove(bucket: &Bucket, key: Key) -> io::Result<()> {
    if let Some(name) = key.filename().and_then(|name| name.strip_prefix('.')?.strip_suffix(NOTE)) {
        let object = beside(&key, name)?;
        for id in bucket.uploads_of(&object)? {
            unless_missing(
                bucket.call((object.clone(), id), async |store, (key, id)| store.abort_multipart(&key, &id).await),
            )?;
        }
    }
    unless_missing(bucket.call(key, async |store, key| store.delete(&key).await))
}

impl Upload {
    pub fn new(bucket: Bucket, key: Key) -> Self {
        Self { bucket, key, unsent: Vec::new(), id: None, parts: Vec::new() }
    }

    fn note(&self) -> io::Result<Key> {
        beside(&self.key, &format!(".{}{NOTE}", self.key.filename().unwrap_or_default()))
    }

    fn put(&self, key: Key, bytes: Bytes) -> io::Result<()> {
        self.bucket.call((key, bytes), async |store, (key, bytes)| store.put(&key, bytes.into()).await).map(drop)
    }

    fn send_part(&mut self) -> io::Result<()> {
        if self.id.is_none() {
            self.put(self.note()?, Bytes::new())?;
            self.id = Some(self.bucket.call(self.key.clone(), async |store, key| store.create_multipart(&key).await)?);
        }
        let bytes = Bytes::from(std::mem::take(&mut self.unsent));
        let part = (self.key.clone(), self.id.clone().unwrap_or_default(), self.parts.len(), bytes);
        let sent = self
            .bucket
            .call(part, async |store, (key, id, number, bytes)| store.put_part(&key, &id, number, bytes.into()).await);
        self.parts.push(sent.map_err(broken_off)?);
        Ok(())
    }
}

/// An upload that the store no longer knows was cleared away, or finished by a call whose answer was lost.
fn broken_off(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::NotFound { io::Error::new(crate::file_system::BROKEN_OFF, error) } else { error }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsent.len() == PART_BYTES {
            self.send_part()?;
        }
        // Some stores want all parts but the last to be of one size.
        self.unsent.write(&bytes[..bytes.len().min(PART_BYTES - self.unsent.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn sync(&mut self) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "S3 keeps an object only once it is whole"))
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let Some(id) = self.id.clone() else {
            let bytes = std::mem::take(&mut self.unsent);
            return self.put(self.key.clone(), bytes.into());
        };
        self.send_part()?;
        let upload = (self.key.clone(), id, self.parts.clone());
        let completed =
            self.bucket.call(upload, async |store, (key, id, parts)| store.complete_multipart(&key, &id, parts).await);
        completed.map_err(broken_off)?;
        // A call that was repeated may have begun a second upload.
        remove(&self.bucket, self.note()?)
    }
}
