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

/// What `grete sql` prints for statements that must succeed.
#[track_caller]
fn sql(grete: &Sandbox, options: &str, statements: &str) -> String {
    let output = try_sql(grete, options, statements);
    assert!(output.status.success(), "{statements}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
