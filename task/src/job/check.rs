//! Refuses graphs that could not run, or would give wrong results.

use std::collections::BTreeSet;

use grete_core::{Error, Result};
use grete_plan::Plan;
use grete_plan::graph::{Graph, Stream};

pub(super) fn check(graph: &Graph, lanes: &[String]) -> Result<()> {
    let refuse = |problem: String, remedy: &str| Err(Error::config(problem).remedy(remedy));
    if graph.stages.is_empty() {
        return refuse("it reads nothing".into(), "add a stage with job.read or job.task");
    }
    if let Some(id) = lanes.iter().find(|id| graph.writers(id).next().is_none()) {
        return refuse(format!("the stage that writes {id} reads nothing"), "give it an input");
    }
    let (mut stores, mut read) = (BTreeSet::new(), BTreeSet::new());
    for stage in &graph.stages {
        for store in &stage.stores {
            if !stores.insert(Plan::check_name(&store.name)?) {
                return refuse(format!("two stores or operators are named {}", store.name), "give each its own name");
            }
        }
        if stage.parallelism == Some(0) {
            return refuse(format!("stage {} has a parallelism of 0", stage.name), "give it at least 1");
        }
        let mut own = BTreeSet::new();
        for input in &stage.inputs {
            let id = &input.stream.id;
            let exclusive = input.stream.repartition || *id == stage.name;
            if !own.insert(id) || exclusive && !read.insert(id) {
                return refuse(format!("{id} is read twice"), "read it once, and use the stream or its records twice");
            }
            if (input.one_to_one || input.feedback) && !input.stream.repartition {
                return refuse(format!("{id} is not a stream between stages"), "declare it with Topic::repartition");
            }
            if input.feedback && graph.writers(id).any(|writer| writer.name != stage.name) {
                return refuse(
                    format!("another stage writes the feedback stream {id}"),
                    "give that one a stream of its own",
                );
            }
            if input.stream.repartition && input.bootstrap {
                return refuse(
                    format!("the repartition stream {id} has no end to bootstrap to"),
                    "bootstrap from an input",
                );
            }
        }
    }
    let inputs = graph.stages.iter().flat_map(|stage| &stage.inputs).map(|input| &input.stream);
    let outputs = graph.stages.iter().flat_map(|stage| &stage.outputs);
    for stream in inputs.clone().chain(outputs.clone()) {
        let id = Plan::check_name(&stream.id)?;
        let same = |other: &&Stream| other.id == id;
        let (is_read, is_written) =
            (inputs.clone().any(|other| same(&other)), outputs.clone().any(|other| same(&other)));
        let differs = |other: &Stream| other.repartition != stream.repartition || stream.repartition && other != stream;
        if id == Plan::DEAD_LETTERS || inputs.clone().chain(outputs.clone()).filter(same).any(differs) {
            return refuse(
                format!("two different streams are named {id}"),
                "give each its own id; an operator on tables has a stream with its own name",
            );
        }
        match (stream.repartition, is_read, is_written) {
            (true, false, _) => {
                return refuse(format!("nothing reads the repartition stream {id}"), "add a stage that does");
            }
            (true, _, false) => {
                return refuse(format!("nothing writes the repartition stream {id}"), "add a stage that does");
            }
            (false, true, true) => {
                return refuse(format!("{id} is both read and written"), "declare it with Topic::repartition");
            }
            _ => {}
        }
    }
    Ok(())
}
