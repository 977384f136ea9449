//! Creates, completes and removes the streams that a job writes.

use std::collections::{BTreeMap, BTreeSet};

use grete_connector::Systems;
use grete_connector::system::{Log, OutputSpec, Purpose, StreamSettings, StreamSpec, Writer};
use grete_core::config::is_known;
use grete_core::settings::{Guarantee, STREAM_MODELLED_ON};
use grete_core::{Error, Result, StreamName};
use grete_plan::{JobModel, Plan};

/// Takes one of the job's transactional ids, which fences its earlier holder. Without transactions it fences nobody.
pub async fn take_id(
    plan: &Plan,
    model: &JobModel,
    log: &dyn Log,
    holder: impl std::fmt::Display,
) -> Result<Box<dyn Writer>> {
    match plan.guarantee {
        Guarantee::ExactlyOnce => {
            log.take_over(
                &format!("{}.{holder}", plan.prefix()),
                plan.transaction_timeout,
                &written_in_log(plan, model),
            )
            .await
        }
        Guarantee::AtLeastOnce => log.writer().await,
    }
}

/// The streams that the job's transactions may write.
fn written_in_log(plan: &Plan, model: &JobModel) -> Vec<String> {
    let outputs = model.outputs.values().chain(plan.graph.outputs().into_iter().map(|it| &plan.streams[&it.id]));
    let outputs = outputs.filter(|stream| stream.system == plan.log_system).map(|stream| stream.name.clone());
    let own = model.own_streams(plan).into_iter().map(|stream| stream.name);
    BTreeSet::from_iter(outputs.chain(own)).into_iter().collect()
}

/// Refuses outputs that a job without a recorded model must not write to.
pub async fn check_outputs_unused(plan: &Plan, systems: &Systems) -> Result<()> {
    for output in plan.graph.outputs().iter().map(|output| &plan.streams[&output.id]) {
        systems.sink(&output.system)?.check_unused(&output.name).await?;
    }
    Ok(())
}

/// Creates those of the job's own streams and outputs that are missing.
pub async fn create_streams(model: &JobModel, plan: &Plan, systems: &Systems) -> Result<()> {
    systems.sink(&plan.log_system)?.create(&model.own_streams(plan)).await?;
    let mut wanted = BTreeMap::<_, Vec<_>>::new();
    for output in plan.graph.outputs() {
        let StreamName { system, name } = &plan.streams[&output.id];
        let partitions = model.output_partitions(plan, &output.id);
        let stream = StreamSpec { name: name.clone(), partitions, purpose: Purpose::Data };
        let settings = output_settings(plan, systems, &output.id).await?;
        wanted.entry(system).or_default().push(OutputSpec {
            stream,
            settings,
            takes_dead_letters: output.id == Plan::DEAD_LETTERS,
        });
    }
    for (system, outputs) in wanted {
        let has_transactions = plan.guarantee == Guarantee::ExactlyOnce && *system == plan.log_system;
        let id = has_transactions.then(|| format!("{}.outputs", plan.prefix()));
        systems.sink(system)?.create_outputs(&outputs, id.as_deref()).await?;
    }
    Ok(())
}

/// What the config says of an output, on top of what it takes over from an input.
async fn output_settings(plan: &Plan, systems: &Systems, id: &str) -> Result<StreamSettings> {
    let mut settings = StreamSettings::new();
    let setting = STREAM_MODELLED_ON.of(id);
    if let Some(input) = systems.config().optional(&setting)? {
        let unknown = || Error::config(format!("{} names {input}, which is none of the job's streams", setting.key()));
        let source = plan.streams.get(input.trim()).ok_or_else(unknown)?;
        settings = systems.source(&source.system)?.retention(&source.name).await?;
    }
    let prefix = format!("streams.{id}.");
    let given = systems.config().under(&prefix).filter(|(name, _)| !is_known(&format!("{prefix}{name}")));
    settings.extend(given.map(|(name, value)| (name.to_owned(), value.trim().to_owned())));
    Ok(settings)
}

/// Marks a finished bounded job's outputs as whole.
pub async fn complete_outputs(plan: &Plan, systems: &Systems) -> Result<()> {
    for output in plan.graph.outputs().iter().map(|output| &plan.streams[&output.id]) {
        systems.sink(&output.system)?.complete(&output.name).await?;
    }
    Ok(())
}

/// Deletes the job's own streams, except the coordinator stream, which must outlive them.
pub async fn remove_streams(model: &JobModel, plan: &Plan, systems: &Systems) -> Result<()> {
    systems.log(&plan.log_system)?.delete(&model.leftovers(plan)).await
}
