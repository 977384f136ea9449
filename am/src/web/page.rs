//! The job's page. It needs no secret, so it shows none, and no error that could quote a record.

use grete_control::{Diagnosis, Outcome, Status};
use grete_core::Error;
use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts::{clock, count, lines, seconds};
use super::sample::{INTERVAL, Point, Sample};
use super::tables;

/// Asks for each next sample, and changes only what differs, so that selections and scrolled tables stay.
///
/// The AM holds each request until there is news, because browsers put off the timers of tabs in the background. The
/// address is the page's own, so it works behind the RM's proxy too.
const REFRESH: &str = "const get = id => document.getElementById(id);
const patch = (old, fresh) => {
  const isAlike = old.cloneNode().isEqualNode(fresh.cloneNode()) && old.childNodes.length == fresh.childNodes.length;
  if (isAlike) [...fresh.childNodes].forEach((child, index) => patch(old.childNodes[index], child));
  else old.replaceWith(fresh);
};
(async () => { while (!get('ended')) {
  const next = new URL(location);
  next.searchParams.set('after', get('taken').dataset.tag);
  const fresh = await fetch(next, { signal: AbortSignal.timeout(7000) }).then(answer => answer.text())
    .then(text => new DOMParser().parseFromString(text, 'text/html').getElementById('live')).catch(() => null);
  if (fresh) patch(get('live'), fresh);
  else patch(get('verdict'), get('silent').content.firstChild.cloneNode(true));
  document.title = document.title.replace(/^\\S+/, get('verdict').dataset.word);
  if (!fresh) await new Promise(wake => setTimeout(wake, 2000));
} })()";

/// The page's first line.
struct Verdict {
    /// Also the start of the tab's title.
    word: String,
    class: &'static str,
    details: Markup,
}

pub fn render(sample @ Sample { subject, status, stages, .. }: &Sample) -> Markup {
    let verdict = Verdict::of(sample);
    let silent = Verdict {
        word: "unknown".into(),
        class: "bad over",
        details: html! { "the AM does not answer, so this page is out of date. See " code { "grete status" } "." },
    };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (verdict.word) " · " (subject.plan.job) " · Grete" }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                main #live {
                    header {
                        h1 { (subject.plan.job) }
                        span {
                            (subject.run) " · as of "
                            time #taken data-tag=(sample.tag()) { (clock(sample.taken)) }
                            " · " a href="metrics" { "metrics" }
                            @if sample.ending.is_some() { span #ended {} }
                        }
                    }
                    (verdict.render())
                    div { @if sample.ending.is_none() { (other_troubles(status)) } }
                    (totals(sample))
                    .overview {
                        section.card.flow { h2 { "Stages" } .scroll { (super::graph::render(&subject.plan, stages)) } }
                        .charts { (charts(sample)) }
                    }
                    (tables::partitions(sample))
                    div { (tables::event_time(sample)) }
                    div { (tables::stores(stages)) }
                    (tables::containers(sample))
                    (tables::timeline(sample))
                }
                (tables::config(&subject.config))
                template #silent { (silent.render()) }
                script { (PreEscaped(REFRESH)) }
            }
        }
    }
}

impl Verdict {
    fn of(Sample { status, ending, .. }: &Sample) -> Self {
        let new = |word: &str, class, details| Self { word: word.into(), class, details };
        match (ending.as_ref().map(|ending| &ending.result), &status.trouble) {
            (Some(Ok(Outcome::Finished)), _) => new("succeeded", "good over", html! { "its input has ended" }),
            (Some(Ok(Outcome::Stopped)), _) => new("stopped", "wait over", html! { "it was told to" }),
            (Some(Err(error)), _) => new("failed", "bad over", explain(error)),
            (None, Some(trouble)) => {
                let passes = matches!(trouble.diagnosis, Diagnosis::Restoring | Diagnosis::TakingOver);
                new(&trouble.diagnosis.to_string(), if passes { "wait" } else { "bad" }, explain(&trouble.error))
            }
            (None, None) => {
                let tasks =
                    html! { (status.running_tasks()) " of " (status.model.tasks().count()) " tasks are running" };
                if status.is_healthy() {
                    new("healthy", "good", tasks)
                } else {
                    new(&status.state.to_string(), "wait", tasks)
                }
            }
        }
    }

    fn render(&self) -> Markup {
        html! { p #verdict class={ "verdict " (self.class) } data-word=(self.word) { b { (self.word) } span { " — " (self.details) } } }
    }
}

fn explain(error: &Error) -> Markup {
    let error = error.public();
    html! { (error.message()) @if let Some(help) = error.help() { small { "help: " (help) } } }
}

fn other_troubles(status: &Status) -> Markup {
    html! {
        @for trouble in &status.other_troubles {
            p.verdict.also.bad { b { (trouble.diagnosis) } span { " — " (explain(&trouble.error)) } }
        }
    }
}

fn totals(Sample { load, ending, .. }: &Sample) -> Markup {
    let totals = ending.as_ref().and_then(|ending| ending.totals).unwrap_or(load.totals());
    let counters = ending.as_ref().map_or_else(|| load.counters(), |ending| ending.counters.clone());
    html! {
        section.card {
            h2 { "Records, over all stages" }
            p.totals { @for (name, count) in totals.named() { span.series { b { (HumanCount(count)) } " " (name) } " " } }
            @if !counters.is_empty() {
                h2 { "Counters" }
                p.totals { @for (name, count) in &counters { span.item { (name) " " b { (HumanCount(*count)) } } " " } }
            }
        }
    }
}

fn charts(Sample { points, taken, .. }: &Sample) -> Markup {
    let start = taken.saturating_sub(INTERVAL * points.len().saturating_sub(1) as u32).unwrap_or(*taken);
    let chart = |title: &str, names: [&str; 2], series: fn(&Point) -> [Option<f64>; 2], show| {
        lines(title, names, &Vec::from_iter(points.iter().map(series)), [start, *taken], show)
    };
    html! {
        (chart("Records per second", ["in", "out"], |point| point.rates, count))
        (chart("Lag", ["in all", "worst partition"], |point| point.lags, count))
        (chart("Time per record", ["median", "p99"], |point| point.process_seconds, seconds))
        (chart("Commit time", ["median", "p99"], |point| point.commit_seconds, seconds))
    }
}
