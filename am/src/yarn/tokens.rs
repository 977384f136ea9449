//! Fetches the delegation tokens with which nodes read a container's resources, in a job that has a keytab.

use std::collections::BTreeSet;
use std::time::Duration;

use grete_hadoop::{Credentials, Result, Site};
use tokio::sync::Mutex;
use tokio::time::Instant;

/// Containers that start together share their tokens. Nobody renews them, since they are needed only at the start.
const REUSE: Duration = Duration::from_secs(10);

pub struct FreshTokens {
    site: Site,
    roots: BTreeSet<String>,
    latest: Mutex<Option<(Instant, Credentials)>>,
}

impl FreshTokens {
    pub fn new(site: &Site, roots: BTreeSet<String>) -> Self {
        Self { site: site.clone(), roots, latest: Mutex::default() }
    }

    pub async fn get(&self) -> Result<Credentials> {
        let mut latest = self.latest.lock().await;
        if let Some((_, tokens)) = latest.as_ref().filter(|(fetched, _)| fetched.elapsed() < REUSE) {
            return Ok(tokens.clone());
        }
        let tokens = self.site.delegation_tokens(&self.roots, "").await?;
        Ok(latest.insert((Instant::now(), tokens)).1.clone())
    }
}
