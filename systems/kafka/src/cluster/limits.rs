//! What a topic's settings mean for those who write to it.

use std::rc::Rc;

use grete_connector::system::{PackedSize, Rules, StreamSettings};
use grete_core::batch::OutBatch;

use crate::compression::Codec;
use crate::format;

/// The smallest default of `max.message.bytes` in any release.
const USUAL_BATCH_LIMIT: usize = 1_000_012;
/// How much a record may age between being checked and reaching the broker.
const TRAVEL_MS: i64 = 10_000;

#[derive(Clone)]
pub struct Limits {
    pub batch_bytes: usize,
    /// The age in milliseconds at which records expire.
    pub age: Option<i64>,
    /// How a batch is compressed that would otherwise be too large.
    pub last_resort: Codec,
    pub rules: Rules,
}

impl Limits {
    /// Without settings, as when we may not see them, they are taken to be the usual ones.
    pub fn of(settings: &StreamSettings, codec: Codec) -> Self {
        let has = |name: &str, word: &str| settings.get(name).is_some_and(|value| value.contains(word));
        let sizes =
            ["max.message.bytes", "segment.bytes"].into_iter().filter_map(|name| settings.get(name)?.parse().ok());
        let distance = |side: &str| {
            let limit = |side: &str| settings.get(&format!("message.timestamp.{side}.max.ms"))?.parse::<i64>().ok();
            let set = [limit(side), limit("difference")].into_iter().flatten().find(|limit| *limit < i64::MAX);
            set.filter(|_| !has("message.timestamp.type", "LogAppendTime"))
        };
        let oldest = distance("before").map_or(i64::MIN, |limit| TRAVEL_MS.min(limit / 10) - limit);
        let last_resort = if codec == Codec::None { Codec::Gzip } else { codec };
        let packed_size: PackedSize = Rc::new(move |batch: &OutBatch| format::packed_size(batch, last_resort));
        let rules = Rules {
            needs_keys: has("cleanup.policy", "compact"),
            ahead_ms: oldest..=distance("after").unwrap_or(i64::MAX),
            packed_size: Some(packed_size).filter(|_| !has("compression.type", "uncompressed")),
        };
        Self { batch_bytes: sizes.min().unwrap_or(USUAL_BATCH_LIMIT), age: age_limit(settings), last_resort, rules }
    }
}

/// The age in milliseconds at which a topic's records expire, if that goes by the times that their writer gave them.
pub fn age_limit(settings: &StreamSettings) -> Option<i64> {
    let deletes = settings.get("cleanup.policy")?.contains("delete");
    let keeps_times = settings.get("message.timestamp.type").is_none_or(|kind| kind == "CreateTime");
    settings.get("retention.ms")?.parse().ok().filter(|limit| *limit >= 0 && deletes && keeps_times)
}
