//! Decimals between text and scaled whole numbers, without a binary fraction in between.

use std::io::{self, Write};

/// The number times ten to the scale, rounded half away from zero, if that has at most so many digits.
pub fn parse(text: &str, digits: u8, scale: u8) -> Option<i128> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let size = parse_short(unsigned, digits, scale).map(i128::from).or_else(|| parse_any(unsigned, digits, scale))?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// The usual case: 64 bits are enough, and there is nothing to round.
#[inline]
fn parse_short(unsigned: &str, digits: u8, scale: u8) -> Option<u64> {
    let mut sum = 0u64;
    let mut fraction_digits = None;
    for (at, byte) in unsigned.bytes().enumerate() {
        match byte {
            b'0'..=b'9' => sum = sum.checked_mul(10)?.checked_add((byte - b'0').into())?,
            b'.' if at > 0 && fraction_digits.is_none() => {
                fraction_digits = u32::try_from(unsigned.len() - at - 1).ok()
            }
            _ => return None,
        }
    }
    let scaled = sum.checked_mul(10u64.checked_pow(u32::from(scale).checked_sub(fraction_digits.unwrap_or(0))?)?)?;
    (!unsigned.is_empty() && scaled.checked_ilog10() < Some(digits.into())).then_some(scaled)
}

fn parse_any(unsigned: &str, digits: u8, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let given = || whole.bytes().chain(fraction.bytes());
    if given().next().is_none() || !given().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(scale);
    let Ok(kept) = usize::try_from(kept) else { return Some(0) };
    let mut rest = given().map(|digit| i128::from(digit - b'0')).chain(std::iter::repeat(0));
    let cut = rest.by_ref().take(kept).try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
    cut.checked_add((rest.next()? >= 5).into()).filter(|it| *it < 10i128.pow(digits.into()))
}

pub fn write(scaled: i128, scale: usize, into: &mut impl Write) -> io::Result<()> {
    let digits = format!("{:01$}", scaled.unsigned_abs(), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    write!(into, "{}{whole}{}{fraction}", if scaled < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_kept_rounded_or_refused() {
        for (text, scaled) in [
            ("1.5", 150),
            ("-999.99", -99999),
            ("0", 0),
            ("7.", 700),
            ("-0.005", -1),
            ("0.004", 0),
            ("12e-1", 120),
            ("1E2", 10000),
            ("1e-99", 0),
        ] {
            assert_eq!(parse(text, 5, 2), Some(scaled), "{text}");
        }
        for wrong in ["1000", "999.995", "", "-", ".", "1.2.3", "x", "1e", "1e99"] {
            assert_eq!(parse(wrong, 5, 2), None, "{wrong}");
        }
        let mut text = Vec::new();
        write(-5, 2, &mut text).unwrap();
        assert_eq!(text, b"-0.05");
    }
}
