//! Says what its container sees. Each record is `VERB NAME`.

use std::process::ExitCode;

use grete::prelude::*;

const ORDERS: Topic<Unit, Utf8> = Topic::new("orders");
const ANSWERS: Topic<Unit, Json<Option<String>>> = Topic::new("answers");

pub fn job(job: &Job) {
    let stage = job.stage();
    let answers = stage.output(ANSWERS);
    stage.on_record(ORDERS, move |order, cx| {
        let answer = match order.value.split_once(' ').unwrap_or_default() {
            ("config", key) => cx.config().text(key).map(String::from),
            ("length", key) => cx.config().text(key).map(|text| text.len().to_string()),
            ("variable", name) => std::env::var(name).ok(),
            ("file", path) => std::fs::read_to_string(path).ok(),
            ("log", mebibytes) => {
                (0..mebibytes.parse::<u32>()? * 16).for_each(|_| tracing::debug!("{}", "x".repeat(65_000)));
                tracing::debug!("as ordered");
                None
            }
            (verb, _) => return Err(Error::permanent(format!("cannot {verb}"))),
        };
        cx.out.send(answers, (), answer)
    });
}

/// With `task.opts=broken:HOST` or `broken:all`, every container on that node fails before its first heartbeat.
pub fn broken_node() -> Option<ExitCode> {
    let (options, host) = (std::env::var("JAVA_OPTS").ok()?, std::env::var("NM_HOST").ok()?);
    [&host, "all"].contains(&options.strip_prefix("broken:")?).then_some(ExitCode::FAILURE)
}
