//! The job `tally` in processes, behind a proxy, between a producer and a consumer that are librdkafka's.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::guarantees::tally::{Written, good, input_line};
use crate::support::kafka::{Brokers, output, unique};
use crate::support::proxy::Proxy;
use crate::support::sandbox::{Running, Sandbox, example, signal, until};

const CONFIG: &str = "
job.factory.class=process
job.container.count=2
streams.numbers.on.error=dead-letter
task.commit.ms=100
job.health.recent.ms=3000
cluster-manager.container.heartbeat.timeout.ms=2000
cluster-manager.container.launch.timeout.ms=5000
cluster-manager.container.retry.window.ms=1
cluster-manager.container.retry.count=-1
";

pub struct Rig<'a> {
    pub brokers: &'a Brokers,
    pub proxy: Proxy,
    pub name: String,
    pub job: Option<Running>,
    /// Stops the producer for a while.
    pub holding: Arc<AtomicBool>,
    fed: Arc<AtomicU64>,
    seen: Arc<AtomicU64>,
    /// The producer goes on while its thread is not alone with this.
    feeder: Option<(Arc<()>, JoinHandle<()>)>,
    follower: std::process::Child,
    pub sandbox: Sandbox,
}

impl<'a> Rig<'a> {
    pub fn start(brokers: &'a Brokers, proxy: Proxy) -> Self {
        let name = unique("tally");
        for topic in ["numbers", "tallies"] {
            let replicas = brokers.ports.len();
            brokers.grid(&format!(
                "topics --create --topic {name}-{topic} --partitions 4 --replication-factor {replicas} --config min.insync.replicas={}",
                replicas / 2 + 1
            ));
        }
        // kcat gives up on a topic that the broker it asks has not heard of.
        for port in &brokers.ports {
            let listing =
                || output(Command::new("kcat").args(["-L", "-m", "30", "-b", &format!("127.0.0.1:{port}")]), b"");
            until("each broker knows the topics", || listing().contains(&format!("{name}-tallies\" with 4")));
        }
        let sandbox = Sandbox::new(example("trials")).with("TRIALS_FAR_NODE", "node").with("GRETE_LOG", "info");
        sandbox.write("node/log", "");
        sandbox.write("job.properties", CONFIG);
        let kcat = |line: String| {
            let mut kcat = Command::new("kcat");
            kcat.args(["-qE", "-m", "30", "-b", &brokers.bootstrap(), "-X", "reconnect.backoff.max.ms=500"]);
            kcat.args(line.split(' '))
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        };

        let (holding, fed, going) = (Arc::<AtomicBool>::default(), Arc::<AtomicU64>::default(), Arc::new(()));
        let mut producer = kcat(format!("-P -t {name}-numbers -K | -X enable.idempotence=true"));
        let feeder = thread::spawn({
            let (holding, fed, going) = (holding.clone(), fed.clone(), going.clone());
            move || {
                while Arc::strong_count(&going) > 1 {
                    if !holding.load(Relaxed) {
                        let first = fed.fetch_add(40, Relaxed);
                        let lines: String = (first..first + 40).map(input_line).collect();
                        producer.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
                    }
                    thread::sleep(Duration::from_millis(20));
                }
                assert!(producer.wait().unwrap().success(), "kcat could not write the input");
            }
        });

        let seen = Arc::<AtomicU64>::default();
        let mut follower = kcat(format!("-C -u -t {name}-tallies -o beginning -X isolation.level=read_committed"));
        let (lines, count) = (BufReader::new(follower.stdout.take().unwrap()).lines(), seen.clone());
        thread::spawn(move || lines.for_each(|_| _ = count.fetch_add(1, Relaxed)));

        let mut rig = Self {
            brokers,
            proxy,
            name,
            job: None,
            holding,
            fed,
            seen,
            feeder: Some((going, feeder)),
            follower,
            sandbox,
        };
        rig.restart();
        rig.await_progress();
        rig
    }

    /// Kills the AM, if there is one, and starts a new run. The old one's containers live on.
    pub fn restart(&mut self) {
        self.job = None;
        let (name, servers) = (&self.name, self.proxy.bootstrap());
        self.job = Some(self.sandbox.start(&format!(
            "run tally --config-path job.properties --name {name} \
             --input kafka://{servers}/{name}-numbers --output kafka://{servers}/{name}-tallies"
        )));
    }

    pub fn master(&self) -> u32 {
        self.job.as_ref().unwrap().child.id()
    }

    /// The containers' processes, zombies among them.
    pub fn containers(&self) -> Vec<u32> {
        let files = std::fs::read_dir(self.sandbox.path("node")).unwrap().flatten();
        let pids = files.filter_map(|file| file.file_name().to_str()?.parse().ok());
        // A process that has ended has no working folder, and one that has taken over its id has another.
        let is_ours = |pid: &u32| {
            std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|folder| folder == self.sandbox.path(""))
        };
        let mut pids = Vec::from_iter(pids.filter(is_ours));
        pids.sort_unstable();
        pids
    }

    #[track_caller]
    fn await_count(&mut self, count: u64) {
        until("the output is complete", || {
            assert!(!self.job.as_mut().unwrap().has_ended(), "the job has ended");
            assert_eq!(self.follower.try_wait().unwrap(), None, "kcat has stopped reading");
            self.seen.load(Relaxed) >= count
        });
    }

    /// Waits until the output has as many records as have been fed by now.
    #[track_caller]
    pub fn await_progress(&mut self) {
        // kcat keeps the end of its input until more follows.
        let kept_back = if self.holding.load(Relaxed) { 400 } else { 0 };
        self.await_count(good(self.fed.load(Relaxed)).saturating_sub(kept_back).max(1));
    }

    /// Ends the input and then the job, and judges what it wrote. Gives the number of records.
    pub fn finish(mut self) -> Result<u64, String> {
        let (going, feeder) = self.feeder.take().unwrap();
        drop(going);
        feeder.join().unwrap();
        let fed = self.fed.load(Relaxed);
        self.await_count(good(fed));
        self.sandbox.await_healthy(&self.name);
        self.job.as_mut().unwrap().interrupt();
        until("all zombies have ended", || self.containers().is_empty());
        let read = |topic: String, format| {
            self.brokers.read(&topic, format).iter().map(|line| line.replace('|', " ")).collect()
        };
        let written = Written {
            tallies: read(format!("{}-tallies", self.name), "%k|%s"),
            dead_letters: read(format!("grete.{}.1.dead-letters", self.name), "%s"),
            totals: read(format!("grete.{}.1.changelog.totals", self.name), "%k|%s"),
        };
        written.check(fed).map(|()| fed)
    }
}

impl Drop for Rig<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            let status = self.sandbox.output(&format!("status {}", self.name), "");
            eprintln!("{}{:?} fed, {:?} seen", String::from_utf8_lossy(&status.stdout), self.fed, self.seen);
        }
        self.job = None;
        self.containers().into_iter().for_each(|pid| signal(pid, Signal::SIGKILL));
        let _ = (self.follower.kill(), self.follower.wait());
        if thread::panicking() {
            let log = std::fs::read_to_string(self.sandbox.path("node/log")).unwrap_or_default();
            eprintln!("the containers said: {}", &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]);
        }
    }
}
