//! Keytabs, and the delegation tokens that stand in for Kerberos where there is none.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Buf;
use hadoop_native::security::user::SerializedFormat;

use crate::launch::token_file;
use crate::{Credentials, Error, Result, Site, inherited_credentials};

pub(crate) const HDFS_TOKEN: &str = "HDFS_DELEGATION_TOKEN";
/// The secret under which HDFS tokens lie where no client finds them.
const SET_ASIDE: &str = "grete.hdfs_tokens";
const KEYTAB_VERSION: &[u8] = &[5, 2];
/// The client library would try a NameNode that is down for minutes.
const PATIENCE: Duration = Duration::from_secs(15);

impl Site {
    /// A delegation token from each of these file systems, which takes a Kerberos ticket or a keytab.
    pub async fn delegation_tokens(&self, roots: &BTreeSet<String>, renewer: &str) -> Result<Credentials> {
        let mut credentials = Credentials::new();
        let mounts = roots.iter().map(|root| self.mounts(root)).collect::<Result<Vec<_>>>()?;
        for root in BTreeSet::from_iter(mounts.iter().flatten().map(|mount| &mount.root)) {
            let fetch = async { self.hdfs(root).build()?.get_delegation_tokens(renewer).await };
            let failed = |cause: &dyn std::fmt::Display| {
                Error::Protocol(format!("cannot get a delegation token from {root}: {cause}"))
            };
            let tokens = tokio::time::timeout(PATIENCE, fetch).await.map_err(|cause| failed(&cause))?;
            credentials.merge(tokens.map_err(|cause| failed(&cause))?.into());
        }
        Ok(credentials)
    }

    /// The name by which a file system knows this process's user, and so that of the user's home.
    pub async fn short_user(&self, root: &str) -> Result<String> {
        let plain = self.user().unwrap_or_default();
        if !self.is_secure() || self.get("hadoop.security.auth_to_local").is_none() {
            return Ok(plain);
        }
        // A token names its owner in full, and its renewer as the NameNode's own rules shorten it.
        let roots = BTreeSet::from_iter(self.mounts(root)?.pop().map(|mount| mount.root));
        let names = async |renewer: &str| {
            let credentials = self.delegation_tokens(&roots, renewer).await?;
            let found = credentials.tokens().iter().find(|token| token.kind() == HDFS_TOKEN);
            found
                .and_then(|token| Identifier::parse(token.identifier()))
                .ok_or_else(|| Error::missing("delegation token"))
        };
        Ok(names(&names("").await?.owner).await?.renewer)
    }
}

/// What a delegation token says of itself.
struct Identifier {
    owner: String,
    renewer: String,
    expiry_ms: i64,
}

impl Identifier {
    /// After its version come owner, renewer and real user, each behind its length, then the dates of issue and expiry.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes.get(1..)?;
        let mut text = || {
            let length = usize::try_from(natural(&mut rest)?).ok()?;
            Some(String::from_utf8_lossy(rest.split_off(..length)?).into_owned())
        };
        let [owner, renewer, _real_user] = [text()?, text()?, text()?];
        let _issued = natural(&mut rest)?;
        Some(Self { owner, renewer, expiry_ms: natural(&mut rest)? })
    }
}

/// When the first of the HDFS tokens can no longer be renewed, in epoch milliseconds.
pub fn last_expiry_ms(credentials: &Credentials) -> Option<i64> {
    let tokens = credentials.tokens().iter().filter(|token| token.kind() == HDFS_TOKEN);
    tokens.filter_map(|token| Some(Identifier::parse(token.identifier())?.expiry_ms)).min()
}

/// One of Hadoop's variable-length numbers that is not negative.
fn natural(bytes: &mut &[u8]) -> Option<i64> {
    match bytes.try_get_i8().ok()? {
        small @ 0.. => Some(small.into()),
        marker @ -120..=-113 => bytes.try_get_uint((-112 - marker) as usize).ok()?.try_into().ok(),
        _ => None,
    }
}

/// Makes this process use Kerberos for HDFS. Clients prefer a token to a keytab, even one that has lapsed.
pub fn remove_inherited_hdfs_tokens() -> Result<()> {
    let (mut credentials, path) = (inherited_credentials()?, token_file()?);
    let tokens = credentials.tokens().iter().filter(|token| token.kind() == HDFS_TOKEN);
    let mut removed = Credentials::new();
    for token in Vec::from_iter(tokens.cloned()) {
        credentials.remove_token(token.alias());
        removed.add_token(token.alias().to_owned(), token);
    }
    if !removed.is_empty() {
        credentials.add_secret_key(SET_ASIDE, removed.to_bytes(SerializedFormat::Writable));
    }
    std::fs::write(&path, credentials.to_bytes(SerializedFormat::Writable))
        .map_err(|cause| Error::Setup(format!("cannot write {path}: {cause}")))
}

/// The tokens that [`remove_inherited_hdfs_tokens`] has taken out of these credentials.
pub fn removed_hdfs_tokens(credentials: &Credentials) -> Credentials {
    credentials.secret_key(SET_ASIDE).and_then(|bytes| Credentials::from_bytes(bytes).ok()).unwrap_or_default()
}

/// A keytab with only one principal's keys, from one that may hold several. The realm may be left out.
pub fn keys_of(principal: Option<&str>, keytab: &[u8]) -> Result<Vec<u8>> {
    let entries = entries(keytab).ok_or_else(|| Error::Setup("it is not a keytab".into()))?;
    let is_meant = |name: &&String| {
        principal.is_none_or(|it| *name == it || name.rsplit_once('@').is_some_and(|(name, _)| name == it))
    };
    let names = BTreeSet::from_iter(entries.iter().map(|(name, _)| name.clone()));
    match Vec::from_iter(names.iter().filter(is_meant))[..] {
        [only] => {
            let own = entries.iter().filter(|(name, _)| name == only).flat_map(|(_, entry)| *entry);
            Ok(KEYTAB_VERSION.iter().chain(own).copied().collect())
        }
        _ => Err(Error::Setup(format!("its principals are {}", Vec::from_iter(names).join(", ")))),
    }
}

/// Each entry's principal, and its bytes with the length in front.
fn entries(keytab: &[u8]) -> Option<Vec<(String, &[u8])>> {
    let (mut rest, mut entries) = (keytab.strip_prefix(KEYTAB_VERSION)?, Vec::new());
    // A negative length marks a hole.
    while let Some(length) = rest.first_chunk().map(|length| i32::from_be_bytes(*length)).filter(|length| *length != 0)
    {
        let entry = rest.split_off(..4 + length.unsigned_abs() as usize)?;
        if length > 0 {
            let mut fields = &entry[4..];
            let parts = fields.try_get_u16().ok()?;
            let mut text = || {
                let length = fields.try_get_u16().ok()?;
                Some(String::from_utf8_lossy(fields.split_off(..usize::from(length))?))
            };
            let realm = text()?;
            entries.push((
                format!("{}@{realm}", (0..parts).map(|_| text()).collect::<Option<Vec<_>>>()?.join("/")),
                entry,
            ));
        }
    }
    Some(entries)
}
