//! A new user's way, from the repository to a job on YARN. It sees what is committed, not the working tree.

use std::path::Path;
use std::process::Command;

use crate::support::hadoop::{self, OwnGrid};
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::until;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// Builds share one folder, which is kept, so that only the first is slow.
#[track_caller]
fn shell(folder: &Path, script: &str) {
    let mut bash = Command::new("bash");
    bash.args(["-euc", script])
        .current_dir(folder)
        .envs(hadoop::variables())
        .env("XDG_STATE_HOME", folder.join("state"));
    bash.env("CARGO_PROFILE_DEV_DEBUG", "false");
    bash.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside")).env("REPOSITORY", REPOSITORY);
    assert!(bash.status().unwrap().success(), "{script}");
}

#[test]
#[ignore = "needs Kafka, and replaces the Hadoop cluster"]
fn an_installed_grete_makes_tests_packages_and_submits_a_job() {
    let (home, name, brokers) = (tempfile::tempdir().unwrap(), unique("clicks"), Brokers::shared());
    let (home, bootstrap) = (home.path(), brokers.bootstrap());
    shell(
        home,
        r#"cargo install --debug --locked --root prefix --git "file://$REPOSITORY" --rev "$(git -C "$REPOSITORY" rev-parse HEAD)" grete"#,
    );
    shell(home, &format!("prefix/bin/grete new {name} && cd {name} && grep 'git = .file:' Cargo.toml && cargo test"));
    let _grid = OwnGrid::start("");
    shell(
        &home.join(&name),
        &format!(
            r#"PATH=$PWD/../prefix/bin:$PATH
            echo '{{"user": "ada", "page": "/"}}' | grete produce kafka://{bootstrap}/{name} --partitions 2
            package=$(grete package --profile dev)
            grete submit --config-path config/{name}.properties --package "$package" \
                --config systems.kafka.producer.bootstrap.servers={bootstrap} \
                --config streams.clicks.samza.physical.name={name} --config streams.click-counts.samza.physical.name={name}-out"#
        ),
    );
    until("the click is counted", || brokers.read(&format!("{name}-out"), "%k=%s") == ["ada=1"]);
    shell(&home.join(&name), &format!("../prefix/bin/grete stop {name}"));
}

#[test]
#[ignore = "needs minutes"]
fn every_crate_can_be_published() {
    shell(Path::new(REPOSITORY), "cargo package --workspace --allow-dirty --exclude package-template");
}
