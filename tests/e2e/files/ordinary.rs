//! Files as people and programs really leave them.

use std::fs::rename;
use std::process::Command;

use super::{files_in, packed, words};
use crate::support::kafka::output;
use crate::support::sandbox::{GRETE, Sandbox, example, sorted, until};

const WATCH: &str = "run copy --name watch --input in --output embedded:out --config streams.input.watch=true";

fn consumed(grete: &Sandbox, url: &str) -> String {
    String::from_utf8(grete.output(&format!("consume {url}"), "").stdout).unwrap()
}

#[test]
#[ignore = "needs the compressors' own tools"]
fn compressed_files_are_read_and_written_as_their_own_tools_do() {
    let grete = Sandbox::new(GRETE);
    grete.write("text", "red green\n");
    for (tool, suffix) in [("gzip", "gz"), ("bzip2", "bz2"), ("xz", "xz"), ("zstd", "zst"), ("lz4", "")] {
        grete.write("in", [packed(tool, "red\n"), packed(tool, "green\n")].concat());
        assert_eq!(grete.run("consume in"), "red\ngreen\n", "{tool}");
        if !suffix.is_empty() {
            grete.run(&format!("run copy --input text --output {tool} --config streams.output.compression={tool}"));
            let part = grete.path(&format!("{tool}/part-00000-00000.{suffix}"));
            assert_eq!(output(Command::new(tool).arg("-dc").arg(part), b""), "red green\n");
        }
    }
    grete.write("in", [&b"\x50\x2a\x4d\x18\x04\0\0\0\0\0\0\0"[..], &packed("zstd", "as pzstd\n")].concat());
    assert_eq!(grete.run("consume in"), "as pzstd\n");
    output(Command::new("tar").args(["-czf", "in", "text"]).current_dir(grete.path("")), b"");
    grete.fails("run word-count --input in", 1, &["cannot read in", "a tar archive"]);
}

#[test]
fn a_file_without_a_header_keeps_its_first_row() {
    let flights = Sandbox::new(example("flights"));
    flights.write("in.csv", "2013,1,1,5,5,3,5,5,5,UA,1,N1,EWR,ORD,1,1,5,5,2013-01-01T10:00:00Z\n");
    assert_eq!(flights.run("run by-carrier --input in.csv"), "UA,1,0,3\n");
    flights.run("produce embedded:rows in.csv");
    assert_eq!(flights.run("run by-carrier --input embedded:rows --bounded"), "UA,1,0,3\n");
}

#[test]
fn a_mistyped_url_makes_no_folder() {
    let grete = Sandbox::new(GRETE);
    grete.write("in", "x\n");
    for url in ["kafka:/broker:9092/t", "kafka//broker:9092/t", "broker.example:9092/t", "embeded:t"] {
        grete.fails(&format!("run copy --input in --output {url}"), 2, &["no system understands"]);
    }
    grete.write("config", "streams.output.samza.system=files\nstreams.output.samza.physical.name=out \n");
    grete.run("run copy --input in --config-path config");
    grete.run("run copy --input in --output ./at:noon");
    assert_eq!([consumed(&grete, "out"), consumed(&grete, "at:noon")], ["x\n", "x\n"]);
}

#[test]
fn a_value_with_a_line_break_is_a_bad_record_in_a_part_file() {
    let grete = Sandbox::new(GRETE);
    grete.write("in.csv", "note\n\"two\nlines\"\none\n");
    grete.run("produce embedded:t in.csv");
    let run = "run copy --input embedded:t --output out --bounded";
    grete.fails(run, 1, &["offset 0", "line break"]);
    grete.run(&format!("{run} --config streams.input.on.error=skip"));
    assert_eq!(consumed(&grete, "out"), "one\n");
}

#[test]
fn files_that_arrive_during_a_run_displace_none() {
    let grete = Sandbox::new(GRETE);
    let old = Vec::from_iter((0..200).map(|file| format!("old{file:03}\t1")));
    (0..200).for_each(|file| grete.write(&format!("in/old/{file}"), format!("old{file:03}\n")));
    let mut job = grete.start("run word-count --input in --output out --containers 2");
    let mut arrivals = 0..;
    until("the job has ended", || {
        grete.write("in/new/.hidden", "");
        rename(grete.path("in/new/.hidden"), grete.path(&format!("in/new/{}", arrivals.next().unwrap()))).unwrap();
        job.has_ended()
    });
    assert!(job.wait().success());
    assert_eq!(sorted(&consumed(&grete, "out")), old);
}

