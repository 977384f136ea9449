//! Where tables live. To add a connector, add it to [`CONNECTORS`].

mod datagen;
mod filesystem;
mod jdbc;
mod kafka;
mod layout;
mod partition_commit;

use std::rc::Rc;

use crate::data::Type;
use crate::expr::Expr;
use crate::formats::json::{Json, Reading};
use crate::formats::results::Results;
use crate::json::Writing;
use crate::options::Options;
use crate::problem::{Checked, unsupported};
pub use datagen::ONE_ROW;
pub use jdbc::Caching;
pub use layout::{Layout, Metadata, Part, Written};
pub use partition_commit::PartitionCommit;

type Open = fn(&Request) -> Checked<Connection>;

const CONNECTORS: [(&str, Open); 9] = [
    ("blackhole", blackhole),
    ("datagen", datagen::open),
    ("embedded", kafka::open),
    ("filesystem", filesystem::open),
    ("jdbc", jdbc::open),
    ("kafka", kafka::open),
    ("print", print),
    ("upsert-embedded", kafka::open),
    ("upsert-kafka", kafka::open),
];

/// What a connector is told of a table.
pub struct Request<'a> {
    pub connector: &'a str,
    pub options: &'a Options,
    pub is_read: bool,
    /// The physical columns.
    pub columns: &'a [(String, Type)],
    /// The key of each metadata column, and its place in the script. In a row, these follow the physical ones.
    pub metadata: &'a [(String, usize)],
    pub primary_key: &'a [usize],
    pub partitioned_by: &'a [usize],
}

/// What it answers.
pub struct Connection {
    /// `None` for a table that keeps nothing.
    pub binding: Option<Binding>,
    pub layout: Layout,
    pub changes: Changes,
    /// Whether it ends by itself.
    pub is_bounded: bool,
    /// Whether it asks to be read only up to its present end.
    pub stops_at_end: bool,
    pub can_look_up: bool,
    /// If a lookup asks its system for each key, and does not read it whole: how the answers are kept.
    pub caching: Option<Caching>,
    /// When its folders get their success markers.
    pub partition_commit: Option<PartitionCommit>,
}

/// What a table's records do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    Inserts,
    /// They add rows and take them back.
    Retractions,
    /// They replace or delete the row of their key.
    Upserts,
}

/// The config that puts a stream in its place.
#[derive(Clone, Default)]
pub struct Binding {
    pub url: String,
    /// Each setting's key after `systems.S.`, its value, and whether that is a secret.
    pub system: Vec<(String, String, bool)>,
    /// Each setting's key after `streams.ID.`, and its value.
    pub stream: Vec<(&'static str, String)>,
}

/// A table that is read.
pub struct Source {
    /// Its stream's id.
    pub id: String,
    /// The physical columns, and then those of metadata.
    pub columns: Vec<(String, Type)>,
    pub key: Vec<usize>,
    /// Its event time, and by how many milliseconds rows may be out of order.
    pub time: Option<(Expr, i64)>,
    pub changes: Changes,
    pub connection: Connection,
}

impl Connection {
    pub fn new(binding: Option<Binding>, layout: Layout) -> Self {
        let changes = if layout.value.format.has_changes() { Changes::Retractions } else { Changes::Inserts };
        Self {
            binding,
            layout,
            changes,
            is_bounded: false,
            stops_at_end: false,
            can_look_up: false,
            caching: None,
            partition_commit: None,
        }
    }

    /// Prints changes on the terminal.
    pub fn printing(format: Results, width: usize) -> Self {
        let binding = Binding { url: "-".into(), ..Binding::default() };
        Self::new(Some(binding), Layout::of_values(Rc::new(format), width))
    }
}

pub fn open(request: &Request) -> Checked<Connection> {
    let Some((_, open)) = CONNECTORS.iter().find(|(name, _)| *name == request.connector) else {
        let remedy = format!("use one of {}", CONNECTORS.map(|(name, _)| name).join(", "));
        return Err(unsupported(
            request.options.place("connector"),
            format!("the connector '{}'", request.connector),
            remedy,
        ));
    };
    request.options.tolerate(&["sink.parallelism", "scan.parallelism"]);
    let connection = open(request)?;
    if let Some((key, at)) = request.metadata.get(connection.layout.metadata.len()) {
        return Err(unsupported(
            *at,
            format!("the metadata '{key}' of {}", request.connector),
            "remove the column; if it is only read, mark it VIRTUAL",
        ));
    } else if !request.partitioned_by.is_empty() && request.connector != "filesystem" {
        return Err(unsupported(request.options.at, format!("PARTITIONED BY for {}", request.connector), "remove it"));
    }
    Ok(connection)
}

impl Request<'_> {
    fn only(&self, is_read: bool) -> Checked<()> {
        if self.is_read == is_read {
            return Ok(());
        }
        let what = format!("{} a {} table", if is_read { "writing to" } else { "reading" }, self.connector);
        Err(unsupported(self.options.at, what, "use another connector"))
    }

    /// Some columns as the JSON that Parquet files and databases are read as and written from.
    fn rows(&self, columns: Vec<usize>, needs_all_fields: bool) -> Part {
        let row = Type::Row(Vec::from_iter(columns.iter().map(|at| self.columns[*at].clone())).into());
        let reading = Reading { needs_all_fields, is_exact: true, ..Reading::default() };
        let writing = Writing { is_iso: true, plain_decimals: true, ..Writing::default() };
        Part { format: Rc::new(Json::of(row, reading, writing)), columns }
    }

    /// The names of some columns, as a setting lists them.
    fn names(&self, columns: &[usize]) -> String {
        Vec::from_iter(columns.iter().map(|at| &*self.columns[*at].0)).join(",")
    }

    fn part(&self, key: &str, columns: Vec<usize>, prefix: &str) -> Checked<Part> {
        let named = |at: &usize| {
            let (name, of) = &self.columns[*at];
            (name.strip_prefix(prefix).unwrap_or(name).to_owned(), of.clone())
        };
        Ok(Part { format: crate::formats::open(self.options, key, columns.iter().map(named).collect())?, columns })
    }
}

fn print(request: &Request) -> Checked<Connection> {
    request.only(false)?;
    request.options.choice("standard-error", &["false"])?;
    let prefix = request.options.text("print-identifier").map(|name| format!("{name}> ")).unwrap_or_default();
    let types = request.columns.iter().map(|(_, of)| of.clone()).collect();
    Ok(Connection::printing(Results::Printed { prefix, types }, request.columns.len()))
}

fn blackhole(request: &Request) -> Checked<Connection> {
    request.only(false)?;
    Ok(Connection { binding: None, ..Connection::printing(Results::Encoded, request.columns.len()) })
}
