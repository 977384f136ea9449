//! A run's secret, and the keys that follow from it.
//!
//! Whoever has the secret makes the same key and certificate from it. Both ends of a call show that certificate, and
//! trust no other.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use grete_core::{Error, Result, http_client};
use rcgen::{Certificate, CertificateParams, DnType, KeyPair, PKCS_ED25519};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};

/// The name on the certificate. An AM moves between hosts, so it is none of theirs.
const NAME: &str = "grete";
/// What comes before the 32 bytes of an Ed25519 key in PKCS #8, by RFC 8410.
const PKCS8_HEAD: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// What the client, the AM and the containers of one run share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret(#[serde(with = "hex")] [u8; 32]);

impl Secret {
    /// A new secret.
    pub fn generate() -> Self {
        Self(rand::random())
    }

    /// The run's key and certificate, as any TLS client takes them.
    pub fn pem(&self) -> Result<String> {
        let (key, certificate) = self.identity()?;
        Ok(key.serialize_pem() + &certificate.pem())
    }

    /// The AM's side of TLS.
    pub fn server(&self) -> Result<Arc<ServerConfig>> {
        let (key, certificate) = self.identity()?;
        #[allow(deprecated, reason = "ring builds with a C compiler alone")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut trusted = RootCertStore::empty();
        trusted.add(certificate.der().clone())?;
        let callers = WebPkiClientVerifier::builder_with_provider(trusted.into(), provider.clone()).build()?;
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(callers)
            .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        // Callers keep their connections, so none resumes a session.
        server.send_tls13_tickets = 0;
        Ok(server.into())
    }

    /// A caller's side of TLS.
    pub(crate) fn client(&self) -> Result<reqwest::Client> {
        let pem = self.pem()?;
        Ok(http_client()
            .identity(reqwest::Identity::from_pem(pem.as_bytes())?)
            .tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?)
            .tls_danger_accept_invalid_hostnames(true)
            .https_only(true)
            .build()?)
    }

    /// Encrypts bytes into one word, for a place that anyone can read.
    pub fn seal(&self, mut bytes: Vec<u8>) -> Result<String> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let sealed =
            self.cipher().seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes);
        sealed.map_err(|_| Error::permanent("the text is too long to encrypt"))?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &bytes].concat()))
    }

    /// The bytes that this secret has sealed into the word, if it has.
    pub fn open(&self, word: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64_STANDARD.decode(word).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut()?;
        Some(self.cipher().open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?.to_vec())
    }

    fn identity(&self) -> Result<(KeyPair, Certificate)> {
        let pkcs8 = [PKCS8_HEAD, self.key_for("tls").as_ref()].concat();
        let key = KeyPair::from_pkcs8_der_and_sign_algo(&pkcs8.into(), &PKCS_ED25519)?;
        let mut certificate = CertificateParams::new([NAME.to_owned()])?;
        certificate.distinguished_name.push(DnType::CommonName, NAME);
        let certificate = certificate.self_signed(&key)?;
        Ok((key, certificate))
    }

    fn cipher(&self) -> LessSafeKey {
        let key = UnboundKey::new(&CHACHA20_POLY1305, self.key_for("seal").as_ref());
        LessSafeKey::new(key.expect("both algorithms have keys of 32 bytes"))
    }

    fn key_for(&self, purpose: &str) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), purpose.as_bytes())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_secret_makes_the_same_certificate_and_opens_a_seal() {
        let [secret, other] = [(); 2].map(|()| Secret::generate());
        assert_eq!(secret.pem(), secret.clone().pem());
        assert_ne!(secret.pem(), other.pem());
        let sealed = secret.seal(b"tulip".to_vec()).unwrap();
        assert_eq!(secret.open(&sealed).unwrap(), b"tulip");
        assert_eq!([other.open(&sealed), secret.open(&sealed[4..]), secret.open("")], [None, None, None]);
    }
}
