//! Runs Grete's programs as a user would, in a folder of their own.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::{NamedTempFile, TempDir};

use super::streams::PATIENCE;

pub const GRETE: &str = env!("CARGO_BIN_EXE_grete");

/// A Cargo example's binary. `cargo test --test e2e` would leave it stale, so it is built here, unless
/// `GRETE_EXAMPLES` names the folder of another build, such as `target/release`.
pub fn example(name: &str) -> PathBuf {
    build("--example", name).join("examples").join(name)
}

/// The binary of another crate in the workspace.
pub fn program(name: &str) -> PathBuf {
    build("--bin", name).join(name)
}

/// Gives the folder that holds the programs.
fn build(kind: &str, name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if let Some(prebuilt) = std::env::var_os("GRETE_EXAMPLES") {
        return prebuilt.into();
    }
    let mut built = BUILT.lock().unwrap();
    if built.insert(name.into()) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--workspace", kind, name]).current_dir(env!("CARGO_MANIFEST_DIR"));
        cargo.args((!cfg!(debug_assertions)).then_some("--release"));
        // Build scripts watch these, and would run again.
        for (variable, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
        {
            cargo.env_remove(variable);
        }
        assert!(cargo.status().unwrap().success());
    }
    Path::new(GRETE).with_file_name("")
}

/// Waits for a condition.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

pub fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

/// A loopback address at which nothing listens.
pub fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// The process may have ended already.
pub fn signal(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
    if signal == Signal::SIGSTOP {
        // Its threads run on until one of them gets a core and takes the signal.
        until("the process has stopped", || {
            let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
            let mut states = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok());
            !states.any(|status| status.contains("State:\tR") || status.contains("State:\tS"))
        });
    }
}

/// A program with a working folder. Command lines are split at whitespace.
pub struct Sandbox {
    program: PathBuf,
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), folder: TempDir::with_prefix("grete-test-").unwrap(), variables: Vec::new() }
    }

    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        self.within(&[], line)
    }

    /// The same, as the last arguments of another command.
    pub fn within(&self, wrapper: &[&str], line: &str) -> Command {
        let mut words = wrapper.iter().map(Path::new).chain([self.program.as_path()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        command.args(line.split_whitespace()).current_dir(self.folder.path()).stdin(Stdio::null());
        for variable in ["HADOOP_CONF_DIR", "YARN_CONF_DIR", "HADOOP_HOME", "HADOOP_YARN_HOME", "RUST_BACKTRACE"] {
            command.env_remove(variable);
        }
        command.env("XDG_STATE_HOME", self.path(".state")).envs(self.variables.iter().cloned());
        command
    }

    pub fn output(&self, line: &str, input: impl AsRef<[u8]>) -> Output {
        let mut stdin = NamedTempFile::new().unwrap();
        stdin.write_all(input.as_ref()).unwrap();
        self.command(line).stdin(stdin.reopen().unwrap()).output().unwrap()
    }

    /// Runs a command that must succeed, and gives its stdout.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.feed(line, "")
    }

    #[track_caller]
    pub fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> String {
        let output = self.output(line, input);
        assert!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Runs a command that must end with this status and say all these things.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, words: &[&str]) {
        let output = self.output(line, "");
        let said = String::from_utf8_lossy(&output.stderr);
        let error = said.rsplit_once("error: ").map_or("", |(_, error)| error);
        assert!(
            output.status.code() == Some(status) && words.iter().all(|word| error.contains(word)),
            "`{line}`: {}: {said}",
            output.status
        );
    }

    /// Starts a command, which is killed when the result is dropped.
    pub fn start(&self, line: &str) -> Running {
        Running::new(self.command(line))
    }

    /// What `status --json` says of a job, or null if it does not run.
    pub fn status(&self, job: &str) -> serde_json::Value {
        serde_json::from_slice(&self.output(&format!("status {job} --json"), "").stdout).unwrap_or_default()
    }
}

/// A process with its stdout and stderr in one file. A failing test shows the end of that.
pub struct Running {
    pub child: Child,
    log: NamedTempFile,
}

impl Running {
    pub fn new(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let append = || File::options().append(true).open(log.path()).unwrap();
        Self { child: command.stdout(append()).stderr(append()).spawn().unwrap(), log }
    }

    pub fn said(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        until("the process ends", || self.has_ended());
        self.child.wait().unwrap()
    }

    /// Ends it as Ctrl-C does, which must go well.
    #[track_caller]
    pub fn interrupt(&mut self) {
        signal(self.child.id(), Signal::SIGINT);
        assert!(self.wait().success());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let said = self.said();
            eprintln!(
                "process {} said: {}",
                self.child.id(),
                &said[said.floor_char_boundary(said.len().saturating_sub(4000))..]
            );
        }
    }
}
