//! A producer's id and epoch, and its dealings with the transaction coordinator.

pub mod hanging;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use grete_core::{Error, ErrorKind, Result, Split};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest, InitProducerIdRequest,
};

use self::hanging::Ended;
use crate::cluster::Cluster;
use crate::cluster::metadata::{self, by_topic, split_of};
use crate::coordinator::Coordinator;
use crate::net::{Connection, check, text};

/// Later versions of these requests mean the second transaction protocol.
const LAST_PRODUCE_OF_V1: i16 = 11;
const LAST_END_OF_V1: i16 = 3;
const EMPTY_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
/// Markers take some milliseconds. The coordinator is asked that often at first, and after so long with backoff.
const MARKER_POLL: Duration = Duration::from_millis(1);
const MARKERS_OVERDUE: Duration = Duration::from_millis(50);
/// After so long, the reason why a transaction does not end is looked for.
const STUCK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Commit,
    Abort,
}

/// What a coordinator says of an id's last transaction.
struct Described {
    ended: Ended,
    epoch: i16,
    /// Whether markers are being written.
    is_ending: bool,
    is_open: bool,
    topics: Vec<String>,
}

pub struct Producer {
    /// -1 without idempotence.
    pub id: i64,
    pub epoch: i16,
    transactions: Option<Transactions>,
}

struct Transactions {
    id: String,
    timeout: Duration,
    coordinator: Coordinator,
    /// In the second protocol, partitions join a transaction by being written to, and each commit raises the epoch.
    v2: bool,
}

impl Producer {
    pub async fn plain(cluster: &Cluster) -> Result<Self> {
        if !cluster.settings.idempotence {
            return Ok(Self { id: -1, epoch: -1, transactions: None });
        }
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let attempt = async || {
            let response = cluster.call_any(&request).await?;
            check(response.error_code, None, "Write on any topic, or IdempotentWrite", "issue a producer id")?;
            Ok(Self { id: response.producer_id.0, epoch: response.producer_epoch, transactions: None })
        };
        cluster.retrying(attempt).await
    }

