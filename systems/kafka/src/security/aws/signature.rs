//! AWS's Signature Version 4, for a GET whose signature travels among its parameters.

use std::collections::BTreeMap;

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::{digest, hmac};

use super::keys::Keys;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Request<'a> {
    pub service: &'a str,
    pub region: &'a str,
    pub host: &'a str,
    pub path: &'a str,
    pub parameters: &'a [(&'static str, &'a str)],
    pub payload_hash: &'a str,
}

pub fn hash(text: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, text.as_bytes()))
}

impl Request<'_> {
    /// Its parameters, with those that sign it.
    pub fn sign(&self, keys: &Keys, now: Timestamp) -> BTreeMap<&'static str, String> {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope = [&time[..8], self.region, self.service, "aws4_request"];
        let mut parameters = BTreeMap::from([
            ("X-Amz-Algorithm", ALGORITHM.to_owned()),
            ("X-Amz-Credential", format!("{}/{}", keys.id, scope.join("/"))),
            ("X-Amz-Date", time.clone()),
            ("X-Amz-SignedHeaders", "host".to_owned()),
        ]);
        parameters.extend(keys.session.clone().map(|token| ("X-Amz-Security-Token", token)));
        parameters.extend(self.parameters.iter().map(|(name, value)| (*name, (*value).to_owned())));

        let query = parameters.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED)));
        let query = Vec::from_iter(query).join("&");
        let request = format!("GET\n{}\n{query}\nhost:{}\n\nhost\n{}", self.path, self.host, self.payload_hash);
        let statement = format!("{ALGORITHM}\n{time}\n{}\n{}", scope.join("/"), hash(&request));
        let chain = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let key = scope.into_iter().fold(format!("AWS4{}", keys.secret).into_bytes(), chain);
        parameters.insert("X-Amz-Signature", hex::encode(chain(key, &statement)));
        parameters
    }
}
