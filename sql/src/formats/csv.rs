//! Rows as cells with a separator between them.

use std::cell::RefCell;
use std::io::Write;
use std::rc::Rc;

use base64::Engine;
use bumpalo::Bump;
use grete_core::format::{CSV_COLUMNS, Framing, MISSING_CELLS};
use grete_core::{Error, Result};
use grete_task::codec::Field;
use jiff::tz::TimeZone;

use super::{Format, FormatOptions, Rows, Sign};
use crate::data::spelling::{self, Spelt, Style};
use crate::data::{Type, Value, decimal, list, row};
use crate::need::Need;
use crate::problem::{Checked, problem};

#[derive(Clone, Copy)]
struct Dialect {
    separator: char,
    quote: Option<char>,
    escape: Option<char>,
}

const USUAL: Dialect = Dialect { separator: ',', quote: Some('"'), escape: None };

/// The cells of a line, each with whether it was in quotes.
pub struct Cells<'a> {
    rest: Option<&'a str>,
    dialect: Dialect,
    arena: &'a Bump,
}

impl<'a> Cells<'a> {
    /// Those of a row as the readers of files give it.
    pub fn usual(line: &'a str, arena: &'a Bump) -> Self {
        Self { rest: Some(line), dialect: USUAL, arena }
    }

