//! Puts a repartition stream and a stage before each output that is delivered.

use grete_connector::delivery::{self, DELIVERY_TASKS, DELIVERY_TIMED};
use grete_core::{Error, Result};

use super::Job;
use crate::Topic;
use crate::codec::Raw;

impl Job {
    /// Runs once the job's code has declared everything.
    pub(super) fn add_deliveries(&self) -> Result<()> {
        let outputs = self.draft.borrow().outputs();
        for output in outputs {
            let Some(tasks) = self.config.optional(&DELIVERY_TASKS.of(&output.id))? else { continue };
            let is_timed = self.config.get(&DELIVERY_TIMED.of(&output.id))?;
            let topic = Topic::<Option<Raw>, Option<Raw>>::repartition_named(delivery::stream_of(&output.id));
            self.draft.borrow_mut().redirect(&output.id, &topic.declaration());

            let stage = self.stage();
            stage.parallelism(tasks.get());
            // The worker gives the records to the destination, and the task only keeps the position.
            stage.on_record(topic, |_, _| Err(Error::config("a delivery's records were given to its task")));
            stage.edit(|stage| {
                stage.graph.outputs.push(output);
                stage.graph.delivers = true;
                stage.awaits_time = is_timed;
            });
        }
        Ok(())
    }
}
