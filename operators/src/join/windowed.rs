//! Joins two streams within a span of event time. Each side's records are held until nothing can match them any more.

use std::rc::Rc;
use std::time::Duration;

use grete_task::codec::Codec;
use grete_task::{Clock, Context, Counter, Result, Store, Timers};

use super::{Join, Matches, Tickets, View, together};
use crate::keys::{Bytes, KeyBytes, decode, key_at, pack, split_key_at, unpack};
use crate::stream::Frame;
use crate::{Stream, millis};

/// A held record's first byte, before its packed value.
const ALONE: u8 = 0;
const MATCHED: u8 = 1;

impl<K: Codec, L: Codec> Stream<K, L> {
    /// Pairs records with equal keys whose times are at most `within` apart.
    ///
    /// A record that is more than `grace` behind its own partition is late: it is dropped, and counted as
    /// `NAME-late`. Records without a match come out once none can arrive. Results have no headers.
    pub fn join<R: Codec>(&self, name: &str, other: &Stream<K, R>, within: Duration, grace: Duration) -> Join<K, L, R> {
        let (left, right) = together(name, self, other);
        let (stage, matches) = (&left.stage, Matches::<K, L, R>::default());
        let (within, linger) = (millis(within), millis(grace) + left.delay.max(right.delay));
        let rule =
            Rule { within, linger, tickets: Tickets::new(stage, name), late: stage.counter(&format!("{name}-late")) };
        let (lefts, rights) = (Side::new(&left, &format!("{name}-left")), Side::new(&right, &format!("{name}-right")));

        let (to_left, to_right, wanted) = (matches.clone(), matches.clone(), matches.clone());
        let wanted = Rc::new(move |side: usize| wanted.0.alone.get()[side]);
        let right_wanted = wanted.clone();
        rule.attach(
            &left,
            lefts,
            rights,
            move || right_wanted(1),
            move |key, left, right, frame, cx| to_left.emit(key, Some(left), right, frame, cx),
        );
        rule.attach(
            &right,
            rights,
            lefts,
            move || wanted(0),
            move |key, right, left, frame, cx| to_right.emit(key, left, Some(right), frame, cx),
        );
        Join { place: Stream { delay: within + linger + 1, merged_by_time: false, ..left.follower() }, matches }
    }
}

struct Side<K, V> {
    held: Store<Bytes<K>, Bytes<V>>,
    timers: Timers<Bytes<K>>,
}

impl<K: Codec, V: Codec> Side<K, V> {
    fn new(stream: &Stream<K, V>, name: &str) -> Self {
        Self { held: stream.stage.store(name), timers: stream.stage.timers(&format!("{name}-timers"), Clock::Event) }
    }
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
    tickets: Tickets,
    late: Counter,
}

impl Rule {
    /// Sets up one side. The other's records are marked as matched only if someone wants those that are not.
    fn attach<K: Codec, V: Codec, W: Codec>(
        self,
        stream: &Stream<K, V>,
        own: Side<K, V>,
        other: Side<K, W>,
        marks_others: impl Fn() -> bool + 'static,
        emit: impl Fn(&View<K>, &View<V>, Option<&View<W>>, &Frame, &mut Context) -> Result<()> + Clone + 'static,
    ) {
        let (keys, emit_alone) = (KeyBytes::default(), emit.clone());
        stream.consume(move |key, value, frame, cx| {
            let time = frame.timestamp;
            if cx.stream_time() > time.saturating_add(self.linger) {
                self.late.add(1, cx);
                return Ok(());
            }
            keys.with::<K, _>(key, |bytes| {
                let (from, to) = (
                    key_at(bytes, time.saturating_sub(self.within)),
                    key_at(bytes, time.saturating_add(self.within + 1)),
                );
                let partners: Vec<_> = cx
                    .state
                    .range(other.held, &from[..]..&to[..])?
                    .map(|entry| Ok(entry?.into_owned()))
                    .collect::<Result<_>>()?;
                for partner in &partners {
                    let (ticket, Some((&status, packed))) = (partner.key()?, partner.value()?.split_first()) else {
                        continue;
                    };
                    if status == ALONE && marks_others() {
                        cx.state.put(other.held, ticket, &[&[MATCHED], packed].concat())?;
                    }
                    emit(
                        key,
                        value,
                        Some(&W::decode(unpack(packed))?),
                        &Frame::at(time.max(split_key_at(ticket)?.1)),
                        cx,
                    )?;
                }
                let (ticket, mut held) =
                    (self.tickets.next(bytes, time, cx)?, vec![if partners.is_empty() { ALONE } else { MATCHED }]);
                pack::<V>(Some(value), &mut held)?;
                cx.state.put(own.held, &ticket, &held)?;
                cx.state.set_timer(own.timers, &ticket, time.saturating_add(self.within + self.linger + 1))
            })
        });

        stream.stage.on_timer(own.timers, move |ticket, _, cx| {
            let alone =
                cx.state.get(own.held, ticket)?.and_then(|held| held.strip_prefix(&[ALONE])).map(<[u8]>::to_vec);
            cx.state.delete(own.held, ticket)?;
            let (key, time) = split_key_at(ticket)?;
            alone.map_or(Ok(()), |packed| {
                emit_alone(&decode::<K>(key)?, &V::decode(unpack(&packed))?, None, &Frame::at(time), cx)
            })
        });
    }
}
