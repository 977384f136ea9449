use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::Local;
use crate::support::hadoop::fetch;
use crate::support::kafka::output;
use crate::support::sandbox::{Running, Sandbox, free_address, signal, until};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/alerts.yml");
const RUNBOOK: &str = include_str!("../../../docs/operations.md");

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_scrapes_the_metrics_and_fires_the_alerts_and_the_runbook_lists_them() {
    let job = Local::start("obey", 2, "job.factory.class=process\njob.container.count=2\nstreams.orders.on.error=skip");
    job.send(&"add unmentionable\n".repeat(50));
    // The counts of a container that has gone stay in the total.
    job.await_status(|status| status["total"]["records_in"] == 50);
    job.sandbox.run("scale seen 1");
    job.await_status(|status| status["containers"].as_array().unwrap().len() == 1);

    let (address, target) = (free_address(), job.address());
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [RULES],
        "scrape_configs": [{"job_name": "grete", "static_configs": [{"targets": [target]}]}],
    });
    job.sandbox.write("prometheus.yml", config.to_string());
    let mut prometheus = Command::new("prometheus");
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address", &address]);
    prometheus.current_dir(job.sandbox.path(""));
    let prometheus = Running::new(prometheus);
    until("Prometheus is ready", || prometheus.said().contains("ready to receive"));
    for (query, expected) in [("grete_records_in_total", "50"), ("grete_healthy", "1"), ("sum(grete_containers)", "1")]
    {
        until(query, || {
            let answer: Value =
                serde_json::from_str(&fetch(&format!("http://{address}/api/v1/query?query={query}"))).unwrap();
            answer["data"]["result"][0]["value"][1] == expected
        });
    }

    let firing = || {
        let answer: Value = serde_json::from_str(&fetch(&format!("http://{address}/api/v1/alerts"))).unwrap();
        let alerts = answer["data"]["alerts"].as_array().unwrap().iter().filter(|alert| alert["state"] == "firing");
        let mut summaries = Vec::from_iter(alerts.map(|it| it["annotations"]["summary"].as_str().unwrap().to_owned()));
        summaries.sort();
        summaries
    };
    assert_eq!(firing(), [""; 0]);
    signal(job.container(), Signal::SIGKILL);
    job.send("fail unmentionable");
    until("both alerts fire", || firing() == ["seen_1 has lost a container", "seen_1 is skipping bad records"]);

    let text = fetch(&format!("{}metrics", job.url));
    output(Command::new("promtool").args(["check", "metrics"]), text.as_bytes());
    output(Command::new("promtool").args(["check", "rules", RULES]), b"");
    assert!(!(fetch(&job.url) + &text).contains("unmentionable"));
    for name in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(RUNBOOK.contains(&format!("`{name}`")), "{name}");
    }
}

/// Most rules wait for minutes, so `promtool` runs them on a clock of its own.
#[test]
#[ignore = "needs Prometheus"]
fn each_diagnosis_in_the_runbook_fires_one_alert() {
    let (_, table) = RUNBOOK.split_once("| `diagnosis` | Cause | Cure |\n|---|---|---|\n").unwrap();
    let diagnoses = table.lines().map_while(|row| row.strip_prefix("| `")?.split('`').next());
    // No AM is left to tell of these, so GreteJobGone does.
    let troubles = diagnoses.filter(|it| !["failed", "am-unreachable"].contains(it));
    let troubles = troubles.map(|it| (format!(r#"grete_trouble{{grete_job="j",diagnosis="{it}"}}"#), "1x20"));
    let others =
        [("healthy", "1 stale"), ("records_late_total", "0x8 1x12"), ("records_dead_lettered_total", "0x8 1x12")];
    let others = others.map(|(name, values)| (format!(r#"grete_{name}{{grete_job="j"}}"#), values));
    let tests = Vec::from_iter(troubles.chain(others).map(|(series, values)| {
        let firing = r#"count(ALERTS{alertstate="firing",grete_job="j"})"#;
        json!({
            "name": series,
            "interval": "1m",
            "input_series": [{"series": series, "values": values}],
            "promql_expr_test": [{"expr": firing, "eval_time": "12m", "exp_samples": [{"labels": "{}", "value": 1}]}],
        })
    }));
    assert!(tests.len() > 15);
    let promtool = Sandbox::new("promtool");
    promtool.write("tests.yml", json!({"rule_files": [RULES], "tests": tests}).to_string());
    promtool.run("test rules tests.yml");
}

#[test]
fn reporters_write_samzas_snapshots_and_log_lines() {
    let properties = "metrics.reporters=snapshot,log,jmx
        metrics.reporter.snapshot.class=org.apache.samza.metrics.reporter.MetricsSnapshotReporterFactory
        metrics.reporter.snapshot.stream=embedded.metrics
        metrics.reporter.snapshot.blacklist=.*send-calls
        metrics.reporter.snapshot.interval=1
        metrics.reporter.jmx.class=org.apache.samza.metrics.reporter.JmxReporterFactory
        metrics.reporter.log.interval=1
        task.log.level=warn,metrics=info";
    let job = Local::start("obey", 1, properties);
    job.send("add a\nadd b\nadd c");
    until("the log has them", || job.process.said().contains("records_in=3"));
    let find = |source: &str, group: &str, name: &str, value: Value| {
        until(name, || {
            let lines = String::from_utf8(job.sandbox.output("consume embedded:metrics", "").stdout).unwrap();
            assert!(!lines.contains("send-calls"));
            lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).any(|it| {
                (&it["header"]["job-name"], &it["header"]["source"]) == (&"seen".into(), &source.into())
                    && it["metrics"][format!("org.apache.samza.{group}")][name] == value
            })
        });
    };
    find("samza-container-0", "container.SamzaContainerMetrics", "process-envelopes", 3.into());
    find("TaskName-orders/0", "container.TaskInstanceMetrics", "embedded-in-0-offset", "2".into());
    find("ApplicationMaster", "job.yarn.SamzaAppMasterMetrics", "job-healthy", 1.into());
    let line = "plan obey --input embedded:in --config metrics.reporters=graphite";
    job.sandbox.fails(line, 2, &["no metrics reporter graphite", "log, none, snapshot"]);
}
