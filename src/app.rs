//! A program and the jobs that it holds.

use std::ffi::OsString;
use std::process::ExitCode;

use grete_core::{Error, Result};
use grete_task::{Definition, Job};

use crate::{builtin, cli};

/// Runs the command line of a program with one job. Return its result from `main`.
pub fn main(name: &str, declare: impl Fn(&Job) + Send + Sync + 'static) -> ExitCode {
    App::new().job(name, declare).main()
}

/// A program with several jobs, of which the command line or `app.class` names one.
#[derive(Clone, Default)]
pub struct App {
    jobs: Vec<Definition>,
    builtin: bool,
    #[cfg(feature = "sql")]
    pub(crate) library: crate::sql::Library,
}

impl App {
    /// A program without jobs.
    pub fn new() -> Self {
        Self::default()
    }

    /// The `grete` program itself.
    #[doc(hidden)]
    pub fn builtin() -> Self {
        Self { builtin: true, ..Self::new() }
            .job("copy", builtin::copy)
            .job("word-count", builtin::word_count)
            .job("streaming", builtin::streaming::streaming)
    }

    /// Adds a job. Client, application master and each worker call `declare`, and must get the same job.
    #[must_use]
    pub fn job(mut self, name: &str, declare: impl Fn(&Job) + Send + Sync + 'static) -> Self {
        self.jobs.push(Definition::new(name, declare));
        self
    }

    /// Runs the command line. Exit status 1 means failure, and 2 wrong usage or config.
    pub fn main(self) -> ExitCode {
        self.main_with(std::env::args_os())
    }

    /// Runs these arguments, the program's name first, as the command line.
    pub fn main_with(self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
        let arguments = arguments.into_iter().map(Into::into).collect();
        match if self.builtin { builtin::streaming::translate(arguments) } else { Ok(arguments) } {
            Ok(arguments) => cli::main(&self, arguments),
            Err(error) => cli::fail(&error),
        }
    }

    pub(crate) fn is_builtin(&self) -> bool {
        self.builtin
    }

    /// The job of that name, or the only one.
    pub(crate) fn find(&self, name: Option<&str>) -> Result<Definition> {
        #[cfg(feature = "sql")]
        if name == Some(grete_sql::JOB) {
            return Ok(self.library.definition());
        }
        let found = match (name, &self.jobs[..]) {
            (None, [only]) => Some(only),
            _ => self.jobs.iter().find(|job| Some(job.name()) == name),
        };
        found.cloned().ok_or_else(|| {
            let names: Vec<_> = self.jobs.iter().map(Definition::name).collect();
            let own = match self.builtin {
                true => {
                    ". For a script, give its path. For a job of your own, use its program, or run this in its crate"
                }
                false => "",
            };
            Error::config(name.map_or("no job is named".into(), |name| format!("this program has no job named {name}")))
                .remedy(format!("name one of these after the command, or in app.class: {}{own}", names.join(", ")))
        })
    }
}
