//! Command lines of Hadoop Streaming give the parts that Hadoop's give. Its results are kept in a fixture, which the
//! long test compares with the real thing, or with `RECORD` set, adds the lines to that it lacks.

use std::collections::BTreeMap;
use std::process::Command;

use super::{MAP, SUM};
use crate::examples::shell;
use crate::support::sandbox::{GRETE, Sandbox};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/hadoop-streaming.json");
const FAILED: &str = "failed";
const LIB: &str = "org.apache.hadoop.mapred.lib";

const TELL: &str = "#!/bin/sh\ncat; echo ${mapreduce_map_input_file%%:*} ${map_input_file##*/} $mapreduce_job_reduces \
                    $mapreduce_map_input_start $mapreduce_map_input_length $map_input_start $map_input_length\n";
/// Hadoop's jobs spend much of their time waiting.
const AT_ONCE: usize = 3;

/// For a shell, in which `$lib` is [`LIB`], and `$by` names its key-field comparator and starts its options.
const LINES: [&str; 36] = [
    "-files map,sum -input text -mapper map -reducer sum",
    "-files map,sum -input text -mapper map -combiner sum -reducer sum -numReduceTasks 3",
    "-input text -file map sum -mapper map -reducer 'wc -l' -numReduceTasks 4 -verbose",
    "-input one -mapper cat -reducer 'wc -l' -numReduceTasks 5",
    "-input one,pairs -input 'folder/{a,b}' -mapper cat",
    "-input one pairs -mapper cat -reducer $lib.IdentityReducer",
    "-files tell -input folder -mapper tell -reducer cat",
    "-D mapreduce.job.ubertask.enable=false -D my.key=v -D mapreduce.map.env=A=b -input empty -cmdenv X=y \
     -mapper 'printenv my_key X A mapreduce_task_ismap'",
    "-input returns -mapper 'wc -l' -reducer NONE",
    "-input one -mapper 'tr a \"\\r\"' -numReduceTasks 0",
    "-input empty -mapper 'wc -l'",
    "-input figures -mapper cat -reducer aggregate -numReduceTasks 2",
    "-input returns -mapper $lib.IdentityMapper -reducer $lib.IdentityReducer -numReduceTasks 2",
    "-input pairs -inputformat org.apache.hadoop.mapred.KeyValueTextInputFormat -mapper $lib.IdentityMapper -reducer cat",
    "-D stream.map.input.field.separator=+ -input pairs -inputformat KeyValueTextInputFormat -mapper cat",
    "-D stream.map.input.ignoreKey=false -input returns -mapper cat -reducer NONE",
    "-input one -mapper cat -inputformat org.apache.hadoop.mapred.TextInputFormat \
     -outputformat org.apache.hadoop.mapred.TextOutputFormat -partitioner $lib.HashPartitioner -lazyOutput",
    "-D stream.non.zero.exit.is.failure=false -input one -mapper 'grep -c absent'",
    "$by=-n -input numbers -mapper cat",
    "$by=-nr -input numbers -mapper cat -reducer cat",
    "$by='-k2,2nr -k1,1' -D stream.num.map.output.key.fields=2 -input pairs -mapper cat",
    "$by='-k1.2,1.3r -k3n -k1' $dots -input dotted -mapper cat",
    "$by=-k2 $dots -D mapreduce.partition.keypartitioner.options=-k1,2 -input dotted -mapper cat -reducer cat \
     -partitioner $lib.KeyFieldBasedPartitioner -numReduceTasks 3",
    "$dots -D num.key.fields.for.partition=1 -input dotted -mapper cat -partitioner $lib.KeyFieldBasedPartitioner -numReduceTasks 3",
    "$dots -D mapreduce.partition.keypartitioner.options=-k1,1 -input dotted -mapper cat -numReduceTasks 3",
    "-D mapreduce.output.textoutputformat.separator=, -input pairs -mapper cat -reducer cat",
    "-D stream.reduce.input.field.separator=: -input pairs -mapper cat -reducer cat",
    "-D stream.reduce.output.field.separator=. -D stream.num.reduce.output.key.fields=2 -input dotted -mapper cat -reducer cat",
    "-files folder#lib,one#renamed -input one -mapper 'cat - lib/a renamed'",
    "-archives folder.tgz#tar,folder.jar -input one -mapper 'cat - tar/folder/a folder.jar/folder/b'",
    "-files sort -input pairs -mapper cat -reducer sort",
    "$compress -input text -mapper cat",
    "$compress -D $codec.GzipCodec -input text -mapper cat",
    "$compress -D $codec.BZip2Codec -input text -mapper cat",
    "$compress -D $codec.SnappyCodec -input text -mapper cat",
    "$compress -D $codec.Lz4Codec -input text -mapper cat",
];

/// By command line, each part that is not empty: the end of its name, and its text.
type Results = BTreeMap<String, Vec<(String, String)>>;

