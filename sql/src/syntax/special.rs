//! The arguments of calls, where some functions have keywords between them.

use super::Parser;
use super::ast::{Expr, ExprKind};
use crate::data::Type;
use crate::problem::Checked;

impl Parser {
    pub(super) fn arguments(&mut self, function: &str) -> Checked<Vec<Expr>> {
        let at = self.at();
        match function {
            "JSON_OBJECT" | "JSON_ARRAY" => self.json_members(function == "JSON_OBJECT"),
            _ if self.sees(")") => Ok(Vec::new()),
            "EXTRACT" | "TIMESTAMPADD" | "TIMESTAMPDIFF" => {
                let unit = Expr::text(at, self.unit()?);
                self.expect(if function == "EXTRACT" { "FROM" } else { "," })?;
                Ok([vec![unit], self.list(Self::expression)?].concat())
            }
            "FLOOR" | "CEIL" | "CEILING" => {
                let value = self.expression()?;
                Ok([value].into_iter().chain(self.after("TO", Self::unit)?.map(|unit| Expr::text(at, unit))).collect())
            }
            "TRIM" => {
                let side = Expr::text(at, self.eat_any(&["BOTH", "LEADING", "TRAILING"]).unwrap_or("BOTH"));
                let first = (!self.sees("FROM")).then(|| self.expression()).transpose()?;
                let text = self.after("FROM", Self::expression)?;
                Ok([side].into_iter().chain(text).chain(first).collect())
            }
            "POSITION" => self.separated(&["IN", "FROM"], Self::sum),
            "SUBSTRING" => self.separated(&["FROM", "FOR"], Self::expression),
            "OVERLAY" => self.separated(&["PLACING", "FROM", "FOR"], Self::expression),
            "JSON_VALUE" => self.json_value(),
            _ => self.list(Self::expression),
        }
    }

    fn separated(&mut self, words: &[&str], part: impl Fn(&mut Self) -> Checked<Expr>) -> Checked<Vec<Expr>> {
        let mut parts = vec![part(self)?];
        for word in words {
            if !self.eat(word) && !self.eat(",") {
                break;
            }
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    /// Whether nulls are left out, and then the members.
    fn json_members(&mut self, is_object: bool) -> Checked<Vec<Expr>> {
        let at = self.at();
        let member = |parser: &mut Self| {
            let mut parts = Vec::new();
            if is_object {
                parser.eat("KEY");
                parts.push(parser.expression()?);
                parser.expect_any(&["VALUE", ":", ","])?;
            }
            parts.push(parser.expression()?);
            Ok(parts)
        };
        let members = if self.sees(")") { Vec::new() } else { self.list(member)?.concat() };
        let is_absent =
            self.eat_any(&["ABSENT ON NULL", "NULL ON NULL"]).map_or(!is_object, |it| it == "ABSENT ON NULL");
        Ok([vec![Expr { at, kind: ExprKind::Bool(is_absent) }], members].concat())
    }

    /// The text and the path, and then for an empty result and for an error: whether it fails, and its default.
    fn json_value(&mut self) -> Checked<Vec<Expr>> {
        let at = self.at();
        let mut args = self.separated(&[","], Self::expression)?;
        let to = self.after("RETURNING", Self::data_type)?.map_or(Type::Text, |(to, _)| to);
        let plain = |kind| Expr { at, kind };
        let typed =
            |value: Expr| plain(ExprKind::Cast { value: value.into(), to: to.clone(), length: None, is_try: false });
        let mut outcomes = [(); 2].map(|()| [plain(ExprKind::Bool(false)), typed(plain(ExprKind::Null))]);
        while let Some(word) = self.eat_any(&["NULL", "ERROR", "DEFAULT"]) {
            let default = if word == "DEFAULT" { self.sum()? } else { plain(ExprKind::Null) };
            let is_error = self.expect_any(&["ON EMPTY", "ON ERROR"])? == "ON ERROR";
            outcomes[usize::from(is_error)] = [plain(ExprKind::Bool(word == "ERROR")), typed(default)];
        }
        args.extend(outcomes.into_iter().flatten());
        Ok(args)
    }
}
