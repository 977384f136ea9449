//! Queries, and what they read from.

use grete_operators::relation::JoinKind;

use super::Parser;
use super::ast::{
    Alias, Body, Expr, From, Item, Name, On, Order, Over, Query, Select, SetOperation, Source, TableName,
};
use super::token::Kind;
use crate::problem::{Checked, problem, unsupported};

const WINDOW_FUNCTIONS: [&str; 4] = ["TUMBLE (", "HOP (", "CUMULATE (", "SESSION ("];
const WIDEST_CUBE: usize = 8;

impl Parser {
    pub(super) fn sees_query(&self) -> bool {
        ["SELECT", "WITH", "VALUES"].iter().any(|word| self.sees(word))
    }

    pub(super) fn sees_bracketed_query(&self) -> bool {
        ["( SELECT", "( WITH", "( VALUES"].iter().any(|words| self.sees(words))
    }

    pub(super) fn query(&mut self) -> Checked<Query> {
        let at = self.at();
        self.refuse(&["WITH RECURSIVE"], "write the steps out")?;
        let with = self.after("WITH", |parser| {
            parser.list(|parser| {
                let alias = parser.alias()?;
                parser.expect("AS")?;
                Ok((alias, parser.bracketed(Self::query)?))
            })
        })?;
        let body = self.nested(|parser| parser.set_operations(false))?;
        let order = self.order_by()?;
        let mut limit = self.after("LIMIT", Self::count)?;
        let offset = self.after("OFFSET", Self::count)?.unwrap_or(0);
        self.eat_any(&["ROWS", "ROW"]);
        if limit.is_none() && self.eat_any(&["FETCH FIRST", "FETCH NEXT"]).is_some() {
            limit = Some(self.count().unwrap_or(1));
            self.expect_any(&["ROWS ONLY", "ROW ONLY"])?;
        }
        Ok(Query { at, with: with.unwrap_or_default(), body, order, limit, offset })
    }

    /// INTERSECT binds more tightly than the others.
    fn set_operations(&mut self, is_tight: bool) -> Checked<Body> {
        let part = |parser: &mut Self| if is_tight { parser.body() } else { parser.set_operations(true) };
        let mut body = part(self)?;
        loop {
            let at = self.at();
            let operation = match self.eat_any(if is_tight { &["INTERSECT"] } else { &["UNION", "EXCEPT"] }) {
                Some("INTERSECT") => SetOperation::Intersect,
                Some("UNION") => SetOperation::Union,
                Some(_) => SetOperation::Except,
                None => return Ok(body),
            };
            let all = self.eat_any(&["ALL", "DISTINCT"]) == Some("ALL");
            let next = part(self)?;
            match &mut body {
                Body::Set { operation: SetOperation::Union, all: known, parts, .. }
                    if operation == SetOperation::Union && *known == all =>
                {
                    parts.push(next);
                }
                _ => {
                    self.deepen()?;
                    body = Body::Set { at, operation, all, parts: vec![body, next] };
                }
            }
        }
    }

    fn body(&mut self) -> Checked<Body> {
        if self.sees("(") {
            return Ok(Body::Nested(self.bracketed(Self::query)?.into()));
        } else if self.eat("VALUES") {
            let rows = self.list(Self::expression)?.into_iter();
            return Ok(Body::Values(
                rows.map(|row| row.args_of("ROW").map_or(vec![row.clone()], <[_]>::to_vec)).collect(),
            ));
        }
        let mut select = Box::new(Select { at: self.at(), ..Select::default() });
        self.expect("SELECT")?;
        select.state_ttl = self.hint("STATE_TTL")?;
        select.distinct = self.eat_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        select.items = self.list(Self::item)?;
        select.from = self.after("FROM", |parser| parser.nested(Self::joins))?;
        select.filter = self.after("WHERE", Self::expression)?;
        select.group_by = self.after("GROUP BY", |parser| parser.list(Self::grouping))?.unwrap_or_default();
        select.having = self.after("HAVING", Self::expression)?;
        let window = |parser: &mut Self| {
            let name = parser.name()?;
            parser.expect("AS")?;
            Ok((name, parser.over()?))
        };
        select.windows = self.after("WINDOW", |parser| parser.list(window))?.unwrap_or_default();
        select.qualify = self.after("QUALIFY", Self::expression)?;
        Ok(Body::Select(select))
    }

    fn item(&mut self) -> Checked<Item> {
        let at = self.at();
        if self.eat("*") {
            return Ok(Item::Star { at, of: None });
        } else if *self.ahead(1) == Kind::Symbol(".") && *self.ahead(2) == Kind::Symbol("*") {
            let of = Some(self.name()?.text);
            return self.expect(". *").map(|()| Item::Star { at, of });
        }
        let expr = self.expression()?;
        let alias = (self.eat("AS") || self.sees_name()).then(|| self.name()).transpose()?;
        Ok(Item::Expr(expr, alias))
    }

