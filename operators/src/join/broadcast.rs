//! Joins a stream with a small table of which every task has a copy.

use grete_task::Input;
use grete_task::codec::Codec;

use super::{Lookup, Matches};
use crate::Stream;
use crate::table::Rows;

impl<K: Codec, L: Codec> Stream<K, L> {
    /// Gives each record its key's row in a topic that every task reads whole, before anything else. Nothing is
    /// repartitioned. `key_of` gives a row's key, and a null value deletes the row.
    pub fn join_broadcast<J: Codec, R: Codec>(
        &self,
        name: &str,
        table: impl Into<Input<J, R>>,
        key_of: impl for<'r> Fn(&'r J::View<'_>, &'r R::View<'_>) -> K::View<'r> + 'static,
    ) -> Lookup<K, L, R> {
        let (rows, matches) = (Rows::<K, R>::everywhere(self, name), Matches::<K, L, R>::default());
        let (kept, lookup) = (rows.clone(), Lookup::new(self.follower(), &matches));
        let table = table.into().broadcast().bootstrap();
        self.stage.on_record(table, move |row, cx| kept.set(&key_of(&row.key, &row.value), Some(&row.value), cx));
        self.consume(move |key, value, frame, cx| rows.join(key, value, frame, &matches, cx));
        lookup
    }
}
