//! Each provider is found through the ordinary settings.

use std::process::Command;

/// The job's stdout and stderr.
fn submit(line: &str) -> std::io::Result<[String; 2]> {
    let (folder, mut command) = (tempfile::tempdir()?, Command::new(env!("CARGO_BIN_EXE_providers")));
    command.arg("submit").args(line.split(' ')).current_dir(&folder).env("XDG_STATE_HOME", folder.path());
    let output = command.env_remove("HADOOP_CONF_DIR").output()?;
    Ok([output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned()))
}

#[test]
fn the_framework_chooses_the_new_factory_and_the_url_the_new_system() -> std::io::Result<()> {
    let [squares, said] = submit("--input count-to:4 --output - --config mapreduce.framework.name=timed")?;
    assert_eq!(squares, "0\n1\n4\n9\n");
    assert_eq!(said, "Records, over all stages: 4 in, 4 out, 0 skipped, 0 late\n");
    let [_, said] = submit("--input count-to:4 --output - --config mapreduce.framework.name=other")?;
    assert!(
        said.contains("Cannot initialize Cluster for mapreduce.framework.name = other:\n  timed: does not"),
        "{said}"
    );
    Ok(())
}

#[test]
fn the_new_reporter_is_called_until_the_factory_stops_the_job() -> std::io::Result<()> {
    let settings = [
        "job.factory.class=timed",
        "timed.limit.ms=3000",
        "metrics.reporters=stderr",
        "metrics.reporter.stderr.interval=1",
    ];
    let [_, said] =
        submit(&format!("--input count-to:9000000000000 --output out --config {}", settings.join(" --config ")))?;
    assert!(said.starts_with("squares_1 has processed"), "{said}");
    Ok(())
}
