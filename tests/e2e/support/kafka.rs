//! Real brokers, and the clients that judge us: Kafka's stock tools and librdkafka's `kcat`.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/grid/kafka-grid");
/// The script sets so many ports aside for each broker.
const PORTS_PER_BROKER: u16 = 10;

/// The port of the shared broker that `tests/run` starts. It must be running.
pub fn port() -> u16 {
    let port = std::env::var("KAFKA_PORT").map_or(9092, |port| port.parse().unwrap());
    assert!(TcpStream::connect(("127.0.0.1", port)).is_ok(), "no Kafka on port {port}: run tests/grid/kafka-grid up");
    port
}

/// A name that no other test uses, now or in a later run.
pub fn unique(name: &str) -> String {
    format!("{name}-{:08x}", rand::random::<u32>())
}

/// A cluster that `kafka-grid` runs.
pub struct Brokers {
    pub ports: Vec<u16>,
    /// Whether it is the test's own, and stops with it.
    own: bool,
}

impl Brokers {
    pub fn shared() -> Self {
        Self { ports: vec![port()], own: false }
    }

    /// Starts a cluster that the test may harm, with more of the script's variables.
    pub fn start(count: u16, variables: &[(&str, &str)]) -> Self {
        let block = count * PORTS_PER_BROKER;
        let is_free = |first: &u16| (*first..first + block).all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok());
        // Below the ports that the kernel hands out.
        let first = std::iter::repeat_with(|| rand::random_range(110..320) * 100).find(is_free).unwrap();
        let brokers = Self { ports: (first..first + block).step_by(PORTS_PER_BROKER.into()).collect(), own: true };
        output(brokers.script(&["up"]).env("KAFKA_BROKERS", count.to_string()).envs(variables.iter().copied()), b"");
        brokers
    }

    pub fn bootstrap(&self) -> String {
        self.ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
    }

    fn script(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(SCRIPT);
        command.args(arguments).env("KAFKA_PORT", self.ports[0].to_string());
        // A broker that lives for a minute never earns back the work of the optimising compiler.
        command.env("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1");
        command
    }

    /// Runs a command of `kafka-grid`, whose arguments have no spaces in them.
    pub fn grid(&self, line: &str) -> String {
        self.grid_with_input(line, b"")
    }

    pub fn grid_with_input(&self, line: &str, input: &[u8]) -> String {
        output(&mut self.script(&Vec::from_iter(line.split_whitespace())), input)
    }

    /// The process of a broker, counted from 1.
    pub fn pid(&self, broker: usize) -> u32 {
        self.grid(&format!("pid {broker}")).trim().parse().unwrap()
    }

    /// Creates a topic with a name of its own, by the stock tool.
    pub fn topic(&self, options: &str) -> String {
        let name = unique("topic");
        self.grid(&format!("topics --create --topic {name} {options}"));
        name
    }

    /// Waits until every replica is in sync, so that any one broker may die.
    pub fn await_replicas(&self) {
        let in_sync = |line: &str| {
            let lists = line.split_once("replicas:").and_then(|(_, lists)| lists.split_once(", isrs:"));
            lists.is_none_or(|(all, in_sync)| all.len() == in_sync.len())
        };
        let began = Instant::now();
        while let Some(line) = self.kcat("-L -m 30", b"").lines().find(|line| !in_sync(line)) {
            let is_in_time = began.elapsed() < Duration::from_secs(120);
            assert!(is_in_time, "the replicas do not catch up: {line}\n{}", self.grid("errors"));
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    pub fn kcat(&self, line: &str, input: &[u8]) -> String {
        output(Command::new("kcat").args(["-q", "-b", &self.bootstrap()]).args(line.split_whitespace()), input)
    }

    /// Every committed record as librdkafka reads it, a line each, in one of kcat's formats.
    pub fn read(&self, topic: &str, format: &str) -> Vec<String> {
        let options = "-X isolation.level=read_committed -X check.crcs=true -X fetch.wait.max.ms=10";
        let lines = self.kcat(&format!("-C -e -Z -t {topic} -f {format}\\n {options}"), b"");
        lines.lines().map(str::to_owned).collect()
    }
}

impl Drop for Brokers {
    fn drop(&mut self) {
        if self.own {
            let _ = self.script(&["down"]).status();
        }
    }
}

/// The stdout of a command that must succeed.
pub fn output(command: &mut Command, input: &[u8]) -> String {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
