//! Runs one task's commands.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use grete_core::{Error, ErrorKind, Result, ResultExt, tell};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::lines::{BLOCK_BYTES, LONGEST_OUTPUT_LINE, Take, read_lines};
use super::settings::{Command, Settings};

const STDERR_LINES_SHOWN: usize = 30;
const LONGEST_STDERR_LINE: u64 = 2000;
/// Holds a command line that has a secret in it, since every user of the host can see arguments.
const SECRET_COMMAND: &str = "GRETE_COMMAND";

pub type Counts = BTreeMap<String, u64>;

/// Hands over a program's input.
pub type Source = Box<dyn FnOnce(Take<'_>) -> Result<()> + Send>;

/// What a task's commands share.
pub struct Shell {
    settings: Arc<Settings>,
    variables: Vec<(String, String)>,
    /// Holds the job's files, if it has any.
    folder: OnceLock<Result<Option<TempDir>>>,
    process_groups: Mutex<Vec<Pid>>,
    counts: Mutex<Counts>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shell {
    pub fn new(settings: Arc<Settings>, variables: Vec<(String, String)>) -> Self {
        Self {
            settings,
            variables,
            folder: OnceLock::new(),
            process_groups: Mutex::default(),
            counts: Mutex::default(),
        }
    }

    pub fn counts(&self) -> Counts {
        lock(&self.counts).clone()
    }

    /// Runs a command to its end. It need not read all its input.
    pub fn run(&self, command: &Command, source: Source, take: Take<'_>) -> Result<()> {
        let title = &command.title;
        let mut child = self.process(command)?.spawn()?;
        let group = Pid::from_raw(child.id().cast_signed());
        lock(&self.process_groups).push(group);
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::transient("the program has no pipes"));
        };
        let separator = command.input_separator.clone();
        std::thread::Builder::new().spawn(move || feed(source, separator.as_deref(), stdin))?;
        let (taken, said) = std::thread::scope(|scope| {
            let said = scope.spawn(|| self.listen(stderr));
            let taken = read_lines(stdout, LONGEST_OUTPUT_LINE, |_, line| {
                let (key, value) = command.output.split(line);
                take(key, value)
            });
            (taken.inspect_err(|_| self.kill()), said.join().unwrap_or_default())
        });
        let status = child.wait();
        lock(&self.process_groups).retain(|other| *other != group);
        let status = taken.and(status.map_err(Error::from)).context(|| title)?;
        if status.success() || status.code().is_some() && !self.settings.exit_matters {
            return Ok(());
        }
        // A signal may have come from outside, as when memory ran out.
        let kind = if status.code().is_some() { ErrorKind::Permanent } else { ErrorKind::Transient };
        Err(Error::new(kind, format!("{title} ended with {status}. Its stderr:\n{said}"))
            .remedy("fix the program, and run the job again"))
    }

    fn process(&self, command: &Command) -> Result<std::process::Command> {
        let mut process = std::process::Command::new("sh");
        // The run's config and secret are Grete's own.
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_private(&name.to_string_lossy())) {
            process.env_remove(name);
        }
        let shipped = &self.settings.shipped;
        if let Some(folder) = self.folder.get_or_init(|| shipped.working_folder()).as_ref().map_err(Error::clone)? {
            let path = std::env::var("PATH").unwrap_or_default();
            process.current_dir(folder).env("PATH", format!("{path}:{}", folder.path().display()));
        }
        // As in Hadoop, a shipped file hides a system's program only as the command itself, and so can still call it.
        let line = command.line.trim_start();
        let is_shipped = line.split_whitespace().next().is_some_and(|word| shipped.has(word));
        let line = if is_shipped { format!("./{line}") } else { line.to_owned() };
        match command.is_secret {
            true => process.args(["-c", &format!("eval \"${SECRET_COMMAND}\"")]).env(SECRET_COMMAND, line),
            false => process.args(["-c", &line]),
        };
        process.envs(self.variables.iter().cloned()).process_group(0);
        process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(process)
    }

    /// Counts what a program reports, passes on whatever else it says, and gives the end of that.
    fn listen(&self, stderr: impl Read) -> String {
        let mut stderr = BufReader::new(stderr);
        let mut line = Vec::new();
        let mut last = VecDeque::new();
        while stderr.by_ref().take(LONGEST_STDERR_LINE).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
            let text = String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end().to_owned();
            let report = text.strip_prefix(&self.settings.reporter_prefix).unwrap_or_default();
            let count = report.strip_prefix("counter:").and_then(|count| count.rsplit_once(','));
            if let Some((name, Ok(amount))) = count.map(|(name, amount)| (name, amount.trim().parse())) {
                let mut counts = lock(&self.counts);
                let sum = counts.entry(name.replacen(',', "/", 1)).or_default();
                *sum = sum.saturating_add(amount);
            } else if !report.starts_with("status:") {
                tell!("{text}");
                last.push_back(text);
                last.drain(..last.len().saturating_sub(STDERR_LINES_SHOWN));
            }
        }
        Vec::from(last).join("\n")
    }

    pub fn kill(&self) {
        // It may have ended already.
        lock(&self.process_groups).iter().for_each(|group| _ = killpg(*group, Signal::SIGKILL));
    }
}

/// It fails only if the program has stopped reading.
fn feed(source: Source, separator: Option<&[u8]>, stdin: ChildStdin) -> Result<()> {
    let mut stdin = BufWriter::with_capacity(BLOCK_BYTES, stdin);
    source(&mut |key, value| {
        separator.iter().try_for_each(|separator| stdin.write_all(key).and_then(|()| stdin.write_all(separator)))?;
        stdin.write_all(value)?;
        Ok(stdin.write_all(b"\n")?)
    })?;
    Ok(stdin.flush()?)
}

fn is_private(variable: &str) -> bool {
    ["SAMZA_", "GRETE_", "HADOOP_TOKEN"].iter().any(|prefix| variable.starts_with(prefix))
}
