//! Creating, checking and deleting topics.

mod create;
mod recipe;

use std::collections::BTreeSet;

use grete_connector::refusals;
use grete_connector::system::{DELETIONS_KEPT, Purpose, StreamSettings, StreamSpec};
use grete_core::{Error, Result};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{DeleteTopicsRequest, DescribeConfigsRequest};

pub use self::create::Order;
use crate::cluster::limits::Limits;
use crate::cluster::{Cluster, metadata};
use crate::net::{check, text};

const TOPIC_RESOURCE: i8 = 2;

impl Cluster {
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
            for (name, needed) in recipe::needed_for(spec.purpose) {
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

    /// Looks a topic's limits up. From now on, writers mind them.
    pub async fn learn_limits(&self, topic: &str) -> Limits {
        let limits = Limits::of(&self.visible_settings(topic).await, self.settings.compression);
        self.limits.borrow_mut().insert(topic.to_owned(), limits.clone());
        limits
    }

    /// Names a partition of these topics that takes neither records nor markers, for want of replicas.
    pub async fn check_replicas(&self, names: &BTreeSet<&str>) -> Result<()> {
        self.refresh(names.iter().copied()).await?;
        for topic in names.iter().filter_map(|name| self.topics.get(name)) {
            let Some((partition, in_sync)) = topic.lagging.iter().min_by_key(|(_, in_sync)| *in_sync) else { continue };
            let needed =
                self.visible_settings(&topic.name).await.get("min.insync.replicas").and_then(|it| it.parse().ok());
            if needed.is_some_and(|needed: usize| *in_sync < needed) {
                let split = metadata::split_of(&topic.name, *partition as i32);
                check(ResponseError::NotEnoughReplicas.code(), None, "Write", format_args!("write {split}"))?;
            }
        }
        Ok(())
    }

    /// None, without the right to ask.
    pub async fn visible_settings(&self, topic: &str) -> StreamSettings {
        self.topic_settings(topic).await.inspect_err(|error| tracing::debug!("{error}")).unwrap_or_default()
    }

    /// None, if the topic has just been deleted.
    async fn topic_settings(&self, topic: &str) -> Result<StreamSettings> {
        let resource =
            DescribeConfigsResource::default().with_resource_type(TOPIC_RESOURCE).with_resource_name(text(topic));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource.with_configuration_keys(None)]);
        self.retrying(async || {
            let result = self.call_any(&request).await?.results.pop().unwrap_or_default();
            if result.error_code == ResponseError::UnknownTopicOrPartition.code() {
                self.ask_another();
                self.refresh([topic]).await?;
                if self.topics.get(topic).is_none() {
                    return Ok(StreamSettings::new());
                }
            }
            check(result.error_code, None, "DescribeConfigs", format_args!("describe the configs of topic {topic}"))?;
            Ok(result
                .configs
                .into_iter()
                .filter_map(|config| Some((config.name.to_string(), config.value?.to_string())))
                .collect())
        })
        .await
    }
}
