//! The job's page. Anyone may read it, so it shows no secret and no error that could quote a record.

use std::time::Duration;

use grete_control::messages::InputReport;
use grete_control::{Diagnosis, StageStatus, State, Status, Usage};
use indicatif::{HumanBytes, HumanDuration};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts::{bars, count, lines, seconds};
use super::sample::{INTERVAL, Point, Sample};

const MOST_CONTAINERS: usize = 100;
const MOST_STREAMS: usize = 20;
const LATEST: usize = 15;
const LONGEST_VALUE: usize = 300;

/// Swaps in a fresh copy of the live part. The address is the page's own, so it works behind the RM's proxy too.
const REFRESH: &str = "(async () => { for (;;) {
  await new Promise(wake => setTimeout(wake, 2000));
  const live = await fetch(location.href).then(answer => answer.text())
    .then(text => new DOMParser().parseFromString(text, 'text/html').getElementById('live'), () => null);
  document.getElementById('silent').hidden = !!live;
  if (live && getSelection().isCollapsed) document.getElementById('live').replaceWith(live);
} })()";

pub fn render(sample @ Sample { subject, status, .. }: &Sample) -> Markup {
    let stages = status.stages();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (subject.plan.job) " · Grete" }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header { h1 { (subject.plan.job) } span { (subject.run) " · " a href="metrics" { "metrics" } } }
                p #silent .verdict.bad hidden { "The AM does not answer, so this page is out of date. See " code { "grete status" } "." }
                main #live {
                    (verdict(status))
                    .overview {
                        section.card.flow { h2 { "Stages" } (super::graph::render(&subject.plan, &stages)) }
                        .charts { (charts(sample)) }
                    }
                    (partitions(status))
                    (state(&stages))
                    (containers(status))
                    section.card {
                        h2 { "Timeline" }
                        table { @for it in status.timeline.iter().rev().take(LATEST) { tr { td.dim { (ago(status, it.at)) } td.words { (it.text) } } } }
                    }
                }
                details.card {
                    summary { h2 { "Config" } }
                    table {
                        tr { th { "Key" } th { "Value" } th { "From" } }
                        @for setting in subject.config.effective() {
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
                script { (PreEscaped(REFRESH)) }
            }
        }
    }
}

fn ago(status: &Status, at: Duration) -> String {
    format!("{:#} ago", HumanDuration(status.uptime.saturating_sub(at)))
}

fn verdict(status: &Status) -> Markup {
    let running = status.workers().flat_map(|worker| worker.active_tasks()).count();
    html! {
        @if let Some(trouble) = &status.trouble {
            @let (error, passes) = (trouble.error.public(), matches!(trouble.diagnosis, Diagnosis::Restoring | Diagnosis::TakingOver));
            p #verdict .verdict.wait[passes].bad[!passes] {
                b { (error.message()) } @if let Some(help) = error.help() { span { " — " (help) } }
            }
        } @else {
            @let is_healthy = status.state == State::Running;
            p #verdict .verdict.good[is_healthy].wait[!is_healthy] {
                b { @if is_healthy { "healthy" } @else { (status.state) } }
                span { " — " (running) " of " (status.model.tasks().count()) " tasks are running" }
            }
        }
    }
}

fn charts(Sample { points, .. }: &Sample) -> Markup {
    let chart = |title: &str, names: [&str; 2], series: fn(&Point) -> [f64; 2], show| {
        lines(title, names, &Vec::from_iter(points.iter().map(series)), INTERVAL * points.len() as u32, show)
    };
    html! {
        (chart("Records per second", ["in", "out"], |point| point.rates, count))
        (chart("Lag", ["in all", "worst partition"], |point| point.lags, count))
        (chart("Time per record", ["median", "p99"], |point| point.process_seconds, seconds))
        (chart("Commit time", ["median", "p99"], |point| point.commit_seconds, seconds))
    }
}

fn partitions(status: &Status) -> Markup {
    let mut streams = Vec::from_iter(status.partitions());
    streams.sort_by_key(|(_, inputs)| {
        std::cmp::Reverse(inputs.iter().filter_map(|input| input.lag).sum::<u64>().max(999))
    });
    let id_of = |name: &grete_core::StreamName| {
        status.model.streams.iter().find(|(_, it)| it.name == *name && it.format.is_some()).map(|(id, _)| id)
    };
    let column = |what: &str, inputs: &[&InputReport], value: fn(&InputReport) -> f64| {
        let values: Vec<f64> = inputs.iter().map(|input| value(input)).collect();
        let top = inputs.iter().max_by(|a, b| value(a).total_cmp(&value(b))).filter(|top| value(top) > 0.0);
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        html! {
            div {
                (bars(what, &values))
                p.axis {
                    @if let Some(top) = top {
                        (what) ": at most " (count(value(top))) ", in partition " (top.partition)
                        (format!(", {:.1}× the mean", value(top) / mean))
                    } @else { (what) ": none" }
                }
            }
        }
    };
    html! {
        section.card {
            h2 { "Partitions" }
            @for (name, inputs) in streams.iter().take(MOST_STREAMS) {
                .stream {
                    div { b.any { (id_of(name).unwrap_or(&name.name)) } p.axis { (inputs.len()) " partitions" } }
                    (column("lag", inputs, |input| input.lag.unwrap_or(0) as f64))
                    (column("records/s", inputs, |input| input.rate))
                }
            }
            @if streams.len() > MOST_STREAMS { p.axis { "and " (streams.len() - MOST_STREAMS) " streams with less lag" } }
        }
    }
}

fn state(stages: &[StageStatus]) -> Markup {
    let watermark = |stage: &StageStatus| jiff::Timestamp::from_millisecond(stage.watermark?).ok();
    html! {
        section.card {
            h2 { "State" }
            table {
                tr { th { "Stage" } th { "Watermark" } th { "Stores" } }
                @for stage in stages {
                    tr {
                        td.any { (stage.name) }
                        td { @if let Some(time) = watermark(stage) { (format!("{time:.0}")) } @else { "–" } }
                        td.words { @for (store, bytes) in &stage.store_bytes { span.item { (store) " " b { (HumanBytes(*bytes)) } } " " } }
                    }
                }
            }
        }
    }
}

fn containers(status: &Status) -> Markup {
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
            .scroll {
                table {
                    tr { @for title in ["#", "Host", "Tasks", "Memory", "CPU", "", "State"] { th { (title) } } }
                    @for it in status.containers.iter().take(MOST_CONTAINERS) {
                        tr title=(it.allocation) {
                            (common(it.seat, &it.host, it.usage, it.workers.iter().flat_map(|worker| worker.active_tasks()).count(), &it.logs))
                            td.words { (it.role) @for outage in it.workers.iter().filter_map(|worker| worker.trouble.as_ref()).take(1) { ": " (outage.error.public().message()) } }
                        }
                    }
                    @if status.containers.len() > MOST_CONTAINERS {
                        tr { td.dim colspan="7" { "and " (status.containers.len() - MOST_CONTAINERS) " more in " code { "grete status" } } }
                    }
                    @for it in status.departures.iter().rev().take(LATEST) {
                        tr.dim title=(it.allocation) {
                            (common(it.seat, &it.host, it.usage, it.tasks, &it.logs))
                            td.words {
                                "ended " (ago(status, it.at)) ": "
                                @if let Some(cause) = &it.cause { (cause.public().message()) } @else { "it was told to stop" }
                            }
                        }
                    }
                }
            }
        }
    }
}
