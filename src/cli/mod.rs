//! The command line, which every job's program shares. Results go to stdout, and all else to stderr.

mod cargo;
mod checkpoint;
mod completions;
mod config;
mod consume;
mod dead_letters;
mod drawing;
mod follow;
mod hand_over;
mod interrupts;
mod job;
mod kill;
mod launched;
mod lines;
mod list;
mod logging;
mod logs;
mod new;
mod package;
mod partitioners;
mod place;
mod plan;
mod printer;
mod produce;
mod recorded_model;
mod reset;
mod run;
mod savepoint;
mod scale;
#[cfg(feature = "sql")]
mod script;
mod silent;
#[cfg(feature = "sql")]
mod sql;
mod state;
mod status;
mod stdout;
mod stop;
mod submit;
mod table;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use grete_connector::block_on;
use grete_core::{ErrorKind, Result, tell};

use self::cargo::Profile;
use crate::App;

/// Stateful, exactly-once stream jobs, here or on Hadoop YARN
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    New(new::New),
    Run(run::Run),
    #[cfg(feature = "sql")]
    Sql(sql::Sql),
    Plan(plan::ShowPlan),
    Package(package::MakePackage),
    Submit(submit::Submit),
    List(list::List),
    Status(status::Status),
    Logs(logs::Logs),
    State(state::ShowState),
    Scale(scale::Scale),
    Stop(stop::Stop),
    Kill(kill::Kill),
    Produce(produce::Produce),
    Consume(consume::Consume),
    Checkpoint(checkpoint::ShowCheckpoint),
    DeadLetters(dead_letters::DeadLetters),
    Savepoint(savepoint::TakeSavepoint),
    Reset(reset::Reset),
    Completions(completions::Completions),
    #[command(hide = true)]
    Am,
    #[command(hide = true)]
    Container,
}

impl Command {
    fn run(self, app: &App, arguments: &[OsString]) -> Result<ExitCode> {
        let needs_code = match &self {
            Self::Run(run::Run { job, .. }) | Self::Plan(plan::ShowPlan { job, .. }) => Some((job, None)),
            Self::Checkpoint(checkpoint::ShowCheckpoint { job, .. }) | Self::Reset(reset::Reset { job, .. }) => {
                Some((job, None))
            }
            Self::DeadLetters(command) => Some((&command.job, None)),
            Self::Savepoint(savepoint) => Some((&savepoint.job, None)),
            Self::State(state) => state.stored_job().map(|job| (job, None)),
            Self::Submit(submit) => Some((&submit.job, submit.package.as_deref())),
            _ => None,
        };
        let handles_records = matches!(self, Self::Run(_) | Self::Submit(_) | Self::Savepoint(_));
        let profile = if handles_records { Profile::Release } else { Profile::Quickest };
        if let Some((job, package)) = needs_code
            && let Some(status) = hand_over::hand_over(app, job, package, profile, arguments)?
        {
            return Ok(status);
        }
        // The processes that Grete launches get their config elsewhere.
        if !matches!(self, Self::Am | Self::Container) {
            let config = needs_code.map(|(job, _)| job.load()).transpose()?.unwrap_or_default();
            grete_client::log_in(&config)?;
            logging::start(&config)?;
        }
        match self {
            Self::New(command) => command.run(),
            Self::Run(command) => block_on(command.run(app)),
            #[cfg(feature = "sql")]
            Self::Sql(command) => command.run(app),
            Self::Plan(command) => block_on(command.run(app)),
            Self::Package(command) => command.run(),
            Self::Submit(command) => block_on(command.run(app)),
            Self::List(command) => block_on(command.run()),
            Self::Status(command) => block_on(command.run()),
            Self::Logs(command) => block_on(command.run()),
            Self::State(command) => block_on(command.run(app)),
            Self::Completions(command) => {
                command.run(definition(app), arguments.first().map_or("grete".as_ref(), AsRef::as_ref))
            }
            Self::Scale(command) => block_on(command.run()),
            Self::Stop(command) => block_on(command.run()),
            Self::Kill(command) => block_on(command.run()),
            Self::Produce(command) => block_on(command.run()),
            Self::Consume(command) => block_on(command.run()),
            Self::Checkpoint(command) => block_on(command.run(app)),
            Self::DeadLetters(command) => block_on(command.run(app)),
            Self::Savepoint(command) => block_on(command.run(app)),
            Self::Reset(command) => block_on(command.run(app)),
            Self::Am => block_on(launched::master(app)),
            Self::Container => launched::container(app),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn definition(app: &App) -> clap::Command {
    let only_in_grete = |command: clap::Command| command.hide(!app.is_builtin());
    Arguments::command().mut_subcommand("new", only_in_grete).mut_subcommand("package", only_in_grete)
}

pub(crate) fn main(app: &App, arguments: Vec<OsString>) -> ExitCode {
    let parsed = Arguments::from_arg_matches(&definition(app).get_matches_from(&arguments));
    let command = parsed.unwrap_or_else(|error| error.exit()).command;
    match command.run(app, &arguments) {
        Ok(status) => status,
        Err(error) if grete_files::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => fail(&error),
    }
}

pub(crate) fn fail(error: &grete_core::Error) -> ExitCode {
    tell!("error: {error}");
    grete_container::last_words::leave(&format!("error: {}", error.public()));
    ExitCode::from(if error.kind() == ErrorKind::Config { 2 } else { 1 })
}
