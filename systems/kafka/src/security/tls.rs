//! Encrypts a connection, checks who the broker is, and shows it who we are.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use grete_core::{Error, Result, ResultExt, setting};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Shipped;
use super::stores::Store;
use crate::net::is_wrong_name;
use crate::reading::Reading;

setting! {
    TRUST_PATH: PathBuf = ["systems.*.producer.ssl.truststore.location", "systems.*.consumer.ssl.truststore.location"];
    TRUST_PASSWORD: String = ["systems.*.producer.ssl.truststore.password", "systems.*.consumer.ssl.truststore.password"];
    TRUST_PEM: String = ["systems.*.producer.ssl.truststore.certificates", "systems.*.consumer.ssl.truststore.certificates"];
    TRUST_TYPE: String = ["systems.*.producer.ssl.truststore.type", "systems.*.consumer.ssl.truststore.type"];
    TRUST_CONTENTS: String = ["systems.*.secret.truststore"];
    KEYS_PATH: PathBuf = ["systems.*.producer.ssl.keystore.location", "systems.*.consumer.ssl.keystore.location"];
    KEYS_PASSWORD: String = ["systems.*.producer.ssl.keystore.password", "systems.*.consumer.ssl.keystore.password"];
    KEYS_TYPE: String = ["systems.*.producer.ssl.keystore.type", "systems.*.consumer.ssl.keystore.type"];
    KEYS_CONTENTS: String = ["systems.*.secret.keystore"];
    KEY_PEM: String = ["systems.*.producer.ssl.keystore.key", "systems.*.consumer.ssl.keystore.key"];
    KEY_PASSWORD: String = ["systems.*.producer.ssl.key.password", "systems.*.consumer.ssl.key.password"];
    CHAIN_PEM: String =
        ["systems.*.producer.ssl.keystore.certificate.chain", "systems.*.consumer.ssl.keystore.certificate.chain"];
    /// If it is empty, a trusted certificate will do for any host.
    IDENTIFICATION: String = [
        "systems.*.producer.ssl.endpoint.identification.algorithm",
        "systems.*.consumer.ssl.endpoint.identification.algorithm"
    ], default "https";
}

/// A store in a file, or in the settings themselves.
#[derive(Clone, PartialEq, Eq)]
struct Source {
    file: Option<Shipped>,
    pem: Option<String>,
    password: Option<String>,
}

impl Source {
    fn open(&self, what: &str, key_password: Option<&str>) -> Result<Option<Store>> {
        let (name, bytes) = match (&self.pem, &self.file) {
            (Some(pem), _) => ("in the settings".into(), pem.clone().into_bytes()),
            (None, Some(file)) => (file.path.display().to_string(), file.contents()?),
            (None, None) => return Ok(None),
        };
        let checked = |store: Store| match key_password {
            _ if store.certificates.is_empty() => Err(Error::config("it has no certificate in PEM, PKCS#12 or JKS")),
            Some(_) if store.key.is_none() => Err(Error::config("it has no private key")),
            _ => Ok(Some(store)),
        };
        let store = Store::read(&bytes, self.password.as_deref(), key_password).and_then(checked);
        store.map_err(|error| {
            error
                .context(format!("cannot use the {what} {name}"))
                .remedy(format!("check the ssl.{what} settings and passwords"))
        })
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Tls {
    trust: Source,
    keys: Source,
    key_password: Option<String>,
    checks_names: bool,
}

impl Tls {
    pub fn read(read: &mut Reading<'_>) -> Result<Self> {
        let _told_by_the_contents = (read.optional(&TRUST_TYPE)?, read.optional(&KEYS_TYPE)?);
        let pair = Vec::from_iter(read.optional(&KEY_PEM)?.into_iter().chain(read.optional(&CHAIN_PEM)?));
        Ok(Self {
            trust: Source {
                file: Shipped::new(read.optional(&TRUST_PATH)?, &TRUST_CONTENTS, read)?,
                pem: read.optional(&TRUST_PEM)?,
                password: read.optional(&TRUST_PASSWORD)?,
            },
            keys: Source {
                file: Shipped::new(read.optional(&KEYS_PATH)?, &KEYS_CONTENTS, read)?,
                pem: (!pair.is_empty()).then(|| pair.join("\n")),
                password: read.optional(&KEYS_PASSWORD)?,
            },
            key_password: read.optional(&KEY_PASSWORD)?,
            checks_names: !read.get(&IDENTIFICATION)?.trim().is_empty(),
        })
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Shipped> {
        self.trust.file.iter().chain(&self.keys.file)
    }

    /// Opening a store is slow by design, so a process does it once.
    pub fn connector(&self) -> Result<Connector> {
        static MADE: Mutex<Vec<(Tls, Arc<ClientConfig>)>> = Mutex::new(Vec::new());
        let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
        let config = match made.iter().find(|(settings, _)| settings == self) {
            Some((_, config)) => config.clone(),
            None => made.push_mut((self.clone(), Arc::new(self.client_config()?))).1.clone(),
        };
        Ok(Connector(config.into()))
    }

    fn client_config(&self) -> Result<ClientConfig> {
        let provider = Arc::new(provider());
        let mut roots = RootCertStore::empty();
        let trusted = self.trust.open("truststore", None)?;
        roots.add_parsable_certificates(
            trusted.map_or_else(|| rustls_native_certs::load_native_certs().certs, |store| store.certificates),
        );
        let inner = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let inner = inner
            .map_err(|_| Error::config("there is no certificate to trust").remedy("set ssl.truststore.location"))?;
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let builder = match self.checks_names {
            true => builder.with_webpki_verifier(inner),
            false => builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyName(inner))),
        };
        let key_password = self.key_password.as_deref().or(self.keys.password.as_deref()).unwrap_or_default();
        let Some(Store { key: Some(key), chain, .. }) = self.keys.open("keystore", Some(key_password))? else {
            return Ok(builder.with_no_client_auth());
        };
        let key = provider
            .key_provider
            .load_private_key(key)
            .map_err(Error::config)
            .context(|| "cannot use the keystore's key")?;
        Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)))))
    }
}

#[expect(deprecated, reason = "the provider with post-quantum key exchange needs more than a C compiler to build")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub struct Connector(TlsConnector);

impl Connector {
    pub async fn connect(&self, host: &str, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        self.0.connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, socket).await
    }
}

/// The name is checked last, so a certificate that fails only there has passed all else.
#[derive(Debug)]
struct AnyName(Arc<WebPkiServerVerifier>);

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        above: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        let verdict = self.0.verify_server_cert(own, above, name, ocsp, now);
        if verdict.as_ref().is_err_and(is_wrong_name) { Ok(ServerCertVerified::assertion()) } else { verdict }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        by: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.0.verify_tls12_signature(message, by, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        by: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.0.verify_tls13_signature(message, by, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
