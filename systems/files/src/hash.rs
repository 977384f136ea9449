//! The hash by which files are known in stored data.

/// It is 64-bit FNV-1a, because it is stored.
pub fn hash(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

/// A hash in fewer bytes, on each of which all its bits bear.
pub fn shortened(hash: u64, bytes: usize) -> u64 {
    hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - 8 * bytes)
}
