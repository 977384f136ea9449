//! Looks at a job's inputs. One whose name starts with `^` is a regex, and stands for all the topics that match.

use std::collections::BTreeMap;

use grete_connector::Systems;
use grete_connector::system::{At, Extent, Patience, Source};
use grete_core::settings::{ReadUntil, STREAM_PARTITIONER, STREAM_START, SYSTEM_START, Start};
use grete_core::{Config, Error, Result, Split, StreamName};
use grete_plan::graph::Graph;
use grete_plan::{JobModel, Plan, StreamModel};
use regex_lite::Regex;

/// The name of an input that stands for these streams, and for those whose whole name matches one of the regexes.
pub fn pattern_for<'a>(streams: impl Iterator<Item = &'a str>, regexes: impl Iterator<Item = &'a str>) -> String {
    format!("^({})$", Vec::from_iter(streams.map(regex_lite::escape).chain(regexes.map(String::from))).join("|"))
}

/// Binds a graph's streams to the config's systems. It does no I/O.
pub fn bind(graph: Graph, config: &Config) -> Result<Plan> {
    Plan::new(graph, config, &Systems::new(config, Patience::Brief))
}

/// Looks at the plan's streams and changes nothing. An interrupted bounded job keeps the ends of its inputs.
pub async fn discover(
    plan: &Plan,
    config: &Config,
    systems: &Systems,
    recorded: Option<&JobModel>,
) -> Result<JobModel> {
    let mut inputs = BTreeMap::new();
    for input in plan.graph.inputs() {
        let streams = || recorded.into_iter().flat_map(|recorded| &recorded.streams).filter(|(_, it)| it.is_input());
        let renamed = || streams().find(|(_, stream)| stream.name == plan.streams[&input.id]);
        let before = streams().find(|(id, _)| **id == input.id).or_else(renamed).map(|(_, stream)| stream);
        inputs.insert(input.id.clone(), discover_input(plan, config, systems, &input.id, before).await?);
    }
    JobModel::new(plan, config, systems, inputs, recorded)
}

/// Has the systems number the files of the model's inputs as the model does, whatever has come since.
pub fn keep_listings(model: &JobModel, systems: &Systems) -> Result<()> {
    for stream in model.streams.values() {
        if let Some(listing) = &stream.listing {
            systems.source(&stream.name.system)?.keep_listing(&stream.name.name, listing);
        }
    }
    Ok(())
}

/// Whether the plan's inputs and edition are still the ones that this model saw. A bounded job resumes only if they are.
pub async fn has_same_inputs(model: &JobModel, plan: &Plan, systems: &Systems) -> Result<bool> {
    for input in plan.graph.inputs() {
        let name = &plan.streams[&input.id];
        let source = systems.source(&name.system)?;
        let Some(before) = model.streams.get(&input.id).filter(|before| before.name == *name) else {
            return Ok(false);
        };
        for member in before.members() {
            let now =
                source.describe(&member.name.name).await?.filter(|_| source.extent(&name.name) != Extent::Fleeting);
            if now.is_none_or(|now| member.identity != now.identity) {
                return Ok(false);
            }
        }
    }
    Ok(model.edition == plan.edition)
}

/// Whether an input has new partitions, or its pattern matches a new stream.
pub async fn has_grown(model: &JobModel, plan: &Plan, systems: &Systems) -> Result<bool> {
    for stream in model.streams.values().filter(|stream| stream.is_input()) {
        let source = systems.source(&stream.name.system)?;
        // Files that come later wait for the next run.
        if source.extent(&stream.name.name) != Extent::Endless {
            continue;
        }
        for name in matching(plan, &*source, &stream.name).await?.unwrap_or_else(|| vec![stream.name.clone()]) {
            let known = stream.member(&name).map_or(0, |member| member.partitions);
            if source.describe(&name.name).await?.is_some_and(|now| now.partitions > known) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// If the name is a pattern: the streams that match, but for the job's outputs and any program's own streams.
async fn matching(plan: &Plan, source: &dyn Source, name: &StreamName) -> Result<Option<Vec<StreamName>>> {
    if !name.name.starts_with('^') || source.extent(&name.name) != Extent::Endless {
        return Ok(None);
    }
    let regex = Regex::new(&name.name).map_err(|cause| Error::config(format!("{} is no regex: {cause}", name.name)))?;
    let mut names = source.list().await?;
    names.retain(|name| regex.is_match(name) && !name.starts_with("__") && !name.starts_with("grete."));
    names.sort();
    let outputs: Vec<_> = plan.graph.outputs().iter().map(|output| &plan.streams[&output.id]).collect();
    let streams = names.into_iter().map(|found| StreamName { system: name.system.clone(), name: found });
    Ok(Some(streams.filter(|stream| !outputs.contains(&stream)).collect()))
}

async fn discover_input(
    plan: &Plan,
    config: &Config,
    systems: &Systems,
    id: &str,
    before: Option<&StreamModel>,
) -> Result<StreamModel> {
    let name = &plan.streams[id];
    if let Some(before) = before.filter(|_| plan.bounded) {
        return Ok(before.clone());
    }
    let source = systems.source(&name.system)?;
    if let Some(listing) = before.filter(|before| before.name == *name).and_then(|before| before.listing.as_ref()) {
        source.keep_listing(&name.name, listing);
    }
    let missing = |name: &StreamName| {
        Error::config(format!("input {id}: {} does not exist in system {}", name.name, name.system))
            .remedy("check the name, or create it first; `grete produce` creates a topic")
    };
    let start = config.optional(&STREAM_START.of(id))?.unwrap_or(config.get(&SYSTEM_START.of(&name.system))?);
    // All of a topic that appears later is upcoming.
    let skips_the_past = start == Start::Upcoming && before.is_none_or(|before| before.name != *name);
    let describe = async |name: &StreamName| {
        let info =
            source.describe(&name.name).await?.filter(|info| info.partitions > 0).ok_or_else(|| missing(name))?;
        let newest = async |wanted: bool| -> Result<Option<Vec<i64>>> {
            if !wanted || source.extent(&name.name) != Extent::Endless {
                return Ok(None);
            }
            let splits = Split::all(&name.name, info.partitions);
            Ok(Some(source.locate(&splits, At::Newest).await?.iter().map(|position| position.offset).collect()))
        };
        Ok(StreamModel {
            from: match before.and_then(|before| before.member(name)) {
                Some(before) => before.from.clone(),
                None => newest(skips_the_past).await?,
            },
            until: newest(plan.read_until != ReadUntil::Stopped).await?,
            hosts: if plan.bounded { source.hosts(&name.name).await? } else { Vec::new() },
            partitioner: config.optional(&STREAM_PARTITIONER.of(id))?,
            identity: info.identity,
            listing: source.listing(&name.name),
            ..StreamModel::new(name.clone(), info.partitions)
        })
    };
    let Some(names) = matching(plan, &*source, name).await? else { return describe(name).await };
    let mut matches = Vec::new();
    for name in &names {
        matches.push(describe(name).await?);
    }
    let partitions = matches.iter().map(|member| member.partitions).max().ok_or_else(|| missing(name))?;
    let partitioner = matches[0].partitioner;
    Ok(StreamModel { matches, partitioner, ..StreamModel::new(name.clone(), partitions) })
}
