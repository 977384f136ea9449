//! What a NodeManager needs to start a process.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use hadoop_native::security::user::SerializedFormat;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Credentials, Error, Result, proto};

/// Linux's limit on one `NAME=value` string, with its terminator. Past it a launch fails, with exit status 0.
const MAX_VARIABLE_BYTES: usize = 131_072;

/// The size of an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    /// Memory in MiB.
    pub memory_mb: u64,
    /// Virtual cores.
    pub cores: u32,
}

/// Who shares a NodeManager's cached copy of a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Visibility {
    /// Every user.
    Public = 1,
    /// The user's applications.
    Private = 2,
    /// One application.
    Application = 3,
}

/// A file that the NodeManager fetches before the launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalResource {
    /// Where it is. YARN drops a query string.
    pub url: Url,
    /// Its length, where known.
    pub size: Option<u64>,
    /// Its exact modification time in milliseconds; 0 for `http:` and `https:`.
    pub modified_ms: u64,
    /// Whether to unpack it, by the suffix of its name.
    pub archive: bool,
    /// Who shares the cached copy.
    pub visibility: Visibility,
}

/// A process to start.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// Files to fetch, by the name that each gets in the working directory.
    pub resources: BTreeMap<String, LocalResource>,
    /// Variables. A shell expands the values, and readers of the logs see them; see [`json_for_environment`].
    pub environment: BTreeMap<String, String>,
    /// A shell command.
    pub command: String,
    /// Tokens and secrets, which the process reads with [`inherited_credentials`].
    pub credentials: Credentials,
    /// Who, besides the owner, may view the application and its logs.
    pub view_acl: Option<String>,
    /// Who, besides the owner, may kill it.
    pub modify_acl: Option<String>,
}

/// The credentials that this process was launched with.
pub fn inherited_credentials() -> Result<Credentials> {
    let path = token_file()?;
    Credentials::read_token_file(Path::new(&path)).map_err(|cause| Error::Setup(format!("cannot read {path}: {cause}")))
}

pub(crate) fn token_file() -> Result<String> {
    std::env::var("HADOOP_TOKEN_FILE_LOCATION")
        .map_err(|_| Error::Setup("HADOOP_TOKEN_FILE_LOCATION is not set; YARN did not start this process".into()))
}

/// Rewrites valid JSON so that a launched process finds JSON of equal value in the variable `name`.
///
/// The NodeManager replaces `{{`, `}}` and `<LOG_DIR>`, and then lets a shell expand the text between double quotes.
/// Returns `None` if the result is too long for a variable.
pub fn json_for_environment(name: &str, json: &str) -> Option<String> {
    let mut text = String::with_capacity(json.len());
    let (mut in_string, mut escaped) = (false, false);
    for character in json.chars() {
        if in_string && (matches!(character, '$' | '`' | '{' | '}' | '<') || !(' '..='~').contains(&character)) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                write!(text, "\\\\u{unit:04x}").ok()?;
            }
            continue;
        }
        match character {
            '"' | '\\' => text.push('\\'),
            '}' if text.ends_with('}') => text.push(' '),
            _ => {}
        }
        text.push(character);
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
    }
    fit(name, text)
}

/// Quotes text so that a launched process finds it unchanged in the variable `name`, if it is short enough.
pub fn text_for_environment(name: &str, text: &str) -> Option<String> {
    let mut quoted = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\\' | '$' | '`' => quoted.extend(['\\', character]),
            // An empty pair of quotes hides a marker from the NodeManager.
            '{' | '}' | '<' => quoted.extend([character, '"', '"']),
            _ => quoted.push(character),
        }
    }
    fit(name, quoted)
}

fn fit(name: &str, value: String) -> Option<String> {
    (name.len() + value.len() + 2 <= MAX_VARIABLE_BYTES).then_some(value)
}

/// The part of YARN's diagnostics that a person needs: the tail of `stderr` if there is one, and no stack traces.
pub fn gist_of(diagnostics: &str) -> String {
    const LINES: usize = 12;
    let is_telling = |line: &&str| !line.trim().is_empty() && !line.starts_with("\tat ") && !line.starts_with("\t... ");
    let is_trailer = |line: &&str| line.starts_with("For more detailed output") || line.starts_with(". Failing the");
    let text = diagnostics.rsplit_once(" bytes of stderr :").map_or(diagnostics, |(_, tail)| tail);
    let lines: Vec<&str> = text.lines().filter(is_telling).take_while(|line| !is_trailer(line)).collect();
    lines[lines.len().saturating_sub(LINES)..].join("\n").trim_start_matches("error: ").to_owned()
}

impl From<Resources> for proto::Resource {
    fn from(size: Resources) -> Self {
        Self {
            memory: size.memory_mb.try_into().unwrap_or(i64::MAX),
            virtual_cores: size.cores.try_into().unwrap_or(i32::MAX),
        }
    }
}

impl From<proto::Resource> for Resources {
    fn from(size: proto::Resource) -> Self {
        Self { memory_mb: size.memory.try_into().unwrap_or(0), cores: size.virtual_cores.try_into().unwrap_or(0) }
    }
}

impl From<&LocalResource> for proto::LocalResource {
    fn from(resource: &LocalResource) -> Self {
        let url = &resource.url;
        Self {
            url: proto::Url {
                scheme: url.scheme().to_owned(),
                host: url.host_str().map(String::from),
                port: url.port().map_or(-1, i32::from),
                file: percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().into_owned(),
            },
            size: resource.size.map_or(-1, u64::cast_signed),
            timestamp: resource.modified_ms.cast_signed(),
            kind: if resource.archive { 1 } else { 2 },
            visibility: resource.visibility as i32,
        }
    }
}

impl From<&Launch> for proto::LaunchContext {
    fn from(launch: &Launch) -> Self {
        let resources = launch.resources.iter();
        let environment = launch.environment.iter();
        let acls = [(1, &launch.view_acl), (2, &launch.modify_acl)].into_iter();
        Self {
            resources: resources
                .map(|(key, value)| proto::NamedResource { key: key.clone(), value: value.into() })
                .collect(),
            tokens: launch.credentials.to_bytes(SerializedFormat::Writable),
            environment: environment
                .map(|(key, value)| proto::Variable { key: key.clone(), value: value.clone() })
                .collect(),
            command: vec![launch.command.clone()],
            acls: acls.filter_map(|(access, acl)| Some(proto::Acl { access, acl: acl.clone()? })).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: &str = "\"q\" 'q' $(echo no) ${HOME} `echo no` {{x}} <LOG_DIR> \\ \\\" \n 流处理 🦀 \\";

    fn deliver(sent: &str) -> String {
        assert!(!["{{", "}}", "<L"].iter().any(|marker| sent.contains(marker)), "{sent}");
        let script = format!("export V=\"{sent}\"; printf %s \"$V\"");
        String::from_utf8(std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout).unwrap()
    }

    #[test]
    fn values_survive_the_replacements_and_the_shell() {
        let value = serde_json::json!({ AWKWARD: { "inner": { "key": AWKWARD } } });
        let received = deliver(&json_for_environment("V", &value.to_string()).unwrap());
        assert_eq!(serde_json::from_str::<serde_json::Value>(&received).unwrap(), value);
        assert_eq!(deliver(&text_for_environment("V", AWKWARD).unwrap()), AWKWARD);
    }

    #[test]
    fn the_limit_counts_the_name() {
        assert!(json_for_environment("SAMZA_CONFIG", &"1".repeat(131_058)).is_some());
        assert!(json_for_environment("SAMZA_CONFIG", &"1".repeat(131_059)).is_none());
    }
}
