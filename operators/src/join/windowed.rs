//! Joins two streams within a span of event time.
//!
//! Each side's records are held in piles, by key and slice of time, until nothing can match them any more. A slice is
//! as long as the span, so a record's partners lie in at most three piles.

use std::time::Duration;

use grete_task::codec::Codec;
use grete_task::{Clock, Context, Counter, Error, Result, Timers};

use super::{Join, Matches, View, together};
use crate::keys::{Bytes, KeyBytes, decode, key_at, move_to, pack, split_key_at, unpack};
use crate::piles::Piles;
use crate::stream::Frame;
use crate::{Stream, millis};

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
    /// A record that is more than `grace` behind its own partition is late: it is dropped, and counted as
    /// `NAME-late`. Records without a match come out once none can arrive. Results have no headers. Another `within`
    /// needs another name.
    pub fn join<R: Codec>(&self, name: &str, other: &Stream<K, R>, within: Duration, grace: Duration) -> Join<K, L, R> {
        let (left, right) = together(name, self, other);
        let matches = Matches::<K, L, R>::default();
        let (within, linger) = (millis(within), millis(grace) + left.delay.max(right.delay));
        let rule = Rule { within, linger, late: left.stage.counter(&format!("{name}-late")) };
        let (lefts, rights) = (rule.side(&left, &format!("{name}-left")), rule.side(&right, &format!("{name}-right")));

        let (wanted, to) = (matches.clone(), matches.clone());
        let emit = move |key: &View<K>, left: &View<L>, right: Option<&View<R>>, frame: &Frame, cx: &mut Context| {
            to.emit(key, Some(left), right, frame, cx)
        };
        rule.attach(&left, (lefts, rights), move || wanted.0.alone.get(), emit);
        let (wanted, to) = (matches.clone(), matches.clone());
        let emit = move |key: &View<K>, right: &View<R>, left: Option<&View<L>>, frame: &Frame, cx: &mut Context| {
            to.emit(key, left, Some(right), frame, cx)
        };
        rule.attach(&right, (rights, lefts), move || wanted.0.alone.get().swapped(), emit);
        Join { place: Stream { delay: within + linger + 1, merged_by_time: false, ..left.follower() }, matches }
    }
}

struct Side<K, V> {
    held: Piles<K, V>,
    /// Each names a pile to remove or, with a number after that, a record to send if it is still alone.
    timers: Timers<Bytes<K>>,
}

impl<K, V> Copy for Side<K, V> {}

impl<K, V> Clone for Side<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

#[derive(Clone, Copy)]
struct Rule {
    within: i64,
    /// How far behind its stream a record may be.
    linger: i64,
    late: Counter,
}

impl Rule {
    fn side<K: Codec, V: Codec>(self, stream: &Stream<K, V>, name: &str) -> Side<K, V> {
        Side {
            held: Piles(stream.stage.store_with_layout(name, &format!("within {} ms", self.within))),
            timers: stream.stage.timers(&format!("{name}-timers"), Clock::Event),
        }
    }

    /// The watermark at which nothing can match a record of this time any more.
    fn expiry(self, time: i64) -> i64 {
        time + self.within + self.linger + 1
    }

    /// Sets up one side, as the left one.
    fn attach<K: Codec, V: Codec, W: Codec>(
        self,
        stream: &Stream<K, V>,
        (own, other): (Side<K, V>, Side<K, W>),
        wanted: impl Fn() -> super::Alone + 'static,
        emit: impl Fn(&View<K>, &View<V>, Option<&View<W>>, &Frame, &mut Context) -> Result<()> + Clone + 'static,
    ) {
        let (keys, emit_alone, width) = (KeyBytes::default(), emit.clone(), self.within + 1);
        stream.consume(move |key, value, frame, cx| {
            let (time, wanted) = (frame.event_time()?, wanted());
            if cx.stream_time() > time + self.linger {
                self.late.add(1, cx);
                return Ok(());
            }
            let (mut pile, mut status) = (keys.with::<K, _>(key, |key| Ok(key_at(key, 0)))?, ALONE);
            for slice in (time - self.within).div_euclid(width)..=(time + self.within).div_euclid(width) {
                move_to(&mut pile, slice);
                other.held.visit(&pile, cx, |number, held, cx| {
                    let (is_alone, its_time, packed) = open(held)?;
                    if time.abs_diff(its_time) > self.within as u64 {
                        return Ok(());
                    } else if is_alone && wanted.right {
                        other.held.set(&pile, number, &[&[MATCHED], &held[1..]].concat(), cx)?;
                    }
                    status = MATCHED;
                    emit(key, value, Some(&W::decode(unpack(packed))?), &Frame::at(time.max(its_time)), cx)
                })?;
            }

            let (slice, mut held) = (time.div_euclid(width), Vec::with_capacity(256));
            move_to(&mut pile, slice);
            held.push(status);
            held.extend_from_slice(&time.to_be_bytes());
            pack::<V>(Some(value), &mut held)?;
            let number = own.held.push(&pile, &held, cx)?;
            if number == 0 {
                cx.state.set_timer(own.timers, &pile, self.expiry((slice + 1) * width))?;
            }
            if status == ALONE && wanted.left {
                pile.extend_from_slice(&number.to_be_bytes());
                cx.state.set_timer(own.timers, &pile, self.expiry(time))?;
            }
            Ok(())
        });

        stream.stage.on_timer(own.timers, move |name, now, cx| {
            let (key, slice, suffix) = split_key_at(name)?;
            let Ok(number) = suffix.try_into().map(u32::from_be_bytes) else {
                // The job may have been given more grace since the timer was set.
                let expiry = self.expiry((slice + 1) * width);
                return if now < expiry {
                    cx.state.set_timer(own.timers, name, expiry)
                } else {
                    own.held.remove(name, cx)
                };
            };
            let Some(held) = own.held.get(&name[..name.len() - suffix.len()], number, cx)? else { return Ok(()) };
            match open(&held)? {
                (true, time, _) if now < self.expiry(time) => cx.state.set_timer(own.timers, name, self.expiry(time)),
                (true, time, packed) => {
                    emit_alone(&decode::<K>(key)?, &V::decode(unpack(packed))?, None, &Frame::at(time), cx)
                }
                _ => Ok(()),
            }
        });
    }
}
