//! The SQLite file: opening it, running short transactions on it, and noticing other writers' commits.

use std::cell::{Cell, RefCell};
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use grete_connector::system::{Holdup, HoldupKind, Patience};
use grete_core::{Error, ErrorKind};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use tokio::sync::watch;

const FORMAT: i32 = 1;
const BRIEF_WAIT: Duration = Duration::from_secs(10);
const LONGEST_POLL: Duration = Duration::from_millis(100);

/// Counts this process's commits, and wakes its readers at once. Other processes' commits are found by polling.
static COMMITS: LazyLock<watch::Sender<u64>> = LazyLock::new(watch::Sender::default);

/// Why a transaction failed. SQLite's own errors are kept apart, so that a lock can be waited for.
pub enum Failure {
    Sqlite(rusqlite::Error),
    Refused(Error),
}

pub type Attempt<T> = Result<T, Failure>;

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// One thread's connection. No transaction spans an await, so no lock is held while the caller works.
pub struct Database {
    durable: bool,
    path: PathBuf,
    patience: Patience,
    connection: RefCell<Option<Connection>>,
    locked_since: Cell<Option<Instant>>,
}

/// The commits that a reader has seen.
#[derive(Clone, Copy, PartialEq)]
pub struct Seen {
    here: u64,
    elsewhere: i64,
}

impl Database {
    pub fn new(directory: &Path, durable: bool, patience: Patience) -> Self {
        Self {
            durable,
            path: directory.join("log.sqlite"),
            patience,
            connection: RefCell::default(),
            locked_since: Cell::default(),
        }
    }

    /// Reads from a snapshot. A log that does not exist reads as empty, and is not created.
    pub async fn read<T>(&self, work: impl FnMut(&Connection) -> Attempt<T>) -> Result<T, Error> {
        self.run(TransactionBehavior::Deferred, work).await
    }

    /// Writes all or nothing.
    pub async fn write<T>(&self, work: impl FnMut(&Connection) -> Attempt<T>) -> Result<T, Error> {
        let result = self.run(TransactionBehavior::Immediate, work).await?;
        COMMITS.send_modify(|count| *count += 1);
        Ok(result)
    }

    pub fn exists(&self) -> bool {
        self.connection.borrow().is_some() || self.path.exists()
    }

    pub fn trouble(&self) -> Option<Holdup> {
        let waited = self.locked_since.get()?.elapsed().as_secs();
        let facts = format!("another process has kept {} locked for {waited} s", self.path.display());
        (waited > 0).then(|| HoldupKind::Unreachable.because(facts))
    }

    /// To be taken before looking for records.
    pub async fn seen(&self) -> Result<Seen, Error> {
        let here = *COMMITS.borrow();
        Ok(Seen { here, elsewhere: self.data_version().await? })
    }

    /// Waits for a commit that has not been seen.
    pub async fn changed(&self, seen: Seen) -> Result<(), Error> {
        let mut commits = COMMITS.subscribe();
        let mut pause = Duration::from_millis(2);
        while tokio::time::timeout(pause, commits.wait_for(|count| *count != seen.here)).await.is_err()
            && self.data_version().await? == seen.elsewhere
        {
            pause = LONGEST_POLL.min(pause + pause / 2);
        }
        Ok(())
    }

    async fn data_version(&self) -> Result<i64, Error> {
        self.read(|sql| Ok(sql.prepare_cached("PRAGMA data_version")?.query_one([], |row| row.get(0))?)).await
    }

    async fn run<T>(
        &self,
        behavior: TransactionBehavior,
        mut work: impl FnMut(&Connection) -> Attempt<T>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        loop {
            let attempt = self.attempt(behavior, &mut work);
            self.locked_since.set(None);
            match attempt {
                Ok(result) => return Ok(result),
                Err(Failure::Refused(error)) => return Err(error),
                Err(Failure::Sqlite(error)) => {
                    let patient = self.patience == Patience::Endless || began.elapsed() < BRIEF_WAIT;
                    if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || !patient {
                        return Err(self.explain(error));
                    }
                }
            }
            self.locked_since.set(Some(began));
            tokio::time::sleep(LONGEST_POLL.min(began.elapsed() / 8)).await;
        }
    }

    fn attempt<T>(&self, behavior: TransactionBehavior, work: impl FnOnce(&Connection) -> Attempt<T>) -> Attempt<T> {
        if matches!(behavior, TransactionBehavior::Deferred) && !self.exists() {
            let empty = Connection::open_in_memory()?;
            empty.execute_batch(include_str!("schema.sql"))?;
            return work(&empty);
        }
        let mut slot = self.connection.borrow_mut();
        let connection = match &mut *slot {
            Some(connection) => connection,
            None => slot.insert(self.open()?),
        };
        let transaction = connection.transaction_with_behavior(behavior)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    fn open(&self) -> Attempt<Connection> {
        let directory = self.path.parent().unwrap_or(Path::new("."));
        DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(|error| {
            Error::permanent(format!("cannot create {} for the embedded log: {error}", directory.display()))
                .remedy("run in a folder that you may write to, or set systems.embedded.path")
        })?;
        let mut connection = Connection::open(&self.path)?;
        self.keep_private();
        connection.busy_timeout(Duration::ZERO)?;
        connection.set_prepared_statement_cache_capacity(32);
        // Files are published after a commit, so a commit must survive even a power cut.
        connection.pragma_update(None, "synchronous", if self.durable { "FULL" } else { "OFF" })?;
        connection.execute_batch("PRAGMA journal_size_limit = 33554432")?;
        let format = |sql: &Connection| sql.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0));
        if format(&connection)? == 0 {
            connection.execute_batch(
                "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL",
            )?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if format(&transaction)? == 0 {
                transaction.execute_batch(include_str!("schema.sql"))?;
                transaction.pragma_update(None, "user_version", FORMAT)?;
            }
            transaction.commit()?;
        }
        match format(&connection)? {
            FORMAT => Ok(connection),
            other => Err(Error::permanent(format!("the embedded log {} has format {other}", self.path.display()))
                .remedy("use the release of Grete that wrote it, or a newer one")
                .into()),
        }
    }

    /// Makes a new log its owner's, and an old one that anyone can read. SQLite gives new side files the same mode.
    fn keep_private(&self) {
        for path in ["", "-wal", "-shm"].map(|suffix| self.path.with_extension(format!("sqlite{suffix}"))) {
            if path.metadata().is_ok_and(|file| file.len() == 0 || file.permissions().mode() & 0o007 != 0) {
                // Only the owner can, and another user who reads the log has no need to.
                let _ = fs::set_permissions(path, Permissions::from_mode(0o600));
            }
        }
    }

    fn explain(&self, error: rusqlite::Error) -> Error {
        let remedy = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Some("free some space on its disk; nothing that was committed is lost"),
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                Some("restore it from a copy, or delete it to start every job in it afresh")
            }
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
                Some("check the permissions of the file and its folder")
            }
            _ => None,
        };
        let error = Error::transient(format!("the embedded log {}: {error}", self.path.display()));
        match remedy {
            Some(remedy) => error.with_kind(ErrorKind::Permanent).remedy(remedy),
            None => error,
        }
    }
}
