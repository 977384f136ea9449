//! The arguments that say which job is meant and what it reads and writes.

mod delivery;

use std::num::NonZeroU32;
use std::sync::Arc;

use grete_client::{JobRunner, samza};
use grete_connector::Systems;
use grete_connector::system::{Framing, Patience};
use grete_control::discovery;
use grete_core::settings::{CONTAINER_COUNT, JOB_CLASS, JOB_NAME, READ_UNTIL, ReadUntil};
use grete_core::{Config, Error, Result, batch, stderr};
use grete_plan::graph::{Graph, Stream};
use grete_plan::migrate::{DROP, Migration};
use grete_plan::{JobModel, Plan};
use grete_task::Definition;

use super::config::ConfigArguments;
use super::recorded_model::RecordedModel;
use crate::App;
use crate::savepoint::{FROM_SAVEPOINT, INPUTS_BY_TIME, Restore};

#[derive(clap::Args)]
pub struct JobArguments {
    /// A .sql script, or which of the program's jobs, if it has several and app.class does not say
    pub job: Option<String>,
    #[command(flatten)]
    config: ConfigArguments,
    /// Binds an input to a path, -, hdfs:///PATH, s3://BUCKET/PATH, kafka://HOST:PORT/TOPIC, postgresql://HOST/DATABASE/TABLE or embedded:TOPIC
    #[arg(long, value_name = "[ID=]URL")]
    input: Vec<String>,
    /// Binds an output; a path names a folder of part files
    #[arg(long, value_name = "[ID=]URL")]
    output: Vec<String>,
    /// The job's name, under which it keeps its checkpoint and state
    #[arg(long)]
    name: Option<String>,
    /// How many containers run it
    #[arg(long, value_name = "N")]
    containers: Option<NonZeroU32>,
    /// Stops at the offsets that are newest now; the job can resume later
    #[arg(long, conflicts_with = "bounded")]
    pub until_caught_up: bool,
    /// Takes the offsets that are newest now as the end of the input, in a one-off with its own state
    #[arg(long)]
    bounded: bool,
    /// Continues from the checkpoint and state of the stopped Samza job with this name
    #[arg(long)]
    from_samza: bool,
    /// Starts a job that has no state yet from the savepoint in this folder
    #[arg(long, value_name = "URL", conflicts_with = "from_samza")]
    from_savepoint: Option<String>,
    /// Has inputs that are copies of the savepoint's go on from the same timestamps
    #[arg(long, requires = "from_savepoint")]
    inputs_by_time: bool,
    /// Lets a change to the job give up these stores and streams, with commas between
    #[arg(long, value_name = "NAMES")]
    drop: Option<String>,
}

/// A job with its config, before its streams are all bound.
pub struct Configured {
    pub definition: Definition,
    pub graph: Graph,
    pub config: Config,
}

/// A job whose config and streams have been checked.
pub struct Prepared {
    pub definition: Definition,
    pub config: Config,
    pub plan: Arc<Plan>,
    pub migration: Migration,
    restore: Option<Restore>,
}

impl JobArguments {
    /// The config files, with the settings on top that need no knowledge of the job.
    pub fn load(&self) -> Result<Config> {
        let mut config = self.config.load()?;
        self.job.iter().for_each(|job| config.set(&JOB_CLASS, job));
        self.name.iter().for_each(|name| config.set(&JOB_NAME, name));
        self.containers.iter().for_each(|count| config.set(&CONTAINER_COUNT, count));
        self.from_savepoint.iter().for_each(|url| config.set(&FROM_SAVEPOINT, url));
        self.drop.iter().for_each(|names| config.set(&DROP, names));
        if self.inputs_by_time {
            config.set(&INPUTS_BY_TIME, true);
        }
        if self.from_samza {
            config.set(&samza::FROM_SAMZA, true);
        }
        if self.bounded || self.until_caught_up {
            config.set(&READ_UNTIL, if self.bounded { ReadUntil::Bounded } else { ReadUntil::CaughtUp });
        }
        Ok(config)
    }

    /// Takes the first argument for the job's name, unless it is a script or one of the program's jobs.
    pub fn named_in(mut self, app: &App) -> Self {
        #[cfg(feature = "sql")]
        if self.job.as_deref().is_some_and(super::script::is_script) {
            return self;
        }
        let name = self.job.take_if(|job| app.find(Some(job)).is_err());
        Self { name: self.name.or(name), ..self }
    }

