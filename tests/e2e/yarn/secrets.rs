//! Secrets reach the job's code, and nothing else.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::job::Job;
use crate::support::hadoop::{self, fetch, grid};

const PLANTED: &str = "plantedxyzzy";
const SECRET_KEYS: [&str; 9] = [
    "sensitive.anything",
    "db.password",
    "api.token",
    "schema.registry.basic.auth.user.info",
    "systems.kafka.producer.ssl.key.password",
    "systems.kafka.producer.ssl.keystore.password",
    "systems.kafka.producer.ssl.truststore.password",
    "systems.kafka.producer.ssl.keystore.key",
    "systems.kafka.producer.sasl.jaas.config",
];

#[test]
#[ignore = "needs YARN, HDFS and Kafka"]
fn a_planted_secret_is_in_no_script_environment_log_page_error_or_topic() {
    let mut job = Job::new("probe", 1);
    job.sandbox.write("pin", format!("{PLANTED}\n"));
    let plain = SECRET_KEYS.map(|key| format!("{key}={PLANTED}\n")).concat();
    let hidden = format!("pin=${{file:pin}}\ndb.url=postgres://me:{PLANTED}@db\ntask.opts=-Dpassword={PLANTED}");
    let hidden = format!("{hidden}\nnotify=https://hooks.example.com/{PLANTED}");
    let kafka = format!("systems.kafka.producer.bootstrap.servers={}", job.brokers.bootstrap());
    job.sandbox.write("job.properties", format!("{plain}{hidden}\n{kafka}\ntask.log.level=debug"));
    job.submit("--config-path job.properties");
    assert_eq!([job.probe("length pin"), job.probe("length db.password")], ["12", "12"]);

    let (url, container) =
        (job.status()["url"].as_str().unwrap().to_owned(), job.pid(&job.await_containers(1, &[])[0]));
    let read = |path: String| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    let mut seen =
        vec![fetch(&url), fetch(&format!("{url}metrics")), job.grete("status @ --json"), job.grete("logs @")];
    seen.push(hadoop::rest(&format!("apps/{}", job.run)).to_string());
    seen.push(job.sandbox.run(&job.line("plan --config-path job.properties")));
    let bad_value =
        job.sandbox.output(&job.line("plan --config-path job.properties --config task.commit.ms=${file:pin}"), "");
    seen.push(String::from_utf8(bad_value.stderr).unwrap());
    for pid in [job.master_pid(), container] {
        seen.extend(["environ", "cmdline", "cwd/launch_container.sh"].map(|file| read(format!("/proc/{pid}/{file}"))));
        let logs = hadoop::files(&fs::read_link(format!("/proc/{pid}/cwd/logs")).unwrap());
        seen.extend(logs.iter().map(|file| read(file.display().to_string())));
    }
    seen.extend(
        ["coordinator", "checkpoint"]
            .map(|topic| job.brokers.read(&format!("grete.{}.1.{topic}", job.name), "%k%s").concat()),
    );
    let entry = job.sandbox.path(&format!(".state/grete/runs/{}", job.run));
    let run_secret = serde_json::from_slice::<serde_json::Value>(&fs::read(&entry).unwrap()).unwrap()["secret"].take();
    for text in seen {
        assert!(!text.contains(PLANTED) && !text.contains(run_secret.as_str().unwrap()), "{text}");
    }

    let has_masters_token = |pid| read(format!("/proc/{pid}/cwd/container_tokens")).contains("YARN_AM_RM_TOKEN");
    assert_eq!([job.master_pid(), container].map(has_masters_token), [true, false]);
    assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let staged = grid("hdfs dfs -ls -R .grete/runs .grete/packages");
    assert!(staged.contains(&job.run) && staged.lines().all(|line| &line[4..10] == "------"), "{staged}");
}
