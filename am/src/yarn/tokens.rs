//! The delegation tokens with which nodes read a container's resources and upload its logs, in a job that has a keytab.

use std::collections::BTreeSet;
use std::time::Duration;

use grete_core::now_ms;
use grete_hadoop::{Credentials, Result, Site, last_expiry_ms, removed_hdfs_tokens};
use tokio::sync::Mutex;
use tokio::time::Instant;

/// Containers that start together share their tokens. Nobody renews those that the AM fetches.
const REUSE: Duration = Duration::from_secs(10);
/// Time enough to fetch a package.
const LEAST_LIFE_MS: i64 = 10 * 60_000;

pub struct FreshTokens {
    site: Site,
    roots: BTreeSet<String>,
    /// The ResourceManager renews these up to their greatest age.
    submitted: Credentials,
    latest: Mutex<Option<(Instant, Credentials)>>,
}

impl FreshTokens {
    pub fn new(site: &Site, mut roots: BTreeSet<String>, inherited: &Credentials) -> Self {
        roots.extend(site.default_root());
        Self { site: site.clone(), roots, submitted: removed_hdfs_tokens(inherited), latest: Mutex::default() }
    }

    pub async fn get(&self) -> Result<Credentials> {
        if last_expiry_ms(&self.submitted).is_some_and(|end| end > now_ms() + LEAST_LIFE_MS) {
            return Ok(self.submitted.clone());
        }
        let mut latest = self.latest.lock().await;
        if let Some((_, tokens)) = latest.as_ref().filter(|(fetched, _)| fetched.elapsed() < REUSE) {
            return Ok(tokens.clone());
        }
        let tokens = self.site.delegation_tokens(&self.roots, "").await?;
        Ok(latest.insert((Instant::now(), tokens)).1.clone())
    }
}
