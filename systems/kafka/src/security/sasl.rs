//! Logs a connection in.

use std::time::Duration;

use grete_core::{Error, Result, choices, setting};
use kafka_protocol::messages::SaslHandshakeRequest;

use super::Shipped;
use super::aws::Iam;
use super::gssapi::Kerberos;
use super::jaas::Jaas;
use super::oauth::OAuth;
use super::scram::Scram;
use super::talk::Talk;
use crate::net::{Connection, text};
use crate::reading::Reading;

setting! {
    MECHANISM: Mechanism = ["systems.*.producer.sasl.mechanism", "systems.*.consumer.sasl.mechanism"], default "GSSAPI";
    /// It is parsed later, so that no error quotes it.
    JAAS: String = ["systems.*.producer.sasl.jaas.config", "systems.*.consumer.sasl.jaas.config"];
}

choices! {
    enum Mechanism {
        Plain = "PLAIN",
        Scram256 = "SCRAM-SHA-256",
        Scram512 = "SCRAM-SHA-512",
        OAuth = "OAUTHBEARER",
        Kerberos = "GSSAPI",
        Iam = "AWS_MSK_IAM",
    }
}

pub struct Sasl {
    mechanism: Mechanism,
    login: Login,
}

enum Login {
    Plain(String),
    Scram(Scram),
    OAuth(OAuth),
    Kerberos(Kerberos),
    Iam(Iam),
}

impl Sasl {
    pub fn read(read: &mut Reading<'_>) -> Result<Self> {
        let (mechanism, key) = (read.get(&MECHANISM)?, read.key(&JAAS));
        let jaas = read.optional(&JAAS)?.map(|text| <Jaas as grete_core::config::Value>::parse(&text)).transpose();
        let jaas = jaas
            .map_err(|expected| Error::config(format!("{key} is not valid")).remedy(format!("set it to {expected}")))?
            .unwrap_or_default();
        let account = || {
            jaas.get("username").zip(jaas.get("password")).ok_or_else(|| {
                Error::config(format!("{mechanism} needs a username and a password"))
                    .remedy(format!(r#"set {key} to: CLASS required username="NAME" password="WORD";"#))
            })
        };
        let login = match mechanism {
            Mechanism::Plain => account().map(|(user, password)| Login::Plain(format!("\0{user}\0{password}")))?,
            Mechanism::Scram256 | Mechanism::Scram512 => {
                let is_token = jaas.get("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true"));
                Login::Scram(Scram { account: account()?, is_wide: mechanism == Mechanism::Scram512, is_token })
            }
            Mechanism::OAuth => Login::OAuth(OAuth::read(read, &jaas)?),
            Mechanism::Kerberos => Login::Kerberos(Kerberos::read(read, &jaas)?),
            Mechanism::Iam => Login::Iam(Iam::read(&jaas)?),
        };
        Ok(Self { mechanism, login })
    }

    pub(super) fn file_for_other_hosts(&self) -> Result<Option<&Shipped>> {
        let Login::Kerberos(kerberos) = &self.login else { return Ok(None) };
        kerberos.keytab().map(Some).ok_or_else(|| {
            Error::config("containers on YARN cannot log in to Kafka with your Kerberos ticket")
                .remedy("name a keyTab and a principal in sasl.jaas.config, or set yarn.kerberos.keytab and .principal")
        })
    }

    /// Gives how long the broker will serve the connection, unless that is for ever.
    pub async fn log_in(&self, connection: &mut Connection) -> Result<Option<Duration>> {
        let answer =
            connection.call(&SaslHandshakeRequest::default().with_mechanism(text(&self.mechanism.to_string()))).await?;
        if answer.error_code != 0 {
            let offered = Vec::from_iter(answer.mechanisms.iter().map(|mechanism| mechanism.as_str())).join(", ");
            let remedy = if offered.is_empty() {
                "set security.protocol to one without SASL".into()
            } else {
                format!("set sasl.mechanism to one of {offered}")
            };
            return Err(Error::config(format!(
                "the Kafka broker at {} does not take {}",
                connection.address(),
                self.mechanism
            ))
            .remedy(remedy));
        }
        let mut talk = Talk { connection, lifetime: None };
        match &self.login {
            Login::Plain(message) => talk.say(message.clone()).await.map(drop),
            Login::Scram(scram) => scram.log_in(&mut talk).await,
            Login::OAuth(oauth) => oauth.log_in(&mut talk).await,
            Login::Kerberos(kerberos) => kerberos.log_in(&mut talk).await,
            Login::Iam(iam) => iam.log_in(&mut talk).await,
        }?;
        Ok(talk.lifetime)
    }
}
