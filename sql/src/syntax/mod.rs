//! Parses Flink's dialect. It takes only what is implemented, so nothing can be parsed and then ignored.

pub mod ast;
mod expression;
mod query;
mod special;
mod statement;
pub mod token;
mod types;

use ast::{Name, Property, Statement};
use token::{Kind, Token};

use crate::data::Type;
use crate::problem::{Checked, Problem, problem};

/// How deeply expressions and queries may nest. A chain of operators counts as nesting.
pub const DEEPEST: usize = 100;

/// Words that cannot be names unless they are in backticks.
pub const RESERVED: [&str; 47] = [
    "ALL",
    "AND",
    "AS",
    "BETWEEN",
    "BY",
    "CASE",
    "CROSS",
    "DISTINCT",
    "ELSE",
    "END",
    "EXCEPT",
    "FALSE",
    "FETCH",
    "FOR",
    "FROM",
    "FULL",
    "GROUP",
    "HAVING",
    "IN",
    "INNER",
    "INTERSECT",
    "IS",
    "JOIN",
    "LATERAL",
    "LEFT",
    "LIKE",
    "LIMIT",
    "MATCH_RECOGNIZE",
    "NATURAL",
    "NOT",
    "NULL",
    "OFFSET",
    "ON",
    "OR",
    "ORDER",
    "QUALIFY",
    "RIGHT",
    "SELECT",
    "TABLE",
    "TABLESAMPLE",
    "THEN",
    "TRUE",
    "UNION",
    "USING",
    "WHEN",
    "WHERE",
    "WINDOW",
];

pub fn parse(script: &str) -> Checked<Vec<Statement>> {
    Parser::new(script)?.script()
}

/// The types in `(STRING, INT) BIGINT`.
pub fn parse_signature(text: &str) -> Checked<(Vec<Type>, Type)> {
    let mut parser = Parser::new(text)?;
    let data_type = |parser: &mut Parser| Ok(parser.data_type()?.0);
    let parameters = if parser.eat("( )") { Vec::new() } else { parser.bracketed(|parser| parser.list(data_type))? };
    Ok((parameters, data_type(&mut parser)?))
}

struct Parser {
    tokens: Vec<Token>,
    next: usize,
    depth: usize,
}

impl Parser {
    fn new(script: &str) -> Checked<Self> {
        let (tokens, unreadable) = token::tokenize(script);
        unreadable.map_or(Ok(Self { tokens, next: 0, depth: 0 }), Err)
    }

    fn ahead(&self, by: usize) -> &Kind {
        self.tokens.get(self.next + by).map_or(&Kind::End, |token| &token.kind)
    }

    fn at(&self) -> usize {
        self.tokens[self.next.min(self.tokens.len() - 1)].at
    }

    /// Whether these keywords and symbols come next. Spaces stand between them.
    fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(by, wanted)| match self.ahead(by) {
            Kind::Word(word) => word.eq_ignore_ascii_case(wanted),
            Kind::Symbol(symbol) => *symbol == wanted,
            _ => false,
        })
    }

    fn eat(&mut self, words: &str) -> bool {
        let is_next = self.sees(words);
        if is_next {
            self.next += words.split(' ').count();
        }
        is_next
    }

    fn eat_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.eat(words))
    }

    fn expect(&mut self, words: &str) -> Checked<()> {
        self.expect_any(&[words]).map(drop)
    }

    fn expect_any<'a>(&mut self, choices: &[&'a str]) -> Checked<&'a str> {
        choices.iter().copied().find(|words| self.eat(words)).ok_or_else(|| self.expected(&choices.join(" or ")))
    }

    fn expected(&self, what: &str) -> Problem {
        let (found, remedy) = match self.ahead(0) {
            Kind::Word(word) if self.is_reserved() => {
                (word.clone(), format!("correct the statement; if {word} is meant as a name, put it in `backticks`"))
            }
            kind => {
                let found = match kind {
                    Kind::Word(text) | Kind::Quoted(text) | Kind::Number(text) => text,
                    Kind::Text(_) => "text in quotes",
                    Kind::Symbol(symbol) => symbol,
                    Kind::End => "the end",
                };
                (found.into(), "correct the statement; a comma, bracket or semicolon may be missing before this".into())
            }
        };
        problem(self.at(), format!("expected {what}, but found {found}"), remedy)
    }

    /// Refuses any of these that comes next.
    fn refuse(&self, choices: &[&str], remedy: &str) -> Checked<()> {
        let found = choices.iter().find(|words| self.sees(words));
        found.map_or(Ok(()), |words| Err(crate::problem::unsupported(self.at(), words, remedy)))
    }

    fn is_reserved(&self) -> bool {
        RESERVED.iter().any(|word| self.sees(word))
    }

    fn sees_name(&self) -> bool {
        matches!(self.ahead(0), Kind::Word(_) | Kind::Quoted(_)) && !self.is_reserved()
    }

    fn name(&mut self) -> Checked<Name> {
        if self.sees_name() { self.any_name() } else { Err(self.expected("a name")) }
    }

    /// A name where a keyword could not be meant.
    fn any_name(&mut self) -> Checked<Name> {
        let (Kind::Word(text) | Kind::Quoted(text)) = self.ahead(0) else { return Err(self.expected("a name")) };
        let name = Name { text: text.clone(), at: self.at() };
        self.next += 1;
        Ok(name)
    }

    fn text(&mut self) -> Checked<String> {
        let Kind::Text(text) = self.ahead(0).clone() else { return Err(self.expected("text in single quotes")) };
        self.next += 1;
        Ok(text)
    }

    fn count(&mut self) -> Checked<usize> {
        let count = if let Kind::Number(digits) = self.ahead(0) { digits.parse::<u32>().ok() } else { None };
        let count = count.ok_or_else(|| self.expected("a whole number"))?;
        self.next += 1;
        Ok(count as usize)
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn bracketed<T>(&mut self, inside: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.expect("(")?;
        let inside = self.nested(inside)?;
        self.expect(")").map(|()| inside)
    }

    fn names(&mut self) -> Checked<Vec<Name>> {
        self.bracketed(|parser| parser.list(Self::name))
    }

    /// Parses a clause if its first words come next.
    fn after<T>(&mut self, words: &str, clause: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<Option<T>> {
        self.eat(words).then(|| clause(self)).transpose()
    }

    fn property(&mut self) -> Checked<Property> {
        let at = self.at();
        let key = self.text()?;
        self.expect("=")?;
        Ok(Property { key, value: self.text()?, at })
    }

    fn properties(&mut self) -> Checked<Vec<Property>> {
        self.bracketed(|parser| if parser.sees(")") { Ok(Vec::new()) } else { parser.list(Self::property) })
    }

    fn deepen(&mut self) -> Checked<()> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(problem(
                self.at(),
                format!("this nests more than {DEEPEST} deep"),
                "write it in smaller parts",
            ));
        }
        Ok(())
    }

    fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let depth = self.depth;
        self.deepen()?;
        let inside = inside(self);
        self.depth = depth;
        inside
    }
}
