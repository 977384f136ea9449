//! A producer's id and epoch, and its dealings with the transaction coordinator.

use std::time::Duration;

use grete_core::{ErrorKind, Result, Split};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest};

use crate::cluster::Cluster;
use crate::coordinator::Coordinator;
use crate::metadata::{by_topic, split_of};
use crate::net::{Connection, check, text};

/// Later versions of these requests mean the second transaction protocol.
const LAST_PRODUCE_OF_V1: i16 = 11;
const LAST_END_OF_V1: i16 = 3;
const EMPTY_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Producer {
    /// -1 without idempotence.
    pub id: i64,
    pub epoch: i16,
    transactions: Option<Transactions>,
}

struct Transactions {
    id: String,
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

    /// Fences the id's earlier holder, and waits until its transaction is over.
    pub async fn take(cluster: &Cluster, id: &str, timeout: Duration) -> Result<Self> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(id)))
            .with_transaction_timeout_ms(timeout.as_millis().clamp(1, i32::MAX as u128) as i32);
        let exchange = async |connection: &mut Connection| {
            let response = connection.call(&request).await?;
            // Whoever overtook this request is overtaken by the next.
            check(response.error_code, None, "Write", format_args!("hand over the transactional id {id}")).map_err(
                |error| {
                    if error.kind() == ErrorKind::Fenced { error.with_kind(ErrorKind::Transient) } else { error }
                },
            )?;
            Ok((response, connection.feature("transaction.version") >= 2))
        };
        let coordinator = Coordinator::of_transactions(id);
        let (response, v2) = coordinator.ask(cluster, exchange).await?;
        let transactions = Some(Transactions { id: id.to_owned(), coordinator, v2 });
        Ok(Self { id: response.producer_id.0, epoch: response.producer_epoch, transactions })
    }

    /// Commits a transaction without records, and waits until its markers are in the partitions.
    pub async fn put_markers(cluster: &Cluster, id: &str, splits: &[Split]) -> Result<()> {
        let mut producer = Self::take(cluster, id, EMPTY_TRANSACTION_TIMEOUT).await?;
        producer.add_partitions(cluster, splits).await?;
        producer.commit(cluster).await?;
        Self::take(cluster, id, EMPTY_TRANSACTION_TIMEOUT).await.map(drop)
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
    pub async fn commit(&mut self, cluster: &Cluster) -> Result<()> {
        let Some(Transactions { id, coordinator, v2 }) = &self.transactions else { return Ok(()) };
        let request = EndTxnRequest::default()
            .with_transactional_id(text(id))
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(true);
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
