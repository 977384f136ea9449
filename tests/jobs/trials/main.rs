//! The jobs that the tests of Grete's guarantees run.

mod deliver;
mod depend;
mod far_node;
mod obey;
mod probe;
mod reshape;
mod small;
mod stamp;
mod successor;
mod tally;

use std::process::ExitCode;

fn main() -> ExitCode {
    far_node::stand_in().or_else(probe::broken_node).unwrap_or_else(|| {
        grete::App::new()
            .job("count", small::count)
            .job("join", small::join)
            .job("merge", small::merge)
            .job("fan-out", small::fan_out)
            .job("fan-through", small::fan_through)
            .job("minutes", small::minutes)
            .job("depend", depend::job)
            .job("history", deliver::history)
            .job("names", deliver::names)
            .job("obey", obey::job)
            .job("orders", deliver::orders)
            .job("probe", probe::job)
            .job("reshape", reshape::job)
            .job("successor", successor::job)
            .job("stamp", stamp::job)
            .job("tally", tally::job)
            .main()
    })
}
