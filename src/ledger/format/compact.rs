//! Splits a line that this program wrote into its fields, several times as fast as a general parser.
//!
//! It accepts only valid JSON, and rejects some valid JSON too: another field order, whitespace, exponents and deep
//! nesting. The caller parses those lines with `serde_json`.

use wide::u8x16;

const MAX_DEPTH: usize = 4;

/// A position in a line whose fields are requested in their stored order.
pub struct FieldCursor<'a> {
    /// The text from the next key onwards, without its opening quote.
    rest: &'a str,
    is_finished: bool,
}

impl<'a> FieldCursor<'a> {
    /// Starts at the first field of `line`.
    pub fn new(line: &'a str) -> Self {
        Self { rest: line.strip_prefix("{\"").unwrap_or_default(), is_finished: false }
    }

    /// Stores the next field's value in `target` if its key is `key_and_colon`, such as `seq":`.
    #[inline(always)]
    pub fn take_field(&mut self, key_and_colon: &str, target: &mut &'a str) {
        if let Some(text) = self.rest.strip_prefix(key_and_colon) {
            self.take_value(text, target);
        }
    }

    /// Marked cold, so that the many absent keys are skipped without a jump.
    #[cold]
    fn take_value(&mut self, text: &'a str, target: &mut &'a str) {
        let Some(after) = skip_value(text.as_bytes(), 0) else { return };
        let (value, after) = text.split_at(text.len() - after.len());
        *target = value;
        match after.strip_prefix(",\"") {
            Some(rest) => self.rest = rest,
            None => self.is_finished = after == "}",
        }
    }

    /// Whether every field of the line has been taken.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }
}

// Each `skip_*` function returns the bytes after what it skipped, or `None` if it cannot parse that.

#[inline(always)]
fn skip_value(bytes: &[u8], depth: usize) -> Option<&[u8]> {
    match bytes {
        [b'"', rest @ ..] => skip_string_rest(rest),
        [b'0'..=b'9', ..] => skip_number(bytes),
        _ => skip_other_value(bytes, depth),
    }
}

fn skip_other_value(bytes: &[u8], depth: usize) -> Option<&[u8]> {
    match bytes {
        [b'[', b']', rest @ ..] => Some(rest),
        [b'[', rest @ ..] if depth < MAX_DEPTH => skip_items(rest, b']', |item| skip_value(item, depth + 1)),
        [b'{', rest @ ..] if depth < MAX_DEPTH => skip_items(rest, b'}', |field| {
            let after_key = skip_string_rest(field.strip_prefix(b"\"")?)?;
            skip_value(after_key.strip_prefix(b":")?, depth + 1)
        }),
        _ => bytes.strip_prefix(b"null").or(bytes.strip_prefix(b"true")).or(bytes.strip_prefix(b"false")),
    }
}

#[inline(always)]
fn skip_items<'a>(
    mut bytes: &'a [u8],
    closing: u8,
    skip_item: impl Fn(&'a [u8]) -> Option<&'a [u8]>,
) -> Option<&'a [u8]> {
    loop {
        match skip_item(bytes)? {
            [b',', rest @ ..] => bytes = rest,
            [last, rest @ ..] if *last == closing => return Some(rest),
            _ => return None,
        }
    }
}

#[inline(always)]
fn skip_number(bytes: &[u8]) -> Option<&[u8]> {
    match bytes.strip_prefix(b"0").or_else(|| skip_digits(bytes))? {
        [b'.', fraction @ ..] => skip_digits(fraction),
        rest => Some(rest),
    }
}

#[inline(always)]
fn skip_digits(bytes: &[u8]) -> Option<&[u8]> {
    let digit_count = bytes.iter().position(|byte| !byte.is_ascii_digit())?;
    (digit_count > 0).then(|| &bytes[digit_count..])
}

#[inline(always)]
fn skip_string_rest(mut bytes: &[u8]) -> Option<&[u8]> {
    loop {
        match skip_plain_text(bytes) {
            [b'"', rest @ ..] => return Some(rest),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', rest @ ..] => bytes = rest,
            _ => return None,
        }
    }
}

/// Skips to a quote, a backslash or a control character. Most strings are too short for `memchr` to be faster.
#[inline(always)]
fn skip_plain_text(mut bytes: &[u8]) -> &[u8] {
    while let Some((chunk, rest)) = bytes.split_first_chunk() {
        let chunk = u8x16::from_array(*chunk);
        let compare_with = |byte: u8| chunk.simd_eq(u8x16::splat(byte));
        let is_control = chunk.min(u8x16::splat(b' ' - 1)).simd_eq(chunk);
        let match_mask = (compare_with(b'"') | compare_with(b'\\') | is_control).to_bitmask();
        if match_mask != 0 {
            return &bytes[match_mask.trailing_zeros() as usize..];
        }
        bytes = rest;
    }
    &bytes[bytes.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()..]
}