    /// The sets that one element of GROUP BY stands for.
    fn grouping(&mut self) -> Checked<Vec<Vec<Expr>>> {
        let at = self.at();
        if self.eat("GROUPING SETS") {
            return Ok(self.bracketed(|parser| parser.list(Self::grouping))?.concat());
        } else if !self.sees("ROLLUP (") && !self.sees("CUBE (") {
            return Ok(vec![self.group()?]);
        }
        let is_rollup = self.expect_any(&["ROLLUP", "CUBE"])? == "ROLLUP";
        let groups = self.bracketed(|parser| parser.list(Self::group))?;
        if is_rollup {
            return Ok((0..=groups.len()).rev().map(|length| groups[..length].concat()).collect());
        } else if groups.len() > WIDEST_CUBE {
            return Err(unsupported(at, format!("a CUBE of over {WIDEST_CUBE} columns"), "list the GROUPING SETS"));
        }
        let subset = |bits: usize| {
            (0..groups.len()).filter(|at| bits >> at & 1 == 0).flat_map(|at| groups[at].clone()).collect()
        };
        Ok((0..1 << groups.len()).map(subset).collect())
    }

    fn group(&mut self) -> Checked<Vec<Expr>> {
        if self.eat("( )") {
            return Ok(Vec::new());
        }
        let expr = self.expression()?;
        Ok(expr.args_of("ROW").map_or(vec![expr.clone()], <[_]>::to_vec))
    }

    fn order_by(&mut self) -> Checked<Vec<Order>> {
        let order = |parser: &mut Self| {
            let expr = parser.expression()?;
            let descending = parser.eat_any(&["ASC", "DESC"]) == Some("DESC");
            let nulls_first =
                parser.eat_any(&["NULLS FIRST", "NULLS LAST"]).map_or(!descending, |it| it == "NULLS FIRST");
            Ok(Order { expr, descending, nulls_first })
        };
        Ok(self.after("ORDER BY", |parser| parser.list(order))?.unwrap_or_default())
    }

    pub(super) fn over(&mut self) -> Checked<Over> {
        if !self.sees("(") {
            return Ok(Over { named: Some(self.name()?), ..Over::default() });
        }
        self.bracketed(|parser| {
            let partition =
                parser.after("PARTITION BY", |parser| parser.list(Self::group))?.unwrap_or_default().concat();
            let mut over = Over { partition, order: parser.order_by()?, ..Over::default() };
            let Some(unit) = parser.eat_any(&["ROWS", "RANGE"]) else { return Ok(over) };
            over.by_rows = unit == "ROWS";
            let has_end = parser.eat("BETWEEN");
            if parser.sees("CURRENT ROW") {
                over.preceding = Some(Expr::call(parser.at(), "CURRENT ROW", Vec::new()));
                parser.expect("CURRENT ROW")?;
            } else {
                over.preceding = (!parser.eat("UNBOUNDED")).then(|| parser.sum()).transpose()?;
                parser.expect("PRECEDING")?;
            }
            if has_end && !parser.eat("AND CURRENT ROW") {
                let what = "a frame that ends anywhere but at the CURRENT ROW, as with FOLLOWING,";
                return Err(unsupported(parser.at(), what, "end it with AND CURRENT ROW"));
            }
            Ok(over)
        })
    }

    fn joins(&mut self) -> Checked<From> {
        let mut left = self.source()?;
        loop {
            let at = self.at();
            let is_natural = self.eat("NATURAL");
            let words = [",", "CROSS JOIN", "JOIN", "INNER JOIN", "LEFT", "RIGHT", "FULL"];
            let Some(word) = self.eat_any(&words) else { return Ok(left) };
            let kind = match word {
                "LEFT" => JoinKind::Left,
                "RIGHT" => JoinKind::Right,
                "FULL" => JoinKind::Full,
                _ => JoinKind::Inner,
            };
            if kind != JoinKind::Inner {
                self.expect_any(&["JOIN", "OUTER JOIN"])?;
            }
            self.deepen()?;
            let right = self.source()?;
            let on = match word {
                _ if is_natural => On::Natural,
                "," | "CROSS JOIN" => On::Nothing,
                _ if self.expect_any(&["ON", "USING"])? == "ON" => On::Condition(self.expression()?),
                _ => On::Using(self.names()?),
            };
            left = From { at, source: Source::Join { kind, sides: Box::new([left, right]), on }, alias: None };
        }
    }

