//! A client for the calls of the schema registry's API that a codec needs.

use std::time::Duration;

use grete_connector::block_on;
use grete_core::{Config, Error, ErrorKind, Result, setting};
use reqwest::{StatusCode, Url};
use serde_json::{Value, json};

setting! {
    URL: String = ["schema.registry.url"];
    USER_AND_PASSWORD: String = ["schema.registry.basic.auth.user.info"];
}

/// The task waits for the registry, and its transaction must not time out meanwhile.
const TIMEOUT: Duration = Duration::from_secs(4);
/// The code by which the registry says that it has no such schema, as opposed to no such page.
const SCHEMA_NOT_FOUND: u64 = 40403;

/// Without a URL it is the mock of tests, in which every id stands for the reader's own schema.
#[derive(Default, PartialEq)]
pub struct Registry {
    url: Option<Url>,
    user_and_password: Option<String>,
}

impl Registry {
    /// The one that `schema.registry.url` names.
    pub fn new(config: &Config) -> Result<Self> {
        let url = Url::parse(config.get(&URL)?.trim()).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https" | "mock") && url.password().is_none());
        let url = url.ok_or_else(|| {
            Error::config(format!("{} is not one http or https URL without a password", URL.key()))
                .remedy(format!("write http://HOST:PORT, and put USER:PASSWORD in {}", USER_AND_PASSWORD.key()))
        })?;
        Ok(Self {
            url: (url.scheme() != "mock").then_some(url),
            user_and_password: config.optional(&USER_AND_PASSWORD)?,
        })
    }

    /// The schema that has an id. The mock gives `None`.
    pub fn schema(&self, id: u32) -> Result<Option<String>> {
        let Some(url) = &self.url else { return Ok(None) };
        let mut url = below(url, &["schemas", "ids", &id.to_string()]);
        // This has the registry put the schemas that it refers to inline.
        url.set_query(Some("format=resolved"));
        let answer = self.call(url, None).map_err(|error| error.context(format!("cannot fetch schema {id}")))?;
        Ok(Some(answer["schema"].as_str().unwrap_or_default().into()))
    }

    /// Looks the schema up first, because registering needs the right to write even if there is nothing new.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        let Some(url) = &self.url else { return Ok(0) };
        let body = json!({ "schema": schema });
        let answer = match self.call(below(url, &["subjects", subject]), Some(body.clone())) {
            Err(error) if error.kind() != ErrorKind::Unavailable => {
                self.call(below(url, &["subjects", subject, "versions"]), Some(body))
            }
            known => known,
        };
        let answer = answer.map_err(|error| error.context(format!("cannot register the schema of {subject}")))?;
        let id = answer["id"].as_u64().and_then(|id| id.try_into().ok());
        id.ok_or_else(|| Error::config(format!("the registry gave the schema of {subject} no id")))
    }

    /// Codecs are not async, and the caller's thread has a runtime of its own, so the call gets another thread.
    fn call(&self, url: Url, body: Option<Value>) -> Result<Value> {
        let call = || {
            block_on(async {
                let client = grete_core::http_client().timeout(TIMEOUT).build()?;
                let mut request =
                    body.map_or_else(|| client.get(url.clone()), |body| client.post(url.clone()).json(&body));
                if let Some((user, password)) = self.user_and_password.as_ref().and_then(|both| both.split_once(':')) {
                    request = request.basic_auth(user, Some(password));
                }
                let response = request.send().await?;
                Ok((response.status(), response.json().await.unwrap_or(Value::Null)))
            })
        };
        let answer = std::thread::scope(|scope| scope.spawn(call).join());
        let unavailable = |error: Error| error.with_kind(ErrorKind::Unavailable).remedy(format!("check {}", URL.key()));
        let (status, answer) =
            answer.unwrap_or_else(|_| Err(Error::transient("the call panicked"))).map_err(unavailable)?;
        let refusal = format!("the registry answered {status}: {}", answer["message"].as_str().unwrap_or_default());
        match status {
            status if status.is_success() => Ok(answer),
            _ if answer["error_code"] == SCHEMA_NOT_FOUND => Err(Error::permanent(refusal)),
            StatusCode::CONFLICT => {
                Err(Error::config(refusal)
                    .remedy("make the type compatible with the subject, or write to another topic"))
            }
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(unavailable(Error::transient(refusal)))
            }
            _ => Err(Error::config(refusal).remedy(format!("check {} and {}", URL.key(), USER_AND_PASSWORD.key()))),
        }
    }
}

fn below(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}
