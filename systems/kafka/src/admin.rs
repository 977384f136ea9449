//! Creating, checking and deleting topics.

use std::collections::HashMap;

use grete_connector::refusals;
use grete_connector::system::{DELETIONS_KEPT, Purpose, StreamSpec};
use grete_core::{Error, Result};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest};

use crate::cluster::Cluster;
use crate::metadata;
use crate::net::{check, text};

const TOPIC_RESOURCE: i8 = 2;
/// The smallest default of `max.message.bytes` in any release.
const USUAL_BATCH_LIMIT: usize = 1_000_012;
/// The largest record in a job's own topics.
const OWN_BATCH_LIMIT: i64 = 8 << 20;
/// Kafka 4.0 refuses records from the future unless told otherwise. Before 3.6 these settings are unknown.
const TIMESTAMP_LIMITS: [&str; 2] = ["message.timestamp.before.max.ms", "message.timestamp.after.max.ms"];

/// The settings that a topic cannot serve its purpose without.
fn needed_settings(purpose: Purpose) -> &'static [(&'static str, &'static str)] {
    match purpose {
        Purpose::Data => &[],
        Purpose::Table | Purpose::Changelog => &[("cleanup.policy", "compact")],
        Purpose::Repartition => &[
            ("cleanup.policy", "delete"),
            ("retention.ms", "-1"),
            ("retention.bytes", "-1"),
            ("message.timestamp.type", "CreateTime"),
        ],
    }
}

fn all_settings(purpose: Purpose, replicas: i16, limit_timestamps: bool) -> Vec<(&'static str, String)> {
    // The newest segment is neither compacted nor deleted, so a smaller one is less to read again.
    let segment_bytes = match purpose {
        Purpose::Data => return Vec::from_iter((replicas >= 3).then(|| ("min.insync.replicas", "2".to_owned()))),
        Purpose::Table => OWN_BATCH_LIMIT,
        Purpose::Changelog | Purpose::Repartition => 64 << 20,
    };
    let mut numbers = vec![
        ("segment.bytes", segment_bytes),
        ("max.message.bytes", OWN_BATCH_LIMIT),
        ("delete.retention.ms", DELETIONS_KEPT.as_millis() as i64),
        ("min.insync.replicas", if replicas >= 3 { 2 } else { 1 }),
    ];
    numbers.extend(TIMESTAMP_LIMITS.iter().filter(|_| limit_timestamps).map(|name| (*name, i64::MAX)));
    let words = needed_settings(purpose).iter().chain(&[("unclean.leader.election.enable", "false")]);
    (words.map(|(name, value)| (*name, (*value).to_owned())))
        .chain(numbers.into_iter().map(|(name, value)| (name, value.to_string())))
        .collect()
}

impl Cluster {
    pub async fn create(&self, specs: &[StreamSpec]) -> Result<()> {
        specs.iter().try_for_each(|spec| refusals::check_topic_name(&spec.name))?;
        let names = || specs.iter().map(|spec| spec.name.as_str());
        let (mut limit_timestamps, mut created) = (true, false);
        self.retrying(async || {
            self.refresh(names()).await?;
            // Asking for a topic that exists would need the right to create it.
            let missing = specs.iter().filter(|spec| self.topics.get(&spec.name).is_none());
            let topics: Vec<_> = missing.map(|spec| self.creatable(spec, limit_timestamps)).collect();
            if topics.is_empty() {
                return Ok(());
            }
            created = true;
            let request =
                CreateTopicsRequest::default().with_topics(topics).with_timeout_ms(self.settings.timeout_ms());
            for topic in self.call(&self.address_of(self.controller.get())?, &request).await?.topics {
                match ResponseError::try_from_code(topic.error_code) {
                    // Another client was quicker; or, with ZooKeeper, its namesake is still being deleted.
                    Some(ResponseError::TopicAlreadyExists) => {
                        return Err(Error::transient(format!("topic {} is being created or deleted", *topic.name)));
                    }
                    Some(ResponseError::InvalidConfig) if std::mem::take(&mut limit_timestamps) => {
                        return Err(Error::transient("the brokers know no timestamp limits"));
                    }
                    _ => check(
                        topic.error_code,
                        topic.error_message.as_deref(),
                        "Create",
                        format_args!("create topic {}", *topic.name),
                    )?,
                }
            }
            Ok(())
        })
        .await?;
        let is_led = |topic: &MetadataResponseTopic| {
            topic.error_code == 0 && topic.partitions.iter().all(|partition| partition.leader_id.0 >= 0)
        };
        if created { self.await_agreement(names().collect(), "ready", is_led).await } else { Ok(()) }
    }

