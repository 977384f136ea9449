//! Grete's Kafka system: a client for brokers 2.4 to 4.x that moves record batches without copying them.
//!
//! It registers itself as the system `kafka`, with URLs like `kafka://HOST:PORT/TOPIC`. Partitions are assigned by
//! the application master, so it speaks no group protocol.

mod admin;
mod cluster;
mod compression;
mod coordinator;
mod dial;
mod format;
#[doc(hidden)]
pub mod fuzzing;
mod net;
mod offsets;
mod read;
mod reading;
mod retention;
mod retry;
mod security;
mod settings;
mod write;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use grete_connector::refusals;
use grete_connector::system::{
    At, Holdup, Location, Log, OutputSpec, Patience, Position, Reader, Rules, Sink, Source, StreamInfo, StreamSettings,
    StreamSpec, System, SystemProvider, Target, Writer, async_trait,
};
use grete_core::config::Value;
use grete_core::{Config, Error, Result, Split, inventory};

use crate::admin::Order;
use crate::cluster::{Cluster, limits, metadata};
use crate::coordinator::Coordinator;
use crate::net::Address;
use crate::read::KafkaReader;
use crate::settings::Settings;
use crate::write::{KafkaWriter, Producer};

/// Lag tools are not worth holding up a job for longer.
const MIRROR_PATIENCE: Duration = Duration::from_secs(2);

inventory::submit!(SystemProvider { factories: &["kafka", "system.kafka.KafkaSystemFactory"], locate, open });

fn locate(url: &str) -> Result<Option<Location>> {
    let Some(rest) = url.strip_prefix("kafka://") else { return Ok(None) };
    let is_list = |servers: &str| Vec::<Address>::parse(servers).is_ok_and(|addresses| !addresses.is_empty());
    let Some((servers, topic)) = rest.split_once('/').filter(|(servers, _)| is_list(servers)) else {
        return Err(
            Error::config(format!("{url} is not a valid Kafka URL")).remedy("write it as kafka://HOST:PORT/TOPIC")
        );
    };
    refusals::check_topic_or_pattern(topic)?;
    let settings = vec![("producer.bootstrap.servers".to_owned(), servers.to_owned())];
    Ok(Some(Location { settings, stream: topic.to_owned() }))
}

fn open(name: &str, config: &Config, patience: Patience) -> Result<Rc<dyn System>> {
    let cluster = Rc::new(Cluster::new(Settings::of(name, config, patience)?, patience));
    Ok(Rc::new(Kafka { cluster, groups: RefCell::default(), mirror_failing: Cell::new(false) }))
}

struct Kafka {
    cluster: Rc<Cluster>,
    groups: RefCell<HashMap<String, Rc<Coordinator>>>,
    mirror_failing: Cell<bool>,
}

impl System for Kafka {
    fn source(self: Rc<Self>) -> Option<Rc<dyn Source>> {
        Some(self)
    }

    fn sink(self: Rc<Self>) -> Option<Rc<dyn Sink>> {
        Some(self)
    }

    fn log(self: Rc<Self>) -> Option<Rc<dyn Log>> {
        Some(self)
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn settings_for_other_hosts(&self) -> Result<Vec<(String, String)>> {
        self.cluster.settings.security.for_other_hosts()
    }

    fn trouble(&self) -> Option<Holdup> {
        self.cluster.trouble()
    }

    fn ignored_keys(&self) -> Vec<String> {
        self.cluster.settings.ignored.clone()
    }
}

#[async_trait(?Send)]
impl Source for Kafka {
    async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        refusals::check_topic_name(stream)?;
        let topic = self.cluster.find(stream).await?;
        Ok(topic.map(|topic| StreamInfo { partitions: topic.leaders.len() as u32, identity: topic.identity() }))
    }

    async fn list(&self) -> Result<Vec<String>> {
        let request = metadata::request([]).with_topics(None);
        let topics = self.cluster.retrying(async || self.cluster.call_any(&request).await).await?.topics;
        Ok(topics.iter().filter_map(|topic| Some(topic.name.as_ref()?.to_string())).collect())
    }

    async fn retention(&self, stream: &str) -> Result<StreamSettings> {
        let mut settings = self.cluster.visible_settings(stream).await;
        settings.retain(|name, _| retention::INHERITED.contains(&name.as_str()));
        Ok(settings)
    }

