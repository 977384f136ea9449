//! `reduce` for text, which records only lend.

use std::rc::Rc;

use grete_task::codec::{Codec, Utf8};

use crate::aggregate::merged;
use crate::{Aggregate, Stream, Windowed, WindowedStream};

impl<K: Codec> Stream<K, Utf8> {
    /// [`Aggregate::reduce`] for text, which it hands over as `String`s.
    pub fn reduce(&self, name: &str, reduce: impl Fn(String, String) -> String + 'static) -> Self {
        reduce_text(self, name, reduce)
    }
}

impl<K: Codec> WindowedStream<K, Utf8> {
    /// [`Aggregate::reduce`] for text, which it hands over as `String`s.
    pub fn reduce(&self, name: &str, reduce: impl Fn(String, String) -> String + 'static) -> Stream<Windowed<K>, Utf8> {
        reduce_text(self, name, reduce)
    }
}

fn reduce_text<S: Aggregate<Utf8>>(
    records: &S,
    name: &str,
    reduce: impl Fn(String, String) -> String + 'static,
) -> Stream<S::Key, Utf8> {
    let reduce = Rc::new(reduce);
    let merge = reduce.clone();
    let add = move |sum, text: &&str| merged(sum, (*text).to_owned(), &*reduce);
    records.fold::<String>(name, add, Some(merge)).map::<Utf8>(|_, text| text)
}
