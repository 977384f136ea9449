//! Statements, and the definitions of tables.

use super::Parser;
use super::ast::{Column, ColumnKind, CreateTable, Definition, Like, Name, Property, Statement};
use super::token::Kind;
use crate::problem::{Checked, problem, unsupported};

const STATEMENTS: &str = "use CREATE TABLE, CREATE VIEW, CREATE FUNCTION, DROP, SET, INSERT INTO, SELECT, EXPLAIN, \
                          DESCRIBE or SHOW TABLES";
/// What Flink calls its first catalog and database, which are the only ones.
const DEFAULTS: [&str; 2] = ["default_catalog", "default_database"];

impl Parser {
    /// All of a script's inserts run as one job, so the bounds of a statement set change nothing.
    pub(super) fn script(&mut self) -> Checked<Vec<Statement>> {
        let mut statements = Vec::new();
        let mut is_in_set = false;
        loop {
            while self.eat(";") {}
            if is_in_set && self.eat("END") {
                is_in_set = false;
            } else if is_in_set && !self.sees("INSERT") {
                return Err(self.expected("INSERT or END"));
            } else if *self.ahead(0) == Kind::End {
                return Ok(statements);
            } else if self.eat_any(&["BEGIN STATEMENT SET", "EXECUTE STATEMENT SET BEGIN"]).is_some() {
                is_in_set = true;
                continue;
            } else if self.eat("USE") {
                self.eat("CATALOG");
                let name = self.qualified_name()?;
                only_default(&name)?;
            } else {
                statements.push(self.statement()?);
            }
            if *self.ahead(0) != Kind::End {
                self.expect(";")?;
            }
        }
    }

    fn statement(&mut self) -> Checked<Statement> {
        let at = self.at();
        if self.eat("CREATE") {
            self.create()
        } else if self.eat_any(&["INSERT", "EXECUTE INSERT"]).is_some() {
            self.insert()
        } else if self.sees_query() || self.sees("(") {
            self.query().map(Statement::Select)
        } else if self.eat("DROP") {
            self.eat_any(&["TEMPORARY SYSTEM", "TEMPORARY"]);
            self.expect_any(&["TABLE", "VIEW"])?;
            Ok(Statement::Drop { if_present: self.eat("IF EXISTS"), name: self.qualified_name()? })
        } else if self.eat("SET") {
            self.property().map(Statement::Set)
        } else if self.eat("RESET") {
            Ok(Statement::Reset(self.text().ok()))
        } else if self.eat_any(&["EXPLAIN PLAN FOR", "EXPLAIN"]).is_some() {
            Ok(Statement::Explain(self.nested(Self::statement)?.into()))
        } else if self.eat_any(&["DESCRIBE", "DESC"]).is_some() {
            self.table_name().map(Statement::Describe)
        } else if self.eat("SHOW TABLES") {
            Ok(Statement::ShowTables)
        } else if self.eat("SHOW FUNCTIONS") {
            Ok(Statement::ShowFunctions)
        } else {
            let word = self.any_name().map_err(|_| self.expected("a statement"))?;
            Err(unsupported(at, format!("this {} statement", word.text), STATEMENTS))
        }
    }

    pub(super) fn qualified_name(&mut self) -> Checked<Name> {
        let mut name = self.name()?;
        while self.eat(".") {
            only_default(&name)?;
            name = self.any_name()?;
        }
        Ok(name)
    }

    fn insert(&mut self) -> Checked<Statement> {
        self.refuse(&["OVERWRITE"], "use INSERT INTO, with a new folder")?;
        self.expect("INTO")?;
        let table = self.qualified_name()?;
        let options = self.hint("OPTIONS")?;
        self.refuse(&["PARTITION"], "select the partition's values as columns")?;
        let columns = if self.sees("(") && !self.sees_bracketed_query() { self.names()? } else { Vec::new() };
        Ok(Statement::Insert { table, options, columns, query: self.query()? })
    }

    fn create(&mut self) -> Checked<Statement> {
        self.eat_any(&["TEMPORARY SYSTEM", "TEMPORARY"]);
        self.refuse(&["CATALOG", "DATABASE", "MATERIALIZED", "MODEL", "OR REPLACE"], STATEMENTS)?;
        let what = self.expect_any(&["TABLE", "VIEW", "FUNCTION"])?;
        let if_absent = self.eat("IF NOT EXISTS");
        let name = self.qualified_name()?;
        match what {
            "TABLE" => self.create_table(name, if_absent),
            "VIEW" => {
                let columns = if self.sees("(") { self.names()? } else { Vec::new() };
                self.after("COMMENT", Self::text)?;
                self.expect("AS")?;
                Ok(Statement::CreateView { name, if_absent, columns, query: self.query()? })
            }
            _ => {
                self.expect("AS")?;
                let class = Name { at: self.at(), text: self.text()? };
                self.after("LANGUAGE", Self::name)?;
                self.refuse(&["USING JAR"], "write the function in Rust, in a job's crate")?;
                Ok(Statement::CreateFunction { name, class })
            }
        }
    }

