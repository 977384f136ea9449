//! Dates and times as numbers. A local time counts microseconds from 1970 on the clocks of no zone.

use std::fmt;

use grete_core::{Error, Result};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};

use super::FINEST;

pub const MILLI: i64 = 1000;
pub const SECOND: i64 = 1000 * MILLI;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

#[cold]
pub fn out_of_range() -> Error {
    Error::permanent("a date lies outside the years -9999 to 9999")
}

#[inline]
fn moment(micros: i64) -> Result<Timestamp> {
    Timestamp::from_microsecond(micros).map_err(|_| out_of_range())
}

#[inline]
pub fn civil(local: i64) -> Result<DateTime> {
    Ok(Offset::UTC.to_datetime(moment(local)?))
}

#[inline]
pub fn local(civil: DateTime) -> Result<i64> {
    Ok(Offset::UTC.to_timestamp(civil).map_err(|_| out_of_range())?.as_microsecond())
}

#[inline]
pub fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    local(Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?.into()).ok()
}

/// What a zone's clocks show at an instant.
#[inline]
pub fn to_local(instant: i64, zone: &TimeZone) -> Result<i64> {
    Ok(instant + i64::from(zone.to_offset(moment(instant)?).seconds()) * SECOND)
}

/// The first instant at which they show a time, or the one that follows from it if they skip it.
pub fn to_instant(local: i64, zone: &TimeZone) -> Result<i64> {
    Ok(zone.to_timestamp(civil(local)?).map_err(|_| out_of_range())?.as_microsecond())
}

pub fn add_months(time: i64, months: i64) -> Result<i64> {
    let span = jiff::Span::new().try_months(months).map_err(|_| out_of_range())?;
    local(civil(time)?.checked_add(span).map_err(|_| out_of_range())?)
}

/// Keeps so many digits of a second's fraction.
#[inline]
pub fn truncate(micros: i64, digits: u8) -> i64 {
    match digits {
        FINEST => micros,
        3 => micros - micros.rem_euclid(MILLI),
        _ => micros - micros.rem_euclid(10_i64.pow((FINEST - digits).into())),
    }
}

/// A zone by its name, or one such as `GMT+08:00`.
pub fn zone(name: &str) -> Result<TimeZone> {
    let offset = name.trim_start_matches("GMT").trim_start_matches("UTC");
    let fixed = if offset.is_empty() { Some(0) } else { offset_of(offset) };
    match fixed.and_then(|micros| Offset::from_seconds((micros / SECOND) as i32).ok()) {
        Some(offset) => Ok(TimeZone::fixed(offset)),
        None => TimeZone::get(name).map_err(|_| {
            Error::permanent(format!("{name:?} is no time zone")).remedy("name one such as UTC or Europe/Berlin")
        }),
    }
}

/// Reads `Z`, `+8`, `+08:00` or `-0800`.
pub fn offset_of(text: &str) -> Option<i64> {
    if text == "Z" {
        return Some(0);
    }
    let mut rest = text.strip_prefix(['+', '-'])?.as_bytes();
    let hours = digits(&mut rest, 2)?;
    skip(&mut rest, b':');
    let minutes = if rest.is_empty() { 0 } else { digits(&mut rest, 2)? };
    rest.is_empty().then_some((hours * HOUR + minutes * MINUTE) * if text.starts_with('-') { -1 } else { 1 })
}

/// Takes a number of at least one digit.
#[inline(always)]
pub fn digits(rest: &mut &[u8], most: usize) -> Option<i64> {
    let mut number = i64::from(rest.first().filter(|byte| byte.is_ascii_digit())? - b'0');
    let mut length = 1;
    while let Some(digit) = rest.get(length).filter(|byte| length < most && byte.is_ascii_digit()) {
        number = number * 10 + i64::from(digit - b'0');
        length += 1;
    }
    *rest = &rest[length..];
    Some(number)
}

#[inline]
fn skip(rest: &mut &[u8], byte: u8) -> Option<()> {
    rest.strip_prefix(&[byte]).map(|after| *rest = after)
}

