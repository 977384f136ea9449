//! Sees to it that each committed result is either in its output or in the savepoint, and never in both.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use grete_connector::Systems;
use grete_connector::delivery::{self, Receipt};
use grete_control::stored;
use grete_core::{Error, Result, ResultExt, Split, tell};
use grete_plan::Plan;
use grete_plan::migrate::Recorded;

use super::{PAUSE_PATIENCE, read_recorded};

const POLL: Duration = Duration::from_millis(50);

/// By the id of a delivery's stream and by partition, what has been published beyond the checkpoint.
#[derive(Default)]
pub struct Delivered(BTreeMap<String, Vec<Receipt>>);

impl Delivered {
    /// A record that was refused stays, because its dead letter has not been written.
    pub fn has(&self, stream: &str, partition: u32, offset: i64) -> bool {
        self.0.get(stream).map(|receipts| &receipts[partition as usize]).is_some_and(|Receipt { next, rejected }| {
            offset < *next && rejected.iter().all(|rejection| rejection.offset != offset)
        })
    }
}

/// Whether a stream, and the stage of the same name, are those of a delivery.
pub fn is_delivery(recorded: &Recorded, name: &str) -> bool {
    delivery::output_of(name).is_some_and(|output| recorded.model.outputs.contains_key(output))
}

async fn undelivered(plan: &Plan, systems: &Systems, recorded: &Recorded) -> Result<BTreeSet<String>> {
    if !recorded.model.streams.keys().any(|id| is_delivery(recorded, id)) {
        return Ok(BTreeSet::new());
    }
    let mut ids = stored::unread(plan, systems, recorded).await?;
    ids.retain(|id| is_delivery(recorded, id));
    Ok(ids)
}

/// A paused job delivers all that it has. Whatever the savepoint took of that, the job would deliver as well.
pub async fn until_delivered(plan: &Plan, systems: &Systems) -> Result<Recorded> {
    let began = Instant::now();
    loop {
        let recorded = read_recorded(plan, systems).await?;
        let Some(id) = undelivered(plan, systems, &recorded).await?.pop_first() else { return Ok(recorded) };
        if began.elapsed() > PAUSE_PATIENCE {
            return Err(Error::transient(format!("{id} still has records that its output has not taken"))
                .remedy("see `grete status`; or stop the job, and take the savepoint then"));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Finishes what a stopped job has begun to publish, and says how far its deliveries have got.
pub async fn settle(plan: &Plan, systems: &Systems, recorded: &Recorded) -> Result<Delivered> {
    for (task, checkpoint) in &recorded.checkpoints {
        for (id, promise) in &checkpoint.promises {
            let Some(output) = plan.streams.get(id).filter(|_| !is_delivery(recorded, id)) else { continue };
            let output = recorded.model.outputs.get(id).unwrap_or(output);
            let split = Split::new(output.name.as_str(), recorded.model.number_of(task));
            let publish = async { systems.sink(&output.system)?.writer().await?.resume(&split, Some(promise)).await };
            // The state is worth saving even if an output is gone.
            if let Err(error) = publish.await {
                tell!("warning: output {id} may lack its last records: {}", error.message());
            }
        }
    }
    let mut delivered = Delivered::default();
    for id in undelivered(plan, systems, recorded).await? {
        let mut receipts = Vec::new();
        for task in recorded.model.tasks().filter(|task| *task.stage == *id) {
            let receipt = grete_container::worker::last_receipt(plan, systems, recorded, &task).await;
            receipts.push(receipt.context(|| format!("cannot tell how much of {id} has been delivered"))?);
        }
        delivered.0.insert(id, receipts);
    }
    Ok(delivered)
}
