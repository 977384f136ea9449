//! The sorted and grouped shuffle of MapReduce.

use grete_task::codec::Codec;
use grete_task::{Context, Result, Step};

use super::{Reading, Sorter};
use crate::Stream;
use crate::frame::Frame;
use crate::keys::{KeyBytes, decode, pack, unpack};
use crate::stream::{Outlet, Partitioning};

/// How many groups are reduced between two chances to commit.
const STRIDE: usize = 1000;

/// One key's values, read as they are asked for, and the way on for its results.
pub struct Group<'a, 'c, K, V, K2: Codec, V2: Codec> {
    /// The task's counters and config.
    pub cx: &'a mut Context<'c>,
    sorter: Sorter<K, V>,
    reading: &'a mut Reading,
    key: &'a [u8],
    packed: Vec<u8>,
    outlet: &'a Outlet<K2, V2>,
}

impl<K: Codec, V: Codec, K2: Codec, V2: Codec> Group<'_, '_, K, V, K2, V2> {
    /// The next value, in the order of their arrival.
    pub fn next_value(&mut self) -> Result<Option<V::View<'_>>> {
        if self.advance()? { V::decode(unpack(&self.packed)).map(Some) } else { Ok(None) }
    }

    fn advance(&mut self) -> Result<bool> {
        if self.sorter.peek(self.reading, self.cx)? != Some(self.key) {
            return Ok(false);
        }
        self.packed = self.sorter.next(self.reading, self.cx)?.map(|(_, packed)| packed).unwrap_or_default();
        Ok(true)
    }

    /// Sends a result on.
    pub fn send(&mut self, key: K2::View<'_>, value: V2::View<'_>) -> Result<()> {
        self.outlet.emit(&key, &value, &Frame::at(self.cx.now()), self.cx)
    }
}

impl<K: Codec, V: Codec> Stream<K, V> {
    /// When the input has ended, calls `reduce` once for each key. Each task takes its keys in the order of their bytes.
    ///
    /// The records may be far larger than memory, also those of one key. Nothing is committed during a call, so on
    /// Kafka one must end within `task.transaction.timeout.ms`.
    pub fn reduce_groups<K2: Codec, V2: Codec>(
        &self,
        name: &str,
        reduce: impl Fn(&K::View<'_>, &mut Group<K, V, K2, V2>) -> Result<()> + 'static,
    ) -> Stream<K2, V2> {
        let stream = self.keyed(name);
        let (sorter, keys, name) = (Sorter::<K, V>::new(&stream.stage, name), KeyBytes::default(), name.to_owned());
        stream.consume(move |key, value, _, cx| {
            cx.require_bounded(&name)?;
            let mut packed = Vec::new();
            pack::<V>(Some(value), &mut packed)?;
            keys.with::<K, _>(key, |key| sorter.add(key, &packed, cx))
        });

        let results = Stream { merged_by_time: false, ..stream.follower() }.placed(Partitioning::Scattered);
        let outlet = results.outlet.clone();
        stream.stage.on_end(move |cx| {
            let mut reading = sorter.resume(cx)?;
            for _ in 0..STRIDE {
                let Some(key) = sorter.peek(&mut reading, cx)?.map(<[u8]>::to_vec) else { return Ok(Step::Done) };
                let mut group =
                    Group { cx, sorter, reading: &mut reading, key: &key, packed: Vec::new(), outlet: &outlet };
                reduce(&decode::<K>(&key)?, &mut group)?;
                while group.advance()? {}
                if cx.should_yield() {
                    break;
                }
            }
            sorter.bookmark(&reading, cx).map(|()| Step::Again)
        });
        results
    }
}
