//! Debezium's changes in JSON: the row before, the row after, and what was done.

use std::rc::Rc;

use bumpalo::Bump;
use grete_core::format::Framing;
use grete_core::{Error, Result};
use grete_task::codec::Field;

use super::json::Json;
use super::{Format, FormatOptions, Rows, Sign};
use crate::data::Value;
use crate::json::Scanner;
use crate::need::Need;
use crate::problem::Checked;

struct Debezium {
    json: Json,
    /// Whether each change is the `payload` beside a `schema`.
    is_wrapped: bool,
}

pub fn open(options: &FormatOptions) -> Checked<Rc<dyn Format>> {
    Ok(Rc::new(Debezium { json: Json::new(options)?, is_wrapped: options.flag("schema-include")? }))
}

impl Debezium {
    fn change<'a>(&self, scanner: &mut Scanner<'a>, need: &Need, arena: &'a Bump, rows: &mut Rows<'a>) -> Result<()> {
        let [mut before, mut after] = [None; 2];
        let mut operation = "";
        scanner.members(arena, |scanner, name| {
            match (name, scanner.peek()) {
                ("before", Some(b'{')) => before = Some(self.json.reading.row(scanner, &self.json.row, need, arena)?),
                ("after", Some(b'{')) => after = Some(self.json.reading.row(scanner, &self.json.row, need, arena)?),
                ("op", _) => operation = scanner.string(arena)?,
                _ => _ = scanner.skip()?,
            }
            Ok(())
        })?;
        match (operation, before, after) {
            ("c" | "r", _, Some(after)) => rows.push((after, Sign::INSERT)),
            ("d", Some(before), _) => rows.push((before, Sign::of(-1))),
            ("u", Some(before), Some(after)) => {
                rows.extend([(before, -1), (after, 1)].map(|(row, weight)| (row, Sign { weight, is_update: true })))
            }
            ("u" | "d", None, _) => {
                return Err(Error::permanent("an update or a deletion lacks the row before it")
                    .remedy("in PostgreSQL, set the table's REPLICA IDENTITY to FULL"));
            }
            _ => {
                return Err(Error::permanent("it is no insertion, update or deletion by Debezium").remedy(
                    "if each record has a schema and a payload, set 'debezium-json.schema-include' to 'true'",
                ));
            }
        }
        Ok(())
    }
}

impl Format for Debezium {
    fn name(&self) -> &'static str {
        "debezium-json"
    }

    fn framing(&self) -> Framing {
        Framing::JsonLines
    }

    fn has_changes(&self) -> bool {
        true
    }

    fn read<'a>(&self, field: Field<'a>, need: &Need, arena: &'a Bump, rows: &mut Rows<'a>) -> Result<()> {
        self.json.objects(field, rows, |scanner, rows| {
            if !self.is_wrapped {
                return self.change(scanner, need, arena, rows);
            }
            let mut has_payload = false;
            scanner.members(arena, |scanner, name| {
                has_payload |= name == "payload";
                if name == "payload" && scanner.peek() != Some(b'n') {
                    self.change(scanner, need, arena, rows)
                } else {
                    scanner.skip().map(drop)
                }
            })?;
            if has_payload { Ok(()) } else { Err(scanner.expected("a payload")) }
        })
    }

    fn write(&self, row: &[Value<'_>], sign: Sign, into: &mut Vec<u8>) -> Result<()> {
        let [start, end] = match sign.weight > 0 {
            true => [r#"{"before":null,"after":"#, r#","op":"c"}"#],
            false => [r#"{"before":"#, r#","after":null,"op":"d"}"#],
        };
        into.extend_from_slice(start.as_bytes());
        self.json.write(row, sign, into)?;
        into.extend_from_slice(end.as_bytes());
        Ok(())
    }

    fn metadata(&self, key: &str) -> Option<&'static [&'static str]> {
        let path: &[&str] = match key {
            "ingestion-timestamp" => &["payload", "ts_ms"],
            "source.timestamp" => &["payload", "source", "ts_ms"],
            "source.database" => &["payload", "source", "db"],
            "source.schema" => &["payload", "source", "schema"],
            "source.table" => &["payload", "source", "table"],
            "source.properties" => &["payload", "source"],
            _ => return None,
        };
        Some(&path[usize::from(!self.is_wrapped)..])
    }
}
