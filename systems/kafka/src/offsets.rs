//! Looking offsets up, trimming behind them, and showing them to a consumer group.

use std::collections::{BTreeMap, BTreeSet};

use grete_connector::system::{At, Position};
use grete_core::{Error, Result, Split};
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::{DeleteRecordsRequest, ListOffsetsRequest, OffsetCommitRequest};

use crate::cluster::Cluster;
use crate::cluster::metadata::{by_topic, split_of};
use crate::coordinator::Coordinator;
use crate::net::{Connection, check, text};

const NEWEST: i64 = -1;
const OLDEST: i64 = -2;

impl Cluster {
    pub async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>> {
        let timestamp = match at {
            At::Oldest => OLDEST,
            At::Newest => NEWEST,
            At::Time(time) => time.max(0),
        };
        // Brokers refuse a partition that is named twice.
        let distinct: BTreeSet<&Split> = splits.iter().collect();
        self.retrying(async || {
            // The end comes first, so that no record can slip in between a search that finds none and that end.
            let mut found = self.list_offsets(&distinct, timestamp.min(NEWEST)).await?;
            if timestamp > NEWEST {
                found.extend(self.list_offsets(&distinct, timestamp).await?);
            }
            let position =
                |split| found.get(split).cloned().ok_or_else(|| Error::transient(format!("{split} has no offset")));
            splits.iter().map(position).collect()
        })
        .await
    }

    pub async fn list_offsets(&self, splits: &BTreeSet<&Split>, timestamp: i64) -> Result<BTreeMap<Split, Position>> {
        let mut found = BTreeMap::new();
        for (node, led) in self.by_leader(splits.iter().copied()).await? {
            let topics = by_topic(
                &led,
                |(split, _)| split,
                |(split, route)| {
                    ListOffsetsPartition::default()
                        .with_partition_index(split.partition as i32)
                        .with_current_leader_epoch(route.leader.epoch)
                        .with_timestamp(timestamp)
                },
                |(_, route), all| ListOffsetsTopic::default().with_name(route.topic.name.clone()).with_partitions(all),
            );
            let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics);
            for topic in self.call(&self.address_of(node)?, &request).await?.topics {
                let identity = self.topics.get(&topic.name).and_then(|topic| topic.identity());
                for partition in topic.partitions {
                    let split = split_of(&topic.name, partition.partition_index);
                    check(partition.error_code, None, "Describe", format_args!("list the offsets of {split}"))?;
                    if partition.offset >= 0 {
                        found.insert(
                            split,
                            Position { offset: partition.offset, epoch: None, identity: identity.clone() },
                        );
                    }
                }
            }
        }
        Ok(found)
    }

    pub async fn trim(&self, before: &BTreeMap<Split, i64>) -> Result<()> {
        for (node, led) in self.by_leader(before.keys()).await? {
            let topics = by_topic(
                &led,
                |(split, _)| split,
                |(split, _)| {
                    DeleteRecordsPartition::default()
                        .with_partition_index(split.partition as i32)
                        .with_offset(before[split])
                },
                |(_, route), all| {
                    DeleteRecordsTopic::default().with_name(route.topic.name.clone()).with_partitions(all)
                },
            );
            let request =
                DeleteRecordsRequest::default().with_topics(topics).with_timeout_ms(self.settings.timeout_ms());
            for topic in self.call(&self.address_of(node)?, &request).await?.topics {
                for partition in topic.partitions {
                    let split = split_of(&topic.name, partition.partition_index);
                    check(partition.error_code, None, "Delete", format_args!("delete old records of {split}"))?;
                }
            }
        }
        Ok(())
    }

    pub async fn commit_offsets(
        &self,
        coordinator: &Coordinator,
        group: &str,
        offsets: &BTreeMap<Split, i64>,
    ) -> Result<()> {
        let topics = by_topic(
            &Vec::from_iter(offsets),
            |(split, _)| split,
            |(split, offset)| {
                OffsetCommitRequestPartition::default()
                    .with_partition_index(split.partition as i32)
                    .with_committed_offset(**offset)
            },
            |(split, _), all| OffsetCommitRequestTopic::default().with_name(text(&split.stream)).with_partitions(all),
        );
        let request = OffsetCommitRequest::default()
            .with_group_id(text(group))
            .with_generation_id_or_member_epoch(-1)
            .with_topics(topics);
        let commit = async |connection: &mut Connection| {
            let response = connection.call(&request).await?;
            let mut codes =
                response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code);
            codes.try_for_each(|code| check(code, None, "Read", format_args!("set the offsets of group {group}")))
        };
        coordinator.ask(self, commit).await
    }
}
