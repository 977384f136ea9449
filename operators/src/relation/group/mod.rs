//! Folds each key's rows into a sum, for ever or in windows. Rows are combined between commits, before they travel.

pub mod sessions;
mod shown;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use grete_task::codec::{Codec, I64, Raw};
use grete_task::engine::{Rewriting, StageTiming};
use grete_task::{At, Clock, Context, Counter, KeyedBy, Result, Stage, Store};

use self::sessions::{Run, Sessions};
use self::shown::TimedKey;
use super::layout::{Entries, Stored, load, put_number, put_sized, start_key, take_number, take_sized};
use super::{Change, Exchange, Operator, Sender, Side, Timing, Windowing};

/// A group's members go in further records once one is this large.
const RECORD_BYTES: usize = 128 << 10;

/// How the parts that [`Combiner::add`] makes become a group's sum.
pub trait Fold: 'static {
    /// Writes the sum after a part, and after the members that came and went. Either is empty if there is none.
    /// Writing nothing says that the group has no rows left.
    fn merge(&self, sum: &[u8], part: &[u8], members: &Members, into: &mut Vec<u8>, cx: &mut Context) -> Result<()>;

    /// Whether its groups [count members](Combiner::count).
    fn has_members(&self) -> bool {
        false
    }
}

/// The distinct values in a group, each in an entry of its own, so that there may be any number.
pub struct Members {
    store: Option<Store<Stored, Stored>>,
    /// What the stored keys of the group at hand start with.
    prefix: Vec<u8>,
    /// Those that have just come, with a value, or gone.
    turnover: Entries,
}

impl Members {
    pub(super) fn none() -> Self {
        Self { store: None, prefix: Vec::new(), turnover: Entries::default() }
    }

    /// Each value that the part brings into the group, with 1, or that it takes out, with -1.
    pub fn turnover(&self) -> impl Iterator<Item = (&[u8], i64)> {
        self.turnover.iter().map(|(member, came)| (member, if came.is_empty() { -1 } else { 1 }))
    }

    /// The least of those that start with some bytes.
    pub fn first(&self, start: &[u8], cx: &mut Context) -> Result<Option<Vec<u8>>> {
        let Some(store) = self.store else { return Ok(None) };
        let first = cx.state.prefix(store, [&self.prefix, start].concat())?.next().transpose()?;
        first.map(|entry| Ok(entry.key()?[self.prefix.len()..].to_vec())).transpose()
    }

    fn apply(&mut self, mut changes: &[u8], cx: &mut Context) -> Result<()> {
        self.turnover.clear();
        let Some(store) = self.store else { return Ok(()) };
        let length = self.prefix.len();
        while !changes.is_empty() {
            let member = take_sized(&mut changes)?;
            self.prefix.extend_from_slice(member);
            let before = cx.state.get(store, &self.prefix)?.map_or(Ok(0), |mut count| take_number(&mut count))?;
            let count = before + take_number(&mut changes)?;
            if count > 0 {
                cx.state.put(store, &self.prefix, &(count ^ i64::MIN).to_be_bytes())?;
            } else {
                cx.state.delete(store, &self.prefix)?;
            }
            if (before > 0) != (count > 0) {
                self.turnover.push(member, if count > 0 { &[1] } else { &[] });
            }
            self.prefix.truncate(length);
        }
        Ok(())
    }

    fn clear(&mut self, cx: &mut Context) -> Result<()> {
        let Some(store) = self.store else { return Ok(()) };
        self.turnover.load(store, &self.prefix, usize::MAX, cx)?;
        self.turnover.delete(store, cx)
    }
}

/// What the operator's stage works with.
struct Folding<F> {
    fold: F,
    members: Members,
    old: Vec<u8>,
    new: Vec<u8>,
}

impl<F: Fold> Folding<F> {
    fn new(operator: &Operator, stage: &Stage, fold: F) -> RefCell<Self> {
        let store = fold.has_members().then(|| operator.store(stage, "-members", KeyedBy::FirstOfPair));
        let members = Members { store, ..Members::none() };
        RefCell::new(Self { fold, members, old: Vec::new(), new: Vec::new() })
    }

    /// Makes `new` from `old` and what a combiner sent: a part, and then members with their weights.
    fn merge(&mut self, mut sent: &[u8], cx: &mut Context) -> Result<()> {
        let part = take_sized(&mut sent)?;
        self.members.apply(sent, cx)?;
        self.new.clear();
        self.fold.merge(&self.old, part, &self.members, &mut self.new, cx)?;
        if self.new.is_empty() { self.members.clear(cx) } else { Ok(()) }
    }
}

/// The way into a grouping.
pub struct Groups {
    pub(super) exchange: Exchange,
    pub(super) spans: Option<Spans>,
}

