//! Windows whose bounds follow from a time alone. Their times are milliseconds on the clocks of some zone.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

/// How windows lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A window of the full size starts at each step. They tumble if the two are equal.
    Hopping,
    /// Windows start together, and one ends at each step, until the size is reached. That is a multiple of the step.
    Cumulating,
}

/// A series of windows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Windowing {
    /// How they lie.
    pub shape: Shape,
    /// How long the longest is. It is positive.
    pub size: i64,
    /// How far apart their ends are. It is positive.
    pub step: i64,
    /// How far they are shifted from the start of 1970.
    pub offset: i64,
    /// Whose clocks they follow, if not those that event time is read from.
    pub zone: Option<TimeZone>,
}

impl Windowing {
    /// Windows of one millisecond, for rows that come with the last moment of a window of their own.
    pub fn by_the_millisecond(zone: Option<TimeZone>) -> Self {
        Self { shape: Shape::Hopping, size: 1, step: 1, offset: 0, zone }
    }

    #[inline]
    fn floor(&self, time: i64, unit: i64) -> i64 {
        time - (time - self.offset).rem_euclid(unit)
    }

    /// The first end of a window after a time.
    #[inline]
    pub(crate) fn end_after(&self, time: i64) -> i64 {
        self.floor(time - self.size, self.step) + self.step + self.size
    }

    /// The first and the last end of the windows that hold a time.
    #[inline]
    pub(crate) fn ends(&self, time: i64) -> [i64; 2] {
        let last = self.floor(time, if self.shape == Shape::Hopping { self.step } else { self.size }) + self.size;
        [if self.size == self.step { last } else { self.end_after(time) }, last]
    }

    #[inline]
    pub(crate) fn start_of(&self, end: i64) -> i64 {
        if self.shape == Shape::Hopping { end - self.size } else { self.floor(end - 1, self.size) }
    }

    /// The start and end of each window that holds a time, the earliest end first.
    #[inline]
    pub fn around(&self, time: i64) -> impl Iterator<Item = [i64; 2]> + '_ {
        let [first, last] = self.ends(time);
        let ends = std::iter::successors(Some(first), |end| Some(end + self.step));
        ends.take_while(move |end| *end <= last).map(|end| [self.start_of(end), end])
    }

    /// The earliest time that lies in the same windows. Rows are combined by it before they are spread over those.
    #[inline]
    pub(super) fn slice(&self, time: i64) -> i64 {
        self.floor(time, self.step).max(self.end_after(time) - self.step)
    }

    /// The first moment of the window that has this last moment.
    pub(super) fn opening(&self, last: i64) -> i64 {
        self.closing(self.start_of(self.local(last) + 1))
    }

    /// What the zone's clocks show at a moment.
    pub fn local(&self, moment: i64) -> i64 {
        let offset = self.zone.as_ref().zip(Timestamp::from_millisecond(moment).ok());
        moment + offset.map_or(0, |(zone, moment)| i64::from(zone.to_offset(moment).seconds()) * 1000)
    }

    /// The moment from which the zone's clocks stay past a window with this end.
    #[inline]
    pub fn closing(&self, end: i64) -> i64 {
        let Some(zone) = &self.zone else { return end };
        let last = Timestamp::from_millisecond(end - 1).map(|last| Offset::UTC.to_datetime(last));
        last.and_then(|last| zone.to_ambiguous_timestamp(last).later()).map_or(end, |last| last.as_millisecond() + 1)
    }
}
