//! The suites' queries give Flink's tables from Kafka too, in several containers that are killed and paused.

#[allow(dead_code)]
#[path = "../../sql/answers.rs"]
mod answers;

use std::time::Duration;

use answers::{answers, key_of, path, read, settle, tables};
use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{GRETE, Running, Sandbox, program, signal, until};
use crate::support::streams::seed;

const PARTITIONS: usize = 3;
/// The input comes in so many portions, with a fault after each.
const PORTIONS: usize = 3;
const JOBS_AT_ONCE: usize = 3;
/// Picks the queries of the short test. Its faults differ from run to run.
const SAMPLE_SEED: u64 = 1;

/// Each table's file, and if it has a time, a row that no query sees, which is late enough to close all windows.
const FILES: [(&str, Option<&str>); 7] = [
    ("v.json", None),
    ("clicks.csv", Some("-1,,,,,2025-01-01 00:00:00")),
    ("shows.json", Some(r#"{"id":-1,"ms":1735689600000}"#)),
    ("buys.json", Some(r#"{"id":-1,"ts":"2025-01-01 00:00:00"}"#)),
    ("orders.json", None),
    ("customers.json", None),
    ("events.json", Some(r#"{"event_type":3,"bid":{"dateTime":"2025-01-01 00:00:00"}}"#)),
];

/// A query, and the rows that Flink has for it.
type Case = (String, Vec<String>);

fn cases(suites: &[&str]) -> Vec<Case> {
    let recorded = suites.iter().flat_map(|suite| answers(&read(&format!("answers/{suite}.txt"))));
    // A query of `VALUES` alone reads nothing from Kafka, and ends at once.
    let names = ["v", "clicks", "shows", "buys", "orders", "customers", "person", "auction", "bid"];
    let reads_a_table = |query: &str| query.split([' ', ',', ')']).any(|word| names.contains(&word));
    recorded
        .filter(|(query, _)| reads_a_table(query))
        .filter_map(|(query, answer)| Some((query, answer?.rows)))
        .collect()
}

/// The tables in topics that start with a prefix.
fn declarations(kafka: &Brokers, prefix: &str) -> String {
    let mut script = tables().replace("data/side_input.csv", &path("data/side_input.csv").display().to_string());
    for (file, _) in FILES {
        let topic =
            format!("'kafka', 'topic' = '{prefix}-{file}', 'properties.bootstrap.servers' = '{}'", kafka.bootstrap());
        script = script.replace(&format!("'filesystem', 'path' = 'data/{file}'"), &topic);
    }
    for table in ["clicks", "shows", "buys"] {
        script = script.replace(&format!("TABLE {table} "), &format!("TABLE all_{table} "));
        script += &format!("CREATE VIEW {table} AS SELECT * FROM all_{table} WHERE id >= 0;\n");
    }
    script
}

struct Job<'a> {
    case: &'a Case,
    name: String,
    command: String,
    running: Running,
    sandbox: Sandbox,
}

impl<'a> Job<'a> {
    fn start(case: &'a Case, kafka: &Brokers, declarations: &str) -> Self {
        let sandbox =
            Sandbox::new(if case.0.contains("count_char") { program("grete-count-char") } else { GRETE.into() });
        let sandbox = sandbox.with("GRETE_LOG", "info");
        let function = "CREATE FUNCTION count_char AS 'com.github.nexmark.flink.udf.CountChar';";
        let function = if case.0.contains("count_char") { function } else { "" };
        sandbox.write("job.sql", format!("{declarations}{function}{}", case.0));
        let name = unique("suite");
        let command = format!(
            "run job.sql --name {name} --output result=kafka://{}/{name} --containers 2 --config task.commit.ms=20 \
             --config job.factory.class=process --config cluster-manager.container.retry.count=-1",
            kafka.bootstrap()
        );
        Self { case, name, running: sandbox.start(&command), command, sandbox }
    }

    fn containers(&self) -> Vec<u32> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.running.child.id())).unwrap().flatten();
        let lists =
            String::from_iter(threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok()));
        lists.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    fn await_containers(&mut self) -> Vec<u32> {
        let mut containers = Vec::new();
        until("the job has containers", || {
            assert!(!self.running.has_ended(), "{}", self.case.0);
            containers = self.containers();
            !containers.is_empty() && self.sandbox.status(&self.name)["state"] == "running"
        });
        containers
    }

    /// Kills all its processes.
    fn kill(&mut self) {
        signal(self.running.child.id(), Signal::SIGSTOP);
        self.containers().into_iter().for_each(|pid| signal(pid, Signal::SIGKILL));
        signal(self.running.child.id(), Signal::SIGKILL);
        self.running.wait();
    }

    fn suffer(&mut self, containers: &[u32], random: &mut StdRng) {
        std::thread::sleep(Duration::from_millis(random.random_range(0..60)));
        let victim = *containers.choose(random).unwrap();
        match random.random_range(0..3) {
            0 => signal(victim, Signal::SIGKILL),
            1 => {
                signal(victim, Signal::SIGSTOP);
                std::thread::sleep(Duration::from_millis(random.random_range(50..400)));
                signal(victim, Signal::SIGCONT);
            }
            _ => {
                self.kill();
                self.running = self.sandbox.start(&self.command);
            }
        }
    }

    /// What is wrong with its final table, if anything.
    fn finish(mut self, kafka: &Brokers) -> Option<String> {
        self.await_containers();
        self.running.interrupt();
        self.sandbox.run(&format!("{} --until-caught-up", self.command));
        let rows = settle(kafka.read(&self.name, "%s").iter().map(String::as_str));
        (rows != self.case.1).then(|| format!("{}\n  Flink: {:?}\n  Grete: {rows:?}", self.case.0, self.case.1))
    }
}

/// Containers would outlive their AM.
impl Drop for Job<'_> {
    fn drop(&mut self) {
        if !self.running.has_ended() {
            self.kill();
        }
    }
}

fn mistakes(cases: &[Case], random: &mut StdRng) -> Vec<String> {
    let kafka = Brokers::shared();
    let prefix = unique("tables");
    let client = Sandbox::new(GRETE);
    for (file, _) in FILES {
        client.run(&format!("produce kafka://{}/{prefix}-{file} --partitions {PARTITIONS}", kafka.bootstrap()));
    }
    let declarations = declarations(&kafka, &prefix);
    let mut jobs = Vec::from_iter(cases.iter().map(|case| Job::start(case, &kafka, &declarations)));
    for portion in 0..PORTIONS {
        let containers = Vec::from_iter(jobs.iter_mut().map(Job::await_containers));
        std::thread::scope(|scope| {
            for (file, _) in FILES {
                let text = read(&format!("data/{file}"));
                let length = text.lines().count().div_ceil(PORTIONS);
                let lines = text.lines().skip(portion * length).take(length);
                let keyed = String::from_iter(lines.map(|line| format!("{}\t{line}\n", key_of(line))));
                let (kafka, line) = (&kafka, format!("-P -K \\t -t {prefix}-{file}"));
                scope.spawn(move || kafka.kcat(&line, keyed.as_bytes()));
            }
            for (job, containers) in jobs.iter_mut().zip(&containers) {
                let mut random = StdRng::seed_from_u64(random.random());
                scope.spawn(move || job.suffer(containers, &mut random));
            }
        });
    }
    for (file, closer) in FILES.into_iter().filter_map(|(file, closer)| Some((file, closer?))) {
        (0..PARTITIONS).for_each(|at| _ = kafka.kcat(&format!("-P -p {at} -t {prefix}-{file}"), closer.as_bytes()));
    }
    std::thread::scope(|scope| {
        let endings = Vec::from_iter(jobs.into_iter().map(|job| scope.spawn(|| job.finish(&kafka))));
        endings.into_iter().filter_map(|ending| ending.join().unwrap()).collect()
    })
}

fn agree(cases: &[Case]) {
    let mut random = StdRng::seed_from_u64(seed());
    let mut wrong = Vec::new();
    for (number, batch) in cases.chunks(JOBS_AT_ONCE).enumerate() {
        wrong.extend(mistakes(batch, &mut random));
        println!("{} of the first {} differ", wrong.len(), number * JOBS_AT_ONCE + batch.len());
    }
    assert!(wrong.is_empty(), "{} of {} differ:\n{}", wrong.len(), cases.len(), wrong.join("\n"));
}

#[test]
#[ignore = "needs Kafka"]
fn a_sample_agrees_with_flink_under_kills_and_pauses() {
    let mut random = StdRng::seed_from_u64(SAMPLE_SEED);
    agree(&["queries", "nexmark", "random"].map(|suite| cases(&[suite]).choose(&mut random).unwrap().clone()));
}

mod long {
    use super::{agree, cases};

    #[test]
    #[ignore = "needs Kafka"]
    fn all_functions_and_queries_agree_with_flink_under_kills_and_pauses() {
        agree(&cases(&["functions", "queries"]));
    }

    #[test]
    #[ignore = "needs Kafka"]
    fn all_of_nexmark_agrees_with_flink_under_kills_and_pauses() {
        agree(&cases(&["nexmark"]));
    }

    #[test]
    #[ignore = "needs Kafka"]
    fn all_random_queries_agree_with_flink_under_kills_and_pauses() {
        agree(&cases(&["random"]));
    }
}
