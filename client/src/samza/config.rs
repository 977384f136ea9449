//! Samza's config rewriters, and its ways to name a task's inputs.

use grete_control::discovery::pattern_for;
use grete_core::config::short_class;
use grete_core::settings::{STREAM_NAME, STREAM_START, STREAM_SYSTEM, TASK_INPUTS};
use grete_core::{Config, Error, Result, StreamName, choices, setting};
use grete_plan::Plan;
use grete_plan::graph::Graph;

setting! {
    REWRITERS: Vec<String> = ["job.config.rewriters"], default "";
    CLASS: String = ["job.config.rewriter.*.class"];
    SYSTEM: String = ["job.config.rewriter.*.system"];
    REGEX: String = ["job.config.rewriter.*.regex"];
}

choices! {
    enum Rewriter {
        Environment = "config.EnvironmentConfigRewriter",
        Regex = "config.RegExTopicGenerator",
    }
}

/// The names of the config's rewriters of one kind.
fn rewriters(config: &Config, kind: Rewriter) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for name in config.get(&REWRITERS)? {
        let class = config.get(&CLASS.of(&name))?;
        let found = <Rewriter as grete_core::config::Value>::parse(short_class(&class)).map_err(|known| {
            Error::config(format!("there is no config rewriter {class}")).remedy(format!("use {known}"))
        })?;
        names.extend((found == kind).then_some(name));
    }
    Ok(names)
}

/// Applies the rewriter that turns each variable `SAMZA_A_B` into the setting `a.b`, if the config names it.
pub fn rewrite(config: &mut Config) -> Result<()> {
    if rewriters(config, Rewriter::Environment)?.is_empty() {
        return Ok(());
    }
    for (name, value) in
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
    {
        let Some(key) = name.strip_prefix("SAMZA_").map(|key| key.replace('_', ".").to_lowercase()) else { continue };
        // As in Samza, a key that is there keeps its spelling.
        let spelt =
            config.iter().map(|(known, _)| known).find(|known| known.eq_ignore_ascii_case(&key)).map(String::from);
        config.insert_from(name, spelt.unwrap_or(key), value);
    }
    Ok(())
}

/// Gives a job with one unbound input all that `task.inputs` and the regex rewriters name, and carries the settings
/// of Samza's `systems.S.streams.NAME` over to the inputs' ids.
pub fn bind_task_inputs(config: &mut Config, graph: &Graph) -> Result<()> {
    let listed = config.optional(&TASK_INPUTS)?.unwrap_or_default();
    let listed: Vec<_> = listed.iter().filter_map(|input| input.split_once('.')).collect();
    let regex = |name: String| Ok((config.get(&SYSTEM.of(&name))?, config.get(&REGEX.of(&name))?));
    let regexes = rewriters(config, Rewriter::Regex)?.into_iter().map(regex).collect::<Result<Vec<_>>>()?;
    let mut systems = listed.iter().map(|(system, _)| *system).chain(regexes.iter().map(|(system, _)| system.trim()));
    match (&graph.inputs()[..], systems.next()) {
        ([only], Some(system)) if listed.len() > 1 || !regexes.is_empty() => {
            if systems.any(|other| other != system) {
                return Err(Error::config(format!("the job's only input, {}, cannot be in several systems", only.id))
                    .remedy("declare an input for each system in the job's code"));
            }
            let name = pattern_for(listed.iter().map(|(_, name)| *name), regexes.iter().map(|(_, regex)| regex.trim()));
            if [&STREAM_SYSTEM, &STREAM_NAME].iter().all(|setting| config.text(&setting.of(&only.id).key()).is_none()) {
                config.bind(&only.id, &StreamName { system: system.into(), name });
            }
        }
        _ if regexes.is_empty() => {}
        _ => {
            return Err(Error::config("the job has several inputs, and the regex rewriter names none of them")
                .remedy(format!("set {} to ^REGEX instead", STREAM_NAME.of("ID").key())));
        }
    }
    for input in graph.inputs() {
        let Some(StreamName { system, name }) = Plan::binding(graph, &input.id, config)? else { continue };
        let old = config.text(&format!("systems.{system}.streams.{name}.samza.offset.default")).map(String::from);
        if let (Some(start), None) = (old, config.optional(&STREAM_START.of(&input.id))?) {
            config.set(&STREAM_START.of(&input.id), start);
        }
    }
    Ok(())
}
