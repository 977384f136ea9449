//! Windows whose bounds follow from a time alone. Their times are milliseconds on the clocks of some zone.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

/// How windows lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A window of the full size starts at each step. They tumble if the two are equal.
    Hopping,
    /// Windows start together, and one ends at each step, until the size is reached.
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

    fn floor(&self, time: i64, unit: i64) -> i64 {
        time - (time - self.offset).rem_euclid(unit)
    }

    /// The start and end of each window that holds a time, the earliest end first.
    #[inline]
    pub fn around(&self, time: i64) -> impl Iterator<Item = [i64; 2]> + use<> {
        let Self { shape, size, step, .. } = *self;
        let (first_end, last_end) = match shape {
            Shape::Hopping => (self.floor(time - size, step) + step + size, self.floor(time, step) + size),
            Shape::Cumulating => (self.floor(time, step) + step, self.floor(time, size) + size),
        };
        let start = move |end: i64| if shape == Shape::Hopping { end - size } else { last_end - size };
        (first_end..=last_end).step_by(step as usize).map(move |end| [start(end), end])
    }

    /// The earliest time that lies in the same windows. Rows are combined by it before they are spread over those.
    #[inline]
    pub(super) fn slice(&self, time: i64) -> i64 {
        self.floor(time, self.step).max(self.floor(time - self.size, self.step) + self.size)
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
