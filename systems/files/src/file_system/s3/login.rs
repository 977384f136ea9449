//! Where a store is, and the keys for it. Keys are never asked of a metadata service.

use std::collections::HashMap;

use grete_core::config::Setting;
use grete_core::{Config, Error, Result, setting};
use object_store::aws::AwsCredential;

setting! {
    /// The URL of a store other than Amazon's. Unless it is set, `AWS_ENDPOINT_URL` says.
    ENDPOINT: String = ["systems.*.endpoint"];
    /// The buckets' region. Unless it is set, `AWS_REGION` says.
    REGION: String = ["systems.*.region"];
    /// Unless it is set, `AWS_ACCESS_KEY_ID` or `~/.aws/credentials` says.
    KEY_ID: String = ["systems.*.access.key"];
    /// The secret of that key.
    SECRET: String = ["systems.*.secret.key"];
    /// The token of a temporary key.
    TOKEN: String = ["systems.*.session.token"];
}

pub struct Login {
    pub endpoint: Option<String>,
    pub region: String,
    pub credential: std::sync::Arc<AwsCredential>,
    /// All of this, as a config.
    pub settings: Vec<(String, String)>,
}

impl Login {
    pub fn of(system: &str, config: &Config, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let given =
            |setting: &Setting<String>| config.text(&setting.of(system).key()).map(|text| text.trim().to_owned());
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let endpoint = given(&ENDPOINT).or(variable("AWS_ENDPOINT_URL_S3")).or(variable("AWS_ENDPOINT_URL"));
        if endpoint.as_ref().is_some_and(|url| !url.starts_with("https://") && !url.starts_with("http://")) {
            return Err(Error::config(format!("{} must start with https:// or http://", ENDPOINT.of(system).key())));
        }
        let region = given(&REGION).or(variable("AWS_REGION")).or(variable("AWS_DEFAULT_REGION"));
        let region = region.unwrap_or("us-east-1".into());

        let names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
        let credential = |[key_id, secret_key, token]: [Option<String>; 3]| {
            Some(AwsCredential { key_id: key_id?, secret_key: secret_key?, token })
        };
        let in_profile = || {
            let path =
                variable("AWS_SHARED_CREDENTIALS_FILE").or(variable("HOME").map(|home| home + "/.aws/credentials"));
            let mut keys =
                profile(&std::fs::read_to_string(path?).ok()?, &variable("AWS_PROFILE").unwrap_or("default".into()));
            credential(names.map(|name| keys.remove(name)))
        };
        let credential = match [&KEY_ID, &SECRET, &TOKEN].map(given) {
            [None, None, _] => credential(names.map(|name| variable(&name.to_uppercase()))).or_else(in_profile),
            keys => credential(keys),
        };
        let credential = credential.ok_or_else(|| {
            Error::config("there are no keys for S3, and roles of instances are not supported").remedy(format!(
                "set {} and {}, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                KEY_ID.of(system).key(),
                SECRET.of(system).key()
            ))
        })?;

        let values = [
            (&ENDPOINT, endpoint.as_ref()),
            (&REGION, Some(&region)),
            (&KEY_ID, Some(&credential.key_id)),
            (&SECRET, Some(&credential.secret_key)),
            (&TOKEN, credential.token.as_ref()),
        ];
        let settings = values.iter().filter_map(|(setting, value)| Some((setting.of(system).key(), (*value)?.clone())));
        Ok(Self { settings: settings.collect(), endpoint, region, credential: credential.into() })
    }
}

/// One section of a credentials file.
fn profile(file: &str, name: &str) -> HashMap<String, String> {
    let lines = file.lines().map(str::trim).skip_while(|line| *line != format!("[{name}]")).skip(1);
    let pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    pairs.map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_from_the_config_the_environment_or_a_profile_and_nowhere_else() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            "[default]\naws_access_key_id=no\n[lake]\naws_access_key_id = filed\naws_secret_access_key = s\n",
        )
        .unwrap();
        let key = |config: &[(&str, &str)], variables: &[(&str, &str)]| {
            let variable =
                |name: &str| variables.iter().find(|(it, _)| *it == name).map(|(_, value)| (*value).to_owned());
            let login = Login::of("s3", &Config::from_iter(config.iter().copied()), &variable);
            login.map(|login| login.credential.key_id.clone()).unwrap_or_else(|error| error.message().into())
        };
        let filed = [("AWS_SHARED_CREDENTIALS_FILE", file.path().to_str().unwrap()), ("AWS_PROFILE", "lake")];
        let exported = [filed[0], filed[1], ("AWS_ACCESS_KEY_ID", "exported"), ("AWS_SECRET_ACCESS_KEY", "s")];
        assert_eq!(key(&[], &filed), "filed");
        assert_eq!(key(&[], &exported), "exported");
        assert_eq!(key(&[("systems.s3.access.key", "set"), ("systems.s3.secret.key", "s")], &exported), "set");
        assert!(key(&[("systems.s3.access.key", "set")], &exported).contains("no keys"));
        assert!(key(&[], &[]).contains("no keys"));
    }
}
