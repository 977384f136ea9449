//! Connections that wait out a database's outages.

use std::cell::{Cell, RefCell};
use std::error::Error as _;
use std::io;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use grete_connector::system::{Holdup, HoldupKind, Patience};
use grete_core::{Config, Error, ErrorKind, Result};
use tokio::task::JoinHandle;
use tokio_postgres::Client;

use crate::settings::Settings;

/// How long a person is kept waiting.
const BRIEF: Duration = Duration::from_secs(10);
/// A call that takes longer holds the job up.
const SLOW: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Values mean the same on every server.
const SESSION: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET extra_float_digits = 3; \
                       SET client_min_messages = error";
/// The classes and codes of errors that pass: connections, conflicts, resources, shutdowns, standbys and locks.
const PASSING: [&str; 8] = ["08", "40", "53", "57", "58", "25006", "25P03", "55P03"];
/// Those that a row causes: its values, constraints, views' checks, limits of size, and what triggers raise.
const OF_A_ROW: [&str; 5] = ["22", "23", "44", "54000", "P0001"];

pub struct Database {
    pub settings: Settings,
    patience: Patience,
    calls: RefCell<Vec<Weak<Call>>>,
}

/// A call that is under way.
struct Call {
    began: Instant,
    obstacle: Cell<Option<Error>>,
}

impl Database {
    pub fn new(system: &str, config: &Config, patience: Patience) -> Result<Rc<Self>> {
        Ok(Rc::new(Self { settings: Settings::of(system, config)?, patience, calls: RefCell::default() }))
    }

    pub fn trouble(&self) -> Option<Holdup> {
        self.calls.borrow().iter().filter_map(Weak::upgrade).find_map(|call| {
            let obstacle = call.obstacle.take();
            call.obstacle.set(obstacle.clone());
            let cause = match &obstacle {
                Some(error) => error.message(),
                None if call.began.elapsed() > SLOW => "it does not answer, or the table is locked",
                None => return None,
            };
            let facts =
                format!("waiting for {} for {} s: {cause}", self.settings.place, call.began.elapsed().as_secs());
            let error = Error::transient(facts).remedy("bring the database back; the job then goes on by itself");
            Some(Holdup { kind: HoldupKind::Unreachable, error })
        })
    }
}

pub struct Connection {
    database: Rc<Database>,
    /// What `pg_stat_activity` calls it.
    name: String,
    open: Option<Open>,
}

struct Open {
    client: Client,
    driver: JoinHandle<()>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Connection {
    pub fn new(database: &Rc<Database>) -> Self {
        Self::named(database, "grete".into())
    }

    pub fn named(database: &Rc<Database>, name: String) -> Self {
        Self { database: database.clone(), name, open: None }
    }

    /// Does some work once. After an error, the connection is closed, which ends its transaction.
    pub async fn attempt<T>(&mut self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let open = match self.open.take().filter(|open| !open.client.is_closed()) {
            Some(open) => open,
            None => self.connect().await?,
        };
        let value = work(&open.client).await?;
        self.open = Some(open);
        Ok(value)
    }

    /// Does some work again and again while the database is away.
    pub async fn persist<T>(&mut self, mut work: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        let database = self.database.clone();
        let place = &database.settings.place;
        let call = Rc::new(Call { began: Instant::now(), obstacle: Cell::new(None) });
        database.calls.borrow_mut().retain(|call| call.strong_count() > 0);
        database.calls.borrow_mut().push(Rc::downgrade(&call));
        if database.patience == Patience::Brief {
            let silent = |_| Err(Error::transient("it does not answer"));
            return tokio::time::timeout(BRIEF, self.attempt(work)).await.unwrap_or_else(silent).map_err(|error| {
                let is_away = matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Transient);
                if is_away { error.context(place).remedy(database.settings.remedy()) } else { error }
            });
        }
        loop {
            match self.attempt(async |client| work(client).await).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    if call.obstacle.replace(Some(error.clone())).is_none() {
                        tracing::warn!("waiting for {place}: {}", error.message());
                    }
                    tokio::time::sleep(call.began.elapsed().clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
                }
                done => return done,
            }
        }
    }

    async fn connect(&self) -> Result<Open> {
        let settings = &self.database.settings;
        let mut login = settings.login.clone();
        let refused = |error| match explain(error) {
            error if error.kind() == ErrorKind::Unavailable => error,
            error => error.with_kind(ErrorKind::Config).context(&settings.place).remedy(settings.remedy()),
        };
        let (client, connection) =
            login.application_name(&self.name).connect(settings.tls()?).await.map_err(refused)?;
        // Its failure reaches every call.
        let open = Open { client, driver: tokio::spawn(async move { drop(connection.await) }) };
        open.client.batch_execute(SESSION).await.map_err(explain)?;
        Ok(open)
    }
}

fn has_code(error: &tokio_postgres::Error, codes: &[&str]) -> bool {
    error.code().is_some_and(|code| codes.iter().any(|start| code.code().starts_with(start)))
}

/// Why the server refuses a row, if that is what the error is.
pub fn fault_of_row(error: &tokio_postgres::Error) -> Option<String> {
    let refusal = error.as_db_error().filter(|_| has_code(error, &OF_A_ROW))?;
    Some(refusal.detail().map_or(refusal.message().to_owned(), |detail| format!("{}: {detail}", refusal.message())))
}

/// An error that is [unavailable](ErrorKind::Unavailable) if it passes, and else permanent.
pub fn explain(error: tokio_postgres::Error) -> Error {
    // TLS reports a certificate that it does not trust as invalid data.
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    let is_broken = error.is_closed() || cause.is_some_and(|cause| cause.kind() != io::ErrorKind::InvalidData);
    let kind = if is_broken || has_code(&error, &PASSING) { ErrorKind::Unavailable } else { ErrorKind::Permanent };
    match error.as_db_error() {
        Some(refusal) => Error::new(kind, refusal.message()),
        None => Error::from(error).with_kind(kind),
    }
}
