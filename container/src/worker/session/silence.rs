//! Asks the leaders of idle partitions and of tables whether they hold anything more, and moves their time if not.
//!
//! The question is put after the front was seen, and beside the worker's loop. A leader that does not answer, or a
//! transaction that is open behind what was read, so leaves the partition's time where it is.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use grete_connector::system::{At, Source};
use grete_core::{ErrorKind, Result, Split};
use grete_plan::time::{Front, Progress, Role};
use tokio::task::JoinHandle;

use super::Session;
use crate::worker::readers::TaskKey;
use crate::worker::shared::Shared;
use crate::worker::task::TaskState;

const LEAST_INTERVAL: Duration = Duration::from_millis(100);
/// Each partition in a question puts the next one off by this much, so that asking stays cheap.
const INTERVAL_PER_PARTITION: Duration = Duration::from_millis(1);

pub struct Silence {
    front: Front,
    /// When to look again, in a job that needs to.
    due: Option<Instant>,
    asking: Option<JoinHandle<Vec<(Question, i64)>>>,
}

/// Whether a partition that was read up to an offset may be moved to a time.
struct Question {
    task: TaskKey,
    input: usize,
    split: Split,
    offset: i64,
    target: i64,
}

impl Silence {
    pub fn new(shared: &Shared) -> Self {
        Self { front: Front::new(shared.plan.time), due: shared.tuning.needs_front.then(Instant::now), asking: None }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }
}

impl Drop for Silence {
    fn drop(&mut self) {
        self.asking.iter().for_each(JoinHandle::abort);
    }
}

impl Session<'_> {
    /// Takes in the answers that have come, and asks again if that is due.
    pub async fn attend_to_silence(&mut self) -> Result<()> {
        if self.silence.asking.as_ref().is_some_and(JoinHandle::is_finished) {
            self.take_answers().await?;
        }
        // A test asks when all else is done.
        if self.shared.manual_time.get().is_none() && self.silence.due.is_some_and(|due| due <= Instant::now()) {
            self.ask_leaders()?;
        }
        Ok(())
    }

    pub fn ask_leaders(&mut self) -> Result<()> {
        if !self.shared.tuning.needs_front {
            return Ok(());
        }
        let now = self.shared.now();
        let own = self.tasks.values().filter_map(|task| task.newest_time()).max();
        self.silence.front.observe(own.max(self.relay.board.newest()), now);
        self.silence.due = Some(Instant::now() + LEAST_INTERVAL);
        if self.silence.asking.is_some() {
            return Ok(());
        }

        let mut by_system = BTreeMap::<&str, Vec<Question>>::new();
        for (key, task) in self.tasks.iter().filter(|(_, task)| task.life == TaskState::Running) {
            for (index, input) in task.inputs.iter().enumerate() {
                if input.declaration.awaited
                    && input.flow.over.is_none()
                    && !input.is_behind()
                    && let Some(target) = self.silence.front.target(&input.clock, now)
                {
                    let (split, offset) = (input.split.clone(), input.position.offset);
                    let question = Question { task: *key, input: index, split, offset, target };
                    by_system.entry(&input.stream.system).or_default().push(question);
                }
            }
        }
        if by_system.is_empty() {
            return Ok(());
        }
        let count: usize = by_system.values().map(Vec::len).sum();
        self.silence.due = Some(Instant::now() + LEAST_INTERVAL + INTERVAL_PER_PARTITION * count as u32);
        let with_source = |(system, questions)| Ok((self.shared.systems.source(system)?, questions));
        let questions = by_system.into_iter().map(with_source).collect::<Result<Vec<_>>>()?;
        let answered = self.shared.call_finished.clone();
        self.silence.asking = Some(tokio::task::spawn_local(async move {
            let mut answers = Vec::new();
            for (source, questions) in questions {
                answers.extend(ask(source, questions).await);
            }
            answered.notify_one();
            answers
        }));
        Ok(())
    }

    /// Waits for the answers, if a question is open.
    pub async fn take_answers(&mut self) -> Result<()> {
        let Some(asking) = self.silence.asking.take() else { return Ok(()) };
        for (question, end) in asking.await? {
            let Some(task) = self.tasks.get_mut(&question.task) else { continue };
            let clock = &mut task.inputs[question.input].clock;
            // A table need only catch up. Any other partition that has more is not idle.
            if end <= question.offset || clock.role() == Role::Follows {
                clock.expect(end, Progress { watermark: Some(question.target), ..Progress::default() });
                self.ready.insert(question.task);
            }
        }
        Ok(())
    }
}

/// Each question with its partition's end, uncommitted records included.
async fn ask(source: Rc<dyn Source>, questions: Vec<Question>) -> Vec<(Question, i64)> {
    let splits = Vec::from_iter(questions.iter().map(|question| question.split.clone()));
    let ends: Vec<i64> = match source.locate(&splits, At::Newest).await {
        Ok(ends) => ends.iter().map(|end| end.offset).collect(),
        // A watched folder has no end but the one that its reader has seen.
        Err(error) if error.kind() == ErrorKind::Config => questions.iter().map(|question| question.offset).collect(),
        // The reader meets the same error, and reports it.
        Err(_) => Vec::new(),
    };
    questions.into_iter().zip(ends).collect()
}
