//! What is wrong with a script, and where.

use std::fmt::Display;

use grete_core::{Error, ErrorKind};

/// A mistake at a byte offset of a script.
#[derive(Debug)]
pub struct Problem {
    pub at: usize,
    pub error: Error,
}

pub type Checked<T> = Result<T, Problem>;

pub fn problem(at: usize, what: impl Display, remedy: impl Display) -> Problem {
    Problem { at, error: Error::config(what).remedy(remedy) }
}

/// Refuses a part of Flink's dialect by its name.
pub fn unsupported(at: usize, what: impl Display, remedy: impl Display) -> Problem {
    problem(at, format!("{what} is not supported"), remedy)
}

/// Gives an error its place in the script.
pub trait At<T> {
    fn at(self, at: usize) -> Checked<T>;
}

impl<T> At<T> for grete_core::Result<T> {
    fn at(self, at: usize) -> Checked<T> {
        self.map_err(|error| Problem { at, error: error.with_kind(ErrorKind::Config) })
    }
}

/// Suggests the known name that is most like a wrong one, or else lists some.
pub fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 30;
    let known = Vec::from_iter(known);
    let distance = |name: &&str| strsim::osa_distance(&name.to_lowercase(), &wrong.to_lowercase());
    match known.iter().copied().min_by_key(distance) {
        Some(name) if distance(&name) <= wrong.len().min(6) / 3 => format!("did you mean {name}?"),
        Some(_) if known.len() <= LISTED => format!("use one of: {}", known.join(", ")),
        Some(_) => "check its spelling".into(),
        None => "declare it first".into(),
    }
}
