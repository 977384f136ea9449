//! Puts each condition as near to the sources as it can go.

use grete_operators::relation::JoinKind;

use super::join::Join;
use super::{Node, Op, Plan, Rank};
use crate::data::Type;
use crate::expr::{Comparison, Expr, Kind};
use crate::problem::Checked;

impl Node {
    pub fn filter(self: &Plan, conditions: Vec<Expr>) -> Checked<Plan> {
        if conditions.is_empty() {
            return Ok(self.clone());
        }
        let (node, rest) = match &self.op {
            Op::Calc { filter, columns, deletes: false } => {
                let (mut down, rest): (Vec<_>, _) =
                    conditions.into_iter().partition(|it| it.reads_only(&|at| columns[at].is_cheap()));
                let inlined =
                    |condition: &Expr| condition.rewrite(&mut |part| Some(columns[part.as_column()?].clone()));
                down = down.iter().map(inlined).collect();
                // An earlier filter may guard against what a later one would fail on.
                let node = match filter.is_empty() {
                    true => self.inputs[0].filter(down)?.project(self.named(columns.clone())),
                    false => self.inputs[0].calc([filter.clone(), down].concat(), self.named(columns.clone()), false),
                };
                (node, rest)
            }
            Op::Join(join) => self.filter_join(join, conditions)?,
            Op::Rank(rank) if rank.places.is_none() => self.limit_rank(rank, conditions),
            _ => (self.clone(), conditions),
        };
        Ok(if rest.is_empty() { node } else { node.calc(rest, node.named(node.columns()), false) })
    }

    fn filter_join(&self, join: &Join, conditions: Vec<Expr>) -> Checked<(Plan, Vec<Expr>)> {
        let width = self.inputs[0].fields.len();
        let mut join = join.clone();
        let [mut left, mut right, mut rest] = [(); 3].map(|()| Vec::new());
        for condition in conditions {
            match join.kind {
                _ if condition.is_volatile => rest.push(condition),
                JoinKind::Inner => join.conditions.push(condition),
                JoinKind::Left | JoinKind::Semi | JoinKind::Anti if condition.reads_only(&|at| at < width) => {
                    left.push(condition)
                }
                JoinKind::Right if condition.reads_only(&|at| at >= width) => {
                    right.push(condition.moved(|at| at - width))
                }
                _ => rest.push(condition),
            }
        }
        Ok((Self::join([self.inputs[0].filter(left)?, self.inputs[1].filter(right)?], join, &self.site)?, rest))
    }

    /// Takes the conditions that bound the rows' numbers.
    fn limit_rank(self: &Plan, rank: &Rank, conditions: Vec<Expr>) -> (Plan, Vec<Expr>) {
        let number = self.fields.len() - 1;
        let bound = |condition: &Expr| {
            let Kind::Compare(comparison) = condition.kind else { return None };
            let is_first = condition.args[0].as_column() == Some(number);
            let (column, limit) = (&condition.args[usize::from(!is_first)], &condition.args[usize::from(is_first)]);
            let is_bound = column.as_column() == Some(number) && matches!(limit.of, Type::Int(_));
            let limit = limit.value().filter(|limit| is_bound && !limit.is_null())?.int().max(0) as usize;
            match if is_first { comparison } else { comparison.flipped() } {
                Comparison::Equal => Some(limit.saturating_sub(1)..limit),
                Comparison::AtMost => Some(0..limit),
                Comparison::Less => Some(0..limit.saturating_sub(1)),
                _ => None,
            }
        };
        let Some(places) = conditions.iter().filter_map(bound).reduce(|a, b| a.start.max(b.start)..a.end.min(b.end))
        else {
            return (self.clone(), conditions);
        };
        let rest = conditions.iter().filter(|condition| bound(condition).is_none()).cloned().collect();
        (self.inputs[0].rank(Rank { places: Some(places), ..rank.clone() }, &self.site), rest)
    }
}
