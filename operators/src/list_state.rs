//! Lists in a store, which grow by one write per item and are read without a scan.

use std::marker::PhantomData;

use grete_task::codec::{Codec, Field, Usage};
use grete_task::{At, Context, Error, KeyedBy, Result, Stage, Store};

use crate::keys::{Bytes, Tagged};

/// A time, and the bytes of a key.
pub(crate) type StoredList<'a> = (i64, &'a [u8]);

/// The bytes of a key, then an item's number.
pub(crate) struct Numbered<K>(PhantomData<K>);

impl<K: Codec> Codec for Numbered<K> {
    type View<'a> = (&'a [u8], u32);

    fn name() -> String {
        format!("numbered {}", K::name())
    }

    fn prepare(usage: &Usage<'_>) -> Result<()> {
        K::prepare(usage)
    }

    #[inline]
    fn decode(field: Field<'_>) -> Result<Self::View<'_>> {
        let (key, number) = field.required()?.split_last_chunk().ok_or_else(|| Error::permanent("it is too short"))?;
        Ok((key, u32::from_be_bytes(*number)))
    }

    #[inline]
    fn encode((key, number): &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        into.extend_from_slice(key);
        into.extend_from_slice(&number.to_be_bytes());
        Ok(())
    }
}

/// Each item stands under its list and its number. The first is tagged with the list's length.
pub(crate) struct ListState<K, V>(pub Store<At<Numbered<K>>, Tagged<Bytes<V>>>);

impl<K, V> Copy for ListState<K, V> {}

impl<K, V> Clone for ListState<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K: Codec, V: Codec> ListState<K, V> {
    /// Lists in a plain store of that name.
    pub fn new(stage: &Stage, name: &str) -> Self {
        Self(stage.keyed_by(KeyedBy::Wrapped { front: size_of::<i64>(), back: size_of::<u32>() }, stage.store(name)))
    }

    /// Adds an item, and gives its number.
    pub fn push(self, (time, key): StoredList<'_>, item: &[u8], cx: &mut Context) -> Result<u32> {
        let mut number = 0;
        if let Some((length, first)) = cx.state.get(self.0, (time, (key, 0)))? {
            number =
                u32::try_from(length).map_err(|_| Error::permanent("one key has over four billion records").plain())?;
            let first = first.to_vec();
            cx.state.put(self.0, (time, (key, 0)), (length + 1, &first))?;
        }
        cx.state.put(self.0, (time, (key, number)), (1, item)).map(|()| number)
    }

    /// A copy of an item.
    pub fn get(self, (time, key): StoredList<'_>, number: u32, cx: &mut Context) -> Result<Option<Vec<u8>>> {
        Ok(cx.state.get(self.0, (time, (key, number)))?.map(|(_, item)| item.to_vec()))
    }

    /// Replaces an item that is there.
    pub fn set(self, (time, key): StoredList<'_>, number: u32, item: &[u8], cx: &mut Context) -> Result<()> {
        let (tag, _) = cx.state.get(self.0, (time, (key, number)))?.unwrap_or_default();
        cx.state.put(self.0, (time, (key, number)), (tag, item))
    }

    /// Hands over each item with its number, oldest first.
    pub fn visit(
        self,
        (time, key): StoredList<'_>,
        cx: &mut Context,
        mut visit: impl FnMut(u32, &[u8], &mut Context) -> Result<()>,
    ) -> Result<()> {
        let Some((length, first)) = cx.state.get(self.0, (time, (key, 0)))? else { return Ok(()) };
        let mut item = first.to_vec();
        visit(0, &item, cx)?;
        for number in 1..length as u32 {
            cx.state.get(self.0, (time, (key, number)))?.unwrap_or_default().1.clone_into(&mut item);
            visit(number, &item, cx)?;
        }
        Ok(())
    }

    pub fn remove(self, (time, key): StoredList<'_>, cx: &mut Context) -> Result<()> {
        let (length, _) = cx.state.get(self.0, (time, (key, 0)))?.unwrap_or_default();
        (0..length as u32).try_for_each(|number| cx.state.delete(self.0, (time, (key, number))))
    }
}
