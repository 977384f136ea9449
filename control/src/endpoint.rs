//! Signed calls. Each request and answer carries an HMAC, so the run's secret itself never travels.

use std::fmt;
use std::time::Duration;

use grete_core::{Error, Result, ResultExt, http_client};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::{Call, Command, CommandCall, HEARTBEAT_INTERVAL, StatusQuery};

/// The header that holds the proof of a request or an answer.
pub const PROOF_HEADER: &str = "grete-proof";

const CALL_TIMEOUT: Duration = HEARTBEAT_INTERVAL.saturating_mul(4);

/// What the client, the AM and the containers of one run share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret(#[serde(with = "hex")] [u8; 32]);

impl Secret {
    /// A new secret.
    pub fn generate() -> Self {
        Self(rand::random())
    }

    /// Proves a message. The context of a request is its path, and that of an answer is the request's proof.
    pub fn prove(&self, context: &str, body: &[u8]) -> String {
        hex::encode(self.mac(context, body).finalize().into_bytes())
    }

    /// Checks a proof in constant time.
    pub fn verify(&self, context: &str, body: &[u8], proof: &[u8]) -> bool {
        hex::decode(proof).is_ok_and(|proof| self.mac(context, body).verify_slice(&proof).is_ok())
    }

    fn mac(&self, context: &str, body: &[u8]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        mac.chain_update(context).chain_update(b"\n").chain_update(body)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// A run's AM, as its callers see it.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Where it serves. This changes when it is restarted.
    pub url: String,
    secret: Secret,
    client: reqwest::Client,
}

impl Endpoint {
    /// The AM at a URL.
    pub fn new(url: impl Into<String>, secret: Secret) -> Result<Self> {
        // The AM speaks plain HTTP, and loading the system's roots would slow every start.
        Ok(Self { url: url.into(), secret, client: http_client().tls_certs_only([]).build()? })
    }

    /// Makes one call. Only an answer from the same run is accepted.
    pub async fn call<C: Call>(&self, call: &C) -> Result<C::Answer> {
        self.post(call).await.context(|| format!("cannot reach the job's AM at {}", self.url))
    }

    /// Gives a command.
    pub async fn command(&self, command: Command) -> Result<()> {
        let turn = self.call(&StatusQuery {}).await?.turn;
        self.call(&CommandCall { turn, command }).await?
    }

    async fn post<C: Call>(&self, call: &C) -> Result<C::Answer> {
        let body = serde_json::to_vec(call)?;
        let proof = self.secret.prove(C::PATH, &body);
        let request = self.client.post(format!("{}{}", self.url.trim_end_matches('/'), C::PATH));
        let response = request.header(PROOF_HEADER, &proof).body(body).timeout(CALL_TIMEOUT).send().await;
        let response = response.and_then(reqwest::Response::error_for_status).map_err(reqwest::Error::without_url)?;
        let answer_proof = response.headers().get(PROOF_HEADER).cloned();
        let body = response.bytes().await?;
        if !answer_proof.is_some_and(|answer_proof| self.secret.verify(&proof, &body, answer_proof.as_bytes())) {
            return Err(Error::transient("the answer does not come from this run"));
        }
        Ok(serde_json::from_slice(&body)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_one_secret_context_and_body() {
        let secret = Secret::generate();
        let proof = secret.prove("/status", b"{}");
        assert!(secret.verify("/status", b"{}", proof.as_bytes()));
        assert!(!secret.verify("/command", b"{}", proof.as_bytes()));
        assert!(!secret.verify("/status", b"{ }", proof.as_bytes()));
        assert!(!secret.verify("/status", b"{}", b""));
        assert!(!Secret::generate().verify("/status", b"{}", proof.as_bytes()));
    }
}