    fn source(&mut self) -> Checked<From> {
        let at = self.at();
        self.refuse(&["LATERAL TABLE"], "have a function return an array, and UNNEST that")?;
        self.refuse(&["LATERAL"], "write it as a join, or with ROW_NUMBER")?;
        let source = if self.sees("(") {
            self.bracketed_source()?
        } else if self.eat("TABLE") {
            self.bracketed(Self::windows)?
        } else if WINDOW_FUNCTIONS.iter().any(|words| self.sees(words)) {
            self.windows()?
        } else if self.sees("UNNEST (") {
            self.expect("UNNEST")?;
            Source::Unnest(self.bracketed(Self::expression)?)
        } else {
            self.table()?
        };
        self.refuse(
            &["MATCH_RECOGNIZE", "TABLESAMPLE", "WITH ORDINALITY"],
            "use OVER with LAG, a join, or a job in Rust",
        )?;
        let alias = (self.eat("AS") || self.sees_name()).then(|| self.alias()).transpose()?;
        self.refuse(&["MATCH_RECOGNIZE"], "use OVER with LAG, a join, or a job in Rust")?;
        Ok(From { at, source, alias })
    }

    fn bracketed_source(&mut self) -> Checked<Source> {
        // Only what follows a second bracket tells a query from a join.
        let brackets = (0..).take_while(|by| *self.ahead(*by) == Kind::Symbol("(")).count();
        let start = self.next;
        self.next += brackets;
        let starts_query = self.sees_query();
        self.next = start;
        if starts_query && (brackets == 1 || !self.has_alias_inside()) {
            return Ok(Source::Query(self.bracketed(Self::query)?.into()));
        }
        let inside = self.bracketed(Self::joins)?;
        if inside.alias.is_some() {
            return Err(problem(inside.at, "brackets hide this table's alias", "remove them"));
        }
        Ok(inside.source)
    }

    /// Whether a name or a join follows the second of the brackets that come next, once that is closed.
    fn has_alias_inside(&mut self) -> bool {
        let start = self.next;
        let mut open = 0;
        self.next += 1;
        while *self.ahead(0) != Kind::End && (open > 0 || self.next == start + 1) {
            open += i64::from(self.sees("(")) - i64::from(self.sees(")"));
            self.next += 1;
        }
        let has_alias = self.sees_name()
            || ["AS", "JOIN", "LEFT", "RIGHT", "FULL", "INNER", "CROSS"].iter().any(|it| self.sees(it));
        self.next = start;
        has_alias
    }

    pub(super) fn table_name(&mut self) -> Checked<TableName> {
        let at = self.at();
        Ok(match self.text() {
            Ok(text) => TableName { name: Name { text, at }, is_url: true },
            Err(_) => TableName { name: self.qualified_name()?, is_url: false },
        })
    }

    fn table(&mut self) -> Checked<Source> {
        let table = self.table_name()?;
        let options = self.hint("OPTIONS")?;
        Ok(Source::Table { table, options, as_of: self.after("FOR SYSTEM_TIME AS OF", Self::sum)? })
    }

    fn alias(&mut self) -> Checked<Alias> {
        Ok(Alias { name: self.name()?, columns: if self.sees("(") { self.names()? } else { Vec::new() } })
    }

    /// A window function's call. Named arguments must be in their usual order.
    fn windows(&mut self) -> Checked<Source> {
        let name = self.any_name()?;
        let function = name.text.to_uppercase();
        let spans: &[&str] = match &*function {
            "TUMBLE" => &["SIZE", "OFFSET"],
            "HOP" => &["SLIDE", "SIZE", "OFFSET"],
            "CUMULATE" => &["STEP", "SIZE", "OFFSET"],
            "SESSION" => &["GAP"],
            _ => {
                return Err(unsupported(
                    name.at,
                    format!("the table function {}", name.text),
                    "use TUMBLE, HOP, CUMULATE or SESSION",
                ));
            }
        };
        self.bracketed(|parser| {
            parser.argument_name("DATA")?;
            let at = parser.at();
            let source = if parser.sees("(") {
                parser.bracketed_source()?
            } else {
                parser.expect("TABLE").and_then(|()| parser.table())?
            };
            let partition = parser.after("PARTITION BY", Self::group)?.unwrap_or_default();
            parser.expect(",")?;
            parser.argument_name("TIMECOL")?;
            parser.expect("DESCRIPTOR")?;
            let time = parser.bracketed(Self::name)?;
            let mut given = Vec::new();
            while given.len() < spans.len() && parser.eat(",") {
                parser.argument_name(spans[given.len()])?;
                given.push(parser.expression()?);
            }
            let input = Box::new(From { at, source, alias: None });
            Ok(Source::Windows { function, input, partition, time, spans: given })
        })
    }

    fn argument_name(&mut self, wanted: &str) -> Checked<()> {
        if *self.ahead(1) != Kind::Symbol("=>") {
            return Ok(());
        }
        let name = self.any_name()?;
        if !name.text.eq_ignore_ascii_case(wanted) {
            return Err(problem(
                name.at,
                format!("expected the argument {wanted} here"),
                "put the arguments in their order",
            ));
        }
        self.expect("=>")
    }
}
