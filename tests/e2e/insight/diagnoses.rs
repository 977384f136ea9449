use grete_core::batch::RawRecord;
use grete_core::now_ms;
use nix::sys::signal::Signal;
use serde_json::Value;

use super::Local;
use crate::support::hadoop::fetch;
use crate::support::health::SHORT_MEMORY;
use crate::support::kafka::{Brokers, unique};
use crate::support::proxy::{Fate, Proxy};
use crate::support::sandbox::{GRETE, Sandbox, example, signal, until};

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
    job.sandbox.await_healthy("seen");
}

#[test]
fn lag_grows_while_a_slow_service_keeps_its_partition_from_being_fetched() {
    let job = Local::start("obey", 1, "task.max.concurrency=1");
    let mut sent = 0;
    job.await_status(|status| {
        job.send(&"call a 100\n".repeat(300));
        sent += 300;
        status["diagnosis"] == "falling-behind"
    });
    job.sandbox.fails("status seen --check", 1, &["not healthy"]);
    job.await_status(|status| {
        let total = |name: &str| status["total"][name].as_u64().unwrap();
        total("lag") + total("records_in") == sent
    });
}

#[test]
fn a_failed_container_is_trouble_for_a_moment() {
    let job = Local::start("obey", 1, &format!("job.factory.class=process\n{SHORT_MEMORY}"));
    signal(job.container(), Signal::SIGKILL);
    let status = job.sandbox.await_diagnosis("seen", "container-failed");
    assert!(status["trouble"].as_str().unwrap().contains("SIGKILL"), "{status}");
    assert!(!status["remedy"].as_str().unwrap().contains("grete logs"), "a local run has none: {status}");
    job.sandbox.await_healthy("seen");
}

#[test]
fn bad_records_are_trouble_for_a_moment() {
    for (policy, diagnosis, kept) in [("skip", "records-skipped", 0), ("dead-letter", "records-dead-lettered", 1)] {
        let job = Local::start("obey", 1, &format!("streams.orders.on.error={policy}\n{SHORT_MEMORY}"));
        job.send("add a\nfail a");
        assert_eq!(job.sandbox.await_diagnosis("seen", diagnosis)["diagnosis"], diagnosis);
        job.sandbox.await_healthy("seen");
        assert!(job.sandbox.run("status seen").contains(&format!(" 1 skipped, {kept} of them dead-lettered")));
        until("the page says so", || fetch(&job.url).contains("<b>1</b> skipped"));
    }
}

#[test]
fn the_page_shows_gretes_own_words_from_within_a_task() {
    let job = Local::start("obey", 1, "task.callback.timeout.ms=100");
    job.send("call a 600000");
    job.sandbox.await_diagnosis("seen", "service-away");
    until("the page says why", || fetch(&job.url).contains("offset 0: a call got no reply within 100 ms"));
}

#[test]
fn a_commit_that_waits_for_ever_is_trouble_until_it_lands() {
    let job = Local::start("obey", 1, "task.transaction.timeout.ms=2000");
    job.sandbox.write("not-yet", "");
    job.send("call not-yet 10");
    job.sandbox.await_diagnosis("seen", "no-commits");
    std::fs::remove_file(job.sandbox.path("not-yet")).unwrap();
    job.sandbox.await_healthy("seen");
}

#[test]
fn a_silent_partition_that_holds_time_back_is_named_and_late_records_are_trouble() {
    let sandbox = Sandbox::new(example("cookbook"));
    for topic in ["views", "clicks"] {
        sandbox.run(&format!("produce embedded:{topic}"));
    }
    let inputs = "--input views=embedded:views --input clicks=embedded:clicks";
    let job = Local::launch(sandbox, &format!("stream-join {inputs} --config {SHORT_MEMORY}"));
    let view = |time: i64| {
        let record = RawRecord {
            timestamp: time,
            value: Some(br#"{"user":"a","page":"/","country":"GB"}"#),
            ..RawRecord::default()
        };
        job.append("views", &record);
    };
    view(now_ms());
    let status = job.sandbox.await_diagnosis("seen", "time-held-back");
    assert!(status["trouble"].as_str().unwrap().contains("by stream clicks, partition 0"), "{status}");
    assert!(status["remedy"].as_str().unwrap().contains("task.watermark.idle.ms"), "{status}");
    until("the page marks it", || {
        fetch(&job.url)
            .contains(r#"clicks, partition 0</td><td class="any">none yet</td><td class="any"><b>holds the rest"#)
    });

    job.sandbox.feed("produce embedded:clicks --key-separator |", "/|tea");
    job.sandbox.await_healthy("seen");
    view(now_ms() - 3_600_000);
    assert_eq!(job.sandbox.await_diagnosis("seen", "records-late")["records"]["records_late"], 1);
    job.sandbox.await_healthy("seen");
}

#[test]
#[ignore = "needs Kafka"]
fn an_unreachable_broker_is_named_and_lag_is_unknown_while_it_lasts() {
    let (proxy, sandbox) = (Proxy::new(&Brokers::shared().ports), Sandbox::new(GRETE));
    let (name, topic) = (unique("copy"), format!("kafka://{}/{}", proxy.bootstrap(), unique("topic")));
    sandbox.run(&format!("produce {topic}"));
    let _job = sandbox.start(&format!("run copy --name {name} --input {topic} --output {topic}-copy"));
    sandbox.await_healthy(&name);
    let lags = |status: Value| {
        let stage = &status["stages"][0];
        [&status["total"], stage, &stage["partitions"][0]].map(|part| part["lag"].as_u64())
    };
    until("its lag is known", || lags(sandbox.status(&name)) == [Some(0); 3]);
    proxy.set_rule(|_, _| Fate::Lose);
    assert_eq!(lags(sandbox.await_diagnosis(&name, "system-unreachable")), [None; 3]);
    proxy.set_rule(|_, _| Fate::Pass);
    sandbox.await_healthy(&name);
    until("its lag is known again", || lags(sandbox.status(&name)) == [Some(0); 3]);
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

#[test]
fn a_watched_file_that_breaks_off_is_named_until_it_is_gone() {
    let sandbox = Sandbox::new(crate::support::sandbox::GRETE);
    sandbox.write("in/whole", "a\n");
    let job = Local::launch(sandbox, "copy --input in --config streams.input.watch=true");
    job.sandbox.write("cut.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b");
    let minute_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
    std::fs::File::open(job.sandbox.path("cut.gz")).unwrap().set_modified(minute_ago).unwrap();
    std::fs::rename(job.sandbox.path("cut.gz"), job.sandbox.path("in/cut.gz")).unwrap();
    assert!(job.sandbox.await_diagnosis("seen", "unfinished-file")["trouble"].to_string().contains("cut.gz"));
    std::fs::remove_file(job.sandbox.path("in/cut.gz")).unwrap();
    job.sandbox.await_healthy("seen");
}
