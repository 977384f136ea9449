//! The launch chain, from `bin/run-job.sh` to a container's callback.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use grete_core::Split;
use nix::sys::signal::Signal;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::job::{Job, containers};
use crate::support::hadoop::{self, grid, package};
use crate::support::kafka::{Brokers, output, unique};
use crate::support::sandbox::{GRETE, Running, Sandbox, example, program, signal, until};
use crate::support::streams::{self, PATIENCE, kafka_log, seed};

const COLUMNS: &str = "year,month,day,dep_time,sched_dep_time,dep_delay,arr_time,sched_arr_time,arr_delay,carrier,\
    flight,tailnum,origin,dest,air_time,distance,hour,minute,time_hour\n";

/// The rows of the flights data set in `FLIGHTS_DIR`, or others like them, and what `by-carrier` must make of them.
fn flights() -> (Vec<String>, Vec<String>) {
    if let Ok(folder) = std::env::var("FLIGHTS_DIR") {
        let [rows, answer] = ["flights.csv.gz", "expected/by-carrier.csv"]
            .map(|file| output(Command::new("zcat").args(["-f", file]).current_dir(&folder), b""));
        return (rows.split_inclusive('\n').skip(1).map(Into::into).collect(), sorted(answer.lines().skip(1)));
    }
    let mut rng = SmallRng::seed_from_u64(seed());
    let mut sums = BTreeMap::<String, (u32, u32, i64)>::new();
    let row = |_| {
        let (carrier, delay) = (format!("C{}", rng.random_range(0..16)), rng.random_range(-20..200));
        let (cancelled, sum) = (rng.random_bool(0.03), sums.entry(carrier.clone()).or_default());
        *sum = (sum.0 + 1, sum.1 + u32::from(cancelled), sum.2 + if cancelled { 0 } else { delay });
        let delay = if cancelled { "NA".into() } else { delay.to_string() };
        format!(
            "2013,1,1,517,515,{delay},830,819,11,{carrier},1545,N14228,EWR,IAH,227,1400,5,15,2013-01-01T10:00:00Z\n"
        )
    };
    let rows = (0..20_000).map(row).collect();
    (
        rows,
        sorted(
            sums.iter().map(|(carrier, (all, cancelled, minutes))| format!("{carrier},{all},{cancelled},{minutes}")),
        ),
    )
}

fn sorted(lines: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    let mut lines: Vec<String> = lines.into_iter().map(Into::into).collect();
    lines.sort();
    lines
}

#[test]
fn flights_add_up_on_threads_and_on_processes() {
    let ((rows, expected), sandbox) = (flights(), Sandbox::new(example("flights")));
    sandbox.write("flights.csv", format!("{COLUMNS}{}", rows.concat()));
    for factory in ["job.local.LocalJobFactory", "org.apache.samza.job.local.ProcessJobFactory"] {
        let line = format!("run by-carrier --input flights.csv --containers 2 --config job.factory.class={factory}");
        assert_eq!(sorted(sandbox.run(&line).lines()), expected);
    }
}

#[test]
fn the_package_of_grete_itself_counts_words_wherever_it_is_unpacked() {
    let sandbox = Sandbox::new(GRETE);
    sandbox.run("package --self --output grete.tar.gz");
    sandbox.write("some where/text", "to be or not to be");
    let folder = sandbox.path("some where");
    output(Command::new("tar").args(["xzf", "../grete.tar.gz"]).current_dir(&folder), b"");
    let mut run = Command::new(folder.join("bin/run-class.sh"));
    run.args(["run", "word-count", "--input", "some where/text"]).current_dir(sandbox.path(""));
    let counts = output(run.env("XDG_STATE_HOME", sandbox.path("state")), b"");
    assert_eq!(sorted(counts.lines()), ["be\t2", "not\t1", "or\t1", "to\t2"]);
}

