//! Calls to a run's AM. They go over TLS, and both ends prove that they have the run's secret.

use std::time::Duration;

use grete_core::{Result, ResultExt};

use super::{Call, Command, HEARTBEAT_INTERVAL, Secret};

const CALL_TIMEOUT: Duration = HEARTBEAT_INTERVAL.saturating_mul(4);

/// A run's AM, as its callers see it.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The address of its page, whose port also takes calls. This changes when it is restarted.
    pub url: String,
    client: reqwest::Client,
}

impl Endpoint {
    /// The AM at a URL.
    pub fn new(url: impl Into<String>, secret: Secret) -> Result<Self> {
        Ok(Self { url: url.into(), client: secret.client()? })
    }

    /// Makes one call. Only an answer from the same run is accepted.
    pub async fn call<C: Call>(&self, call: &C) -> Result<C::Answer> {
        let answer = self.post(call).await.map_err(reqwest::Error::without_url);
        answer.context(|| format!("cannot reach the job's AM at {}", self.url))
    }

    /// Gives a command.
    pub async fn command(&self, command: Command) -> Result<()> {
        self.call(&command).await?
    }

    async fn post<C: Call>(&self, call: &C) -> reqwest::Result<C::Answer> {
        let address = self.url.trim_start_matches("http://").trim_end_matches('/');
        let request = self.client.post(format!("https://{address}{}", C::PATH));
        request.json(call).timeout(CALL_TIMEOUT).send().await?.error_for_status()?.json().await
    }
}
