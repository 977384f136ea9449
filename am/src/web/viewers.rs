//! Keeps the page and the metrics for those whom `yarn.job.view.acl` names.
//!
//! YARN's proxy says in a cookie whom it has let in. Anyone could send that cookie, so it counts only from the proxy's
//! own hosts, as with Hadoop's AMs.

use std::ffi::CString;
use std::net::{IpAddr, ToSocketAddrs};

use grete_core::{Config, Result};
use grete_hadoop::Site;
use nix::unistd::{Group, User, getgrouplist};

use crate::launch_context::{VIEW_ACL, variable};

const USER_COOKIE: &str = "proxy-user";

pub struct Viewers {
    users: Vec<String>,
    groups: Vec<String>,
    /// Each as `host:port`.
    proxies: Vec<String>,
}

impl Viewers {
    /// `None` if anyone may look.
    pub fn of(config: &Config, site: &Site) -> Result<Option<Self>> {
        let Some(acl) = config.optional(&VIEW_ACL)? else { return Ok(None) };
        Ok(Self::parse(&acl, variable("USER")?, site.proxy_addresses()?))
    }

    /// Hadoop's form is users, a space, and groups, each with commas between.
    fn parse(acl: &str, owner: String, proxies: Vec<String>) -> Option<Self> {
        let (users, groups) = acl.split_once(' ').unwrap_or((acl, ""));
        let names =
            |list: &str| Vec::from_iter(list.split(',').map(str::trim).filter(|it| !it.is_empty()).map(String::from));
        let is_open = users.trim() == "*" || groups.trim() == "*";
        (!is_open).then(|| Self { users: [names(users), vec![owner]].concat(), groups: names(groups), proxies })
    }

    /// It may wait for the name and user directories.
    pub fn admit(&self, peer: IpAddr, cookies: &str) -> bool {
        let mut cookies = cookies.split(';').flat_map(|cookie| url::form_urlencoded::parse(cookie.trim().as_bytes()));
        let Some((_, user)) = cookies.find(|(name, _)| name == USER_COOKIE) else { return false };
        let mut proxies = self.proxies.iter().filter_map(|proxy| proxy.to_socket_addrs().ok()).flatten();
        proxies.any(|proxy| proxy.ip() == peer.to_canonical())
            && (self.users.iter().any(|name| *name == user) || self.has_group_of(&user) == Some(true))
    }

    fn has_group_of(&self, user: &str) -> Option<bool> {
        let own = getgrouplist(&CString::new(user).ok()?, User::from_name(user).ok()??.gid).ok()?;
        Some(self.groups.iter().filter_map(|name| Group::from_name(name).ok()?).any(|group| own.contains(&group.gid)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_and_the_named_users_and_groups_are_admitted_through_the_proxy_only() {
        let viewers = |acl| Viewers::parse(acl, "owner".into(), vec!["127.0.0.1:8088".into()]);
        let admits = |acl, peer: &str, user| {
            viewers(acl).unwrap().admit(peer.parse().unwrap(), &format!("other=1; proxy-user={user}"))
        };
        for (acl, user) in [(" ", "owner"), ("ann,bo@X", "bo%40X"), ("ann staff,root", "root"), (" root", "root")] {
            assert!(admits(acl, "127.0.0.1", user) && !admits(acl, "127.0.0.2", user), "{acl}");
            assert!(!admits(acl, "127.0.0.1", "nobody") && !admits(acl, "127.0.0.1", ""), "{acl}");
        }
        assert!(viewers("*").is_none() && viewers("ann *").is_none());
    }
}
