//! Runs the dead letters that `grete dead-letters --replay` has handed back, before other records.

use std::collections::VecDeque;

use grete_connector::Compacted;
use grete_core::Result;
use grete_core::batch::Batch;
use grete_plan::replay::Replay;
use grete_task::Outputs;

use super::Task;

#[derive(Default)]
pub struct Replays {
    /// Each with its key in the checkpoint stream, and the number of its input.
    waiting: VecDeque<(String, usize, Batch)>,
    /// The keys of those that the next commit must delete.
    pub done: Vec<String>,
}

impl Task<'_> {
    /// Takes those of its partitions, once it is the active task.
    pub fn find_replays(&mut self, checkpoints: &Compacted) -> Result<()> {
        for (index, input) in self.inputs.iter().enumerate() {
            for key in checkpoints.keys(&Replay::prefix(&input.split)) {
                let replay: Replay = checkpoints.get(key)?.expect("the key was just listed");
                self.replays.waiting.push_back((key.to_owned(), index, replay.batch()?));
            }
        }
        Ok(())
    }

    pub(super) fn can_replay(&self) -> bool {
        !self.replays.waiting.is_empty()
            && !self.scope.calls.are_full()
            && self.inputs.iter().all(|input| !input.is_bootstrapping())
    }

    /// A stand-in takes the input's place, so that its position and time stay as they are.
    pub(super) fn replay(&mut self, out: &mut Outputs) -> Result<()> {
        let (key, index, batch) = self.replays.waiting.pop_front().expect("one is waiting");
        let stand_in = self.inputs[index].stand_in(batch);
        let input = std::mem::replace(&mut self.inputs[index], stand_in);
        while self.inputs[index].has_records() {
            self.process(out, index, i64::MAX)?;
        }
        self.inputs[index] = input;
        self.replays.done.push(key);
        Ok(())
    }
}