    fn unescape(&mut self, text: &'a str, mut is_open: bool) -> Result<&'a str> {
        let Dialect { separator, quote, escape } = self.dialect;
        let mut cell = bumpalo::collections::String::new_in(self.arena);
        let mut letters = text.chars();
        while let Some(letter) = letters.next() {
            match letter {
                _ if Some(letter) == escape => cell.extend(letters.next()),
                _ if is_open && Some(letter) == quote && letters.as_str().starts_with(letter) => {
                    cell.extend(letters.next())
                }
                _ if is_open && Some(letter) == quote => is_open = false,
                _ if !is_open && letter == separator => {
                    self.rest = Some(letters.as_str());
                    break;
                }
                _ => cell.push(letter),
            }
        }
        if is_open {
            return Err(Error::permanent("a quote is not closed on its line")
                .remedy("a cell can span lines in a file with a header row, and 'csv.header' = 'true'"));
        }
        Ok(cell.into_bump_str())
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Result<(&'a str, bool)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let text = self.rest.take()?;
        if let Some(inside) = self.dialect.quote.and_then(|quote| text.strip_prefix(quote)) {
            return Some(self.unescape(inside, true).map(|cell| (cell, true)));
        } else if self.dialect.escape.is_some() {
            return Some(self.unescape(text, false).map(|cell| (cell, false)));
        }
        let split = text.split_once(self.dialect.separator);
        self.rest = split.map(|(_, rest)| rest);
        Some(Ok((split.map_or(text, |(cell, _)| cell), false)))
    }
}

struct Csv {
    columns: Vec<(String, Type)>,
    dialect: Dialect,
    null: Option<String>,
    between_elements: String,
    allows_comments: bool,
    ignores_errors: bool,
    plain_decimals: bool,
    /// Room for a cell that is being quoted.
    unquoted: RefCell<String>,
    /// Whether the cells go by a header row. It then keeps the last one, and by cell the column that it names.
    header: Option<RefCell<(Vec<u8>, Vec<Option<usize>>)>>,
}

pub fn open(options: &FormatOptions) -> Checked<Rc<dyn Format>> {
    let letter = |name: &str| {
        let Some(text) = options.all.text(&options.key(name)) else { return Ok(None) };
        let escaped = serde_json::from_str::<char>(&format!("\"{text}\"")).ok();
        text.parse()
            .ok()
            .or(escaped)
            .map(Some)
            .ok_or_else(|| options.all.wrong(&options.key(name), "one character, or \\t"))
    };
    let has_header = options.flag("header")?;
    // With a header row, the reader of files finds the dialect, and gives rows in the usual one.
    let mut dialect = USUAL;
    if !has_header {
        dialect.separator = letter("field-delimiter")?.unwrap_or(USUAL.separator);
        dialect.escape = letter("escape-character")?;
        dialect.quote =
            if options.flag("disable-quote-character")? { None } else { letter("quote-character")?.or(USUAL.quote) };
    }
    let is_flat = |of: &Type| match of {
        Type::Array(element) => !element.is_composite(),
        Type::Row(fields) => fields.iter().all(|(_, of)| !of.is_composite()),
        other => !other.is_composite(),
    };
    if let Some((name, of)) = options.columns.iter().find(|(_, of)| !is_flat(of)) {
        return Err(problem(
            options.all.at,
            format!("CSV cannot hold the column {name}, which is {of}"),
            "use the format json",
        ));
    }
    Ok(Rc::new(Csv {
        columns: options.columns.clone(),
        dialect,
        null: options.all.text(&options.key("null-literal")).map(String::from),
        between_elements: options.all.text(&options.key("array-element-delimiter")).unwrap_or(";").into(),
        allows_comments: options.flag("allow-comments")?,
        ignores_errors: options.flag("ignore-parse-errors")?,
        unquoted: RefCell::default(),
        plain_decimals: options.all.parsed(&options.key("write-bigdecimal-in-scientific-notation"))? == Some(false),
        header: has_header.then(RefCell::default),
    }))
}

/// The names in a record's header row.
pub fn by_header(field: Field<'_>) -> Result<Vec<String>> {
    let header = field.headers.get(CSV_COLUMNS).ok_or_else(|| {
        Error::permanent("it has no header row").remedy("declare the table's columns, without 'csv.header'")
    })?;
    Cells::usual(Field::of(header).text()?, &Bump::new()).map(|cell| Ok(cell?.0.to_owned())).collect()
}

impl Csv {
    #[inline]
    fn cell<'a>(&self, (text, is_quoted): (&'a str, bool), of: &Type, arena: &'a Bump) -> Result<Value<'a>> {
        let parts = || text.split(&*self.between_elements).filter(|_| !text.is_empty());
        let value = match of {
            _ if !is_quoted && Some(text) == self.null.as_deref() => Some(Value::Null),
            Type::Text if !text.is_empty() || self.header.is_none() => Some(Value::Text(text)),
            Type::Array(element) => Some(list(
                arena,
                parts().map(|part| self.cell((part, false), element, arena)).collect::<Result<Vec<_>>>()?,
            )),
            _ if text.is_empty() || self.header.is_some() && MISSING_CELLS.contains(&text.trim_ascii()) => {
                Some(Value::Null)
            }
            Type::Row(fields) if parts().count() == fields.len() => Some(list(
                arena,
                parts()
                    .zip(&**fields)
                    .map(|(part, (_, of))| self.cell((part, false), of, arena))
                    .collect::<Result<Vec<_>>>()?,
            )),
            Type::Bytes => base64::prelude::BASE64_STANDARD
                .decode(text)
                .ok()
                .map(|bytes| Value::Bytes(arena.alloc_slice_copy(&bytes))),
            _ => spelling::parse(text, of, &TimeZone::UTC),
        };
        value.or(self.ignores_errors.then_some(Value::Null)).ok_or_else(|| spelling::misfit(text, of))
    }

    fn row<'a>(&self, field: Field<'a>, need: &Need, arena: &'a Bump) -> Result<&'a [Value<'a>]> {
        let mut header = self.header.as_ref().map(RefCell::borrow_mut);
        if let Some((known, places)) =
            header.as_deref_mut().filter(|(known, _)| known.is_empty() || field.headers.get(CSV_COLUMNS) != Some(known))
        {
            let names = by_header(field)?;
            let used = self.columns.iter().enumerate().filter(|(at, _)| need.of(*at).is_any());
            if let Some(name) = used.map(|(_, (name, _))| name).find(|name| !names.contains(name)) {
                return Err(Error::permanent(format!("the header row lacks the column {name}")));
            }
            *places = (0..names.len())
                .map(|at| self.columns.iter().position(|(name, _)| *name == names[at] && !names[..at].contains(name)))
                .collect();
            *known = field.headers.get(CSV_COLUMNS).unwrap_or_default().into();
        }
        let values = row::blank(self.columns.len(), arena);
        let mut count = 0;
        for cell in (Cells { rest: Some(field.text()?.trim_end_matches(['\r', '\n'])), dialect: self.dialect, arena }) {
            let place = header.as_ref().map_or(Some(count), |header| header.1.get(count).copied().flatten());
            let cell = cell?;
            count += 1;
            if let Some(at) = place.filter(|at| *at < values.len() && need.of(*at).is_any()) {
                let (name, of) = &self.columns[at];
                let is_header =
                    || header.is_none() && self.columns.iter().any(|(name, _)| name.eq_ignore_ascii_case(cell.0));
                values[at] = self.cell(cell, of, arena).map_err(|error| match is_header() {
                    // It is no bad row to pass over, for the columns may stand in another order.
                    true => {
                        Error::config("the row looks like a header").remedy("add 'csv.header' = 'true' to the table")
                    }
                    false => error.context(format!("column {name}")),
                })?;
            }
        }
        if header.is_none() && count != values.len() && !(self.ignores_errors && count < values.len()) {
            return Err(Error::permanent(format!(
                "the row has {count} cells, but the table has {} columns",
                values.len()
            )));
        }
        Ok(values)
    }

    fn plain(&self, value: Value<'_>, of: &Type, into: &mut Vec<u8>) -> Result<()> {
        match (value, of) {
            (Value::Null, _) => into.extend_from_slice(self.null.as_deref().unwrap_or_default().as_bytes()),
            (Value::Text(text), _) => into.extend_from_slice(text.as_bytes()),
            (Value::Int(number), Type::Int(_)) => into.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
            (Value::Decimal(digits, scale), _) if !self.plain_decimals => {
                write!(into, "{}", decimal::Shortest(digits, scale))?
            }
            (Value::List(values), _) => {
                for (at, value) in values.iter().enumerate() {
                    into.extend_from_slice(if at > 0 { self.between_elements.as_bytes() } else { &[] });
                    match of {
                        Type::Row(fields) => self.plain(*value, &fields[at].1, into)?,
                        Type::Array(element) => self.plain(*value, element, into)?,
                        _ => {}
                    }
                }
            }
            _ => Spelt(value, of, Style::Data(' ')).put(into)?,
        }
        Ok(())
    }
}

#[inline]
fn put_letter(letter: char, into: &mut Vec<u8>) {
    into.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
}

impl Format for Csv {
    fn name(&self) -> &'static str {
        "csv"
    }

