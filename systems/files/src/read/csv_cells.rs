//! Cuts one row into its cells.
//!
//! The `csv` crate keeps the quotes of a cell that follows a space, drops those around a word, and lets a stray one
//! swallow rows, all without a word.

use csv::ByteRecord;

use super::framer::BYTE_ORDER_MARK;

/// Why no row could be cut.
#[derive(Debug, PartialEq)]
pub enum Uncut {
    /// The text ends within it.
    Incomplete,
    /// A quote opens a cell, and none closes it.
    OpenQuote,
}

/// Fills `row` from the start of the text, and gives its length with one byte of its line end. `unquoted` is scratch space.
pub fn cut_row(text: &[u8], separator: u8, row: &mut ByteRecord, unquoted: &mut Vec<u8>) -> Result<usize, Uncut> {
    row.clear();
    // Files that were joined end to end have a mark each.
    let mut at = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let first = memchr::memchr3(b'\n', b'\r', b'"', text).ok_or(Uncut::Incomplete)?;
    if text[first] != b'"' {
        text[at..first].split(|byte| *byte == separator).for_each(|cell| row.push_field(cell));
        return Ok(first + 1);
    }
    loop {
        let rest = &text[at..];
        let end = match cut_quoted(rest, separator, unquoted)? {
            Some(end) => {
                row.push_field(unquoted);
                end
            }
            None => {
                let end = memchr::memchr3(separator, b'\n', b'\r', rest).ok_or(Uncut::Incomplete)?;
                row.push_field(&rest[..end]);
                end
            }
        };
        at += end + 1;
        if rest[end] != separator {
            return Ok(at);
        }
    }
}

/// If quotes enclose the first cell: puts its contents into `cell`, and gives the place of the byte that ends it.
fn cut_quoted(text: &[u8], separator: u8, cell: &mut Vec<u8>) -> Result<Option<usize>, Uncut> {
    let after_spaces =
        |at: usize| at + text[at..].iter().take_while(|byte| **byte == b' ' && separator != b' ').count();
    let opening = after_spaces(0);
    if text.get(opening) != Some(&b'"') {
        return Ok(None);
    }
    let mut spans_lines = false;
    // Most programs double a quote within a cell. Spark puts a backslash before it.
    for escape in [b'"', b'\\'] {
        cell.clear();
        let mut at = opening + 1;
        let mut has_separator = false;
        let closing = loop {
            let byte = *text.get(at).ok_or(Uncut::Incomplete)?;
            let is_escape = byte == escape && text.get(at + 1).is_some_and(|next| [b'"', escape].contains(next));
            if byte == b'"' && !is_escape {
                break at;
            }
            at += usize::from(is_escape);
            cell.push(text[at]);
            at += 1;
            spans_lines |= matches!(byte, b'\n' | b'\r');
            has_separator |= byte == separator;
            // Most programs write tab-separated cells as they are, so this quote is text, and these are rows.
            if separator == b'\t' && spans_lines && has_separator {
                return Ok(None);
            }
        };
        let end = after_spaces(closing + 1);
        if [separator, b'\n', b'\r'].contains(text.get(end).ok_or(Uncut::Incomplete)?) {
            return Ok(Some(end));
        } else if text[closing - 1] != b'\\' {
            break;
        }
    }
    if spans_lines && separator != b'\t' { Err(Uncut::OpenQuote) } else { Ok(None) }
}

/// The last row of a text that is [incomplete](Uncut::Incomplete) although it ends in a line feed.
pub fn cut_last_row(text: &[u8], separator: u8, row: &mut ByteRecord) -> Result<usize, Uncut> {
    match separator {
        // As if another row followed, which shows that the quote is text.
        b'\t' => cut_row(&[text, b"\t\n"].concat(), separator, row, &mut Vec::new()),
        _ => Err(Uncut::OpenQuote),
    }
}

/// How many cells a row has, without the blank ones at its end.
pub fn span(row: &ByteRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn reads_what_the_csv_crate_writes(cells in prop::collection::vec("[a \",\n\r\\\\]{0,6}", 2..5), all: bool) {
            let style = if all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
            let mut writer = csv::WriterBuilder::new().quote_style(style).from_writer(Vec::new());
            writer.write_record(&cells).unwrap();
            let text = writer.into_inner().unwrap();
            let mut row = ByteRecord::new();
            for short in 0..text.len() {
                prop_assert_eq!(cut_row(&text[..short], b',', &mut row, &mut Vec::new()), Err(Uncut::Incomplete));
            }
            prop_assert_eq!(cut_row(&text, b',', &mut row, &mut Vec::new()), Ok(text.len()));
            prop_assert_eq!(row, cells);
        }
    }
}
