//! Where a database is, and how to log in.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use grete_connector::system::Location;
use grete_core::{Config, Error, Result, choices, setting};
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

const FORM: &str = "write postgresql://USER@HOST:PORT/DATABASE/TABLE";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection whose other end has vanished is given up after about so long.
const SILENCE: Duration = Duration::from_secs(20);

setting! {
    /// The server's host.
    HOST: String = ["systems.*.database.host"];
    /// Its port.
    PORT: u16 = ["systems.*.database.port"], default "5432";
    /// The database on it.
    NAME: String = ["systems.*.database.name"];
    /// Who logs in. Unless it is set, `PGUSER` says.
    USER: String = ["systems.*.user"];
    /// Their password. Unless it is set, `PGPASSWORD` says.
    PASSWORD: String = ["systems.*.password"];
    /// Whether to use TLS: by default with every host but this one.
    TLS: Tls = ["systems.*.sslmode"];
    /// A PEM file of the certificates to trust, in place of the host's own.
    ROOTS_FILE: String = ["systems.*.sslrootcert"];
    /// What that file holds, for other hosts.
    ROOTS: String = ["systems.*.sensitive.sslrootcert"];
    /// Whether the reading of a table goes on after a crash although the rows that it had read have changed.
    MIXES_SNAPSHOTS: bool = ["systems.*.mix.snapshots"], default "false";
}

choices! {
    /// Wherever TLS is used, the server's certificate and name are checked.
    enum Tls {
        Disable = "disable",
        Prefer = "prefer",
        Require = "require",
        VerifyCa = "verify-ca",
        VerifyFull = "verify-full",
    }
}

/// No message quotes the URL, which may hold a password.
pub fn locate(text: &str) -> Result<Option<Location>> {
    let text = text.strip_prefix("jdbc:").unwrap_or(text);
    if !text.starts_with("postgresql://") && !text.starts_with("postgres://") {
        return Ok(None);
    }
    let wrong = |problem: &str| Error::config(format!("the PostgreSQL URL {problem}")).remedy(FORM);
    let decoded =
        |part: &str| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| wrong("is not UTF-8"));
    let url = Url::parse(text).map_err(|cause| wrong(&format!("is malformed: {cause}")))?;
    let (database, table) = match Vec::from_iter(url.path().split('/'))[..] {
        ["", database, table] if !database.is_empty() && !table.is_empty() => (decoded(database)?, decoded(table)?),
        _ => return Err(wrong("must name a database and a table")),
    };
    let host = url.host_str().ok_or_else(|| wrong("names no host"))?.trim_matches(['[', ']']);
    let mut settings = vec![
        ("database.host".to_owned(), decoded(host)?),
        ("database.port".to_owned(), url.port().unwrap_or(5432).to_string()),
        ("database.name".to_owned(), database),
    ];
    for (key, part) in [("user", url.username()), ("password", url.password().unwrap_or_default())] {
        if !part.is_empty() {
            settings.push((key.to_owned(), decoded(part)?));
        }
    }
    for (key, value) in url.query_pairs() {
        match &*key {
            "user" | "password" | "sslmode" | "sslrootcert" => settings.push((key.into(), value.into())),
            "ssl" if value == "true" => settings.push(("sslmode".into(), Tls::VerifyFull.to_string())),
            _ => return Err(wrong("may have the parameters user, password, sslmode and sslrootcert, and no other")),
        }
    }
    Ok(Some(Location { settings, stream: table }))
}

pub struct Settings {
    system: String,
    config: Config,
    pub login: tokio_postgres::Config,
    /// For messages.
    pub place: String,
    pub mixes_snapshots: bool,
}

