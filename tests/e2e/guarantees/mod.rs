//! What docs/guarantees.md promises, tried on whole jobs.

mod bad_records;
mod dead_letters;
mod faults;
mod formats;
mod keys;
mod kills;
mod memory;
mod on_yarn;
mod rewinding;
mod shortcuts;
mod state;
pub mod tally;
mod topics;

use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{Sandbox, example};

/// The job `obey`, between two topics.
struct Obey {
    sandbox: Sandbox,
    name: String,
    /// What a topic's name follows in its URL.
    system: String,
}

impl Obey {
    fn new(system: String) -> Self {
        Self { sandbox: Sandbox::new(example("trials")).with("GRETE_LOG", "info"), name: unique("obey"), system }
    }

    fn embedded() -> Self {
        Self::new("embedded:".into())
    }

    fn kafka() -> Self {
        Self::new(format!("kafka://{}/", Brokers::shared().bootstrap()))
    }

    fn url(&self, topic: &str) -> String {
        format!("{}{}-{topic}", self.system, self.name)
    }

    /// A command line that names the job.
    fn line(&self, command: &str) -> String {
        format!("{command} obey --name {} --input {} --output {}", self.name, self.url("orders"), self.url("answers"))
    }

    fn order(&self, orders: impl AsRef<[u8]>) {
        self.sandbox.feed(&format!("produce {}", self.url("orders")), orders);
    }

    /// Runs it until it has caught up, and gives its log.
    #[track_caller]
    fn catch_up(&self, options: &str) -> String {
        let output = self.sandbox.output(&self.line(&format!("run --until-caught-up {options}")), "");
        let log = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.success(), "{log}");
        log
    }

    #[track_caller]
    fn fails(&self, command: &str, status: i32, words: &[&str]) {
        self.sandbox.fails(&self.line(command), status, words);
    }

    /// All answers so far, with spaces between them.
    fn answers(&self) -> String {
        self.sandbox.run(&format!("consume {}", self.url("answers"))).trim().replace('\n', " ")
    }
}
