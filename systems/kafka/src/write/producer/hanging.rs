//! Finds and ends transactions that their coordinator has decided without telling all their partitions.
//!
//! A KRaft coordinator takes a partition without a leader for deleted, and skips its marker. The records then stay
//! open, until the producer's next marker gives them the outcome of another transaction. So a producer makes sure of its
//! markers before it writes again, and only its last transaction can hang. The coordinator knows how that one ended.

use std::time::Duration;

use grete_connector::system::HoldupKind;
use grete_core::{Error, ErrorKind, Result, Split};
use kafka_protocol::ResponseError::{ClusterAuthorizationFailed, TopicAuthorizationFailed};
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::ProducerState;
use kafka_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kafka_protocol::messages::{DescribeProducersRequest, ListTransactionsRequest, WriteTxnMarkersRequest};

use super::{Outcome, Producer};
use crate::cluster::Cluster;
use crate::cluster::metadata::{by_topic, split_of};
use crate::net::{check, text};
use crate::retry::Retry;

/// A producer that is alive ends its own transaction well within this time.
const LEFT_TO_ITS_PRODUCER: Duration = Duration::from_secs(2);

/// A producer's last transaction, which is over for its coordinator.
#[derive(Clone, Copy)]
pub struct Ended {
    pub producer_id: i64,
    /// Unknown once the id has been taken again.
    pub outcome: Option<Outcome>,
}

#[derive(Default)]
struct Findings {
    /// The partitions in which a transaction is open.
    open: Vec<(Split, ProducerState)>,
    /// Those that we may not ask about, because that takes the right to read.
    hidden: Vec<Split>,
}

impl Ended {
    /// Asks the partitions' leaders, and so waits until each has one.
    async fn inspect(&self, cluster: &Cluster, splits: &[Split]) -> Result<Findings> {
        let mut findings = open_transactions(cluster, splits).await?;
        findings.open.retain(|(_, state)| state.producer_id.0 == self.producer_id);
        Ok(findings)
    }

    /// Waits for the partitions' leaders, and ends what hangs there, without taking the id.
    pub async fn mend(&self, cluster: &Cluster, id: &str, splits: &[Split]) -> Result<()> {
        let suspects = self.inspect(cluster, splits).await?.open;
        if suspects.is_empty() { Ok(()) } else { mend_suspects(cluster, id, suspects).await }
    }

    /// Returns once it hangs in none of the partitions. `successor` holds its id, and has written nothing since.
    pub async fn finish(&self, cluster: &Cluster, successor: &mut Producer, splits: &[Split]) -> Result<()> {
        let Findings { mut open, hidden } = self.inspect(cluster, splits).await?;
        let is_same_producer = successor.id == self.producer_id;
        if let Some(outcome) = self.outcome.filter(|_| is_same_producer && !hidden.is_empty()) {
            // A second marker does no harm.
            successor.end_empty_transaction(cluster, &hidden, outcome).await?;
        }
        let mut retry = Retry::of(HoldupKind::HangingTransaction);
        while let Some((split, state)) = open.first() {
            if let Some(outcome) = self.outcome
                && !write_markers(cluster, &open, outcome).await?
                && successor.id == self.producer_id
            {
                successor.end_empty_transaction(cluster, &splits_of(&open), outcome).await?;
            }
            tokio::time::sleep(retry.after(self.explain(split, state), &cluster.outages)?).await;
            open = self.inspect(cluster, splits).await?.open;
        }
        Ok(())
    }

    fn explain(&self, split: &Split, state: &ProducerState) -> Error {
        let Split { stream, partition } = split;
        let start = state.current_txn_start_offset;
        let facts = format!("a transaction of producer {} hangs in {split} from offset {start}", self.producer_id);
        let abort =
            format!("`kafka-transactions.sh abort --topic {stream} --partition {partition} --start-offset {start}`");
        Error::transient(facts).remedy(match self.outcome {
            Some(Outcome::Abort) => format!("it was aborted, so end it with {abort}"),
            Some(Outcome::Commit) => {
                "it was committed, so do not abort it; allow the job Alter on the cluster, and it ends it".to_owned()
            }
            None => format!(
                "Kafka no longer knows how it ended. If `kafka-dump-log.sh` shows no COMMIT marker of that producer, as \
                 late as these records, in the job's checkpoint topic, end it with {abort}. Otherwise abort it too, and \
                 then rewind the job to before it with `grete checkpoint`"
            ),
        })
    }
}

