//! Grete as an engine for `bench/peers/race`, which defines the workloads.
//!
//! `racer [--operators] [--config=KEY=VALUE]... WORKLOAD GUARANTEE BOOTSTRAP INPUT_TOPIC OUTPUT_TOPIC STATE_DIR`

mod nexmark;
mod operators;
mod tasks;

use std::process::ExitCode;

use grete::{App, Job};

fn workload(name: &str, with_operators: bool) -> Option<fn(&Job)> {
    Some(match name {
        "copy" if !with_operators => tasks::copy,
        "json" if !with_operators => tasks::json,
        "count" if !with_operators => tasks::count,
        "copy" => operators::copy,
        "json" => operators::json,
        "count" => operators::count,
        "words" => operators::words,
        "hopping" => operators::hopping,
        "session" => operators::session,
        "table-join" => operators::table_join,
        "stream-join" => operators::stream_join,
        _ => return nexmark::query(name),
    })
}

fn main() -> ExitCode {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    let with_operators = arguments.extract_if(.., |argument| argument == "--operators").count() > 0;
    let config = Vec::from_iter(arguments.extract_if(.., |argument| argument.starts_with("--config=")));
    let [name, guarantee, bootstrap, input, output, state_dir] = &arguments[..] else {
        eprintln!(
            "usage: racer [--operators] [--config=KEY=VALUE]... WORKLOAD GUARANTEE BOOTSTRAP INPUT_TOPIC OUTPUT_TOPIC STATE_DIR"
        );
        return ExitCode::from(2);
    };
    let Some(declare) = workload(name, with_operators) else {
        eprintln!("racer: there is no workload named {name}");
        return ExitCode::from(2);
    };
    // A local run keeps its state under the current folder.
    if let Err(error) = std::env::set_current_dir(state_dir) {
        eprintln!("racer: cannot use {state_dir}: {error}");
        return ExitCode::FAILURE;
    }
    let mut command = vec![
        "racer".into(),
        "run".into(),
        format!("--name={output}"),
        format!("--input=input=kafka://{bootstrap}/{input}"),
        format!("--output=kafka://{bootstrap}/{output}"),
        format!("--config=processing.guarantee={guarantee}"),
    ];
    command.extend(name.ends_with("-join").then(|| format!("--input=right=kafka://{bootstrap}/{input}-right")));
    command.extend(std::env::var("RACE_MEMORY_MB").map(|memory| format!("--config=yarn.container.memory.mb={memory}")));
    command.extend(config);
    App::new().job(name, declare).main_with(command)
}
