//! Tells the codecs whose values can be kept from those that borrow.

use super::Codec;

// Which of the two traits rustc names depends on how the codec is used.
macro_rules! with_message {
    ($($definition:item)+) => {$(
        #[diagnostic::on_unimplemented(
            message = "`{Self}` is not a codec whose values can be kept",
            label = "this keeps values beyond their record",
            note = "use `String` in place of `Utf8`, and `Json<T>` in place of `JsonRef<T>` or of a bare serde type; a number is `U64`, `I64` or `F64`"
        )]
        $definition
    )+};
}

with_message! {
    /// A codec whose views borrow nothing, as those of numbers, `String`, [`Json`](super::Json), [`Csv`](super::Csv) and
    /// [`Text`](super::Text).
    ///
    /// Every such codec has this trait, also one of your own. One that borrows is refused:
    ///
    /// ```compile_fail,E0277
    /// use grete_task::codec::{Owned, Utf8};
    ///
    /// fn keep<C: Owned>() {}
    /// keep::<Utf8>();
    /// ```
    pub trait Owned: for<'a> Codec<View<'a> = <Self as Owned>::Value> {
        /// The decoded form.
        type Value: 'static;
    }

    /// Asks no more than [`Owned`] does, but fails with the message.
    pub trait BorrowsNothing {}
}

#[diagnostic::do_not_recommend]
impl<C: BorrowsNothing + for<'a> Codec<View<'a> = T>, T: 'static> Owned for C {
    type Value = T;
}

impl<C: for<'a> Codec<View<'a> = T>, T> BorrowsNothing for C {}

// This never applies. With only one impl to choose from, rustc takes it and later reports a mismatch of lifetimes.
// With two it tries each first, and gives the message above.
impl<C> BorrowsNothing for C where for<'a> (): Never {}

pub trait Never {}