/// What rows are grouped by in event time.
#[derive(Clone)]
pub(super) enum Spans {
    Windows(Rc<Windows>),
    Sessions(Sessions),
}

pub(super) struct Windows {
    windowing: Windowing,
    delay: i64,
}

impl Windows {
    fn is_open(&self, end: i64, time: i64) -> bool {
        time < self.windowing.closing(end) + self.delay
    }
}

/// Gives `emit` a key with its old and its new sum, whenever that changes. An empty sum stands for no group.
/// People see the store's keys as `K`, and its sums as `S`.
pub fn group<K: Codec, S: Codec>(
    operator: &Operator,
    fold: impl Fold,
    emit: impl Fn(&[u8], [&[u8]; 2], &mut Context) -> Result<()> + 'static,
) -> Groups {
    let exchange = Exchange::new(operator, None);
    let sums: Store<Stored<K>, Stored<S>> = operator.store(exchange.stage(), "", KeyedBy::Key);
    let folding = Folding::new(operator, exchange.stage(), fold);
    exchange.on_change(move |change, cx| {
        let folding = &mut *folding.borrow_mut();
        load(sums, change.key, &mut folding.old, cx)?;
        start_key(change.key, &mut folding.members.prefix);
        folding.merge(change.row, cx)?;
        if folding.new.is_empty() {
            cx.state.delete(sums, change.key)?;
        } else {
            cx.state.put(sums, change.key, &folding.new)?;
        }
        if folding.old == folding.new { Ok(()) } else { emit(change.key, [&folding.old, &folding.new], cx) }
    });
    Groups { exchange, spans: None }
}

/// Gives `emit` a key, a window's start and end, and their sum, once the clock is the delay past that end.
/// People see the store's keys as `K`, and its sums as `S`.
pub fn group_in_windows<K: Codec, S: Codec>(
    operator: &Operator,
    windowing: Windowing,
    timing: Timing,
    fold: impl Fold,
    emit: impl Fn(&[u8], [i64; 2], &[u8], &mut Context) -> Result<()> + 'static,
) -> Groups {
    let exchange = Exchange::new(operator, None);
    let stage = exchange.stage();
    let delay = timing.delay(Side::Left);
    let sums: Store<At<Stored<TimedKey<K, 2>>>, Stored<S>> =
        stage.timed_store(&operator.name, timing.clock, Duration::from_millis(delay as u64), "windows");
    stage.keyed_by(KeyedBy::FirstOfPair, sums);
    let folding = Rc::new(Folding::new(&Operator { time_to_live: None, ..operator.clone() }, stage, fold));
    let windows = Rc::new(Windows { windowing, delay });
    let late = exchange.late_counter(stage);

    let closing = folding.clone();
    let windowing = windows.windowing.clone();
    let partial = operator.partial_counter();
    stage.on_due(sums, move |(_, stored_key), sum, cx| {
        let members = &mut closing.borrow_mut().members;
        stored_key.clone_into(&mut members.prefix);
        members.clear(cx)?;
        let mut rest = stored_key;
        let key = take_sized(&mut rest)?;
        let [start, end] = [take_number(&mut rest)?, take_number(&mut rest)?];
        if timing.clock == Clock::Event && cx.state.has_missed(sums, windowing.closing(start)) {
            return cx.count(&partial, 1);
        }
        emit(key, [start, end], sum, cx)
    });

    let in_event_time = (timing.clock == Clock::Event).then(|| Spans::Windows(windows.clone()));
    exchange.on_change(move |change, cx| {
        let folding = &mut *folding.borrow_mut();
        let (time, first_end) = match timing.clock {
            Clock::Event => (change.time, take_number(&mut { change.order })?),
            Clock::Processing => (windows.windowing.local(cx.now()), i64::MIN),
        };
        for [start, end] in windows.windowing.around(time).filter(|[_, end]| *end >= first_end) {
            // Only a sender that was taken for idle, or whose delay was raised, can be behind this.
            let reached = cx.watermark().map(|time| time.max(cx.state.least_time(sums)));
            if timing.clock == Clock::Event && reached.is_some_and(|time| !windows.is_open(end, time)) {
                cx.late(late);
                continue;
            }
            let stored_key = &mut folding.members.prefix;
            start_key(change.key, stored_key);
            put_number(start, stored_key);
            put_number(end, stored_key);
            let closing = windows.windowing.closing(end);
            cx.state.get(sums, (closing, stored_key))?.unwrap_or_default().clone_into(&mut folding.old);
            folding.merge(change.row, cx)?;
            if folding.new.is_empty() {
                cx.state.delete(sums, (closing, &folding.members.prefix))?;
            } else {
                cx.state.put(sums, (closing, &folding.members.prefix), &folding.new)?;
            }
        }
        Ok(())
    });
    Groups { exchange, spans: in_event_time }
}

