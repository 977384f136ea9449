//! Logs in from a keytab. The Kerberos library does that by itself, again and again, once its variables name one.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use grete_core::{Config, Error, Result, setting};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

setting! {
    KEYTAB: PathBuf = ["yarn.kerberos.keytab"];
    PRINCIPAL: String = ["yarn.kerberos.principal"];
}

const CACHE: &str = "MEMORY:grete";

/// The keys of the config's principal, and of no other that its keytab holds.
pub(crate) fn keytab(config: &Config) -> Result<Option<Vec<u8>>> {
    let Some(path) = config.optional(&KEYTAB)? else { return Ok(None) };
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::config(format!("cannot use the keytab {}: {cause}", path.display())).remedy(format!(
            "check {} and {}",
            KEYTAB.key(),
            PRINCIPAL.key()
        ))
    };
    let (all, principal) = (std::fs::read(&path).map_err(|cause| unusable(&cause))?, config.optional(&PRINCIPAL)?);
    grete_hadoop::keys_of(principal.as_deref().map(str::trim), &all).map(Some).map_err(|cause| unusable(&cause))
}

/// If the config names a keytab, starts this program again as its principal, since a running program cannot safely
/// change its own environment. It returns only if there is nothing to do.
pub fn log_in(config: &Config) -> Result<()> {
    let Some(keytab) = keytab(config)?.filter(|_| std::env::var("KRB5CCNAME").as_deref() != Ok(CACHE)) else {
        return Ok(());
    };
    // A file without a name cannot be left behind.
    let mut file = tempfile::tempfile()?;
    file.write_all(&keytab)?;
    fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
    let mut again = Command::new(std::env::current_exe()?);
    again.args(std::env::args_os().skip(1)).env("KRB5CCNAME", CACHE);
    Err(again.env("KRB5_CLIENT_KTNAME", format!("FILE:/dev/fd/{}", file.as_raw_fd())).exec().into())
}
