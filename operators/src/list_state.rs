//! Lists in a store, which grow without being rewritten whole and are read without a scan.
//!
//! An entry stands under its list and the number of its first item. Small items share entries, because each entry costs
//! a wait for memory and a record of the changelog.

use std::io::Write;
use std::marker::PhantomData;

use grete_task::codec::{Codec, Field, Usage};
use grete_task::engine::Rewriting;
use grete_task::{At, Context, Error, KeyedBy, Result, Stage, Store};

use crate::keys::{Bytes, Tagged};

/// An entry whose number is a multiple of this takes in the items up to the next such number, while they fit.
const ITEMS_IN_ENTRY: u32 = 16;
const SHARED_ENTRY_BYTES: usize = 768;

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

    fn encode_text((key, number): &Self::View<'_>, into: &mut Vec<u8>) -> Result<()> {
        Bytes::<K>::encode_text(key, into)?;
        Ok(write!(into, "\t{number}")?)
    }

    fn encode_from_text(text: &str, into: &mut Vec<u8>) -> Result<()> {
        let (key, number) = text.rsplit_once('\t').ok_or_else(|| Error::config("write the key, a tab and a number"))?;
        K::encode_from_text(key, into)?;
        Self::encode(&(&[], number.parse()?), into)
    }
}

/// As stored: the size of `others` and `list_length` as big-endian `u32`s, then `first` and `others`.
#[derive(Clone, Copy)]
struct Entry<'a> {
    /// It has a meaning in a list's first entry only.
    list_length: u32,
    first: &'a [u8],
    /// Each after its size.
    others: &'a [u8],
}

impl<'a> Entry<'a> {
    fn of(first: &'a [u8]) -> Self {
        Self { list_length: 1, first, others: &[] }
    }

    #[inline]
    fn open(stored: Option<&'a [u8]>) -> Result<Self> {
        let open = || {
            let (others_bytes, rest) = number_in_front(stored?)?;
            let (list_length, items) = number_in_front(rest)?;
            let (first, others) = items.split_at(items.len().checked_sub(others_bytes as usize)?);
            Some(Self { list_length, first, others })
        };
        open().ok_or_else(|| Error::permanent("an operator's store does not hold the list that it wrote"))
    }

    #[inline]
    fn items(self) -> impl Iterator<Item = &'a [u8]> {
        let next = |(_, rest): &(&'a [u8], &'a [u8])| {
            number_in_front(rest).and_then(|(size, rest)| rest.split_at_checked(size as usize))
        };
        std::iter::successors(Some((self.first, self.others)), next).map(|(item, _)| item)
    }

    /// Whether an item can go in, as the one with this index.
    #[inline]
    fn has_room(self, index: u32, item: &[u8]) -> bool {
        index < ITEMS_IN_ENTRY
            && self.first.len() + self.others.len() + item.len() <= SHARED_ENTRY_BYTES
            && self.items().count() == index as usize
    }

    /// Writes it, with more items, to an empty vector.
    #[inline]
    fn write<'m>(self, more: impl IntoIterator<Item = &'m [u8]>, into: &mut Vec<u8>) {
        into.extend_from_slice(&u64::from(self.list_length).to_be_bytes());
        into.extend_from_slice(self.first);
        let others_start = into.len();
        into.extend_from_slice(self.others);
        for item in more {
            into.extend_from_slice(&(item.len() as u32).to_be_bytes());
            into.extend_from_slice(item);
        }
        let others_bytes = (into.len() - others_start) as u32;
        into[..size_of::<u32>()].copy_from_slice(&others_bytes.to_be_bytes());
    }
}

#[inline]
fn number_in_front(bytes: &[u8]) -> Option<(u32, &[u8])> {
    bytes.split_first_chunk().map(|(number, rest)| (u32::from_be_bytes(*number), rest))
}