    fn creatable(&self, spec: &StreamSpec, limit_timestamps: bool) -> CreatableTopic {
        // The brokers' own default is often one replica.
        let replicas = self.settings.replicas.unwrap_or(self.brokers.borrow().len().min(3) as i16);
        let settings = all_settings(spec.purpose, replicas, limit_timestamps).into_iter();
        let setting = |(name, value): (&str, String)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(value.into()))
        };
        CreatableTopic::default()
            .with_name(text(&spec.name))
            .with_num_partitions(spec.partitions.min(i32::MAX as u32) as i32)
            .with_replication_factor(replicas)
            .with_configs(settings.map(setting).collect())
    }

    pub async fn delete(&self, names: &[String]) -> Result<()> {
        let names = || names.iter().map(String::as_str);
        self.retrying(async || {
            self.refresh(names()).await?;
            let existing: Vec<_> = names().filter_map(|name| Some(self.topics.get(name)?.name.clone())).collect();
            if existing.is_empty() {
                return Ok(());
            }
            let request =
                DeleteTopicsRequest::default().with_topic_names(existing).with_timeout_ms(self.settings.timeout_ms());
            for topic in self.call(&self.address_of(self.controller.get())?, &request).await?.responses {
                if topic.error_code != ResponseError::UnknownTopicOrPartition.code() {
                    let name = topic.name.unwrap_or_default();
                    check(
                        topic.error_code,
                        topic.error_message.as_deref(),
                        "Delete",
                        format_args!("delete topic {}", *name),
                    )?;
                }
            }
            Ok(())
        })
        .await?;
        self.await_agreement(names().collect(), "gone", metadata::is_unknown).await
    }

    /// Waits until every broker that answers has heard of a change, because the next client may ask any of them.
    async fn await_agreement(
        &self,
        names: Vec<&str>,
        state: &str,
        holds: fn(&MetadataResponseTopic) -> bool,
    ) -> Result<()> {
        let request = metadata::request(names.iter().copied());
        self.retrying(async || {
            let brokers: Vec<_> = self.brokers.borrow().values().cloned().collect();
            let answers =
                futures_util::future::join_all(brokers.iter().map(|broker| self.call(broker, &request))).await;
            if let Some(topic) = answers.iter().flatten().flat_map(|answer| &answer.topics).find(|topic| !holds(topic))
            {
                return Err(Error::transient(format!(
                    "topic {} is not {state} yet",
                    *topic.name.clone().unwrap_or_default()
                )));
            }
            self.refresh(names.iter().copied()).await
        })
        .await
    }

    pub async fn check(&self, specs: &[StreamSpec]) -> Result<()> {
        self.retrying(async || self.refresh(specs.iter().map(|spec| spec.name.as_str())).await).await?;
        for spec in specs {
            let Some(topic) = self.topics.get(&spec.name) else { continue };
            refusals::check_partitions(spec, topic.leaders.len() as u32)?;
            if spec.purpose == Purpose::Data {
                continue;
            }
            let settings = self.topic_settings(&spec.name).await?;
            let refuse = |name: &str, found: &str, needed: &str| {
                Err(Error::config(format!(
                    "topic {} has {name}={found}, so it could lose what the job keeps in it",
                    spec.name
                ))
                .remedy(format!("set {name}={needed} with kafka-configs.sh, or start afresh with `grete reset`")))
            };
            for (name, needed) in needed_settings(spec.purpose) {
                settings
                    .get(*name)
                    .filter(|found| found != needed)
                    .map_or(Ok(()), |found| refuse(name, found, needed))?;
            }
            let (name, needed) = ("delete.retention.ms", DELETIONS_KEPT.as_millis());
            let too_short =
                |found: &&String| spec.purpose == Purpose::Changelog && found.parse().is_ok_and(|ms: u128| ms < needed);
            settings.get(name).filter(too_short).map_or(Ok(()), |found| refuse(name, found, &needed.to_string()))?;
        }
        Ok(())
    }

    /// The largest batch that a topic takes. Without the right to ask, it is taken to be the usual one.
    pub async fn batch_limit(&self, topic: &str) -> usize {
        let settings =
            self.topic_settings(topic).await.inspect_err(|error| tracing::debug!("{error}")).unwrap_or_default();
        let limits =
            ["max.message.bytes", "segment.bytes"].into_iter().filter_map(|name| settings.get(name)?.parse().ok());
        limits.min().unwrap_or(USUAL_BATCH_LIMIT)
    }

    /// None, if the topic has just been deleted.
    async fn topic_settings(&self, topic: &str) -> Result<HashMap<String, String>> {
        let resource =
            DescribeConfigsResource::default().with_resource_type(TOPIC_RESOURCE).with_resource_name(text(topic));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource.with_configuration_keys(None)]);
        self.retrying(async || {
            let result = self.call_any(&request).await?.results.pop().unwrap_or_default();
            if result.error_code != ResponseError::UnknownTopicOrPartition.code() {
                check(
                    result.error_code,
                    None,
                    "DescribeConfigs",
                    format_args!("describe the configs of topic {topic}"),
                )?;
            }
            Ok(result
                .configs
                .into_iter()
                .filter_map(|config| Some((config.name.to_string(), config.value?.to_string())))
                .collect())
        })
        .await
    }
}
