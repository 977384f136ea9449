//! Runs a task's program on threads beside the worker, which must never wait for it.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, TrySendError, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};

use grete_core::{Error, ErrorKind, Result, ResultExt};
use grete_task::Context;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::lines::{Fields, Groups, Packer};
use super::settings::Settings;

/// How many blocks may wait on their way to a program, and from it.
const QUEUE_BLOCKS: usize = 64;
/// How much of a mapper's output is grouped, and combined, at a time.
const GROUP_BYTES: usize = 32 << 20;
const STDERR_LINES_SHOWN: usize = 30;
const LONGEST_STDERR_LINE: u64 = 2000;

thread_local! {
    /// A worker stands for one core, so it runs one program at a time.
    static BUSY: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Mapper,
    /// The mapper of a job without reducers.
    OnlyMapper,
    Reducer,
}

type Counts = BTreeMap<String, u64>;

pub enum Event {
    Block(Vec<u8>),
    Succeeded(Counts),
}

/// Dropping it kills the program.
pub struct Running {
    input: Option<SyncSender<Vec<u8>>>,
    refused: Option<Vec<u8>>,
    events: Receiver<Result<Event>>,
    shell: Arc<Shell>,
}

/// What a task's programs share.
struct Shell {
    variables: Vec<(String, String)>,
    /// Holds the job's files, if it has any.
    folder: Option<TempDir>,
    process_groups: Mutex<Vec<Pid>>,
    counts: Mutex<Counts>,
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Running {
    /// Gives `None` while another of the worker's tasks runs its program.
    pub fn start(role: Role, settings: &Settings, cx: &Context) -> Result<Option<Self>> {
        if BUSY.get() {
            return Ok(None);
        }
        let shell = Arc::new(Shell::new(role, settings, cx)?);
        let ((input, blocks), (tell, events)) = (sync_channel(QUEUE_BLOCKS), sync_channel(QUEUE_BLOCKS));
        let (settings, their_shell) = (settings.clone(), shell.clone());
        std::thread::Builder::new().name("program".into()).spawn(move || {
            let packer = Packer::new(|block| Ok(tell.send(Ok(Event::Block(block)))?));
            let outcome = their_shell.run_role(role, &settings, blocks, packer);
            // The task may be gone.
            let _ = tell.send(outcome.map(|()| Event::Succeeded(lock(&their_shell.counts).clone())));
        })?;
        BUSY.set(true);
        Ok(Some(Self { input: Some(input), refused: None, events, shell }))
    }

    /// Offers the program the next bytes, of which none mean the end. Says whether it took any.
    pub fn feed(&mut self, next: impl FnOnce() -> Result<Vec<u8>>) -> Result<bool> {
        let Some(input) = &self.input else { return Ok(false) };
        let bytes = self.refused.take().map_or_else(next, Ok)?;
        match (!bytes.is_empty()).then(|| input.try_send(bytes)) {
            Some(Ok(())) => return Ok(true),
            Some(Err(TrySendError::Full(bytes))) => self.refused = Some(bytes),
            None | Some(Err(TrySendError::Disconnected(_))) => self.input = None,
        }
        Ok(false)
    }

    pub fn poll(&self) -> Result<Option<Event>> {
        match self.events.try_recv() {
            Ok(event) => event.map(Some),
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::Disconnected) => Err(Error::transient("the program's thread has died")),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        BUSY.set(false);
        self.shell.kill();
    }
}

impl Shell {
    fn new(role: Role, settings: &Settings, cx: &Context) -> Result<Self> {
        let mut variables = settings.variables.clone();
        variables.push(("mapreduce_task_partition".into(), cx.partition().to_string()));
        variables.push(("mapreduce_task_ismap".into(), (role != Role::Reducer).to_string()));
        variables.push(("mapreduce_job_reduces".into(), settings.reducers.to_string()));
        let folder = (!settings.files.is_empty()).then(|| TempDir::with_prefix("grete-")).transpose()?;
        if let Some(folder) = folder.as_ref().map(TempDir::path) {
            for (name, contents) in &settings.files {
                let file = std::fs::File::options().write(true).create_new(true).mode(0o700).open(folder.join(name));
                file.and_then(|mut file| file.write_all(contents)).context(|| format!("cannot write {name}"))?;
            }
            let path = std::env::var("PATH").unwrap_or_default();
            variables.insert(0, ("PATH".into(), format!("{path}:{}", folder.display())));
        }
        Ok(Self { variables, folder, process_groups: Mutex::default(), counts: Mutex::default() })
    }

