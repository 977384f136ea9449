//! Decimals, as their digits and their scale. Results are rounded half up, and are null if they do not fit.

use std::cmp::Ordering;
use std::fmt;

use ethnum::I256;

use super::Value;

pub type Decimal = (i128, u8);

const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

fn power(exponent: u32) -> Option<I256> {
    POWERS.get(exponent as usize).map(|power| I256::from(*power)).or_else(|| I256::new(10).checked_pow(exponent))
}

fn divide_rounding(dividend: I256, divisor: I256) -> I256 {
    let is_half_or_more = (dividend % divisor).abs() >= divisor.abs() - (dividend % divisor).abs();
    dividend / divisor + if is_half_or_more { dividend.signum() * divisor.signum() } else { I256::ZERO }
}

/// Digits with any scale, as a value of a decimal type.
fn fit_wide(digits: I256, from: i32, (precision, scale): (u8, u8)) -> Value<'static> {
    let shift = power(from.abs_diff(scale.into()));
    let digits = match from.cmp(&scale.into()) {
        _ if digits == 0 => Some(digits),
        Ordering::Equal => Some(digits),
        Ordering::Less => shift.and_then(|shift| digits.checked_mul(shift)),
        Ordering::Greater => Some(shift.map_or(I256::ZERO, |shift| divide_rounding(digits, shift))),
    };
    let digits = digits.filter(|digits| digits.abs() < POWERS[precision as usize]);
    digits.map_or(Value::Null, |digits| Value::Decimal(digits.as_i128(), scale))
}

#[inline]
pub fn fit((digits, scale): Decimal, to: (u8, u8)) -> Value<'static> {
    if scale == to.1 && digits.unsigned_abs() < POWERS[to.0 as usize] as u128 {
        return Value::Decimal(digits, scale);
    }
    fit_wide(digits.into(), scale.into(), to)
}

/// Both with the larger of their scales.
fn aligned(a: Decimal, b: Decimal) -> (I256, I256, u8) {
    let scale = a.1.max(b.1);
    let widen = |(digits, from): Decimal| I256::from(digits) * I256::from(POWERS[(scale - from) as usize]);
    (widen(a), widen(b), scale)
}

pub fn compare(a: Decimal, b: Decimal) -> Ordering {
    if a.1 == b.1 {
        return a.0.cmp(&b.0);
    }
    let widen = |(digits, from): Decimal| digits.checked_mul(POWERS[(a.1.max(b.1) - from) as usize]);
    if let (Some(a), Some(b)) = (widen(a), widen(b)) {
        return a.cmp(&b);
    }
    let (a, b, _) = aligned(a, b);
    a.cmp(&b)
}

pub fn add(a: Decimal, b: Decimal, to: (u8, u8)) -> Value<'static> {
    let (a, b, scale) = aligned(a, b);
    fit_wide(a + b, scale.into(), to)
}

#[inline]
pub fn multiply(a: Decimal, b: Decimal, to: (u8, u8)) -> Value<'static> {
    match (i64::try_from(a.0), i64::try_from(b.0)) {
        (Ok(x), Ok(y)) => fit((i128::from(x) * i128::from(y), a.1 + b.1), to),
        _ => fit_wide(I256::from(a.0) * I256::from(b.0), (a.1 + b.1).into(), to),
    }
}

/// The divisor must not be zero.
pub fn divide(a: Decimal, b: Decimal, to: (u8, u8)) -> Value<'static> {
    let shift = i32::from(to.1) + i32::from(b.1) - i32::from(a.1);
    let scaled = |digits: i128, by: i32| I256::from(digits).checked_mul(power(by.max(0) as u32)?);
    match (scaled(a.0, shift), scaled(b.0, -shift)) {
        (Some(a), Some(b)) => fit_wide(divide_rounding(a, b), to.1.into(), to),
        _ => Value::Null,
    }
}

/// The divisor must not be zero.
pub fn remainder(a: Decimal, b: Decimal, to: (u8, u8)) -> Value<'static> {
    let (a, b, scale) = aligned(a, b);
    fit_wide(a % b, scale.into(), to)
}

/// Which way what is cut off moves a number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    TowardsZero,
    Floor,
    Ceiling,
}

/// Keeps so many digits after the point. That number may be negative.
pub fn round((digits, scale): Decimal, places: i64, rounding: Rounding, to: (u8, u8)) -> Value<'static> {
    let places = places.clamp(i64::from(scale) - 70, scale.into()) as i32;
    let unit = power((i32::from(scale) - places) as u32).unwrap_or(I256::ONE);
    let digits = I256::from(digits);
    let kept = match rounding {
        Rounding::HalfUp => divide_rounding(digits, unit),
        Rounding::TowardsZero => digits / unit,
        Rounding::Floor => digits.div_euclid(unit),
        Rounding::Ceiling => -(-digits).div_euclid(unit),
    };
    fit_wide(kept, places, to)
}

pub fn whole((digits, scale): Decimal) -> i128 {
    digits / POWERS[scale as usize]
}

pub fn to_float(digits: i128, scale: u8) -> f64 {
    // Both are exact as doubles here, so the quotient is the nearest one.
    if digits.unsigned_abs() < 1 << 53 && scale <= 22 {
        return digits as f64 / POWERS[scale as usize] as f64;
    }
    format!("{digits}e-{scale}").parse().unwrap_or(f64::NAN)
}

/// Reads a number such as `-1.5e3`, or gives `None` if it is none.
pub fn parse(text: &str, to: (u8, u8)) -> Option<Value<'static>> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let mut digits = I256::ZERO;
    let mut significant = 0;
    for byte in whole.bytes().chain(fraction.bytes()) {
        let digit = char::from(byte).to_digit(10)?;
        // Digits after these are below any that could be kept.
        if significant < 70 {
            digits = digits * 10 + I256::from(digit);
            significant += usize::from(digits != 0);
        } else {
            scale -= 1;
        }
    }
    let digits = if number.starts_with('-') { -digits } else { digits };
    (whole.len() + fraction.len() > 0).then(|| fit_wide(digits, scale.clamp(-999, 999) as i32, to))
}

/// A decimal with all its digits.
pub struct Plain(pub i128, pub u8);

/// Writes a sign and digits, with a point before the last so many.
fn with_point(is_negative: bool, digits: &str, scale: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    if is_negative {
        f.write_str("-")?;
    }
    f.write_str(if whole.is_empty() { "0" } else { whole })?;
    if scale == 0 {
        return Ok(());
    }
    f.write_str(".")?;
    (fraction.len()..scale).try_for_each(|_| f.write_str("0"))?;
    f.write_str(fraction)
}

impl fmt::Display for Plain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_point(self.0 < 0, itoa::Buffer::new().format(self.0.unsigned_abs()), self.1.into(), f)
    }
}

/// A decimal as Java spells it once its last zeros are gone, so that 100.0 is `1E+2`.
pub struct Shortest(pub i128, pub u8);

impl fmt::Display for Shortest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut buffer = itoa::Buffer::new();
        let all = buffer.format(self.0.unsigned_abs());
        let digits = all.trim_end_matches('0');
        if digits.is_empty() {
            return f.write_str("0");
        }
        let scale = i32::from(self.1) - (all.len() - digits.len()) as i32;
        let more = digits.len() as i32 - 1;
        if scale >= 0 && more - scale >= -6 {
            return with_point(self.0 < 0, digits, scale as usize, f);
        }
        with_point(self.0 < 0, digits, more as usize, f)?;
        write!(f, "E{:+}", more - scale)
    }
}
