//! Answers each line with the contents of the file that it names. Until that exists, its service is away.
//! The line `exit` ends the process.

use grete::ErrorKind;
use grete::prelude::*;

pub fn job(job: &Job) {
    let ask = |(): &(), line: &&str| {
        if *line == "exit" {
            std::process::exit(0);
        }
        let answer = std::fs::read_to_string(line).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Error::new(ErrorKind::Unavailable, error),
            _ => error.into(),
        });
        std::future::ready(answer)
    };
    job.read(Topic::<Unit, Utf8>::new("orders")).map_async::<Text<String>, _>(ask).write(Topic::new("answers"));
}
