//! Whole jobs over files, here and on HDFS.

mod hdfs;
mod long;
mod ordinary;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::hdfs::{HdfsFolder, ROOT};
use crate::support::kafka::unique;
use crate::support::sandbox::{GRETE, Sandbox, example, sorted, until};
use crate::support::streams::seed;

fn packed(tool: &str, text: &str) -> Vec<u8> {
    let mut packer = Command::new(tool).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    packer.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    packer.wait_with_output().unwrap().stdout
}

/// By path, the files below a folder.
fn files_in(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(sandbox.path(folder)).into_iter().flatten().flatten() {
        let path = format!("{folder}/{}", entry.file_name().display());
        files.extend(
            std::fs::read_to_string(entry.path())
                .map_or_else(|_| files_in(sandbox, &path), |text| [(path.clone(), text)].into()),
        );
    }
    files
}

/// A text, and its words' counts.
pub fn words(lines: u64) -> (String, String) {
    let text: String = (0..lines).map(|line| format!("w{} x{} the\n", line % 1013, line * line % 5003)).collect();
    let mut counts = BTreeMap::<_, u64>::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    let counts = counts.iter().map(|(word, count)| format!("{word}\t{count}\n")).collect();
    (text, counts)
}

#[test]
fn folders_and_globs_name_their_files() {
    let grete = Sandbox::new(GRETE);
    for name in ["a/1.txt", "a/2.log", "a/_SUCCESS", "a/.hidden", "a/deep/3.txt", "b/4.txt", "c/5.txt"] {
        grete.write(&format!("in/{name}"), format!("{name}\n"));
    }
    grete.write("in/b/6.txt.gz", packed("gzip", "b/6\n"));
    for (url, expected) in [
        ("in/a", "a/1.txt a/2.log a/deep/3.txt"),
        ("in/*/*.txt", "a/1.txt b/4.txt c/5.txt"),
        ("*/{b,c}/[5-6]*", "b/6 c/5.txt"),
        ("./in/?/deep", "a/deep/3.txt"),
    ] {
        assert_eq!(sorted(&grete.run(&format!("consume {url}"))).join(" "), expected, "{url}");
    }
    grete.fails("consume in/*.csv", 2, &["does not exist"]);
    grete.fails("consume in/{a", 2, &["no valid glob"]);
}

