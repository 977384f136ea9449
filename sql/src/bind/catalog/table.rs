//! A declared table, as a source or as a sink.

use std::rc::Rc;

use super::Catalog;
use crate::bind::{Binder, Scalars, Scope};
use crate::connectors::{self, Changes, Connection, Request, Source};
use crate::data::Type;
use crate::data::calendar::MILLI;
use crate::expr::Expr;
use crate::functions::cast;
use crate::options::Options;
use crate::plan::{Node, Plan, Site};
use crate::problem::{At, Checked, problem, suggestion, unsupported};
use crate::syntax::ast::{Column, ColumnKind, Definition, Like, Name, Property};

pub struct Table {
    /// Its stream's id.
    pub id: String,
    pub at: usize,
    pub definition: Definition,
}

/// A table that is written.
pub struct Sink {
    pub id: String,
    /// The physical columns, and then those of metadata.
    pub columns: Vec<(String, Type)>,
    pub not_null: Vec<usize>,
    pub key: Vec<usize>,
    pub connection: Connection,
}

/// A definition with what it takes over from another.
pub fn like(mut own: Definition, other: &Definition, like: &Like) -> Definition {
    let takes = |feature: &str| {
        like.features.iter().rfind(|(name, _)| name == feature || name == "ALL").is_none_or(|(_, is_taken)| *is_taken)
    };
    let is_taken = |column: &&Column| {
        own.columns.iter().all(|own| own.name.text != column.name.text)
            && match column.kind {
                ColumnKind::Physical { .. } => true,
                ColumnKind::Metadata { .. } => takes("METADATA"),
                ColumnKind::Computed(_) => takes("GENERATED"),
            }
    };
    own.columns = other.columns.iter().filter(is_taken).chain(&own.columns).cloned().collect();
    own.options = other.options.iter().filter(|_| takes("OPTIONS")).chain(&own.options).cloned().collect();
    own.watermark = own.watermark.or(other.watermark.clone().filter(|_| takes("WATERMARKS")));
    if own.primary_key.is_empty() && takes("CONSTRAINTS") {
        own.primary_key = other.primary_key.clone();
    }
    if own.partitioned_by.is_empty() && takes("PARTITIONS") {
        own.partitioned_by = other.partitioned_by.clone();
    }
    own
}

impl Table {
    fn physical(&self) -> Vec<(String, Type)> {
        let of = |column: &Column| match &column.kind {
            ColumnKind::Physical { data_type, .. } => Some((column.name.text.clone(), data_type.clone())),
            _ => None,
        };
        self.definition.columns.iter().filter_map(of).collect()
    }

    /// Each metadata column with its key and its type.
    fn metadata(&self, is_read: bool) -> impl Iterator<Item = (&Name, &String, &Type)> {
        self.definition.columns.iter().filter_map(move |column| match &column.kind {
            ColumnKind::Metadata { data_type, key, is_virtual } if is_read || !is_virtual => {
                Some((&column.name, key, data_type))
            }
            _ => None,
        })
    }

    fn places(&self, names: &[Name]) -> Checked<Vec<usize>> {
        let physical = self.physical();
        let place = |name: &Name| {
            let remedy = || suggestion(&name.text, physical.iter().map(|(name, _)| &**name));
            physical
                .iter()
                .position(|(known, _)| *known == name.text)
                .ok_or_else(|| problem(name.at, format!("there is no physical column {}", name.text), remedy()))
        };
        names.iter().map(place).collect()
    }

    /// Checks all but the options, which Flink too looks at only once the table is used. Gives its columns.
    pub fn check(&self, catalog: &Catalog) -> Checked<Vec<(String, Type)>> {
        let columns = &self.definition.columns;
        if let Some((_, Column { name, .. })) = columns
            .iter()
            .enumerate()
            .find(|(at, it)| columns[..*at].iter().any(|other| other.name.text == it.name.text))
        {
            return Err(problem(name.at, format!("two columns are named {}", name.text), "rename one"));
        } else if columns.is_empty() {
            return Err(problem(self.at, "this table has no columns", "list them in brackets after its name"));
        }
        self.places(&self.definition.primary_key)?;
        self.places(&self.definition.partitioned_by)?;
        let stored = Vec::from_iter(
            self.physical().into_iter().chain(self.metadata(true).map(|(name, _, of)| (name.text.clone(), of.clone()))),
        );
        let columns = self.columns(&stored, catalog)?;
        self.time(&columns, catalog)?;
        Ok(columns.into_iter().map(|(name, expr)| (name, expr.of)).collect())
    }

