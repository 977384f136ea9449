//! What a running job shows of itself.

mod diagnoses;
mod endings;
mod metrics;
mod page;
mod privacy;
mod state;

use grete_connector::system::Patience;
use grete_connector::{Systems, block_on};
use grete_core::batch::{OutBatch, RawRecord};
use grete_core::{Config, Split};
use serde_json::Value;

use crate::support::sandbox::{Running, Sandbox, example, until};

/// A job that is running on this machine under the name `seen`.
struct Local {
    process: Running,
    sandbox: Sandbox,
    url: String,
}

impl Local {
    /// One of the `trials` jobs.
    fn start(job: &str, partitions: u32, properties: &str) -> Self {
        let sandbox = Sandbox::new(example("trials"));
        sandbox.run(&format!("produce embedded:in --partitions {partitions}"));
        sandbox.write("job.properties", properties);
        Self::launch(sandbox, &format!("{job} --config-path job.properties --input embedded:in"))
    }

    fn launch(sandbox: Sandbox, arguments: &str) -> Self {
        let process = sandbox.start(&format!("run {arguments} --name seen --output embedded:out"));
        until("it gives its address", || process.said().contains("/\n"));
        let url = process.said().split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap().into();
        sandbox.await_healthy("seen");
        Self { process, sandbox, url }
    }

    fn address(&self) -> &str {
        self.url.trim_start_matches("http://").trim_end_matches('/')
    }

    fn run(&self) -> String {
        self.sandbox.status("seen")["run"].as_str().unwrap().into()
    }

    /// The process of its only container.
    fn container(&self) -> u32 {
        let mut pgrep = std::process::Command::new("pgrep");
        crate::support::kafka::output(pgrep.args(["-P", &self.process.child.id().to_string()]), b"")
            .trim()
            .parse()
            .unwrap()
    }

    fn send(&self, lines: &str) {
        self.sandbox.feed("produce embedded:in", lines);
    }

    /// Sends a record with a time of its own to a topic's first partition.
    fn append(&self, topic: &str, record: &RawRecord<'_>) {
        let config = Config::from_iter([("systems.embedded.path", self.sandbox.path(".grete").to_str().unwrap())]);
        let written = block_on(async {
            let mut writer = Systems::new(&config, Patience::Brief).sink("embedded")?.writer().await?;
            writer.write(&Split::new(topic, 0), OutBatch::of(record)).await?;
            writer.commit().await
        });
        written.unwrap();
    }

    #[track_caller]
    fn await_status(&self, mut holds: impl FnMut(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        until("the status is as expected", || {
            status = self.sandbox.status("seen");
            holds(&status)
        });
        status
    }
}
