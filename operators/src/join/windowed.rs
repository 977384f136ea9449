//! Joins two streams within a span of event time.
//!
//! Each side's records are held in lists, by key and slice of time, until nothing can match them any more. A slice is
//! as long as the farther bound, so a record's partners lie in at most three lists.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::time::Duration;

use grete_task::codec::{Codec, Unit};
use grete_task::{Clock, Context, Counter, Error, KeyedBy, Result, Timers};

use super::{Join, Matches, View, together};
use crate::frame::Frame;
use crate::keys::{KeyBytes, decode, pack, restore, unpack};
use crate::list_state::{ListState, Numbered};
use crate::relation::{self, partners};
use crate::{Stream, millis, span};

/// A held record is one of these, its time, and its packed value.
const ALONE: u8 = 0;
const MATCHED: u8 = 1;

fn open(held: &[u8]) -> Result<(bool, i64, &[u8])> {
    let parts = held.split_first().and_then(|(status, rest)| Some((status, rest.split_first_chunk()?)));
    let (status, (time, packed)) =
        parts.ok_or_else(|| Error::permanent("a join's store holds what it did not write"))?;
    Ok((*status == ALONE, i64::from_be_bytes(*time), packed))
}

impl<K: Codec, L: Codec> Stream<K, L> {
    /// Pairs records with equal keys whose times are at most `within` apart.
    ///
    /// A record that is more than `grace` behind its own partition is late: it is kept as a dead letter, and counted
    /// as `NAME-late`. Records without a match come out once none can arrive. Results have no headers. Another `within`
    /// needs another name.
    pub fn join<R: Codec>(&self, name: &str, other: &Stream<K, R>, within: Duration, grace: Duration) -> Join<K, L, R> {
        self.join_between(name, other, within, within, grace)
    }

    /// Like [`join`](Self::join), where the other record is at most `before` earlier than this one, or `after` later.
    pub fn join_between<R: Codec>(
        &self,
        name: &str,
        other: &Stream<K, R>,
        before: Duration,
        after: Duration,
        grace: Duration,
    ) -> Join<K, L, R> {
        let (left, right) = together(name, self, other);
        let matches = Matches::<K, L, R>::default();
        let bounds = -millis(before)..=millis(after);
        let within = millis(before.max(after));
        let linger = millis(grace) + left.delay.max(right.delay);
        let rule = Rule { within, linger, late: left.stage.late_counter(name) };
        let layout = match before == after {
            true => format!("within {within} ms"),
            false => format!("from {} to {} ms", bounds.start(), bounds.end()),
        };
        let lefts = rule.side(&left, &format!("{name}-left"), &layout);
        let rights = rule.side(&right, &format!("{name}-right"), &layout);

        let (wanted, to) = (matches.clone(), matches.clone());
        let emit = move |key: &View<K>, left: &View<L>, right: Option<&View<R>>, frame: &Frame, cx: &mut Context| {
            to.emit(key, Some(left), right, frame, cx)
        };
        rule.attach(
            name,
            &left,
            (lefts, rights),
            partners(relation::Side::Left, &bounds),
            move || wanted.0.alone.get(),
            emit,
        );
        let (wanted, to) = (matches.clone(), matches.clone());
        let emit = move |key: &View<K>, right: &View<R>, left: Option<&View<L>>, frame: &Frame, cx: &mut Context| {
            to.emit(key, left, Some(right), frame, cx)
        };
        rule.attach(
            name,
            &right,
            (rights, lefts),
            partners(relation::Side::Right, &bounds),
            move || wanted.0.alone.get().swapped(),
            emit,
        );
        let both: Stream<K, Unit> = left.follower_of_both(&right);
        both.needs_time();
        Join {
            place: Stream { delay: within + linger + 1, merged_by_time: false, reach: both.reach + within, ..both },
            matches,
        }
    }
}

struct Side<K, V> {
    /// Under the ends of their slices, in a timed store that drops them.
    held: ListState<K, V>,
    /// Under their own times, the records to send if they are still alone.
    alone: Timers<Numbered<K>>,
}

