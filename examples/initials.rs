//! A program that holds a SQL script, and gives it a function in Rust. It reads the column `name` of `people.csv`.

use grete::sql::{Function, Value};

fn main() -> std::process::ExitCode {
    let initials = Function::new("initials(STRING) STRING", |args, give| {
        let letters: String = args[0].text().split(' ').filter_map(|word| word.chars().next()).collect();
        give(Value::Text(&letters));
        Ok(())
    });
    grete::App::new().function(initials).sql("people", "SELECT initials(name) FROM 'people.csv'").main()
}
