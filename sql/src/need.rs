//! Which parts of a row a query uses, so that the rest is neither decoded, computed nor stored.

use crate::expr::{Expr, Kind};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Need {
    #[default]
    Nothing,
    All,
    /// Of a row, by field. Those after the last are not needed.
    Fields(Vec<Need>),
}

impl Need {
    #[inline]
    pub fn of(&self, field: usize) -> &Self {
        match self {
            Self::Fields(fields) => fields.get(field).unwrap_or(&Self::Nothing),
            whole => whole,
        }
    }

    #[inline]
    pub fn is_any(&self) -> bool {
        !matches!(self, Self::Nothing)
    }

    pub fn only(field: usize, need: Self) -> Self {
        Self::Fields(std::iter::repeat_n(Self::Nothing, field).chain([need]).collect())
    }

    /// That of a row made of some of this one's fields.
    pub fn picked(&self, fields: impl IntoIterator<Item = usize>) -> Self {
        Self::Fields(fields.into_iter().map(|field| self.of(field).clone()).collect())
    }

    pub fn add(&mut self, more: &Self) {
        match (&mut *self, more) {
            (Self::All, _) | (_, Self::Nothing) => {}
            (Self::Fields(fields), Self::Fields(more)) => {
                fields.resize(fields.len().max(more.len()), Self::Nothing);
                fields.iter_mut().zip(more).for_each(|(field, more)| field.add(more));
            }
            _ => *self = more.clone(),
        }
    }

    /// Adds what it takes of a row to get so much of an expression over it.
    pub fn add_for(&mut self, expr: &Expr, wanted: Self) {
        match expr.kind {
            _ if !wanted.is_any() => {}
            Kind::Column(index) => self.add(&Self::only(index, wanted)),
            Kind::Field(index) => self.add_for(&expr.args[0], Self::only(index, wanted)),
            _ => expr.args.iter().for_each(|arg| self.add_for(arg, Self::All)),
        }
    }

    /// The same, and all that some expressions take.
    pub fn with<'a>(mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Self {
        exprs.into_iter().for_each(|expr| self.add_for(expr, Self::All));
        self
    }

    /// The fields of which anything is needed.
    pub fn columns(&self, width: usize) -> Vec<usize> {
        (0..width).filter(|field| self.of(*field).is_any()).collect()
    }
}
