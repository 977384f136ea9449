//! What is known of topics: their ids, and who leads their partitions.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use grete_connector::refusals;
use grete_core::{Error, Result, Split};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};
use uuid::Uuid;

use super::{Cluster, Node};
use crate::net::{Address, check, text};

/// How long brokers may deny that a partition exists before it is believed.
const DENIAL_BELIEVED: Duration = Duration::from_secs(5);
/// How long a broker usually needs, at most, to hear of a new topic.
const NEWS_TRAVELS: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    /// Negative while there is none.
    pub node: Node,
    pub epoch: i32,
}

pub struct Topic {
    pub name: TopicName,
    /// Nil before Kafka 2.8.
    pub id: Uuid,
    pub leaders: Vec<Leader>,
    /// The partitions that have replicas out of sync, and how many of theirs are in sync.
    pub lagging: Vec<(u32, usize)>,
}

impl Topic {
    pub fn identity(&self) -> Option<String> {
        (!self.id.is_nil()).then(|| self.id.simple().to_string())
    }

    fn from_response(name: &str, answer: &MetadataResponseTopic, before: Option<&Topic>) -> Self {
        let mut leaders = vec![Leader { node: -1, epoch: -1 }; answer.partitions.len()];
        for partition in &answer.partitions {
            if let Some(leader) = leaders.get_mut(partition.partition_index as usize) {
                *leader = Leader { node: partition.leader_id.0, epoch: partition.leader_epoch };
            }
        }
        // Any broker's answer may be stale. Only in a topic that was made anew do epochs start again.
        if let Some(before) = before.filter(|before| before.id == answer.topic_id && !before.id.is_nil()) {
            for (leader, known) in leaders.iter_mut().zip(&before.leaders).filter(|(new, old)| new.epoch < old.epoch) {
                *leader = *known;
            }
        }
        let lagging = answer.partitions.iter().filter(|it| it.isr_nodes.len() < it.replica_nodes.len());
        let lagging = lagging.map(|it| (it.partition_index as u32, it.isr_nodes.len())).collect();
        Self { name: text(name), id: answer.topic_id, leaders, lagging }
    }
}

#[derive(Default)]
pub struct Topics {
    known: RefCell<HashMap<String, Rc<Topic>>>,
    /// Since when partitions that someone needs have been missing.
    denied: RefCell<HashMap<Split, Instant>>,
}

/// A partition with its topic and leader, as last heard.
#[derive(Clone)]
pub struct Route {
    pub topic: Rc<Topic>,
    pub leader: Leader,
}

impl Topics {
    pub fn get(&self, name: &str) -> Option<Rc<Topic>> {
        self.known.borrow().get(name).cloned()
    }

    /// A transient error if there is no leader, or the partition has not been missing for long.
    pub fn route(&self, split: &Split) -> Result<Route> {
        let topic = self.get(&split.stream);
        let Some((leader, topic)) =
            topic.and_then(|topic| Some((*topic.leaders.get(split.partition as usize)?, topic)))
        else {
            let since = *self.denied.borrow_mut().entry(split.clone()).or_insert_with(Instant::now);
            let believed = since.elapsed() > DENIAL_BELIEVED;
            return Err(if believed {
                refusals::missing(split)
            } else {
                Error::transient(format!("{split} is unknown"))
            });
        };
        if leader.node < 0 {
            return Err(Error::transient(format!("{split} has no leader")));
        }
        Ok(Route { topic, leader })
    }
}

pub fn request<'a>(names: impl IntoIterator<Item = &'a str>) -> MetadataRequest {
    let names: BTreeSet<&str> = names.into_iter().collect();
    let topics = names.into_iter().map(|name| MetadataRequestTopic::default().with_name(Some(text(name))));
    MetadataRequest::default().with_topics(Some(topics.collect())).with_allow_auto_topic_creation(false)
}

pub fn is_unknown(topic: &MetadataResponseTopic) -> bool {
    topic.error_code == ResponseError::UnknownTopicOrPartition.code()
}

