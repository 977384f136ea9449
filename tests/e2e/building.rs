//! In a job's crate, `grete` builds no more than a command needs, and says so.

use std::fs;

use serde_json::json;

use crate::support::sandbox::{GRETE, Sandbox};

const WARNING: &str = "which takes some minutes";

/// A crate whose `cargo` is `sh`, and so runs the scripts `metadata` and `build`. The program that it builds is `echo`.
fn job_crate() -> Sandbox {
    let sandbox = Sandbox::new(GRETE);
    let root = sandbox.path("").canonicalize().unwrap();
    let manifest = root.join("Cargo.toml");
    let package =
        json!({"name": "shop", "version": "1", "manifest_path": manifest, "dependencies": [{"name": "grete"}]});
    let metadata = json!({"packages": [package], "target_directory": root.join("target")});
    sandbox.write("Cargo.toml", "");
    sandbox.write("metadata", format!("echo '{metadata}'"));
    sandbox.write("build", format!("echo \"$*\" > built; echo '{}'", json!({"executable": "/bin/echo"})));
    std::os::unix::fs::symlink("/bin/sh", sandbox.path("cargo")).unwrap();
    sandbox
}

/// What a command did.
struct Done {
    /// The profile in which it built the crate.
    profile: Option<&'static str>,
    said: String,
}

fn run(sandbox: &Sandbox, line: &str) -> Done {
    let output = sandbox.command(line).env_remove("CARGO").env("PATH", sandbox.path("")).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let Ok(arguments) = fs::read_to_string(sandbox.path("built")) else { return Done { profile: None, said } };
    fs::remove_file(sandbox.path("built")).unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap().trim(), line, "the built program gets the command");
    Done { profile: Some(if arguments.contains("--release") { "release" } else { "debug" }), said }
}

#[test]
fn only_commands_that_handle_records_begin_a_release_build() {
    let sandbox = job_crate();
    for (profile, lines) in [
        ("debug", &["plan", "checkpoint", "dead-letters", "state shop totals --stopped"][..]),
        ("release", &["run", "submit", "savepoint --to saved"]),
    ] {
        for line in lines {
            let done = run(&sandbox, line);
            assert_eq!(done.profile, Some(profile), "{line}: {}", done.said);
            assert!(done.said.contains(&format!("Building shop ({profile}), {WARNING}")), "{line}: {}", done.said);
        }
    }
}

#[test]
fn commands_that_ask_a_running_job_build_nothing() {
    let sandbox = job_crate();
    for line in ["status shop", "list", "logs shop", "state shop totals"] {
        assert_eq!(run(&sandbox, line).profile, None, "{line}");
    }
}

#[test]
fn a_look_goes_on_from_the_build_that_is_there() {
    let sandbox = job_crate();
    for profile in ["debug", "release"] {
        sandbox.write(&format!("target/{profile}/shop"), "");
        let done = run(&sandbox, "plan");
        assert_eq!(done.profile, Some(profile));
        assert!(!done.said.contains(WARNING), "{}", done.said);
    }
}
