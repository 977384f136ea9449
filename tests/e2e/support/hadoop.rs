//! The real Hadoop cluster that `tests/run` starts, seen through its stock tools, its web services and its files.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::kafka::output;
use super::sandbox::{GRETE, Running, Sandbox, example, signal, until};

pub const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/grid/hadoop-grid");

/// Runs a command of `hadoop-grid`, whose arguments have no spaces in them.
pub fn grid(line: &str) -> String {
    output(Command::new(SCRIPT).args(line.split_whitespace()), b"")
}

/// A cluster of another shape, or one that is to be harmed. Only tests that run alone may have one.
pub struct OwnGrid;

impl OwnGrid {
    pub fn start(options: &str) -> Self {
        Self::of_release("", options)
    }

    pub fn of_release(version: &str, options: &str) -> Self {
        output(
            Command::new(SCRIPT)
                .args(["up", "--memory-checks"])
                .args(options.split_whitespace())
                .env("HADOOP_VERSION", version),
            b"",
        );
        Self
    }
}

/// The variables that a client needs.
pub fn variables() -> BTreeMap<String, String> {
    let pair =
        |line: &str| line.strip_prefix("export ")?.split_once('=').map(|(name, value)| (name.into(), value.into()));
    grid("env").lines().filter_map(pair).collect()
}

/// The folder with the cluster's settings, logs and nodes.
pub fn root() -> PathBuf {
    Path::new(&variables()["HADOOP_CONF_DIR"]).with_file_name("")
}

pub fn log_count(daemon: &str, words: &str) -> usize {
    std::fs::read_to_string(root().join(format!("logs/{daemon}.log"))).unwrap().matches(words).count()
}

/// Waits for the node's heartbeat after a launch. YARN keeps a container for the next attempt only from then on.
pub fn await_known_to_run(resource_manager: &str, container: &str) {
    let words = format!("{container} Container Transitioned from ACQUIRED to RUNNING");
    until("the ResourceManager knows that the container runs", || log_count(resource_manager, &words) > 0);
}

/// A folder in which a program is a client of the cluster.
pub fn client(program: impl Into<PathBuf>) -> Sandbox {
    variables().iter().fold(Sandbox::new(program), |sandbox, (name, value)| sandbox.with(name, value))
}

/// Follows a job that ends, and kills one of its containers as soon as that has tasks.
pub fn submit_and_kill_a_container(sandbox: &Sandbox, submission: &str, name: &str) {
    let (variables, mut status) = (variables(), Value::Null);
    let command = |line: &str| {
        let mut command = sandbox.command(line);
        command.envs(&variables);
        command
    };
    let mut job = Running::new(command(submission));
    until("a container has tasks", || {
        assert!(!job.has_ended());
        let said = command(&format!("status {name} --json")).output().unwrap().stdout;
        status = serde_json::from_slice(&said).unwrap_or_default();
        status["containers"][0]["tasks"][0].is_string()
    });
    signal(
        pid(status["run"].as_str().unwrap(), status["containers"][0]["allocation"].as_str().unwrap()),
        Signal::SIGKILL,
    );
    until("the kill is noticed", || job.said().contains("SIGKILL"));
    assert!(!command(&format!("status {name} --check")).output().unwrap().status.success());
    assert!(job.wait().success());
}

/// The package of a Cargo example, or of `grete` itself.
pub fn package(name: &str) -> PathBuf {
    static PACKAGES: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let make = || {
        // Without its symbols, the nodes unpack it in half the time.
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        output(
            Command::new("strip")
                .arg(if name == "grete" { GRETE.into() } else { example(name) })
                .arg("-o")
                .arg(&program),
            b"",
        );
        let package = program.with_extension("tar.gz");
        output(Command::new(GRETE).args(["package", "--binary"]).arg(program).arg("--output").arg(&package), b"");
        package
    };
    PACKAGES.lock().unwrap().entry(name.into()).or_insert_with(make).clone()
}

pub fn fetch(url: &str) -> String {
    output(Command::new("curl").args(["--silent", "--show-error", "--fail", "--location", "--noproxy", "*", url]), b"")
}

/// Asks the active ResourceManager's web service.
pub fn rest(path: &str) -> Value {
    let port = if grid("active").trim() == "rm2" { 18088 } else { 8088 };
    serde_json::from_str(&fetch(&format!("http://127.0.0.1:{port}/ws/v1/cluster/{path}"))).unwrap()
}

/// The applications of that name that have not ended.
pub fn unfinished(name: &str) -> Vec<Value> {
    let all = rest("apps?states=NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING");
    all["apps"]["app"].as_array().into_iter().flatten().filter(|app| app["name"] == name).cloned().collect()
}

/// The files under a folder, at any depth.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .flat_map(|entry| {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) { files(&entry.path()) } else { vec![entry.path()] }
        })
        .collect()
}

/// A path under each node's folder, where it exists.
pub fn on_nodes(path: &str) -> Vec<PathBuf> {
    root().read_dir().unwrap().map(|node| node.unwrap().path().join(path)).filter(|path| path.exists()).collect()
}

/// The process of a container that runs.
pub fn pid(application: &str, container: &str) -> u32 {
    let file = on_nodes(&format!("local/nmPrivate/{application}/{container}/{container}.pid")).remove(0);
    std::fs::read_to_string(file).unwrap().trim().parse().unwrap()
}

pub fn is_alive(pid: u32) -> bool {
    std::fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}

/// Serves a folder over HTTP for as long as the tests run, and gives its URL.
pub fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let request: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = request.first().and_then(|line| line.split(' ').nth(1)?.strip_prefix('/'));
            let file = path.and_then(|path| std::fs::read(folder.join(path)).ok());
            let (status, body) = file.map_or(("404 Not Found", Vec::new()), |file| ("200 OK", file));
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            // A client that only looks hangs up early.
            let _ = client.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    url
}
