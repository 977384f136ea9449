//! The tasks that deliver outputs. Each has a follower, which reads ahead of it and publishes.
//!
//! The task's position moves only over what is published. So its checkpoint, the trimming of its stream and its end all
//! wait for the destination, and no commit does.

mod follower;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use grete_connector::delivery::{DeliveredOutput, DeliveryTask};
use grete_connector::system::Chunk;
use grete_core::settings::OnError;
use grete_core::stored::Stored;
use grete_core::{Error, Result, StreamName};
use grete_plan::time::Progress;
use grete_task::Outputs;
use grete_task::engine::{DeadLetter, OutputsControl};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use self::follower::{Follower, Mailbox};
use super::readers::TaskKey;
use super::session::Session;
use super::shared::Shared;
use super::task::{Task, TaskState};

/// What a delivery's checkpoint holds beside its offset.
#[derive(Serialize, Deserialize)]
struct Promise {
    lineage: String,
    /// What the lineage is tied to. If any of it changes, the old receipts say nothing of the new offsets.
    route: Route,
    /// The destination has a receipt for at least this offset.
    published: i64,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Route {
    from: Option<String>,
    partitions: u32,
    to: StreamName,
}

impl Stored for Promise {
    const VERSION: u32 = 1;
    const WHAT: &'static str = "promise of a delivery";
}

impl Promise {
    fn give(&self, task: &mut Task<'_>) -> Result<()> {
        task.promises.insert(task.stage.name.clone(), String::from_utf8(self.to_stored()?)?);
        task.touched = true;
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Deliveries {
    mailboxes: BTreeMap<TaskKey, Rc<Mailbox>>,
    started: BTreeMap<TaskKey, Started>,
}

struct Started {
    promise: Promise,
    follower: JoinHandle<()>,
}

impl Drop for Started {
    fn drop(&mut self) {
        self.follower.abort();
    }
}

impl Deliveries {
    /// Takes on a task that begins to run, if it delivers. Says whether it does.
    pub fn enrol(&mut self, key: TaskKey, task: &Task<'_>, shared: &Shared) -> bool {
        let delivers = task.stage.delivers;
        self.mailboxes.extend(delivers.then(|| (key, Rc::new(Mailbox::new(shared.call_finished.clone())))));
        delivers
    }

    /// Passes on progress that holds once a task's partition has been read up to an offset.
    pub fn expect(&self, key: TaskKey, offset: i64, progress: &Progress, run: &str) {
        if let Some(mailbox) = self.mailboxes.get(&key) {
            mailbox.expect(offset, progress.watermark, progress.over(run).is_some());
        }
    }
}

impl Session<'_> {
    /// Starts followers, and moves their tasks over what they have published.
    pub async fn attend_to_deliveries(&mut self) -> Result<()> {
        let is_running = |key: &TaskKey| self.tasks.get(key).is_some_and(|task| task.life == TaskState::Running);
        self.deliveries.mailboxes.retain(|key, _| is_running(key));
        self.deliveries.started.retain(|key, _| is_running(key));
        for (key, mailbox) in self.deliveries.mailboxes.clone() {
            if !self.deliveries.started.contains_key(&key) {
                let started = self.start_delivery(key, mailbox.clone()).await?;
                self.deliveries.started.insert(key, started);
            }
            let started = self.deliveries.started.get_mut(&key).expect("it was just started");
            let task = self.tasks.get_mut(&key).expect("its task runs");
            if catch_up(task, started, &mailbox, self.shared, &mut self.writers.out)? {
                self.ready.insert(key);
            }
        }
        Ok(())
    }

    async fn start_delivery(&mut self, key: TaskKey, mailbox: Rc<Mailbox>) -> Result<Started> {
        let shared = self.shared;
        let task = self.tasks.get_mut(&key).expect("its task runs");
        let output = &task.stage.outputs[0];
        let name = &shared.plan.streams[&output.id];
        let input = &task.inputs[0];
        let route =
            Route { from: input.position.identity.clone(), partitions: task.scope.partitions, to: name.clone() };
        let stored = task.promises.get(&task.stage.name).map(|stored| Promise::from_stored(stored.as_bytes()));
        let promise = stored.transpose()?.filter(|promise| promise.route == route).unwrap_or_else(|| {
            let random = || RandomState::new().hash_one(());
            Promise { lineage: format!("{:016x}{:016x}", random(), random()), route, published: 0 }
        });
        let follower = Follower {
            log: shared.log.clone(),
            destination: shared.systems.destination(&name.system)?,
            output: DeliveredOutput::new(&output.id, &name.name, &output.format, &shared.config)?,
            task: DeliveryTask {
                lineage: promise.lineage.clone(),
                partition: task.id.partition,
                partitions: task.scope.partitions,
                stops_at_bad_records: input.on_error == OnError::Stop,
            },
            split: input.split.clone(),
            from: input.position.clone(),
            published: promise.published,
            mailbox,
        };
        // A successor must find the lineage under which anything was published. The commit also fails for a zombie.
        promise.give(task)?;
        self.commit().await?;
        Ok(Started { promise, follower: tokio::task::spawn_local(follower.run()) })
    }
}

/// Takes in what a follower has done. Says whether there was anything.
fn catch_up(
    task: &mut Task<'_>,
    started: &mut Started,
    mailbox: &Mailbox,
    shared: &Shared,
    out: &mut Outputs,
) -> Result<bool> {
    if !task.touched {
        mailbox.committed(task.inputs[0].position.offset);
    }
    let Some(done) = mailbox.collect()? else {
        let crashed = || Error::transient(format!("task {}: the delivery has crashed", task.id));
        return if started.follower.is_finished() { Err(crashed()) } else { Ok(false) };
    };
    if done.published > started.promise.published {
        started.promise.published = done.published;
        started.promise.give(task)?;
    }
    let input = &mut task.inputs[0];
    out.set_sender(task.id.partition, task.scope.partitions, task.number);
    for (rejection, batch) in done.rejected {
        match input.on_error {
            // The policy has changed since the record was refused.
            OnError::Stop => return Err(rejection.stop(&task.stage.outputs[0].id)),
            OnError::Skip => {}
            OnError::DeadLetter => batch.into_batch(rejection.offset).records().try_for_each(|record| {
                let letter = DeadLetter { record: record?, reason: &rejection.reason, origin: Some(&input.split) };
                letter.send(shared.now(), out)
            })?,
        }
        shared.meter.borrow_mut().skipped(input.on_error);
    }
    task.touched |= done.next > input.position.offset;
    // Records that only wait for their file to fill are no lag.
    let end = mailbox.unread.get().map(|unread| done.next + unread);
    input.receive(Chunk { subscription: 0, batches: Vec::new(), next: done.next, end, last: false });
    Ok(true)
}