    async fn locate(&self, splits: &[Split], at: At) -> Result<Vec<Position>> {
        self.cluster.locate(splits, at).await
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::new(KafkaReader::new(self.cluster.clone()))
    }
}

#[async_trait(?Send)]
impl Sink for Kafka {
    async fn target(&self, stream: &str) -> Result<Option<Target>> {
        let Some(info) = self.describe(stream).await? else { return Ok(None) };
        Ok(Some(Target {
            partitions: Some(info.partitions),
            max_batch_bytes: self.cluster.learn_limits(stream).await.batch_bytes,
        }))
    }

    fn rules(&self, stream: &str) -> Rules {
        self.cluster.limits.borrow().get(stream).map(|limits| limits.rules.clone()).unwrap_or_default()
    }

    async fn create(&self, streams: &[StreamSpec]) -> Result<()> {
        self.cluster.create(&Vec::from_iter(streams.iter().map(|spec| Order { spec, output: None }))).await.map(drop)
    }

    async fn create_outputs(&self, outputs: &[OutputSpec], id: Option<&str>) -> Result<()> {
        let orders = outputs.iter().map(|output| Order { spec: &output.stream, output: Some(output) });
        let created = self.cluster.create(&Vec::from_iter(orders)).await?;
        let mut expiring = Vec::new();
        for StreamSpec { name, partitions, .. } in outputs.iter().map(|output| &output.stream) {
            if created.contains(&name.as_str())
                && limits::age_limit(&self.cluster.visible_settings(name).await).is_some()
            {
                expiring.extend(Split::all(name, *partitions));
            }
        }
        match id.filter(|_| !expiring.is_empty()) {
            // A marker bears the broker's time, and so shelters older records that follow it.
            Some(id) => Producer::put_markers(&self.cluster, id, &expiring).await,
            None => Ok(()),
        }
    }

    async fn writer(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(KafkaWriter::new(self.cluster.clone(), Producer::plain(&self.cluster).await?)))
    }
}

#[async_trait(?Send)]
impl Log for Kafka {
    async fn take(&self, id: &str, timeout: Duration) -> Result<Box<dyn Writer>> {
        self.take_over(id, timeout, &[]).await
    }

    async fn take_over(&self, id: &str, timeout: Duration, written: &[String]) -> Result<Box<dyn Writer>> {
        Ok(Box::new(KafkaWriter::new(self.cluster.clone(), Producer::take(&self.cluster, id, timeout, written).await?)))
    }

    /// It never fails: the reader goes on waiting, and says what for.
    async fn mend(&self, split: &Split) -> Result<()> {
        // A client reads the tables before there is any status to show this in.
        if let Some(holdup) = self.cluster.blockages.describe() {
            tracing::warn!("{}", holdup.error);
        }
        if let Err(error) = write::mend(&self.cluster, split).await {
            tracing::debug!("cannot look for a hanging transaction in {split}: {error}");
        }
        Ok(())
    }

    async fn check(&self, streams: &[StreamSpec]) -> Result<()> {
        self.cluster.check(streams).await
    }

    async fn delete(&self, streams: &[String]) -> Result<()> {
        self.cluster.delete(streams).await
    }

    async fn trim(&self, before: &BTreeMap<Split, i64>) -> Result<()> {
        self.cluster.retrying(async || self.cluster.trim(before).await).await
    }

    /// It never fails: a group that has members refuses, and so may an ACL.
    async fn mirror(&self, group: &str, offsets: &BTreeMap<Split, i64>) -> Result<()> {
        let coordinator = {
            let mut groups = self.groups.borrow_mut();
            groups.entry(group.to_owned()).or_insert_with(|| Rc::new(Coordinator::of_group(group))).clone()
        };
        let commit = tokio::time::timeout(MIRROR_PATIENCE, self.cluster.commit_offsets(&coordinator, group, offsets));
        let outcome = commit.await.unwrap_or_else(|_| Err(Error::transient("its coordinator does not answer")));
        if let (false, Err(error)) = (self.mirror_failing.replace(outcome.is_err()), outcome) {
            tracing::warn!("the consumer group {group} does not show the job's offsets: {}", error.message());
        }
        Ok(())
    }
}
