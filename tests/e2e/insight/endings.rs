//! What a run says when it ends, and how it takes Ctrl-C and a reader who goes away.

use std::io::read_to_string;
use std::process::{Child, Stdio};

use nix::sys::signal::Signal;

use super::Local;
use crate::support::sandbox::{GRETE, Sandbox, example, signal, until};

/// A process whose stdout nobody reads unless the test does. It is killed when this is dropped.
struct Piped(Child);

impl Piped {
    fn start(sandbox: &Sandbox, line: &str, stdout: impl Into<Stdio>) -> Self {
        Self(sandbox.command(line).stdout(stdout).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Gives its exit status and its stderr.
    fn end(&mut self) -> (Option<i32>, String) {
        until("it ends", || self.0.try_wait().unwrap().is_some());
        (self.0.wait().unwrap().code(), read_to_string(self.0.stderr.take().unwrap()).unwrap())
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn a_run_that_skips_every_record_says_so_and_so_does_its_status() {
    let sandbox = Sandbox::new(example("trials"));
    sandbox.write("in", "fail a\nfail b\n");
    let output = sandbox.output("run obey --input in --config streams.orders.on.error=skip", "");
    for said in [String::from_utf8(output.stderr).unwrap(), sandbox.run("status obey")] {
        assert!(said.contains("0 out, 2 skipped, 0 of them dead-lettered, 0 late"), "{said}");
    }
    assert_eq!(sandbox.status("obey")["records"]["records_skipped"], 2);
}

#[test]
fn status_watches_a_job_to_its_end_and_remembers_that() {
    let mut job = Local::start("obey", 1, "");
    let mut watcher = job.sandbox.start("status seen --watch --json");
    job.send("count a\ncount a");
    until("it has shown the job twice", || watcher.said().lines().count() >= 2);
    until("both are done", || job.sandbox.run("consume embedded:out").lines().count() == 2);
    job.process.interrupt();
    assert!(watcher.wait().success());
    assert!(watcher.said().lines().last().unwrap().contains(r#""state":"stopped""#));
    let summary = "Records, over all stages: 2 in, 2 out, 0 skipped, 0 late\nCOUNTER  VALUE\ncounted  2\n";
    assert_eq!(job.process.said().split_once('\n').unwrap().1, summary, "a healthy job is quiet until its end");
    let status = job.sandbox.run("status seen");
    assert!(status.starts_with("seen_1 stopped\n") && status.replace("\n\n", "\n").ends_with(summary), "{status}");
    job.sandbox.fails("scale seen 1", 1, &["not running"]);
}

#[test]
fn stopping_an_unfinished_batch_job_is_a_failure() {
    let by_ctrl_c: fn(&Sandbox, &Piped) = |_, job| signal(job.0.id(), Signal::SIGINT);
    let by_command: fn(&Sandbox, &Piped) = |sandbox, _| drop(sandbox.run("stop obey"));
    for (line, stop) in [
        ("run obey --input in --output out", by_ctrl_c),
        ("run obey --input in", by_command),
        ("submit obey --input in --output out --config job.factory.class=thread", by_command),
    ] {
        let sandbox = Sandbox::new(example("trials"));
        sandbox.write("in", "sleep a 30\n".repeat(10_000));
        let mut job = Piped::start(&sandbox, line, Stdio::null());
        sandbox.await_healthy("obey");
        stop(&sandbox, &job);
        let (code, said) = job.end();
        assert!(code == Some(1) && said.contains("stopped before the end of its input"), "{line}: {said}");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let sandbox = Sandbox::new(GRETE);
    sandbox.write("in", "a line\n".repeat(100_000));
    for line in
        ["run copy --name copy --input in", "status copy", "status copy --json", "list --all", "plan copy --input in"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let (code, said) = Piped::start(&sandbox, line, writer).end();
        assert!(code == Some(0) && said.lines().all(|line| line.starts_with("Records")), "{line}: {said}");
    }
}

#[test]
fn a_closed_or_full_stderr_changes_no_outcome() {
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let full = || Stdio::from(std::fs::File::create("/dev/full").unwrap());
    for stderr in [closed, full] {
        let sandbox = Sandbox::new(GRETE).with("GRETE_LOG", "info");
        sandbox.write("in", "a line\n");
        for (line, code, printed) in [
            ("run copy --name copy --input in", 0, "a line\n"),
            ("stop copy", 0, ""),
            ("status absent", 1, ""),
            ("sql SELEC", 2, ""),
        ] {
            let output = sandbox.command(line).stderr(stderr()).output().unwrap();
            assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), printed.as_bytes()), "{line}");
        }
    }
}

#[test]
fn ctrl_c_ends_a_run_whose_output_nobody_reads_and_the_next_prints_the_rest() {
    let sandbox = Sandbox::new(GRETE);
    sandbox.feed("produce embedded:in", (0..100_000).map(|number| format!("{number}\n")).collect::<String>());
    let mut job = Piped::start(&sandbox, "run copy --name copy --input embedded:in", Stdio::piped());
    until("all is copied", || sandbox.status("copy")["records"]["records_out"] == 100_000);
    signal(job.0.id(), Signal::SIGINT);
    let (code, said) = job.end();
    assert!(code == Some(1) && said.contains("nothing reads the standard output"), "{said}");

    let printed = read_to_string(job.0.stdout.take().unwrap()).unwrap();
    let rest = sandbox.run("run copy --name copy --input embedded:in --until-caught-up");
    let first_again: usize = rest.lines().next().unwrap().parse().unwrap();
    assert!(first_again <= printed.lines().count() && first_again + rest.lines().count() == 100_000);
    assert!(sandbox.run("plan copy --input embedded:in").contains("the terminal, at-least-once"));
}
