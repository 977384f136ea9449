//! What all joins share: bringing both sides into one stage, and handing on what matches.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use grete_task::codec::Codec;
use grete_task::{Context, Result};

use crate::Stream;
use crate::frame::Frame;

pub(crate) type View<'a, C> = <C as Codec>::View<'a>;

type OnMatch<K, L, R> = Box<dyn Fn(&View<K>, Option<&View<L>>, Option<&View<R>>, &Frame, &mut Context) -> Result<()>>;

/// Where a join sends a key with what it found on either side.
pub(crate) struct Matches<K: Codec, L: Codec, R: Codec>(pub Rc<Wanted<K, L, R>>);

pub(crate) struct Wanted<K: Codec, L: Codec, R: Codec> {
    pub on_match: OnceCell<OnMatch<K, L, R>>,
    pub alone: Cell<Alone>,
}

/// By side, whether records that find no match are wanted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Alone {
    pub left: bool,
    pub right: bool,
}

impl Alone {
    pub fn swapped(self) -> Self {
        Self { left: self.right, right: self.left }
    }
}

impl<K: Codec, L: Codec, R: Codec> Default for Matches<K, L, R> {
    fn default() -> Self {
        Self(Rc::new(Wanted { on_match: OnceCell::new(), alone: Cell::default() }))
    }
}

impl<K: Codec, L: Codec, R: Codec> Clone for Matches<K, L, R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Codec, L: Codec, R: Codec> Matches<K, L, R> {
    pub fn emit(
        &self,
        key: &View<K>,
        left: Option<&View<L>>,
        right: Option<&View<R>>,
        frame: &Frame,
        cx: &mut Context,
    ) -> Result<()> {
        self.0.on_match.get().map_or(Ok(()), |on_match| on_match(key, left, right, frame, cx))
    }
}

/// Both streams in one stage, with equal keys in the same task. Sides are repartitioned where that takes it.
pub(crate) fn together<K: Codec, L: Codec, R: Codec>(
    name: &str,
    left: &Stream<K, L>,
    right: &Stream<K, R>,
) -> (Stream<K, L>, Stream<K, R>) {
    let (mut left, mut right) = (
        left.keyed_like(right.partitioning, &format!("{name}-left")),
        right.keyed_like(left.partitioning, &format!("{name}-right")),
    );
    if !left.stage.merge(&right.stage) {
        (left, right) =
            (left.repartition(&format!("{name}-left-again")), right.repartition(&format!("{name}-right-again")));
        left.stage.merge(&right.stage);
    }
    (left, right)
}
