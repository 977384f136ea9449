//! Runs a shell command in N containers: the smallest framework on YARN, built on the `grete-hadoop` crate alone.
//!
//! ```sh
//! cargo run -p distributed-shell -- 3 'echo "$SHELL_INDEX on $NM_HOST"'
//! ```
//!
//! The program is its own application master, so the nodes must see it under the same path.

use std::collections::BTreeSet;
use std::env;
use std::time::{Duration, UNIX_EPOCH};

use grete_hadoop::{
    Ask, FinalStatus, Launch, LocalResource, Phase, Registration, ResourceManager, Resources, Scheduler, Site,
    Submission, Visibility, inherited_credentials, text_for_environment,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SIZE: Resources = Resources { memory_mb: 256, cores: 1 };
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [mode, count] if mode == "--master" => master(count.parse()?).await,
        [count, command] => submit(count.parse()?, command).await,
        _ => Err("usage: distributed-shell N COMMAND".into()),
    }
}

/// A process that finds the user's command, unchanged, in `SHELL_COMMAND`.
fn launch(start: &str, command: &str) -> Result<Launch> {
    let command = text_for_environment("SHELL_COMMAND", command).ok_or("the command is too long")?;
    Ok(Launch {
        environment: [("SHELL_COMMAND".into(), command)].into(),
        command: format!("{start} 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"),
        ..Launch::default()
    })
}

async fn submit(count: u64, command: &str) -> Result<()> {
    let mut resource_manager = ResourceManager::new(&Site::for_yarn()?)?;
    let (id, _) = resource_manager.new_application().await?;
    let program = env::current_exe()?;
    let program = LocalResource {
        url: url::Url::from_file_path(&program).map_err(|()| "the program has no absolute path")?,
        size: None,
        modified_ms: program.metadata()?.modified()?.duration_since(UNIX_EPOCH)?.as_millis().try_into()?,
        archive: false,
        visibility: Visibility::Application,
    };
    let submission = Submission {
        id,
        name: "distributed-shell".into(),
        kind: "Shell".into(),
        queue: None,
        launch: Launch {
            resources: [("master".into(), program)].into(),
            ..launch(&format!("./master --master {count}"), command)?
        },
        resources: SIZE,
        label: None,
        max_attempts: 1,
        failures_validity: Duration::ZERO,
    };
    resource_manager.submit(&submission).await?;
    println!("{id}");
    loop {
        let application = resource_manager.application(id).await?.ok_or("YARN has lost the application")?;
        match application.phase {
            Phase::Pending | Phase::Running => tokio::time::sleep(POLL_INTERVAL).await,
            Phase::Succeeded => return Ok(()),
            Phase::Failed | Phase::Killed => return Err(application.diagnostics.into()),
        }
    }
}

async fn master(count: u64) -> Result<()> {
    let registration = Registration { host: env::var("NM_HOST")?, port: 0, tracking_url: String::new() };
    let mut scheduler = Scheduler::new(&Site::for_yarn()?, &mut inherited_credentials()?, registration)?;
    let mut unstarted = BTreeSet::from_iter(0..count);
    unstarted.iter().for_each(|index| scheduler.ask(*index, Ask { resources: SIZE, place: None, label: None }));
    let (mut running, mut failures) = (BTreeSet::new(), 0);
    while !unstarted.is_empty() || !running.is_empty() {
        let update = scheduler.heartbeat().await?;
        for allocation in update.allocated {
            let Some(index) = allocation.ask.filter(|index| unstarted.remove(index)) else {
                scheduler.release(allocation.id);
                continue;
            };
            // Two shells parse the start, and the first must leave the variable to the second.
            let mut launch = launch(r#"bash -c \"\$SHELL_COMMAND\""#, &env::var("SHELL_COMMAND")?)?;
            launch.environment.insert("SHELL_INDEX".into(), index.to_string());
            allocation.start(&launch).await?;
            running.insert(allocation.id);
        }
        failures += update.completed.iter().filter(|it| running.remove(&it.id) && it.exit_status != 0).count();
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    let status = if failures == 0 { FinalStatus::Succeeded } else { FinalStatus::Failed };
    Ok(scheduler.finish(status, &format!("{failures} of {count} commands failed")).await?)
}