pub(crate) struct ListState<K, V>(pub Store<At<Numbered<K>>, Bytes<Tagged<V>, false>>);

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
        let (mut number, mut is_in) = (0, true);
        cx.state.rewrite(self.0, (time, (key, 0)), |old, new| {
            if old.is_none() {
                Entry::of(item).write(None, new);
                return Ok(());
            }
            let head = Entry::open(old)?;
            (number, is_in) = (head.list_length, head.has_room(head.list_length, item));
            let too_long = || Error::permanent("one key has over four billion records").plain();
            Entry { list_length: number.checked_add(1).ok_or_else(too_long)?, ..head }
                .write(is_in.then_some(item), new);
            Ok(())
        })?;
        if !is_in {
            let index = number % ITEMS_IN_ENTRY;
            let shares =
                index > 0 && Entry::open(cx.state.get(self.0, (time, (key, number - index)))?)?.has_room(index, item);
            cx.state.rewrite(self.0, (time, (key, if shares { number - index } else { number })), |old, new| {
                match shares {
                    true => Entry::open(old)?.write(Some(item), new),
                    false => Entry::of(item).write(None, new),
                }
                Ok(())
            })?;
        }
        Ok(number)
    }

    /// The number of the entry that would have an item, and its index there.
    fn place(self, (time, key): StoredList<'_>, number: u32, cx: &mut Context) -> Result<(u32, usize)> {
        let index = number % ITEMS_IN_ENTRY;
        let shared = cx.state.get(self.0, (time, (key, number - index)))?;
        let is_shared = shared.is_some() && Entry::open(shared)?.items().nth(index as usize).is_some();
        Ok(if is_shared { (number - index, index as usize) } else { (number, 0) })
    }

    /// A copy of an item.
    pub fn get(self, (time, key): StoredList<'_>, number: u32, cx: &mut Context) -> Result<Option<Vec<u8>>> {
        let (entry, index) = self.place((time, key), number, cx)?;
        let Some(stored) = cx.state.get(self.0, (time, (key, entry)))? else { return Ok(None) };
        Ok(Entry::open(Some(stored))?.items().nth(index).map(<[u8]>::to_vec))
    }

    /// Replaces an item that is there.
    pub fn set(self, (time, key): StoredList<'_>, number: u32, item: &[u8], cx: &mut Context) -> Result<()> {
        let (entry, index) = self.place((time, key), number, cx)?;
        cx.state.rewrite(self.0, (time, (key, entry)), |old, new| {
            let old = Entry::open(old)?;
            let mut items = old.items().enumerate().map(|(at, kept)| if at == index { item } else { kept });
            Entry { first: items.next().unwrap_or(item), others: &[], ..old }.write(items, new);
            Ok(())
        })
    }

    /// Hands over each item with its number, oldest first.
    pub fn visit(
        self,
        list: StoredList<'_>,
        cx: &mut Context,
        mut visit: impl FnMut(u32, &[u8], &mut Context) -> Result<()>,
    ) -> Result<()> {
        self.each_entry(list, cx, |first, entry, cx| {
            (first..).zip(entry.items()).try_for_each(|(number, item)| visit(number, item, cx))
        })
    }

    pub fn remove(self, (time, key): StoredList<'_>, cx: &mut Context) -> Result<()> {
        self.each_entry((time, key), cx, |number, _, cx| cx.state.delete(self.0, (time, (key, number))))
    }

    /// Hands over a copy of each entry with its number.
    #[inline]
    fn each_entry(
        self,
        (time, key): StoredList<'_>,
        cx: &mut Context,
        mut take: impl FnMut(u32, Entry<'_>, &mut Context) -> Result<()>,
    ) -> Result<()> {
        let Some(head) = cx.state.get(self.0, (time, (key, 0)))? else { return Ok(()) };
        let (length, mut number, mut copy) = (Entry::open(Some(head))?.list_length, 0, head.to_vec());
        loop {
            let entry = Entry::open(Some(&copy))?;
            take(number, entry, cx)?;
            number += entry.items().count() as u32;
            if number >= length {
                return Ok(());
            }
            cx.state.get(self.0, (time, (key, number)))?.unwrap_or_default().clone_into(&mut copy);
        }
    }
}
