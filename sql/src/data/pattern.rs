//! Java's patterns for dates and times, such as `yyyy-MM-dd HH:mm`.

use std::fmt::Write;

use bumpalo::Bump;
use grete_core::{Error, Result};

use super::Value;
use super::calendar::{self, HOUR, MINUTE, SECOND};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const LETTERS: &str = "yuMdDEHhamsSXZ";

enum Part {
    Literal(char),
    /// A letter, and how often it is written.
    Field(char, usize),
}

pub struct Pattern(Vec<Part>);

fn named(name: &str, width: usize) -> &str {
    if width > 3 { name } else { &name[..3] }
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut letters = pattern.chars().peekable();
        let mut is_quoted = false;
        while let Some(letter) = letters.next() {
            match letter {
                '\'' if letters.next_if_eq(&'\'').is_some() => parts.push(Part::Literal('\'')),
                '\'' => is_quoted = !is_quoted,
                _ if is_quoted || !letter.is_ascii_alphabetic() && !"[]".contains(letter) => {
                    parts.push(Part::Literal(letter))
                }
                _ if LETTERS.contains(letter) => {
                    parts.push(Part::Field(
                        letter,
                        1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count().min(8),
                    ));
                }
                _ => {
                    return Err(Error::permanent(format!("the pattern letter {letter} is not supported")).remedy(
                        format!("use the letters {LETTERS}, and put other text in two single quotes each side"),
                    ));
                }
            }
        }
        Ok(Self(parts))
    }

    /// Spells a local time, in a zone that is so far ahead of UTC.
    pub fn format<'a>(&self, local: i64, offset: i64, arena: &'a Bump) -> Result<Value<'a>> {
        let time = calendar::civil(local)?;
        let mut text = bumpalo::collections::String::with_capacity_in(32, arena);
        for part in &self.0 {
            let number: i64 = match *part {
                Part::Field('y' | 'u', 2) => (time.year() % 100).into(),
                Part::Field('y' | 'u', _) => time.year().into(),
                Part::Field('M', ..=2) => time.month().into(),
                Part::Field('d', _) => time.day().into(),
                Part::Field('D', _) => time.day_of_year().into(),
                Part::Field('H', _) => time.hour().into(),
                Part::Field('h', _) => ((time.hour() + 11) % 12 + 1).into(),
                Part::Field('m', _) => time.minute().into(),
                Part::Field('s', _) => time.second().into(),
                Part::Field('S', width) => (time.subsec_nanosecond() / 10_i32.pow(9 - width as u32)).into(),
                _ => {
                    match *part {
                        Part::Literal(letter) => text.push(letter),
                        Part::Field('M', width) => text.push_str(named(MONTHS[time.month() as usize - 1], width)),
                        Part::Field('E', width) => {
                            text.push_str(named(DAYS[time.weekday().to_monday_zero_offset() as usize], width))
                        }
                        Part::Field('a', _) => text.push_str(if time.hour() < 12 { "AM" } else { "PM" }),
                        Part::Field('X', _) if offset == 0 => text.push('Z'),
                        Part::Field(letter, width) => {
                            write!(text, "{}{:02}", if offset < 0 { '-' } else { '+' }, offset.abs() / HOUR)?;
                            if letter == 'Z' || width > 1 || offset % HOUR != 0 {
                                let colon = if letter == 'X' && width > 2 { ":" } else { "" };
                                write!(text, "{colon}{:02}", offset.abs() % HOUR / MINUTE)?;
                            }
                        }
                    }
                    continue;
                }
            };
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(number);
            if let Part::Field(_, width) = *part {
                text.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
            }
            text.push_str(digits);
        }
        Ok(Value::Text(text.into_bump_str()))
    }

    /// Reads a local time and any offset from the start of some text, and gives how many bytes follow.
    pub fn parse(&self, text: &str) -> Option<(i64, Option<i64>, usize)> {
        let [mut year, mut month, mut day, mut time] = [1970, 1, 1, 0];
        let mut offset = None;
        let mut rest = text.as_bytes();
        let word = |rest: &mut &[u8], names: &[&str], width: usize| {
            let starts = |name: &str| rest.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()));
            let at = names.iter().position(|name| starts(if name.len() > 2 { named(name, width) } else { name }))?;
            *rest = &rest[if width > 3 { names[at].len() } else { names[at].len().min(3) }..];
            Some(at as i64)
        };
        let below = |rest: &mut &[u8], limit: i64| calendar::digits(rest, 2).filter(|number| *number < limit);
        let mut day_of_year = 1;
        for part in &self.0 {
            match *part {
                Part::Literal(letter) => rest = rest.strip_prefix(letter.encode_utf8(&mut [0; 4]).as_bytes())?,
                Part::Field('y' | 'u', 2) => year = 2000 + calendar::digits(&mut rest, 2)?,
                Part::Field('y' | 'u', _) => year = calendar::digits(&mut rest, 4)?,
                Part::Field('M', ..=2) => month = calendar::digits(&mut rest, 2)?,
                Part::Field('M', width) => month = word(&mut rest, &MONTHS, width)? + 1,
                Part::Field('d', _) => day = calendar::digits(&mut rest, 2)?,
                Part::Field('D', _) => {
                    day_of_year = calendar::digits(&mut rest, 3).filter(|day| (1..=366).contains(day))?
                }
                Part::Field('E', width) => _ = word(&mut rest, &DAYS, width)?,
                Part::Field('H', _) => time += below(&mut rest, 24)? * HOUR,
                Part::Field('h', _) => time += below(&mut rest, 13)? % 12 * HOUR,
                Part::Field('a', _) => time += word(&mut rest, &["AM", "PM"], 2)? * 12 * HOUR,
                Part::Field('m', _) => time += below(&mut rest, 60)? * MINUTE,
                Part::Field('s', _) => time += below(&mut rest, 60)? * SECOND,
                Part::Field('S', width) => time += calendar::fraction(&mut rest, width)?,
                Part::Field(..) => {
                    let length = 1 + rest.iter().skip(1).take_while(|it| it.is_ascii_digit() || **it == b':').count();
                    offset = Some(calendar::offset_of(str::from_utf8(rest.split_off(..length)?).ok()?)?);
                }
            }
        }
        Some((calendar::midnight(year, month, day)? + (day_of_year - 1) * calendar::DAY + time, offset, rest.len()))
    }
}
