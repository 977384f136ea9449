use serde_json::Value;

use crate::support::sandbox::{Sandbox, example, until};

/// In the manner of hello-samza's files, with keys from Samza's first releases to its last.
const PROPERTIES: &str = "
job.factory.class=org.apache.samza.job.yarn.YarnJobFactory
job.name=wikipedia-stats
job.coordinator.system=kafka
job.coordinator.replication.factor=1
job.container.thread.pool.size=4
job.jmx.enabled=false
yarn.package.path=file://${basedir}/target/${project.artifactId}-${pom.version}-dist.tar.gz
yarn.container.count=2
yarn.container.memory.mb=768
yarn.am.container.cpu.cores=1
yarn.samza.host-affinity.enabled=true
yarn.allocator.sleep.ms=3600
app.run.id=7
task.class=samza.examples.wikipedia.task.WikipediaStatsStreamTask
task.inputs=kafka.wikipedia-edits
task.window.ms=10000
task.commit.ms=60000
task.poll.interval.ms=50
task.max.idle.ms=10
task.consumer.batch.size=1
task.drop.deserialization.errors=true
task.checkpoint.factory=org.apache.samza.checkpoint.kafka.KafkaCheckpointManagerFactory
task.checkpoint.replication.factor=1
metrics.reporters=snapshot,jmx
metrics.reporter.snapshot.class=org.apache.samza.metrics.reporter.MetricsSnapshotReporterFactory
metrics.reporter.snapshot.stream=kafka.metrics
metrics.reporter.jmx.class=org.apache.samza.metrics.reporter.JmxReporterFactory
serializers.registry.json.class=org.apache.samza.serializers.JsonSerdeFactory
systems.wikipedia.samza.factory=samza.examples.wikipedia.system.WikipediaSystemFactory
systems.kafka.samza.factory=org.apache.samza.system.inmemory.InMemorySystemFactory
systems.kafka.samza.msg.serde=json
systems.kafka.streams.wikipedia-edits.samza.offset.default=upcoming
stores.counts.factory=org.apache.samza.storage.kv.RocksDbKeyValueStorageEngineFactory
stores.counts.changelog=kafka.wikipedia-stats-changelog
stores.counts.write.batch.size=0
";

fn sandbox(topics: &[(&str, u32, &str)]) -> Sandbox {
    let sandbox = Sandbox::new(example("trials"));
    for (topic, partitions, lines) in topics {
        sandbox.feed(&format!("produce embedded:{topic} --partitions {partitions}"), lines);
    }
    sandbox
}

fn sorted(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines.join(" ")
}

#[test]
fn a_samza_file_works_once_it_names_a_job_and_plan_says_what_differs() {
    let sandbox = sandbox(&[("wikipedia-edits", 2, "add old")]).with("SAMZA_YARN_CONTAINER_MEMORY_MB", "640");
    let rewriter =
        "job.config.rewriters=env\njob.config.rewriter.env.class=org.apache.samza.config.EnvironmentConfigRewriter";
    sandbox.write("job.properties", format!("{PROPERTIES}{rewriter}"));
    let job = "obey --config job.config.loader.properties.path=job.properties --config job.factory.class=local";
    let plan: Value = serde_json::from_str(&sandbox.run(&format!("plan {job} --json"))).unwrap();
    assert_eq!([&plan["containers"], &plan["memory_mb"]], [2, 640]);
    for (key, words) in [
        ("task.commit.ms", "upper bound"),
        ("stores.counts.changelog", "--from-samza"),
        ("stores.counts.write.batch.size", "means nothing here"),
        ("systems.kafka.samza.msg.serde", "the job's code"),
        ("task.drop.deserialization.errors", "on.error"),
        ("metrics.reporter.jmx.class", "/metrics"),
    ] {
        assert!(plan["notes"][key].as_str().is_some_and(|note| note.contains(words)), "{key}: {plan}");
    }
    assert!(["task.window.ms", "yarn.container.count", "task.inputs"].iter().all(|key| plan["notes"][key].is_null()));
    sandbox.run(&format!("run {job} --until-caught-up"));
    sandbox.feed("produce embedded:wikipedia-edits", "add new");
    sandbox.run(&format!("run {job} --until-caught-up"));
    assert_eq!(sandbox.run("consume embedded:answers"), "new=1\n");
}

#[test]
fn groupers_decide_which_partitions_share_a_task() {
    let sandbox = sandbox(&[("a", 1, "add k"), ("b", 1, "add k")]);
    let line = |name: &str, grouper: &str| {
        let grouper =
            format!("job.systemstreampartition.grouper.factory=org.apache.samza.container.grouper.stream.{grouper}");
        let job =
            format!("--name {name} --output embedded:{name} --containers 2 --config task.inputs=embedded.a,embedded.b");
        format!("run obey --until-caught-up {job} --config {grouper}")
    };
    for (name, grouper, expected) in [
        ("partition", "GroupByPartitionFactory", "k=1 k=2"),
        ("split", "GroupBySystemStreamPartitionFactory", "k=1 k=1"),
        ("all", "AllSspToSingleTaskGrouperFactory", "k=1 k=1 k=2 k=2"),
    ] {
        sandbox.run(&line(name, grouper));
        assert_eq!(sorted(&sandbox.run(&format!("consume embedded:{name}"))), expected);
    }
    sandbox.fails(&line("split", "GroupByPartitionFactory"), 2, &["checkpoints from another", "grete reset"]);
    let _job = sandbox.start(
        &(line("one", "GroupBySystemStreamPartitionFactory").replace("--until-caught-up", "")
            + " --config task.name.grouper.factory=SingleContainerGrouperFactory"),
    );
    until("it runs", || sandbox.status("one")["healthy"] == true);
    assert_eq!(sandbox.status("one")["containers"].as_array().unwrap().len(), 1);
}

#[test]
fn a_regex_input_picks_up_new_topics_but_never_the_jobs_output() {
    let sandbox = sandbox(&[("clicks-eu", 1, "add k"), ("other", 1, "add k")]);
    let properties = "job.config.rewriters=regex
        job.config.rewriter.regex.class=org.apache.samza.config.RegExTopicGenerator
        job.config.rewriter.regex.system=embedded
        job.config.rewriter.regex.regex=clicks-.*
        job.coordinator.monitor-partition-change.frequency.ms=50";
    sandbox.write("job.properties", properties);
    let job = "obey --config-path job.properties --output embedded:clicks-out";
    let mut running = sandbox.start(&format!("run {job}"));
    let answers = || sorted(&String::from_utf8_lossy(&sandbox.output("consume embedded:clicks-out", "").stdout));
    until("the first topic is read", || answers() == "k=1");
    sandbox.feed("produce embedded:clicks-us", "add k");
    until("the new topic is read", || answers() == "k=1 k=2");
    running.interrupt();
    let checkpoint = sandbox.run(&format!("checkpoint {job}"));
    assert!(checkpoint.contains("clicks-eu") && checkpoint.contains("clicks-us") && !checkpoint.contains("clicks-out"));
    sandbox.fails("plan obey --input embedded:^none-", 2, &["^none- does not exist"]);
    sandbox.fails("plan obey --input embedded:^(", 2, &["no regex"]);
}