impl<K, V> Copy for Side<K, V> {}

impl<K, V> Clone for Side<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

#[derive(Clone, Copy)]
struct Rule {
    /// The farther of the two bounds.
    within: i64,
    /// How far behind its stream a record may be.
    linger: i64,
    late: Counter,
}

impl Rule {
    fn side<K: Codec, V: Codec>(self, stream: &Stream<K, V>, name: &str, layout: &str) -> Side<K, V> {
        // By then nothing can match a record any more.
        let expiry = span(self.within + self.linger + 1);
        let (stage, numbered) = (&stream.stage, KeyedBy::Wrapped { front: 0, back: size_of::<u32>() });
        Side {
            held: ListState(stage.keyed_by(numbered, stage.timed_store(name, Clock::Event, expiry, layout))),
            alone: stage.keyed_by(numbered, stage.timed_store(&format!("{name}-timers"), Clock::Event, expiry, layout)),
        }
    }

    /// The end of the slice that a time is in.
    #[inline]
    fn slice(self, time: i64) -> i64 {
        time - time.rem_euclid(self.within + 1) + self.within + 1
    }

    /// Sets up one side, as the left one. `reach` has the times of a record's partners, less its own.
    fn attach<K: Codec, V: Codec, W: Codec>(
        self,
        name: &str,
        stream: &Stream<K, V>,
        (own, other): (Side<K, V>, Side<K, W>),
        reach: RangeInclusive<i64>,
        wanted: impl Fn() -> crate::matches::Alone + 'static,
        emit: impl Fn(&View<K>, &View<V>, Option<&View<W>>, &Frame, &mut Context) -> Result<()> + Clone + 'static,
    ) {
        let (keys, emit_alone, scratch) = (KeyBytes::default(), emit.clone(), RefCell::new(Vec::new()));
        let earliest = *reach.start();
        stream.consume(move |key, value, frame, cx| {
            let (time, wanted) = (frame.event_time()?, wanted());
            if cx.stream_time().max(cx.state.least_time(own.alone)) > time + self.linger {
                return cx.late_as::<K, V>(self.late, (key, value), time);
            }
            keys.with::<K, _>(key, |key_bytes| {
                let (mut slice, mut status) = (self.slice(time + earliest), ALONE);
                while slice - self.within - 1 <= time + reach.end() {
                    other.held.visit((slice, key_bytes), cx, |number, held, cx| {
                        let (is_alone, its_time, packed) = open(held)?;
                        if !reach.contains(&(its_time - time)) {
                            return Ok(());
                        } else if is_alone && wanted.right {
                            other.held.set((slice, key_bytes), number, &[&[MATCHED], &held[1..]].concat(), cx)?;
                        }
                        status = MATCHED;
                        emit(key, value, Some(&restore::<W>(unpack(packed))?), &Frame::at(time.max(its_time)), cx)
                    })?;
                    slice += self.within + 1;
                }

                let mut held = scratch.borrow_mut();
                held.clear();
                held.push(status);
                held.extend_from_slice(&time.to_be_bytes());
                pack::<V>(Some(value), &mut held)?;
                let number = own.held.push((self.slice(time), key_bytes), &held, cx)?;
                match status == ALONE && wanted.left {
                    true => cx.state.set_timer(own.alone, (key_bytes, number), time),
                    false => Ok(()),
                }
            })
        });

        let partial = format!("{name}-partial");
        stream.stage.on_timer(own.alone, move |(key, number), time, cx| {
            let Some(held) = own.held.get((self.slice(time), key), number, cx)? else { return Ok(()) };
            match open(&held)? {
                // Its partner may have passed before the join was added to the job.
                (true, ..) if cx.state.has_missed(other.held.0, time + earliest) => cx.count(&partial, 1),
                (true, _, packed) => {
                    emit_alone(&decode::<K>(key)?, &restore::<V>(unpack(packed))?, None, &Frame::at(time), cx)
                }
                _ => Ok(()),
            }
        });
    }
}
