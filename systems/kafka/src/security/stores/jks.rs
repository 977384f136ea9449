//! Reads Java's own key store format.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use super::Store;

pub const MAGIC: &[u8] = b"\xfe\xed\xfe\xed";
const DIGEST_BYTES: usize = 20;
/// The format mixes these words into its checksum.
const WHITENER: &[u8] = b"Mighty Aphrodite";

fn sha1(parts: &[&[u8]]) -> Vec<u8> {
    digest(&SHA1_FOR_LEGACY_USE_ONLY, &parts.concat()).as_ref().to_vec()
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

/// As in Java, a store's certificates can be read without its password, unchecked. The error is what is wrong.
pub fn read(bytes: &[u8], password: Option<&str>, key_password: Option<&str>) -> Result<Store, &'static str> {
    let (body, checksum) = bytes.split_last_chunk::<DIGEST_BYTES>().ok_or("it is cut short")?;
    if password.is_some_and(|password| sha1(&[&utf16(password), WHITENER, body]) != checksum) {
        return Err("its password is wrong, or it is damaged");
    }
    let (mut store, protected) = Fields(body).entries().ok_or("it is damaged")?;
    if let Some((protected, password)) = protected.zip(key_password) {
        store.key = Some(
            PrivatePkcs8KeyDer::from(unprotect(protected, &utf16(password)).ok_or("its key's password is wrong")?)
                .into(),
        );
    }
    Ok(store)
}

/// The key lies between a salt and a checksum, under a stream of chained digests.
fn unprotect(wrapped: &[u8], password: &[u8]) -> Option<Vec<u8>> {
    let mut outer = Fields(Fields(wrapped).der()?);
    let (_algorithm, protected) = (outer.der()?, outer.der()?);
    let (salt, rest) = protected.split_at_checked(DIGEST_BYTES)?;
    let (hidden, checksum) = rest.split_last_chunk::<DIGEST_BYTES>()?;
    let pad = std::iter::successors(Some(sha1(&[password, salt])), |last| Some(sha1(&[password, last]))).flatten();
    let key = Vec::from_iter(hidden.iter().zip(pad).map(|(byte, pad)| byte ^ pad));
    (sha1(&[password, &key]) == checksum).then_some(key)
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn number(&mut self, bytes: usize) -> Option<usize> {
        Some(self.0.split_off(..bytes)?.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    /// Bytes that follow their length.
    fn sized(&mut self, length_bytes: usize) -> Option<&'a [u8]> {
        let length = self.number(length_bytes)?;
        self.0.split_off(..length)
    }

    /// The contents of a DER element.
    fn der(&mut self) -> Option<&'a [u8]> {
        match self.number(2)? & 0xff {
            short @ ..0x80 => self.0.split_off(..short),
            long => self.sized(long & 0x7f),
        }
    }

    fn certificate(&mut self) -> Option<CertificateDer<'static>> {
        let _kind = self.sized(2)?;
        Some(self.sized(4)?.to_vec().into())
    }

    /// The trusted certificates, and the first key with its chain.
    fn entries(&mut self) -> Option<(Store, Option<&'a [u8]>)> {
        let (mut store, mut key) = (Store::default(), None);
        let (_magic, 2) = (self.number(4)?, self.number(4)?) else { return None };
        for _ in 0..self.number(4)? {
            let (tag, _alias, _date) = (self.number(4)?, self.sized(2)?, self.number(8)?);
            if tag != 1 {
                store.certificates.push(self.certificate()?);
                continue;
            }
            let protected = self.sized(4)?;
            let chain = (0..self.number(4)?).map(|_| self.certificate()).collect::<Option<Vec<_>>>()?;
            store.certificates.extend(chain.first().cloned());
            if key.is_none() {
                (key, store.chain) = (Some(protected), chain);
            }
        }
        Some((store, key))
    }
}