/// Takes the digits of a second's fraction.
#[inline]
pub fn fraction(rest: &mut &[u8], most: usize) -> Option<i64> {
    let before = rest.len();
    let number = digits(rest, most.min(9))?;
    Some(number * 10_i64.pow(9 - (before - rest.len()) as u32) / 1000)
}

#[inline]
fn take_date(rest: &mut &[u8]) -> Option<i64> {
    let year = digits(rest, 4)?;
    let month = skip(rest, b'-').and_then(|()| digits(rest, 2))?;
    midnight(year, month, skip(rest, b'-').and_then(|()| digits(rest, 2))?)
}

#[inline]
fn take_time(rest: &mut &[u8]) -> Option<i64> {
    let hour = digits(rest, 2).filter(|hour| *hour < 24)?;
    let sixty = |rest: &mut &[u8]| digits(rest, 2).filter(|number| *number < 60);
    let minute = skip(rest, b':').and_then(|()| sixty(rest))?;
    let second = skip(rest, b':').map_or(Some(0), |()| sixty(rest))?;
    let micros = skip(rest, b'.').map_or(Some(0), |()| fraction(rest, 9))?;
    Some(hour * HOUR + minute * MINUTE + second * SECOND + micros)
}

pub fn parse_time(text: &str) -> Option<i64> {
    let mut rest = text.as_bytes();
    take_time(&mut rest).filter(|_| rest.is_empty())
}

/// Reads a date, perhaps with a space or a `T` and a time, and then perhaps an offset, which it gives second.
#[inline]
pub fn parse(text: &str) -> Option<(i64, Option<i64>)> {
    let mut rest = text.as_bytes();
    let mut local = take_date(&mut rest)?;
    if skip(&mut rest, b' ').or_else(|| skip(&mut rest, b'T')).is_some() {
        local += take_time(&mut rest)?;
    }
    if rest.is_empty() {
        Some((local, None))
    } else {
        Some((local, Some(offset_of(&text[text.len() - rest.len()..])?)))
    }
}

/// How much of a time of day is written.
#[derive(Clone, Copy)]
pub enum Detail {
    /// So many digits of the fraction.
    Digits(u8),
    /// The fraction without its last zeros.
    Trimmed,
    /// The fraction in groups of three digits, as far as it is not zero.
    Grouped,
    /// The same, and without seconds if they are zero too.
    Least,
}

/// A time of day.
pub struct Clock(pub i64, pub Detail);

/// Writes a number's last digits.
#[inline(always)]
fn fill(places: &mut [u8], mut number: i64) {
    for place in places.iter_mut().rev() {
        *place = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

/// A date in the years from 0 on.
#[inline]
pub fn spell_date(date: Date) -> Option<[u8; 10]> {
    let mut text = *b"0000-00-00";
    fill(&mut text[..4], u16::try_from(date.year()).ok()?.into());
    fill(&mut text[5..7], date.month().into());
    fill(&mut text[8..], date.day().into());
    Some(text)
}

impl Clock {
    /// Spells it in some room.
    #[inline]
    pub fn spell<'a>(&self, text: &'a mut [u8; 15]) -> &'a [u8] {
        let time = self.0.rem_euclid(DAY);
        *text = *b"00:00:00.000000";
        fill(&mut text[..2], time / HOUR);
        fill(&mut text[3..5], time % HOUR / MINUTE);
        fill(&mut text[6..8], time % MINUTE / SECOND);
        fill(&mut text[9..], time % SECOND);
        let needed = text[9..].iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1);
        let digits = match self.1 {
            Detail::Least if time % MINUTE == 0 => return &text[..5],
            Detail::Digits(digits) => digits.into(),
            Detail::Trimmed => needed,
            Detail::Grouped | Detail::Least => needed.next_multiple_of(3),
        };
        &text[..if digits > 0 { 9 + digits } else { 8 }]
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(self.spell(&mut [0; 15])).map_err(|_| fmt::Error)?)
    }
}
