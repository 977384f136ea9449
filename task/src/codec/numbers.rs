//! Whole numbers as programs write them that keep all numbers as fractions.

/// Up to here, a 64-bit fraction holds every whole number.
const EXACT: u64 = 1 << 53;

/// The digits of a number with a point or an exponent, if it is whole and no digit can have been rounded away.
pub(super) fn whole_number(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.len() == text.len() || !whole.ends_with(|letter: char| letter.is_ascii_digit()) {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let zeros = exponent.parse::<u32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
    let number = digits.checked_mul(10i128.checked_pow(zeros)?)?;
    (mantissa.len() == text.len() || number.unsigned_abs() <= EXACT.into()).then(|| number.to_string())
}
