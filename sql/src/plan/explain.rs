//! A plan for people.

use super::join::Method;
use super::{Node, Op, RankMethod};

impl Node {
    /// A word for a step that keeps state.
    pub fn title(&self) -> Option<&'static str> {
        Some(match &self.op {
            Op::Latest { .. } => "latest",
            Op::Sessions { .. } => "sessions",
            Op::Group { windows: None, .. } => "group",
            Op::Group { .. } => "window-group",
            Op::Over(over) if over.calls.is_empty() => "sort",
            Op::Over(_) => "over",
            Op::Rank(rank) => match rank.method(&self.inputs[0]) {
                RankMethod::InWindows(_) => "window-top",
                RankMethod::Counting(_) => "first",
                RankMethod::Newest(_) => "last",
                RankMethod::Sorting => "top",
            },
            Op::Join(join) => {
                match join.strategy(&[0, 1].map(|side| self.inputs[side].clone()), &self.site).ok()?.method {
                    Method::Regular => "join",
                    Method::Interval { times, .. } if times[0].role.is_time() => "interval-join",
                    Method::Interval { .. } => "window-join",
                    Method::Temporal { .. } => "temporal-join",
                    Method::Lookup => "lookup",
                }
            }
            _ => return None,
        })
    }

    /// Adds the ids of the tables that it reads, each once.
    pub fn tables<'a>(&'a self, into: &mut Vec<&'a str>) {
        match &self.op {
            Op::Scan(source) if !into.contains(&&*source.id) => into.push(&source.id),
            _ => self.inputs.iter().for_each(|input| input.tables(into)),
        }
    }

    /// Adds a line for each step, with its inputs below it.
    pub fn explain(&self, indent: usize, into: &mut String) {
        let line = match &self.op {
            Op::Scan(source) => Some(format!("read {}", source.id)),
            Op::Values(rows) => Some(format!("{} rows of values", rows.len())),
            Op::Calc { filter, .. } => (!filter.is_empty()).then(|| "filter".into()),
            Op::Union => Some("union".into()),
            Op::Unnest { .. } => Some("unnest".into()),
            Op::Windows { .. } => Some("windows".into()),
            _ => self.title().map(String::from),
        };
        if let Some(line) = &line {
            *into += &format!("{:indent$}{line}{}\n", "", if self.is_updating { ", updating" } else { "" });
        }
        self.inputs.iter().for_each(|input| input.explain(indent + 2 * usize::from(line.is_some()), into));
    }
}