impl Settings {
    pub fn of(system: &str, config: &Config) -> Result<Self> {
        let host = config.get(&HOST.of(system))?.trim().to_owned();
        let port = config.get(&PORT.of(system))?;
        let name = config.get(&NAME.of(system))?;
        let mut config = config.clone();
        for (setting, variable) in [(USER.of(system), "PGUSER"), (PASSWORD.of(system), "PGPASSWORD")] {
            if let (None, Ok(value)) = (config.optional(&setting)?, std::env::var(variable)) {
                config.set(&setting, value);
            }
        }
        let is_here =
            host == "localhost" || host.starts_with('/') || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let has_roots = config.optional(&ROOTS_FILE.of(system))?.is_some();
        let usual = if is_here && !has_roots { Tls::Disable } else { Tls::VerifyFull };
        let mut login = tokio_postgres::Config::new();
        login.host(&host).port(port).dbname(name.trim()).application_name("grete");
        login.ssl_mode(match config.optional(&TLS.of(system))?.unwrap_or(usual) {
            Tls::Disable => SslMode::Disable,
            Tls::Prefer => SslMode::Prefer,
            Tls::Require | Tls::VerifyCa | Tls::VerifyFull => SslMode::Require,
        });
        login.connect_timeout(CONNECT_TIMEOUT).tcp_user_timeout(SILENCE);
        login.keepalives_idle(SILENCE / 2).keepalives_interval(SILENCE / 8);
        if let Some(user) = config.optional(&USER.of(system))? {
            login.user(user.trim());
        }
        if let Some(password) = config.optional(&PASSWORD.of(system))? {
            login.password(password);
        }
        let place = format!("PostgreSQL at {host}:{port}");
        let mixes_snapshots = config.get(&MIXES_SNAPSHOTS.of(system))?;
        Ok(Self { system: system.to_owned(), place, mixes_snapshots, config, login })
    }

    fn roots(&self) -> Result<Option<String>> {
        let given = self.config.optional(&ROOTS.of(&self.system))?;
        let Some(path) = self.config.optional(&ROOTS_FILE.of(&self.system))?.filter(|_| given.is_none()) else {
            return Ok(given);
        };
        let unreadable = |cause| Error::config(format!("cannot read {path}: {cause}")).remedy("check sslrootcert");
        std::fs::read_to_string(path.trim()).map(Some).map_err(unreadable)
    }

    #[expect(deprecated, reason = "ring builds with a C compiler alone")]
    pub fn tls(&self) -> Result<MakeRustlsConnect> {
        let mut trusted = RootCertStore::empty();
        if self.login.get_ssl_mode() != SslMode::Disable {
            trusted.add_parsable_certificates(match self.roots()? {
                Some(pem) => CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(),
                None => rustls_native_certs::load_native_certs().certs,
            });
        }
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(trusted);
        Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
    }

    pub fn remedy(&self) -> String {
        format!("check the URL, and user, password, sslmode and sslrootcert under systems.{}", self.system)
    }

    /// What came from this host's environment and files.
    pub fn for_other_hosts(&self) -> Result<Vec<(String, String)>> {
        let mut settings = Vec::from_iter(self.roots()?.map(|pem| (ROOTS.of(&self.system).key(), pem)));
        for setting in [USER.of(&self.system), PASSWORD.of(&self.system)] {
            settings.extend(self.config.optional(&setting)?.map(|value| (setting.key(), value)));
        }
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(url: &str) -> Result<(Settings, String)> {
        let mut config = Config::default();
        let name = grete_connector::locate(&mut config, url)?;
        assert!(config.iter().all(|(key, value)| !value.contains("p@ss") || config.is_secret(key)));
        Ok((Settings::of(&name.system, &config)?, name.name))
    }

    #[test]
    fn a_url_gives_the_login_and_tls_is_left_out_only_on_this_host() {
        let (far, table) = settings("postgresql://me:p%40ss@db.example/shop/sales.orders").unwrap();
        assert_eq!((far.login.get_password(), &*table), (Some(&b"p@ss"[..]), "sales.orders"));
        assert_eq!(far.login.get_ssl_mode(), SslMode::Require);
        let (near, _) = settings("jdbc:postgresql://127.0.0.1:6543/shop/orders?user=me").unwrap();
        assert_eq!((near.login.get_ssl_mode(), near.login.get_ports()), (SslMode::Disable, &[6543][..]));
    }

    #[test]
    fn a_wrong_url_is_refused_without_its_password() {
        for wrong in ["/shop", "/shop/a/b", "/shop/orders?options=x", ":port/shop/orders"] {
            let error = settings(&format!("postgres://me:hush@db.example{wrong}")).err().unwrap().to_string();
            assert!(error.contains("PostgreSQL URL") && !error.contains("hush"), "{error}");
        }
    }
}