    /// The declared columns, over the stored ones.
    fn columns(&self, stored: &[(String, Type)], catalog: &Catalog) -> Checked<Vec<(String, Expr)>> {
        let over_stored = |(at, (name, of)): (usize, &(String, Type))| {
            let declared = self.metadata(true).find(|(known, ..)| known.text == *name).map_or(of, |(.., of)| of);
            cast::cast(Expr::column(at, of.clone()), declared, &catalog.settings.zone).at(self.at)
        };
        let converted = stored.iter().enumerate().map(over_stored).collect::<Checked<Vec<_>>>()?;
        let scope = Scope::of_columns(
            stored.iter().zip(&converted).map(|((name, _), expr)| (name.clone(), expr.of.clone())),
            None,
        );
        let binder = Binder::new(catalog);
        let column = |Column { name, kind }: &Column| {
            let own = crate::syntax::ast::Expr {
                at: name.at,
                kind: crate::syntax::ast::ExprKind::Name(vec![name.text.clone()]),
            };
            let bound =
                Scalars::new(&binder, &scope).bind(if let ColumnKind::Computed(expr) = kind { expr } else { &own })?;
            Ok((name.text.clone(), bound.rewrite(&mut |part| Some(converted[part.as_column()?].clone()))))
        };
        self.definition.columns.iter().map(column).collect()
    }

    /// The place of the column with the watermark, and how far that is behind it.
    fn time(&self, columns: &[(String, Expr)], catalog: &Catalog) -> Checked<Option<(usize, i64)>> {
        let Some((name, watermark)) = &self.definition.watermark else { return Ok(None) };
        let scope = Scope::of_columns(columns.iter().map(|(name, expr)| (name.clone(), expr.of.clone())), None);
        let path = std::slice::from_ref(&name.text);
        let time = scope.resolve(path, 0, name.at)?.ok_or_else(|| scope.unknown(path, name.at))?;
        if !matches!(time.of, Type::Timestamp(..=3) | Type::Instant(..=3)) {
            return Err(problem(
                name.at,
                format!("an event time cannot be {}", time.of),
                "make it TIMESTAMP(3) or TIMESTAMP_LTZ(3)",
            ));
        }
        let bound = Scalars::new(&Binder::new(catalog), &scope).bind(watermark)?;
        let delay = match &bound.args[..] {
            _ if bound.same(&time) => Some(0),
            [column, by] if bound.calls("-") && column.same(&time) && by.of == Type::Interval => {
                by.value().map(|by| by.int() / MILLI)
            }
            _ => None,
        };
        let remedy = format!("write {0}, or {0} - INTERVAL '5' SECOND", name.text);
        let delay = delay
            .filter(|delay| *delay >= 0)
            .ok_or_else(|| unsupported(watermark.at, "this kind of watermark", remedy))?;
        Ok(time.as_column().map(|place| (place, delay)))
    }

    /// Its connection, its stored columns and its key.
    fn connect(
        &self,
        hints: &[Property],
        is_read: bool,
        catalog: &Catalog,
    ) -> Checked<(Connection, Vec<(String, Type)>, Vec<usize>)> {
        let given = self
            .definition
            .options
            .iter()
            .chain(hints)
            .map(|property| catalog.resolve(property))
            .collect::<Checked<_>>()?;
        let options = Options::new(self.at, given);
        let physical = self.physical();
        let key = self.places(&self.definition.primary_key)?;
        let mut connection = connectors::open(&Request {
            connector: options.text("connector.type").map_or_else(|| options.required("connector"), Ok)?,
            options: &options,
            is_read,
            columns: &physical,
            metadata: &Vec::from_iter(self.metadata(is_read).map(|(name, key, _)| (key.clone(), name.at))),
            primary_key: &key,
            partitioned_by: &self.places(&self.definition.partitioned_by)?,
        })?;
        let policy = options.choice("on.error", &["stop", "dead-letter", "skip"])?;
        if let Some(binding) = connection.binding.as_mut().filter(|_| policy != "stop") {
            binding.stream.push(("on.error", policy.into()));
        }
        options.refuse_the_rest()?;
        catalog.idle.borrow_mut().extend(options.idle.take());
        let metadata = self
            .metadata(is_read)
            .zip(&connection.layout.metadata)
            .map(|((name, ..), metadata)| (name.text.clone(), metadata.of()));
        let stored = physical.into_iter().chain(metadata).collect();
        Ok((connection, stored, key))
    }

