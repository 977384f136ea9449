//! Which of an output's fields goes into which column, and by which key rows are replaced.

use grete_connector::delivery::DeliveredOutput;
use grete_connector::delivery::json::Fields;
use grete_core::schema::DataType;
use grete_core::{Config, Error, Result, setting};

use super::cells::Cell;
use crate::table::{Column, Table};

const TEXTS: [&str; 3] = ["textout", "varcharout", "bpcharout"];
const FRACTIONS: [&str; 3] = ["float4out", "float8out", "numeric_out"];
const INTEGERS: [&str; 3] = ["int2out", "int4out", "int8out"];

setting! {
    /// The columns by which rows are replaced and deleted, if not the primary key. With none, rows are appended.
    KEY: Vec<String> = ["streams.*.upsert.by"];
    /// Whether a string for a JSON column holds that JSON, and is not itself the value.
    JSON_AS_TEXT: bool = ["streams.*.json.as.text"], default "false";
}

pub struct Mapping {
    pub table: Table,
    pub fields: Fields,
    /// By field.
    pub targets: Vec<Target>,
    /// The fields by which rows are replaced. There are none if rows are appended.
    pub key: Vec<usize>,
    /// Whether records' keys are JSON, not plain text.
    pub key_format: KeyFormat,
}

pub struct Target {
    /// The place of its column.
    pub column: usize,
    pub cell: Cell,
    /// Whether a row without the field gets the column's default, not null.
    pub may_default: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum KeyFormat {
    Json,
    Text,
    /// Text, unless it is an object.
    Unknown,
}

impl Mapping {
    pub fn new(table: Table, output: &DeliveredOutput, config: &Config) -> Result<Self> {
        let refuse =
            |problem: &str, remedy: &str| Err(Error::config(format!("{} {problem}", table.name)).remedy(remedy));
        if !table.is_plain {
            return refuse("is no table", "write to a table");
        } else if table.has_row_security {
            return refuse("has row-level security, under which COPY does not work", "give the user BYPASSRLS");
        }
        let schema = output.columns()?;
        let json_as_text = config.get(&JSON_AS_TEXT.of(&output.id))?;
        let cell_of = |column| match Cell::of(column) {
            Cell::Json if json_as_text => Cell::Plain,
            cell => cell,
        };
        let mut names = Vec::new();
        let mut targets = Vec::<Target>::new();
        for field in schema.iter().flat_map(|schema| &schema.columns) {
            let place = table.place(&field.name)?;
            let column = &table.columns[place];
            if column.is_generated || targets.iter().any(|target| target.column == place) {
                return refuse(&format!("fills its column {} otherwise", column.name), "leave the field out");
            } else if !fits(&field.data_type, column) {
                let Column { name, declared_type, .. } = column;
                let problem =
                    format!("cannot take {:?} in its column {name}, which is {declared_type}", field.data_type);
                return refuse(&problem, "change the type of the field or of the column");
            }
            names.push(field.name.clone());
            targets.push(Target { column: place, cell: cell_of(column), may_default: false });
        }
        for (place, column) in table.columns.iter().enumerate().filter(|(_, column)| !column.is_generated) {
            if schema.is_none() {
                names.push(column.name.clone());
                targets.push(Target { column: place, cell: cell_of(column), may_default: column.has_default });
            } else if column.is_required && !column.has_default && targets.iter().all(|it| it.column != place) {
                let problem = format!("needs a value in its column {}, which the output lacks", column.name);
                return refuse(&problem, "add the field, or give the column a default");
            }
        }

        let setting = KEY.of(&output.id);
        let field_of = |place: &usize| targets.iter().position(|target| target.column == *place);
        let given = config.optional(&setting)?.map(|names| table.places(&names)).transpose()?;
        let columns = given.as_ref().unwrap_or(&table.primary_key);
        let key = match columns.iter().map(field_of).collect::<Option<Vec<_>>>() {
            Some(key) => key,
            None if given.is_none() => Vec::new(),
            None => {
                return refuse(
                    "is to be upserted by a column that the output lacks",
                    &format!("check {}", setting.key()),
                );
            }
        };
        let is_it = |unique: &Vec<usize>| unique.len() == key.len() && unique.iter().all(|it| columns.contains(it));
        if !key.is_empty() && !table.keys.iter().any(is_it) {
            let names = table.list(columns.iter().copied(), |column| column.name.clone());
            return refuse(&format!("has no unique key ({names}) to upsert by"), "add one that is not deferrable");
        }

        let all = |may: fn(&Column) -> bool| targets.iter().all(|target| may(&table.columns[target.column]));
        table.check_privilege("INSERT", all(|column| column.may_insert))?;
        if !key.is_empty() {
            table.check_privilege("SELECT", all(|column| column.may_select))?;
            table.check_privilege("UPDATE", all(|column| column.may_update))?;
            table.check_privilege("DELETE", table.may_delete)?;
        }
        let key_format = match output.format.key.name.as_str() {
            "json" => KeyFormat::Json,
            "bytes" => KeyFormat::Unknown,
            _ => KeyFormat::Text,
        };
        Ok(Self { fields: Fields::new(names, output.picks_fields), table, targets, key, key_format })
    }
}

/// Whether values of a type can mean the same in a column. The server parses text into any type.
fn fits(data_type: &DataType, column: &Column) -> bool {
    let family = column.family.as_str();
    if Cell::of(column) == Cell::Json || TEXTS.contains(&family) {
        return true;
    }
    match data_type {
        DataType::Text => true,
        DataType::Boolean => family == "boolout",
        DataType::Integer(_) | DataType::Decimal(_, 0) => INTEGERS.contains(&family) || FRACTIONS.contains(&family),
        DataType::Float(_) | DataType::Decimal(..) => FRACTIONS.contains(&family),
        DataType::Bytes => family == "byteaout",
        DataType::Date => ["date_out", "timestamp_out"].contains(&family),
        DataType::Time => family == "time_out",
        DataType::Timestamp => ["timestamp_out", "timestamptz_out"].contains(&family),
        DataType::Instant => family == "timestamptz_out",
        DataType::Array(element) => {
            family == "array_out" || family == "byteaout" && matches!(**element, DataType::Integer(_))
        }
        DataType::Map(..) | DataType::Row(_) => false,
    }
}
