//! Operators, from the loosest to the tightest, and what they join.

use super::Parser;
use super::ast::{Call, Expr, ExprKind};
use super::token::Kind;
use crate::data::Type;
use crate::problem::{Checked, problem};

/// Functions that are called without brackets.
const BARE: [&str; 5] = ["CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME", "LOCALTIMESTAMP", "LOCALTIME"];

fn negated(is_negated: bool, expr: Expr) -> Expr {
    if is_negated { Expr::call(expr.at, "NOT", vec![expr]) } else { expr }
}

impl Parser {
    pub(super) fn expression(&mut self) -> Checked<Expr> {
        self.nested(|parser| parser.all_of("OR", |parser| parser.all_of("AND", Self::negation)))
    }

    fn all_of(&mut self, word: &str, part: impl Fn(&mut Self) -> Checked<Expr>) -> Checked<Expr> {
        let mut parts = vec![part(self)?];
        while self.eat(word) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expr::call(parts[0].at, word, parts) })
    }

    fn negation(&mut self) -> Checked<Expr> {
        if self.eat("NOT") {
            return Ok(negated(true, self.nested(Self::negation)?));
        }
        let depth = self.depth;
        let mut left = self.sum()?;
        let tests = ["=", "<>", "!=", "<", "<=", ">", ">=", "IS", "BETWEEN", "IN", "LIKE", "SIMILAR"];
        while tests.iter().any(|word| self.sees(word) || self.sees(&format!("NOT {word}"))) {
            self.deepen()?;
            left = self.test(left)?;
        }
        self.depth = depth;
        Ok(left)
    }

    fn test(&mut self, left: Expr) -> Checked<Expr> {
        let at = self.at();
        if let Some(symbol) = self.eat_any(&["=", "<>", "!=", "<", "<=", ">", ">="]) {
            return Ok(Expr::call(at, if symbol == "!=" { "<>" } else { symbol }, vec![left, self.sum()?]));
        }
        let is_a_state = self.eat("IS");
        let is_negated = self.eat("NOT");
        let mut args = vec![left];
        let name = if is_a_state {
            let states = ["NULL", "TRUE", "FALSE", "UNKNOWN", "DISTINCT FROM", "JSON"];
            match self.expect_any(&states)? {
                "DISTINCT FROM" => {
                    args.push(self.sum()?);
                    return Ok(negated(!is_negated, Expr::call(at, "IS NOT DISTINCT FROM", args)));
                }
                "JSON" => {
                    args.push(Expr::text(at, self.eat_any(&["VALUE", "SCALAR", "ARRAY", "OBJECT"]).unwrap_or("VALUE")));
                    "IS JSON".into()
                }
                "UNKNOWN" => "IS NULL".into(),
                state => format!("IS {state}"),
            }
        } else {
            let choices = ["BETWEEN SYMMETRIC", "BETWEEN ASYMMETRIC", "BETWEEN", "IN", "LIKE", "SIMILAR TO"];
            let word = self.expect_any(&choices)?;
            match word {
                "IN" if self.sees_bracketed_query() => {
                    let kind = ExprKind::In(args.remove(0).into(), self.bracketed(Self::query)?.into());
                    return Ok(negated(is_negated, Expr { at, kind }));
                }
                "IN" => args.extend(self.bracketed(|parser| parser.list(Self::expression))?),
                "LIKE" | "SIMILAR TO" => {
                    args.push(self.sum()?);
                    args.extend(self.after("ESCAPE", Self::sum)?);
                }
                _ => {
                    args.push(self.sum()?);
                    self.expect("AND")?;
                    args.push(self.sum()?);
                }
            }
            word.replace(" ASYMMETRIC", "")
        };
        Ok(negated(is_negated, Expr::call(at, &name, args)))
    }

    pub(super) fn sum(&mut self) -> Checked<Expr> {
        self.chain(&["+", "-"], |parser| parser.chain(&["*", "/", "%", "||"], Self::signed))
    }

    fn chain(&mut self, symbols: &[&'static str], part: impl Fn(&mut Self) -> Checked<Expr>) -> Checked<Expr> {
        let depth = self.depth;
        let mut left = part(self)?;
        loop {
            let at = self.at();
            let Some(symbol) = self.eat_any(symbols) else { break };
            let right = part(self)?;
            match &mut left.kind {
                ExprKind::Call(call) if symbol == "||" && call.name == "||" => call.args.push(right),
                _ => {
                    self.deepen()?;
                    left = Expr::call(at, symbol, vec![left, right]);
                }
            }
        }
        self.depth = depth;
        Ok(left)
    }

    fn signed(&mut self) -> Checked<Expr> {
        let at = self.at();
        if let Some(sign) = self.eat_any(&["-", "+"]) {
            let operand = self.nested(Self::signed)?;
            return Ok(match &operand.kind {
                ExprKind::Number(digits) if sign == "-" && !digits.starts_with('-') => {
                    Expr { at, kind: ExprKind::Number(format!("-{digits}")) }
                }
                _ => Expr::call(at, if sign == "-" { "NEGATE" } else { "POSITIVE" }, vec![operand]),
            });
        }
        let depth = self.depth;
        let mut value = self.primary()?;
        while let Some(symbol) = self.eat_any(&["[", "."]) {
            self.deepen()?;
            value = match symbol {
                "." => Expr { at, kind: ExprKind::Field(value.into(), self.any_name()?.text) },
                _ => {
                    Expr::call(at, "[]", vec![value, self.expression().and_then(|key| self.expect("]").map(|()| key))?])
                }
            };
        }
        self.depth = depth;
        Ok(value)
    }

    fn primary(&mut self) -> Checked<Expr> {
        let at = self.at();
        let kind = if let Some(kind) = self.literal()? {
            kind
        } else if self.sees_bracketed_query() {
            ExprKind::Scalar(self.bracketed(Self::query)?.into())
        } else if self.sees("(") {
            let mut parts = self.bracketed(|parser| parser.list(Self::expression))?;
            return Ok(if parts.len() == 1 { parts.remove(0) } else { Expr::call(at, "ROW", parts) });
        } else if self.eat("EXISTS") {
            ExprKind::Exists(self.bracketed(Self::query)?.into())
        } else if self.eat("CASE") {
            return self.case(at);
        } else if let Some(words) = self.eat_any(&["ARRAY [", "MAP ["]) {
            let items = self.list(Self::expression)?;
            return self.expect("]").map(|()| Expr::call(at, words.trim_end_matches(" ["), items));
        } else if *self.ahead(1) == Kind::Symbol("(") && (self.sees_name() || self.sees("LEFT") || self.sees("RIGHT")) {
            return self.call();
        } else if let Some(name) = self.eat_any(&BARE) {
            return Ok(Expr::call(at, name, Vec::new()));
        } else {
            self.refuse(&["ALL (", "LATERAL"], "use IN, EXISTS, or a subquery with MIN or MAX")?;
            let mut path = vec![self.name().map_err(|_| self.expected("an expression"))?.text];
            while self.eat(".") {
                path.push(self.any_name()?.text);
            }
            ExprKind::Name(path)
        };
        Ok(Expr { at, kind })
    }

    fn literal(&mut self) -> Checked<Option<ExprKind>> {
        let at = self.at();
        let word = match self.ahead(0).clone() {
            Kind::Text(_) => return self.text().map(|text| Some(ExprKind::Text(text))),
            Kind::Number(digits) => {
                self.next += 1;
                return Ok(Some(ExprKind::Number(digits)));
            }
            Kind::Word(word) => word.to_uppercase(),
            _ => return Ok(None),
        };
        let has_text = matches!(self.ahead(1), Kind::Text(_));
        self.next += 1;
        Ok(Some(match &*word {
            "NULL" => ExprKind::Null,
            "TRUE" | "FALSE" => ExprKind::Bool(word == "TRUE"),
            "DATE" if has_text => ExprKind::Typed(Type::Date, self.text()?),
            "TIME" | "TIMESTAMP" if has_text => {
                let text = self.text()?;
                let digits = text.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(6) as u8);
                ExprKind::Typed(if word == "TIME" { Type::Time(digits) } else { Type::Timestamp(digits) }, text)
            }
            "X" if has_text => {
                let bytes = hex::decode(self.text()?);
                ExprKind::Bytes(
                    bytes.map_err(|cause| problem(at, cause, "write two hexadecimal digits for each byte"))?,
                )
            }
            "INTERVAL" if has_text || matches!(self.ahead(0), Kind::Number(_) | Kind::Symbol("-")) => {
                self.interval()?
            }
            _ => {
                self.next -= 1;
                return Ok(None);
            }
        }))
    }

    fn interval(&mut self) -> Checked<ExprKind> {
        let sign = if self.eat("-") { "-" } else { "" };
        let text = self.text().or_else(|_| self.count().map(|count| count.to_string()))?;
        let unit = |parser: &mut Self| {
            let unit = parser.unit()?;
            if parser.sees("(") {
                parser.bracketed(|parser| parser.list(Self::count))?;
            }
            Ok(unit)
        };
        let first = unit(self)?;
        // In `FLOOR(t + INTERVAL '1' DAY TO DAY)`, the second unit is not the interval's.
        let last = if self.sees(&format!("TO {first}")) { None } else { self.after("TO", unit)? };
        let last = last.unwrap_or(first.clone());
        Ok(ExprKind::Interval(format!("{sign}{text}"), [first, last]))
    }

    pub(super) fn unit(&mut self) -> Checked<String> {
        let name = self.any_name().map_err(|_| self.expected("a unit such as SECOND or DAY"))?;
        Ok(name.text.to_uppercase().trim_start_matches("SQL_TSI_").trim_end_matches('S').into())
    }

    /// Its arguments are each condition with its result, and then the result for all else.
    fn case(&mut self, at: usize) -> Checked<Expr> {
        let operand = (!self.sees("WHEN")).then(|| self.expression()).transpose()?;
        let name = if operand.is_some() { "CASE OF" } else { "CASE" };
        let mut args = Vec::from_iter(operand);
        self.expect("WHEN")?;
        loop {
            let tests = self.list(Self::expression)?;
            self.expect("THEN")?;
            if tests.len() > 1 && name == "CASE" {
                return Err(problem(tests[1].at, "WHEN takes one condition here", "join them with OR"));
            }
            args.push(if name == "CASE" { tests[0].clone() } else { Expr::call(tests[0].at, "ROW", tests) });
            args.push(self.expression()?);
            if !self.eat("WHEN") {
                break;
            }
        }
        args.push(self.after("ELSE", Self::expression)?.unwrap_or(Expr { at, kind: ExprKind::Null }));
        self.expect("END").map(|()| Expr::call(at, name, args))
    }

    fn call(&mut self) -> Checked<Expr> {
        let at = self.at();
        self.refuse(&["ANY (", "SOME ("], "use IN, EXISTS, or a subquery with MIN or MAX")?;
        let mut call = Call { name: self.any_name()?.text.to_uppercase(), ..Call::default() };
        self.expect("(")?;
        if matches!(&*call.name, "CAST" | "TRY_CAST") {
            let value = Box::new(self.expression()?);
            self.expect("AS")?;
            let (to, length) = self.data_type()?;
            let kind = ExprKind::Cast { value, to, length, is_try: call.name == "TRY_CAST" };
            return self.expect(")").map(|()| Expr { at, kind });
        }
        call.distinct = self.eat_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        if !(call.name == "COUNT" && self.eat("*")) {
            call.args = self.arguments(&call.name)?;
        }
        self.refuse(&["ORDER BY"], "sort the result with ARRAY_SORT")?;
        let nulls = ["IGNORE NULLS", "RESPECT NULLS"];
        let inside = self.eat_any(&nulls);
        self.expect(")")?;
        let treatment = inside.or_else(|| self.eat_any(&nulls));
        if treatment.is_some() && call.name != "ARRAY_AGG" {
            return Err(problem(at, "only ARRAY_AGG takes IGNORE NULLS or RESPECT NULLS", "remove it"));
        }
        call.ignore_nulls = treatment == Some(nulls[0]);
        self.refuse(&["WITHIN GROUP"], "sort the result of ARRAY_AGG with ARRAY_SORT")?;
        if self.eat("FILTER (") {
            self.expect("WHERE")?;
            call.filter = Some(self.expression()?);
            self.expect(")")?;
        }
        call.over = self.after("OVER", Self::over)?;
        Ok(Expr { at, kind: ExprKind::Call(Box::new(call)) })
    }
}
