//! The jobs that the tests of Grete's guarantees run.

mod far_node;
mod obey;
mod tally;

use std::process::ExitCode;

fn main() -> ExitCode {
    far_node::stand_in().unwrap_or_else(|| grete::App::new().job("obey", obey::job).job("tally", tally::job).main())
}
