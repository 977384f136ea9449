//! One cached key and value in 32 bytes. Short pairs lie inline, so that a hit touches one cache line.

use grete_core::same;

const INLINE_BYTES: usize = 28;

/// Changed since the last commit.
pub(super) const DIRTY: u8 = 1;
/// Differs from the disk copy.
pub(super) const UNSAVED: u8 = 2;
/// The key has no value.
pub(super) const ABSENT: u8 = 4;
/// The changelog is known to hold no value for the key, so a deletion need not be logged.
pub(super) const NOT_IN_LOG: u8 = 8;
/// The disk copy is known to hold no value for the key, so a deletion need not be saved.
pub(super) const NOT_ON_DISK: u8 = 16;

pub(super) enum Slot {
    Inline {
        flags: u8,
        key_end: u8,
        end: u8,
        bytes: [u8; INLINE_BYTES],
    },
    /// It has its key's hash, so that a table can grow without fetching the key.
    Boxed {
        flags: u8,
        key_end: u32,
        hash: u64,
        bytes: Box<[u8]>,
    },
}

const _: () = assert!(size_of::<Slot>() == 32);

impl Slot {
    #[inline]
    pub fn new(key: &[u8], value: Option<&[u8]>, flags: u8, hash: impl FnOnce() -> u64) -> Self {
        let flags = if value.is_some() { flags & !ABSENT } else { flags | ABSENT };
        let value = value.unwrap_or_default();
        let end = key.len() + value.len();
        if end > INLINE_BYTES {
            return Self::Boxed { flags, key_end: key.len() as u32, hash: hash(), bytes: [key, value].concat().into() };
        }
        let mut bytes = [0; INLINE_BYTES];
        bytes[..key.len()].copy_from_slice(key);
        bytes[key.len()..end].copy_from_slice(value);
        Self::Inline { flags, key_end: key.len() as u8, end: end as u8, bytes }
    }

    #[inline(always)]
    pub fn key(&self) -> &[u8] {
        match self {
            Self::Inline { key_end, bytes, .. } => &bytes[..*key_end as usize],
            Self::Boxed { key_end, bytes, .. } => &bytes[..*key_end as usize],
        }
    }

    #[inline(always)]
    pub fn has_key(&self, key: &[u8]) -> bool {
        same(self.key(), key)
    }

    #[inline(always)]
    pub fn hash(&self, of: impl FnOnce(&[u8]) -> u64) -> u64 {
        if let Self::Boxed { hash, .. } = self { *hash } else { of(self.key()) }
    }

    #[inline(always)]
    pub fn value(&self) -> Option<&[u8]> {
        (!self.is(ABSENT)).then(|| match self {
            Self::Inline { key_end, end, bytes, .. } => &bytes[*key_end as usize..*end as usize],
            Self::Boxed { key_end, bytes, .. } => &bytes[*key_end as usize..],
        })
    }

    /// Reads a little of each of the first cache lines that it takes.
    #[inline(always)]
    pub fn touch(&self) -> u8 {
        let Self::Boxed { bytes, .. } = self else { return 0 };
        [0, 64, 128].iter().fold(0, |all, at| all | bytes[(bytes.len() - 1).min(*at)])
    }

    /// Replaces the value in place if the new one has the same size.
    #[inline(always)]
    pub fn overwrite(&mut self, value: &[u8]) -> bool {
        let absent = self.is(ABSENT);
        let old = match self {
            Self::Inline { key_end, end, bytes, .. } => &mut bytes[*key_end as usize..*end as usize],
            Self::Boxed { key_end, bytes, .. } => &mut bytes[*key_end as usize..],
        };
        let fits = !absent && old.len() == value.len();
        match (<&mut [u8; 8]>::try_from(&mut *old), value.try_into()) {
            // Most values are numbers, which need no call of `memcpy`.
            (Ok(old), Ok(number)) if fits => *old = number,
            _ if fits => old.copy_from_slice(value),
            _ => {}
        }
        fits
    }

    #[inline(always)]
    pub fn flags(&self) -> u8 {
        let (Self::Inline { flags, .. } | Self::Boxed { flags, .. }) = self;
        *flags
    }

    /// Whether all these flags are set.
    #[inline(always)]
    pub fn is(&self, flags: u8) -> bool {
        self.flags() & flags == flags
    }

    #[inline(always)]
    pub fn mark(&mut self, wanted: u8, on: bool) {
        let (Self::Inline { flags, .. } | Self::Boxed { flags, .. }) = self;
        *flags = if on { *flags | wanted } else { *flags & !wanted };
    }

    /// The memory that it holds outside the table, with the allocator's share.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Inline { .. } => 0,
            Self::Boxed { bytes, .. } => bytes.len() + 24,
        }
    }
}
