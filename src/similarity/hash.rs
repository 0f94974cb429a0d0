//! The hash that identifies a word or a line.

/// Returns a nonzero hash of `text`. It is stored in the cache, so it must be the same on every machine and in every
/// release.
pub fn hash_text(text: &str) -> u32 {
    crc32fast::hash(text.as_bytes()).max(1)
}
