//! Certificates and keys, from PEM, PKCS#12 or JKS. The contents tell which it is.

pub mod jks;

use grete_core::{Error, Result};
use p12_keystore::{KeyStore, Pkcs12Archive, Pkcs12ImportPolicy};
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};

#[derive(Default)]
pub struct Store {
    /// What it trusts, as a trust store.
    pub certificates: Vec<CertificateDer<'static>>,
    pub key: Option<PrivateKeyDer<'static>>,
    /// The key's certificate, and those above it.
    pub chain: Vec<CertificateDer<'static>>,
}

impl Store {
    /// A key is read only if there is a `key_password`, which is empty for one that has none.
    pub fn read(bytes: &[u8], password: Option<&str>, key_password: Option<&str>) -> Result<Self> {
        match bytes {
            _ if bytes.starts_with(jks::MAGIC) => jks::read(bytes, password, key_password).map_err(Error::config),
            [0x30, 0x80..=0xff, ..] => pkcs12(bytes, password.unwrap_or_default()),
            _ => pem(&String::from_utf8_lossy(bytes), key_password),
        }
    }
}

fn pkcs12(bytes: &[u8], password: &str) -> Result<Store> {
    let unreadable = |error| Error::config(format!("its password is wrong, or it is not PKCS#12: {error}"));
    let der = |certificate: &p12_keystore::Certificate| CertificateDer::from(certificate.as_der().to_vec());
    let archive = Pkcs12Archive::from_pkcs12(bytes, password).map_err(unreadable)?;
    let mut store =
        Store { certificates: archive.certs.iter().map(|bag| der(&bag.cert)).collect(), ..Store::default() };
    if !archive.keys.is_empty()
        && let Some((_, pair)) =
            KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Strict).map_err(unreadable)?.private_key_chain()
    {
        store.key = Some(PrivatePkcs8KeyDer::from(pair.key().as_der().to_vec()).into());
        store.chain = pair.certs().iter().map(der).collect();
    }
    Ok(store)
}

fn pem(text: &str, key_password: Option<&str>) -> Result<Store> {
    // A properties file joins the lines of a value.
    let lines = |(index, part): (usize, &str)| match index % 2 {
        0 => part.split_whitespace().map(|line| format!("{line}\n")).collect(),
        _ => format!("-----{part}-----\n"),
    };
    let text: String = text.split("-----").enumerate().map(lines).collect();
    let certificates: Vec<_> =
        CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(Error::config)?;
    let key = match key_password {
        Some(password) if text.contains("ENCRYPTED PRIVATE KEY") => {
            let encrypted =
                PrivatePkcs8KeyDer::from_pem_slice(text.replace("ENCRYPTED ", "").as_bytes()).map_err(Error::config)?;
            let key = EncryptedPrivateKeyInfoRef::try_from(encrypted.secret_pkcs8_der())
                .and_then(|key| key.decrypt(password));
            let key =
                key.map_err(|_| Error::config("its key's password is wrong, or the key is not encrypted with PBES2"))?;
            Some(PrivatePkcs8KeyDer::from(key.as_bytes().to_vec()).into())
        }
        Some(_) => PrivateKeyDer::from_pem_slice(text.as_bytes()).ok(),
        None => None,
    };
    Ok(Store { chain: certificates.clone(), certificates, key })
}
