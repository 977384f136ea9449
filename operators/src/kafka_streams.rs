//! The commonest names of Kafka Streams. They work, with a warning that gives Grete's own.
//!
//! The compiler suggests no `doc(alias)` from another crate, so those help only in searches.

use grete_task::Topic;
use grete_task::codec::Codec;

use crate::{Stream, Table};

#[doc(hidden)]
impl<K: Codec, V: Codec> Stream<K, V> {
    #[deprecated = "use `map`, and name the new codec: `map::<String>(|_key, text| text.to_uppercase())`"]
    pub fn map_values<V2: Codec>(
        &self,
        map: impl for<'r> Fn(&'r V::View<'_>) -> V2::View<'r> + 'static,
    ) -> Stream<K, V2> {
        self.map(move |_, value| map(value))
    }

    #[deprecated = "use `key_by`, and name the new codec: `key_by::<Utf8>(|_key, click| &click.user)`"]
    pub fn select_key<K2: Codec>(
        &self,
        key_of: impl for<'r> Fn(&'r K::View<'_>, &'r V::View<'_>) -> K2::View<'r> + 'static,
    ) -> Stream<K2, V> {
        self.key_by(key_of)
    }

    #[deprecated = "use `key_by`, and name the new codec: `key_by::<Utf8>(|_key, click| &click.user)`"]
    pub fn group_by<K2: Codec>(
        &self,
        key_of: impl for<'r> Fn(&'r K::View<'_>, &'r V::View<'_>) -> K2::View<'r> + 'static,
    ) -> Stream<K2, V> {
        self.key_by(key_of)
    }

    #[deprecated = "leave it out: `count`, `reduce`, `aggregate` and `window` group by key themselves"]
    pub fn group_by_key(&self) -> Self {
        self.clone()
    }

    #[deprecated = "leave it out: `count`, `reduce` and `aggregate` give a stream. Before another fold, use `each_change`"]
    pub fn to_stream(&self) -> Self {
        self.each_change()
    }

    #[deprecated = "use `write(Topic::new(id))`"]
    pub fn to(&self, topic: Topic<K, V>) {
        self.write(topic);
    }

    #[deprecated = "use `table`, or `latest` if the values are never null"]
    pub fn to_table<Row: Codec>(&self) -> Table<K, Row>
    where
        V: Nullable<Row>,
    {
        V::table(self)
    }
}

/// Values of which null deletes a row, as it does in every `KTable`.
#[diagnostic::on_unimplemented(
    message = "a table takes null as a deletion, and `{Self}` is never null",
    note = "use `latest()` in place of `to_table()`, or read the values as `Option<…>` and use `table()`"
)]
pub trait Nullable<Row: Codec>: Codec + Sized {
    fn table<K: Codec>(stream: &Stream<K, Self>) -> Table<K, Row>;
}

impl<Row: Codec> Nullable<Row> for Option<Row> {
    fn table<K: Codec>(stream: &Stream<K, Self>) -> Table<K, Row> {
        stream.table()
    }
}

#[doc(hidden)]
impl<K: Codec, V: Codec> Table<K, V> {
    #[deprecated = "use `changes`"]
    pub fn to_stream(&self) -> Stream<K, Option<V>> {
        self.changes()
    }
}