#[test]
fn splits_give_each_line_to_one_task() {
    let (grete, (text, _)) = (Sandbox::new(GRETE), words(1000));
    grete.write("plain", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    grete.write("packed", packed("gzip", &text));
    for (input, parts) in [("plain", 16), ("packed", 1)] {
        grete.run(&format!(
            "run copy --input {input} --output {input}-out --containers 2 --config streams.input.split.bytes=1024"
        ));
        let files = files_in(&grete, &format!("{input}-out"));
        assert_eq!(files.len(), parts + 1, "{:?}", files.keys());
        assert!(files.into_values().collect::<String>() == text);
    }
}

#[test]
fn output_is_marked_whole_and_never_overwritten() {
    let grete = Sandbox::new(GRETE);
    grete.write("in", "b a b\n");
    grete.run("run word-count --input in --output out");
    let files = files_in(&grete, "out");
    assert_eq!(Vec::from_iter(files.values()), ["", "a\t1\nb\t2\n"]);
    assert!(files.contains_key("out/_SUCCESS"));
    grete.fails("run word-count --input in --output out", 2, &["already has files"]);
    assert_eq!(files_in(&grete, "out"), files);
}

#[test]
fn parts_roll_by_size_into_folders_by_event_time() {
    let trials = Sandbox::new(example("trials"));
    // More hours than may be open at once, in no order.
    let times = Vec::from_iter((0..60_000).map(|line: i64| line * 7919 % 40 * 3_600_000 + line));
    trials.write("in", times.iter().map(|time| format!("{time}\n")).collect::<String>());
    let run = "run stamp --input in --output out --config systems.files.roll.bytes=2000 --config task.commit.ms=1";
    trials.fails(&format!("{run} --config streams.stamped.time.folders=../%Y"), 2, &["relative path"]);
    trials.run(&format!("{run} --config streams.stamped.time.folders=dt=%Y-%m-%d/hour=%H"));
    let (files, mut all) = (files_in(&trials, "out"), Vec::<i64>::new());
    for (path, text) in &files {
        for time in text.lines().map(|line| line.parse::<i64>().unwrap()) {
            let hour = time / 3_600_000;
            assert!(
                path.starts_with(&format!("out/dt=1970-01-{:02}/hour={:02}/part-", 1 + hour / 24, hour % 24)),
                "{time} in {path}"
            );
            all.push(time);
        }
    }
    all.sort_by_key(|time| time % 3_600_000);
    assert!(all == times && files.len() > 41);
}

#[test]
fn a_watched_folder_gives_each_file_once() {
    let grete = Sandbox::new(GRETE);
    let run = "run copy --input in --output embedded:out --config streams.input.watch=true";
    let copied = || String::from_utf8(grete.output("consume embedded:out", "").stdout).unwrap();
    grete.fails(run, 2, &["does not exist"]);
    std::fs::create_dir(grete.path("in")).unwrap();
    let mut job = grete.start(run);
    grete.write("in/m", "first\n");
    until("it is copied", || copied() == "first\n");

    let (text, _) = words(200_000);
    grete.write("in/.z", &text);
    std::fs::File::open(grete.path("in/.z")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    std::fs::rename(grete.path("in/.z"), grete.path("in/z")).unwrap();
    until("it has begun", || copied().len() > 10);
    drop(job);
    std::fs::remove_file(grete.path("in/m")).unwrap();
    grete.write("in/a/b", "last\n");
    job = grete.start(run);
    until("all is copied", || copied().ends_with("last\n"));
    job.interrupt();
    assert!(copied() == format!("first\n{text}last\n"));

    grete.write("in/a/b", "last\nand more\n");
    grete.fails(run, 1, &["in/a/b has changed since it was read"]);
}

/// Kills a word count until it finishes by itself, after at least one kill.
fn count_despite_kills(grete: &Sandbox, options: &str, is_finished: impl Fn() -> bool) {
    let mut random = StdRng::seed_from_u64(seed());
    let run = format!(
        "run word-count {options} --containers 2 --config task.commit.ms=50 --config streams.lines.split.bytes=700000 \
         --config systems.files.roll.ms=100 --config systems.hdfs.roll.ms=100"
    );
    for kill in 1..5 {
        let mut job = grete.start(&run);
        until("a task runs", || job.said().contains("is restored") || job.has_ended());
        std::thread::sleep(Duration::from_millis(random.random_range(0..100 * kill)));
        drop(job);
        if is_finished() {
            return assert!(kill > 1, "the input is too short for this test");
        }
    }
    grete.run(&run);
}

#[test]
fn a_killed_job_resumes_from_a_folder_log() {
    let (grete, (text, counts)) = (Sandbox::new(GRETE).with("GRETE_LOG", "info"), words(300_000));
    grete.write("in", text);
    let options =
        "--input in --output out --config job.default.system=folder-log --config systems.folder-log.folder=logs";
    count_despite_kills(&grete, options, || grete.path("out/_SUCCESS").exists());
    assert!(sorted(&files_in(&grete, "out").into_values().collect::<String>()) == sorted(&counts));
    grete.fails(
        &format!("run copy {} --name endless", options.replace("--input in", "--input embedded:in")),
        2,
        &["only for jobs that end"],
    );
}

#[test]
#[ignore = "needs HDFS"]
fn a_job_over_hdfs_needs_nothing_else_and_leaves_only_its_output() {
    let (grete, hdfs, (text, counts)) =
        (Sandbox::new(GRETE).with("GRETE_LOG", "info"), HdfsFolder::new(), words(300_000));
    let (small, large) = text.split_at(text[..1000].rfind('\n').unwrap() + 1);
    hdfs.write("in/large", large);
    hdfs.write("in/small.gz", packed("gzip", small));
    let options = |output| {
        format!(
            "--input {} --output {} --config systems.folder-log.folder={}",
            hdfs.url("in/*"),
            hdfs.url(output),
            hdfs.url(&format!("{output}-logs"))
        )
    };
    count_despite_kills(&grete, &options("out"), || hdfs.names("out").contains(&"_SUCCESS".into()));
    let names = hdfs.names("out");
    assert!(names.iter().all(|name| name == "_SUCCESS" || name.starts_with("part-")), "{names:?}");
    assert!(sorted(&names.iter().map(|name| hdfs.read(&format!("out/{name}"))).collect::<String>()) == sorted(&counts));

    grete.run(&format!("run word-count {}", options("again")));
    assert_eq!(hdfs.names("again-logs"), [""; 0]);
    assert!(!grete.path(".grete/log.sqlite").exists());
    grete.fails(&format!("run word-count {}", options("again")), 2, &["already has files"]);
}

#[test]
#[ignore = "needs HDFS"]
fn hdfs_says_what_is_wrong() {
    let (grete, hdfs) = (Sandbox::new(GRETE), HdfsFolder::new());
    hdfs.write("in", "a\n");
    grete.fails(&format!("consume {}", hdfs.url("missing")), 2, &["does not exist"]);
    grete.fails("consume hdfs:///in", 2, &["fs.defaultFS", "HADOOP_CONF_DIR"]);
    grete.fails(&format!("produce {}", hdfs.url("in")), 2, &["is a file"]);
    let stranger = Sandbox::new(GRETE).with("HADOOP_USER_NAME", &unique("stranger"));
    stranger.fails(
        &format!("produce {ROOT}/{}", unique("forbidden")),
        1,
        &["Permission denied", "check its permissions"],
    );
}

#[test]
#[ignore = "needs HDFS"]
fn splits_know_their_hosts() {
    let hdfs = HdfsFolder::new();
    hdfs.write("large", vec![b'\n'; 17 << 20]);
    let mut config = grete_core::Config::from_iter([("streams.in.split.bytes", "9000000")]);
    let stream = grete_connector::locate(&mut config, &hdfs.url("large")).unwrap();
    config.bind("in", &stream);
    crate::support::streams::run(async {
        let source =
            grete_connector::Systems::new(&config, grete_connector::system::Patience::Brief).source(&stream.system)?;
        let hosts = source.hosts(&stream.name).await?;
        assert!(hosts.len() == 2 && hosts.iter().all(|hosts| hosts.len() == 1), "{hosts:?}");
        Ok(())
    });
}