/// Combines one stage's rows by group, and sends the parts before each commit.
pub struct Combiner {
    /// By a group's place, which is its key and, in windows, its slice and the end of its first open window.
    parts: Store<Raw, Raw>,
    /// By a place and a member, its weight.
    members: Store<Raw, I64>,
    spans: Option<(Spans, Counter)>,
    place: RefCell<Vec<u8>>,
}

impl Groups {
    /// The operator's stage, in which its results appear.
    pub fn stage(&self) -> &Stage {
        self.exchange.stage()
    }

    /// Lets a stage send to it. Any number may.
    pub fn combiner(&self, from: &Stage) -> Combiner {
        let slice = self.spans.as_ref().map(|spans| match spans {
            Spans::Windows(windows) => windows.windowing.step,
            Spans::Sessions(sessions) => sessions.gap,
        });
        let parts = from.sliced_buffer(slice);
        let members = from.sliced_buffer(slice);
        let sender = self.exchange.sender(from);
        from.on_flush(move |cx| flush(parts, members, sender, cx));
        let spans = self.spans.clone().map(|spans| (spans, self.exchange.late_counter(from)));
        Combiner { parts, members, spans, place: RefCell::default() }
    }
}

impl Combiner {
    /// Has `add` append the group's new part, given its old one, which may be empty. `time` is on the windows' clocks.
    /// Says whether the row counts, which it does not if it is late.
    #[inline]
    pub fn add(
        &self,
        key: &[u8],
        time: i64,
        cx: &mut Context,
        add: impl FnOnce(&[u8], &mut Vec<u8>) -> Result<()>,
    ) -> Result<bool> {
        let place = &mut *self.place.borrow_mut();
        start_key(key, place);
        if let Some((Spans::Windows(windows), late)) = &self.spans {
            let mut ends = windows.windowing.around(time).map(|[_, end]| end).peekable();
            if ends.peek().is_none() {
                return Ok(false);
            }
            let Some(first_end) = ends.find(|end| windows.is_open(*end, cx.stream_time())) else {
                cx.late(*late);
                return Ok(false);
            };
            put_number(windows.windowing.slice(time), place);
            put_number(first_end, place);
        }
        match &self.spans {
            Some((Spans::Sessions(sessions), late)) if sessions.is_late(time, cx.stream_time()) => {
                cx.late(*late);
                return Ok(false);
            }
            Some((Spans::Sessions(sessions), _)) => put_number(sessions.slice(time), place),
            _ => {}
        }
        let has_runs = matches!(self.spans, Some((Spans::Sessions(_), _)));
        cx.state.rewrite(self.parts, place, |mut old, part| {
            if has_runs {
                let run = old.map(Run::of).transpose()?.unwrap_or(Run { first: time, last: time, sum: &[] });
                Run { first: run.first.min(time), last: run.last.max(time), sum: &[] }.put(part);
                old = Some(run.sum);
            }
            add(old.unwrap_or_default(), part)
        })?;
        Ok(true)
    }

    /// Counts a value among the [`Members`] of the group that was last added to.
    #[inline]
    pub fn count(&self, member: &[u8], weight: i64, cx: &mut Context) -> Result<()> {
        let place = &mut *self.place.borrow_mut();
        let length = place.len();
        place.extend_from_slice(member);
        let counted = cx.state.update(self.members, place, |count| *count += weight);
        place.truncate(length);
        counted.map(drop)
    }
}

fn flush(parts: Store<Raw, Raw>, members: Store<Raw, I64>, sender: Sender, cx: &mut Context) -> Result<()> {
    let mut counted = Entries::default();
    let mut row = Vec::new();
    cx.empty(members, |member, weight, _| {
        if weight != 0 {
            row.clear();
            put_number(weight, &mut row);
            counted.push(member, &row);
        }
        Ok(())
    })?;
    counted.sort();
    cx.empty(parts, |place, part, cx| {
        let mut order = place;
        let key = take_sized(&mut order)?;
        let time = if order.is_empty() { 0 } else { take_number(&mut order)? };
        let change = Change { key, order, time, weight: 1, ..Change::default() };
        row.clear();
        put_sized(part, &mut row);
        for (member, weight) in counted.under(place) {
            if row.len() > RECORD_BYTES {
                sender.send(Change { row: &row, ..change }, cx)?;
                row.clear();
                put_sized(&[], &mut row);
            }
            put_sized(&member[place.len()..], &mut row);
            row.extend_from_slice(weight);
        }
        sender.send(Change { row: &row, ..change }, cx)
    })
}