    /// Finds the job, binds the streams that the arguments name, and names it.
    pub fn configure(&self, app: &App) -> Result<Configured> {
        self.configure_from(app, self.load()?)
    }

    /// The same, from a config that was [loaded](Self::load) and added to.
    pub fn configure_from(&self, app: &App, mut config: Config) -> Result<Configured> {
        #[cfg(feature = "sql")]
        super::script::load(app, &mut config, &self.output)?;
        let definition = app.find(config.optional(&JOB_CLASS)?.as_deref().map(str::trim))?;
        config.set(&JOB_CLASS, definition.name());
        if app.is_builtin() {
            crate::builtin::add_defaults(definition.name(), &mut config)?;
        }
        let graph = definition.graph(&config)?;
        bind(&mut config, "--input", &self.input, &graph.inputs())?;
        bind(&mut config, "--output", &self.output, &graph.outputs())?;
        samza::bind_task_inputs(&mut config, &graph)?;
        split_unordered(&mut config, &graph)?;
        name_columns(&mut config, &graph)?;
        if config.optional(&JOB_NAME)?.is_none() {
            let name = if app.is_builtin() {
                name_after_bindings(&definition, &graph, &config)?
            } else {
                definition.name().into()
            };
            config.set(&JOB_NAME, name);
        }
        delivery::name_used_columns(&mut config, &graph)?;
        delivery::arrange(&mut config, &graph)?;
        let graph = definition.graph(&config)?;
        Ok(Configured { definition, graph, config })
    }
}

fn bind(config: &mut Config, flag: &str, bindings: &[String], streams: &[&Stream]) -> Result<()> {
    let ids: Vec<&str> = streams.iter().map(|stream| stream.id.as_str()).collect();
    let mut bound = Vec::new();
    for binding in bindings {
        let is_id = |id: &str| ids.contains(&id) || id == Plan::DEAD_LETTERS && flag == "--output";
        // A path may hold an equals sign too, as Hive's partition folders do.
        let is_path = |id: &str| Plan::check_name(id).is_err() || std::path::Path::new(binding).exists();
        let (id, url) = match (binding.split_once('='), &ids[..]) {
            (Some((id, url)), _) if is_id(id) => (id, url),
            (named, [only]) if named.is_none_or(|(id, _)| is_path(id)) => (*only, binding.as_str()),
            _ => {
                return Err(Error::config(format!("{flag} {binding} names none of the job's {}s", &flag[2..]))
                    .remedy(format!("write {flag} ID=URL, where ID is one of: {}", ids.join(", "))));
            }
        };
        if bound.contains(&id) {
            return Err(Error::config(format!("{flag} is given twice for {id}"))
                .remedy("give it once; a folder or a quoted glob names several files"));
        }
        bound.push(id);
        let stream = grete_connector::locate(config, url)?;
        config.bind(id, &stream);
    }
    Ok(())
}

/// Has large files split where no stage that reads them minds their order.
fn split_unordered(config: &mut Config, graph: &Graph) -> Result<()> {
    const USUAL_BLOCK: u64 = 128 << 20;
    for stream in graph.inputs() {
        let mut readers =
            graph.stages.iter().flat_map(|stage| &stage.inputs).filter(|input| input.stream.id == stream.id);
        let setting = grete_files::SPLIT_BYTES.of(&stream.id);
        if readers.all(|input| input.unordered && input.framing != Framing::CsvRows)
            && config.optional(&setting)?.is_none()
        {
            config.set(&setting, USUAL_BLOCK);
        }
    }
    Ok(())
}

/// Tells the readers of files which columns the job expects, so that they can tell a header from a record.
fn name_columns(config: &mut Config, graph: &Graph) -> Result<()> {
    for input in graph.stages.iter().flat_map(|stage| &stage.inputs) {
        let setting = grete_files::CSV_COLUMNS.of(&input.stream.id);
        if let (Some(columns), None) = (&input.columns, config.optional(&setting)?) {
            config.set(&setting, columns);
        }
    }
    Ok(())
}

