//! Small charts, as inline SVG that stretches to its box.

use std::fmt::Write;
use std::time::Duration;

use maud::{Markup, html};

/// Three significant digits, with a suffix for thousands, millions and billions.
pub fn count(number: f64) -> String {
    let (unit, suffix) =
        [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(unit, _)| number >= *unit).unwrap_or((1.0, ""));
    let scaled = number / unit;
    format!(
        "{scaled:.*}{suffix}",
        if suffix.is_empty() || scaled >= 100.0 {
            0
        } else if scaled >= 10.0 {
            1
        } else {
            2
        }
    )
}

pub fn seconds(seconds: f64) -> String {
    if seconds > 0.0 { format!("{:.1?}", Duration::from_secs_f64(seconds)) } else { "–".into() }
}

/// Two series over time, from zero to their peak, with their latest values.
pub fn lines(title: &str, names: [&str; 2], points: &[[f64; 2]], span: Duration, show: fn(f64) -> String) -> Markup {
    let peak = points.iter().flatten().copied().fold(0.0, f64::max);
    let path = |series: usize| {
        points.iter().enumerate().fold(String::new(), |mut path, (x, point)| {
            let _ = write!(path, "{x},{:.1} ", 99.0 - 96.0 * point[series] / peak.max(f64::MIN_POSITIVE));
            path
        })
    };
    html! {
        figure.card {
            figcaption {
                h2 { (title) }
                @for (series, name) in names.iter().enumerate() {
                    span class={ "series s" (series) } { b { (show(points.last().map_or(0.0, |last| last[series]))) } " " (name) }
                }
            }
            svg.chart viewBox={ "0 0 " (points.len().max(2) - 1) " 100" } preserveAspectRatio="none" role="img" aria-label=(title) {
                @for series in [1, 0] { polyline class={ "s" (series) } points=(path(series)) {} }
            }
            p.axis { span { (indicatif::HumanDuration(span)) " ago" } span { "peak " (show(peak)) } span { "now" } }
        }
    }
}

/// One bar for each partition. Where there are more than fit, a bar shows the greatest of several.
pub fn bars(label: &str, values: &[f64]) -> Markup {
    const MOST_BARS: usize = 128;
    let greatest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let (peak, each) = (greatest(values), values.len().div_ceil(MOST_BARS).max(1));
    html! {
        svg.bars viewBox={ "0 0 " (values.len().div_ceil(each)) " 100" } preserveAspectRatio="none" role="img" aria-label=(label) {
            @for (x, group) in values.chunks(each).enumerate() {
                @let height = 3.0 + 97.0 * greatest(group) / peak.max(f64::MIN_POSITIVE);
                rect x={ (x) ".08" } width="0.84" y=(format!("{:.0}", 100.0 - height)) height=(format!("{height:.0}")) {
                    title {
                        "partition " (x * each) @if group.len() > 1 { " to " (x * each + group.len() - 1) }
                        ": " (count(greatest(group)))
                    }
                }
            }
        }
    }
}
