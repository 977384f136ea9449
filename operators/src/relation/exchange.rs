//! The repartition stream in front of an operator.

use grete_task::codec::{Codec, Field, Raw};
use grete_task::{Clock, Context, Counter, Output, Result, Stage, Topic};

use super::Operator;
use super::layout::{put_number, put_sized, take, take_number, take_sized};

/// Which of a join's inputs a row comes from. An operator with one input has only the left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Side {
    /// The first.
    #[default]
    Left,
    /// The second.
    Right,
}

impl Side {
    pub(super) fn other(self) -> Self {
        if self == Self::Left { Self::Right } else { Self::Left }
    }
}

/// A row that is added to a table, or taken from it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Change<'a> {
    /// What it is grouped or joined by.
    pub key: &'a [u8],
    /// What it is sorted by. No row's order may be the start of another's.
    pub order: &'a [u8],
    /// The row.
    pub row: &'a [u8],
    /// How many times it is added. It is negative if the row is taken back.
    pub weight: i64,
    /// Its event time, in epoch milliseconds, for an operator that goes by that.
    pub time: i64,
    /// Its input.
    pub side: Side,
}

/// The time by which an operator goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// Event time, or the wall clock at a row's arrival.
    pub clock: Clock,
    /// By side, how many milliseconds a row may be behind the stream time without being late.
    pub delays: [i64; 2],
}

impl Timing {
    pub(super) fn delay(self, side: Side) -> i64 {
        self.delays[side as usize]
    }
}

/// A change without its key: a byte of flags, the fields that those name, and the row.
struct Wire;

const RIGHT: u8 = 1;
const WEIGHTED: u8 = 2;
const TIMED: u8 = 4;
const ORDERED: u8 = 8;

impl Codec for Wire {
    type View<'a> = Change<'a>;

    fn name() -> String {
        "change-1".into()
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<Change<'_>> {
        let mut rest = field.required()?;
        let [flags] = take(&mut rest)?;
        Ok(Change {
            key: &[],
            side: if flags & RIGHT == 0 { Side::Left } else { Side::Right },
            weight: if flags & WEIGHTED == 0 { 1 } else { take_number(&mut rest)? },
            time: if flags & TIMED == 0 { 0 } else { take_number(&mut rest)? },
            order: if flags & ORDERED == 0 { &[] } else { take_sized(&mut rest)? },
            row: rest,
        })
    }

    #[inline]
    fn encode(change: &Change<'_>, into: &mut Vec<u8>) -> Result<()> {
        let flags = into.len();
        into.push(if change.side == Side::Right { RIGHT } else { 0 });
        if change.weight != 1 {
            into[flags] |= WEIGHTED;
            put_number(change.weight, into);
        }
        if change.time != 0 {
            into[flags] |= TIMED;
            put_number(change.time, into);
        }
        if !change.order.is_empty() {
            into[flags] |= ORDERED;
            put_sized(change.order, into);
        }
        into.extend_from_slice(change.row);
        Ok(())
    }
}

/// The way into an operator.
pub struct Exchange {
    stage: Stage,
    topic: Topic<Raw, Wire>,
    /// The delays that make a row late, and the counter of such rows.
    lateness: Option<([i64; 2], Counter)>,
    is_stamped: bool,
}

/// Sends one stage's changes to an operator.
#[derive(Clone, Copy)]
pub struct Sender {
    output: Output<Raw, Wire>,
    lateness: Option<([i64; 2], Counter)>,
}

impl Exchange {
    pub(super) fn new(operator: &Operator, timing: Option<Timing>) -> Self {
        let stage = operator.job.stage();
        let in_event_time = timing.filter(|timing| timing.clock == Clock::Event);
        Self {
            topic: Topic::repartition_named(operator.name.clone()),
            lateness: in_event_time.map(|timing| (timing.delays, stage.late_counter(&operator.name))),
            is_stamped: timing.is_some_and(|timing| timing.clock == Clock::Processing),
            stage,
        }
    }

    /// The operator's stage, in which its results appear.
    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    /// Lets a stage send to it. Any number may.
    pub fn sender(&self, from: &Stage) -> Sender {
        let lateness = self.lateness.map(|(delays, _)| (delays, self.late_counter(from)));
        Sender { output: from.output(self.topic.clone()), lateness }
    }

    pub(super) fn late_counter(&self, stage: &Stage) -> Counter {
        stage.late_counter(self.topic.id())
    }

    pub(super) fn on_change(&self, process: impl Fn(Change<'_>, &mut Context) -> Result<()> + 'static) {
        let Self { lateness, is_stamped, .. } = *self;
        self.stage.on_record(self.topic.clone(), move |record, cx| {
            let mut change = Change { key: record.key, ..record.value };
            if is_stamped {
                change.time = cx.now();
            }
            // Only a sender that was taken for idle can be behind the watermark with a row that is in time for it.
            match lateness.filter(|(delays, _)| cx.watermark() > Some(deadline(&change, *delays))) {
                Some((_, late)) => cx.late(late),
                None => process(change, cx)?,
            }
            Ok(())
        });
    }
}

/// The last stream time at which a change is in time.
#[inline]
fn deadline(change: &Change<'_>, delays: [i64; 2]) -> i64 {
    change.time.saturating_add(delays[change.side as usize])
}

impl Sender {
    /// Sends a change, unless it is late.
    #[inline]
    pub fn send(self, change: Change<'_>, cx: &mut Context) -> Result<()> {
        match self.lateness.filter(|(delays, _)| cx.stream_time() > deadline(&change, *delays)) {
            Some((_, late)) => cx.late(late),
            None => cx.out.send(self.output, change.key, change)?,
        }
        Ok(())
    }
}
