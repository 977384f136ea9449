//! A stream in the order of its event times, and what SQL calls OVER.

use std::cell::RefCell;
use std::time::Duration;

use grete_task::codec::Codec;
use grete_task::{Clock, Context, Result};

use crate::frame::Frame;
use crate::keys::{KeyBytes, decode, pack, restore, unpack};
use crate::relation::{Change, Moment, Operator, Reach, Timing, in_time_order};
use crate::stream::Outlet;
use crate::{Stream, millis};

impl<K: Codec, V: Codec> Stream<K, V> {
    /// Each key's records in the order of their event times. Those of one time keep the order in which they arrive.
    ///
    /// A record that is more than `grace` behind its own partition is late: it is kept as a dead letter, and counted
    /// as `NAME-late`. Results have no headers. An [aggregate](crate::Aggregate) after it is a running one.
    pub fn sort_by_time(&self, name: &str, grace: Duration) -> Self {
        self.in_order(name, Reach::Rows(0), grace, |key, moment, frame, next: &Outlet<K, V>, cx| {
            moment.rows.iter().try_for_each(|row| next.emit(key, &restore::<V>(unpack(row))?, frame, cx))
        })
    }

    /// Like [`sort_by_time`](Self::sort_by_time), with a result for each value. The closure gets it, and a frame of up
    /// to `preceding` of its key's values before it and then itself. Name the results' codec: `over_rows::<U64>(…)`.
    pub fn over_rows<A: Codec>(
        &self,
        name: &str,
        preceding: usize,
        grace: Duration,
        result: impl for<'r> Fn(&'r V::View<'_>, &'r [V::View<'_>]) -> A::View<'r> + 'static,
    ) -> Stream<K, A> {
        self.over(name, Reach::Rows(preceding), grace, result)
    }

    /// The same with a frame of all the key's values that are at most `preceding` older, or of the same time.
    pub fn over_span<A: Codec>(
        &self,
        name: &str,
        preceding: Duration,
        grace: Duration,
        result: impl for<'r> Fn(&'r V::View<'_>, &'r [V::View<'_>]) -> A::View<'r> + 'static,
    ) -> Stream<K, A> {
        self.over(name, Reach::Millis(millis(preceding)), grace, result)
    }

    fn over<A: Codec>(
        &self,
        name: &str,
        reach: Reach,
        grace: Duration,
        result: impl for<'r> Fn(&'r V::View<'_>, &'r [V::View<'_>]) -> A::View<'r> + 'static,
    ) -> Stream<K, A> {
        let results = self.in_order(name, reach, grace, move |key, moment, frame, next: &Outlet<K, A>, cx| {
            let values = moment.rows.iter().map(|row| restore::<V>(unpack(row))).collect::<Result<Vec<_>>>()?;
            (moment.earlier..values.len()).try_for_each(|at| {
                let end = if matches!(reach, Reach::Rows(_)) { at + 1 } else { values.len() };
                next.emit(key, &result(&values[at], &values[reach.first_for(at)..end]), frame, cx)
            })
        });
        let span = if let Reach::Millis(span) = reach { span } else { 0 };
        Stream { reach: results.reach + span, ..results }
    }

    fn in_order<A: Codec>(
        &self,
        name: &str,
        reach: Reach,
        grace: Duration,
        step: impl Fn(&K::View<'_>, Moment<'_>, &Frame, &Outlet<K, A>, &mut Context) -> Result<()> + 'static,
    ) -> Stream<K, A> {
        self.needs_time();
        let delay = millis(grace) + self.delay;
        let timing = Timing { clock: Clock::Event, delays: [delay; 2] };
        let outlet = Outlet::<K, A>::default();
        let next = outlet.clone();
        let exchange = in_time_order(&Operator::new(self.stage.job(), name), timing, reach, move |moment, _, cx| {
            step(&decode::<K>(moment.key)?, moment, &Frame::at(moment.time), &next, cx)
        });
        let sender = exchange.sender(&self.stage);
        let keys = KeyBytes::default();
        let packed = RefCell::new(Vec::new());
        self.consume(move |key, value, frame, cx| {
            let row = &mut *packed.borrow_mut();
            row.clear();
            pack::<V>(Some(value), row)?;
            let time = frame.event_time()?;
            keys.with::<K, _>(key, |key| sender.send(Change { key, row, time, weight: 1, ..Change::default() }, cx))
        });
        Stream { delay: delay + 1, ..self.after(exchange.stage(), outlet) }
    }
}
