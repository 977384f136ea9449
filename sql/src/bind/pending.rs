//! What binding a SELECT collects, to be added to its plan later.

use grete_operators::relation::Reach;

use crate::expr::Expr;
use crate::functions::aggregates::Aggregate;
use crate::plan::Order;

/// The expressions that are evaluated after WHERE, while steps are put under them.
#[derive(Default)]
pub struct Pending {
    /// The select list, and then what only ORDER BY needs.
    pub columns: Vec<(String, Expr)>,
    /// Where each of those stands.
    pub places: Vec<usize>,
    pub having: Vec<Expr>,
    pub qualify: Vec<Expr>,
}

impl Pending {
    pub fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.columns.iter_mut().map(|(_, expr)| expr).chain(&mut self.having).chain(&mut self.qualify)
    }

    /// Adds a column, with a number after its name if that is taken.
    pub fn add(&mut self, name: &str, expr: Expr, at: usize) {
        let mut names = [name.to_owned()].into_iter().chain((0..).map(|number| format!("{name}{number}")));
        let free = names.find(|name| self.columns.iter().all(|(known, _)| known != name)).unwrap_or_default();
        self.columns.push((free, expr));
        self.places.push(at);
    }
}

pub struct OverCall {
    pub at: usize,
    /// `None` for ROW_NUMBER.
    pub call: Option<Aggregate>,
    pub key: Vec<Expr>,
    pub order: Vec<Order>,
    pub reach: Option<Reach>,
    pub by_rows: bool,
}
