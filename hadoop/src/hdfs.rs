//! Where a path of HDFS, or of a view over several, really is.

use std::path::Path;

use crate::{Error, Result, Site};

const USUAL_PORT: u16 = 8020;

/// A folder of a file system, and the HDFS that holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// The folder.
    pub at: String,
    /// The HDFS, as `hdfs://AUTHORITY`.
    pub root: String,
    /// The folder's path there.
    pub target: String,
}

impl Mount {
    /// A path as its HDFS knows it, if it lies in this folder.
    pub fn place(&self, path: &str) -> Option<String> {
        let whole = Path::new(&self.target).join(Path::new(path).strip_prefix(&self.at).ok()?);
        Some(whole.components().as_path().to_string_lossy().into_owned())
    }
}

/// The root and the path of an `hdfs:` or `viewfs:` URL. One without an authority has no root.
pub fn split_hdfs_url(url: &str) -> Option<(Option<&str>, &str)> {
    let rest = url.strip_prefix("hdfs:").or(url.strip_prefix("viewfs:"))?;
    let Some(rest) = rest.strip_prefix("//") else { return Some((None, rest)) };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Some((Some(&url[..url.len() - path.len()]).filter(|_| !authority.is_empty()), path))
}

impl Site {
    /// `fs.defaultFS` without a path, if it is HDFS or a view.
    pub fn default_root(&self) -> Option<String> {
        let url = self.get("fs.defaultFS").or_else(|| self.get("fs.default.name"))?;
        let (root, _) = split_hdfs_url(&url)?;
        root.or(url.starts_with("viewfs:").then_some("viewfs://default")).map(String::from)
    }

    /// The mounts of a file system, the deepest first. HDFS itself has one.
    pub fn mounts(&self, root: &str) -> Result<Vec<Mount>> {
        let root = root.trim().trim_end_matches('/');
        let Some(name) = root.strip_prefix("viewfs://") else {
            return Ok(vec![Mount { at: "/".into(), root: root.into(), target: "/".into() }]);
        };
        let table = format!("fs.viewfs.mounttable.{name}.");
        let mount = |(key, url): (String, String)| {
            let at = match key.strip_prefix(&table)? {
                "linkFallback" | "linkMergeSlash" => "/",
                link => link.strip_prefix("link.")?,
            };
            let (root, target) = split_hdfs_url(&url).filter(|_| url.starts_with("hdfs:"))?;
            Some(Mount { at: at.into(), root: root?.into(), target: format!("/{}", target.trim_start_matches('/')) })
        };
        let mut mounts = Vec::from_iter(self.entries().filter_map(mount));
        mounts.sort_by_key(|mount| std::cmp::Reverse(mount.at.len()));
        if mounts.is_empty() {
            return Err(Error::Setup(format!("core-site.xml has no {table}link that leads to an HDFS")));
        }
        Ok(mounts)
    }

    /// The HDFS that holds a path of a file system, and the path there.
    pub fn place(&self, root: &str, path: &str) -> Result<(String, String)> {
        let found = self.mounts(root)?.into_iter().find_map(|mount| Some((mount.root.clone(), mount.place(path)?)));
        found.ok_or_else(|| Error::Setup(format!("{path} lies in no mount of {root}")))
    }

    /// The `host:port` of each NameNode of an HA nameservice. Any other authority has none.
    pub(crate) fn ha_members(&self, authority: &str) -> Vec<String> {
        let members = self.get(&format!("dfs.ha.namenodes.{authority}")).unwrap_or_default();
        let address = |member: &str| self.get(&format!("dfs.namenode.rpc-address.{authority}.{}", member.trim()));
        members.split(',').filter_map(address).map(with_port).collect()
    }

    /// The `host:port` of the only NameNode of a host, or of a nameservice without HA.
    pub(crate) fn name_node(&self, authority: &str) -> String {
        with_port(self.get(&format!("dfs.namenode.rpc-address.{authority}")).unwrap_or_else(|| authority.to_owned()))
    }

    /// The start of a client for the HDFS at `hdfs://AUTHORITY`.
    pub fn hdfs(&self, root: &str) -> hdfs_native::ClientBuilder {
        let authority = authority_of(root);
        let authority =
            if self.ha_members(authority).is_empty() { self.name_node(authority) } else { authority.into() };
        // Hadoop allows spaces in a list and leaves out the usual port, and the library does neither.
        let plain = |(key, value): (String, String)| match &key {
            list if list.starts_with("dfs.ha.namenodes.") => (key, value.split_whitespace().collect()),
            address if address.starts_with("dfs.namenode.rpc-address.") => (key, with_port(value)),
            _ => (key, value),
        };
        let defaults = [
            // The library would notice only a quarter of a minute later that a NameNode is back.
            ("dfs.client.failover.sleep.max.millis", "1000"),
            // A block goes on with the DataNodes that are left if no other can take the place of a dead one.
            ("dfs.client.block.write.replace-datanode-on-failure.best-effort", "true"),
        ]
        .map(|(key, value)| (key.to_owned(), value.to_owned()));
        // The files have been read already, so the library is given a folder that cannot hold any.
        (hdfs_native::ClientBuilder::new().with_url(format!("hdfs://{authority}")).with_config_dir("/dev/null"))
            .with_config(defaults.into_iter().chain(self.entries().map(plain)))
    }
}

pub(crate) fn authority_of(root: &str) -> &str {
    root.trim_start_matches("hdfs://").trim_end_matches('/')
}

fn with_port(address: String) -> String {
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    if has_port { address } else { format!("{address}:{USUAL_PORT}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(entries: &[(&str, &str)]) -> Site {
        entries.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
    }

    #[test]
    fn a_view_leads_to_its_deepest_mount() {
        let site = site(&[
            ("fs.defaultFS", "viewfs:///"),
            ("fs.viewfs.mounttable.default.link./data", "hdfs://a/big"),
            ("fs.viewfs.mounttable.default.link./data2", "hdfs://b:9000"),
        ]);
        let place = |path| site.place(&site.default_root().unwrap(), path).map(|(root, path)| root + &path).ok();
        assert_eq!(place("/data/x"), Some("hdfs://a/big/x".into()));
        assert_eq!(place("/data"), Some("hdfs://a/big".into()));
        assert_eq!(place("/data2/x"), Some("hdfs://b:9000/x".into()));
        assert_eq!(place("/data3"), None);
    }

    #[test]
    fn name_nodes_are_found_as_hadoop_finds_them() {
        let site = site(&[
            ("dfs.ha.namenodes.ha", "nn1, nn2"),
            ("dfs.namenode.rpc-address.ha.nn1", "a:1"),
            ("dfs.namenode.rpc-address.ha.nn2", "b"),
            ("dfs.namenode.rpc-address.lone", "c:3"),
        ]);
        assert_eq!(site.ha_members("ha"), ["a:1", "b:8020"]);
        assert_eq!(["lone", "host", "[::1]"].map(|name| site.name_node(name)), ["c:3", "host:8020", "[::1]:8020"]);
    }
}
