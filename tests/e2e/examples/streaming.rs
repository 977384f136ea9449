//! The built-in `streaming` job.

mod beside_hadoop;

use super::{Trial, here_and_on_yarn, parts, sorted, text, word_counts};
use crate::support::sandbox::{GRETE, Sandbox};

pub const MAP: &str = "#!/usr/bin/awk -f\n{ for (i = 1; i <= NF; i++) print $i \"\\t1\" }\n\
                       END { print \"reporter:counter:text,lines,\" NR > \"/dev/stderr\" }\n";
/// Right only if equal keys arrive together.
pub const SUM: &str = "#!/usr/bin/awk -f\nNR > 1 && $1 != key { print key \"\\t\" sum; sum = 0 }\n\
                       { key = $1; sum += $2 }\nEND { if (NR) print key \"\\t\" sum }\n";

fn with_scripts(scripts: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new(GRETE);
    scripts.iter().for_each(|(name, contents)| sandbox.write(name, contents));
    sandbox
}

here_and_on_yarn!(awk_counts_words_whether_or_not_containers_are_killed);

fn awk_counts_words_whether_or_not_containers_are_killed(trial: Trial) {
    let sandbox = with_scripts(&[("map.awk", MAP), ("sum.awk", SUM), ("text", &text(20_000))]);
    // Larger than the ResourceManager would keep, and a folder, and an archive.
    sandbox.write("large", vec![b'x'; 2 << 20]);
    std::fs::create_dir(sandbox.path("lib")).unwrap();
    std::fs::rename(sandbox.path("map.awk"), sandbox.path("lib/map.awk")).unwrap();
    sandbox.write("map.sh", "test -s large && cmp lib/map.awk packed/lib/map.awk && exec awk -f lib/map.awk");
    super::shell(&sandbox, "tar -czf lib.tgz lib");
    let job = "streaming -files map.sh,sum.awk,large,lib -archives lib.tgz#packed -mapper map.sh -reducer ./sum.awk";
    assert_eq!(sorted(sandbox.run(&format!("run {job} -input text")).lines()), word_counts(&sandbox));
    assert_eq!(trial(&sandbox, "grete", &format!("{job} -combiner sum.awk -numReduceTasks 3")), word_counts(&sandbox));
}

#[test]
fn a_reducer_sees_all_inputs_sorted_and_a_line_without_a_tab_gets_one() {
    let sandbox = with_scripts(&[("one", "b\t2\nc\n"), ("two", "a\t1\t1\r\n"), ("count.sh", "wc -l; echo $my_key $X")]);
    assert_eq!(sandbox.run("run streaming -input one -input two"), "a\t1\t1\nb\t2\nc\t\n");
    let line = "run streaming -D my.key=v -cmdenv X=y -file count.sh --reducer count.sh --input one --input two";
    assert_eq!(sandbox.run(line), "3\t\nv y\t\n");
    assert_eq!(sandbox.run("run streaming -mapper tac -Dmapreduce.job.reduces=0 -input one"), "c\t\nb\t2\n");
}

#[test]
fn keys_are_partitioned_by_their_first_fields_and_sorted_by_all() {
    let lines =
        String::from_iter((0..9).rev().flat_map(|second| (0..9).map(move |first| format!("{first}.{second}.x\n"))));
    let sandbox = with_scripts(&[("text", &lines), ("join.sh", "cut -f1 | tr '\\n' ' '")]);
    let output = sandbox.run(
        "run streaming -input text -file join.sh -reducer join.sh -numReduceTasks 4 \
         -D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=2 \
         -D map.output.key.field.separator=. -D mapreduce.partition.keypartitioner.options=-k1,1 \
         -partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner",
    );
    for first in 0..9 {
        assert!(output.contains(&String::from_iter((0..9).map(|second| format!("{first}.{second} ")))), "{output}");
    }
}

#[test]
fn a_failing_program_shows_its_stderr_and_its_next_version_starts_afresh() {
    let sandbox =
        with_scripts(&[("text", "a\n"), ("map.sh", "echo old"), ("reduce.sh", "echo no such column >&2; exit 3")]);
    let line = "run streaming -files map.sh,reduce.sh -mapper map.sh -reducer reduce.sh -input text -output out";
    sandbox.fails(line, 1, &["reducer", "exit status: 3", "no such column"]);
    sandbox.write("map.sh", "echo new");
    sandbox.write("reduce.sh", "cat");
    sandbox.run(line);
    assert_eq!(parts(&sandbox, "out"), ["new\t"]);
}

#[test]
fn options_that_would_change_the_result_are_refused() {
    let sandbox = with_scripts(&[("text", "a\n")]);
    sandbox.fails("run streaming -input text -inputformat Other", 2, &["runs no Java", "Other"]);
    for key in ["textinputformat.record.delimiter", "stream.map.output", "mapred.output.value.groupfn.class"] {
        sandbox.fails(&format!("run streaming -input text -D {key}=x"), 2, &[key, "would change its output"]);
    }
    sandbox.fails("run streaming -input text -D mapreduce.job.output.key.comparator.class=X", 2, &["comparator"]);
    sandbox.fails("run streaming -input text -files gone.py", 2, &["gone.py"]);
    sandbox.fails("run streaming -input text -mapper", 2, &["-mapper needs a value"]);
}

#[test]
fn shipped_files_and_secrets_stay_private() {
    let sandbox = with_scripts(&[("text", "a\n"), ("db.conf", "tulip"), ("show.sh", "stat -c %a .; env; read line")])
        .with("PIN", "crocus");
    let line = "streaming -input text -files db.conf,show.sh -mapper show.sh";
    let shown = sandbox.run(&format!("run {line}"));
    assert!(shown.starts_with("700\t\n"), "{shown}");
    let config = crate::support::sandbox::sorted(&shown).concat() + &sandbox.run(&format!("plan {line} --output out"));
    assert!(!config.contains("tulip") && !config.contains(&hex::encode("tulip")));

    sandbox.write("config", "streaming.mapper=test ${env:PIN} = x");
    let failed = sandbox.output("run streaming -input text --config-path config", "");
    let said = String::from_utf8_lossy(&failed.stderr);
    assert!(said.contains("the mapper ended with exit status: 1") && !said.contains("crocus"), "{said}");
}

#[test]
fn a_mapper_is_told_its_split() {
    let tell = "echo $map_input_start+$map_input_length $(cat)";
    let sandbox = with_scripts(&[("text", "one\ntwo\nthree\n"), ("tell", tell)]);
    let output = sandbox.run("run streaming -input text -file tell -mapper tell -D streams.input.split.bytes=8");
    assert_eq!(output, "0+8 one two\t\n8+6 three\t\n");
}

#[test]
fn command_lines_as_mrjob_writes_them_run() {
    let sandbox = with_scripts(&[("wd/wrapper.sh", "\"$@\""), ("wd/map", MAP), ("wd/sum", SUM), ("text", "a b a\n")]);
    let url = |name: &str| format!("file://{}", sandbox.path(name).display());
    let files = ["wrapper.sh", "map", "sum"].map(|name| format!("{}#{name}", url(&format!("wd/{name}")))).join(",");
    let mut command =
        sandbox.command(&format!("run streaming -files {files} -input {} -output {}", url("text"), url("out")));
    for (role, script) in [("-mapper", "map"), ("-combiner", "sum"), ("-reducer", "sum")] {
        command.args([role, &format!("/bin/sh -ex wrapper.sh awk -f {script}")]);
    }
    crate::support::kafka::output(&mut command, b"");
    assert_eq!(parts(&sandbox, "out"), ["a\t2", "b\t1"]);
}
