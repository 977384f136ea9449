//! The examples and the built-in jobs give the right answer, also when their containers are killed.

mod batch;
mod flights;
mod streaming;

use std::fs;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::support::hadoop;
use crate::support::hdfs::HdfsFolder;
use crate::support::kafka::unique;
use crate::support::sandbox::{Sandbox, signal, until};

fn sorted(lines: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines.into_iter().map(Into::into));
    lines.sort();
    lines
}

/// Runs a command on container processes, and kills one of them at growing intervals until the job is done.
fn run_under_fire(sandbox: &Sandbox, line: &str) {
    let name = unique("fire");
    let settings = "--containers 2 --config job.factory.class=process --config task.commit.ms=20 \
                    --config cluster-manager.container.retry.count=-1";
    let mut job = sandbox.start(&format!("{line} {settings} --name {name}"));
    let (pid, mut kills, mut last_kill) = (job.child.id(), 0, Instant::now());
    until("the job ends", || {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let children = String::from_iter(threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))));
        let containers = Vec::from_iter(children.split_whitespace().map(|pid| pid.parse().unwrap()));
        if containers.len() < 2 {
            last_kill = Instant::now();
        } else if kills < 3 && last_kill.elapsed() >= Duration::from_millis(200 * kills as u64 + 100) {
            signal(containers[kills % 2], Signal::SIGKILL);
            (kills, last_kill) = (kills + 1, Instant::now());
        }
        assert!(!job.said().contains("SIGKILL") || !sandbox.passes_check(&name));
        job.has_ended()
    });
    assert!(job.wait().success() && kills > 0);
    assert_eq!(sandbox.status(&name)["state"], "succeeded");
}

/// Gives the result of a job on the sandbox's `text`, although containers are killed. `program` names the job's.
type Trial = fn(sandbox: &Sandbox, program: &str, job: &str) -> Vec<String>;

fn on_processes(sandbox: &Sandbox, _: &str, job: &str) -> Vec<String> {
    run_under_fire(sandbox, &format!("run {job} --input text --output out"));
    parts(sandbox, "out")
}

fn on_yarn(sandbox: &Sandbox, program: &str, job: &str) -> Vec<String> {
    let (hdfs, name) = (HdfsFolder::new(), unique(program));
    hdfs.write("in", fs::read(sandbox.path("text")).unwrap());
    let line = format!(
        "submit {job} --follow --name {name} --input hdfs://{0}/in --output hdfs://{0}/out --containers 2 --package {1} \
         --config yarn.container.memory.mb=512 --config task.commit.ms=100",
        hdfs.path,
        hadoop::package(program).display()
    );
    hadoop::submit_and_kill_a_container(sandbox, &line, &name);
    assert!(hdfs.names("out").contains(&"_SUCCESS".into()));
    sorted(hadoop::grid(&format!("hdfs dfs -cat {}/out/*", hdfs.path)).lines())
}

/// Makes two tests of each function that takes a [`Trial`].
macro_rules! here_and_on_yarn {
    ($($test:ident),+) => {$(
        mod $test {
            #[test]
            fn on_processes() {
                super::$test(crate::examples::on_processes);
            }

            #[test]
            #[ignore = "needs YARN and HDFS"]
            fn on_yarn() {
                super::$test(crate::examples::on_yarn);
            }
        }
    )+};
}
use here_and_on_yarn;

/// The lines in a folder of part files, which must be complete.
fn parts(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    assert!(sandbox.path(folder).join("_SUCCESS").exists());
    let files = fs::read_dir(sandbox.path(folder)).unwrap().map(|file| file.unwrap().path());
    sorted(String::from_iter(files.map(|file| fs::read_to_string(file).unwrap())).lines())
}

/// Lines of short words from few letters, so that many repeat.
fn text(lines: usize) -> String {
    use rand::{RngExt, SeedableRng};
    let mut random = rand::rngs::SmallRng::seed_from_u64(crate::support::streams::seed());
    let mut letter = |_| b"abcdeF   "[random.random_range(0..9)] as char;
    String::from_iter((0..lines).map(|_| String::from_iter((0..40).map(&mut letter)) + "\n"))
}

/// What a shell command prints, in the sandbox's folder and the C locale.
fn shell(sandbox: &Sandbox, command: &str) -> Vec<String> {
    let mut shell = std::process::Command::new("sh");
    let shell = shell.args(["-c", command]).env("LC_ALL", "C").current_dir(sandbox.path(""));
    sorted(crate::support::kafka::output(shell, b"").lines())
}

/// The coreutils' count of the words in a sandbox's `text`.
fn word_counts(sandbox: &Sandbox) -> Vec<String> {
    shell(sandbox, r#"tr -s '[:space:]' '\n' < text | grep . | sort | uniq -c | awk '{print $2 "\t" $1}'"#)
}
