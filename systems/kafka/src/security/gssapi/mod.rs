//! GSSAPI (RFC 4752): Kerberos, with a ticket cache or a keytab.

mod library;

use std::io::Write;
use std::path::PathBuf;

use grete_core::{Error, Result, setting};

use self::library::{Context, Identity};
use super::Shipped;
use super::jaas::Jaas;
use super::talk::Talk;
use crate::reading::Reading;

/// No security layer, and so no buffer size.
const NO_LAYER: [u8; 4] = [1, 0, 0, 0];

setting! {
    SERVICE: String = ["systems.*.producer.sasl.kerberos.service.name", "systems.*.consumer.sasl.kerberos.service.name"];
    KEYTAB_CONTENTS: String = ["systems.*.secret.keytab"];
}

pub struct Kerberos {
    service: String,
    principal: Option<String>,
    keytab: Option<Shipped>,
    cache: Option<String>,
}

impl Kerberos {
    /// Without a JAAS entry it logs in as the job does to Hadoop.
    pub fn read(read: &mut Reading<'_>, jaas: &Jaas) -> Result<Self> {
        let of_job = |key| read.config.text(key).filter(|_| jaas.0.is_empty()).map(|text| text.trim().to_owned());
        let principal = jaas.get("principal").or(of_job("yarn.kerberos.principal"));
        let is_off = jaas.get("useKeyTab").is_some_and(|value| value.eq_ignore_ascii_case("false"));
        let keytab = jaas.get("keyTab").filter(|_| !is_off).or(of_job("yarn.kerberos.keytab"));
        Ok(Self {
            service: read.optional(&SERVICE)?.or(jaas.get("serviceName")).unwrap_or("kafka".into()),
            keytab: Shipped::new(keytab, &KEYTAB_CONTENTS, read)?,
            cache: jaas.get("ticketCache"),
            principal,
        })
    }

    pub(super) fn keytab(&self) -> Option<&Shipped> {
        self.keytab.as_ref()
    }

    pub async fn log_in(&self, talk: &mut Talk<'_>) -> Result<()> {
        // The library takes only a path. This file is the owner's alone, and goes when the login is over.
        let mut copy = None;
        let mut keytab: Option<PathBuf> = self.keytab.as_ref().map(|keytab| keytab.path.clone());
        if let Some(shipped) = self.keytab.as_ref().filter(|keytab| keytab.encoded.is_some()) {
            let file = copy.insert(tempfile::NamedTempFile::new_in(".")?);
            file.write_all(&shipped.contents()?)?;
            keytab = Some(file.path().to_owned());
        }
        let identity = Identity { principal: self.principal.clone(), keytab, cache: self.cache.clone() };
        let target = format!("{}@{}", self.service.trim(), talk.connection.address().host);
        let failed = |error: Error| {
            let remedy =
                "run kinit or name a keyTab in sasl.jaas.config; check sasl.kerberos.service.name and krb5.conf";
            error.context(format!("cannot log in to {target} with Kerberos")).remedy(remedy)
        };
        let name = target.clone();
        // Only the first step asks the KDC.
        let (mut context, token) =
            tokio::task::spawn_blocking(move || Context::begin(&identity, &name)).await?.map_err(failed)?;
        let mut answer = talk.say(token).await?;
        while !context.is_complete {
            answer = talk.say(context.step(&answer).map_err(failed)?).await?;
        }
        context.unwrap(&answer).map_err(failed)?;
        talk.say(context.wrap(&NO_LAYER).map_err(failed)?).await.map(drop)
    }
}
