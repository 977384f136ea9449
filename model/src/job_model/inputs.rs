//! Looks at a job's inputs. One whose name starts with `^` is a regex, and stands for all the topics that match.

use regex_lite::Regex;

use super::{JobModel, StreamModel};
use crate::settings::{ReadUntil, STREAM_START, SYSTEM_START, Start};
use crate::system::{At, Extent, Source};
use crate::{Config, Error, Plan, Result, Split, StreamName, Systems};

/// The name of an input that stands for these streams, and for those whose whole name matches one of the regexes.
pub fn pattern_for<'a>(streams: impl Iterator<Item = &'a str>, regexes: impl Iterator<Item = &'a str>) -> String {
    format!("^({})$", Vec::from_iter(streams.map(regex_lite::escape).chain(regexes.map(String::from))).join("|"))
}

impl StreamModel {
    /// A stream of which nothing more is known.
    pub fn new(name: StreamName, partitions: u32) -> Self {
        let (format, identity, from, until, hosts, matches) = Default::default();
        Self { name, partitions, format, identity, from, until, hosts, matches }
    }

    /// The streams that it stands for: itself, unless its name is a pattern.
    pub fn members(&self) -> &[Self] {
        if self.matches.is_empty() { std::slice::from_ref(self) } else { &self.matches }
    }

    /// The member of that name.
    pub fn member(&self, name: &StreamName) -> Option<&Self> {
        self.members().iter().find(|member| member.name == *name)
    }
}

impl JobModel {
    /// Whether an input has new partitions, or its pattern matches a new stream.
    pub async fn has_grown(&self, plan: &Plan, systems: &Systems) -> Result<bool> {
        for stream in self.streams.values().filter(|stream| stream.format.is_none()) {
            let source = systems.source(&stream.name.system)?;
            for name in matching(plan, &*source, &stream.name).await?.unwrap_or_else(|| vec![stream.name.clone()]) {
                let known = stream.member(&name).map_or(0, |member| member.partitions);
                if source.describe(&name.name).await?.is_some_and(|now| now.partitions > known) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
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

pub async fn discover_input(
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
            let splits =
                Vec::from_iter((0..info.partitions).map(|partition| Split::new(name.name.as_str(), partition)));
            Ok(Some(source.locate(&splits, At::Newest).await?.iter().map(|position| position.offset).collect()))
        };
        Ok(StreamModel {
            from: match before.and_then(|before| before.member(name)) {
                Some(before) => before.from.clone(),
                None => newest(skips_the_past).await?,
            },
            until: newest(plan.read_until != ReadUntil::Stopped).await?,
            hosts: if plan.bounded { source.hosts(&name.name).await? } else { Vec::new() },
            identity: info.identity,
            ..StreamModel::new(name.clone(), info.partitions)
        })
    };
    let Some(names) = matching(plan, &*source, name).await? else { return describe(name).await };
    let mut matches = Vec::new();
    for name in &names {
        matches.push(describe(name).await?);
    }
    let partitions = matches.iter().map(|member| member.partitions).max().ok_or_else(|| missing(name))?;
    Ok(StreamModel { matches, ..StreamModel::new(name.clone(), partitions) })
}
