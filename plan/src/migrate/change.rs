//! What a migration does, for people.

use std::fmt::{self, Display};

use serde::Serialize;

/// What becomes of one input, store or repartition stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// Its kind and name, such as `store totals`.
    pub subject: String,
    /// What becomes of it.
    pub fate: Fate,
    /// More on that, or nothing.
    pub detail: String,
}

/// What can become of something that is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    /// It goes on as it is.
    Kept,
    /// It goes on in other tasks.
    Moved,
    /// It starts from nothing.
    New,
    /// It is not used, but remembered.
    Unbound,
    /// It is given up.
    Abandoned,
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:9}  {}", format!("{:?}", self.fate).to_lowercase(), self.subject)?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, ": {}", self.detail) }
    }
}
