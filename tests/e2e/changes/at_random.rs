//! A job on Kafka is reshaped at random through the command line, between runs and while it runs.

#[path = "../../api/edits.rs"]
mod edits;

use std::collections::{BTreeMap, BTreeSet};

use grete::prelude::Window;
use grete_core::{Split, now_ms};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use self::edits::reshape::Shape;
use self::edits::{Edit, Model, TASKS, first, topic};
use crate::support::kafka::{Brokers, output, unique};
use crate::support::sandbox::{Running, Sandbox, example, until};
use crate::support::streams::{Owned, batches, kafka_log, run, seed};

#[derive(Clone, Copy, Debug)]
enum Step {
    /// An edit that takes over from the running job.
    Replace(Edit),
    AfterStop(Edit),
    AfterKill(Edit),
    /// The running job's input gets another partition.
    Grow,
    Scale,
    /// A savepoint of the running job, from which another goes on with so many tasks.
    Savepoint(u32),
}

struct Trial {
    brokers: Brokers,
    sandbox: Sandbox,
    random: StdRng,
    name: String,
    /// How many savepoints the job has come through. Each gives it another name, and other outputs.
    restores: u32,
    shape: Shape,
    /// By topic.
    partitions: BTreeMap<&'static str, u32>,
    job: Option<Running>,
    model: Model,
    time: i64,
    events: u64,
}

impl Trial {
    fn new() -> Self {
        let mut random = StdRng::seed_from_u64(seed());
        let mut trial = Self {
            brokers: Brokers::shared(),
            sandbox: Sandbox::new(example("trials")),
            partitions: ["main", "repairs"].map(|topic| (topic, random.random_range(1..4))).into(),
            random,
            name: unique("reshape"),
            restores: 0,
            shape: first(),
            job: None,
            model: Model::default(),
            time: now_ms() - 3_600_000,
            events: 0,
        };
        for (topic, partitions) in &trial.partitions {
            trial.sandbox.run(&format!("produce {} --partitions {partitions}", trial.url(topic)));
        }
        trial.start("run", "");
        trial
    }

    fn url(&self, topic: &str) -> String {
        format!("kafka://{}/{}-{topic}", self.brokers.bootstrap(), self.name)
    }

    fn job_name(&self) -> String {
        format!("{}-{}", self.name, self.restores)
    }

    fn line(&self, command: &str, shape: Shape) -> String {
        let outputs = ["totals", "sums"].into_iter().chain(shape.takes_late.then_some("late"));
        let outputs = outputs.map(|id| format!(" --output {id}={}", self.url(&format!("{id}-{}", self.restores))));
        format!(
            "{command} reshape --name {} --input {} {} --config reshape.shape={} --config {TASKS}={} \
             --config job.factory.class=thread --config job.coordinator.monitor-partition-change.frequency.ms=100",
            self.job_name(),
            self.url(topic(shape)),
            String::from_iter(outputs),
            serde_json::to_string(&shape).unwrap(),
            shape.tasks
        )
    }

    /// Starts a run, and waits until it is the one that runs.
    fn start(&mut self, command: &str, options: &str) {
        let before = self.sandbox.status(&self.job_name())["run"].clone();
        let mut job = self.sandbox.start(&format!("{} {options}", self.line(command, self.shape)));
        if let Some(mut replaced) = self.job.take() {
            until("the old run ends", || replaced.has_ended() || job.has_ended());
            assert!(!job.has_ended() && replaced.wait().success());
        }
        until("the job runs", || {
            assert!(!job.has_ended());
            let status = self.sandbox.status(&self.job_name());
            status["run"] != before && status["state"] == "running"
        });
        self.job = Some(job);
    }

    fn send(&self, events: Vec<(u32, i64, u64, u64)>) {
        let stream = format!("{}-{}", self.name, topic(self.shape));
        run(async {
            let mut writer = kafka_log(&self.brokers.bootstrap(), &[]).writer().await?;
            for (partition, timestamp, key, amount) in events {
                let value = [&8u32.to_be_bytes()[..], &key.to_be_bytes(), &8u32.to_be_bytes(), &amount.to_be_bytes()];
                // The record's own key is unlike the event's, and says nothing of its partition.
                let event = Owned { timestamp, key: Some(vec![0; 8]), value: Some(value.concat()), ..Owned::default() };
                writer.write(&Split::new(stream.as_str(), partition), batches(&[event]).remove(0)).await?;
            }
            writer.commit().await
        });
    }

    fn send_some(&mut self) {
        let mut events = Vec::new();
        for _ in 0..self.random.random_range(1..40) {
            self.time += self.random.random_range(0..4);
            self.events += 1;
            let partition = self.random.random_range(0..self.partitions[topic(self.shape)]);
            let key = self.random.random_range(0..7);
            self.model.add(self.time, key, self.events);
            events.push((partition, self.time, key, self.events));
        }
        self.send(events);
    }

    /// The numbers in each record of one job's output, as librdkafka reads them.
    fn output(&self, id: &str, restores: u32, key: &str) -> Vec<Vec<u64>> {
        let mut kcat = std::process::Command::new("kcat");
        kcat.args(["-qCe", "-b", &self.brokers.bootstrap(), "-t", &format!("{}-{id}-{restores}", self.name)]);
        kcat.args(["-s", &format!("key=>{key}"), "-s", "value=>Q", "-f", "%k %s\n", "-X", "fetch.wait.max.ms=10"]);
        let numbers = |line: &str| line.split(' ').map(|number| number.parse().unwrap()).collect();
        output(&mut kcat, b"").lines().map(numbers).collect()
    }

