//! What only the Kafka system has to get right.

mod hanging;
mod interop;
mod mishaps;
mod other_brokers;
mod refusals;
mod replicated;
mod secured;
mod topic_settings;

mod long {
    use std::process::Command;

    use crate::support::kafka::Brokers;

    /// Before 3.6 a broker does not check that a write belongs to an open transaction, so it refuses none for that.
    const LATE_WRITE: &str = "a_write_that_comes_after_its_v1_commit";

    /// Runs this binary's tests of the Kafka system again, with another release as the shared broker.
    fn passes_on(release: &str, skipped: &[&str]) {
        let brokers = Brokers::start(1, &[("KAFKA_VERSION", release)]);
        let mut tests = Command::new(std::env::current_exe().unwrap());
        tests.args([
            "--ignored",
            "::kafka::",
            "::kafka_with_v1",
            "kafka::interop::",
            "kafka::mishaps::",
            "kafka::refusals::",
        ]);
        tests.args(["_v2_"].iter().chain(skipped).flat_map(|word| ["--skip", word]));
        tests.env("KAFKA_PORT", brokers.ports[0].to_string());
        assert!(tests.status().unwrap().success());
    }

    #[test]
    #[ignore = "needs Java and Maven"]
    fn kafka_2_4() {
        // The stock tool can set quotas only from 2.6 on.
        passes_on("2.4.1", &["quotas", LATE_WRITE]);
    }

    #[test]
    #[ignore = "needs Java and Maven"]
    fn kafka_2_8() {
        passes_on("2.8.2", &[LATE_WRITE]);
    }

    #[test]
    #[ignore = "needs Java and Maven"]
    fn kafka_3_6() {
        passes_on("3.6.2", &[]);
    }
}
