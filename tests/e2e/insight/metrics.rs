use std::process::Command;

use serde_json::Value;

use super::Local;
use crate::support::hadoop::fetch;
use crate::support::kafka::output;
use crate::support::sandbox::{Running, free_address, until};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/alerts.yml");

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_accepts_and_scrapes_the_metrics_and_the_runbook_lists_them() {
    let job = Local::start("obey", 2, "job.factory.class=process\njob.container.count=2");
    job.send(&"add unmentionable\n".repeat(50));
    // The counts of a container that has gone stay in the total.
    job.await_status(|status| status["total"]["records_in"] == 50);
    job.sandbox.run("scale seen 1");
    job.await_status(|status| status["containers"].as_array().unwrap().len() == 1);

    let (address, target) = (free_address(), job.url.trim_start_matches("http://").trim_end_matches('/'));
    let scrape = format!("[{{job_name: grete, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}]");
    job.sandbox.write("prometheus.yml", format!("rule_files: ['{RULES}']\nscrape_configs: {scrape}"));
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

    let text = fetch(&format!("{}metrics", job.url));
    output(Command::new("promtool").args(["check", "metrics"]), text.as_bytes());
    output(Command::new("promtool").args(["check", "rules", RULES]), b"");
    assert!(!(fetch(&job.url) + &text).contains("unmentionable"));
    for name in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(include_str!("../../../docs/operations.md").contains(&format!("`{name}`")), "{name}");
    }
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
