use std::io::{Read, Write};
use std::net::TcpStream;

use super::Local;
use crate::support::sandbox::{Sandbox, example, until};

fn tally() -> Local {
    let job = Local::start("tally", 4, "job.container.count=2");
    job.send(&(0..250).map(|number| format!("{number}\n")).collect::<String>());
    until("all are committed", || job.sandbox.run("consume embedded:out").lines().count() == 250);
    job
}

#[test]
fn an_operators_store_is_read_page_by_page_and_by_the_keys_that_are_shown() {
    let sandbox = Sandbox::new(example("guide"));
    let order = |id| format!(r#"{{"id": "o{id}", "shop": "north", "time": 1700000000000}}"#) + "\n";
    sandbox.feed("produce embedded:orders", String::from_iter((0..5).map(order)));
    sandbox.run("produce embedded:payments");
    let job = "--name shop --input orders=embedded:orders --input payments=embedded:payments";
    sandbox.run(&format!("run {job} --until-caught-up"));
    sandbox.fails("state shop paid-left", 1, &["add --stopped"]);
    sandbox.fails("state shop paid-left --stopped", 2, &["the arguments that the job is run with", "not bound"]);

    let state = format!("state shop paid-left --stopped {job}");
    let (all, first) = (sandbox.run(&state), sandbox.output(&format!("{state} --limit 2"), ""));
    let hint = String::from_utf8(first.stderr).unwrap();
    let rest = sandbox.run(&format!("{state} {}", hint.split_once("use ").unwrap().1));
    assert_eq!((String::from_utf8(first.stdout).unwrap() + &rest, all.lines().count()), (all.clone(), 5));
    for line in all.lines() {
        assert_eq!(sandbox.run(&format!("{state} {}", line.split_once('\t').unwrap().0)), format!("{line}\n"));
    }
}

#[test]
fn stores_are_read_by_key_and_by_range_in_their_codecs_words() {
    let job = tally();
    let entries = |line: &str| -> Vec<String> {
        let lines = job.sandbox.run(&format!("state seen {line}"));
        lines.lines().map(|line| line.rsplit_once('\t').unwrap().0.replace('\t', "=")).collect()
    };
    assert_eq!(entries("totals 47"), ["47=3"]);
    assert_eq!(entries("totals --from 46 --to 5"), ["46=3", "47=3", "48=2", "49=2"]);
    assert_eq!(entries("totals --limit 3"), ["0=3", "1=3", "10=3"]);
    assert_eq!(entries("totals --limit 1000").len(), 101);
    let counts =
        entries("seen all").into_iter().map(|entry| entry.strip_prefix("all=").unwrap().parse::<u32>().unwrap());
    assert_eq!(counts.sum::<u32>(), 250);
    job.sandbox.fails("state seen totals 999", 1, &["no key \"999\""]);
    job.sandbox.fails("state seen totals many", 2, &["\"many\" is not a key"]);
    job.sandbox.fails("state seen absent 1", 2, &["no store absent", "seen, totals"]);
    job.sandbox.fails("state seen totals --task 4", 2, &["0 to 3"]);

    // The runbook's own lines.
    let runbook = include_str!("../../../docs/operations.md");
    let script = runbook.split("```").find(|block| block.contains("--cacert")).unwrap().trim_start_matches("sh");
    let ask = |state: &Local, script: &str| {
        let bash = Sandbox::new("bash").with("XDG_STATE_HOME", state.sandbox.path(".state").to_str().unwrap());
        let bash = bash.with("run", &state.run()).with("am", job.address()).with("no_proxy", "*");
        String::from_utf8(bash.output("", script.replace("ada", "47")).stdout).unwrap()
    };
    let answer = ask(&job, script);
    assert!(answer.contains(r#""key":"47","value":"3""#), "{answer}");

    // A caller that trusts any AM still gets nothing without this run's key.
    let trusting = script.replace(r#"--cacert "$pem""#, "--insecure");
    assert_eq!(ask(&job, &trusting), answer);
    assert_eq!(ask(&job, &trusting.replace(r#"--cert "$pem""#, "")), "");
    assert_eq!(ask(&Local::start("obey", 1, ""), &trusting), "");
}

#[test]
fn requests_without_the_secret_or_out_of_bounds_are_refused_and_hold_nothing_up() {
    let job = tally();
    let send = |request: &str| {
        let mut stream = TcpStream::connect(job.address()).unwrap();
        // The server may hang up before it has read all.
        let _ = stream.write_all(request.as_bytes());
        stream
    };
    let code = |mut stream: TcpStream| {
        let mut start = [0; 12];
        stream.read_exact(&mut start).map_or("closed".into(), |()| String::from_utf8_lossy(&start[9..]).into_owned())
    };
    let post = |path: &str, rest: &str| send(&format!("POST {path} HTTP/1.1\r\nHost: am\r\n{rest}"));
    let slow: Vec<_> = ["GET / HTTP/1.1\r\n", "\x16\x03", ""].into_iter().cycle().take(50).map(send).collect();
    for path in ["/state", "/status", "/command", "/heartbeat", "/found"] {
        assert_eq!(code(post(path, "Content-Length: 2\r\n\r\n{}")), "403");
    }
    assert_eq!(code(post("/state", "Content-Length: 99999999\r\n\r\n")), "403");
    assert_eq!(code(send("no http\r\n\r\n")), "400");
    assert!(["431", "closed"].contains(&&*code(post("/state", &format!("x: {}\r\n\r\n", "x".repeat(300_000))))));
    assert!(job.sandbox.run("state seen totals 47").starts_with("47\t3"));
    assert!(slow.into_iter().map(code).all(|code| ["408", "closed"].contains(&&*code)));
    assert_eq!(job.sandbox.status("seen")["failures"], serde_json::json!([]));
}
