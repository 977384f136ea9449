//! Hadoop's `*-site.xml` files, read by Hadoop's rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use roxmltree::{Document, Node, ParsingOptions};

use crate::{Error, Result};

const FILES: [&str; 4] = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml", "mapred-site.xml"];
const XINCLUDE: &str = "http://www.w3.org/2001/XInclude";
const MAX_SUBSTITUTIONS: usize = 20;
const MAX_INCLUDE_DEPTH: usize = 16;
const PROXY: &str = "yarn.web-proxy.address";
const RM: &str = "yarn.resourcemanager";

/// The settings of a Hadoop installation.
#[derive(Clone, Debug, Default)]
pub struct Site {
    values: BTreeMap<String, String>,
    finals: BTreeSet<String>,
}

impl Site {
    /// The folder of site files that the environment names, if it names one.
    pub fn directory() -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        variable("HADOOP_CONF_DIR").or_else(|| variable("YARN_CONF_DIR")).or_else(|| {
            let home = variable("HADOOP_YARN_HOME").or_else(|| variable("HADOOP_HOME"))?;
            Some(if home.join("conf").is_dir() { home.join("conf") } else { home.join("etc/hadoop") })
        })
    }

    /// Reads the site files of a YARN cluster from [`Site::directory`].
    pub fn for_yarn() -> Result<Self> {
        const REMEDY: &str = "Set HADOOP_CONF_DIR to the folder that holds your cluster's yarn-site.xml";
        match Self::directory() {
            Some(directory) if directory.join("yarn-site.xml").is_file() => Self::load(&directory),
            Some(directory) => Err(Error::Setup(format!("no yarn-site.xml in {}. {REMEDY}", directory.display()))),
            None => Err(Error::Setup(format!("no yarn-site.xml was found. {REMEDY}"))),
        }
    }

    /// Reads whichever site files `directory` holds.
    pub fn load(directory: &Path) -> Result<Self> {
        let mut site = Self::default();
        for path in FILES.map(|file| directory.join(file)).iter().filter(|path| path.exists()) {
            site.read_file(path, 0)?;
        }
        Ok(site)
    }

    /// A setting, trimmed, with its `${key}` and `${env.NAME}` references expanded.
    pub fn get(&self, key: &str) -> Option<String> {
        let mut value = self.values.get(key)?.clone();
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some(end) = value.find("${").and_then(|first| Some(first + value[first..].find('}')?)) else { break };
            let Some(start) = value[..end].rfind("${") else { break };
            let Some(replacement) = self.resolve(&value[start + 2..end]) else { break };
            value.replace_range(start..=end, &replacement);
        }
        Some(value.trim().to_owned())
    }

    /// Every setting, as [`Site::get`] returns it.
    pub fn entries(&self) -> impl Iterator<Item = (String, String)> {
        self.values.keys().filter_map(|key| Some((key.clone(), self.get(key)?)))
    }

    /// The settings that locate the ResourceManager, for a process on a node that has no site files.
    pub fn resource_manager_entries(&self) -> BTreeMap<String, String> {
        let needed =
            ["hostname", "address", "scheduler.address", "ha.enabled", "ha.rm-ids", "principal", "webapp.address"];
        let is_needed = |key: &str| {
            ["hadoop.security.authentication", "hadoop.rpc.protection", PROXY].contains(&key)
                || needed.iter().any(|name| key.starts_with(&format!("{RM}.{name}")))
        };
        self.entries().filter(|(key, _)| is_needed(key)).collect()
    }

    /// Whether the cluster demands Kerberos.
    pub fn is_secure(&self) -> bool {
        self.get("hadoop.security.authentication").is_some_and(|method| !method.eq_ignore_ascii_case("simple"))
    }

    /// The user that this process acts as.
    pub fn user(&self) -> Option<String> {
        let user = hadoop_native::security::user::User::get_user_info(None, self.is_secure());
        user.effective_user.or(user.real_user)
    }

    /// The scheme of the daemons' web servers.
    pub fn web_scheme(&self) -> &'static str {
        if self.get("yarn.http.policy").is_some_and(|policy| policy == "HTTPS_ONLY") { "https" } else { "http" }
    }

    /// The `host:port` of each ResourceManager's web server.
    pub fn web_addresses(&self) -> Result<Vec<String>> {
        match self.web_scheme() {
            "https" => self.resource_managers("webapp.https.address", 8090),
            _ => self.resource_managers("webapp.address", 8088),
        }
    }

    /// The `host:port` of each proxy through which YARN serves applications' pages.
    pub fn proxy_addresses(&self) -> Result<Vec<String>> {
        self.get(PROXY).filter(|own| !own.is_empty()).map_or_else(|| self.web_addresses(), |own| Ok(vec![own]))
    }

    /// Who must be named as the renewer of an application's delegation tokens.
    pub fn token_renewer(&self) -> Result<String> {
        let principal = self.get(&format!("{RM}.principal"));
        let principal = principal.ok_or_else(|| Error::Setup(format!("yarn-site.xml does not set {RM}.principal")))?;
        let addresses = self.resource_managers("address", 8032)?;
        let host = addresses.first().and_then(|address| address.rsplit_once(':')).map_or("", |(host, _)| host);
        Ok(principal.replace("_HOST", &host.to_lowercase()))
    }

    /// The `host:port` of one service of each ResourceManager: `address` or `scheduler.address`.
    pub(crate) fn resource_managers(&self, service: &str, default_port: u16) -> Result<Vec<String>> {
        let address = |suffix: &str| {
            let address = self.get(&format!("{RM}.{service}{suffix}"));
            let address = address.or_else(|| self.get(&format!("{RM}.hostname{suffix}"))).ok_or_else(|| {
                Error::Setup(format!("yarn-site.xml names no ResourceManager. Set {RM}.hostname{suffix} in it"))
            })?;
            Ok(if address.contains(':') { address } else { format!("{address}:{default_port}") })
        };
        if !self.get(&format!("{RM}.ha.enabled")).is_some_and(|enabled| enabled.eq_ignore_ascii_case("true")) {
            // Hadoop's default host is the wildcard address, by which single-node set-ups mean this machine.
            return Ok(vec![address("").unwrap_or_else(|_: Error| format!("127.0.0.1:{default_port}"))]);
        }
        let ids = self.get(&format!("{RM}.ha.rm-ids")).unwrap_or_default();
        let ids: Vec<&str> = ids.split(',').map(str::trim).filter(|id| !id.is_empty()).collect();
        if ids.is_empty() {
            return Err(Error::Setup(format!("yarn-site.xml enables HA but does not set {RM}.ha.rm-ids")));
        }
        ids.iter().map(|id| address(&format!(".{id}"))).collect()
    }

    fn resolve(&self, reference: &str) -> Option<String> {
        let Some(variable) = reference.strip_prefix("env.") else {
            let java_property = match reference {
                "user.name" => std::env::var("USER").ok(),
                "user.home" => std::env::var("HOME").ok(),
                _ => None,
            };
            return java_property.or_else(|| self.values.get(reference).cloned());
        };
        if let Some((name, default)) = variable.split_once(":-") {
            Some(std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned()))
        } else if let Some((name, default)) = variable.split_once('-') {
            Some(std::env::var(name).unwrap_or_else(|_| default.to_owned()))
        } else {
            std::env::var(variable).ok()
        }
    }

    fn read_file(&mut self, path: &Path, depth: usize) -> Result<()> {
        let unreadable =
            |cause: &dyn std::fmt::Display| Error::Setup(format!("cannot read {}: {cause}", path.display()));
        if depth > MAX_INCLUDE_DEPTH {
            return Err(unreadable(&format_args!("includes are nested more than {MAX_INCLUDE_DEPTH} deep")));
        }
        let bytes = std::fs::read(path).map_err(|cause| unreadable(&cause))?;
        let text = String::from_utf8_lossy(&bytes);
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(&text, options).map_err(|cause| unreadable(&cause))?;
        self.read_children(document.root(), path, depth)
    }

    fn read_children(&mut self, parent: Node<'_, '_>, path: &Path, depth: usize) -> Result<()> {
        for node in parent.children() {
            if node.has_tag_name((XINCLUDE, "include")) {
                let href = node.attribute("href").unwrap_or_default();
                let included = path.with_file_name("").join(href.strip_prefix("file:").unwrap_or(href));
                match node.children().find(|child| child.has_tag_name((XINCLUDE, "fallback"))) {
                    Some(fallback) if !included.is_file() => self.read_children(fallback, path, depth)?,
                    _ => self.read_file(&included, depth + 1)?,
                }
            } else if node.has_tag_name("configuration") {
                self.read_children(node, path, depth)?;
            } else if node.has_tag_name("property") {
                self.read_property(node);
            }
        }
        Ok(())
    }

    fn read_property(&mut self, property: Node<'_, '_>) {
        let field = |name: &str| match property.children().rfind(|child| child.has_tag_name(name)) {
            Some(element) => Some(element.children().filter(Node::is_text).filter_map(|text| text.text()).collect()),
            None => property.attribute(name).map(String::from),
        };
        let Some(name) = field("name").map(|name: String| name.trim().to_owned()) else { return };
        if self.finals.contains(&name) {
            return;
        }
        if field("final").is_some_and(|value| value.trim() == "true") {
            self.finals.insert(name.clone());
        }
        if let Some(value) = field("value").filter(|value| !value.is_empty()) {
            self.values.insert(name, value);
        }
    }
}

