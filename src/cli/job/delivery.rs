//! Finds the outputs that need a delivery, and checks them and the tables that are looked up.

use grete_connector::delivery::{self, DELIVERY_TASKS, DELIVERY_TIMED, DeliveredOutput};
use grete_connector::system::Patience;
use grete_connector::{Systems, lookup};
use grete_control::discovery;
use grete_core::settings::STREAM_ON_ERROR;
use grete_core::{Config, Error, Result, ResultExt};
use grete_plan::Plan;
use grete_plan::graph::{Graph, Stream};

use crate::cli::recorded_model::RecordedModel;
use crate::savepoint::{FROM_SAVEPOINT, Savepoint};

/// Adds the settings from which the job's graph gets its deliveries. Its outputs must have been bound.
pub fn arrange(config: &mut Config, graph: &Graph) -> Result<()> {
    let systems = Systems::new(config, Patience::Brief);
    for id in lookup::ids(config) {
        // The plan has no stream in that system, so nothing else passes its login on. `check` reports what is wrong.
        let login = systems.get(&lookup::table(&id, config)?.system).and_then(|it| it.settings_for_other_hosts());
        config.extend(login.unwrap_or_default());
    }
    for output in graph.outputs() {
        let id = &output.id;
        let Some(name) = Plan::binding(graph, id, config)? else { continue };
        // What is wrong with a system is reported when the job is planned, and must not keep it from being stopped.
        let Ok(destination) = systems.destination(&name.system) else { continue };
        if config.optional(&DELIVERY_TASKS.of(id))?.is_none() {
            if !destination.needs_delivery(&name.name)? {
                continue;
            }
            config.set(&DELIVERY_TASKS.of(id), 1);
        }
        if destination.needs_time(&name.name)? && config.text(&DELIVERY_TIMED.of(id).key()).is_none() {
            config.set(&DELIVERY_TIMED.of(id), true);
        }
        let policy = config.get(&STREAM_ON_ERROR.of(id))?;
        config.set(&STREAM_ON_ERROR.of(&delivery::stream_of(id)), policy);
    }
    Ok(())
}

/// Adds deliveries for the outputs into which several tasks would each write small parts for ever. An output that has
/// had one keeps it, because records may wait there.
pub async fn gather_parts(config: &mut Config, plan: &Plan, recorded: &RecordedModel) -> Result<()> {
    let systems = Systems::new(config, Patience::Brief);
    let mut ids = Vec::new();
    for Stream { id, .. } in plan.graph.outputs().into_iter().filter(|_| !plan.bounded) {
        let name = &plan.streams[id];
        let is_open = id != Plan::DEAD_LETTERS && config.optional(&DELIVERY_TASKS.of(id))?.is_none();
        let gains = systems.destination(&name.system).map_or(Ok(false), |it| it.gains_by_delivery(&name.name))?;
        ids.extend((is_open && gains && sharer(plan, id).is_none()).then_some(id));
    }
    if ids.is_empty() {
        return Ok(());
    }
    let recorded = match (recorded.get(plan, &systems).await?.cloned(), config.optional(&FROM_SAVEPOINT)?) {
        (None, Some(url)) => Some(Savepoint::open(&url, config)?.recorded.model),
        (recorded, _) => recorded,
    };
    let had_one =
        |id: &str| recorded.as_ref().is_some_and(|model| model.streams.contains_key(&delivery::stream_of(id)));
    if !ids.iter().all(|id| had_one(id)) {
        // Only the inputs tell how many tasks there are. What is wrong with them is reported when the job is planned.
        let model = discovery::discover(plan, config, &systems, recorded.as_ref()).await.unwrap_or_default();
        let writers = |id: &str| -> u32 {
            plan.graph.writers(id).filter_map(|stage| model.stage(&stage.name)).map(|stage| stage.tasks).sum()
        };
        ids.retain(|id| had_one(id) || writers(id) > 1);
    }
    for id in ids {
        config.set(&DELIVERY_TASKS.of(id), 1);
    }
    arrange(config, &plan.graph)
}

/// Another output that goes to the same stream.
fn sharer<'a>(plan: &'a Plan, id: &str) -> Option<&'a Stream> {
    plan.graph.outputs().into_iter().find(|other| other.id != id && plan.streams[&other.id] == plan.streams[id])
}

/// Has only those columns read from Parquet files that the job's types have. Any input of files may turn out to hold some.
pub fn name_used_columns(config: &mut Config, graph: &Graph) -> Result<()> {
    let systems = Systems::new(config, Patience::Brief);
    let mut inputs = Vec::new();
    for stream in graph.stages.iter().flat_map(|stage| &stage.inputs).map(|input| &input.stream) {
        let name = if stream.repartition { None } else { Plan::binding(graph, &stream.id, config)? };
        inputs.extend(name.map(|name| (name, &stream.id, &stream.format.value.schema)));
    }
    for (name, id, schema) in &inputs {
        // A system finds its settings by the path, so they hold for all that read it.
        let is_agreed = inputs.iter().all(|(other, _, wanted)| other.name != name.name || wanted == schema);
        if let Some(schema) = schema.as_ref().filter(|_| is_agreed && systems.destination(&name.system).is_ok()) {
            config.set(&grete_files::USED_COLUMNS.of(id), serde_json::to_string(schema)?);
        }
    }
    Ok(())
}

/// Refuses outputs that could not be delivered, and tables that could not be looked up.
pub async fn check(plan: &Plan, config: &Config, systems: &Systems) -> Result<()> {
    for id in lookup::ids(config) {
        let columns = config.optional(&lookup::LOOKUP_COLUMNS.of(&id))?.unwrap_or_default();
        lookup::open(&id, config)?.check(&columns).await?;
    }
    for output in plan.graph.outputs() {
        let id = &output.id;
        let name = &plan.streams[id];
        let destination = systems.destination(&name.system);
        if id == Plan::DEAD_LETTERS {
            if destination.map_or(Ok(false), |destination| destination.needs_delivery(&name.name))? {
                return Err(Error::config(format!("dead letters cannot go to {name}"))
                    .remedy("bind dead-letters to a topic, or to a folder of text files that is local or on HDFS"));
            }
        } else if config.optional(&DELIVERY_TASKS.of(id))?.is_some() {
            if let Some(other) = sharer(plan, id) {
                return Err(Error::config(format!("the outputs {id} and {} both go to {name}", other.id))
                    .remedy("write both to one output"));
            }
            let delivered = DeliveredOutput::new(id, &name.name, &output.format, config)?;
            destination?.check(&delivered).await.context(|| format!("output {id}"))?;
        }
    }
    Ok(())
}
