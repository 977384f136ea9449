//! TLS and SASL, set up by the properties of Java's clients.

mod aws;
mod gssapi;
pub mod jaas;
mod oauth;
mod sasl;
mod scram;
pub mod stores;
mod talk;
mod tls;

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use grete_core::config::Setting;
use grete_core::{Error, Result, choices, setting};

pub use self::sasl::Sasl;
pub use self::tls::Tls;
use crate::reading::Reading;

setting! {
    /// How connections are protected.
    PROTOCOL: Protocol = ["systems.*.producer.security.protocol", "systems.*.consumer.security.protocol"], default "PLAINTEXT";
}

choices! {
    enum Protocol {
        Plaintext = "PLAINTEXT",
        Ssl = "SSL",
        SaslPlaintext = "SASL_PLAINTEXT",
        SaslSsl = "SASL_SSL",
    }
}

pub struct Security {
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
}

impl Security {
    pub fn read(read: &mut Reading<'_>) -> Result<Self> {
        let protocol = read.get(&PROTOCOL)?;
        Ok(Self {
            tls: matches!(protocol, Protocol::Ssl | Protocol::SaslSsl).then(|| Tls::read(read)).transpose()?,
            sasl: matches!(protocol, Protocol::SaslPlaintext | Protocol::SaslSsl)
                .then(|| Sasl::read(read))
                .transpose()?,
        })
    }

    /// The contents of the files that it needs, as settings.
    pub fn for_other_hosts(&self) -> Result<Vec<(String, String)>> {
        let keytab = self.sasl.as_ref().map(Sasl::file_for_other_hosts).transpose()?.flatten();
        let files = self.tls.iter().flat_map(Tls::files).chain(keytab);
        files.map(|file| Ok((file.key.clone(), BASE64_STANDARD.encode(file.contents()?)))).collect()
    }
}

/// A file that a setting names. A job's containers get its contents in another setting, which is a secret.
#[derive(Clone, PartialEq, Eq)]
struct Shipped {
    path: PathBuf,
    key: String,
    encoded: Option<String>,
}

impl Shipped {
    fn new(path: Option<impl AsRef<Path>>, contents: &Setting<String>, read: &mut Reading<'_>) -> Result<Option<Self>> {
        let (key, encoded) = (read.key(contents), read.optional(contents)?);
        Ok(path.map(|path| Self { path: path.as_ref().to_owned(), key, encoded }))
    }

    fn contents(&self) -> Result<Vec<u8>> {
        match &self.encoded {
            Some(encoded) => {
                BASE64_STANDARD.decode(encoded).map_err(|_| Error::config(format!("{} is not in Base64", self.key)))
            }
            None => std::fs::read(&self.path).map_err(|error| {
                Error::config(format!("cannot read {}: {error}", self.path.display()))
                    .remedy("check the path and its permissions")
            }),
        }
    }
}
