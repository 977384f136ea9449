//! Carries the tokens of a SASL mechanism to a broker and back.

use std::time::Duration;

use bytes::Bytes;
use grete_core::{Error, Result};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::SaslAuthenticateRequest;

use crate::net::{Connection, check};

/// The exchange of a mechanism's tokens.
pub struct Talk<'a> {
    pub connection: &'a mut Connection,
    pub lifetime: Option<Duration>,
}

impl Talk<'_> {
    pub async fn say(&mut self, token: impl Into<Bytes>) -> Result<Bytes> {
        let answer = self.connection.call(&SaslAuthenticateRequest::default().with_auth_bytes(token.into())).await?;
        if answer.error_code == ResponseError::SaslAuthenticationFailed.code() {
            return Err(self.refusal(answer.error_message.as_deref().unwrap_or_default()));
        }
        check(answer.error_code, answer.error_message.as_deref(), "", "log us in")?;
        self.lifetime = u64::try_from(answer.session_lifetime_ms).ok().filter(|ms| *ms > 0).map(Duration::from_millis);
        Ok(answer.auth_bytes)
    }

    pub fn refusal(&self, why: &str) -> Error {
        Error::permanent(format!("cannot log in to the Kafka broker at {}: {why}", self.connection.address()))
            .remedy("check sasl.jaas.config and sasl.mechanism")
    }
}
