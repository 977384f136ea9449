//! DuckDB, which judges files, and an S3 server on loopback, which `curl` judges.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::kafka::output;
use crate::support::sandbox::{Running, Sandbox, free_address, until};

const KEY: &str = "grete-test";
pub const SECRET: &str = "hush-hush-hush";

/// Runs statements in a sandbox's folder. Rows are lines, with bars between their values.
pub fn duckdb(sandbox: &Sandbox, sql: &str) -> String {
    let mut duckdb = Command::new("duckdb");
    duckdb.args(["-init", "/dev/null", "-batch", "-bail", "-list", "-noheader"]).current_dir(sandbox.path(""));
    let script = format!("SET autoinstall_known_extensions = false; SET threads = 1; {sql};");
    output(duckdb.env("TZ", "UTC"), script.as_bytes()).trim_end().to_owned()
}

/// MinIO, with the bucket `lake`.
pub struct Store {
    server: Option<Running>,
    folder: TempDir,
    address: String,
}

impl Store {
    pub fn start() -> Self {
        let mut store =
            Self { server: None, folder: TempDir::with_prefix("grete-s3-").unwrap(), address: free_address() };
        store.up();
        store.call("PUT", "", b"");
        store
    }

    pub fn up(&mut self) {
        let mut minio = Command::new("minio");
        minio.args(["server", "--quiet", "--address", &self.address, "--certs-dir", "certs", "data"]);
        minio.current_dir(self.folder.path()).env("HOME", self.folder.path());
        minio.envs([
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        self.server = Some(Running::new(minio));
        until("the store serves", || self.curl("GET", "").output().unwrap().status.success());
    }

    pub fn crash(&mut self) {
        self.server = None;
    }

    pub fn variables(&self) -> [(&'static str, String); 3] {
        let endpoint = format!("http://{}", self.address);
        [("AWS_ENDPOINT_URL_S3", endpoint), ("AWS_ACCESS_KEY_ID", KEY.into()), ("AWS_SECRET_ACCESS_KEY", SECRET.into())]
    }

    /// The same, as a config.
    pub fn config(&self) -> grete_core::Config {
        let keys = ["systems.s3.endpoint", "systems.s3.access.key", "systems.s3.secret.key"];
        keys.into_iter().zip(self.variables().map(|(_, value)| value)).collect()
    }

    pub fn sandbox(&self, program: &str) -> Sandbox {
        self.variables().iter().fold(Sandbox::new(program), |sandbox, (name, value)| sandbox.with(name, value))
    }

    fn curl(&self, method: &str, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["-fsS", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", &format!("{KEY}:{SECRET}")]);
        curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-X", method]);
        curl.arg(format!("http://{}/{}", self.address, path.replace('=', "%3D").replace('~', "=")));
        curl
    }

    /// Makes a call about the bucket. In its path, `~` stands for the `=` of a parameter.
    pub fn call(&self, method: &str, path: &str, body: &[u8]) -> String {
        output(self.curl(method, &format!("lake{path}")).args(["--data-binary", "@-"]), body)
    }

    /// The first thousand keys below a folder.
    pub fn keys(&self, folder: &str) -> Vec<String> {
        let listing = self.call("GET", &format!("?prefix~{}%2F", folder.replace('/', "%2F")), b"");
        listing.split("<Key>").skip(1).map(|rest| rest.split_once('<').unwrap().0.to_owned()).collect()
    }

    /// Copies those objects below a folder that are new and not hidden.
    pub fn download(&self, folder: &str, into: &Path) {
        for key in self.keys(folder).iter().filter(|key| !key.contains("/.") && !into.join(key).exists()) {
            fs::create_dir_all(into.join(key).parent().unwrap()).unwrap();
            output(self.curl("GET", &format!("lake/{key}")).arg("-o").arg(into.join(key)), b"");
        }
    }
}
