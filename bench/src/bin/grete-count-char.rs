//! Runs scripts as `grete` does, with the function that Nexmark's q14 brings. Flink gets that as a class.

use grete::sql::{Function, Value};

fn main() -> std::process::ExitCode {
    let count_char = Function::new("count_char(STRING, STRING) BIGINT", |args, give| {
        let wanted = args[1].bytes().first();
        give(Value::Int(args[0].bytes().iter().filter(|byte| Some(*byte) == wanted).count() as i64));
        Ok(())
    });
    grete::App::new().function(count_char).main()
}
