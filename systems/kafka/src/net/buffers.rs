//! Large buffers are used again, because the page faults of a fresh one cost more than filling it.

use std::cell::RefCell;

use bytes::{Bytes, BytesMut};

/// Smaller buffers are left to the allocator, which keeps their pages.
const SMALLEST_KEPT: usize = 32 << 10;
const LARGEST_KEPT: usize = 16 << 20;
const MOST_KEPT: usize = 4;

thread_local! {
    /// Each is free again when the last `Bytes` that points into it is gone.
    static LENT: RefCell<Vec<BytesMut>> = const { RefCell::new(Vec::new()) };
}

/// An empty buffer with room for `size` bytes.
pub fn take(size: usize) -> BytesMut {
    if size < SMALLEST_KEPT {
        return BytesMut::with_capacity(size);
    }
    LENT.with_borrow_mut(|lent| match lent.iter_mut().rposition(|buffer| buffer.try_reclaim(size)) {
        Some(free) => lent.remove(free),
        None => BytesMut::with_capacity(size + size / 4),
    })
}

/// The contents of a buffer from [`take`].
pub fn share(mut buffer: BytesMut) -> Bytes {
    if !(SMALLEST_KEPT..=LARGEST_KEPT).contains(&buffer.capacity()) {
        return buffer.freeze();
    }
    let contents = buffer.split().freeze();
    LENT.with_borrow_mut(|lent| {
        if lent.len() == MOST_KEPT {
            lent.remove(0);
        }
        lent.push(buffer);
    });
    contents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_returns_only_after_its_last_use() {
        let fill = || {
            let mut buffer = take(1 << 20);
            buffer.resize(1 << 20, 7);
            share(buffer)
        };
        let first = fill();
        let (address, slice) = (first.as_ptr(), first.slice(10..20));
        drop(first);
        let second = fill();
        assert_ne!(second.as_ptr(), address);
        drop(slice);
        assert_eq!(fill().as_ptr(), address);
    }
}