fn with_inputs() -> Sandbox {
    let sandbox = Sandbox::new(GRETE);
    let figures = "LongValueSum:a\t1\nLongValueSum:a\t-3\nlongvaluemax:b\t4\nLongValueMax:c\t5\nLongValueMax:c\t6\n\
                   LongValueMin:d\t7\nLongValueMin:d\t8\nDoubleValueSum:e\t0.5\nDoubleValueSum:e\t2e7\nDoubleValueSum:f\t3\n\
                   StringValueMax:g\tx\nStringValueMax:g\ty\nStringValueMin:h\tx\nStringValueMin:h\ty\nUniqValueCount:i\tx\n\
                   UniqValueCount:i\tx\nUniqValueCount:i\ty\nValueHistogram:j\tx\nValueHistogram:j\tx\t4\nValueHistogram:j\ty\n";
    for (name, contents) in [
        ("map", MAP),
        ("sum", SUM),
        ("sort", "#!/bin/sh\nsort -r\n"),
        ("tell", TELL),
        ("text", "the café is the place\nwhere 流 and the rest meet\n\nthe end"),
        ("one", "banana\n"),
        ("empty", ""),
        ("returns", "x\ry\r\nthe third line\n\rz\r"),
        ("pairs", "b\t10\tx\na\t9\nc\nd\t-1\t\ne\t10\n"),
        ("numbers", "10\n9\n-2\n-10\n2.5\n2.25\n007\n0\n"),
        ("dotted", "aab.1.30.x\nbab.2.4.y\ncba.1.5\ndab.3.-1.z\naab.2.7\n"),
        ("figures", figures),
        ("folder/a", "in a\n"),
        ("folder/b", "in b\n"),
    ] {
        sandbox.write(name, contents);
    }
    shell(&sandbox, "tar -czf folder.tgz folder && jar -cf folder.jar folder");
    sandbox
}

/// `program` takes a command line. Grete reads both sides' parts, and so also shows that it reads Hadoop's codecs.
fn results(program: &str, known: &Results) -> Results {
    let lines = Vec::from_iter(LINES.into_iter().filter(|line| !known.contains_key(*line)));
    std::thread::scope(|scope| {
        let shares = lines.chunks(LINES.len().div_ceil(AT_ONCE));
        let running = Vec::from_iter(shares.map(|lines| scope.spawn(move || results_of(program, lines))));
        running.into_iter().flat_map(|share| share.join().unwrap()).collect()
    })
}

fn results_of(program: &str, lines: &[&str]) -> Results {
    let sandbox = with_inputs();
    let result = |(number, line): (usize, &&str)| {
        let mut command = sandbox.within(&["sh", "-c", &format!("{program} {line} -output out-{number}")], "");
        command.env("lib", LIB).env("compress", "-D mapreduce.output.fileoutputformat.compress=true");
        command.env("codec", "mapreduce.output.fileoutputformat.compress.codec=org.apache.hadoop.io.compress");
        command.env(
            "by",
            format!(
                "-D mapreduce.job.output.key.comparator.class={LIB}.KeyFieldBasedComparator \
             -D mapreduce.partition.keycomparator.options"
            ),
        );
        command.env(
            "dots",
            "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=3 \
                             -D mapreduce.map.output.key.field.separator=.",
        );
        let ran = command.output().unwrap();
        let line = (*line).to_owned();
        if !ran.status.success() {
            return (line, vec![(FAILED.into(), String::from_utf8_lossy(&ran.stderr).into_owned())]);
        }
        let part = |name: String| {
            let text = sandbox.run(&format!("consume {name}"));
            (name.split_once('.').map_or("", |(_, ending)| ending).to_owned(), text)
        };
        let parts = shell(&sandbox, &format!("find out-{number} -name 'part-*'")).into_iter().map(part);
        (line, parts.filter(|(_, text)| !text.is_empty()).collect())
    };
    lines.iter().enumerate().map(result).collect()
}

fn recorded() -> Results {
    serde_json::from_slice(&std::fs::read(FIXTURE).unwrap()).unwrap()
}

fn assert_as_recorded(results: &Results) {
    let recorded = recorded();
    let is_right =
        |line, parts: &Vec<_>| recorded.get(line) == Some(parts) && parts.iter().all(|(ending, _)| ending != FAILED);
    let differing = Vec::from_iter(results.iter().filter(|(line, parts)| !is_right(*line, parts)));
    assert!(differing.is_empty(), "{differing:#?}");
}

#[test]
#[ignore = "needs the jar and unzip tools"]
fn grete_gives_what_hadoop_gave() {
    assert_as_recorded(&results("\"$0\" run streaming", &Results::new()));
}

mod long {
    use super::*;
    use crate::support::hadoop::{SCRIPT, grid};

    /// MapReduce listens on every address, so the test runs itself again where there is only loopback.
    #[test]
    #[ignore = "starts a Hadoop cluster with MapReduce"]
    fn hadoop_gives_what_was_recorded() {
        if !Command::new(SCRIPT).arg("isolated").status().unwrap().success() {
            grid("fetch");
            grid("down");
            let mut isolated = Command::new(SCRIPT);
            isolated
                .arg("isolate")
                .arg(std::env::current_exe().unwrap())
                .args(["--ignored", "hadoop_gives_what_was_recorded"]);
            return assert!(isolated.status().unwrap().success());
        }
        // Each job's tasks run in its AM, and each file is one split, as in Grete.
        grid(
            "up --no-hdfs --nodes 1 --mapreduce --set mapreduce.job.maps=1 --set mapreduce.job.ubertask.enable=true \
              --set mapreduce.client.progressmonitor.pollinterval=100 --set mapreduce.map.maxattempts=1 \
              --set yarn.scheduler.capacity.maximum-am-resource-percent=0.6 \
              --set yarn.resourcemanager.nodemanagers.heartbeat-interval-ms=100",
        );
        let is_recording = std::env::var_os("RECORD").is_some();
        let mut known = if is_recording { recorded() } else { Results::new() };
        let results = std::panic::catch_unwind(|| results(&format!("{SCRIPT} mapred streaming"), &known));
        grid("down");
        let results = results.unwrap();
        if is_recording {
            known.extend(results.clone());
            std::fs::write(FIXTURE, serde_json::to_vec_pretty(&known).unwrap()).unwrap();
        }
        assert_as_recorded(&results);
    }
}
