//! The page's sections that list things.

use std::cmp::Reverse;
use std::time::Duration;

use grete_control::{PartitionStatus, StageStatus, Status, Usage};
use grete_core::{Config, StreamName};
use indicatif::{HumanBytes, HumanDuration};
use jiff::Timestamp;
use maud::{Markup, html};

use super::charts::{bars, clock, count};
use super::sample::{INTERVAL, Sample};

const MOST_ROWS: usize = 100;
const MOST_STREAMS: usize = 20;
const LATEST: usize = 15;
const LONGEST_VALUE: usize = 300;

/// A repartition stream goes by its id, since its name is long and says no more.
fn label<'a>(status: &'a Status, name: &'a StreamName) -> &'a str {
    let own = status.model.streams.iter().find(|(_, it)| it.name == *name && it.is_repartition());
    own.map_or(&name.name, |(id, _)| id)
}

fn when(Sample { status, taken, .. }: &Sample, at: Duration) -> Markup {
    let ago = status.uptime.saturating_sub(at);
    html! { time { (clock(taken.saturating_sub(ago).unwrap_or(*taken))) } ", " (format!("{:#} ago", HumanDuration(ago))) }
}

pub fn partitions(Sample { status, stages, .. }: &Sample) -> Markup {
    let mut streams = StageStatus::streams(stages);
    // Streams with little lag keep their order.
    streams.sort_by_key(|partitions| Reverse(partitions.iter().filter_map(|it| it.lag).sum::<u64>().max(999)));
    let column = |what: &str, partitions: &[PartitionStatus], value: fn(&PartitionStatus) -> Option<f64>| {
        let values = Vec::from_iter(partitions.iter().map(value));
        let known = Vec::from_iter(partitions.iter().filter_map(|it| Some((value(it)?, it.partition))));
        let top = known.iter().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(top, _)| *top > 0.0);
        let mean = known.iter().map(|(value, _)| value).sum::<f64>() / known.len() as f64;
        html! {
            div {
                (bars(what, &values))
                p.axis {
                    (what) ": "
                    @if let Some((top, partition)) = top {
                        "at most " (count(*top)) ", in partition " (partition) (format!(", {:.1}× the mean", top / mean))
                    } @else if known.is_empty() { "unknown" } @else { "none" }
                    @if (1..values.len()).contains(&known.len()) { "; unknown in " (values.len() - known.len()) }
                }
            }
        }
    };
    html! {
        section.card {
            h2 { "Partitions" }
            @for partitions in streams.iter().take(MOST_STREAMS) {
                .stream {
                    div { b.any { (label(status, &partitions[0].stream)) } p.axis { (partitions.len()) " partitions" } }
                    (column("lag", partitions, |it| Some(it.lag? as f64)))
                    (column("records/s", partitions, |it| Some(it.rate)))
                }
            }
            @if streams.len() > MOST_STREAMS { p.axis { "and " (streams.len() - MOST_STREAMS) " streams with less lag" } }
        }
    }
}

/// Each stage's watermark, and below it the times of its partitions, oldest first.
pub fn event_time(Sample { status, stages, .. }: &Sample) -> Markup {
    let time = |ms: Option<i64>| match ms {
        Some(i64::MAX) => "ended".into(),
        Some(ms) => Timestamp::from_millisecond(ms).map_or(ms.to_string(), clock),
        None => "none yet".into(),
    };
    let rows = |stage: &StageStatus| {
        let mut timed = Vec::from_iter(stage.partitions.iter().filter(|it| it.is_timed()));
        timed.sort_by_key(|it| (!it.holds_time, it.time));
        html! {
            tr { td.any { b { (stage.name) } } td.any { b { (time(stage.watermark)) } } td.any.dim { "watermark" } }
            @for it in timed.iter().take(MOST_ROWS) {
                tr.wait[it.holds_time] {
                    td.any { (label(status, &it.stream)) ", partition " (it.partition) }
                    td.any { (time(it.time)) }
                    td.any {
                        @if it.holds_time { b { "holds the rest" } " " }
                        @if let Some(silence) = it.silence.filter(|silence| silence.is_idle || silence.duration > INTERVAL) {
                            @if silence.is_idle { "idle" } @else { "silent" } (format!(" for {:#}", HumanDuration(silence.duration)))
                        }
                    }
                }
            }
            (more(timed.len(), "grete status --json"))
        }
    };
    let has_time = |stage: &&StageStatus| stage.watermark.is_some() || stage.partitions.iter().any(|it| it.is_timed());
    html! {
        @if stages.iter().any(|stage| has_time(&stage)) {
            section.card {
                h2 { "Event time" }
                .scroll.tall { table { @for stage in stages.iter().filter(has_time) { (rows(stage)) } } }
            }
        }
    }
}

