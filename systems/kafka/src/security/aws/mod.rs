//! `AWS_MSK_IAM`: the one message is a signed request to connect, as JSON.

mod keys;
mod signature;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use grete_core::{Error, Result};
use jiff::Timestamp;

use self::keys::{Keys, Source};
use self::signature::Request;
use super::jaas::Jaas;
use super::talk::Talk;

pub struct Iam {
    source: Source,
    /// For brokers whose names do not tell.
    region: Option<String>,
}

impl Iam {
    pub fn read(jaas: &Jaas) -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok();
        Ok(Self { source: Source::choose(jaas, variable)?, region: jaas.get("awsRegion").or(variable("AWS_REGION")) })
    }

    pub async fn log_in(&self, talk: &mut Talk<'_>) -> Result<()> {
        let host = talk.connection.address().host.clone();
        let region = region_in(&host).or(self.region.as_deref()).ok_or_else(|| {
            Error::config(format!("the name of the Kafka broker {host} does not tell its AWS region"))
                .remedy("give awsRegion in sasl.jaas.config")
        })?;
        let message = message(&host, region, &self.source.keys().await?, Timestamp::now());
        talk.say(serde_json::to_string(&message)?).await.map(drop)
    }
}

/// MSK's brokers are named `….REGION.amazonaws.com`, with `.cn` added in China.
fn region_in(host: &str) -> Option<&str> {
    host.trim_end_matches(".cn").strip_suffix(".amazonaws.com")?.rsplit('.').next()
}

fn message(host: &str, region: &str, keys: &Keys, now: Timestamp) -> BTreeMap<String, String> {
    let request = Request {
        service: "kafka-cluster",
        region,
        host,
        path: "/",
        parameters: &[("Action", "kafka-cluster:Connect"), ("X-Amz-Expires", "900")],
        payload_hash: &signature::hash(""),
    };
    let about = [("version", "2020_10_22"), ("host", host), ("user-agent", "grete")];
    let fields = request.sign(keys, now).into_iter().chain(about.map(|(name, value)| (name, value.to_owned())));
    fields.map(|(name, value)| (name.to_lowercase(), value)).collect()
}