/// Writes markers as a coordinator does, which no crash can turn into the other outcome. Gives whether we may.
async fn write_markers(cluster: &Cluster, open: &[(Split, ProducerState)], outcome: Outcome) -> Result<bool> {
    for (split, state) in open {
        tracing::warn!("Kafka has skipped the marker of a transaction in {split}; writing it now: {outcome:?}");
        let topic = WritableTxnMarkerTopic::default().with_name(text(&split.stream));
        let marker = WritableTxnMarker::default()
            .with_producer_id(state.producer_id)
            .with_producer_epoch(state.producer_epoch as i16)
            .with_coordinator_epoch(state.coordinator_epoch.max(0))
            .with_transaction_result(outcome == Outcome::Commit)
            .with_topics(vec![topic.with_partition_indexes(vec![split.partition as i32])]);
        let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
        let attempt = async || {
            cluster.refresh([&*split.stream]).await?;
            let mut connection =
                cluster.connect(&cluster.address_of(cluster.topics.route(split)?.leader.node)?).await?;
            if !connection.speaks::<WriteTxnMarkersRequest>() {
                return Ok(false);
            }
            // It may still arrive, and would end the next transaction unless that has a new epoch.
            let response = connection.call(&request).await.map_err(|error| error.with_kind(ErrorKind::Fenced))?;
            cluster.release(connection);
            let mut results = response.markers.iter().flat_map(|marker| &marker.topics).flat_map(|it| &it.partitions);
            let code = results.next().map_or(0, |result| result.error_code);
            if code == ClusterAuthorizationFailed.code() {
                return Ok(false);
            }
            check(code, None, "Alter", format_args!("end a transaction in {split}")).map(|()| true)
        };
        if !cluster.retrying(attempt).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn open_transactions(cluster: &Cluster, splits: &[Split]) -> Result<Findings> {
    let attempt = async || {
        let mut findings = Findings::default();
        for (node, led) in cluster.by_leader(splits.iter()).await? {
            let topics = by_topic(
                &led,
                |(split, _)| split,
                |(split, _)| split.partition as i32,
                |(split, _), all| TopicRequest::default().with_name(text(&split.stream)).with_partition_indexes(all),
            );
            let request = DescribeProducersRequest::default().with_topics(topics);
            for topic in cluster.call(&cluster.address_of(node)?, &request).await?.topics {
                for partition in topic.partitions {
                    let split = split_of(&topic.name, partition.partition_index);
                    if partition.error_code == TopicAuthorizationFailed.code() {
                        findings.hidden.push(split);
                        continue;
                    }
                    check(partition.error_code, None, "Read", format_args!("describe the producers of {split}"))?;
                    let open =
                        partition.active_producers.into_iter().filter(|state| state.current_txn_start_offset >= 0);
                    findings.open.extend(open.map(|state| (split.clone(), state)));
                }
            }
        }
        Ok(findings)
    };
    cluster.retrying(attempt).await
}

/// Ends what hangs in one partition, and takes no id. So the coordinator keeps the outcome for whoever does that later.
pub async fn mend(cluster: &Cluster, split: &Split) -> Result<()> {
    for suspect in open_transactions(cluster, std::slice::from_ref(split)).await?.open {
        if let Some(id) = transactional_id_of(cluster, suspect.1.producer_id.0).await? {
            mend_suspects(cluster, &id, vec![suspect]).await?;
        }
    }
    Ok(())
}

/// Ends a transaction that has been seen open in some partitions, if it still is though its coordinator is done with it.
async fn mend_suspects(cluster: &Cluster, id: &str, mut suspects: Vec<(Split, ProducerState)>) -> Result<()> {
    let Some((mut producer, outcome)) = Producer::stand_in(cluster, id).await? else { return Ok(()) };
    for pause in [Duration::ZERO, LEFT_TO_ITS_PRODUCER] {
        tokio::time::sleep(pause).await;
        let open = open_transactions(cluster, &splits_of(&suspects)).await?.open;
        suspects.retain(|suspect| open.contains(suspect));
        if suspects.is_empty() {
            return Ok(());
        }
    }
    if !write_markers(cluster, &suspects, outcome).await? {
        producer.end_empty_transaction(cluster, &splits_of(&suspects), outcome).await?;
    }
    Ok(())
}

fn splits_of(open: &[(Split, ProducerState)]) -> Vec<Split> {
    open.iter().map(|(split, _)| split.clone()).collect()
}

async fn transactional_id_of(cluster: &Cluster, producer_id: i64) -> Result<Option<String>> {
    let request = ListTransactionsRequest::default().with_producer_id_filters(vec![producer_id.into()]);
    let brokers = Vec::from_iter(cluster.brokers.borrow().values().cloned());
    for broker in brokers {
        if let Some(found) = cluster.call(&broker, &request).await?.transaction_states.pop() {
            return Ok(Some(found.transactional_id.to_string()));
        }
    }
    Ok(None)
}
