//! Creates, completes and removes the streams that a job writes.

use std::collections::BTreeMap;

use grete_connector::Systems;
use grete_connector::system::{Log, Purpose, StreamSpec, Writer};
use grete_core::settings::Guarantee;
use grete_core::{Result, StreamName};
use grete_plan::{JobModel, Plan};

/// Takes one of the job's transactional ids, which fences its earlier holder. Without transactions it fences nobody.
pub async fn take_id(plan: &Plan, log: &dyn Log, holder: impl std::fmt::Display) -> Result<Box<dyn Writer>> {
    match plan.guarantee {
        Guarantee::ExactlyOnce => log.take(&format!("{}.{holder}", plan.prefix()), plan.transaction_timeout).await,
        Guarantee::AtLeastOnce => log.writer().await,
    }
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
    let mut wanted = BTreeMap::from([(&plan.log_system, model.own_streams(plan))]);
    for output in plan.graph.outputs() {
        let StreamName { system, name } = &plan.streams[&output.id];
        let partitions = model.output_partitions(plan, &output.id);
        wanted.entry(system).or_default().push(StreamSpec { name: name.clone(), partitions, purpose: Purpose::Data });
    }
    for (system, streams) in wanted {
        systems.sink(system)?.create(&streams).await?;
    }
    Ok(())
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
    let mut names: Vec<String> = model.own_streams(plan).into_iter().map(|stream| stream.name).collect();
    names.retain(|name| *name != plan.coordinator_stream());
    systems.log(&plan.log_system)?.delete(&names).await
}
