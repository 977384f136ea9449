//! A script as the job of `run`, `plan` or `submit`.

use std::collections::BTreeSet;
use std::path::Path;

use grete_connector::Systems;
use grete_core::batch::partition_for;
use grete_core::settings::{JOB_CLASS, JOB_NAME};
use grete_core::{Config, Error, Result, StreamName, stderr, tell};
use grete_plan::Plan;
use grete_sql::Prepared;

use super::recorded_model::RecordedModel;
use crate::App;

/// Whether a job's name is the path of a script.
pub fn is_script(job: &str) -> bool {
    Path::new(job.trim()).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
}

/// If the config's job is a script, puts that into it, with all that it stands for. `outputs` are the `--output`s.
pub fn load(app: &App, config: &mut Config, outputs: &[String]) -> Result<()> {
    let job = config.optional(&JOB_CLASS)?;
    let scripts = &app.library.scripts;
    let held = match job.as_deref().map(str::trim) {
        None => scripts.first().filter(|_| scripts.len() == 1 && app.find(None).is_err()),
        Some(job) => scripts.iter().find(|(name, _)| name == job),
    };
    let (name, text) = match (held, job.as_deref().map(str::trim)) {
        (Some(held), _) => held.clone(),
        (None, Some(path)) if is_script(path) => {
            let unreadable = |cause| {
                Error::config(format!("cannot read {path}: {cause}")).remedy("name a script that is saved as UTF-8")
            };
            (path.to_owned(), std::fs::read_to_string(path).map_err(unreadable)?)
        }
        _ => return Ok(()),
    };
    let prepared = prepare(app, config, &name, "", &text)?;
    prepared.answers.iter().for_each(stderr::write);
    if !prepared.has_job {
        return Err(Error::config(format!("{name} has nothing to run")).remedy("add an INSERT INTO or a SELECT"));
    } else if config.optional(&JOB_NAME)?.is_none() {
        let stem = Path::new(&name).file_stem().unwrap_or_default().to_string_lossy();
        config
            .set(&JOB_NAME, if held.is_some() { name.clone() } else { name_after_outputs(&stem, &prepared, outputs) });
    }
    if !config.get(&grete_plan::migrate::DROP)?.is_empty() {
        tell!(
            "note: an operator that an edit has changed starts empty, and counts only the rows from now on. For results over \
             all of the input, stop the job, empty its tables, and rewind it: grete checkpoint {name} --to oldest --reset-state"
        );
    }
    Ok(())
}

pub fn prepare(app: &App, config: &mut Config, name: &str, earlier: &str, text: &str) -> Result<Prepared> {
    config.set(&JOB_CLASS, grete_sql::JOB);
    let mut references = grete_sql::insert_script(config, name, earlier, text);
    grete_client::fetch_secrets(&mut references)?;
    config.extend(references.iter());
    config.origins().append(references.origins());
    let prepared = grete_sql::prepare(config, &app.library.functions)?;
    if prepared.has_job && !prepared.idle.is_empty() {
        tell!("note: these tune Flink, and have no effect here: {}", prepared.idle.join(", "));
    }
    Ok(prepared)
}

/// A script with the same name and outputs is an edit of the same job. One that only prints starts afresh when edited.
pub fn name_after_outputs(stem: &str, prepared: &Prepared, given: &[String]) -> String {
    let mut outputs = [&prepared.outputs, given].concat();
    if outputs.is_empty() {
        outputs.push(prepared.fingerprint.to_string());
    }
    outputs.sort();
    outputs.dedup();
    format!("{}-{:08x}", grete_sql::identifier(stem), partition_for(outputs.join("\n").as_bytes(), u32::MAX))
}

/// Has a script that names no place to run go to YARN in this very program. The folder must outlive the submission.
pub fn ship(config: &mut Config) -> Result<Option<tempfile::TempDir>> {
    use grete_client::{FACTORY_CLASS, PACKAGE_PATH};
    if config.optional(&JOB_CLASS)?.as_deref() != Some(grete_sql::JOB) {
        return Ok(None);
    } else if config.optional(&FACTORY_CLASS)?.is_none() {
        config.set(&FACTORY_CLASS, "yarn");
    }
    config.set(&grete_sql::PRINTS_IN_PLACE, grete_client::is_for_yarn(config)?);
    if !grete_client::is_for_yarn(config)? || config.optional(&PACKAGE_PATH)?.is_some() {
        return Ok(None);
    }
    let folder = tempfile::TempDir::with_prefix("grete-")?;
    let path = folder.path().join("grete-dist.tar.gz");
    crate::cli::package::package_self(&path)?;
    config.set(&PACKAGE_PATH, path.display());
    Ok(Some(folder))
}

/// Refuses a new job that is named after its outputs, if the same script has written one of them as another job.
pub async fn refuse_second_start(plan: &Plan, systems: &Systems, recorded: &RecordedModel) -> Result<()> {
    let is_script = systems.config().optional(&JOB_CLASS)?.as_deref() == Some(grete_sql::JOB);
    let stem = stem_of(&plan.job.name).filter(|_| is_script && !plan.bounded);
    if stem.is_none() || recorded.get(plan, systems).await?.is_some() {
        return Ok(());
    }
    // Not every principal may list streams.
    let streams = systems.log(&plan.log_system)?.list().await.unwrap_or_default();
    let names = streams.iter().filter_map(|stream| stream.split('.').nth(1)).filter(|name| stem_of(name) == stem);
    for name in BTreeSet::from_iter(names) {
        let mut earlier = plan.clone();
        earlier.job.name = name.into();
        let written = grete_am::recorded_model(&earlier, systems).await?.unwrap_or_default().outputs;
        let is_shared = |output: &&StreamName| plan.graph.outputs().iter().any(|it| plan.streams[&it.id] == **output);
        if let Some(output) = written.values().find(is_shared) {
            return Err(Error::config(format!(
                "job {name} has written {output}, and this job would write it all again"
            ))
            .remedy(format!("to go on as that job, pass --name {name}; to start afresh, pass any other name")));
        }
    }
    Ok(())
}

/// The script's part of a name that [`name_after_outputs`] has made.
fn stem_of(name: &str) -> Option<&str> {
    let (stem, hash) = name.rsplit_once('-')?;
    (hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok()).then_some(stem)
}
