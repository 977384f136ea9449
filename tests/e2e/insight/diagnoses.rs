use super::Local;
use crate::support::hadoop::fetch;
use crate::support::kafka::{Brokers, unique};
use crate::support::proxy::{Fate, Proxy};
use crate::support::sandbox::{GRETE, Sandbox, until};

#[test]
fn a_crash_loop_is_named_with_its_place_and_only_status_quotes_the_error() {
    let job = Local::start("obey", 1, "yarn.container.retry.count=-1");
    job.send("panic a");
    let status = job.await_status(|status| status["diagnosis"] == "crash-loop");
    assert!(status["trouble"].as_str().unwrap().contains("as ordered") && status["remedy"].is_string(), "{status}");
    job.sandbox.fails("status seen --check", 1, &["not healthy"]);
    until("the page says so", || {
        fetch(&job.url).contains("times in a minute: task orders/0, stream in, partition 0, offset 0")
    });
    assert!(!fetch(&job.url).contains("as ordered"));
    assert!(
        fetch(&format!("{}metrics", job.url)).contains(r#"grete_trouble{grete_job="seen_1",diagnosis="crash-loop"} 1"#)
    );
}

#[test]
fn a_slow_stage_is_the_bottleneck_and_its_partition_falls_behind() {
    let job = Local::start("obey", 1, "");
    let status = job.await_status(|status| {
        job.send(&"sleep a 20\n".repeat(200));
        status["diagnosis"] == "falling-behind" && status["stages"][0]["is_bottleneck"] == true
    });
    assert!(status["trouble"].as_str().unwrap().starts_with("stream in, partition 0 is falling behind"), "{status}");
}

#[test]
#[ignore = "needs Kafka"]
fn an_unreachable_broker_is_named_while_it_lasts() {
    let (proxy, sandbox) = (Proxy::new(&Brokers::shared().ports), Sandbox::new(GRETE));
    let (name, topic) = (unique("copy"), format!("kafka://{}/{}", proxy.bootstrap(), unique("topic")));
    sandbox.run(&format!("produce {topic}"));
    let _job = sandbox.start(&format!("run copy --name {name} --input {topic} --output {topic}-copy"));
    until("it is healthy", || sandbox.status(&name)["healthy"] == true);
    proxy.set_rule(|_, _| Fate::Lose);
    until("it says why not", || sandbox.status(&name)["diagnosis"] == "system-unreachable");
    proxy.set_rule(|_, _| Fate::Pass);
    until("it is healthy again", || sandbox.status(&name)["healthy"] == true);
}

#[test]
fn status_watches_a_job_to_its_end_and_remembers_that() {
    let mut job = Local::start("obey", 1, "");
    let mut watcher = job.sandbox.start("status seen --watch --json");
    until("it has shown the job twice", || watcher.said().lines().count() >= 2);
    job.process.interrupt();
    assert!(watcher.wait().success());
    assert!(watcher.said().lines().last().unwrap().contains(r#""state":"stopped""#));
    assert!(job.sandbox.run("status seen").starts_with("seen_1 stopped\n"));
    assert_eq!(job.process.said().lines().count(), 1, "a healthy job is quiet");
    job.sandbox.fails("scale seen 1", 1, &["not running"]);
}

#[test]
fn bash_completes_commands_and_every_command_has_an_example() {
    let (grete, bash) = (Sandbox::new(GRETE), Sandbox::new("bash"));
    let ask = "COMP_WORDS=(grete sta); COMP_CWORD=1; _grete grete sta grete; echo ${COMPREPLY[@]}";
    assert_eq!(bash.feed("", grete.run("completions bash") + ask), "status state\n");
    let help = grete.run("--help");
    let commands =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = commands.filter(|command| *command != "help").collect();
    assert!(commands.len() > 12, "{help}");
    for command in commands {
        assert!(grete.run(&format!("{command} --help")).contains("Example"), "{command}");
    }
}
