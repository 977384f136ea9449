//! SQL in a job's crate. It needs the `sql` feature.
//!
//! Any program with it runs scripts, as in `my-job run report.sql`. It can also hold scripts of its own, and give
//! them functions:
//!
//! ```no_run
//! use grete::sql::{Function, Value};
//!
//! fn main() -> std::process::ExitCode {
//!     let initials = Function::new("initials(STRING) STRING", |args, give| {
//!         let letters: String = args[0].text().split(' ').filter_map(|word| word.chars().next()).collect();
//!         give(Value::Text(&letters));
//!         Ok(())
//!     });
//!     grete::App::new().function(initials).sql("people", "SELECT initials(name) FROM 'people.csv'").main()
//! }
//! ```

pub use grete_sql::{Function, Value};
use grete_task::Definition;

use crate::App;

/// The scripts and functions that a program holds.
#[derive(Clone, Default)]
pub(crate) struct Library {
    pub scripts: Vec<(String, String)>,
    pub functions: Vec<Function>,
}

impl Library {
    /// The job that runs whichever script its config has.
    pub fn definition(&self) -> Definition {
        let functions = self.functions.clone();
        Definition::new(grete_sql::JOB, move |job| grete_sql::declare(job, &functions))
    }
}

impl App {
    /// Adds a job that is a SQL script.
    #[must_use]
    pub fn sql(mut self, name: &str, script: &str) -> Self {
        self.library.scripts.push((name.into(), script.into()));
        self
    }

    /// Adds a function that scripts can call.
    #[must_use]
    pub fn function(mut self, function: Function) -> Self {
        self.library.functions.push(function);
        self
    }
}