    fn framing(&self) -> Framing {
        if self.header.is_some() { Framing::CsvRows } else { Framing::Lines }
    }

    fn read<'a>(&self, field: Field<'a>, need: &Need, arena: &'a Bump, rows: &mut Rows<'a>) -> Result<()> {
        let line = field.required()?;
        if line.is_empty() && self.columns.len() > 1 || self.allows_comments && line.starts_with(b"#") {
            return Ok(());
        }
        match self.row(field, need, arena) {
            Ok(row) => rows.push((row, Sign::INSERT)),
            Err(_) if self.ignores_errors => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn write(&self, row: &[Value<'_>], _: Sign, into: &mut Vec<u8>) -> Result<()> {
        let Dialect { separator, quote, escape } = self.dialect;
        for (at, (value, (_, of))) in row.iter().zip(&self.columns).enumerate() {
            if at > 0 {
                put_letter(separator, into);
            }
            let start = into.len();
            self.plain(*value, of, into)?;
            let cell = str::from_utf8(&into[start..])?;
            let is_special =
                |letter: char| letter == separator || Some(letter) == quote || Some(letter) == escape || letter <= '#';
            if value.is_null() || !cell.contains(is_special) && Some(cell) != self.null.as_deref() {
                continue;
            }
            let Some(quote) = quote else {
                if cell.contains([separator, '\n', '\r']) {
                    return Err(Error::permanent(
                        "a cell holds the separator or a line break, and quotes are disabled",
                    ));
                }
                continue;
            };
            let cell = &mut *self.unquoted.borrow_mut();
            cell.clear();
            cell.push_str(str::from_utf8(&into[start..])?);
            into.truncate(start);
            put_letter(quote, into);
            for piece in cell.split_inclusive(|letter| letter == quote || Some(letter) == escape) {
                into.extend_from_slice(piece.as_bytes());
                let last = piece.chars().next_back().filter(|last| *last == quote || Some(*last) == escape);
                last.into_iter().for_each(|last| put_letter(last, into));
            }
            put_letter(quote, into);
        }
        Ok(())
    }
}
