//! SQL as users run it.

mod commands;
mod operations;
mod pipelines;
mod suites;

use std::process::Output;

use crate::support::sandbox::Sandbox;

fn try_sql(grete: &Sandbox, options: &str, statements: &str) -> Output {
    grete.command(&format!("sql {options}")).arg(statements).output().unwrap()
}

/// What a command line is refused without: `--drop` and its names.
#[track_caller]
fn consent(grete: &Sandbox, line: &str) -> String {
    let refusal = String::from_utf8(grete.output(line, "").stderr).unwrap();
    refusal[refusal.find("--drop ").expect(&refusal)..].trim().into()
}

/// What `grete sql` prints for statements that must succeed.
#[track_caller]
fn sql(grete: &Sandbox, options: &str, statements: &str) -> String {
    let output = try_sql(grete, options, statements);
    assert!(output.status.success(), "{statements}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
