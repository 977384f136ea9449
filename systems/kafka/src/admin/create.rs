//! Creating topics, with as much of their recipes as the cluster's release and policy allow.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use grete_connector::refusals;
use grete_connector::system::{DELETIONS_KEPT, OutputSpec, Purpose, StreamSettings, StreamSpec};
use grete_core::{Error, Result};
use kafka_protocol::ResponseError::{
    self, InvalidConfig, InvalidReplicationFactor, PolicyViolation, TopicAlreadyExists,
};
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{CreateTopicsRequest, IncrementalAlterConfigsRequest};

use super::TOPIC_RESOURCE;
use super::recipe::{self, Circumstances, Recipe};
use crate::cluster::{Cluster, metadata};
use crate::net::{check, text};

/// The brokers' own default is often one.
const USUAL_REPLICAS: i16 = 3;
const REPLICAS_KEY: &str = "replication.factor";

/// A topic that should exist.
pub struct Order<'a> {
    pub spec: &'a StreamSpec,
    pub output: Option<&'a OutputSpec>,
}

/// Whether the cluster takes a setting with a value, as far as it was asked.
type Verdicts = BTreeMap<(String, String), bool>;

impl Cluster {
    /// Gives the names of those that were missing.
    pub async fn create<'a>(&self, orders: &[Order<'a>]) -> Result<Vec<&'a str>> {
        orders.iter().try_for_each(|order| refusals::check_topic_name(&order.spec.name))?;
        let names = || orders.iter().map(|order| order.spec.name.as_str());
        let mut created = BTreeSet::new();
        self.retrying(async || {
            self.refresh(names()).await?;
            // Asking for a topic that exists would need the right to create it.
            let missing = Vec::from_iter(orders.iter().filter(|order| self.topics.get(&order.spec.name).is_none()));
            created.extend(missing.iter().map(|order| order.spec.name.as_str()));
            self.create_missing(&missing).await
        })
        .await?;
        for table in orders.iter().filter(|order| order.spec.purpose == Purpose::Table) {
            if !created.contains(table.spec.name.as_str())
                && let Err(error) = self.hasten_compaction(&table.spec.name).await
            {
                tracing::info!("{} keeps a day of commit markers: {}", table.spec.name, error.message());
            }
        }
        let is_led = |topic: &MetadataResponseTopic| {
            topic.error_code == 0 && topic.partitions.iter().all(|partition| partition.leader_id.0 >= 0)
        };
        let created = Vec::from_iter(created);
        if !created.is_empty() {
            self.await_agreement(created.clone(), "ready", is_led).await?;
        }
        Ok(created)
    }

    async fn create_missing(&self, orders: &[&Order<'_>]) -> Result<()> {
        let Some(first) = orders.first() else { return Ok(()) };
        let usual = self.circumstances(first.spec).await?;
        let mut verdicts = Verdicts::new();
        for order in orders {
            let mut chosen = self.settings.topic_defaults.clone();
            chosen.extend(order.output.map(|output| output.settings.clone()).unwrap_or_default());
            let replicas = chosen.get(REPLICAS_KEY).map_or(Ok(usual.replicas), |text| {
                let problem = format!("the {REPLICAS_KEY} of topic {} is {text:?}", order.spec.name);
                text.parse().map_err(|_| Error::config(problem).remedy("set it to a whole number"))
            })?;
            let cluster = Circumstances { replicas, defaults: usual.defaults.clone() };
            let mut recipe = Recipe::new(order.spec.purpose, &chosen, &cluster);
            if let Some(output) = order.output {
                recipe = recipe.for_output(&cluster, output.takes_dead_letters);
            }
            self.create_one(order.spec, replicas, &recipe, &mut verdicts).await?;
        }
        Ok(())
    }

    async fn create_one(
        &self,
        spec: &StreamSpec,
        replicas: i16,
        recipe: &Recipe,
        verdicts: &mut Verdicts,
    ) -> Result<()> {
        let topic = |verdicts: &Verdicts| {
            let is_refused = |name: &str, value: &str| verdicts.get(&(name.into(), value.into())) == Some(&false);
            creatable(spec, replicas, &recipe.settings(is_refused))
        };
        let mut answer = self.ask_controller(topic(verdicts), false).await?;
        if refuses_settings(&answer) {
            // The answer does not say which setting is at fault, other than in words.
            for (name, values) in &recipe.wishes {
                for value in values {
                    let setting = ((*name).to_owned(), value.clone());
                    if let Entry::Vacant(verdict) = verdicts.entry(setting.clone()) {
                        let settings = std::iter::once(setting).chain(recipe.needed.clone()).collect();
                        let trial = self.ask_controller(creatable(spec, replicas, &settings), true).await?;
                        verdict.insert(!refuses_settings(&trial));
                    }
                }
            }
            answer = self.ask_controller(topic(verdicts), false).await?;
        }
        // Another client was quicker; or, with ZooKeeper, its namesake is still being deleted.
        if answer.error_code == TopicAlreadyExists.code() {
            return Err(Error::transient(format!("topic {} is being created or deleted", spec.name)));
        }
        check(answer.error_code, answer.error_message.as_deref(), "Create", format_args!("create topic {}", spec.name))
    }

    /// Finds out, by creating nothing, how many replicas a topic can have. A broker that is down counts too.
    async fn circumstances(&self, spec: &StreamSpec) -> Result<Circumstances> {
        let mut replicas = self.settings.replicas.unwrap_or(USUAL_REPLICAS);
        loop {
            let answer = self.ask_controller(creatable(spec, replicas, &StreamSettings::new()), true).await?;
            if answer.error_code != InvalidReplicationFactor.code() || self.settings.replicas.is_some() || replicas == 1
            {
                let defaults = answer.configs.into_iter().flatten();
                let defaults = defaults.filter_map(|config| Some((config.name.to_string(), config.value?.to_string())));
                return Ok(Circumstances { replicas, defaults: defaults.collect() });
            }
            self.check_none_is_down(replicas).await?;
            replicas -= 1;
        }
    }

    /// With ZooKeeper, no replica is placed on a broker that is down, and only other topics show that there is one.
    async fn check_none_is_down(&self, replicas: i16) -> Result<()> {
        let cluster = self.call_any(&metadata::request([]).with_topics(None)).await?;
        let partitions = cluster.topics.iter().flat_map(|topic| &topic.partitions);
        let mut down: BTreeSet<i32> =
            partitions.flat_map(|partition| &partition.replica_nodes).map(|node| node.0).collect();
        down.retain(|node| cluster.brokers.iter().all(|broker| broker.node_id.0 != *node));
        match down.first().filter(|_| cluster.brokers.len() + down.len() >= replicas as usize) {
            Some(node) => {
                Err(Error::transient(format!("a new topic needs {replicas} replicas, and broker {node} is down"))
                    .remedy("start that broker, or set the system's default.stream.replication.factor"))
            }
            None => Ok(()),
        }
    }

    /// Whether the controller has a topic that brokers may not have heard of yet. `None` if we may not ask.
    pub async fn controller_has(&self, name: &str) -> Result<Option<bool>> {
        let spec = StreamSpec { name: name.into(), partitions: 1, purpose: Purpose::Data };
        let answer = self.ask_controller(creatable(&spec, -1, &StreamSettings::new()), true).await?;
        Ok(match ResponseError::try_from_code(answer.error_code) {
            None => Some(false),
            Some(TopicAlreadyExists) => Some(true),
            Some(_) => None,
        })
    }

    async fn ask_controller(&self, topic: CreatableTopic, validate_only: bool) -> Result<CreatableTopicResult> {
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_validate_only(validate_only)
            .with_timeout_ms(self.settings.timeout_ms());
        let answer = self.call(&self.address_of(self.controller.get())?, &request).await?.topics.pop();
        let answer = answer.ok_or_else(|| Error::transient("Kafka's controller gave no answer for a topic"))?;
        match ResponseError::try_from_code(answer.error_code) {
            Some(error) if error.is_retriable() => Err(Error::transient(format!("Kafka's controller answers {error}"))),
            _ => Ok(answer),
        }
    }

    /// Release 0.1.0 made tables with a changelog's settings. One that its operator has tuned is left alone.
    async fn hasten_compaction(&self, topic: &str) -> Result<()> {
        let settings = self.topic_settings(topic).await?;
        if settings.get("delete.retention.ms") != Some(&DELETIONS_KEPT.as_millis().to_string()) {
            return Ok(());
        }
        for (name, values) in recipe::prompt_compaction() {
            for value in values {
                let setting = AlterableConfig::default().with_name(text(name)).with_value(Some(value.into()));
                let resource = AlterConfigsResource::default().with_resource_type(TOPIC_RESOURCE);
                let resource = resource.with_resource_name(text(topic)).with_configs(vec![setting]);
                let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
                let code = self.call_any(&request).await?.responses.pop().unwrap_or_default().error_code;
                if !matches!(ResponseError::try_from_code(code), Some(InvalidConfig | PolicyViolation)) {
                    check(code, None, "AlterConfigs", format_args!("change {name}"))?;
                    break;
                }
            }
        }
        Ok(())
    }
}

fn refuses_settings(answer: &CreatableTopicResult) -> bool {
    matches!(ResponseError::try_from_code(answer.error_code), Some(InvalidConfig | PolicyViolation))
}

fn creatable(spec: &StreamSpec, replicas: i16, settings: &StreamSettings) -> CreatableTopic {
    let setting = |(name, value): (&String, &String)| {
        CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
    };
    CreatableTopic::default()
        .with_name(text(&spec.name))
        .with_num_partitions(spec.partitions.min(i32::MAX as u32) as i32)
        .with_replication_factor(replicas)
        .with_configs(settings.iter().map(setting).collect())
}