/// Runs `by-carrier` through `bin/run-job.sh`. An open transaction holds half of the input back until a container
/// has been killed.
fn add_up_flights_on_yarn(package_url: &str) {
    let ((rows, expected), brokers, name) = (flights(), Brokers::shared(), unique("flights"));
    let (input, out) = (format!("{name}-in"), format!("{name}-out"));
    let sandbox = hadoop::client("bash");
    output(Command::new("tar").arg("xzf").arg(package("flights")).current_dir(sandbox.path("")), b"");
    let grete = |line: &str| sandbox.run(&format!("bin/run-class.sh {line}"));
    let hold = |held: bool| {
        streams::run(async {
            let mut writer = kafka_log(&brokers.bootstrap(), &[]).take(&name, 2 * PATIENCE).await?;
            for partition in (0..4).filter(|_| held) {
                streams::write_texts(&mut *writer, &Split::new(input.as_str(), partition), ["aborted"]).await?;
            }
            writer.flush().await
        });
    };
    let produce = |rows: &[String]| {
        brokers.kcat(&format!("-P -t {input} -X sticky.partitioning.linger.ms=0"), rows.concat().as_bytes())
    };
    grete(&format!("produce kafka://{}/{input} --partitions 4", brokers.bootstrap()));
    produce(&rows[..rows.len() / 2]);
    hold(true);
    produce(&rows[rows.len() / 2..]);

    let properties = [
        "job.factory.class=org.apache.samza.job.yarn.YarnJobFactory".to_owned(),
        format!("job.name={name}\njob.id=7\napp.class=by-carrier\nyarn.container.count=2"),
        format!("yarn.package.path={package_url}\njob.default.system=kafka"),
        "systems.kafka.samza.factory=org.apache.samza.system.kafka.KafkaSystemFactory".to_owned(),
        format!("systems.kafka.producer.bootstrap.servers={}", brokers.bootstrap()),
        format!("streams.flights.samza.physical.name={input}\nstreams.carriers.samza.physical.name={out}"),
    ];
    sandbox.write("job.properties", properties.join("\n"));
    let factory = "--config-factory=org.apache.samza.config.factories.PropertiesConfigFactory";
    let path = sandbox.path("job.properties");
    let line = format!("bin/run-job.sh {factory} --config-path=file://{} --bounded --follow", path.display());
    let mut client = Running::new(sandbox.command(&line));
    let mut status = Value::Null;
    until("both containers have committed input", || {
        assert!(!client.has_ended());
        let said = sandbox.output(&format!("bin/run-class.sh status {name} --json"), "").stdout;
        status = serde_json::from_slice(&said).unwrap_or_default();
        let has_committed = |it: &Value| it["commits"].as_u64() > Some(0) && it["records_in"].as_u64() > Some(0);
        status["containers"].as_array().is_some_and(|all| all.len() == 2 && all.iter().all(has_committed))
    });
    assert!(status["total"]["process_seconds"]["p99"].as_f64() > Some(0.0), "{status}");
    assert!(grid("yarn application -list").contains(&format!("{name}_7")));

    let run = status["run"].as_str().unwrap();
    signal(hadoop::pid(run, &containers(&status)[0].id), Signal::SIGKILL);
    hold(false);
    assert!(client.wait().success());
    assert_eq!(sorted(brokers.read(&out, "%s")), expected);
    assert!(grete(&format!("status {name}")).contains("succeeded"));
    assert!(grete(&format!("logs {name} --container am")).contains("killed by SIGKILL"));
    assert_eq!(hadoop::rest(&format!("apps/{run}"))["app"]["finalStatus"], "SUCCEEDED");
}

