//! What a running job shows of itself.

mod diagnoses;
mod metrics;
mod page;
mod state;

use serde_json::Value;

use crate::support::sandbox::{Running, Sandbox, example, until};

/// One of the `trials` jobs, running on this machine under the name `seen`.
struct Local {
    process: Running,
    sandbox: Sandbox,
    url: String,
}

impl Local {
    fn start(job: &str, partitions: u32, properties: &str) -> Self {
        let sandbox = Sandbox::new(example("trials"));
        sandbox.run(&format!("produce embedded:in --partitions {partitions}"));
        sandbox.write("job.properties", properties);
        let process = sandbox.start(&format!(
            "run {job} --name seen --config-path job.properties --input embedded:in --output embedded:out"
        ));
        until("it gives its address", || process.said().contains("/\n"));
        let url = process.said().split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap().into();
        let local = Self { process, sandbox, url };
        local.await_status(|status| status["healthy"] == true);
        local
    }

    fn send(&self, lines: &str) {
        self.sandbox.feed("produce embedded:in", lines);
    }

    #[track_caller]
    fn await_status(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        until("the status is as expected", || {
            status = self.sandbox.status("seen");
            holds(&status)
        });
        status
    }
}
