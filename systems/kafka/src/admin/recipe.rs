//! The settings of the topics that Grete creates.

use grete_connector::system::{DELETIONS_KEPT, Purpose, StreamSettings, TABLE_DELETIONS_KEPT};

/// The largest record in a job's own topics.
const OWN_BATCH_LIMIT: i64 = 8 << 20;
/// The smallest segment that Confluent Cloud allows, and the shortest time after which it starts a new one.
const HOSTED_SEGMENT_BYTES: i64 = 50 << 20;
const HOSTED_SEGMENT_MS: i64 = 4 * 60 * 60 * 1000;
/// What a partition of an output keeps, unless the cluster has a limit of its own.
const OUTPUT_BYTES: i64 = 32 << 30;
/// How the names of topics' settings begin. Other keys under `streams.ID.` are Grete's, or the job's own.
const FAMILIES: &str = "cleanup compression confluent delete file flush index local max message min preallocate \
    redpanda remote retention segment unclean";
/// The families that decide what a topic keeps. In a job's own topics they are not the user's to choose.
const KEEPING: [&str; 4] = ["cleanup", "delete", "message", "retention"];

/// A setting that a topic is better with, and the values that will do, the best first. A cluster may refuse them all.
pub type Wish = (&'static str, Vec<String>);

/// What a topic is created with.
pub struct Recipe {
    pub needed: StreamSettings,
    pub wishes: Vec<Wish>,
}

/// What is known of the cluster in which a topic is created.
#[derive(Default)]
pub struct Circumstances {
    pub replicas: i16,
    /// What a topic gets unless it says otherwise. Empty if we may not know.
    pub defaults: StreamSettings,
}

pub fn is_topic_setting(name: &str) -> bool {
    FAMILIES.split_whitespace().any(|known| known == family(name))
}

fn family(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}

/// The settings that a topic cannot serve its purpose without.
pub fn needed_for(purpose: Purpose) -> &'static [(&'static str, &'static str)] {
    match purpose {
        Purpose::Data => &[],
        Purpose::Table | Purpose::Changelog => &[("cleanup.policy", "compact")],
        Purpose::Repartition => &[
            ("cleanup.policy", "delete"),
            ("retention.ms", "-1"),
            ("retention.bytes", "-1"),
            ("message.timestamp.type", "CreateTime"),
        ],
    }
}

fn wish<T: ToString>(name: &'static str, values: impl IntoIterator<Item = T>) -> Wish {
    (name, values.into_iter().map(|value| value.to_string()).collect())
}

/// A table is read whole at each start. Its newest segment is never compacted, and each commit leaves a marker in it.
pub fn prompt_compaction() -> Vec<Wish> {
    let kept = TABLE_DELETIONS_KEPT.as_millis() as i64;
    vec![
        wish("delete.retention.ms", [kept]),
        wish("segment.ms", [kept, HOSTED_SEGMENT_MS]),
        wish("min.cleanable.dirty.ratio", [0.01]),
        wish("min.compaction.lag.ms", [0]),
    ]
}

impl Recipe {
    /// `chosen` is what the user has set.
    pub fn new(purpose: Purpose, chosen: &StreamSettings, cluster: &Circumstances) -> Self {
        let mut needed = chosen.clone();
        needed
            .retain(|name, _| is_topic_setting(name) && (purpose == Purpose::Data || !KEEPING.contains(&family(name))));
        needed.extend(needed_for(purpose).iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
        let mut wishes = match purpose {
            Purpose::Data => Vec::new(),
            Purpose::Table => {
                [prompt_compaction(), vec![wish("segment.bytes", [OWN_BATCH_LIMIT, HOSTED_SEGMENT_BYTES])]].concat()
            }
            // The newest segment is neither compacted nor deleted, so a smaller one is less to read again.
            Purpose::Changelog | Purpose::Repartition => {
                vec![wish("segment.bytes", [64 << 20]), wish("delete.retention.ms", [DELETIONS_KEPT.as_millis()])]
            }
        };
        if purpose != Purpose::Data {
            wishes.push(wish("max.message.bytes", [OWN_BATCH_LIMIT]));
            wishes.push(wish("unclean.leader.election.enable", [false]));
            wishes.extend(any_time(cluster));
        }
        if purpose != Purpose::Data || cluster.replicas >= 3 {
            wishes.push(wish("min.insync.replicas", [if cluster.replicas >= 3 { 2 } else { 1 }]));
        }
        Self { needed, wishes }
    }

    /// Adds what a job's output needs, whose records bear event times. Kafka's retention by age goes by those.
    pub fn for_output(mut self, cluster: &Circumstances, takes_dead_letters: bool) -> Self {
        self.wishes.extend(takes_dead_letters.then(|| wish("max.message.bytes", [OWN_BATCH_LIMIT])));
        self.wishes.extend(any_time(cluster));
        self.wishes.push(wish("message.timestamp.type", ["CreateTime"]));
        if !self.needed.contains_key("retention.ms") {
            self.wishes.push(wish("retention.ms", [-1]));
            if cluster.defaults.get("retention.bytes").is_none_or(|bytes| bytes.starts_with('-')) {
                self.wishes.push(wish("retention.bytes", [OUTPUT_BYTES]));
            }
        }
        self
    }

    /// All its settings, with the best value of each wish that is not known to be refused.
    pub fn settings(&self, is_refused: impl Fn(&str, &str) -> bool) -> StreamSettings {
        let granted = self.wishes.iter().filter_map(|(name, values)| {
            Some(((*name).to_owned(), values.iter().find(|value| !is_refused(name, value))?.clone()))
        });
        granted.chain(self.needed.clone()).collect()
    }
}

/// Lifts the limits on timestamps. The first two came with Kafka 3.6. In 4.0 the second became an hour, and the third
/// was removed.
fn any_time(cluster: &Circumstances) -> impl Iterator<Item = Wish> {
    let [before, after, either] =
        ["message.timestamp.before.max.ms", "message.timestamp.after.max.ms", "message.timestamp.difference.max.ms"];
    let is_old = cluster.defaults.contains_key(either) && !cluster.defaults.contains_key(after);
    if is_old { vec![either] } else { vec![before, after] }.into_iter().map(|name| wish(name, [i64::MAX]))
}
