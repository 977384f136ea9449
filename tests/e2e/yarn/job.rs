//! One of the `trials` jobs on YARN, between two topics.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::hadoop::{self, package};
use crate::support::health::SHORT_MEMORY;
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{Sandbox, example, signal, until};

pub struct Job {
    pub sandbox: Sandbox,
    pub brokers: Brokers,
    pub name: String,
    /// Its latest application.
    pub run: String,
    /// What `submit` said on stderr.
    pub said: String,
    kind: &'static str,
}

impl Job {
    /// A job that has its input topic, and has not been submitted.
    pub fn new(kind: &'static str, partitions: u32) -> Self {
        let (sandbox, brokers) = (hadoop::client(example("trials")), Brokers::shared());
        let job = Self { sandbox, brokers, name: unique(kind), run: String::new(), said: String::new(), kind };
        job.create("in", partitions);
        job
    }

    pub fn create(&self, topic: &str, partitions: u32) {
        self.sandbox.run(&format!("produce {} --partitions {partitions}", self.url(topic)));
    }

    pub fn topic(&self, topic: &str) -> String {
        format!("{}-{topic}", self.name)
    }

    pub fn url(&self, topic: &str) -> String {
        format!("kafka://{}/{}", self.brokers.bootstrap(), self.topic(topic))
    }

    /// A command line that names the job and its streams.
    pub fn line(&self, command: &str) -> String {
        format!("{command} {} --name {} --input {} --output {}", self.kind, self.name, self.url("in"), self.url("out"))
    }

    /// The command line that submits it, with the usual package unless the options name another.
    pub fn submission(&self, options: &str) -> String {
        let package = package("trials");
        let usual = format!("--config job.factory.class=yarn --config yarn.package.path={}", package.display());
        self.line(&format!("submit {usual} --config yarn.container.memory.mb=512 --config {SHORT_MEMORY} {options}"))
    }

    #[track_caller]
    pub fn submit(&mut self, options: &str) {
        self.start(&self.submission(options));
    }

    #[track_caller]
    pub fn start(&mut self, line: &str) {
        let output = self.sandbox.output(line, "");
        [self.run, self.said] =
            [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).trim().to_owned());
        assert!(output.status.success(), "{}", self.said);
    }

    /// Runs a command on the latest run, whose name replaces `@`.
    #[track_caller]
    pub fn grete(&self, line: &str) -> String {
        self.sandbox.run(&line.replace('@', &self.run))
    }

    /// Sends lines, each of which may start with a key and a bar.
    pub fn send(&self, lines: impl AsRef<[u8]>) {
        send(&self.brokers, &self.topic("in"), lines.as_ref());
    }

    /// Waits for so many committed outputs, and gives all that there are.
    #[track_caller]
    pub fn outputs(&self, count: usize, format: &str) -> Vec<String> {
        let mut lines = Vec::new();
        until("the output has come", || {
            lines = self.brokers.read(&self.topic("out"), format);
            lines.len() >= count
        });
        lines
    }

    pub fn status(&self) -> Value {
        self.sandbox.status(&self.run)
    }

    #[track_caller]
    pub fn await_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        until(what, || {
            status = self.status();
            holds(&status)
        });
        status
    }

    /// Waits until it runs on so many containers, none of which is one of these.
    #[track_caller]
    pub fn await_containers(&self, count: usize, gone: &[&Container]) -> Vec<Container> {
        containers(&self.await_status("it runs on the right containers", |status| {
            let now = containers(status);
            let has_gone = |old: &&Container| now.iter().all(|container| container.id != old.id);
            status["state"] == "running" && now.len() == count && gone.iter().all(has_gone)
        }))
    }

    pub fn pid(&self, container: &Container) -> u32 {
        hadoop::pid(&self.run, &container.id)
    }

    /// Harms a container, and waits until `status --check` fails.
    #[track_caller]
    pub fn signal(&self, container: &Container, which: Signal) {
        signal(self.pid(container), which);
        self.sandbox.await_unhealthy(&self.run);
    }

    #[track_caller]
    pub fn await_healthy(&self) {
        self.sandbox.await_healthy(&self.run);
    }

    pub fn user(&self) -> String {
        hadoop::rest(&format!("apps/{}", self.run))["app"]["user"].as_str().unwrap().to_owned()
    }

    pub fn attempts(&self) -> Vec<Value> {
        hadoop::rest(&format!("apps/{}/appattempts", self.run))["appAttempts"]["appAttempt"].as_array().unwrap().clone()
    }

    pub fn master_pid(&self) -> u32 {
        hadoop::pid(&self.run, self.attempts().last().unwrap()["containerId"].as_str().unwrap())
    }

    /// Kills the AM, and waits until the next attempt runs.
    #[track_caller]
    pub fn kill_master(&self) {
        let attempts = self.attempts().len();
        signal(self.master_pid(), Signal::SIGKILL);
        self.sandbox.await_unhealthy(&self.run);
        until("there is another attempt", || self.attempts().len() > attempts);
        self.await_status("the next attempt runs", |status| status["state"] == "running");
    }
}

pub fn send(brokers: &Brokers, topic: &str, lines: &[u8]) {
    brokers.kcat(&format!("-P -K| -X partitioner=murmur2_random -X enable.idempotence=true -t {topic}"), lines);
}

impl Drop for Job {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for command in ["status", "logs"] {
                let output = self.sandbox.output(&format!("{command} {}", self.name), "");
                let said = String::from_utf8_lossy(&output.stdout);
                eprintln!("{}", &said[..said.floor_char_boundary(8000)]);
            }
        }
        self.sandbox.output(&format!("kill {}", self.name), "");
    }
}

/// A container, as `status` shows it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
pub struct Container {
    #[serde(rename = "allocation")]
    pub id: String,
    pub host: String,
    pub role: String,
    pub tasks: BTreeSet<String>,
}

pub fn containers(status: &Value) -> Vec<Container> {
    serde_json::from_value(status["containers"].clone()).unwrap_or_default()
}