/// Two uses of a built-in job must not share a checkpoint unless they read and write the same streams.
fn name_after_bindings(definition: &Definition, graph: &Graph, config: &Config) -> Result<String> {
    const READABLE: usize = 60;
    let (mut readable, mut exact) = (definition.name().to_owned(), String::new());
    for stream in graph.inputs().into_iter().chain(graph.outputs()) {
        let Some(name) = Plan::binding(graph, &stream.id, config)? else { continue };
        readable = format!("{readable}-{}", name.name.rsplit('/').next().unwrap_or_default());
        let prefix = format!("systems.{}.", name.system);
        let servers = config.under(&prefix).filter(|(key, _)| key.ends_with("bootstrap.servers") || *key == "namenode");
        exact += &format!("{} {name} {:?}\n", stream.id, servers.map(|(_, servers)| servers).next());
        exact.extend(config.under(&format!("{prefix}database.")).map(|(_, place)| place));
    }
    let readable: String =
        readable.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(READABLE).collect();
    Ok(format!("{readable}-{:08x}", batch::partition_for(exact.as_bytes(), u32::MAX)))
}

impl Configured {
    /// The plan, with the deliveries that depend on the job's streams and on what it has stored.
    pub async fn plan(&mut self) -> Result<Plan> {
        self.plan_after(&RecordedModel::default()).await
    }

    async fn plan_after(&mut self, recorded: &RecordedModel) -> Result<Plan> {
        let plan = discovery::bind(self.graph.clone(), &self.config)?;
        delivery::gather_parts(&mut self.config, &plan, recorded).await?;
        self.graph = self.definition.graph(&self.config)?;
        discovery::bind(self.graph.clone(), &self.config)
    }

    /// Checks the config and the streams, and changes nothing. Streams for YARN must be reachable from other hosts.
    pub async fn prepare(mut self, for_yarn: bool) -> Result<Prepared> {
        let recorded = RecordedModel::default();
        let plan = self.plan_after(&recorded).await?;
        let Self { definition, mut config, .. } = self;
        config = super::partitioners::settle(&definition, &plan, &config, &recorded).await?;
        let plan = discovery::bind(definition.graph(&config)?, &config)?;
        grete_container::worker::check_config(&config, &plan)?;
        grete_am::check_config(&config)?;
        let systems = Systems::new(&config, Patience::Brief);
        let own = ("the job's own streams".to_owned(), &plan.log_system);
        for (what, system) in plan.streams.iter().map(|(id, name)| (format!("stream {id}"), &name.system)).chain([own])
        {
            if for_yarn && !systems.get(system)?.is_shared() {
                return Err(Error::config(format!(
                    "containers on YARN cannot reach {what} in the local system {system}"
                ))
                .remedy("use kafka://HOST:PORT/TOPIC or hdfs:///PATH, with a Kafka system in job.default.system if the job never ends; or run the job here with `run`"));
            }
            if for_yarn {
                config.extend(systems.get(system)?.settings_for_other_hosts()?);
            }
        }
        delivery::check(&plan, &config, &systems).await?;
        #[cfg(feature = "sql")]
        super::script::refuse_second_start(&plan, &systems, &recorded).await?;
        let (restore, migration) = match Restore::prepare(&plan, &config, &systems).await? {
            Some((restore, migration)) => (Some(restore), migration),
            None => (None, grete_am::preview(&plan, &config, &systems).await?),
        };
        Ok(Prepared { definition, config, plan: Arc::new(plan), migration, restore })
    }
}

impl Prepared {
    /// The tasks and streams that the job will have.
    pub fn model(&self) -> &JobModel {
        &self.migration.after.model
    }

    /// Nothing, or a paragraph after an empty line.
    pub fn changes(&self) -> String {
        let changes = String::from_iter(self.migration.changes.iter().map(|change| format!("  {change}\n")));
        if changes.is_empty() { changes } else { format!("\nwhat becomes of what it has stored\n{changes}") }
    }

    pub async fn runner(self) -> Result<JobRunner> {
        stderr::write(self.changes());
        let Self { definition, config, plan, migration, restore } = self;
        match restore {
            Some(restore) => restore.run(migration, &plan, &config).await?,
            None => samza::continue_if_asked(&plan, &config, &migration.after.model).await?,
        }
        Ok(JobRunner::new(
            config.clone(),
            plan.clone(),
            Arc::new(move |identity| grete_container::run(definition.clone(), config.clone(), plan.clone(), identity)),
        ))
    }
}
