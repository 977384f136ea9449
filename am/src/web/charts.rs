//! Small charts, as inline SVG that stretches to its box.

use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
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
    format!("{:.1?}", Duration::from_secs_f64(seconds))
}

pub fn clock(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

/// Two series over a span of time, from zero to their peak, with their latest values. What is unknown leaves a gap.
pub fn lines(
    title: &str,
    names: [&str; 2],
    points: &[[Option<f64>; 2]],
    span: [Timestamp; 2],
    show: fn(f64) -> String,
) -> Markup {
    let peak = points.iter().flatten().flatten().copied().fold(0.0, f64::max);
    let path = |series: usize| {
        let mut path = String::new();
        for (x, point) in points.iter().enumerate() {
            let Some(value) = point[series] else { continue };
            let verb = if x > 0 && points[x - 1][series].is_some() { 'L' } else { 'M' };
            let _ = write!(path, "{verb}{x} {:.1}", 99.0 - 96.0 * value / peak.max(f64::MIN_POSITIVE));
        }
        path
    };
    html! {
        figure.card {
            figcaption {
                h2 { (title) }
                @for (series, name) in names.iter().enumerate() {
                    span class={ "series s" (series) } { b { (points.last().and_then(|last| last[series]).map_or("–".into(), show)) } " " (name) }
                }
            }
            svg.chart viewBox={ "0 0 " (points.len().max(2) - 1) " 100" } preserveAspectRatio="none" role="img" aria-label=(title) {
                @for series in [1, 0] { path class={ "s" (series) } d=(path(series)) {} }
            }
            p.axis { span { (span[0].strftime("%T")) } span { "peak " (show(peak)) } span { (span[1].strftime("%T UTC")) } }
        }
    }
}

/// One bar for each partition. Where there are more than fit, a bar shows the greatest of several.
pub fn bars(label: &str, values: &[Option<f64>]) -> Markup {
    const MOST_BARS: usize = 128;
    let peak = values.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
    let each = values.len().div_ceil(MOST_BARS).max(1);
    html! {
        svg.bars viewBox={ "0 0 " (values.len().div_ceil(each)) " 100" } preserveAspectRatio="none" role="img" aria-label=(label) {
            @for (x, group) in values.chunks(each).enumerate() {
                @let greatest = group.iter().try_fold(0.0, |greatest: f64, value| Some(greatest.max((*value)?)));
                @let height = 3.0 + 97.0 * greatest.unwrap_or(peak) / peak;
                rect.unknown[greatest.is_none()] x={ (x) ".08" } width="0.84" y=(format!("{:.0}", 100.0 - height)) height=(format!("{height:.0}")) {
                    title {
                        "partition " (x * each) @if group.len() > 1 { " to " (x * each + group.len() - 1) }
                        ": " (greatest.map_or("unknown".into(), count))
                    }
                }
            }
        }
    }
}
