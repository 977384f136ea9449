//! The command line, which every job's program shares. Results go to stdout, and all else to stderr.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use grete_model::{ErrorKind, Result, block_on};

use crate::App;

/// Stateful, exactly-once stream jobs, here or on Hadoop YARN
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

impl Command {
    async fn run(self, _app: &App) -> Result<()> {
        match self {}
    }
}

pub(crate) fn main(app: &App, arguments: Vec<OsString>) -> ExitCode {
    let command = Arguments::parse_from(arguments).command;
    match block_on(command.run(app)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if grete_files::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(if error.kind() == ErrorKind::Config { 2 } else { 1 })
        }
    }
}