impl FromIterator<(String, String)> for Site {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(entries: I) -> Self {
        Self { values: entries.into_iter().collect(), finals: BTreeSet::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(files: &[(&str, &str)]) -> Result<Site> {
        let directory = tempfile::tempdir().unwrap();
        for (name, body) in files {
            let text = format!(
                "\u{feff}<?xml version=\"1.0\"?>\r\n<configuration xmlns:xi=\"{XINCLUDE}\">{body}</configuration>"
            );
            std::fs::write(directory.path().join(name), text).unwrap();
        }
        Site::load(directory.path())
    }

    fn site(entries: &[(&str, &str)]) -> Site {
        entries.iter().map(|(key, value)| (key.replace("RM", RM), (*value).to_owned())).collect()
    }

    #[test]
    fn later_values_win_unless_final_or_empty() {
        let core = r#"<property><name> a </name><value>core</value><final>true</final></property>
            <property name="b" value="core"/><property name="c" value="core"/>"#;
        let yarn = r#"<property name="a" value="yarn"/><property><name>c</name><value/></property>
            <property><name>b</name><value>ya<!-- split -->rn</value></property>"#;
        let site = load(&[("core-site.xml", core), ("yarn-site.xml", yarn)]).unwrap();
        assert_eq!(["a", "b", "c"].map(|key| site.get(key).unwrap()), ["core", "yarn", "core"]);
    }

    #[test]
    fn references_expand_and_unknown_ones_stay() {
        let site = site(&[
            ("id", "1"),
            ("host.1", "${env.GRETE_UNSET:-rm}"),
            ("nested", "${host.${id}}:${env.GRETE_UNSET-80}"),
            ("unknown", "${nothing}"),
            ("loop", "${loop}"),
        ]);
        assert_eq!(["nested", "unknown", "loop"].map(|key| site.get(key).unwrap()), ["rm:80", "${nothing}", "${loop}"]);
    }

    #[test]
    fn includes_are_followed_or_fall_back() {
        let yarn = r#"<xi:include href="more.xml"/>
            <xi:include href="absent.xml"><xi:fallback><property name="b" value="2"/></xi:fallback></xi:include>"#;
        let site = load(&[("yarn-site.xml", yarn), ("more.xml", r#"<property name="a" value="1"/>"#)]).unwrap();
        assert_eq!(["a", "b"].map(|key| site.get(key).unwrap()), ["1", "2"]);
    }

    #[test]
    fn broken_files_are_named() {
        for (body, expected) in [
            (r#"<xi:include href="absent.xml"/>"#, "absent.xml"),
            (r#"<xi:include href="yarn-site.xml"/>"#, "nested"),
            ("<property>", "yarn-site.xml"),
        ] {
            let error = load(&[("yarn-site.xml", body)]).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn ha_members_use_their_own_keys_only() {
        let mut entries = vec![
            ("RM.ha.enabled", "TRUE"),
            ("RM.ha.rm-ids", "a, b"),
            ("RM.address", "ignored:1"),
            ("RM.hostname.a", "first"),
        ];
        assert!(site(&entries).resource_managers("address", 8032).unwrap_err().to_string().contains("hostname.b"));
        entries.push(("RM.address.b", "second:9"));
        assert_eq!(site(&entries).resource_managers("address", 8032).unwrap(), ["first:8032", "second:9"]);
    }
}
