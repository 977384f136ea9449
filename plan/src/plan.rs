//! A job's graph with its streams bound. Client, AM and containers each derive the same plan from code and config.

use std::collections::BTreeMap;
use std::time::Duration;

use grete_core::config::Setting;
use grete_core::settings::{self, Guarantee, OnError, ReadUntil};
use grete_core::stream::{Capabilities, Extent};
use grete_core::{Config, Error, JobId, Result, StreamName};

use crate::graph::{Graph, Stream};
use crate::time::{OnLate, Rules};

/// Kafka's limit of 249 characters for a topic, less room for the longest suffix.
const LONGEST_NAME: usize = 100;

/// What a job reads and writes, and where it keeps its own streams.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The job.
    pub job: JobId,
    /// Its stages.
    pub graph: Graph,
    /// By id, every stream in the graph.
    pub streams: BTreeMap<String, StreamName>,
    /// The system that holds its own streams.
    pub log_system: String,
    /// Where inputs that never end are cut off.
    pub read_until: ReadUntil,
    /// Whether all its inputs end. Such a job has its own checkpoint and state, and removes them when it finishes.
    pub bounded: bool,
    /// What an interrupted run must have had for a bounded job to resume it.
    pub edition: Option<String>,
    /// Whether its commits are transactions.
    pub guarantee: Guarantee,
    /// How long a transaction may stay open.
    pub transaction_timeout: Duration,
    /// What it asks of event time.
    pub time: Rules,
}

impl Plan {
    /// The id of the output that takes bad and late records. Unless it is bound, it is named after the job.
    pub const DEAD_LETTERS: &'static str = "dead-letters";

    /// Binds a graph's streams.
    pub fn new(mut graph: Graph, config: &Config, systems: &impl Capabilities) -> Result<Self> {
        let name = |setting: &Setting<String>| {
            Self::check_name(config.get(setting)?.trim()).map_err(|error| error.context(setting.key()))
        };
        let job = JobId { name: name(&settings::JOB_NAME)?, id: name(&settings::JOB_ID)? };
        let read_until = config.get(&settings::READ_UNTIL)?;

        let mut streams = BTreeMap::new();
        let mut bounded = true;
        for (stream, flag) in graph
            .inputs()
            .into_iter()
            .map(|input| (input, "--input"))
            .chain(graph.outputs().into_iter().map(|output| (output, "--output")))
        {
            let id = &stream.id;
            let name = Self::binding(&graph, id, config)?.ok_or_else(|| {
                Error::config(format!("the job's stream {id} is not bound to anything"))
                    .remedy(format!("pass {flag} {id}=URL, or set {}", settings::STREAM_SYSTEM.of(id).key()))
            })?;
            if flag == "--input" {
                bounded &= systems.extent(&name)? != Extent::Endless;
            } else if let Some(input) = graph.inputs().iter().find(|input| streams.get(&input.id) == Some(&name)) {
                return Err(Error::config(format!("{name} is both the input {} and the output {id}", input.id))
                    .remedy("write to another stream, or the job would read its own results for ever"));
            }
            streams.insert(id.clone(), name);
        }

        let bounded = bounded || read_until == ReadUntil::Bounded;
        let stand_in = |system: &str| systems.log_for_bounded_jobs(system).filter(|_| bounded);
        let outputs = Vec::from_iter(graph.outputs().iter().map(|output| streams[&output.id].system.as_str()));
        let inputs = Vec::from_iter(graph.inputs().iter().map(|input| streams[&input.id].system.as_str()));
        let chosen = config.optional(&settings::DEFAULT_SYSTEM)?;
        let home = (chosen.as_deref().map(str::trim))
            .or_else(|| outputs.iter().chain(&inputs).copied().find(|system| systems.frees_space(system).is_ok()))
            .or_else(|| outputs.iter().copied().find(|system| stand_in(system).is_some()))
            .unwrap_or(settings::EMBEDDED_SYSTEM)
            .to_owned();
        let log_system = stand_in(&home).map_or(home.clone(), str::to_owned);
        if !systems.frees_space(&log_system)? && !bounded {
            return Err(Error::config(format!(
                "system {log_system} keeps everything, so it is only for jobs that end"
            ))
            .remedy("set job.default.system to a Kafka system, or to embedded"));
        }

        let dead_letters = StreamName {
            system: config.optional(&settings::STREAM_SYSTEM.of(Self::DEAD_LETTERS))?.unwrap_or(home),
            name: (config.optional(&settings::STREAM_NAME.of(Self::DEAD_LETTERS))?).unwrap_or(format!(
                "grete.{}.{}.{}",
                job.name,
                job.id,
                Self::DEAD_LETTERS
            )),
        };
        let time = Rules::new(config)?;
        for stage in &mut graph.stages {
            stage.keeps_late &= time.on_late == OnLate::DeadLetter && !bounded;
            let policy = |id| config.get(&settings::STREAM_ON_ERROR.of(id));
            let policies: Result<Vec<_>> = stage.inputs.iter().map(|input| policy(&input.stream.id)).collect();
            if policies?.contains(&OnError::DeadLetter) || stage.keeps_late {
                stage.outputs.push(Stream { id: Self::DEAD_LETTERS.into(), ..Stream::default() });
                streams.insert(Self::DEAD_LETTERS.into(), dead_letters.clone());
            }
        }

        let mut plan = Self {
            job,
            graph,
            streams,
            log_system,
            read_until,
            edition: config.optional(&settings::JOB_EDITION)?,
            bounded,
            guarantee: config.get(&settings::GUARANTEE)?,
            transaction_timeout: config.get(&settings::TRANSACTION_TIMEOUT)?,
            time,
        };
        if let Some(stage) = plan.graph.stages.iter().find(|stage| !plan.bounded && stage.has_feedback()) {
            return Err(Error::config(format!(
                "stage {} starts its rounds when its input ends, which it never does",
                stage.name
            ))
            .remedy("read files, or pass --bounded"));
        }
        if let Some([first, second]) = plan.graph.refold.as_ref().filter(|_| !plan.bounded) {
            return Err(Error::config(format!(
                "on input that never ends, {first} gives a result at each change, and {second} would take in the outdated ones too"
            ))
            .remedy(format!(
                "to have each result replace its key's last one, follow {first} with .latest().group_by(…); \
                 to take in every change, follow it with .each_change()"
            )));
        }
        for stream in plan.graph.repartitions() {
            let name = StreamName { system: plan.log_system.clone(), name: plan.repartition_stream(&stream.id) };
            plan.streams.insert(stream.id.clone(), name);
        }
        Ok(plan)
    }

