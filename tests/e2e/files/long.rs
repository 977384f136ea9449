//! HDFS with several DataNodes, its special folders, and its outages.

use nix::sys::signal::Signal;

use super::words;
use crate::support::hadoop::{self, OwnGrid, grid};
use crate::support::hdfs::HdfsFolder;
use crate::support::sandbox::{GRETE, Sandbox, signal, sorted, until};

/// Hadoop's own Reed-Solomon policies need five DataNodes or more.
const POLICY: &str = "<configuration><layoutversion>1</layoutversion>\
    <schemas><schema id='small'><codec>rs</codec><k>2</k><m>1</m><options> </options></schema></schemas>\
    <policies><policy><schema>small</schema><cellsize>1048576</cellsize></policy></policies></configuration>";

#[test]
#[ignore = "replaces the Hadoop cluster"]
fn jobs_use_any_folder_and_wait_out_outages() {
    let _grid = OwnGrid::start("--nodes 1 --datanodes 3 --kms --set dfs.namenode.safemode.extension=0");
    let grete = hadoop::client(GRETE);
    let hdfs = HdfsFolder::new();
    let (text, counts) = words(100_000);
    grete.write("text", &text);
    grid(&format!("hdfs dfs -mkdir -p {0}/coded {0}/secret {0}/plain", hdfs.path));
    grete.write("policy.xml", POLICY);
    grid(&format!("hdfs ec -addPolicies -policyFile {}", grete.path("policy.xml").display()));
    grid("hdfs ec -enablePolicy -policy RS-2-1-1024k");
    grid(&format!("hdfs ec -setPolicy -path {}/coded -policy RS-2-1-1024k", hdfs.path));
    grid("hdfs key create zone");
    grid(&format!("hdfs crypto -createZone -keyName zone -path {}/secret", hdfs.path));
    let count = |folder: &str, output: &str| {
        let [input, logs, output] = ["text", "logs", output].map(|name| hdfs.url(&format!("{folder}/{name}")));
        grete.run(&format!(
            "run word-count --input {input} --output {output} --config systems.folder-log.folder={logs}"
        ));
        assert!(sorted(&grid(&format!("hdfs dfs -cat {output}/part-*"))) == sorted(&counts), "{folder}");
    };
    for folder in ["coded", "secret", "plain"] {
        grid(&format!("hdfs dfs -put {} {}/{folder}", grete.path("text").display(), hdfs.path));
        count(folder, "out");
    }
    a_stream_loses_nothing(&grete, &hdfs);
    grete.run(&format!("produce {} text", hdfs.url("plain/produced")));
    assert!(grete.run(&format!("consume {}", hdfs.url("plain/produced"))) == text);
    count("plain", "without-a-node");
    count("coded", "without-a-node");
}

/// It leaves one DataNode dead.
fn a_stream_loses_nothing(grete: &Sandbox, hdfs: &HdfsFolder) {
    grete.run("produce embedded:in");
    let mut job = grete.start(&format!(
        "run copy --name copier --input embedded:in --output {} --config systems.hdfs.roll.ms=2000 \
         --config cluster-manager.container.retry.count=0",
        hdfs.url("coded/copy")
    ));
    let mut sent = String::new();
    let mut send = |line: &str| {
        grete.feed("produce embedded:in", line);
        sent += line;
        sent.clone()
    };
    let mut arrives = |all: String| {
        until("all has arrived", || {
            assert!(!job.has_ended());
            grete.output(&format!("consume {}", hdfs.url("coded/copy")), "").stdout == all.as_bytes()
        })
    };
    arrives(send("calm\n"));
    let signal_name_node = |which| {
        let pid = std::fs::read_to_string(hadoop::root().join("nn/pid")).unwrap();
        signal(pid.trim().parse().unwrap(), which);
    };
    let outages: [[&dyn Fn(); 2]; 3] = [
        [&|| drop(grid("hdfs dfsadmin -safemode enter")), &|| drop(grid("hdfs dfsadmin -safemode leave"))],
        [&|| drop(grid("kill nn")), &|| drop(grid("start nn"))],
        [&|| signal_name_node(Signal::SIGSTOP), &|| signal_name_node(Signal::SIGCONT)],
    ];
    for [harm, cure] in outages {
        send("before\n");
        harm();
        let all = send("during\n");
        until("status names the outage", || {
            let status = grete.output("status copier --check", "");
            !status.status.success() && String::from_utf8_lossy(&status.stdout).contains("waiting for HDFS")
        });
        cure();
        arrives(all);
        until("it is healthy", || grete.output("status copier --check", "").status.success());
    }
    // This one has a block open when the DataNode dies.
    let mut holder = grete.start(&format!(
        "run copy --name holder --input embedded:in --output {} --config systems.hdfs.roll.ms=3600000 \
         --config cluster-manager.container.retry.count=0",
        hdfs.url("plain/held")
    ));
    let has_committed = || grete.status("holder")["total"]["lag"] == 0 && !hdfs.names("plain/held").is_empty();
    until("the open block is committed", has_committed);
    grid("kill dn2");
    for round in 0..4 {
        arrives(send(&format!("without a DataNode, {round}\n")));
    }
    let checkpoint = format!("checkpoint copy --name holder --input embedded:in --output {}", hdfs.url("plain/held"));
    let all = sent.lines().count().to_string();
    until("the other has all too", || {
        grete.run(&checkpoint).split_whitespace().filter(|word| *word == all).count() > 1
    });
    holder.interrupt();
    assert_eq!(grid(&format!("hdfs dfs -cat {}/part-*", hdfs.url("plain/held"))), sent);
}
