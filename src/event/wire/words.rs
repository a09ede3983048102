//! How a value becomes 64-bit words, and back. The agent is built without crates, so it cannot use serde.

use std::borrow::Cow;

/// A value that can be a field of a record.
pub trait Field: Sized {
    fn put(&self, out: &mut impl FnMut(u64));

    /// None if the words run out, or are no such value. The watched process can write anything.
    fn take(words: &mut impl Iterator<Item = u64>) -> Option<Self>;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Field for $number {
            fn put(&self, out: &mut impl FnMut(u64)) {
                out(u64::from(*self));
            }

            fn take(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
                words.next()?.try_into().ok()
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64);

impl Field for bool {
    fn put(&self, out: &mut impl FnMut(u64)) {
        out(u64::from(*self));
    }

    fn take(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        Some(words.next()? != 0)
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut impl FnMut(u64)) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        if bool::take(words)? { Some(Some(T::take(words)?)) } else { Some(None) }
    }
}

impl<const N: usize> Field for [u64; N] {
    fn put(&self, out: &mut impl FnMut(u64)) {
        for word in self {
            out(*word);
        }
    }

    fn take(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let mut array = [0; N];
        for word in &mut array {
            *word = words.next()?;
        }
        Some(array)
    }
}

/// A list is its length and then its words. The agent borrows it, so that writing a record never allocates.
impl<T: Listed> Field for Cow<'_, [T]> {
    fn put(&self, out: &mut impl FnMut(u64)) {
        out(self.len() as u64);
        for item in self.iter() {
            item.put(out);
        }
    }

    fn take(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let mut list = Vec::new();
        for _ in 0..words.next()? {
            list.push(T::take(words)?);
        }
        Some(Cow::Owned(list))
    }
}

/// What a list can hold.
pub trait Listed: Field + Clone {}

impl Listed for u64 {}
impl Listed for super::Access {}

/// Bytes are their count, and then eight to a word.
impl Field for Cow<'_, [u8]> {
    fn put(&self, out: &mut impl FnMut(u64)) {
        out(self.len() as u64);
        for piece in self.chunks(size_of::<u64>()) {
            let mut word = [0; size_of::<u64>()];
            word[..piece.len()].copy_from_slice(piece);
            out(u64::from_le_bytes(word));
        }
    }

    fn take(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let length = words.next()? as usize;
        let pieces = words.take(length.div_ceil(size_of::<u64>()));
        let bytes: Vec<u8> = pieces.flat_map(u64::to_le_bytes).take(length).collect();
        (bytes.len() == length).then_some(Cow::Owned(bytes))
    }
}

/// Declares a structure whose words are those of its fields, in order.
macro_rules! structure {
    ($(#[$about:meta])* pub struct $name:ident { $($(#[$meaning:meta])* pub $field:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name { $($(#[$meaning])* pub $field: $type,)* }

        impl Field for $name {
            fn put(&self, out: &mut impl FnMut(u64)) {
                $(self.$field.put(out);)*
            }

            fn take(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
                Some($name { $($field: Field::take(words)?,)* })
            }
        }
    };
}

/// Declares an enum whose words are a variant's number, and then those of its fields.
macro_rules! variants {
    (
        $(#[$about:meta])* pub enum $name:ident $(<$life:lifetime>)? {
            $($(#[$meaning:meta])* $number:literal => $variant:ident $({ $($field:ident: $type:ty),* })?,)*
        }
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name $(<$life>)? { $($(#[$meaning])* $variant $({ $($field: $type),* })?,)* }

        impl $(<$life>)? Field for $name $(<$life>)? {
            fn put(&self, out: &mut impl FnMut(u64)) {
                match self {
                    $($name::$variant $({ $($field),* })? => {
                        out($number);
                        $($($field.put(out);)*)?
                    })*
                }
            }

            fn take(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
                match words.next()? {
                    $($number => Some($name::$variant $({ $($field: Field::take(words)?),* })?),)*
                    _ => None,
                }
            }
        }
    };
}

pub(super) use {structure, variants};
