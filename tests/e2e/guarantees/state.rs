//! State is as large as it needs to be, and its local copy is never trusted too far.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Obey;
use crate::support::sandbox::until;

const SMALL: &str = "--config cluster-manager.container.memory.mb=64";

fn orders(verb: &str, keys: std::ops::Range<u32>, size: u32) -> String {
    keys.map(|key| format!("{verb} {key} {size}\n")).collect()
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

fn copy(from: &Path, to: &Path) {
    let _ = std::fs::remove_dir_all(to);
    assert!(Command::new("cp").arg("-r").args([from, to]).status().unwrap().success());
}

impl Obey {
    /// Checks the blobs of some keys. Gives the offsets of their changelog that the last start replayed.
    #[track_caller]
    fn check(&self, keys: std::ops::Range<u32>, size: u32, expected: &str) -> u64 {
        let before = self.answers().split_whitespace().count();
        self.order(orders("check", keys.clone(), size));
        let log = self.catch_up(SMALL);
        assert!(self.answers().split_whitespace().skip(before).eq(keys.map(|_| expected)), "{log}");
        let replayed = log.rsplit_once("store blobs is restored, by replaying ").unwrap().1;
        replayed.split(' ').next().unwrap().parse().unwrap()
    }

    fn state_folder(&self) -> PathBuf {
        self.sandbox.path(&format!(".grete/state/grete.{}.1", self.name))
    }
}

#[test]
fn a_restart_replays_only_what_the_local_copy_lacks() {
    let job = Obey::embedded();
    job.order(orders("fill", 0..1000, 100));
    job.catch_up(SMALL);
    assert_eq!(job.check(0..1000, 100, "whole"), 0);

    copy(&job.state_folder(), &job.sandbox.path("earlier"));
    job.order(orders("drop", 0..30, 0));
    job.catch_up(SMALL);
    copy(&job.sandbox.path("earlier"), &job.state_folder());
    assert_eq!(job.check(0..30, 100, "missing"), 30);

    std::fs::remove_dir_all(job.state_folder()).unwrap();
    assert_eq!(job.check(30..1000, 100, "whole"), 1030);
}

#[test]
fn a_copy_of_other_state_is_rebuilt() {
    let job = Obey::embedded();
    job.order(orders("fill", 0..100, 100));
    job.catch_up(SMALL);
    copy(&job.state_folder(), &job.sandbox.path("other"));
    job.sandbox.run(&job.line("checkpoint --to newest --reset-state"));
    job.order(orders("fill", 100..300, 100));
    job.catch_up(SMALL);
    copy(&job.sandbox.path("other"), &job.state_folder());
    assert_eq!(job.check(0..100, 100, "missing"), 200);
}

#[test]
#[ignore = "needs faketime"]
fn a_copy_that_may_have_missed_deletions_is_rebuilt() {
    let job = Obey::embedded();
    job.order(orders("fill", 0..100, 100));
    for (age, replayed) in [("-11h", 0), ("-13h", 100)] {
        let _ = std::fs::remove_dir_all(job.state_folder());
        let mut earlier = job
            .sandbox
            .within(&["faketime", "-m", "--exclude-monotonic", "-f", age], &job.line("run --until-caught-up"));
        assert!(earlier.output().unwrap().status.success());
        assert_eq!(job.check(0..100, 100, "whole"), replayed);
    }
}

#[test]
fn a_damaged_copy_is_rebuilt() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.fill(0),
        |bytes| bytes.iter_mut().skip(100_000).step_by(500_000).for_each(|byte| *byte ^= 1),
    ];
    // A small copy is read at the start, and a large one as it is needed.
    for size in [500, 10_000] {
        let job = Obey::embedded();
        job.order(orders("fill", 0..600, size));
        job.catch_up(SMALL);
        for damage in damages {
            for file in files_below(&job.state_folder()) {
                let mut bytes = std::fs::read(&file).unwrap();
                damage(&mut bytes);
                std::fs::write(file, bytes).unwrap();
            }
            assert_eq!(job.check(0..600, size, "whole"), 600);
        }
    }
}

#[test]
#[ignore = "needs root or user namespaces"]
fn a_full_disk_fails_the_job_and_loses_nothing() {
    for (folder, words) in [(".grete/state", "the state itself is safe"), ("log", "nothing that was committed is lost")]
    {
        let job = Obey::embedded();
        job.order(orders("fill", 0..1000, 10_000));
        job.sandbox.write(&format!("{folder}/.keep"), "");
        let own_streams = match folder {
            "log" => {
                "--config job.default.system=own --config systems.own.samza.factory=embedded --config systems.own.path=log"
            }
            _ => "",
        };
        let on_small_disk =
            ["unshare", "-rm", "sh", "-c", r#"mount -t tmpfs -o size=2m small "$0" && exec "$@""#, folder];
        let output = job
            .sandbox
            .within(&on_small_disk, &job.line(&format!("run --until-caught-up {SMALL} {own_streams}")))
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.rsplit("error: ").next().unwrap().contains(words), "{said}");
        job.check(0..1000, 10_000, "whole");
    }
}

#[test]
fn the_embedded_log_keeps_little_more_than_the_state() {
    let job = Obey::embedded();
    job.order(orders("fill", 0..20, 100_000));
    let mut running = job.sandbox.start(&job.line("run"));
    for round in 1..=30 {
        job.order(orders("fill", 0..20, 100_000) + "add round\n");
        until("it is committed", || {
            job.sandbox
                .output(&format!("consume {}", job.url("answers")), "")
                .stdout
                .ends_with(format!("={round}\n").as_bytes())
        });
    }
    running.interrupt();
    let bytes = std::fs::metadata(job.sandbox.path(".grete/log.sqlite")).unwrap().len();
    assert!(bytes < 30 << 20, "60 MB of changes to 2 MB of state take {bytes} bytes");
    std::fs::remove_dir_all(job.state_folder()).unwrap();
    job.check(0..20, 100_000, "whole");
}