#[test]
#[ignore = "needs YARN and Kafka"]
fn flights_add_up_from_an_http_package_although_a_container_is_killed() {
    add_up_flights_on_yarn(&format!("{}/flights.tar.gz", hadoop::serve(package("flights").with_file_name(""))));
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn flights_add_up_from_an_hdfs_package_although_a_container_is_killed() {
    let url = format!("hdfs://127.0.0.1:8020/{}.tar.gz", unique("flights"));
    grid(&format!("hdfs dfs -put {} {url}", package("flights").display()));
    add_up_flights_on_yarn(&url);
}

const AWKWARD: &str = "\"q\" 'q' $(echo no) ${HOME} `echo no` {{x}} }} <LOG_DIR> \\ \n 流处理";

impl Job {
    /// What the job `probe` answers.
    pub fn probe(&self, order: &str) -> Value {
        let before = self.outputs(0, "%o").len();
        self.send(order);
        serde_json::from_str(&self.outputs(before + 1, "%s")[before]).unwrap()
    }

    fn awkward_config(&self, more: &str) {
        let escaped = AWKWARD.replace('\\', "\\\\").replace('\n', "\\n");
        self.sandbox
            .write("job.properties", format!("odd={escaped}\nyarn.am.opts={escaped}\ntask.opts={escaped}\n{more}"));
    }
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn the_am_and_its_containers_are_launched_as_samzas_are() {
    let mut job = Job::new("probe", 1);
    job.sandbox.write("words.txt", "from the client");
    job.awkward_config(
        "yarn.resources.words.path=words.txt\nyarn.resources.words.local.name=here.txt\nyarn.queue=default",
    );
    job.submit(&format!(
        "--config-path job.properties --config yarn.package.path=file://{}",
        package("trials").display()
    ));
    assert_eq!(job.probe("config odd"), AWKWARD);
    assert_eq!(job.probe("variable JAVA_OPTS"), AWKWARD);
    assert_eq!(job.probe("file here.txt"), "from the client");

    let master = job.master_pid();
    let environment = fs::read_to_string(format!("/proc/{master}/environ")).unwrap();
    let environment: BTreeMap<_, _> = environment.split('\0').filter_map(|pair| pair.split_once('=')).collect();
    assert_eq!(serde_json::from_str::<Value>(environment["SAMZA_CONFIG"]).unwrap()["odd"], AWKWARD);
    assert_eq!([environment["SAMZA_CONTAINER_NAME"], environment["JAVA_OPTS"]], ["application-master", AWKWARD]);
    for (pid, script) in [(master, "run-am.sh"), (job.pid(&containers(&job.status())[0]), "run-container.sh")] {
        let logs = fs::read_link(format!("/proc/{pid}/cwd/logs")).unwrap();
        let command = format!(
            "export SAMZA_LOG_DIR={0} && ln -sfn {0} logs && exec ./__package/bin/{script} 1>logs/stdout 2>logs/stderr",
            logs.display()
        );
        assert!(fs::read_to_string(logs.join("launch_container.sh")).unwrap().contains(&command));
        assert!(logs.join("stdout").is_file() && logs.join("stderr").is_file());
    }

    assert_eq!(hadoop::unfinished(&format!("{}_1", job.name))[0]["id"], json!(job.run));
    assert!(job.grete("list").contains(&job.run));
    job.sandbox.fails(&job.submission(""), 1, &["already running", &job.run, "--replace"]);
    job.grete("kill @");
    assert_eq!(job.status()["state"], "killed");
    assert!(!job.grete("list").contains(&job.run) && job.grete("list --all").contains(&job.run));
}

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_config_of_500_kb_arrives_unchanged() {
    let mut job = Job::new("probe", 1);
    let large = "{\"$(流)\"} ".repeat(50_000);
    job.awkward_config(&format!("large={large}"));
    job.submit("--config-path job.properties");
    assert!(job.probe("config large") == large);
    assert_eq!(job.probe("config odd"), AWKWARD);
    job.grete("stop @");
    assert_eq!(job.status()["state"], "stopped");
}

#[test]
#[ignore = "needs YARN"]
fn another_framework_runs_a_shell_command_on_the_hadoop_crate_alone() {
    let sandbox = hadoop::client(program("distributed-shell"));
    let run = |command: &str| sandbox.command("2").arg(command).output().unwrap();
    assert!(
        run(&format!(r#"echo "{{{{it's}}}}  $SHELL_INDEX" >>{}"#, sandbox.path("said").display())).status.success()
    );
    assert_eq!(sorted(fs::read_to_string(sandbox.path("said")).unwrap().lines()), ["{{it's}}  0", "{{it's}}  1"]);
    let failed = run("exit $SHELL_INDEX");
    assert!(String::from_utf8_lossy(&failed.stderr).contains("1 of 2 commands failed"));
    // Grete's commands touch no other framework's applications.
    let (id, grete) = (String::from_utf8(failed.stdout).unwrap(), hadoop::client(GRETE));
    assert!(!grete.run("list --all").contains(id.trim()));
    grete.fails(&format!("kill {id}"), 1, &["not found"]);
}
