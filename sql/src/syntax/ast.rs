//! A script as it was written. Each `at` is a byte offset in it.

use grete_operators::relation::JoinKind;

use crate::data::Type;

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub at: usize,
}

/// A `'key' = 'value'`.
#[derive(Clone, Debug)]
pub struct Property {
    pub key: String,
    pub value: String,
    pub at: usize,
}

#[derive(Debug)]
pub enum Statement {
    CreateTable(Box<CreateTable>),
    CreateView { name: Name, if_absent: bool, columns: Vec<Name>, query: Query },
    CreateFunction { name: Name, class: Name },
    Drop { name: Name, if_present: bool },
    Set(Property),
    Reset(Option<String>),
    Insert { table: Name, options: Vec<Property>, columns: Vec<Name>, query: Query },
    Select(Query),
    Explain(Box<Statement>),
    Describe(TableName),
    ShowTables,
    ShowFunctions,
}

#[derive(Debug)]
pub struct CreateTable {
    pub name: Name,
    pub if_absent: bool,
    pub definition: Definition,
    pub like: Option<Like>,
    pub query: Option<Query>,
}

#[derive(Clone, Debug, Default)]
pub struct Definition {
    pub columns: Vec<Column>,
    pub watermark: Option<(Name, Expr)>,
    pub primary_key: Vec<Name>,
    pub partitioned_by: Vec<Name>,
    pub options: Vec<Property>,
}

#[derive(Debug)]
pub struct Like {
    pub table: Name,
    /// Each feature, and whether it is taken over. Later ones win.
    pub features: Vec<(String, bool)>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: Name,
    pub kind: ColumnKind,
}

#[derive(Clone, Debug)]
pub enum ColumnKind {
    Physical { data_type: Type, not_null: bool },
    Metadata { data_type: Type, key: String, is_virtual: bool },
    Computed(Expr),
}

#[derive(Clone, Debug)]
pub struct Query {
    pub at: usize,
    pub with: Vec<(Alias, Query)>,
    pub body: Body,
    pub order: Vec<Order>,
    pub limit: Option<usize>,
    pub offset: usize,
}

#[derive(Clone, Debug)]
pub enum Body {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    Nested(Box<Query>),
    Set { at: usize, operation: SetOperation, all: bool, parts: Vec<Body> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperation {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, Default)]
pub struct Select {
    pub at: usize,
    pub state_ttl: Vec<Property>,
    pub distinct: bool,
    pub items: Vec<Item>,
    pub from: Option<From>,
    pub filter: Option<Expr>,
    /// The product of these lists gives the grouping sets.
    pub group_by: Vec<Vec<Vec<Expr>>>,
    pub having: Option<Expr>,
    pub windows: Vec<(Name, Over)>,
    pub qualify: Option<Expr>,
}

#[derive(Clone, Debug)]
pub enum Item {
    Star { at: usize, of: Option<String> },
    Expr(Expr, Option<Name>),
}

#[derive(Clone, Debug)]
pub struct Alias {
    pub name: Name,
    pub columns: Vec<Name>,
}

#[derive(Clone, Debug)]
pub struct TableName {
    pub name: Name,
    /// Whether it is a path or URL in quotes.
    pub is_url: bool,
}

#[derive(Clone, Debug)]
pub struct From {
    pub at: usize,
    pub source: Source,
    pub alias: Option<Alias>,
}

#[derive(Clone, Debug)]
pub enum Source {
    Table { table: TableName, options: Vec<Property>, as_of: Option<Expr> },
    Query(Box<Query>),
    Windows { function: String, input: Box<From>, partition: Vec<Expr>, time: Name, spans: Vec<Expr> },
    Unnest(Expr),
    Join { kind: JoinKind, sides: Box<[From; 2]>, on: On },
}

#[derive(Clone, Debug)]
pub enum On {
    Nothing,
    Condition(Expr),
    Using(Vec<Name>),
    Natural,
}

#[derive(Clone, Debug)]
pub struct Order {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Over {
    pub named: Option<Name>,
    pub partition: Vec<Expr>,
    pub order: Vec<Order>,
    pub by_rows: bool,
    /// How far back the frame reaches, if not to the start.
    pub preceding: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub at: usize,
    pub kind: ExprKind,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Name(Vec<String>),
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    /// As in `DATE '2024-01-01'`.
    Typed(Type, String),
    /// Its text, and its first and last unit.
    Interval(String, [String; 2]),
    Cast {
        value: Box<Expr>,
        to: Type,
        length: Option<Length>,
        is_try: bool,
    },
    Field(Box<Expr>, String),
    /// A function, an operator, or any other syntax that has only expressions in it. Keywords become text.
    Call(Box<Call>),
    Scalar(Box<Query>),
    Exists(Box<Query>),
    In(Box<Expr>, Box<Query>),
}

/// The `n` of `CHAR(n)` or `VARCHAR(n)`, and their binary twins.
#[derive(Clone, Copy, Debug)]
pub struct Length {
    pub most: usize,
    pub is_fixed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    /// In upper case.
    pub name: String,
    pub args: Vec<Expr>,
    pub distinct: bool,
    pub ignore_nulls: bool,
    pub filter: Option<Expr>,
    pub over: Option<Over>,
}

impl Expr {
    pub fn call(at: usize, name: &str, args: Vec<Self>) -> Self {
        Self { at, kind: ExprKind::Call(Box::new(Call { name: name.into(), args, ..Call::default() })) }
    }

    pub fn text(at: usize, text: impl Into<String>) -> Self {
        Self { at, kind: ExprKind::Text(text.into()) }
    }

    /// Its arguments, if it calls this function.
    pub fn args_of(&self, name: &str) -> Option<&[Self]> {
        match &self.kind {
            ExprKind::Call(call) if call.name == name => Some(&call.args),
            _ => None,
        }
    }
}
