//! OAUTHBEARER (RFC 7628), with a token from a file, or from an endpoint that takes client credentials.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use grete_core::{Error, Result, setting};
use url::Url;

use super::jaas::Jaas;
use super::talk::Talk;
use crate::reading::Reading;

setting! {
    ENDPOINT: String =
        ["systems.*.producer.sasl.oauthbearer.token.endpoint.url", "systems.*.consumer.sasl.oauthbearer.token.endpoint.url"];
    CLIENT_ID: String = [
        "systems.*.producer.sasl.oauthbearer.client.credentials.client.id",
        "systems.*.consumer.sasl.oauthbearer.client.credentials.client.id"
    ];
    CLIENT_SECRET: String = [
        "systems.*.producer.sasl.oauthbearer.client.credentials.client.secret",
        "systems.*.consumer.sasl.oauthbearer.client.credentials.client.secret"
    ];
    SCOPE: String = ["systems.*.producer.sasl.oauthbearer.scope", "systems.*.consumer.sasl.oauthbearer.scope"];
}

pub struct OAuth {
    endpoint: Url,
    client: Option<(String, String)>,
    scope: Option<String>,
    /// As the first message carries them.
    extensions: String,
    /// A token, and until when it is used.
    kept: RefCell<Option<(String, Instant)>>,
}

impl OAuth {
    pub fn read(read: &mut Reading<'_>, jaas: &Jaas) -> Result<Self> {
        let endpoint = Url::parse(read.get(&ENDPOINT)?.trim())
            .ok()
            .filter(|url| ["https", "http", "file"].contains(&url.scheme()));
        let endpoint =
            endpoint.ok_or_else(|| Error::config(format!("{} is no https: or file: URL", read.key(&ENDPOINT))))?;
        let client = (read.optional(&CLIENT_ID)?.or(jaas.get("clientId")))
            .zip(read.optional(&CLIENT_SECRET)?.or(jaas.get("clientSecret")));
        if client.is_none() && endpoint.scheme() != "file" {
            return Err(Error::config("OAUTHBEARER needs a client's id and secret")
                .remedy("give clientId and clientSecret in sasl.jaas.config"));
        }
        let extension =
            |(name, value): (&String, &String)| Some(format!("{}={value}\x01", name.strip_prefix("extension_")?));
        let (scope, extensions) =
            (read.optional(&SCOPE)?.or(jaas.get("scope")), jaas.0.iter().filter_map(extension).collect());
        Ok(Self { endpoint, client, scope, extensions, kept: RefCell::default() })
    }

    pub async fn log_in(&self, talk: &mut Talk<'_>) -> Result<()> {
        let kept = self.kept.borrow().clone().filter(|(_, until)| Instant::now() < *until);
        let (token, until) = match kept {
            Some(kept) => kept,
            None => self.fetch().await.map_err(|error| error.context("cannot get a token for Kafka"))?,
        };
        let complaint = talk.say(format!("n,,\x01auth=Bearer {token}\x01{}\x01", self.extensions)).await?;
        if !complaint.is_empty() {
            return Err(talk.refusal(&String::from_utf8_lossy(&complaint)));
        }
        self.kept.replace(Some((token, until)));
        Ok(())
    }

    /// A token is used for half of its life, so that no session starts with little of it left.
    async fn fetch(&self) -> Result<(String, Instant)> {
        let asked = Instant::now();
        let Some((id, secret)) = self.client.as_ref().filter(|_| self.endpoint.scheme() != "file") else {
            let path = self.endpoint.to_file_path().unwrap_or_default();
            let token = std::fs::read_to_string(&path)
                .map_err(|error| Error::config(format!("{}: {error}", path.display())))?;
            return Ok((token.trim_start_matches('\u{feff}').trim().to_owned(), asked));
        };
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        let form = form
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(self.scope.iter().map(|scope| ("scope", scope)))
            .finish();
        // Somebody else may have chosen one already.
        let _ = super::tls::provider().install_default();
        let request = reqwest::Client::builder().build()?.post(self.endpoint.clone()).basic_auth(id, Some(secret));
        let request =
            request.header("content-type", "application/x-www-form-urlencoded").header("accept", "application/json");
        let response = request.body(form).send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        let answer: serde_json::Value = response.json().await.unwrap_or_default();
        let Some(token) = answer["access_token"].as_str().filter(|_| status.is_success()) else {
            let message =
                format!("its endpoint answered {status} {}", answer["error"].as_str().unwrap_or("without one"));
            let may_pass = status.is_server_error() || status == reqwest::StatusCode::TOO_MANY_REQUESTS;
            let error = if may_pass { Error::transient(message) } else { Error::permanent(message) };
            return Err(error.remedy("check the endpoint's URL, and the client's id, secret and scope"));
        };
        let life = Duration::from_secs(answer["expires_in"].as_u64().unwrap_or(0).min(86_400));
        Ok((token.to_owned(), asked + life / 2))
    }
}