impl Cluster {
    /// Asks once about the brokers and some topics.
    pub async fn refresh<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let response = self.call_any(&request(names)).await?;
        self.learn(&response).inspect_err(|_| self.ask_another())
    }

    /// Looks a topic up. One that was made a moment ago may be unknown to the broker that is asked.
    pub async fn find(&self, name: &str) -> Result<Option<Rc<Topic>>> {
        let mut waited = false;
        self.retrying(async || {
            self.refresh([name]).await?;
            if let Some(topic) = self.topics.get(name) {
                return Ok(Some(topic));
            }
            match self.controller_has(name).await.unwrap_or(None) {
                Some(false) => return Ok(None),
                None if waited => return Ok(None),
                None => tokio::time::sleep(NEWS_TRAVELS).await,
                Some(true) => {}
            }
            waited = true;
            self.ask_another();
            Err(Error::transient(format!("topic {name} is being created or deleted")))
        })
        .await
    }

    pub fn learn(&self, response: &MetadataResponse) -> Result<()> {
        if response.brokers.is_empty() {
            return Err(Error::transient("the Kafka broker has not joined its cluster yet"));
        }
        let brokers = response.brokers.iter();
        self.brokers.replace(
            brokers
                .map(|broker| {
                    (broker.node_id.0, Address { host: broker.host.as_str().into(), port: broker.port as u16 })
                })
                .collect(),
        );
        self.controller.set(response.controller_id.0);
        let mut known = self.topics.known.borrow_mut();
        for answer in &response.topics {
            let name = answer.name.as_ref().map_or("", |name| name.as_str());
            if is_unknown(answer) {
                known.remove(name);
                continue;
            }
            check(answer.error_code, None, "Describe", format_args!("describe topic {name}"))?;
            let topic = Topic::from_response(name, answer, known.get(name).map(|topic| &**topic));
            let found = |split: &Split| *split.stream == *name && (split.partition as usize) < topic.leaders.len();
            self.topics.denied.borrow_mut().retain(|split, _| !found(split));
            known.insert(name.to_owned(), Rc::new(topic));
        }
        Ok(())
    }

    /// All partitions of those of the topics that exist, in order.
    pub async fn partitions_of(&self, names: &[String]) -> Result<Vec<Split>> {
        self.retrying(async || self.refresh(names.iter().map(String::as_str)).await).await?;
        let topics = BTreeSet::from_iter(names).into_iter().filter_map(|name| self.topics.get(name));
        Ok(topics.flat_map(|topic| (0..topic.leaders.len() as i32).map(move |it| split_of(&topic.name, it))).collect())
    }

    /// Asks about the partitions' topics, and sorts the partitions by their leaders.
    pub async fn by_leader<'a>(
        &self,
        splits: impl Iterator<Item = &'a Split> + Clone,
    ) -> Result<BTreeMap<Node, Vec<(&'a Split, Route)>>> {
        self.refresh(splits.clone().map(|split| &*split.stream)).await?;
        let mut sorted = BTreeMap::<_, Vec<_>>::new();
        for split in splits {
            let route = self.topics.route(split).inspect_err(|_| self.ask_another())?;
            sorted.entry(route.leader.node).or_default().push((split, route));
        }
        Ok(sorted)
    }
}

/// Requests list partitions under their topics. This makes one entry of each run of the same topic, keeping the order.
pub fn by_topic<T, P, E>(
    items: &[T],
    split: impl Fn(&T) -> &Split,
    partition: impl Fn(&T) -> P,
    topic: impl Fn(&T, Vec<P>) -> E,
) -> Vec<E> {
    let runs = items.chunk_by(|a, b| split(a).stream == split(b).stream);
    runs.map(|run| topic(&run[0], run.iter().map(&partition).collect())).collect()
}

/// The split that a response names.
pub fn split_of(topic: &TopicName, partition: i32) -> Split {
    Split::new(topic.as_str(), partition as u32)
}
