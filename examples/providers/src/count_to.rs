//! A system whose stream `count-to:N` holds the numbers below N.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use grete::Result;
use grete::provider::batch::{BatchBuilder, RawRecord};
use grete::provider::system::{
    At, Chunk, Extent, Framing, Location, Position, Reader, Source, StreamInfo, Subscription, System, SystemProvider,
    async_trait,
};
use grete::provider::{Split, inventory};

const CHUNK: usize = 1000;

inventory::submit!(SystemProvider {
    factories: &["count-to"],
    locate: |url| Ok(url.strip_prefix("count-to:").map(|end| Location { settings: Vec::new(), stream: end.into() })),
    open: |_, _, _| Ok(Rc::new(CountTo)),
});

struct CountTo;

impl System for CountTo {
    fn source(self: Rc<Self>) -> Option<Rc<dyn Source>> {
        Some(self)
    }

    fn is_shared(&self) -> bool {
        true
    }
}

#[async_trait(?Send)]
impl Source for CountTo {
    fn extent(&self, _: &str) -> Extent {
        Extent::Bounded
    }

    async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        Ok(stream.parse::<i64>().ok().map(|_| StreamInfo { partitions: 1, identity: None }))
    }

    async fn locate(&self, splits: &[Split], _: At) -> Result<Vec<Position>> {
        Ok(vec![Position::default(); splits.len()])
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Counter>::default()
    }
}

/// For each subscription that has not ended: the numbers that are left, and whether it is paused.
#[derive(Default)]
struct Counter(BTreeMap<Subscription, (Range<i64>, bool)>);

#[async_trait(?Send)]
impl Reader for Counter {
    fn subscribe(&mut self, subscription: Subscription, split: Split, from: Position, _: Framing) {
        self.0.insert(subscription, (from.offset..split.stream.parse().unwrap_or(0), false));
    }

    fn unsubscribe(&mut self, subscription: Subscription) {
        self.0.remove(&subscription);
    }

    fn pause(&mut self, subscription: Subscription, paused: bool) {
        self.0.entry(subscription).and_modify(|(_, is_paused)| *is_paused = paused);
    }

    async fn next(&mut self) -> Result<Chunk> {
        let Some((&subscription, (left, _))) = self.0.iter_mut().find(|(_, (_, is_paused))| !is_paused) else {
            return std::future::pending().await;
        };
        let (first, mut batch) = (left.start, BatchBuilder::default());
        for number in left.by_ref().take(CHUNK) {
            let _never_full = batch
                .push(&RawRecord { value: Some(number.to_string().as_bytes()), ..RawRecord::default() }, usize::MAX);
        }
        let batches = batch.finish().into_iter().map(|batch| batch.into_batch(first)).collect();
        let chunk = Chunk { subscription, batches, next: left.start, end: Some(left.end), last: left.is_empty() };
        if chunk.last {
            self.0.remove(&subscription);
        }
        Ok(chunk)
    }
}
