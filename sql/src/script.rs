//! Takes a script's statements in turn, and collects what they ask for.

use std::rc::Rc;

use crate::bind::catalog::table::{self, Sink, Table};
use crate::bind::catalog::{Catalog, Entry};
use crate::bind::{Binder, renamed};
use crate::connectors::Connection;
use crate::data::Type;
use crate::formats::results::Results;
use crate::plan::{Order, Plan};
use crate::problem::{Checked, problem, unsupported};
use crate::syntax::ast::{self, Column, ColumnKind, CreateTable, Name, Statement};

/// Rows that go to a table.
pub struct Insert {
    pub at: usize,
    pub sink: Sink,
    pub plan: Plan,
}

/// What the result of a SELECT looks like. Its rows may have more columns, for their order.
#[derive(Clone)]
pub struct Shape {
    pub columns: Vec<(String, Type)>,
    pub order: Vec<Order>,
    pub is_updating: bool,
    /// Where it has an ORDER BY that only the end of the input can settle.
    pub unsorted_at: Option<usize>,
}

pub struct Script {
    pub catalog: Catalog,
    /// Whether a SELECT's result is for a program, not for people.
    pub is_encoded: bool,
    pub inserts: Vec<Insert>,
    pub result: Option<Shape>,
    /// What DESCRIBE, EXPLAIN and SHOW have said.
    pub answers: Vec<String>,
}

impl Script {
    pub fn run(&mut self, statement: Statement) -> Checked<()> {
        let catalog = &mut self.catalog;
        match statement {
            Statement::CreateTable(create) => self.create_table(*create)?,
            Statement::CreateView { name, if_absent, columns, query } => {
                let plan = renamed(&Binder::new(catalog).query(&query, None)?.visible(), &columns, name.at)?;
                catalog.add(&name, if_absent, Entry::View(plan))?;
            }
            Statement::CreateFunction { name, class } => catalog.name_function(&name, &class)?,
            Statement::Drop { name, if_present } => {
                if !if_present {
                    catalog.entry(&name)?;
                }
                catalog.entries.remove(&name.text);
            }
            Statement::Set(property) => {
                let given = catalog.resolve(&property)?;
                let is_secret = given.is_secret();
                catalog.settings.set(given.property)?;
                crate::note_origin(&mut catalog.settings.config, &property.key, is_secret);
            }
            Statement::Reset(key) => catalog.settings.reset(key.as_deref())?,
            Statement::Insert { table, options, columns, query } => {
                let plan = self.rows(&query)?;
                let (sink, plan) =
                    self.catalog.table(&table)?.write(&options, &columns, &plan, &self.catalog, query.at)?;
                self.inserts.push(Insert { at: table.at, sink, plan });
            }
            Statement::Select(query) => self.select(&query)?,
            Statement::Explain(statement) => {
                let (Statement::Select(query) | Statement::Insert { query, .. }) = *statement else {
                    return Err(unsupported(0, "EXPLAIN of anything but SELECT or INSERT", "remove it"));
                };
                let mut text = String::new();
                Binder::new(catalog).query(&query, None)?.plan.explain(0, &mut text);
                self.answers.push(text);
            }
            Statement::Describe(table) => {
                let columns = match table.is_url {
                    true => catalog.inferred(&table.name)?.check(catalog)?,
                    false => match catalog.entry(&table.name)? {
                        Entry::Table(table) => table.check(catalog)?,
                        Entry::View(plan) => columns_of(plan),
                    },
                };
                let width = columns.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
                self.answers.push(columns.iter().map(|(name, of)| format!("{name:width$}  {of}\n")).collect());
            }
            Statement::ShowTables => {
                self.answers.push(catalog.entries.keys().map(|name| format!("{name}\n")).collect())
            }
            Statement::ShowFunctions => self
                .answers
                .push(crate::function_names(&catalog.functions).into_iter().map(|name| name + "\n").collect()),
        }
        Ok(())
    }

    /// A query whose rows go to a table.
    fn rows(&self, query: &ast::Query) -> Checked<Plan> {
        let bound = Binder::new(&self.catalog).query(query, None)?;
        if bound.is_unsorted {
            return Err(unsorted(query.at));
        }
        Ok(bound.visible())
    }

    fn create_table(
        &mut self,
        CreateTable { name, if_absent, mut definition, like, query }: CreateTable,
    ) -> Checked<()> {
        if if_absent && self.catalog.entries.contains_key(&name.text) {
            return Ok(());
        }
        if let Some(like) = &like {
            definition = table::like(definition, &self.catalog.table(&like.table)?.definition, like);
        }
        let rows = query.as_ref().map(|query| self.rows(query)).transpose()?;
        let mut listed = Vec::new();
        for (text, data_type) in rows.iter().flat_map(columns_of) {
            listed.push(Name { text, at: name.at });
            if definition.columns.iter().all(|column| column.name.text != listed[listed.len() - 1].text) {
                definition.columns.push(Column {
                    name: listed[listed.len() - 1].clone(),
                    kind: ColumnKind::Physical { data_type, not_null: false },
                });
            }
        }
        let table = Rc::new(Table { id: self.catalog.new_id(&name.text, ""), at: name.at, definition });
        table.check(&self.catalog)?;
        if let Some(rows) = rows {
            let (sink, plan) = table.write(&[], &listed, &rows, &self.catalog, name.at)?;
            self.inserts.push(Insert { at: name.at, sink, plan });
        }
        self.catalog.add(&name, false, Entry::Table(table))
    }

    fn select(&mut self, query: &ast::Query) -> Checked<()> {
        let bound = Binder::new(&self.catalog).query(query, None)?;
        if self.result.is_some() {
            return Err(problem(
                query.at,
                "a job can have only one SELECT",
                "INSERT the others into tables whose connector is print",
            ));
        } else if bound.is_unsorted && !self.is_encoded {
            return Err(unsorted(query.at));
        }
        let columns = columns_of(&bound.visible());
        let (plan, format) = match self.is_encoded {
            true if bound.order.is_empty() => (bound.visible(), Results::Encoded),
            true => {
                let is_sorted_by = |at: usize| bound.order.iter().any(|order| order.expr.as_column() == Some(at));
                let last = (0..bound.plan.fields.len()).rfind(|at| *at < bound.width || is_sorted_by(*at)).unwrap_or(0);
                (bound.plan.project(bound.plan.named(bound.plan.columns()[..=last].to_vec())), Results::Encoded)
            }
            false => (
                bound.visible(),
                Results::Printed { prefix: String::new(), types: columns.iter().map(|(_, of)| of.clone()).collect() },
            ),
        };
        let connection = Connection::printing(format, plan.fields.len());
        let sink = Sink {
            id: self.catalog.new_id("result", ""),
            columns: columns_of(&plan),
            not_null: Vec::new(),
            key: Vec::new(),
            connection,
        };
        let unsorted_at = bound.is_unsorted.then_some(query.at);
        self.result = Some(Shape { columns, order: bound.order, is_updating: plan.is_updating, unsorted_at });
        self.inserts.push(Insert { at: query.at, sink, plan });
        Ok(())
    }
}

pub fn unsorted(at: usize) -> crate::problem::Problem {
    unsupported(
        at,
        "ORDER BY without LIMIT, by anything but a time attribute,",
        "add a LIMIT; `grete sql` can sort the result of input that ends",
    )
}

fn columns_of(plan: &Plan) -> Vec<(String, Type)> {
    plan.fields.iter().map(|field| (field.name.clone(), field.of.clone())).collect()
}