    /// Fences the id's earlier holder, and waits until its transaction is over, also in the topics it may have `written`.
    pub async fn take(cluster: &Cluster, id: &str, timeout: Duration, written: &[String]) -> Result<Self> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(id)))
            .with_transaction_timeout_ms(timeout.as_millis().clamp(1, i32::MAX as u128) as i32);
        let began = Instant::now();
        let mut last = None::<Ended>;
        // Whoever overtook one attempt is overtaken by the next.
        let overtaken = |error: Error| {
            if error.kind() == ErrorKind::Fenced { error.with_kind(ErrorKind::Transient) } else { error }
        };
        let exchange = async |connection: &mut Connection| {
            let mut described = describe(connection, id).await?;
            // The coordinator forgets the outcome when it hands the id over, and we may die at that moment. So what
            // hangs is ended first. With all leaders there, the abort that the request may cause skips no marker either.
            if let Some(Described { ended, .. }) = described.take_if(|it| !it.is_ending && !written.is_empty()) {
                ended.mend(cluster, id, &cluster.partitions_of(written).await?).await.map_err(overtaken)?;
                described = describe(connection, id).await?;
            }
            if let Some(described) = described {
                explain_delay(cluster, &described, began).await?;
                let known = last.and_then(|last| last.outcome).filter(|_| !described.is_open);
                last = Some(Ended { outcome: described.ended.outcome.or(known), ..described.ended });
                if described.is_ending && !written.is_empty() {
                    // It could end before the request arrives, and the id be handed over without that wait.
                    return Err(Error::transient(format!("the last transaction of {id} is still ending")));
                }
            }
            let response = connection.call(&request).await?;
            check(response.error_code, None, "Write", format_args!("hand over the transactional id {id}"))
                .map_err(overtaken)?;
            Ok((response, connection.feature("transaction.version") >= 2))
        };
        let coordinator = Coordinator::of_transactions(id);
        let (response, v2) = coordinator.ask(cluster, exchange).await?;
        let transactions = Some(Transactions { id: id.to_owned(), timeout, coordinator, v2 });
        let mut producer = Self { id: response.producer_id.0, epoch: response.producer_epoch, transactions };
        if let Some(last) = last.filter(|_| !written.is_empty()) {
            last.finish(cluster, &mut producer, &cluster.partitions_of(written).await?).await?;
        }
        Ok(producer)
    }

    /// The id's present holder, without fencing it, and how its last transaction ended; if that is over and known.
    async fn stand_in(cluster: &Cluster, id: &str) -> Result<Option<(Self, Outcome)>> {
        let coordinator = Coordinator::of_transactions(id);
        let described =
            coordinator.ask(cluster, async |connection: &mut Connection| describe(connection, id).await).await?;
        let Some(Described { ended, epoch, is_ending: false, .. }) = described else { return Ok(None) };
        // The first protocol leaves the epoch as it is.
        let transactions =
            Some(Transactions { id: id.to_owned(), timeout: EMPTY_TRANSACTION_TIMEOUT, coordinator, v2: false });
        Ok(ended.outcome.map(|outcome| (Self { id: ended.producer_id, epoch, transactions }, outcome)))
    }

    /// Commits a transaction without records, which leaves only its markers.
    pub async fn put_markers(cluster: &Cluster, id: &str, splits: &[Split]) -> Result<()> {
        let mut producer = Self::take(cluster, id, EMPTY_TRANSACTION_TIMEOUT, &[]).await?;
        producer.end_empty_transaction(cluster, splits, Outcome::Commit).await?;
        // Where a coordinator cannot be asked about markers, this waits for them.
        Self::take(cluster, id, EMPTY_TRANSACTION_TIMEOUT, &[]).await.map(drop)
    }

    async fn end_empty_transaction(&mut self, cluster: &Cluster, splits: &[Split], outcome: Outcome) -> Result<()> {
        self.add_partitions(cluster, splits).await?;
        self.end(cluster, outcome).await?;
        self.await_markers(cluster, splits).await.map(drop)
    }

    /// After a transaction's end: waits until the coordinator is done with it, and then refreshes the partitions' leaders
    /// from that broker. Gives whether all went smoothly, or `None` on brokers before Kafka 3.0, which skip no markers.
    pub async fn await_markers(&self, cluster: &Cluster, splits: &[Split]) -> Result<Option<bool>> {
        let Some(Transactions { id, coordinator, .. }) = &self.transactions else { return Ok(None) };
        let request = metadata::request(splits.iter().map(|split| &*split.stream));
        let began = Instant::now();
        let mut attempts = 0;
        let exchange = async |connection: &mut Connection| {
            attempts += 1;
            loop {
                let Some(described) = describe(connection, id).await? else { return Ok(None) };
                if !described.is_ending {
                    cluster.learn(&connection.call(&request).await?)?;
                    return Ok(Some(attempts == 1));
                }
                if began.elapsed() > MARKERS_OVERDUE {
                    explain_delay(cluster, &described, began).await?;
                    return Err(Error::transient(format!(
                        "the markers of {id} are not yet in {}",
                        described.topics.join(", ")
                    )));
                }
                tokio::time::sleep(MARKER_POLL.max(began.elapsed() / 2)).await;
            }
        };
        coordinator.ask(cluster, exchange).await
    }

    pub fn transaction_timeout(&self) -> Option<Duration> {
        self.transactions.as_ref().map(|transactions| transactions.timeout)
    }

    pub fn transactional_id(&self) -> Option<&str> {
        self.transactions.as_ref().map(|transactions| transactions.id.as_str())
    }

    /// Whether a partition must be added to a transaction before it is written to.
    pub fn adds_partitions(&self) -> bool {
        self.transactions.as_ref().is_some_and(|transactions| !transactions.v2)
    }

    pub fn newest_produce_version(&self) -> i16 {
        if self.adds_partitions() { LAST_PRODUCE_OF_V1 } else { i16::MAX }
    }

    pub async fn add_partitions(&self, cluster: &Cluster, splits: &[Split]) -> Result<()> {
        let Some(Transactions { id, coordinator, .. }) = &self.transactions else { return Ok(()) };
        let topics = by_topic(
            splits,
            |split| split,
            |split| split.partition as i32,
            |split, all| AddPartitionsToTxnTopic::default().with_name(text(&split.stream)).with_partitions(all),
        );
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(id))
            .with_v3_and_below_producer_id(self.id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(topics);
        let exchange = async |connection: &mut Connection| {
            let mut outcome = Ok(());
            for topic in connection.call(&request).await?.results_by_topic_v3_and_below {
                for result in topic.results_by_partition.iter().filter(|result| result.partition_error_code != 0) {
                    let split = split_of(&topic.name, result.partition_index);
                    outcome = check(
                        result.partition_error_code,
                        None,
                        "Write",
                        format_args!("write {split} in a transaction"),
                    );
                    // The other partitions only say that they were not attempted.
                    if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::Transient) {
                        return outcome;
                    }
                    if result.partition_error_code == ResponseError::UnknownTopicOrPartition.code() {
                        cluster.by_leader([&split].into_iter()).await?;
                    }
                }
            }
            outcome
        };
        coordinator.ask(cluster, exchange).await
    }

    /// Every batch of the transaction must have been acknowledged.
    pub async fn end(&mut self, cluster: &Cluster, outcome: Outcome) -> Result<()> {
        let Some(Transactions { id, coordinator, v2, .. }) = &self.transactions else { return Ok(()) };
        let request = EndTxnRequest::default()
            .with_transactional_id(text(id))
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(outcome == Outcome::Commit);
        let exchange = async |connection: &mut Connection| {
            let version = connection.version::<EndTxnRequest>(if *v2 { i16::MAX } else { LAST_END_OF_V1 })?;
            let response = connection.call_in(&request, version).await.map_err(|error| match v2 {
                true => error,
                // It may still arrive, and would commit part of the next transaction unless that has a new epoch.
                false => error.with_kind(ErrorKind::Fenced).context("a commit went unanswered"),
            })?;
            check(response.error_code, None, "Write", format_args!("commit the transaction of {id}"))?;
            Ok(response)
        };
        let response = coordinator.ask(cluster, exchange).await?;
        if response.producer_id.0 >= 0 {
            (self.id, self.epoch) = (response.producer_id.0, response.producer_epoch);
        }
        Ok(())
    }
}

