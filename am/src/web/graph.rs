//! Draws the job's stages between its inputs and outputs, in one column, which fits a phone.
//!
//! An edge to any node but the next runs down a lane at the side, so that none passes behind a node.

use grete_control::StageStatus;
use grete_plan::Plan;
use maud::{Markup, html};

use super::charts::count;

const WIDTH: usize = 250;
const GAP: usize = 18;
const LANE: usize = 12;
const STAGE_HEIGHT: usize = 58;
const STREAM_HEIGHT: usize = 26;
const LONGEST_LABEL: usize = 30;

struct Node<'a> {
    label: &'a str,
    stage: Option<&'a StageStatus>,
    /// The nodes that feed it, all of which come earlier.
    sources: Vec<usize>,
}

fn nodes<'a>(plan: &'a Plan, stages: &'a [StageStatus]) -> Vec<Node<'a>> {
    let mut nodes: Vec<Node> = Vec::new();
    // For each node, the ids of the streams that it gives.
    let mut gives: Vec<Vec<&str>> = Vec::new();
    let mut add = |label, stage, takes: Vec<&str>, ids| {
        let sources: Vec<usize> =
            (0..nodes.len()).filter(|node| gives[*node].iter().any(|id| takes.contains(id))).collect();
        nodes.push(Node { label, stage, sources });
        gives.push(ids);
    };
    let label = |id: &str| plan.streams[id].name.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default();
    let mut inputs = plan.graph.inputs();
    for (stage, status) in plan.graph.stages.iter().zip(stages) {
        let takes: Vec<&str> = stage.inputs.iter().map(|input| input.stream.id.as_str()).collect();
        for input in inputs.extract_if(.., |input| takes.contains(&input.id.as_str())) {
            add(label(&input.id), None, vec![], vec![&input.id]);
        }
        add(&stage.name, Some(status), takes, stage.outputs.iter().map(|output| output.id.as_str()).collect());
    }
    let mut outputs = plan.graph.outputs();
    outputs.sort_by_key(|output| output.id == Plan::DEAD_LETTERS);
    for output in outputs {
        let label = if output.id == Plan::DEAD_LETTERS { "dead letters" } else { label(&output.id) };
        add(label, None, vec![&output.id], vec![]);
    }
    nodes
}

/// The edges that skip nodes, each as its source, its target and its lane. Edges that overlap have different lanes.
fn detours(nodes: &[Node]) -> Vec<(usize, usize, usize)> {
    let edges = nodes.iter().enumerate().flat_map(|(to, node)| node.sources.iter().map(move |from| (*from, to)));
    let mut edges = Vec::from_iter(edges.filter(|(from, to)| from + 1 < *to));
    edges.sort_by_key(|(from, to)| to - from);
    let mut placed: Vec<(usize, usize, usize)> = Vec::new();
    for (from, to) in edges {
        let overlapping = placed.iter().filter(|(start, end, _)| *start < to && from < *end);
        placed.push((from, to, overlapping.map(|(.., lane)| lane + 1).max().unwrap_or(1)));
    }
    placed
}

pub fn render(plan: &Plan, stages: &[StageStatus]) -> Markup {
    let nodes = nodes(plan, stages);
    let height = |node: &Node| if node.stage.is_some() { STAGE_HEIGHT } else { STREAM_HEIGHT };
    let top = |index: usize| 1 + nodes[..index].iter().map(|node| height(node) + GAP).sum::<usize>();
    let middle = |index: usize| top(index) + height(&nodes[index]) / 2;
    let detours = detours(&nodes);
    let right = 1 + WIDTH;
    let width = right + 1 + detours.iter().map(|(.., lane)| (lane + 1) * LANE).max().unwrap_or(0);
    let x = 1 + WIDTH / 2;
    html! {
        svg.graph width=(width) height=((top(nodes.len()) + 1).saturating_sub(GAP)) role="img" aria-label="The job's stages" {
            @for &(from, to, lane) in &detours {
                path d=(format!("M{right} {}h{}V{}H{right}m6 -4l-6 4l6 4", middle(from) + 4, (lane + 1) * LANE, middle(to) - 4)) {}
            }
            @for (index, node) in nodes.iter().enumerate() {
                @let y = top(index);
                @if node.sources.iter().any(|source| source + 1 == index) { path d=(format!("M{x} {}v{GAP}m-4 -6l4 6l4 -6", y - GAP)) {} }
                g.stage[node.stage.is_some()].bottleneck[node.stage.is_some_and(|stage| stage.is_bottleneck)] {
                    title { (node.label) }
                    rect x=(x - WIDTH / 2) y=(y) width=(WIDTH) height=(height(node)) rx=(if node.stage.is_some() { 6 } else { 13 }) {}
                    text.name x=(x) y=(y + 18) {
                        (String::from_iter(node.label.chars().take(LONGEST_LABEL)))
                        @if node.label.chars().count() > LONGEST_LABEL { "…" }
                    }
                    @if let Some(stage) = node.stage {
                        text x=(x) y=(y + 34) { (count(stage.rate)) " records/s, lag " (stage.lag.map_or("unknown".into(), |lag| count(lag as f64))) }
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