    fn run_role(
        &self,
        role: Role,
        settings: &Settings,
        input: Receiver<Vec<u8>>,
        mut packer: Packer<impl FnMut(Vec<u8>) -> Result<()>>,
    ) -> Result<()> {
        let feed = move |mut stdin: ChildStdin| input.iter().try_for_each(|bytes| stdin.write_all(&bytes));
        let fields = &settings.map_fields;
        match role {
            Role::Reducer => self.run("reducer", &settings.reducer, feed, |stdout| {
                Fields::tab().read(stdout, |key, value| packer.add(key, value))
            })?,
            Role::OnlyMapper => self.run("mapper", &settings.mapper, feed, |stdout| {
                fields.read(stdout, |key, value| packer.add(key, value))
            })?,
            Role::Mapper => {
                let mut groups = Groups::default();
                self.run("mapper", &settings.mapper, feed, |stdout| {
                    fields.read(stdout, |key, value| {
                        groups.add(key, value);
                        match groups.bytes < GROUP_BYTES {
                            true => Ok(()),
                            false => packer.add_groups(self.combine(settings, std::mem::take(&mut groups))?),
                        }
                    })
                })?;
                packer.add_groups(self.combine(settings, groups)?)?;
            }
        }
        packer.close_block()
    }

    fn combine(&self, settings: &Settings, groups: Groups) -> Result<Groups> {
        let Some(combiner) = settings.combiner.as_ref().filter(|_| groups.bytes > 0) else { return Ok(groups) };
        let (lines, mut combined) = (groups.into_lines(), Groups::default());
        // It reads what a reducer would, and its keys may hold the tabs that the mapper's do.
        let fields = if settings.map_fields.separator == b"\t" { settings.map_fields.clone() } else { Fields::tab() };
        let take = |stdout| {
            fields.read(stdout, |key, value| {
                combined.add(key, value);
                Ok(())
            })
        };
        self.run("combiner", combiner, move |mut stdin| stdin.write_all(&lines), take)?;
        Ok(combined)
    }

    /// Runs a command to its end. It need not read all its input.
    fn run(
        &self,
        role: &str,
        command: &str,
        feed: impl FnOnce(ChildStdin) -> std::io::Result<()> + Send + 'static,
        take: impl FnOnce(ChildStdout) -> Result<()>,
    ) -> Result<()> {
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).envs(self.variables.iter().cloned()).process_group(0);
        self.folder.iter().for_each(|folder| _ = shell.current_dir(folder));
        // The run's config and secret are Grete's own.
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_private(&name.to_string_lossy())) {
            shell.env_remove(name);
        }
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let group = Pid::from_raw(child.id().cast_signed());
        lock(&self.process_groups).push(group);
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::transient("the program has no pipes"));
        };
        std::thread::Builder::new().spawn(move || feed(stdin))?;
        let (taken, said) = std::thread::scope(|scope| {
            let said = scope.spawn(|| self.listen(stderr));
            (take(stdout).inspect_err(|_| self.kill()), said.join().unwrap_or_default())
        });
        let status = child.wait();
        lock(&self.process_groups).retain(|other| *other != group);
        let status = taken.and(status.map_err(Error::from)).context(|| format!("the {role} `{command}`"))?;
        // A signal may have come from outside, as when memory ran out.
        let kind = if status.code().is_some() { ErrorKind::Permanent } else { ErrorKind::Transient };
        let failure = || Error::new(kind, format!("the {role} `{command}` ended with {status}. Its stderr:\n{said}"));
        status.success().then_some(()).ok_or_else(|| failure().remedy("fix the program, and run the job again"))
    }

    /// Counts what a program reports, passes on whatever else it says, and gives the end of that.
    fn listen(&self, stderr: impl Read) -> String {
        let (mut stderr, mut line, mut last) = (BufReader::new(stderr), Vec::new(), VecDeque::new());
        while stderr.by_ref().take(LONGEST_STDERR_LINE).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
            let text = String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end().to_owned();
            let count = text.strip_prefix("reporter:counter:").and_then(|count| count.rsplit_once(','));
            if let Some((name, Ok(amount))) = count.map(|(name, amount)| (name, amount.trim().parse())) {
                let mut counts = lock(&self.counts);
                let sum = counts.entry(name.replacen(',', "/", 1)).or_default();
                *sum = sum.saturating_add(amount);
            } else if !text.starts_with("reporter:status:") {
                eprintln!("{text}");
                last.push_back(text);
                last.drain(..last.len().saturating_sub(STDERR_LINES_SHOWN));
            }
        }
        Vec::from(last).join("\n")
    }

    fn kill(&self) {
        // It may have ended already.
        lock(&self.process_groups).iter().for_each(|group| _ = killpg(*group, Signal::SIGKILL));
    }
}

fn is_private(variable: &str) -> bool {
    ["SAMZA_", "GRETE_", "HADOOP_TOKEN"].iter().any(|prefix| variable.starts_with(prefix))
}
