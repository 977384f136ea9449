//! `sql`: statements from the command line, a pipe or a shell.

mod shell;
mod show;

use std::io::{IsTerminal, Write};

use grete_connector::block_on;
use grete_core::settings::JOB_NAME;
use grete_core::{Result, ResultExt};

use super::follow::Summary;
use super::job::JobArguments;
use super::printer::Printer;
use super::run::run;
use super::script::{self, is_script};
use super::stdout::Stdout;
use crate::App;
use show::{Format, Show};

/// Runs SQL statements one after another; without any, starts a shell
#[derive(clap::Args)]
#[command(
    mut_arg("job", |job| job.value_name("STATEMENTS").help("The statements; without them, they are read from the standard input")),
    after_help = "A SELECT keeps no state after it ends. For a lasting job, use `run` or `submit` with a .sql file.

Examples:
  grete sql \"SELECT carrier, COUNT(*) FROM 'flights.csv.gz' GROUP BY carrier\"
  grete sql \"DESCRIBE 'kafka://broker:9092/clicks'\""
)]
pub struct Sql {
    #[command(flatten)]
    job: JobArguments,
    /// How results are shown [default: table on a terminal, else csv]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

/// The statements so far.
struct Session<'a> {
    app: &'a App,
    command: &'a Sql,
    /// Those that declare and set.
    earlier: String,
    /// The names that those give.
    names: Vec<String>,
}

impl Sql {
    pub fn run(self, app: &App) -> Result<()> {
        let mut session = Session { app, command: &self, earlier: String::new(), names: Vec::new() };
        let text = match &self.job.job {
            Some(path) if is_script(path) && !path.contains(' ') => {
                std::fs::read_to_string(path).context(|| format!("cannot read {path}"))?
            }
            Some(text) => text.clone(),
            None if std::io::stdin().is_terminal() => return shell::run(session),
            None => std::io::read_to_string(std::io::stdin())?,
        };
        let (statements, last) = grete_sql::split_statements(&text);
        let mut before = String::new();
        for statement in statements.into_iter().chain(Some(last).filter(|last| !last.is_empty())) {
            // Blanks in place of what has run keep the lines and columns of errors right.
            session.run(&format!("{before}{statement}"))?;
            before.extend(statement.chars().map(|letter| if letter == '\n' { '\n' } else { ' ' }));
        }
        Ok(())
    }
}

impl Session<'_> {
    fn run(&mut self, statement: &str) -> Result<()> {
        let mut config = self.command.job.load()?;
        config.set(&grete_sql::ENCODES_RESULT, true);
        let prepared = script::prepare(self.app, &mut config, "statement", &self.earlier, statement)?;
        if !prepared.has_job {
            if prepared.answers.is_empty() {
                self.earlier += &format!("{}\n;", statement.trim_start());
                self.names = prepared.names;
            }
            return Ok(Stdout.write_all(prepared.answers.concat().as_bytes())?);
        }
        if config.optional(&JOB_NAME)?.is_none() {
            let name = match prepared.result {
                Some(_) => format!("select-{}", std::process::id()),
                None => {
                    script::name_after_outputs(&format!("insert-{:08x}", prepared.fingerprint >> 32), &prepared, &[])
                }
            };
            config.set(&JOB_NAME, name);
        }
        let mut configured = self.command.job.configure_from(self.app, config)?;
        let Some(table) = prepared.result else {
            let printer = Printer::attach(&mut configured)?;
            return block_on(async {
                run(configured.prepare(false).await?, printer, Summary::Always, Printer::print).await
            });
        };
        let state = tempfile::TempDir::with_prefix("grete-")?;
        configured.config.insert("job.logged.store.base.dir", state.path().display().to_string());
        let printer = Printer::attach_for(&mut configured, true)?;
        let is_terminal = std::io::stdout().is_terminal();
        let format = self.command.format.unwrap_or(if is_terminal { Format::Table } else { Format::Csv });
        let mut show = Show::new(table, format, prepared.is_bounded);
        let print = async |printer: &Printer, config: &grete_core::Config, over| {
            printer.read(config, over, async |batches: &[_]| show.take(batches)).await
        };
        block_on(async { run(configured.prepare(false).await?, printer, Summary::OfLosses, print).await })?;
        show.finish()
    }
}
