//! A PostgreSQL server on loopback, with SCRAM and TLS, and `psql` as its judge.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::{User, geteuid};
use tempfile::TempDir;

use crate::support::kafka::output;
use crate::support::sandbox::free_address;

pub const PASSWORD: &str = "hush-hush";

/// It has the database `shop`, in whose schema `public` the user `grete` may create tables.
pub struct Database {
    folder: TempDir,
    port: String,
}

impl Database {
    pub fn start() -> Self {
        let folder = TempDir::with_prefix("grete-postgres-").unwrap();
        let database = Self { folder, port: free_address().rsplit(':').next().unwrap().into() };
        if let Some(user) = server_user() {
            nix::unistd::chown(database.folder.path(), Some(user.uid), Some(user.gid)).unwrap();
        }
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -keyout key.pem -out root.pem";
        database.run("openssl".into(), certificate);
        database.run(
            program("initdb"),
            "-D data -U postgres -E UTF8 --no-locale --no-sync --auth-local=trust --auth-host=scram-sha-256",
        );
        let folder = database.folder.path().display();
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = '{folder}'\nfsync = off\n\
             ssl = on\nssl_cert_file = '{folder}/root.pem'\nssl_key_file = '{folder}/key.pem'\n",
            database.port
        );
        fs::write(database.folder.path().join("data/postgresql.conf"), settings).unwrap();
        database.up();
        database.psql("postgres", &format!("CREATE USER grete PASSWORD '{PASSWORD}'; CREATE DATABASE shop;"));
        database.sql("GRANT CREATE ON SCHEMA public TO grete");
        database
    }

    fn command(&self, program: PathBuf, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(line.split_whitespace()).current_dir(self.folder.path());
        if let Some(user) = server_user() {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    fn run(&self, program: PathBuf, line: &str) {
        output(&mut self.command(program, line), b"");
    }

    pub fn up(&self) {
        self.run(program("pg_ctl"), "start -D data -l log");
    }

    /// Ends it without a shutdown checkpoint, as a crash does.
    pub fn crash(&self) {
        self.run(program("pg_ctl"), "stop -D data -m immediate");
    }

    fn psql(&self, database: &str, sql: &str) -> String {
        let mut psql = Command::new(program("psql"));
        psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-U", "postgres", "-p", &self.port, "-d", database, "-h"]);
        psql.arg(self.folder.path()).env("PGTZ", "UTC").env("PGCLIENTENCODING", "UTF8");
        output(&mut psql, sql.as_bytes()).trim_end().to_owned()
    }

    /// Runs statements as the superuser. Rows are lines, with bars between their values.
    pub fn sql(&self, sql: &str) -> String {
        self.psql("shop", sql)
    }

    /// Runs statements as the user `grete`.
    pub fn own(&self, sql: &str) {
        self.sql(&format!("SET ROLE grete; {sql}"));
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self, table: &str) -> String {
        format!("postgresql://grete:{PASSWORD}@{}/shop/{table}", self.address())
    }

    /// The certificate that it shows, which is for `localhost`.
    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("root.pem")
    }
}

impl super::Server for Database {
    fn crash(&self) {
        self.crash();
    }

    fn up(&self) {
        self.up();
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = self.command(program("pg_ctl"), "stop -D data -m immediate").output();
    }
}

/// The server does not run as root.
fn server_user() -> Option<User> {
    geteuid().is_root().then(|| User::from_name("postgres").unwrap().unwrap())
}

/// Debian keeps the server's programs off the path.
fn program(name: &str) -> PathBuf {
    let releases = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let folders = releases.map(|release| release.unwrap().path().join("bin")).filter(|bin| bin.join("initdb").exists());
    folders.max().unwrap_or_default().join(name)
}
