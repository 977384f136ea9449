//! Writes metrics to a stream in the shape of Samza's snapshots: one message for the AM, each container and each task.

use std::collections::BTreeMap;

use grete_connector::system::{Purpose, StreamSpec, async_trait};
use grete_control::messages::TaskReport;
use grete_control::reporter::{Report, Reporter, ReporterProvider};
use grete_control::{ContainerStatus, Load, Role, Status};
use grete_core::batch::{OutBatch, RawRecord, partition_for};
use grete_core::metrics::{CustomMetric, Latencies};
use grete_core::{Config, Error, Result, Split, inventory, now_ms, setting};
use regex_lite::Regex;
use serde_json::{Value, json};

setting! {
    STREAM: String = ["metrics.reporter.*.stream"];
    BLACKLIST: String = ["metrics.reporter.*.blacklist"];
}

inventory::submit!(ReporterProvider {
    classes: &["snapshot", "metrics.reporter.MetricsSnapshotReporterFactory"],
    open
});

/// Each metric's group, without `org.apache.samza.`, its name and its value.
type Metrics = Vec<(&'static str, String, Value)>;

struct Snapshots {
    system: String,
    stream: String,
    blacklist: Option<Regex>,
}

fn open(name: &str, config: &Config) -> Result<Box<dyn Reporter>> {
    let setting = STREAM.of(name);
    let target = config.get(&setting)?;
    let (system, stream) = target.trim().split_once('.').ok_or_else(|| {
        Error::config(format!("{} is {target:?}, which names no system", setting.key())).remedy("write SYSTEM.STREAM")
    })?;
    let blacklist =
        config.optional(&BLACKLIST.of(name))?.map(|pattern| Regex::new(&format!("^(?:{})$", pattern.trim())));
    let blacklist = blacklist.transpose().map_err(|cause| Error::config(cause).context(BLACKLIST.of(name).key()))?;
    Ok(Box::new(Snapshots { system: system.into(), stream: stream.into(), blacklist }))
}

#[async_trait(?Send)]
impl Reporter for Snapshots {
    async fn report(&mut self, Report { plan, run, status, systems }: Report<'_>) -> Result<()> {
        let sink = systems.sink(&self.system)?;
        let target = sink.target(&self.stream).await?;
        if target.is_none() {
            sink.create(&[StreamSpec { name: self.stream.clone(), partitions: 1, purpose: Purpose::Data }]).await?;
        }
        let partitions = target.and_then(|target| target.partitions).unwrap_or(1);
        let (mut writer, time, own_host) = (sink.writer().await?, now_ms(), crate::liveness::host_name());
        let mut send = async |container: &str, id: &str, host: &str, source: &str, metrics| {
            let header = json!({
                "job-name": plan.job.name, "job-id": plan.job.id, "samza-epoch-id": run,
                "container-name": container, "exec-env-container-id": id, "host": host, "source": source,
                "version": "0.0.1", "samza-version": concat!("grete-", env!("CARGO_PKG_VERSION")),
                "time": time, "reset-time": time - status.uptime.as_millis() as i64,
            });
            let value = serde_json::to_vec(&json!({ "header": header, "metrics": self.grouped(metrics) }))?;
            let batch = OutBatch::of(&RawRecord { timestamp: time, value: Some(&value), ..RawRecord::default() });
            writer.write(&Split::new(self.stream.as_str(), partition_for(host.as_bytes(), partitions)), batch).await
        };
        send("ApplicationMaster", run, &own_host, "ApplicationMaster", of_master(status)).await?;
        for container in status.containers.iter().filter(|container| container.role != Role::Standby) {
            let (name, id, host) =
                (format!("samza-container-{}", container.seat), &container.allocation.0, &container.host);
            send(&name, id, host, &name, of_container(container)).await?;
            for task in container.workers.iter().flat_map(|worker| worker.active_tasks()) {
                send(&name, id, host, &format!("TaskName-{}", task.id), of_task(task)).await?;
            }
        }
        writer.commit().await
    }
}

impl Snapshots {
    fn grouped(&self, metrics: Metrics) -> BTreeMap<String, BTreeMap<String, Value>> {
        let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (group, name, value) in metrics {
            let (group, name) = (format!("org.apache.samza.{group}"), name.to_lowercase());
            if !self.blacklist.as_ref().is_some_and(|blacklist| blacklist.is_match(&format!("{group}.{name}"))) {
                groups.entry(group).or_default().insert(name, value);
            }
        }
        groups
    }
}

fn in_group(group: &'static str, metrics: Value) -> Metrics {
    let Value::Object(metrics) = metrics else { return Vec::new() };
    metrics.into_iter().map(|(name, value)| (group, name, value)).collect()
}

fn mean_nanos(latencies: &Latencies) -> f64 {
    latencies.mean().as_nanos() as f64
}

fn of_master(status: &Status) -> Metrics {
    let running = status.containers.iter().filter(|container| container.role == Role::Active).count();
    let metrics = json!({
        "running-containers": running,
        "needed-containers": (status.wanted_containers as usize).saturating_sub(running),
        "failed-containers": status.failures,
        "job-healthy": u8::from(status.is_healthy()),
    });
    ["job.yarn.SamzaAppMasterMetrics", "metrics.ContainerProcessManagerMetrics"]
        .map(|group| in_group(group, metrics.clone()))
        .concat()
}

fn of_container(container: &ContainerStatus) -> Metrics {
    let load = Load::of(&container.workers);
    let own = json!({
        "process-envelopes": load.records_in, "process-calls": load.records_in, "send-calls": load.records_out,
        "commit-calls": load.commits, "event-loop-utilization": load.busy,
        "process-ns": mean_nanos(&load.process_latency), "commit-ns": mean_nanos(&load.commit_latency),
        "physical-memory-mb": container.usage.map(|usage| usage.memory_bytes as f64 / f64::from(1 << 20)),
    });
    let mut metrics = in_group("container.SamzaContainerMetrics", own);
    for input in container.workers.iter().flat_map(|worker| worker.active_tasks()).flat_map(|task| &task.inputs) {
        let name =
            format!("{}-{}-{}-messages-behind-high-watermark", input.stream.system, input.stream.name, input.partition);
        metrics.extend(input.lag.map(|lag| ("system.kafka.KafkaSystemConsumerMetrics", name, lag.into())));
    }
    let value = |metric| match metric {
        CustomMetric::Counter(count) => json!(count),
        CustomMetric::Gauge(level) => json!(level),
        CustomMetric::Histogram(latencies) => json!(mean_nanos(&latencies)),
    };
    metrics.extend(load.custom.into_iter().map(|(name, metric)| ("job.CustomMetrics", name, value(metric))));
    metrics
}

fn of_task(task: &TaskReport) -> Metrics {
    const GROUP: &str = "container.TaskInstanceMetrics";
    // Samza's offset is the last one that was processed, as text.
    let offsets = task.inputs.iter().map(|input| {
        let name = format!("{}-{}-{}-offset", input.stream.system, input.stream.name, input.partition);
        (GROUP, name, (input.offset - 1).to_string().into())
    });
    offsets.chain(in_group(GROUP, json!({ "process-calls": task.records_in }))).collect()
}