    fn await_totals(&mut self) {
        let mut totals = BTreeMap::new();
        until("the totals are complete", || {
            assert!(!self.job.as_mut().unwrap().has_ended());
            totals.clear();
            for row in (0..=self.restores).flat_map(|restores| self.output("totals", restores, "Q")) {
                totals.entry(row[0]).and_modify(|most: &mut u64| *most = row[1].max(*most)).or_insert(row[1]);
            }
            self.model.totals.iter().all(|(key, total)| totals.get(key) >= Some(total))
        });
        assert_eq!(totals, self.model.totals);
    }

    /// A job that goes on from a savepoint may repeat what the one before it wrote since, but not itself.
    fn sums(&self) -> Vec<((Window, u64), u64)> {
        let mut all = BTreeSet::new();
        for restores in 0..=self.restores {
            let rows = self.output("sums", restores, "Q Q Q");
            let sum = |row: &Vec<u64>| ((Window { start: row[0] as i64, end: row[1] as i64 }, row[2]), row[3]);
            let sums = BTreeSet::from_iter(rows.iter().map(sum));
            assert_eq!(sums.len(), rows.len(), "a sum is repeated");
            all.extend(sums);
        }
        all.into_iter().collect()
    }

    fn edit(&mut self, edit: Edit, end_run: impl FnOnce(&mut Option<Running>)) {
        match edit {
            // What is unread in the old topic would stay so.
            Edit::Rebind => self.await_totals(),
            Edit::RenameWindow => self.model.replaced_at = Some(self.time),
            _ => {}
        }
        end_run(&mut self.job);
        let drop = format!("--config job.drop={}", edit.drops(self.shape));
        let plan = self.sandbox.output(&format!("{} {drop}", self.line("plan", edit.apply(self.shape))), "");
        let refusal = String::from_utf8_lossy(&plan.stderr);
        assert!(
            plan.status.success() || self.job.is_none() && edit.may_need_a_drain() && refusal.contains("--drain"),
            "{refusal}"
        );
        // `plan` may not see the last commit of a job that was killed.
        if self.job.is_none() && edit.may_need_a_drain() {
            self.sandbox.run(&self.line("run --until-caught-up", self.shape));
        }
        self.shape = edit.apply(self.shape);
        self.start(if self.job.is_some() { "submit --replace" } else { "run" }, &drop);
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Replace(edit) => self.edit(edit, |_| ()),
            Step::AfterStop(edit) => self.edit(edit, |job| job.take().unwrap().interrupt()),
            Step::AfterKill(edit) => self.edit(edit, |job| *job = None),
            Step::Grow => {
                let topic = topic(self.shape);
                let partitions = self.partitions[topic] + 1;
                self.partitions.insert(topic, partitions);
                self.brokers.grid(&format!("topics --alter --topic {}-{topic} --partitions {partitions}", self.name));
                until("the job reads the new partition", || {
                    let status = self.sandbox.status(&self.job_name());
                    status["stages"][0]["partitions"][partitions as usize - 1]["lag"].is_u64()
                });
            }
            Step::Scale => {
                // The stage that reads the input has a task too.
                let containers = self.random.random_range(1..=self.shape.tasks + 1);
                println!("to {containers} containers");
                self.sandbox.run(&format!("scale {} {containers}", self.job_name()));
            }
            Step::Savepoint(tasks) => {
                let folder = self.job_name();
                self.sandbox.run(&format!("{} --to {folder}", self.line("savepoint", self.shape)));
                self.send_some();
                self.job = None;
                self.restores += 1;
                self.shape.tasks = tasks;
                self.start("run", &format!("--from-savepoint {folder}"));
            }
        }
    }
}

/// Each round has each edit, made in one of the ways, and each other step.
fn reshape(rounds: usize) {
    let mut trial = Trial::new();
    for _ in 0..rounds {
        let random = &mut trial.random;
        let ways = [Step::Replace, Step::Replace, Step::AfterStop, Step::AfterKill];
        let edits = Edit::all(random.random_range(1..6));
        let mut steps = Vec::from_iter(edits.map(|edit| ways.choose(random).unwrap()(edit)));
        steps.extend([Step::Grow, Step::Scale, Step::Savepoint(random.random_range(1..6))]);
        steps.shuffle(random);
        for step in steps {
            println!("{step:?}");
            trial.send_some();
            trial.take(step);
        }
    }
    // Time must still move, without the help of an end.
    (0..3).for_each(|_| trial.send_some());
    let partitions = 0..trial.partitions[topic(trial.shape)];
    trial.send(partitions.map(|partition| (partition, trial.time + 1000, 0, 0)).collect());
    trial.await_totals();
    let mut found = Vec::new();
    until("all windows have closed", || {
        found = trial.sums();
        found.len() >= trial.model.sums(&found).len()
    });
    assert_eq!(found, trial.model.sums(&found));
}

#[test]
#[ignore = "needs Kafka"]
fn each_change_keeps_the_results_of_an_undisturbed_job() {
    reshape(1);
}

mod long {
    #[test]
    #[ignore = "needs Kafka"]
    fn many_changes_keep_the_results_of_an_undisturbed_job() {
        super::reshape(12);
    }
}
