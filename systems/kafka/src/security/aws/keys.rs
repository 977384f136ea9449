//! Where AWS keys come from: the JAAS entry, the environment, or the role of the EC2 instance.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use grete_core::{Error, Result};

use crate::security::jaas::Jaas;

const INSTANCE_METADATA: &str = "http://169.254.169.254";
/// An instance gets new keys at least five minutes before its old ones expire.
const KEPT: Duration = Duration::from_secs(120);
const METADATA_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub session: Option<String>,
}

pub enum Source {
    Given(Keys),
    Instance { endpoint: String, kept: RefCell<Option<(Keys, Instant)>> },
}

impl Source {
    pub fn choose(jaas: &Jaas, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        if let Some(option) = ["awsRoleArn", "awsProfileName"].into_iter().find(|option| jaas.get(option).is_some()) {
            return Err(Error::config(format!("sasl.jaas.config has {option}, which Grete does not support"))
                .remedy("give awsAccessKeyId and awsSecretAccessKey there, or give the hosts an instance role"));
        }
        let keys = |[id, secret, session]: [Option<String>; 3]| Some(Keys { id: id?, secret: secret?, session });
        let given = keys(["awsAccessKeyId", "awsSecretAccessKey", "awsSessionToken"].map(|option| jaas.get(option)))
            .or_else(|| keys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(&variable)));
        let endpoint = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|| INSTANCE_METADATA.into());
        Ok(given.map_or_else(|| Self::Instance { endpoint, kept: RefCell::default() }, Self::Given))
    }

    pub async fn keys(&self) -> Result<Keys> {
        let (endpoint, kept) = match self {
            Self::Given(keys) => return Ok(keys.clone()),
            Self::Instance { endpoint, kept } => (endpoint.trim_end_matches('/'), kept),
        };
        if let Some((keys, _)) = kept.borrow().clone().filter(|(_, since)| since.elapsed() < KEPT) {
            return Ok(keys);
        }
        let keys = of_instance(endpoint).await.map_err(|error| {
            error
                .context("cannot get the AWS keys of this host's instance role")
                .remedy("give awsAccessKeyId and awsSecretAccessKey in sasl.jaas.config, or give the host a role")
        })?;
        kept.replace(Some((keys.clone(), Instant::now())));
        Ok(keys)
    }
}

/// Asks the instance metadata service, in its second version.
async fn of_instance(endpoint: &str) -> Result<Keys> {
    let client = grete_core::http_client().no_proxy().timeout(METADATA_TIMEOUT).build()?;
    let session = client.put(format!("{endpoint}/latest/api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", 60);
    let token = session.send().await?.error_for_status()?.text().await?;
    let get = async |role: &str| {
        let request = client.get(format!("{endpoint}/latest/meta-data/iam/security-credentials/{role}"));
        request.header("x-aws-ec2-metadata-token", &token).send().await?.error_for_status()?.text().await
    };
    let answer: serde_json::Value = serde_json::from_str(&get(get("").await?.trim()).await?)?;
    let field = |name: &str| {
        answer[name].as_str().map(str::to_owned).ok_or_else(|| Error::transient(format!("the answer has no {name}")))
    };
    Ok(Keys { id: field("AccessKeyId")?, secret: field("SecretAccessKey")?, session: Some(field("Token")?) })
}
