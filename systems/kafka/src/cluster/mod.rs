//! One thread's view of a cluster: its brokers, and idle connections to them.

pub mod blockage;
pub mod limits;
pub mod metadata;
mod quota;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use grete_connector::system::{Holdup, HoldupKind, Patience};
use grete_core::{Error, Result};

use self::blockage::Blockages;
use self::limits::Limits;
use self::metadata::Topics;
use self::quota::Quota;
use crate::dial::dial;
use crate::net::{Address, Api, Connection};
use crate::retry::{Outages, Retry};
use crate::settings::Settings;

const IDLE_PER_BROKER: usize = 4;
/// How long after a pause a job still counts as throttled.
const THROTTLING_SHOWN: Duration = Duration::from_secs(5);

/// A broker's id.
pub type Node = i32;

pub struct Cluster {
    pub settings: Settings,
    pub outages: Outages,
    pub blockages: Blockages,
    pub topics: Topics,
    pub brokers: RefCell<BTreeMap<Node, Address>>,
    pub controller: Cell<Node>,
    /// Of the topics that were looked up for writing.
    pub limits: RefCell<HashMap<String, Limits>>,
    pub quota: RefCell<Quota>,
    idle: RefCell<HashMap<Address, Vec<Connection>>>,
    /// Which broker is asked what any of them could answer. It moves on after a failure.
    turn: Cell<usize>,
}

impl Cluster {
    pub fn new(settings: Settings, patience: Patience) -> Self {
        Self {
            settings,
            outages: Outages::new(patience),
            blockages: Blockages::default(),
            topics: Topics::default(),
            brokers: RefCell::default(),
            controller: Cell::new(-1),
            limits: RefCell::default(),
            quota: RefCell::default(),
            idle: RefCell::default(),
            turn: Cell::new(0),
        }
    }

    /// Repeats an attempt while it fails with a transient error, and patience lasts.
    pub async fn retrying<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let mut retry = Retry::default();
        loop {
            match attempt().await {
                Ok(result) => return Ok(result),
                Err(error) => tokio::time::sleep(retry.after(error, &self.outages)?).await,
            }
        }
    }

    pub fn trouble(&self) -> Option<Holdup> {
        self.outages.describe().or_else(|| self.blockages.describe()).or_else(|| {
            let kilobytes = self.quota.borrow().rate(THROTTLING_SHOWN, Instant::now())? / 1000.0;
            let client = &self.settings.client_id;
            Some(
                HoldupKind::Throttled
                    .because(format!("a Kafka quota holds the writes of client {client} to about {kilobytes:.1} KB/s")),
            )
        })
    }

    pub fn address_of(&self, node: Node) -> Result<Address> {
        let address = self.brokers.borrow().get(&node).cloned();
        address.ok_or_else(|| Error::transient(format!("Kafka broker {node} is not running")))
    }

    /// A connection for the caller alone, because a broker answers each one's requests in turn.
    pub async fn connect(&self, address: &Address) -> Result<Connection> {
        while let Some(mut connection) = self.idle.borrow_mut().get_mut(address).and_then(Vec::pop) {
            if connection.is_reusable() {
                return Ok(connection);
            }
        }
        dial(address, &self.settings).await
    }

    /// Keeps a connection for the next caller, unless it has failed.
    pub fn release(&self, mut connection: Connection) {
        if !connection.is_reusable() {
            return;
        }
        let mut idle = self.idle.borrow_mut();
        let idle = idle.entry(connection.address().clone()).or_default();
        if idle.len() == IDLE_PER_BROKER {
            idle.remove(0);
        }
        idle.push(connection);
    }

    pub async fn call<R: Api>(&self, address: &Address, request: &R) -> Result<R::Response> {
        let mut connection = self.connect(address).await?;
        let response = connection.call(request).await?;
        self.outages.reached();
        self.release(connection);
        Ok(response)
    }

    /// Asks whichever broker answers, among the configured and the known ones.
    pub async fn call_any<R: Api>(&self, request: &R) -> Result<R::Response> {
        let mut candidates = self.settings.bootstrap.clone();
        candidates
            .extend(self.brokers.borrow().values().filter(|known| !self.settings.bootstrap.contains(known)).cloned());
        let (first, mut tried) = (self.turn.get(), 0);
        loop {
            let response = self.call(&candidates[(first + tried) % candidates.len()], request).await;
            tried += 1;
            if response.is_ok() || tried == candidates.len() {
                return response;
            }
            self.turn.set(first + tried);
        }
    }

    /// A broker that lags behind the others should not be the only one that is ever asked.
    pub fn ask_another(&self) {
        self.turn.update(|turn| turn + 1);
    }
}
