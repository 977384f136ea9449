//! VALUES, UNION, INTERSECT and EXCEPT.

use super::{Binder, Scalars, Scope};
use crate::data::{Type, Value, list};
use crate::expr::Expr;
use crate::functions::aggregates::{Aggregate, Function};
use crate::functions::cast;
use crate::plan::{Node, Plan};
use crate::problem::{At, Checked, problem};
use crate::syntax::ast::{self, SetOperation};

impl Binder<'_> {
    /// Converts each column of some rows to its common type.
    fn unify(&self, rows: &mut [Vec<Expr>], at: usize) -> Checked<()> {
        let width = rows[0].len();
        if let Some(other) = rows.iter().find(|row| row.len() != width) {
            return Err(problem(
                at,
                format!("one part has {width} columns, and another {}", other.len()),
                "give all the same number",
            ));
        }
        for column in 0..width {
            let of = rows.iter().try_fold(Type::Null, |of, row| {
                let wrong = || {
                    problem(
                        at,
                        format!("column {} is {of} in one part and {} in another", column + 1, row[column].of),
                        "CAST one of them",
                    )
                };
                of.common(&row[column].of).ok_or_else(wrong)
            })?;
            for row in &mut *rows {
                row[column] = cast::cast(row[column].clone(), &of, &self.catalog.settings.zone).at(at)?;
            }
        }
        Ok(())
    }

    pub(super) fn values(&self, rows: &[Vec<ast::Expr>], at: usize) -> Checked<Plan> {
        let nothing = Scope::default();
        let mut rows = rows.iter().map(|row| Scalars::new(self, &nothing).all(row)).collect::<Checked<Vec<_>>>()?;
        self.unify(&mut rows, at)?;
        Ok(Node::values(rows, &self.site(at)))
    }

    pub(super) fn set_operation(
        &self,
        operation: SetOperation,
        all: bool,
        parts: Vec<Plan>,
        at: usize,
    ) -> Checked<Plan> {
        let site = self.site(at);
        let mut columns = Vec::from_iter(parts.iter().map(|part| part.columns()));
        self.unify(&mut columns, at)?;
        let width = columns[0].len();
        if operation != SetOperation::Union {
            columns[0].extend([1, 0].map(Expr::bigint));
            columns[1].extend([0, 1].map(Expr::bigint));
        }
        let union = Node::union(
            parts.iter().zip(columns).map(|(part, columns)| part.project(parts[0].named(columns))).collect(),
            &site,
        );
        let keys = union.columns()[..width].to_vec();
        if operation == SetOperation::Union {
            return if all { Ok(union) } else { union.group(keys, Vec::new(), &site) };
        }
        let sums = union
            .columns()
            .split_off(width)
            .into_iter()
            .map(|side| Aggregate::plain(Function::Sum, side, Type::BIGINT));
        let counted = union.group(keys.clone(), sums.collect(), &site)?;
        let name = format!("COPIES {} {all}", operation == SetOperation::Except);
        let copies =
            Expr::strict(&name, counted.columns().split_off(width), Type::array(Type::Boolean), move |a, env| {
                let [left, right] = [a[0], a[1]].map(|count| if all { count.int() } else { count.int().min(1) });
                let count = if operation == SetOperation::Except { left - right } else { left.min(right) };
                Ok(list(env.arena, (0..count).map(|_| Value::Null)))
            });
        Ok(counted.unnest(copies, vec![(String::new(), Type::Boolean)], false, &site).project(union.named(keys)))
    }
}
