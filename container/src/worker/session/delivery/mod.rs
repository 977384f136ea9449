//! The tasks that deliver outputs. Each has a follower, which reads ahead of it and publishes.
//!
//! The task's position moves only over what is published. So its checkpoint, the trimming of its stream and its end all
//! wait for the destination, and no commit does.

mod follower;
mod promise;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use grete_connector::delivery::{DeliveredOutput, DeliveryTask};
use grete_connector::system::{At, Chunk};
use grete_core::settings::OnError;
use grete_core::{Error, Result};
use grete_plan::time::Progress;
use grete_task::Outputs;
use grete_task::engine::{DeadLetter, OutputsControl};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use self::follower::{Follower, Mailbox};
pub use self::promise::last_receipt;
use self::promise::{Promise, Route};
use super::Session;
use crate::worker::readers::TaskKey;
use crate::worker::shared::Shared;
use crate::worker::task::{Task, TaskState};

/// How long a worker that is told to stop waits for its destinations.
const LAST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Deliveries {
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
        self.follow_deliveries(false).await
    }

    /// While no other task works: has followers publish without waiting for more, and commits what they have done.
    pub async fn hurry_deliveries(&mut self) -> Result<()> {
        loop {
            self.follow_deliveries(true).await?;
            if !self.deliveries.started.keys().any(|key| self.tasks[key].touched) {
                return Ok(());
            }
            self.commit().await?;
        }
    }

    /// Delivers what the job has written by now, if that is soon done. The next run delivers the rest.
    pub async fn finish_deliveries(&mut self) -> Result<()> {
        if self.deliveries.mailboxes.is_empty() {
            return Ok(());
        }
        self.commit().await?;
        self.hurry_deliveries().await?;
        if !self.reach_ends(Instant::now() + LAST_WAIT).await? {
            tracing::warn!("some records wait for the next run to be delivered");
        }
        Ok(())
    }

    /// Says whether all deliveries have got in time to where their streams end now.
    async fn reach_ends(&mut self, deadline: Instant) -> Result<bool> {
        let keys = Vec::from_iter(self.deliveries.started.keys().copied());
        let splits = Vec::from_iter(keys.iter().map(|key| self.tasks[key].inputs[0].split.clone()));
        let Ok(ends) = timeout_at(deadline, self.shared.log.locate(&splits, At::Newest)).await else {
            return Ok(false);
        };
        for (key, end) in keys.iter().zip(ends?) {
            while self.deliveries.started.contains_key(key) && self.tasks[key].inputs[0].position.offset < end.offset {
                let news = self.shared.call_finished.notified();
                if Instant::now() >= deadline || timeout_at(deadline, news).await.is_err() {
                    return Ok(false);
                }
                self.hurry_deliveries().await?;
            }
        }
        Ok(true)
    }

    async fn follow_deliveries(&mut self, is_hurried: bool) -> Result<()> {
        let is_running = |key: &TaskKey| self.tasks.get(key).is_some_and(|task| task.life == TaskState::Running);
        self.deliveries.mailboxes.retain(|key, _| is_running(key));
        self.deliveries.started.retain(|key, _| is_running(key));
        for (key, mailbox) in self.deliveries.mailboxes.clone() {
            if !self.deliveries.started.contains_key(&key) {
                let started = self.start_delivery(key, mailbox.clone()).await?;
                self.deliveries.started.insert(key, started);
            }
            mailbox.hurry(is_hurried);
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
        let promise = Promise::following(task.promises.get(&task.stage.name), route)?;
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
                let letter = DeadLetter {
                    record: record?,
                    reason: &rejection.reason,
                    origin: Some(&input.split),
                    is_late: false,
                };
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
