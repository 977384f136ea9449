//! A copy of some of a cache's changes, which another thread can sort and save.

/// Keys with their values, or with none where they are deleted.
#[derive(Default)]
pub struct Slice {
    bytes: Vec<u8>,
    entries: Vec<Span>,
}

#[derive(Clone, Copy)]
struct Span {
    start: usize,
    key_bytes: u32,
    value_bytes: Option<u32>,
}

impl Span {
    fn key(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start..][..self.key_bytes as usize]
    }

    fn value(self, bytes: &[u8]) -> Option<&[u8]> {
        Some(&bytes[self.start + self.key_bytes as usize..][..self.value_bytes? as usize])
    }
}

impl Slice {
    pub(super) fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        let value_bytes = value.map(|value| value.len() as u32);
        self.entries.push(Span { start: self.bytes.len(), key_bytes: key.len() as u32, value_bytes });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value.unwrap_or_default());
    }

    /// The memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Span>()
    }

    /// Puts the changes into key order.
    pub fn sort(&mut self) {
        self.entries.sort_unstable_by_key(|span| span.key(&self.bytes));
    }

    /// The changes.
    pub fn changes(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.entries.iter().map(|span| (span.key(&self.bytes), span.value(&self.bytes)))
    }
}