    fn create_table(&mut self, name: Name, if_absent: bool) -> Checked<Statement> {
        let mut definition = Definition::default();
        if self.sees("(") {
            self.bracketed(|parser| parser.list(|parser| parser.element(&mut definition)))?;
        }
        self.after("COMMENT", Self::text)?;
        self.refuse(&["DISTRIBUTED"], "create the topic with the partitions that it needs")?;
        definition.partitioned_by = self.after("PARTITIONED BY", Self::names)?.unwrap_or_default();
        definition.options = self.after("WITH", Self::properties)?.unwrap_or_default();
        let like = self.after("LIKE", Self::like)?;
        let query = self.after("AS", Self::query)?;
        Ok(Statement::CreateTable(Box::new(CreateTable { name, if_absent, definition, like, query })))
    }

    fn like(&mut self) -> Checked<Like> {
        let mut like = Like { table: self.qualified_name()?, features: Vec::new() };
        if self.eat("(") {
            while !self.eat(")") {
                let is_taken = self.expect_any(&["INCLUDING", "EXCLUDING", "OVERWRITING"])? != "EXCLUDING";
                let features = ["ALL", "CONSTRAINTS", "GENERATED", "METADATA", "OPTIONS", "PARTITIONS", "WATERMARKS"];
                like.features.push((self.expect_any(&features)?.into(), is_taken));
                self.eat(",");
            }
        }
        Ok(like)
    }

    fn element(&mut self, table: &mut Definition) -> Checked<()> {
        let at = self.at();
        if self.eat("WATERMARK FOR") {
            let column = self.name()?;
            self.expect("AS")?;
            let earlier = table.watermark.replace((column, self.expression()?));
            return earlier.map_or(Ok(()), |_| Err(problem(at, "a table has only one watermark", "remove one")));
        }
        self.after("CONSTRAINT", Self::name)?;
        if self.eat("PRIMARY KEY") {
            let columns = self.names()?;
            return self.primary_key(table, columns);
        }
        self.refuse(&["UNIQUE ("], "use PRIMARY KEY (…) NOT ENFORCED")?;
        let name = self.name()?;
        let kind = if self.eat("AS") { ColumnKind::Computed(self.expression()?) } else { self.stored_column()? };
        self.after("CONSTRAINT", Self::name)?;
        if self.eat("PRIMARY KEY") {
            self.primary_key(table, vec![name.clone()])?;
        }
        self.after("COMMENT", Self::text)?;
        table.columns.push(Column { name, kind });
        Ok(())
    }

    fn stored_column(&mut self) -> Checked<ColumnKind> {
        let name = self.tokens[self.next - 1].kind.clone();
        let (data_type, _) = self.data_type()?;
        let not_null = self.eat_any(&["NOT NULL", "NULL"]) == Some("NOT NULL");
        let (true, Kind::Word(name) | Kind::Quoted(name)) = (self.eat("METADATA"), name) else {
            return Ok(ColumnKind::Physical { data_type, not_null });
        };
        let key = self.after("FROM", Self::text)?.unwrap_or(name);
        Ok(ColumnKind::Metadata { data_type, key, is_virtual: self.eat("VIRTUAL") })
    }

    fn primary_key(&mut self, table: &mut Definition, columns: Vec<Name>) -> Checked<()> {
        if !table.primary_key.is_empty() {
            return Err(problem(self.at(), "a table has only one primary key", "list all its columns in one"));
        }
        table.primary_key = columns;
        self.expect("NOT ENFORCED")
    }

    /// The properties of the one hint that may stand here.
    pub(super) fn hint(&mut self, allowed: &str) -> Checked<Vec<Property>> {
        if !self.eat("/*+") {
            return Ok(Vec::new());
        }
        let lists = self.list(|parser| {
            let name = parser.any_name()?;
            if !name.text.eq_ignore_ascii_case(allowed) {
                let remedy = "remove it; OPTIONS may follow a table, and STATE_TTL may follow SELECT";
                return Err(unsupported(name.at, format!("the hint {} here", name.text), remedy));
            }
            parser.properties()
        })?;
        self.expect("*/").map(|()| lists.concat())
    }
}

fn only_default(name: &Name) -> Checked<()> {
    if DEFAULTS.contains(&&*name.text) {
        return Ok(());
    }
    Err(unsupported(name.at, format!("the catalog or database {}", name.text), "name tables without one"))
}
