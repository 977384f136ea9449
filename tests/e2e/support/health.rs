//! What `status --check` says of a job, during a fault and after it.

use serde_json::Value;

use super::sandbox::{Sandbox, until};

/// With this, a job is healthy again soon after a container has failed or a record was lost.
pub const SHORT_MEMORY: &str = "job.health.recent.ms=3000";

impl Sandbox {
    /// Whether the check passes now.
    pub fn passes_check(&self, job: &str) -> bool {
        self.output(&format!("status {job} --check"), "").status.success()
    }

    /// Waits until the check fails with this among its diagnoses, and gives the status.
    #[track_caller]
    pub fn await_diagnosis(&self, job: &str, diagnosis: &str) -> Value {
        self.await_check(job, 1, diagnosis, |status| {
            let others = status["other_troubles"].as_array().into_iter().flatten();
            others.chain([status]).any(|trouble| trouble["diagnosis"] == diagnosis)
        })
    }

    /// Waits until the check fails, for whatever reason.
    #[track_caller]
    pub fn await_unhealthy(&self, job: &str) -> Value {
        self.await_check(job, 1, "not healthy", |status| status["healthy"] == false)
    }

    /// Waits until the check passes.
    #[track_caller]
    pub fn await_healthy(&self, job: &str) -> Value {
        self.await_check(job, 0, "healthy", |status| status["healthy"] == true)
    }

    #[track_caller]
    fn await_check(&self, job: &str, code: i32, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        until(&format!("`status --check` says {what}"), || {
            let output = self.output(&format!("status {job} --check --json"), "");
            let latest: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
            if latest["diagnosis"] != status["diagnosis"] {
                println!("{job}: {}", latest["trouble"]);
            }
            status = latest;
            output.status.code() == Some(code) && holds(&status)
        });
        status
    }
}