fn more(rows: usize, command: &str) -> Markup {
    html! { @if rows > MOST_ROWS { tr { td.dim colspan="7" { "and " (rows - MOST_ROWS) " more in " code { (command) } } } } }
}

pub fn stores(stages: &[StageStatus]) -> Markup {
    let stateful = Vec::from_iter(stages.iter().filter(|stage| !stage.store_bytes.is_empty()));
    html! {
        @if !stateful.is_empty() {
            section.card {
                h2 { "State" }
                table {
                    @for stage in stateful {
                        tr {
                            td.any { (stage.name) }
                            td.any { @for (store, bytes) in &stage.store_bytes { span.item { (store) " " b { (HumanBytes(*bytes)) } } " " } }
                        }
                    }
                }
            }
        }
    }
}

pub fn containers(sample @ Sample { status, .. }: &Sample) -> Markup {
    let common = |seat: u32, host: &str, usage: Option<Usage>, tasks: usize, logs: &Option<String>| {
        html! {
            td { (seat) } td { (host) } td { (tasks) }
            td { (usage.map_or("–".into(), |usage| HumanBytes(usage.memory_bytes).to_string())) }
            td { (usage.map_or("–".into(), |usage| format!("{:.0}%", 100.0 * usage.cores))) }
            td { @if let Some(logs) = logs { a href=(logs) { "logs" } } }
        }
    };
    html! {
        section.card {
            h2 { "Containers" }
            #containers .scroll {
                table {
                    tr { @for title in ["#", "Host", "Tasks", "Memory", "CPU", "", "State"] { th { (title) } } }
                    @for it in status.containers.iter().take(MOST_ROWS) {
                        tr title=(it.allocation) {
                            (common(it.seat, &it.host, it.usage, it.workers.iter().flat_map(|worker| worker.active_tasks()).count(), &it.logs))
                            td.words {
                                (it.role)
                                @if let Some(holdup) = it.workers.iter().find_map(|worker| worker.trouble.as_ref()) { ": " (holdup.error.public().message()) }
                            }
                        }
                    }
                    (more(status.containers.len(), "grete status"))
                    @for it in status.departures.iter().rev().take(LATEST) {
                        tr.dim title=(it.allocation) {
                            (common(it.seat, &it.host, it.usage, it.tasks, &it.logs))
                            td.words {
                                "ended " (when(sample, it.at)) ": "
                                @if let Some(cause) = &it.cause { (cause.public().message()) } @else { "it was told to stop" }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub fn timeline(sample: &Sample) -> Markup {
    html! {
        section.card {
            h2 { "Timeline" }
            @for it in sample.status.timeline.iter().rev().take(LATEST) {
                p.happening { span.dim { (when(sample, it.at)) } span.any { (it.text) } }
            }
        }
    }
}

pub fn config(config: &Config) -> Markup {
    html! {
        details.card {
            summary { h2 { "Config" } }
            table {
                tr { th { "Key" } th { "Value" } th { "From" } }
                @for setting in config.effective() {
                    tr.dim[setting.origin == "default"] {
                        td.any { (setting.key) }
                        td.any {
                            (String::from_iter(setting.value.chars().take(LONGEST_VALUE)))
                            @if setting.value.chars().count() > LONGEST_VALUE { "…" }
                        }
                        td.any { (setting.origin) }
                    }
                }
            }
        }
    }
}
