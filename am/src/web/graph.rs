//! Draws the job's stages between its inputs and outputs, from top to bottom.

use grete_control::StageStatus;
use grete_plan::Plan;
use maud::{Markup, html};

use super::charts::count;

const WIDTH: usize = 250;
const GAP: usize = 22;
const STAGE_HEIGHT: usize = 58;
const STREAM_HEIGHT: usize = 26;
const LONGEST_LABEL: usize = 30;

struct Node<'a> {
    label: &'a str,
    stage: Option<&'a StageStatus>,
    /// The nodes that feed it, all of which come earlier.
    sources: Vec<usize>,
    row: usize,
}

fn nodes<'a>(plan: &'a Plan, stages: &'a [StageStatus]) -> Vec<Node<'a>> {
    let mut nodes: Vec<Node> = Vec::new();
    // For each node, the ids of the streams that it gives.
    let mut gives: Vec<Vec<&str>> = Vec::new();
    let mut add = |label, stage, takes: Vec<&str>, ids| {
        let sources: Vec<usize> =
            (0..nodes.len()).filter(|node| gives[*node].iter().any(|id| takes.contains(id))).collect();
        let row = sources.iter().map(|source| nodes[*source].row + 1).max().unwrap_or(0);
        nodes.push(Node { label, stage, sources, row });
        gives.push(ids);
    };
    let label = |id: &str| plan.streams[id].name.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default();
    for input in plan.graph.inputs() {
        add(label(&input.id), None, vec![], vec![&input.id]);
    }
    for (stage, status) in plan.graph.stages.iter().zip(stages) {
        let takes = stage.inputs.iter().map(|input| input.stream.id.as_str()).collect();
        add(&stage.name, Some(status), takes, stage.outputs.iter().map(|output| output.id.as_str()).collect());
    }
    for output in plan.graph.outputs() {
        add(label(&output.id), None, vec![&output.id], vec![]);
    }
    nodes
}

pub fn render(plan: &Plan, stages: &[StageStatus]) -> Markup {
    let nodes = nodes(plan, stages);
    let height = |node: &Node| if node.stage.is_some() { STAGE_HEIGHT } else { STREAM_HEIGHT };
    let in_row = |row: usize| nodes.iter().enumerate().filter(move |(_, node)| node.row == row);
    let rows = 0..nodes.iter().map(|node| node.row + 1).max().unwrap_or(0);
    let width = rows.clone().map(|row| in_row(row).count()).max().unwrap_or(1) * (WIDTH + GAP);
    let (mut tops, mut bottom) = (vec![(0, 0); nodes.len()], 1);
    for row in rows {
        let count = in_row(row).count();
        for (column, (index, _)) in in_row(row).enumerate() {
            tops[index] = (width * (2 * column + 1) / (2 * count), bottom);
        }
        bottom += in_row(row).map(|(_, node)| height(node)).max().unwrap_or(0) + GAP;
    }
    html! {
        svg.graph viewBox={ "0 0 " (width) " " (bottom.saturating_sub(GAP) + 1) } width=(width) role="img" aria-label="The job's stages" {
            @for (node, &(x, y)) in nodes.iter().zip(&tops) {
                @for &source in &node.sources {
                    @let (from_x, from_y) = (tops[source].0, tops[source].1 + height(&nodes[source]));
                    path d=(format!("M{from_x} {from_y}C{from_x} {y} {x} {from_y} {x} {y}m-4 -6l4 6l4 -6")) {}
                }
            }
            @for (node, &(x, y)) in nodes.iter().zip(&tops) {
                g.stage[node.stage.is_some()].bottleneck[node.stage.is_some_and(|stage| stage.is_bottleneck)] {
                    title { (node.label) }
                    rect x=(x - WIDTH / 2) y=(y) width=(WIDTH) height=(height(node)) rx=(if node.stage.is_some() { 6 } else { 13 }) {}
                    text.name x=(x) y=(y + 18) {
                        (String::from_iter(node.label.chars().take(LONGEST_LABEL)))
                        @if node.label.chars().count() > LONGEST_LABEL { "…" }
                    }
                    @if let Some(stage) = node.stage {
                        text x=(x) y=(y + 34) { (count(stage.rate)) " records/s, lag " (count(stage.lag as f64)) }
                        text x=(x) y=(y + 50) {
                            (stage.tasks) @if stage.tasks == 1 { " task, " } @else { " tasks, " }
                            (format!("{:.0}% busy", 100.0 * stage.busy))
                            @if stage.is_bottleneck { tspan { ", bottleneck" } }
                        }
                    }
                }
            }
        }
    }
}