#[test]
fn a_file_added_to_a_side_input_waits_for_the_next_run() {
    let flights = Sandbox::new(example("flights"));
    flights.write("airlines/m.csv", "carrier,name\nUA,United\n");
    flights.run("produce embedded:flights");
    flights.run("produce embedded:weather");
    let run = "run in-rain --name side --input flights=embedded:flights --input weather=embedded:weather \
               --input airlines=airlines --output embedded:out \
               --config job.coordinator.monitor-partition-change.frequency.ms=20";
    let partitions_read = || flights.run(&run.replacen("run", "checkpoint", 1)).matches("airlines").count();
    let mut counts = Vec::new();
    for added in ["a", "b"] {
        let mut job = flights.start(run);
        until("it runs", || flights.status("side")["state"] == "running");
        flights.write(&format!("airlines/{added}.csv"), format!("carrier,name\n{added},Other\n"));
        let before = flights.status("side");
        until("it has gone on", || flights.status("side") != before);
        job.interrupt();
        counts.push(partitions_read());
    }
    assert!(counts[0] > 0 && counts[1] > counts[0], "{counts:?}");
}

#[test]
fn a_watched_file_is_read_once_whatever_it_is_renamed_to() {
    let grete = Sandbox::new(GRETE);
    let move_to = |from: &str, to: &str| rename(grete.path(from), grete.path(to)).unwrap();
    grete.write("in/a._COPYING_", "tor");
    grete.write("in/b.tmp", "two\n");
    grete.write("in/c.log", "three\n");
    let job = grete.start(WATCH);
    until("the log is read", || consumed(&grete, "embedded:out") == "three\n");
    grete.write("in/a._COPYING_", "torn no more\n");
    move_to("in/a._COPYING_", "in/a");
    move_to("in/b.tmp", "in/b");
    move_to("in/c.log", "in/c.log.1");
    grete.write("in/c.log", "four\n");
    until("the next log is read", || consumed(&grete, "embedded:out").contains("four"));
    drop(job);
    move_to("in/c.log.1", "in/c.log.2");
    output(Command::new("gzip").arg(grete.path("in/c.log.2")), b"");
    move_to("in/c.log", "in/c.log.1");
    grete.write("in/c.log", "five\n");
    let _job = grete.start(WATCH);
    until("the last log is read", || consumed(&grete, "embedded:out").contains("five"));
    assert_eq!(sorted(&consumed(&grete, "embedded:out")), ["five", "four", "three", "torn no more", "two"]);
}

#[test]
fn a_published_part_may_be_moved_away_but_an_unpublished_one_may_not() {
    let grete = Sandbox::new(GRETE);
    let run = "run copy --name mover --input embedded:in --output out --config systems.files.roll.ms=";
    let parts =
        |prefix: &str| Vec::from_iter(files_in(&grete, "out").into_iter().filter(|(path, _)| path.starts_with(prefix)));
    for line in ["one\n", "two\n"] {
        grete.feed("produce embedded:in", line);
        let job = grete.start(&format!("{run}1"));
        until("a part appears", || !parts("out/part").is_empty());
        drop(job);
        let (path, text) = parts("out/part").remove(0);
        assert_eq!(text, line);
        rename(grete.path(&path), grete.path("taken")).unwrap();
    }
    grete.feed("produce embedded:in", "three\n");
    let job = grete.start(&format!("{run}600000"));
    let checkpoint = || grete.output("checkpoint copy --name mover --input embedded:in --output out", "").stdout;
    until("it is committed", || {
        String::from_utf8(checkpoint()).unwrap().split_whitespace().filter(|word| *word == "3").count() > 1
    });
    drop(job);
    parts("out/.part").iter().for_each(|(path, _)| std::fs::remove_file(grete.path(path)).unwrap());
    grete.fails(&format!("{run}1"), 1, &["is gone, but the job's checkpoint counts on it"]);
}

#[test]
fn many_small_files_share_tasks_and_a_huge_line_is_counted() {
    let grete = Sandbox::new(GRETE);
    let (text, counts) = words(100_000);
    let lines = Vec::from_iter(text.lines());
    lines[..1000].iter().enumerate().for_each(|(file, line)| grete.write(&format!("in/{file}"), line));
    grete.write("in/huge", lines[1000..].join(" "));
    assert!(grete.run("plan word-count --input in").contains("lines ×63"));
    assert!(sorted(&grete.run("run word-count --input in")) == sorted(&counts));
}

#[test]
fn a_job_that_reads_text_refuses_parquet() {
    let grete = Sandbox::new(GRETE);
    grete.write("rows.json", "{\"line\":\"red green\"}\n");
    grete.write("job.properties", "streams.output.schema=line STRING\n");
    grete.run("run copy --input rows.json --output rows.parquet --config-path job.properties");
    grete.fails("run word-count --input rows.parquet", 1, &["it is a Parquet file"]);
}

#[test]
fn consume_prints_files_in_the_order_of_their_names() {
    let grete = Sandbox::new(GRETE);
    let texts = Vec::from_iter((0..20).map(|file| format!("{file}\n").repeat(if file == 0 { 200_000 } else { 1 })));
    texts.iter().enumerate().for_each(|(file, text)| grete.write(&format!("in/{file:02}"), text));
    assert!(grete.run("consume in") == texts.concat());
}
