//! A line's fields as slices of the line, for fast passes over the whole ledger.
//!
//! A field is decoded only on request, so one with an unexpected type causes no error.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::compact::FieldCursor;
use crate::domain::{Hash, Time};

/// One undecoded JSON value; empty if the field is absent.
#[derive(Clone, Copy, Default, Hash, PartialEq, Debug)]
pub struct RawField<'a>(pub &'a str);

impl<'a> RawField<'a> {
    /// Returns a string's content without decoding its escapes; `None` for another type.
    pub fn strip_quotes(self) -> Option<&'a str> {
        self.0.strip_circumfix('"', '"')
    }

    /// Returns a string's decoded content; `None` for another type.
    pub fn to_text(self) -> Option<Cow<'a, str>> {
        let inner = self.strip_quotes()?;
        if inner.contains('\\') { self.parse().map(Cow::Owned) } else { Some(inner.into()) }
    }

    /// Returns a non-negative integer; `None` for anything else.
    pub fn to_number(self) -> Option<u64> {
        self.0.parse().ok()
    }

    /// Returns an RFC 3339 timestamp; `None` for anything else.
    pub fn to_time(self) -> Option<Time> {
        // Try without unescaping first, since a timestamp is rarely escaped.
        self.strip_quotes()?.parse().ok().or_else(|| self.to_text()?.parse().ok())
    }

    /// Deserializes the value; `None` if it is absent or has another type.
    pub fn parse<T: DeserializeOwned>(self) -> Option<T> {
        serde_json::from_str(self.0).ok()
    }

    /// Whether it is present, and not `null`, `false` or empty.
    pub fn is_set(self) -> bool {
        !matches!(self.0, "" | "null" | "false" | "[]" | "\"\"")
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for RawField<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(from).map(|raw| Self(raw.get()))
    }
}

/// `type` is a keyword, so its field is written `r#type`.
const fn strip_raw_prefix(identifier: &str) -> &str {
    if let [b'r', b'#', ..] = identifier.as_bytes() { identifier.split_at(2).1 } else { identifier }
}

macro_rules! row {
    ($($field:ident)*) => {
        /// Every known field of a line, undecoded.
        #[derive(Default, Deserialize, PartialEq, Debug)]
        #[serde(default)]
        pub struct Row<'a> { $(#[serde(borrow)] pub $field: RawField<'a>,)* }

        /// The order of a line's fields, which grep patterns may rely on.
        const FIELD_ORDER: &[&str] = &[$(strip_raw_prefix(stringify!($field))),*];

        impl<'a> Row<'a> {
            /// Returns false if the line is not in the exact form that this program writes.
            fn fill_from_compact(&mut self, mut fields: FieldCursor<'a>) -> bool {
                $(fields.take_field(const { strip_raw_prefix(concat!(stringify!($field), "\":")) }, &mut self.$field.0);)*
                fields.is_finished()
            }
        }
    };
}

row!(v seq ts kind repo issue_id decision review event verdict duplicate_of priority confidence model served_by tokens
    cost title short category labels removed_labels r#type removed_type close closed reopened ask until similar reply
    comment send by via message url attempts usage rests removed supersedes edited_before_question
    chosen chosen_labels had_labels last_comment last_event
    imported private host repo_id text_hash body_hash thread_hash question_hash choices_hash
    trial prompt_hash exchange_hash
    words_hash prev);

/// The sort key of a field in a line. A field that [`Row`] does not list comes just before `prev`, which is last;
/// a line with such a field is read by the general JSON parser, which is slower.
pub fn rank_field(name: &str) -> (bool, usize) {
    (name == "prev", FIELD_ORDER.iter().position(|listed| *listed == name).unwrap_or(FIELD_ORDER.len()))
}

impl<'a> Row<'a> {
    /// Returns `None` unless the line is one JSON object.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = simdutf8::basic::from_utf8(line).ok()?;
        // The row is filled inside the `Option`, since moving it would take a tenth of the total time.
        let mut row = Some(Self::default());
        if !row.as_mut()?.fill_from_compact(FieldCursor::new(line)) {
            row = Self::parse_general(line);
        }
        row
    }

    /// Returns the name and hash of each stored text. An imported decision has no stored prompt.
    pub fn list_text_hashes(&self) -> Vec<(&'static str, Hash)> {
        let prompt = if self.imported.is_set() { RawField::default() } else { self.prompt_hash };
        let fields = [("prompt", prompt), ("exchange", self.exchange_hash), ("words", self.words_hash)];
        fields.into_iter().filter_map(|(name, field)| Some((name, field.to_text()?.parse().ok()?))).collect()
    }

    /// Returns the fields that a text search covers, in lower case.
    pub fn list_searchable_texts(&self) -> impl Iterator<Item = String> {
        let prose =
            [self.title, self.short, self.reply, self.comment, self.message].into_iter().filter_map(RawField::to_text);
        let labels = std::iter::once(self.labels).flat_map(RawField::parse::<Vec<String>>).flatten();
        prose.chain(labels.map(Cow::Owned)).map(|text| text.to_lowercase())
    }

    fn parse_general(line: &'a str) -> Option<Self> {
        // serde would also accept an array, as the fields in their order.
        if !line.starts_with('{') {
            return None;
        }
        serde_json::from_str(line).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unlisted_field_is_written_before_prev_and_ignored_by_rows() {
        let mut names = ["prev", "novel", "words_hash", "v"];
        names.sort_by_key(|name| rank_field(name));
        assert_eq!(names, ["v", "words_hash", "novel", "prev"]);
        let row = Row::parse(br#"{"v":1,"novel":[1],"prev":"0"}"#).unwrap();
        assert_eq!((row.v, row.prev), (RawField("1"), RawField(r#""0""#)));
    }

    #[test]
    fn compact_parser_agrees_with_serde() {
        let (mut random, json_characters) = (fastrand::Rng::with_seed(1), r#"{}[]",:\ 0-.eunt"#.as_bytes());
        for line in include_str!("../../../tests/data/v1/ledger.jsonl").lines() {
            assert!(Row::default().fill_from_compact(FieldCursor::new(line)), "{line}");
            for _ in 0..3000 {
                let mut bytes = line.as_bytes().to_vec();
                for _ in 0..random.usize(1..3) {
                    let (offset, byte) = (
                        random.usize(..bytes.len()),
                        if random.bool() {
                            random.u8(..128)
                        } else {
                            json_characters[random.usize(..json_characters.len())]
                        },
                    );
                    bytes.splice(offset..offset + random.usize(..2), random.bool().then_some(byte));
                }
                let text = str::from_utf8(&bytes).unwrap();
                assert_eq!(Row::parse(&bytes), Row::parse_general(text), "{text}");
            }
        }
    }
}
