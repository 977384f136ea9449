//! The whole job's metrics as Prometheus text. Labels name stages, streams, stores and seats, but no partition or key.

use std::fmt::Write;

use grete_control::{Role, StageStatus};
use grete_core::metrics::{CustomMetric, Latencies};

use super::sample::Sample;

type Labels = Vec<(&'static str, String)>;

struct Text {
    text: String,
    job: String,
}

impl Text {
    fn family(&mut self, kind: &str, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let mut series = series.into_iter().peekable();
        if series.peek().is_some() {
            let _ = writeln!(self.text, "# HELP grete_{name} {help}\n# TYPE grete_{name} {kind}");
        }
        for (labels, value) in series {
            // Prometheus keeps the label `job` for itself.
            let _ = write!(self.text, "grete_{name}{{grete_job=\"{}\"", self.job);
            for (label, text) in labels {
                let text = text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                let _ = write!(self.text, ",{label}=\"{text}\"");
            }
            let _ = writeln!(self.text, "}} {value}");
        }
    }

    fn gauges(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        self.family("gauge", name, help, series);
    }

    fn gauge(&mut self, name: &str, help: &str, value: f64) {
        self.gauges(name, help, [(vec![], value)]);
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.family("counter", name, help, [(vec![], value as f64)]);
    }
}

fn label(name: &'static str, value: impl ToString) -> Labels {
    vec![(name, value.to_string())]
}

fn quantiles(labels: Labels, latencies: &Latencies) -> impl Iterator<Item = (Labels, f64)> {
    [0.5, 0.9, 0.99, 1.0].into_iter().filter_map(move |quantile| {
        Some(([labels.clone(), label("quantile", quantile)].concat(), latencies.quantile(quantile)?.as_secs_f64()))
    })
}

pub fn render(Sample { subject, status, load, stages, .. }: &Sample) -> String {
    let mut out = Text { text: String::new(), job: subject.plan.job.to_string() };
    out.gauge("healthy", "1 if all tasks run where they belong and nothing is wrong.", status.is_healthy().into());
    let troubles = status.troubles().map(|trouble| (label("diagnosis", trouble.diagnosis), 1.0));
    out.gauges("trouble", "1 for each diagnosis, while it holds.", troubles);
    out.counter("records_in_total", "Records processed, by all stages.", load.records_in);
    out.counter("records_out_total", "Records sent to outputs and repartition streams.", load.records_out);
    out.counter("records_skipped_total", "Bad records that a policy skipped.", load.records_skipped);
    out.counter("records_dead_lettered_total", "Skipped records that were kept.", load.records_dead_lettered);
    out.counter("records_late_total", "Records that came too late for a window or a join.", load.records_late);
    out.counter("commits_total", "Commits made.", load.commits);
    out.counter("container_failures_total", "Containers that ended without being told to.", status.failures);
    out.family("summary", "process_seconds", "Time to process a record.", quantiles(vec![], &load.process_latency));
    out.family("summary", "commit_seconds", "Time that a commit takes.", quantiles(vec![], &load.commit_latency));
    out.gauge("busy_ratio", "Mean share of their time that workers are not waiting for input.", load.busy);

    let streams = StageStatus::streams(stages);
    // A stream has no series while the lag of any of its partitions is unknown.
    let lags = streams.iter().filter_map(|partitions| {
        let lags: Vec<u64> = partitions.iter().map(|partition| partition.lag).collect::<Option<_>>()?;
        Some((label("stream", &partitions.first()?.stream), lags))
    });
    let sums = lags.clone().map(|(labels, lags)| (labels, lags.iter().sum::<u64>() as f64));
    out.gauges("lag_records", "Offsets yet to be processed.", sums);
    let worst = lags.filter_map(|(labels, lags)| Some((labels, *lags.iter().max()? as f64)));
    out.gauges("partition_lag_max_records", "Lag of the partition that is furthest behind.", worst);

    let by_stage = stages.iter().map(|stage| (label("stage", &stage.name), stage));
    let busy = by_stage.clone().map(|(labels, stage)| (labels, stage.busy));
    out.gauges("stage_busy_ratio", "Greatest share of one worker's time that the stage's callbacks take.", busy);
    let watermarks = by_stage.filter_map(|(labels, stage)| Some((labels, stage.watermark? as f64 / 1000.0)));
    out.gauges("watermark_timestamp_seconds", "Event time that all the stage's tasks have reached.", watermarks);
    let stores =
        stages.iter().flat_map(|stage| &stage.store_bytes).map(|(name, bytes)| (label("store", name), *bytes as f64));
    out.gauges("store_bytes", "Memory and disk that the store takes.", stores);

    out.gauge("containers_wanted", "Containers that should run tasks.", status.wanted_containers.into());
    let with_role = |role| status.containers.iter().filter(move |container| container.role == role);
    let counts =
        [Role::Active, Role::Standby, Role::Leaving].map(|role| (label("role", role), with_role(role).count() as f64));
    out.gauges("containers", "Containers that there are.", counts);
    let usages =
        with_role(Role::Active).filter_map(|container| Some((label("container", container.seat), container.usage?)));
    let memory = usages.clone().map(|(labels, usage)| (labels, usage.memory_bytes as f64));
    out.gauges("container_memory_bytes", "Resident memory of an active container.", memory);
    let cpu = usages.map(|(labels, usage)| (labels, usage.cpu_seconds));
    out.family("counter", "container_cpu_seconds_total", "Processor time of an active container.", cpu);

    let (mut counters, mut gauges, mut durations) = (Vec::new(), Vec::new(), Vec::new());
    for (name, metric) in &load.custom {
        match metric {
            CustomMetric::Counter(count) => counters.push((label("name", name), *count as f64)),
            CustomMetric::Gauge(level) => gauges.push((label("name", name), *level)),
            CustomMetric::Histogram(latencies) => durations.extend(quantiles(label("name", name), latencies)),
        }
    }
    out.family("counter", "custom_total", "The job's own counters.", counters);
    out.gauges("custom_level", "The job's own gauges.", gauges);
    out.family("summary", "custom_seconds", "The job's own histograms.", durations);
    out.text
}
