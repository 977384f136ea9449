//! HDFS as clusters set it up, and as other programs write to it.

use crate::support::hadoop::grid;
use crate::support::hdfs::{HdfsFolder, ROOT};
use crate::support::sandbox::{GRETE, Sandbox, until};

#[test]
#[ignore = "needs HDFS"]
fn a_file_that_is_open_for_writing_is_refused_or_waited_for() {
    let grete = Sandbox::new(GRETE);
    let hdfs = HdfsFolder::new();
    let copied = || String::from_utf8(grete.output("consume embedded:out", "").stdout).unwrap();
    let mut job = None;
    hdfs.while_writing("in/open", "open\n", || {
        grete.fails(&format!("run copy --input {}", hdfs.url("in")), 1, &["in/open", "still open for writing"]);
        hdfs.write("in/closed", "closed\n");
        let watch =
            format!("run copy --input {} --output embedded:out --config streams.input.watch=true", hdfs.url("in"));
        job = Some(grete.start(&watch));
        until("the closed file is read", || copied() == "closed\n");
    });
    until("the other follows", || copied() == "closed\nopen\n");
}

#[test]
#[ignore = "needs HDFS"]
fn name_nodes_are_found_by_any_name_that_hadoop_knows() {
    let grete = Sandbox::new(GRETE).with("HADOOP_CONF_DIR", "conf");
    let hdfs = HdfsFolder::new();
    hdfs.write("in", "a\n");
    let settings = [
        ("fs.defaultFS", "viewfs://all"),
        ("fs.viewfs.mounttable.all.link./data", &format!("hdfs://pair{}", hdfs.path)),
        ("fs.viewfs.mounttable.all.link./user", &hdfs.url("homes")),
        ("dfs.ha.namenodes.pair", "nn1, nn2"),
        ("dfs.namenode.rpc-address.pair.nn1", &crate::support::sandbox::free_address()),
        ("dfs.namenode.rpc-address.pair.nn2", &ROOT["hdfs://".len()..]),
    ]
    .map(|(name, value)| format!("<property name='{name}' value='{value}'/>"));
    grete.write("conf/core-site.xml", format!("<configuration>{}</configuration>", settings.concat()));
    for root in ["hdfs://127.0.0.1", "hdfs://pair"] {
        assert_eq!(grete.run(&format!("consume {root}{}/in", hdfs.path)), "a\n");
    }
    grete.run("run word-count --input viewfs://all/data/in --output viewfs:///data/out");
    assert_eq!(grete.run(&format!("consume {}", hdfs.url("out"))), "a\t1\n");
    grete.fails("consume viewfs:///elsewhere", 1, &["lies in no mount"]);
}

#[test]
#[ignore = "needs HDFS"]
fn hadoop_reads_the_parts_that_grete_compresses() {
    let grete = Sandbox::new(GRETE);
    let hdfs = HdfsFolder::new();
    let (text, _) = super::words(50_000);
    grete.write("in", &text);
    let compressions = ["bzip2", "deflate", "gzip", "lz4", "snappy"];
    for compression in compressions {
        let output = hdfs.url(compression);
        grete.run(&format!(
            "run copy --input in --output {output} --config streams.output.compression={compression} \
             --config job.default.system=embedded"
        ));
    }
    assert!(grid(&format!("hdfs dfs -text {}/*/part-*", hdfs.path)) == text.repeat(compressions.len()));
}
