//! The hash that names what a query computes.

/// Stores are named by this, so it must not change.
pub fn fingerprint(text: impl std::fmt::Display) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.to_string().as_bytes())
}
