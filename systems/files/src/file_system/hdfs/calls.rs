//! Makes calls to HDFS on a runtime of their own, and waits out its outages.

use std::any::Any;
use std::io;
use std::sync::{LazyLock, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use grete_connector::system::{Holdup, HoldupKind, Patience};
use hdfs_native::HdfsError;
use tokio::runtime::{Builder, Runtime};

use crate::file_system::BROKEN_OFF;

/// How long a person is kept waiting.
const BRIEF: Duration = Duration::from_secs(15);
/// A call that takes longer is an outage.
const SILENCE: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// An outage is over once no call has met it for so long.
const OUTAGE_LINGERS: Duration = Duration::from_secs(5);

pub static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("hdfs").enable_all().build());

/// What a call of this process last ran into, and when.
static OUTAGE: Mutex<Option<(Instant, String)>> = Mutex::new(None);

pub fn trouble() -> Option<Holdup> {
    let outage = OUTAGE.lock().unwrap_or_else(PoisonError::into_inner);
    let (_, facts) = outage.as_ref().filter(|(met, _)| met.elapsed() < OUTAGE_LINGERS)?;
    Some(HoldupKind::Unreachable.because(facts))
}

/// What a call does, which decides whether it may be made again.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Twice is as good as once.
    Repeatable,
    /// It creates or renames.
    Once,
    /// It writes to DataNodes, through a writer that a failure ends.
    Writes,
}

type Answer = Box<dyn Any + Send>;
type Call = BoxFuture<'static, hdfs_native::Result<Answer>>;

/// Waits for calls on behalf of one file system.
#[derive(Clone)]
pub struct Caller {
    pub root: String,
    pub patience: Patience,
}

impl Caller {
    /// Blocks until a call succeeds, fails for a reason other than an outage, or cannot be made again.
    pub fn call<T: Send + 'static, F: Future<Output = hdfs_native::Result<T>> + Send + 'static>(
        &self,
        effect: Effect,
        mut call: impl FnMut() -> F,
    ) -> io::Result<T> {
        let answer = self.persist(effect, &mut || Box::pin(call().map_ok(|value| Box::new(value) as Answer)))?;
        Ok(*answer.downcast().expect("a call gives what it is declared to"))
    }

    /// Without type parameters, this and the runtime's task are compiled once instead of for each call.
    fn persist(&self, effect: Effect, call: &mut dyn FnMut() -> Call) -> io::Result<Answer> {
        let began = Instant::now();
        loop {
            let error = match self.wait(call(), began)? {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let may_repeat = effect == Effect::Repeatable || effect == Effect::Once && is_refusal_for_now(&error);
            let explained = self.explain(&error);
            let ends_a_command = self.patience == Patience::Brief && effect == Effect::Once && !may_repeat;
            if !is_outage(&error, effect) || ends_a_command || self.gives_up(began) {
                return Err(explained);
            }
            self.note_outage(&explained.to_string());
            std::thread::sleep(began.elapsed().clamp(LONGEST_PAUSE / 5, LONGEST_PAUSE));
            if !may_repeat {
                return Err(io::Error::new(BROKEN_OFF, explained.to_string()));
            }
        }
    }

    /// Whether what began at this time has been waited for long enough.
    pub fn gives_up(&self, began: Instant) -> bool {
        self.patience == Patience::Brief && began.elapsed() > BRIEF
    }

    fn wait(&self, call: Call, began: Instant) -> io::Result<hdfs_native::Result<Answer>> {
        let (answer, answered) = mpsc::channel();
        let running = RUNTIME.as_ref().map_err(io::Error::other)?.spawn(async move { drop(answer.send(call.await)) });
        loop {
            match answered.recv_timeout(SILENCE) {
                Ok(answer) => return Ok(answer),
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("the HDFS client has crashed"));
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
            }
            let facts = format!("HDFS at {} does not answer", self.root);
            if self.gives_up(began) {
                running.abort();
                return Err(io::Error::new(io::ErrorKind::TimedOut, facts));
            }
            self.note_outage(&facts);
        }
    }

    fn note_outage(&self, facts: &str) {
        if trouble().is_none() {
            tracing::warn!("waiting for {facts}");
        }
        *OUTAGE.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), format!("waiting for {facts}")));
    }

    fn explain(&self, error: &HdfsError) -> io::Error {
        use io::ErrorKind::*;
        let (kind, message) = match error {
            HdfsError::FileNotFound(message) => (NotFound, message.clone()),
            HdfsError::AlreadyExists(message) => (AlreadyExists, message.clone()),
            HdfsError::PermissionDenied(message) => (PermissionDenied, message.clone()),
            HdfsError::RPCError(class, message) => {
                let kinds = [
                    ("QuotaExceededException", QuotaExceeded),
                    ("NotDirectoryException", NotADirectory),
                    ("FileNotFoundException", NotFound),
                    ("FileAlreadyExistsException", AlreadyExists),
                    ("AccessControlException", PermissionDenied),
                ];
                (
                    kinds.iter().find(|(ending, _)| class.ends_with(ending)).map_or(Other, |(_, kind)| *kind),
                    message.clone(),
                )
            }
            other => (Other, other.to_string()),
        };
        // A Java stack trace may follow.
        io::Error::new(kind, format!("HDFS at {}: {}", self.root, message.lines().next().unwrap_or_default()))
    }
}

fn is_of_class(error: &HdfsError, endings: &[&str]) -> bool {
    matches!(error, HdfsError::RPCError(class, _) | HdfsError::FatalRPCError(class, _) if endings.iter().any(|ending| class.ends_with(ending)))
}

/// Whether the call has done nothing, and may succeed later.
fn is_refusal_for_now(error: &HdfsError) -> bool {
    matches!(error, HdfsError::IOError(cause) if cause.kind() == io::ErrorKind::ConnectionRefused)
        || is_of_class(error, &["SafeModeException", "RetriableException", "StandbyException"])
}

fn is_outage(error: &HdfsError, effect: Effect) -> bool {
    // A NameNode that finds no DataNodes for a block throws a plain IOException.
    let is_failed_write = matches!(error, HdfsError::OperationFailed(_))
        || is_of_class(error, &["java.io.IOException", "NotReplicatedYetException"]);
    matches!(error, HdfsError::IOError(_) | HdfsError::DataTransferError(_) | HdfsError::ErasureCodingError(_))
        || is_refusal_for_now(error)
        || effect == Effect::Writes && is_failed_write
}

/// An error of our own client of the NameNode, as the library would have given it.
pub fn as_the_library_would(error: grete_hadoop::Error) -> HdfsError {
    match error {
        grete_hadoop::Error::Refused { class, message } => HdfsError::RPCError(class, message),
        grete_hadoop::Error::Unreachable { .. } => io::Error::other(error).into(),
        other => HdfsError::InvalidArgument(other.to_string()),
    }
}
