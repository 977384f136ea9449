//! Draws a job's stages and the edges between them.

use std::collections::BTreeSet;

use grete_plan::JobModel;
use grete_plan::graph::{Graph, Input, Stage};

/// A tree from each stage that no other feeds. A stage with several edges to it is drawn in full only once.
pub fn draw(graph: &Graph, model: &JobModel) -> String {
    let mut drawing = Drawing { graph, model, drawn: BTreeSet::new(), text: String::new() };
    for stage in graph.stages.iter().filter(|stage| stage.inputs.iter().all(|input| !input.stream.repartition)) {
        drawing.add(stage, "");
    }
    drawing.text
}

pub fn edge(input: &Input) -> &'static str {
    match input {
        Input { feedback: true, .. } => "feedback",
        Input { broadcast: true, .. } => "broadcast",
        Input { one_to_one: true, .. } => "one to one",
        _ => "shuffle",
    }
}

struct Drawing<'a> {
    graph: &'a Graph,
    model: &'a JobModel,
    drawn: BTreeSet<&'a str>,
    text: String,
}

impl<'a> Drawing<'a> {
    fn add(&mut self, stage: &'a Stage, indent: &str) {
        if !self.drawn.insert(&stage.name) {
            self.text += &format!("{} (above)\n", stage.name);
            return;
        }
        self.text += &format!("{} ×{}\n", stage.name, self.model.stage(&stage.name).map_or(0, |stage| stage.tasks));
        let inputs = self.graph.stages.iter().flat_map(|next| next.inputs.iter().map(move |input| (next, input)));
        let edges = Vec::from_iter(inputs.filter(|(_, input)| stage.outputs.contains(&input.stream)));
        for (place, (next, input)) in edges.iter().enumerate() {
            let (branch, trunk) = if place + 1 == edges.len() { ('└', ' ') } else { ('├', '│') };
            self.text += &format!("{indent}{branch}─ {} ─▶ ", edge(input));
            self.add(next, &format!("{indent}{trunk}  "));
        }
    }
}