    /// The stream that the config binds to one of the graph's ids, if any.
    pub fn binding(graph: &Graph, id: &str, config: &Config) -> Result<Option<StreamName>> {
        let name = config.optional(&settings::STREAM_NAME.of(id))?.map(|name| name.trim().to_owned());
        let mut system = config.optional(&settings::STREAM_SYSTEM.of(id))?;
        if system.is_none() && name.is_none() {
            let inputs = graph.inputs();
            let listed = config.optional(&settings::TASK_INPUTS)?.unwrap_or_default();
            let only = listed.len() == 1 && matches!(inputs[..], [input] if input.id == id);
            let found = listed.iter().filter_map(|input| input.split_once('.')).find(|(_, name)| only || *name == id);
            if let Some((system, name)) = found {
                return Ok(Some(StreamName { system: system.into(), name: name.into() }));
            }
        }
        system = system.or(config.optional(&settings::DEFAULT_SYSTEM)?);
        Ok(system.map(|system| StreamName { system: system.trim().into(), name: name.unwrap_or_else(|| id.into()) }))
    }

    /// Refuses a name that cannot be part of a topic's name, a path and a config key.
    pub fn check_name(name: &str) -> Result<String> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(allowed) {
            return Ok(name.to_owned());
        }
        Err(Error::config(format!("{name:?} is not a valid name"))
            .remedy(format!("use 1 to {LONGEST_NAME} ASCII letters, digits, hyphens and underscores")))
    }

    /// What the names of the job's own streams and transactional ids start with.
    pub fn prefix(&self) -> String {
        format!("grete.{}.{}{}", self.job.name, self.job.id, if self.bounded { ".once" } else { "" })
    }

    /// The coordinator stream's name.
    pub fn coordinator_stream(&self) -> String {
        format!("{}.coordinator", self.prefix())
    }

    /// The checkpoint stream's name.
    pub fn checkpoint_stream(&self) -> String {
        format!("{}.checkpoint", self.prefix())
    }

    /// The progress stream's name.
    pub fn progress_stream(&self) -> String {
        format!("{}.progress", self.prefix())
    }

    /// Whether its tasks need to hear of each other.
    pub fn has_progress_stream(&self) -> bool {
        self.needs_front() || !self.graph.repartitions().is_empty()
    }

    /// Whether any partition may be moved to the [front](crate::time::Front).
    pub fn needs_front(&self) -> bool {
        let mut inputs = self.graph.stages.iter().flat_map(|stage| &stage.inputs);
        !self.bounded && inputs.any(|input| input.awaited && (input.table || self.time.idle_after.is_some()))
    }

    /// The name of a store's first changelog. The [model](crate::StoreModel::changelog) knows its present one.
    pub fn changelog_stream(&self, store: &str) -> String {
        format!("{}.changelog.{store}", self.prefix())
    }

    /// The first name of a repartition stream. The model knows its present one.
    pub fn repartition_stream(&self, id: &str) -> String {
        format!("{}.repartition.{id}", self.prefix())
    }

    /// How often a record reaches an output after a crash.
    pub fn guarantee_of(&self, output: &StreamName, systems: &impl Capabilities) -> Result<Guarantee> {
        let with_checkpoint = output.system == self.log_system || systems.makes_promises(&output.system)?;
        Ok(if with_checkpoint { self.guarantee } else { Guarantee::AtLeastOnce })
    }
}
