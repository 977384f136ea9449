//! Lists in a store, which grow by one write per item and are read without a scan.

use grete_task::codec::Codec;
use grete_task::{Context, Error, Result, Store};

use crate::keys::Bytes;

/// Under a pile's id stand its length and its first item. Each later item stands under the id and its number.
///
/// No id may start with another.
pub(crate) struct Piles<K, V>(pub Store<Bytes<K>, Bytes<V>>);

impl<K, V> Copy for Piles<K, V> {}

impl<K, V> Clone for Piles<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

fn item_key(pile: &[u8], number: u32) -> Vec<u8> {
    [pile, &number.to_be_bytes()].concat()
}

fn open(head: &[u8]) -> (u32, &[u8]) {
    head.split_first_chunk().map_or((0, head), |(length, first)| (u32::from_be_bytes(*length), first))
}

impl<K: Codec, V: Codec> Piles<K, V> {
    /// Adds an item, and gives its number.
    pub fn push(self, pile: &[u8], item: &[u8], cx: &mut Context) -> Result<u32> {
        let (number, first) = cx.state.get(self.0, pile)?.map_or((0, item), open);
        let length = number.checked_add(1).ok_or_else(|| Error::permanent("one key has over four billion records"))?;
        let head = [&length.to_be_bytes(), first].concat();
        if number > 0 {
            cx.state.put(self.0, &item_key(pile, number), item)?;
        }
        cx.state.put(self.0, pile, &head).map(|()| number)
    }

    /// A copy of an item.
    pub fn get(self, pile: &[u8], number: u32, cx: &mut Context) -> Result<Option<Vec<u8>>> {
        Ok(match number {
            0 => cx.state.get(self.0, pile)?.map(|head| open(head).1.to_vec()),
            _ => cx.state.get(self.0, &item_key(pile, number))?.map(<[u8]>::to_vec),
        })
    }

    /// Replaces an item that is there.
    pub fn set(self, pile: &[u8], number: u32, item: &[u8], cx: &mut Context) -> Result<()> {
        if number > 0 {
            return cx.state.put(self.0, &item_key(pile, number), item);
        }
        let (length, _) = open(cx.state.get(self.0, pile)?.unwrap_or_default());
        cx.state.put(self.0, pile, &[&length.to_be_bytes(), item].concat())
    }

    /// Hands over each item with its number, oldest first.
    pub fn visit(
        self,
        pile: &[u8],
        cx: &mut Context,
        mut visit: impl FnMut(u32, &[u8], &mut Context) -> Result<()>,
    ) -> Result<()> {
        let Some((length, first)) = cx.state.get(self.0, pile)?.map(open) else { return Ok(()) };
        let (mut item, mut key) = (first.to_vec(), if length > 1 { item_key(pile, 0) } else { Vec::new() });
        visit(0, &item, cx)?;
        for number in 1..length {
            key[pile.len()..].copy_from_slice(&number.to_be_bytes());
            cx.state.get(self.0, &key)?.unwrap_or_default().clone_into(&mut item);
            visit(number, &item, cx)?;
        }
        Ok(())
    }

    pub fn remove(self, pile: &[u8], cx: &mut Context) -> Result<()> {
        let Some((length, _)) = cx.state.get(self.0, pile)?.map(open) else { return Ok(()) };
        (1..length).try_for_each(|number| cx.state.delete(self.0, &item_key(pile, number)))?;
        cx.state.delete(self.0, pile)
    }
}
