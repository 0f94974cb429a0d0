//! Lenient JSON parsing. A program that truncates text inside an emoji leaves a lone surrogate, which `serde_json`
//! rejects. Here it becomes U+FFFD.

use std::{
    borrow::Cow,
    io::{self, BufRead, Read},
    sync::LazyLock,
};

use regex::bytes::{Captures, Regex};
use serde::de::DeserializeOwned;

/// A string of 1 MiB, with every byte escaped.
const MAX_STRING_BYTES: usize = 6 << 20;

/// Also matches an escaped backslash and a complete pair, so that those are skipped.
static SURROGATES: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)\\\\|\\u(?i:d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|(\\u(?i:d[89a-f][0-9a-f]{2}))";
    Regex::new(pattern).expect("the pattern is valid")
});

fn repair_bytes(json: &[u8]) -> Cow<'_, [u8]> {
    if [br"\ud", br"\uD"].iter().all(|start| memchr::memmem::find(json, *start).is_none()) {
        return json.into();
    }
    SURROGATES.replace_all(
        json,
        |captures: &Captures| if captures.get(1).is_some() { br"\ufffd".to_vec() } else { captures[0].to_vec() },
    )
}

/// Returns `json` with each lone surrogate escape replaced.
pub fn repair_surrogates(json: &str) -> String {
    String::from_utf8_lossy_owned(repair_bytes(json.as_bytes()).into_owned())
}

/// Parses `json`, repairing lone surrogates if the first attempt fails.
pub fn parse_lenient<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|_| serde_json::from_slice(&repair_bytes(json.as_bytes())))
}

/// Repairs a stream, and rejects an oversized string before reading all of it.
pub struct LenientReader<R> {
    source: R,
    /// The bytes up to the next quote. No escape sequence extends beyond them.
    chunk: io::Cursor<Vec<u8>>,
    string_byte_count: usize,
}

impl<R: BufRead> LenientReader<R> {
    /// Returns a buffered reader of the repaired `source`.
    pub fn new(source: R) -> io::BufReader<Self> {
        io::BufReader::new(Self { source, chunk: io::Cursor::default(), string_byte_count: 0 })
    }
}

impl<R: BufRead> Read for LenientReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.fill_buf()?.is_empty() {
            let mut chunk = Vec::new();
            self.string_byte_count +=
                self.source.by_ref().take(MAX_STRING_BYTES as u64 + 1).read_until(b'"', &mut chunk)?;
            if self.string_byte_count > MAX_STRING_BYTES {
                return Err(io::Error::other("a string exceeds the limit of 1 MiB"));
            }
            let backslash_count = chunk.iter().rev().skip(1).take_while(|byte| **byte == b'\\').count();
            if backslash_count.is_multiple_of(2) {
                self.string_byte_count = 0;
            }
            self.chunk = io::Cursor::new(repair_bytes(&chunk).into_owned());
        }
        self.chunk.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let json = r#"["\ud83d", "\ud83d\ude00 \\ud83d \"\uDE00", "\\\ud83d\ud83d\ude00"]"#;
        let expected = ["\u{fffd}", "😀 \\ud83d \"\u{fffd}", "\\\u{fffd}😀"];
        assert_eq!(parse_lenient::<Vec<String>>(json).unwrap(), expected);
        assert_eq!(serde_json::from_reader::<_, Vec<String>>(LenientReader::new(json.as_bytes())).unwrap(), expected);
    }

    #[test]
    fn oversized_string_is_rejected_despite_escaped_quotes() {
        let endless = io::BufReader::new(b"\"\\\"".chain(io::repeat(b'x')));
        assert!(
            serde_json::from_reader::<_, String>(LenientReader::new(endless))
                .unwrap_err()
                .to_string()
                .contains("limit")
        );
    }
}