/// `None` if the id is new, or the broker cannot say.
async fn describe(connection: &mut Connection, id: &str) -> Result<Option<Described>> {
    if !connection.speaks::<DescribeTransactionsRequest>() {
        return Ok(None);
    }
    let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id)]);
    let mut states = connection.call(&request).await?.transaction_states;
    let Some(state) = states.pop_if(|state| state.error_code != ResponseError::TransactionalIdNotFound.code()) else {
        return Ok(None);
    };
    check(state.error_code, None, "Describe", format_args!("describe the transactional id {id}"))?;
    let (outcome, is_ending) = match state.transaction_state.as_str() {
        "PrepareCommit" => (Some(Outcome::Commit), true),
        "CompleteCommit" => (Some(Outcome::Commit), false),
        "PrepareAbort" | "PrepareEpochFence" => (Some(Outcome::Abort), true),
        "CompleteAbort" => (Some(Outcome::Abort), false),
        _ => (None, false),
    };
    Ok(Some(Described {
        ended: Ended { producer_id: state.producer_id.0, outcome },
        epoch: state.producer_epoch,
        is_ending,
        is_open: state.transaction_state.as_str() == "Ongoing",
        topics: state.topics.iter().map(|topic| topic.topic.to_string()).collect(),
    }))
}

/// A coordinator that cannot write its markers only answers that a transaction is under way.
async fn explain_delay(cluster: &Cluster, described: &Described, began: Instant) -> Result<()> {
    if !described.is_ending || began.elapsed() < STUCK {
        return Ok(());
    }
    cluster.check_replicas(&described.topics.iter().map(String::as_str).collect::<BTreeSet<_>>()).await
}
