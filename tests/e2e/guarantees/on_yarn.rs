//! What takes a cluster to show.

use crate::files::words;
use crate::support::hadoop::{self, package};
use crate::support::hdfs::HdfsFolder;
use crate::support::kafka::unique;
use crate::support::sandbox::{GRETE, sorted, until};

#[test]
#[ignore = "needs YARN and HDFS"]
fn a_job_over_hdfs_outlives_a_container_without_kafka() {
    let (grete, hdfs, name) = (hadoop::client(GRETE), HdfsFolder::new(), unique("words"));
    let (text, counts) = words(400_000);
    hdfs.write("in", text);
    let line = format!(
        "submit word-count --follow --name {name} --input hdfs://{0}/in --output hdfs://{0}/out --containers 2 --package {1} \
         --config yarn.container.memory.mb=512 --config streams.lines.split.bytes=1000000 --config task.commit.ms=100",
        hdfs.path,
        package("grete").display()
    );
    hadoop::submit_and_kill_a_container(&grete, &line, &name);

    assert!(sorted(&hadoop::grid(&format!("hdfs dfs -cat {}/out/*", hdfs.path))) == sorted(&counts));
    assert!(hdfs.names("out").contains(&"_SUCCESS".into()));
    let logs = || hdfs.names("/user").into_iter().flat_map(|user| hdfs.names(&format!("/user/{user}/.grete/logs")));
    until("its log is removed", || logs().all(|log| !log.starts_with(&name)));
}

mod long {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::guarantees::Obey;
    use crate::support::sandbox::example;

    /// The grid's nodes kill a container that passes its memory. A second run restores all the state onto an empty disk.
    #[test]
    #[ignore = "needs YARN and Kafka"]
    fn state_of_ten_times_the_memory_fits_a_container() {
        const MEMORY_MB: u32 = 256;
        const VALUE_BYTES: u32 = 1024;
        let keys = (10 * MEMORY_MB * 1024).next_multiple_of(100);
        let job = Obey { sandbox: hadoop::client(example("trials")), ..Obey::kafka() };
        let orders = |verb, step| {
            (0..keys)
                .step_by(step)
                .map(|key| format!("{verb} {:x} {VALUE_BYTES}\n", key.wrapping_mul(0x9e37_79b1)))
                .collect::<String>()
        };
        job.order(orders("fill", 1));
        for run in 1..=2 {
            job.order(orders("check", 100));
            let mut running = job.sandbox.start(&job.line(&format!(
                "submit --follow --until-caught-up --config job.factory.class=yarn --config yarn.package.path={} \
                 --config yarn.container.memory.mb={MEMORY_MB} --config yarn.container.retry.count=0",
                package("trials").display()
            )));
            let (began, mut peak_kib, mut showed_progress) = (Instant::now(), 0, false);
            while !running.has_ended() {
                assert!(began.elapsed() < Duration::from_secs(1200));
                let status = job.sandbox.status(&job.name);
                showed_progress |=
                    status["trouble"].as_str().is_some_and(|trouble| trouble.starts_with("restoring state"));
                if status["containers"][0]["tasks"][0].is_string() && status["state"] != "stopping" {
                    let pid = hadoop::pid(
                        status["run"].as_str().unwrap(),
                        status["containers"][0]["allocation"].as_str().unwrap(),
                    );
                    let facts = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
                    let peak =
                        facts.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
                    peak_kib = peak.unwrap_or(peak_kib);
                }
                std::thread::sleep(Duration::from_secs(1));
            }
            println!("run {run}: {:.0?}, at most {} of {MEMORY_MB} MiB", began.elapsed(), peak_kib >> 10);
            assert!(
                running.wait().success() && (1..MEMORY_MB << 10).contains(&peak_kib) && showed_progress >= (run == 2)
            );
            assert!(job.answers().split(' ').eq((0..run * keys / 100).map(|_| "whole")));
        }
    }
}
