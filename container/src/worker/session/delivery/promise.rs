//! What a delivery's checkpoint holds beside its offset.

use std::hash::{BuildHasher, RandomState};

use grete_connector::Systems;
use grete_connector::delivery::{DeliveredOutput, DeliveryTask, Receipt};
use grete_core::stored::Stored;
use grete_core::{Error, Result, StreamName, TaskId};
use grete_plan::Plan;
use grete_plan::migrate::Recorded;
use serde::{Deserialize, Serialize};

use crate::worker::task::Task;

#[derive(Serialize, Deserialize)]
pub struct Promise {
    pub lineage: String,
    route: Route,
    /// The destination has a receipt for at least this offset.
    pub published: i64,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub from: Option<String>,
    pub partitions: u32,
    pub to: StreamName,
}

impl Stored for Promise {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "promise of a delivery";
}

impl Promise {
    /// The promise under which a task goes on, given the one in its checkpoint.
    pub fn following(stored: Option<&String>, route: Route) -> Result<Self> {
        Ok(match stored.map(|stored| Self::from_stored(stored.as_bytes())).transpose()? {
            Some(old) if old.route == route => old,
            // It may be the same place under another name, and then its receipt still counts.
            Some(old) if old.route.from == route.from && old.route.partitions == route.partitions => {
                Self { lineage: old.lineage, route, published: 0 }
            }
            // Old receipts say nothing of the offsets in another stream.
            _ => {
                let random = || RandomState::new().hash_one(());
                Self { lineage: format!("{:016x}{:016x}", random(), random()), route, published: 0 }
            }
        })
    }

    pub(in crate::worker) fn give(&self, task: &mut Task<'_>) -> Result<()> {
        task.promises.insert(task.stage.name.clone(), String::from_utf8(self.to_stored()?)?);
        task.touched = true;
        Ok(())
    }
}

/// How far a task of a stopped job has delivered, which may be beyond its checkpoint. It finishes what that task began.
pub async fn last_receipt(plan: &Plan, systems: &Systems, recorded: &Recorded, task: &TaskId) -> Result<Receipt> {
    let checkpoint = &recorded.checkpoints[task];
    let (Some(stored), [mark]) = (checkpoint.promises.get(&*task.stage), &checkpoint.inputs[..]) else {
        return Ok(Receipt::default());
    };
    let Promise { lineage, route, .. } = Promise::from_stored(stored.as_bytes())?;
    if route.from != mark.position.identity {
        return Ok(Receipt::default());
    }
    let output = plan.graph.stage(&task.stage).filter(|stage| stage.delivers).map(|stage| &stage.outputs[0]);
    let output = output.filter(|output| plan.streams[&output.id] == route.to).ok_or_else(|| {
        Error::config(format!("the job has records for {}, which is none of these outputs", route.to))
            .remedy("name the job with the arguments that it was run with")
    })?;
    let output = DeliveredOutput::new(&output.id, &route.to.name, &output.format, systems.config())?;
    let task =
        DeliveryTask { lineage, partition: task.partition, partitions: route.partitions, stops_at_bad_records: true };
    Ok(systems.destination(&route.to.system)?.open(&output, &task).await?.1)
}
