//! Java's `hashCode()` of a key, by which Samza's low-level API picks its partition.

/// The hash of a key, from its bytes.
pub type KeyHash = fn(&[u8]) -> i32;

/// The hash of the Java object that a codec's bytes stand for, where that is known.
pub fn for_codec(name: &str) -> Option<KeyHash> {
    match name {
        "utf8" => Some(|bytes| of_text(&String::from_utf8_lossy(bytes))),
        "i32" | "u32" | "i64" | "u64" | "f64" | "uuid" => Some(of_number),
        _ => None,
    }
}

/// That of a `String`.
pub fn of_text(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

/// That of an `Integer`, a `Long`, a `Double` or a `UUID`, from its big-endian bytes.
pub fn of_number(bytes: &[u8]) -> i32 {
    bytes.as_chunks().0.iter().fold(0, |hash, word| hash ^ i32::from_be_bytes(*word))
}

/// The partition that Samza picks. It counts the one number that has no positive twin as 0.
#[inline]
pub fn partition_for(hash: i32, partitions: u32) -> u32 {
    hash.checked_abs().unwrap_or(0).cast_unsigned() % partitions
}
