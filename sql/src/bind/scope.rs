//! The columns that a name can mean.

use crate::data::Type;
use crate::expr::{Expr, Kind};
use crate::plan::Plan;
use crate::problem::{Checked, problem, suggestion};

/// One entry for each of a plan's first columns.
#[derive(Clone, Default)]
pub struct Scope(pub Vec<Entry>);

#[derive(Clone)]
pub struct Entry {
    pub table: Option<String>,
    pub name: String,
    pub of: Type,
    /// Whether only its table's name reaches it, as after USING.
    pub is_hidden: bool,
}

impl Scope {
    pub fn of(plan: &Plan, table: Option<&str>) -> Self {
        Self::of_columns(plan.fields.iter().map(|field| (field.name.clone(), field.of.clone())), table)
    }

    pub fn of_columns(columns: impl Iterator<Item = (String, Type)>, table: Option<&str>) -> Self {
        Self(columns.map(|(name, of)| Entry { table: table.map(String::from), name, of, is_hidden: false }).collect())
    }

    /// What a dotted name means, with columns numbered from `base`, or `None` if nothing here starts it.
    pub fn resolve(&self, path: &[String], base: usize, at: usize) -> Checked<Option<Expr>> {
        let find = |test: &dyn Fn(&Entry) -> bool| {
            let mut found = self.0.iter().enumerate().filter(|(_, entry)| test(entry));
            match (found.next(), found.next()) {
                (Some((_, entry)), Some(_)) => Err(problem(
                    at,
                    format!("more than one column is named {}", entry.name),
                    "put its table's name or alias before it",
                )),
                (only, _) => Ok(only.map(|(index, entry)| Expr::column(base + index, entry.of.clone()))),
            }
        };
        let qualified = find(&|entry| entry.table.as_ref() == path.first() && Some(&entry.name) == path.get(1))?;
        let (column, fields) = match qualified {
            Some(column) => (Some(column), &path[2..]),
            None => (find(&|entry| !entry.is_hidden && entry.name == path[0])?, &path[1..]),
        };
        column.map(|column| fields.iter().try_fold(column, |row, name| field(row, name, at))).transpose()
    }

    pub fn unknown(&self, path: &[String], at: usize) -> crate::problem::Problem {
        let is_table = path.len() > 1 && self.0.iter().any(|entry| entry.table.as_ref() == path.first());
        let entries = self.0.iter().filter(|entry| !is_table || entry.table.as_ref() == path.first());
        let tables = self.0.iter().filter(|_| !is_table && path.len() > 1).filter_map(|entry| entry.table.as_deref());
        let mut known = Vec::from_iter(entries.map(|entry| &*entry.name).chain(tables));
        known.dedup();
        let remedy = if known.is_empty() {
            "name a table with FROM".into()
        } else {
            suggestion(&path[usize::from(is_table)], known)
        };
        problem(at, format!("there is no column {}", path.join(".")), remedy)
    }
}

pub fn field(row: Expr, name: &str, at: usize) -> Checked<Expr> {
    let Type::Row(fields) = row.of.clone() else {
        return Err(problem(at, format!("a {} has no field {name}", row.of), "only a ROW has fields"));
    };
    match fields.iter().position(|(known, _)| known == name) {
        Some(index) => Ok(Expr::new(Kind::Field(index), vec![row], fields[index].1.clone())),
        None => Err(problem(
            at,
            format!("the row has no field {name}"),
            suggestion(name, fields.iter().map(|(name, _)| &**name)),
        )),
    }
}
