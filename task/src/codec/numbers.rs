//! Numbers as spreadsheets write them, and programs that keep all numbers as fractions.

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

/// What keeps a cell from being read as one certain number, if it looks like a number.
pub(super) fn doubt(cell: &str) -> Option<&'static str> {
    let is_numeric = |letter: char| letter.is_ascii_digit() || "+-.,()E".contains(letter);
    if !cell.chars().all(is_numeric) || !cell.contains(|letter: char| letter.is_ascii_digit()) {
        return None;
    }
    let decimals = |number: &str| number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    match cell.split_once("E+") {
        _ if cell.contains(',') => Some("whose comma may mark thousands or a fraction"),
        _ if cell.starts_with('(') => Some("whose brackets may stand for a minus or for a note"),
        _ if cell.ends_with('-') => Some("whose last sign may be a minus or begin a range"),
        Some((mantissa, exponent)) => exponent
            .parse()
            .is_ok_and(|exponent: usize| exponent > decimals(mantissa))
            .then_some("whose last digits a spreadsheet may have dropped"),
        None => (decimals(cell) == 3 && !cell.contains('E')).then_some("whose point may mark thousands or a fraction"),
    }
}

/// A number in ASCII, if it has a typeset minus, full-width digits or spaces between its thousands.
pub(super) fn plain_digits(cell: &str) -> Option<String> {
    let narrow = |letter| match letter {
        '\u{2212}' | '－' => '-',
        '．' => '.',
        '０'..='９' => char::from(b'0' + (u32::from(letter) - u32::from('０')) as u8),
        '\u{a0}' | '\u{2009}' | '\u{202f}' => ' ',
        _ => letter,
    };
    let spaced: String = cell.chars().map(narrow).collect();
    let whole = spaced.split('.').next()?.trim_start_matches('-');
    let is_grouped = |(first, rest): (&str, &str)| first.len() <= 3 && rest.split(' ').all(|group| group.len() == 3);
    let plain = spaced.replace(' ', "");
    (plain != cell && whole.split_once(' ').map_or(plain == spaced, is_grouped) && plain.parse::<f64>().is_ok())
        .then_some(plain)
}