    /// Hints make another stream of it.
    fn id_with(&self, hints: &[Property]) -> String {
        let text = String::from_iter(hints.iter().map(|hint| format!("{:?}={:?}", hint.key, hint.value)));
        if hints.is_empty() {
            self.id.clone()
        } else {
            format!("{}-{:08x}", self.id, crate::fingerprint::fingerprint(text) as u32)
        }
    }

    pub fn read(&self, hints: &[Property], catalog: &Catalog, site: &Site) -> Checked<Plan> {
        let (connection, stored, key) = self.connect(hints, true, catalog)?;
        let mut columns = self.columns(&stored, catalog)?;
        let time = self.time(&columns, catalog)?.map(|(place, delay)| {
            let of = columns[place].1.of.clone();
            (std::mem::replace(&mut columns[place].1, Expr::column(stored.len(), of)), delay)
        });
        let repeats =
            connection.changes == Changes::Retractions && catalog.settings.has_duplicate_changes && !key.is_empty();
        let changes = if repeats { Changes::Upserts } else { connection.changes };
        let source = Source { id: self.id_with(hints), columns: stored, key, time, changes, connection };
        Ok(Node::scan(Rc::new(source), site).project(columns))
    }

    /// The sink, and the query's rows with its stored columns. `listed` are the columns that the query gives.
    pub fn write(
        &self,
        hints: &[Property],
        listed: &[Name],
        query: &Plan,
        catalog: &Catalog,
        at: usize,
    ) -> Checked<(Sink, Plan)> {
        let (connection, stored, key) = self.connect(hints, false, catalog)?;
        let written = self
            .definition
            .columns
            .iter()
            .map(|column| &column.name)
            .filter(|name| stored.iter().any(|(known, _)| *known == name.text));
        let names = Vec::from_iter(
            if listed.is_empty() { Vec::from_iter(written) } else { Vec::from_iter(listed) }
                .into_iter()
                .map(|name| &*name.text),
        );
        if let Some(name) = listed.iter().find(|name| stored.iter().all(|(known, _)| *known != name.text)) {
            return Err(problem(
                name.at,
                format!("the table has no column {} to write", name.text),
                suggestion(&name.text, stored.iter().map(|it| &*it.0)),
            ));
        } else if names.len() != query.fields.len() {
            let what = format!("the query gives {} columns, but the table takes {}", query.fields.len(), names.len());
            return Err(problem(at, what, format!("select these, in this order: {}", names.join(", "))));
        }
        let column = |(name, of): &(String, Type)| {
            let declared = self.metadata(false).find(|(known, ..)| known.text == *name).map_or(of, |(.., of)| of);
            let value = names
                .iter()
                .position(|known| known == name)
                .map_or(Expr::null(declared.clone()), |at| query.column(at));
            if !value.of.fits(declared) {
                return Err(problem(
                    at,
                    format!("the column {name} is {declared}, but the query gives {} in its place", value.of),
                    "CAST it; columns go by their order",
                ));
            }
            let value = cast::cast(value, declared, &catalog.settings.zone)
                .and_then(|value| cast::cast(value, of, &catalog.settings.zone));
            Ok((name.clone(), value.at(at)?))
        };
        let plan = query.project(stored.iter().map(column).collect::<Checked<_>>()?);
        let flags =
            self.definition.columns.iter().filter_map(|it| {
                if let ColumnKind::Physical { not_null, .. } = it.kind { Some(not_null) } else { None }
            });
        let not_null =
            flags.enumerate().filter(|(at, not_null)| *not_null || key.contains(at)).map(|(at, _)| at).collect();
        Ok((Sink { id: self.id_with(hints), columns: stored, not_null, key, connection }, plan))
    }
}
