//! SCRAM (RFC 5802). Like Java's client, it takes names and passwords as they are, without SASLprep.

use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use grete_core::{Error, Result};
use ring::rand::{SystemRandom, generate};
use ring::{digest, hmac, pbkdf2};

use super::talk::Talk;

/// Fewer would make the password easy to guess, and Kafka stores at most 16,384.
const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=1 << 20;

pub struct Scram {
    pub account: (String, String),
    /// Whether it uses SHA-512.
    pub is_wide: bool,
    /// Whether the account is a delegation token's.
    pub is_token: bool,
}

impl Scram {
    pub async fn log_in(&self, talk: &mut Talk<'_>) -> Result<()> {
        let nonce =
            generate::<[u8; 24]>(&SystemRandom::new()).map_err(|_| Error::transient("there are no random numbers"))?;
        let (user, nonce) = (self.account.0.replace('=', "=3D").replace(',', "=2C"), BASE64.encode(nonce.expose()));
        let first = format!("n={user},r={nonce}{}", if self.is_token { ",tokenauth=true" } else { "" });
        let challenge = talk.say(format!("n,,{first}")).await?;
        let proof = self.prove(&first, &nonce, &String::from_utf8_lossy(&challenge));
        let (last, expected) = proof.ok_or_else(|| talk.refusal("its SCRAM challenge is not valid"))?;
        match talk.say(last).await?.starts_with(expected.as_bytes()) {
            true => Ok(()),
            false => Err(talk.refusal("it cannot prove that it knows the account")),
        }
    }

    /// Our last message, and the broker's.
    fn prove(&self, first: &str, nonce: &str, challenge: &str) -> Option<(String, String)> {
        let (stretch, mac) = match self.is_wide {
            true => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
            false => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
        };
        let field = |name| challenge.split(',').find_map(|field| field.strip_prefix(name));
        let iterations =
            field("i=")?.parse().ok().filter(|count| ITERATIONS.contains(count)).and_then(NonZeroU32::new)?;
        let last = format!("c=biws,r={}", field("r=").filter(|both| both.starts_with(nonce))?);
        let mut salted = vec![0; mac.digest_algorithm().output_len()];
        pbkdf2::derive(stretch, iterations, &BASE64.decode(field("s=")?).ok()?, self.account.1.as_bytes(), &mut salted);

        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(mac, key), text.as_bytes());
        let (said, own_key) = (format!("{first},{challenge},{last}"), sign(&salted, "Client Key"));
        let signature = sign(digest::digest(mac.digest_algorithm(), own_key.as_ref()).as_ref(), &said);
        let proof = Vec::from_iter(own_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b));
        let expected = BASE64.encode(sign(sign(&salted, "Server Key").as_ref(), &said));
        Some((format!("{last},p={}", BASE64.encode(proof)), format!("v={expected}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_must_repeat_our_nonce_and_be_costly() {
        let scram = Scram { account: ("user".into(), "word".into()), is_wide: false, is_token: false };
        let challenges =
            ["r=abc1,s=c2FsdA==,i=4096", "r=abd1,s=c2FsdA==,i=4096", "r=abc1,s=c2FsdA==,i=1", "r=abc1,i=4096"];
        assert_eq!(
            challenges.map(|challenge| scram.prove("n=user,r=abc", "abc", challenge).is_some()),
            [true, false, false, false]
        );
    }
}
