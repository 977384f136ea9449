//! Says which of a Samza config's keys are honoured differently, or mean nothing here.

use std::collections::BTreeMap;

use grete_core::Config;
use grete_core::config::is_known;

const IN_CODE: &str = "means nothing here: the job's code declares this";
const TRANSACTIONS: &str = "means nothing here: checkpoint, state and output are always committed together";
const ON_ERROR: &str = "means nothing here: set streams.ID.on.error";

/// The first entry whose start and end fit a key applies.
const NOTES: &[(&str, &str, &str)] = &[
    (
        "task.commit.ms",
        "",
        "is an upper bound, and at most half of task.transaction.timeout.ms; output is visible at each commit",
    ),
    ("task.max.concurrency", "", "limits a task's calls to services; records are processed one at a time"),
    ("task.opts", "", "only sets JAVA_OPTS"),
    ("yarn.am.opts", "", "only sets JAVA_OPTS"),
    ("job.coordinator.system", "", "stands for job.default.system, unless that is set"),
    ("task.checkpoint.system", "", "stands for job.default.system, unless that is set"),
    ("", ".container.cpu.cores", "is also the number of worker threads, but for the AM, which always has one core"),
    ("", ".container.retry.window.ms", "is a sliding window over a container's failures"),
    ("job.container.thread.pool.size", "", "means nothing here: set cluster-manager.container.cpu.cores"),
    ("stores.", ".changelog", "names what --from-samza imports; Grete writes to a changelog of its own"),
    ("stores.", ".factory", IN_CODE),
    ("stores.", ".side.inputs", "has --from-samza read those inputs whole; the job's code declares them"),
    ("stores.", ".ttl.ms", IN_CODE),
    ("serializers.", "", IN_CODE),
    ("", ".serde", IN_CODE),
    ("", ".samza.bootstrap", IN_CODE),
    ("", ".samza.priority", IN_CODE),
    ("task.broadcast.inputs", "", IN_CODE),
    ("", ".samza.reset.offset", "has --from-samza read a bootstrap input whole; after that a job always resumes"),
    ("task.checkpoint.", "", TRANSACTIONS),
    ("task.transactional.", "", TRANSACTIONS),
    ("task.async.commit", "", TRANSACTIONS),
    ("task.drop.", "", ON_ERROR),
    ("task.ignored.exceptions", "", ON_ERROR),
    ("yarn.am.high-availability.", "", "means nothing here: containers always outlive their AM"),
];

/// Keys elsewhere are the job's own, or a system's.
const SAMZAS: [&str; 8] = ["app.", "cluster-manager.", "job.", "metrics.", "stores.", "streams.", "task.", "yarn."];

/// By key, what differs from Samza.
pub fn notes(config: &Config) -> BTreeMap<String, &'static str> {
    let note = |(key, value): (&str, &str)| {
        let listed = NOTES.iter().find(|(start, end, _)| key.starts_with(start) && key.ends_with(end)).map(|it| it.2);
        let jmx =
            value.trim().ends_with("JmxReporterFactory").then_some("means nothing here: scrape the AM's /metrics");
        let unknown = SAMZAS.iter().any(|start| key.starts_with(start)) && !is_known(key);
        Some((key.to_owned(), listed.or(jmx).or(unknown.then_some("means nothing here"))?))
    };
    config.iter().filter_map(note).collect()
}
