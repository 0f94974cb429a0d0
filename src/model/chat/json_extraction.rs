//! Extracts JSON objects from a model's text, and parses field values leniently.

use serde_json::Value;

use crate::{
    domain::{Priority, text::split_words},
    system::json,
};

const REASONING_TAGS: [&str; 4] = ["think", "thinking", "thought", "reasoning"];
/// Limits the recursion of the JSON parser. No verdict is nested this deeply.
const MAX_DEPTH: usize = 32;
/// A confidence above this value is a percentage, even without a `%` sign.
const MAX_NON_PERCENT_CONFIDENCE: f64 = 10.0;

/// A model's text, split into objects and prose, without its reasoning blocks.
#[derive(Default)]
pub struct SplitText {
    /// Each object, with the prose between it and the previous object.
    pub objects: Vec<(String, Value)>,
    pub prose: String,
    /// Whether an object has no closing brace.
    pub is_truncated: bool,
}

/// Splits `text` into objects and prose. An object that cannot be parsed is treated as prose.
pub fn split_text(text: &str) -> SplitText {
    let mut parts = SplitText::default();
    let mut rest = text;
    let mut prose_start = 0;
    while let Some(at) = rest.find(['{', '<']) {
        parts.prose += &rest[..at];
        rest = &rest[at..];
        let offset = text.len() - rest.len();
        let length = if match_reasoning_tag(text, offset, "<").is_some() {
            let find_closing_end = |(at, _)| Some(at + match_reasoning_tag(text, offset + at, "</")?);
            rest.match_indices("</").find_map(find_closing_end).unwrap_or(rest.len())
        } else if let Some(length) = match_reasoning_tag(text, offset, "</") {
            // Some hosts omit the opening tag, so all preceding text was reasoning.
            parts = SplitText::default();
            prose_start = 0;
            length
        } else if !is_object_start(rest) {
            parts.prose += &rest[..1];
            1
        } else if let Some(length) = find_object_length(rest) {
            let before = parts.prose[prose_start..].to_string();
            prose_start = parts.prose.len();
            match parse_lenient_json(&rest[..length]) {
                Some(object) => parts.objects.push((before, object)),
                None => parts.prose += &rest[1..length - 1].replace(',', "\n"),
            }
            length
        } else {
            // The unclosed object may be a draft inside a reasoning block, so resume at that block's closing tag.
            parts.is_truncated = true;
            rest.find("</th").unwrap_or(rest.len())
        };
        rest = &rest[length..];
    }
    parts.prose += rest;
    parts
}

/// Returns the length of the reasoning tag that starts with `prefix` at byte `at`. A tag in quotes or in the middle
/// of a sentence is only a mention, and gives `None`.
fn match_reasoning_tag(text: &str, at: usize, prefix: &str) -> Option<usize> {
    let (before, rest) = text.split_at(at);
    let mut tags = REASONING_TAGS.iter().map(|name| format!("{prefix}{name}>"));
    let length = tags.find(|tag| rest.get(..tag.len()).is_some_and(|found| found.eq_ignore_ascii_case(tag)))?.len();
    let after = &rest[length..];
    let quotes = ['`', '"', '\'', '“', '”'];
    let is_quoted = before.ends_with(quotes) && after.starts_with(quotes);
    let is_after_word = before.strip_suffix(' ').is_some_and(|before| before.ends_with(char::is_alphabetic));
    let is_before_word = after.strip_prefix(' ').is_some_and(|after| after.starts_with(char::is_lowercase));
    (!(is_quoted || is_after_word && is_before_word)).then_some(length)
}

/// Returns whether `text` starts with a brace and a key, unlike `{theme} placeholder`.
fn is_object_start(text: &str) -> bool {
    let Some(inside) = text.strip_prefix('{').map(str::trim_start) else { return false };
    inside.starts_with(['"', '\'', '“', '/'])
        || inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_').trim_start().starts_with(':')
}

/// The syntactic role of a character in lenient JSON.
#[derive(PartialEq)]
enum CharRole {
    Structure,
    Quote,
    /// Within a string, and after a backslash.
    Escaped,
    Text,
}

/// Yields each character with its byte offset and role. Strings may use double, single or curly quotes.
fn classify_chars(text: &str) -> impl Iterator<Item = (usize, char, CharRole)> {
    let mut closing_quote = None;
    let mut is_escaped = false;
    let mut before = '{';
    text.char_indices().map(move |(at, c)| {
        let role = match (closing_quote, c) {
            (Some(_), _) if is_escaped => CharRole::Escaped,
            (Some(quote), _) if c == quote => CharRole::Quote,
            (Some(_), _) => CharRole::Text,
            (None, '"' | '“') => CharRole::Quote,
            (None, '\'') if "{[:,".contains(before) => CharRole::Quote,
            (None, _) => CharRole::Structure,
        };
        if role == CharRole::Quote {
            closing_quote = closing_quote.xor(Some(if c == '“' { '”' } else { c }));
        }
        is_escaped = role == CharRole::Text && c == '\\';
        before = if c.is_whitespace() { before } else { c };
        (at, c, role)
    })
}

/// Returns the length in bytes of the object that starts `text`. `None` if it is unclosed or exceeds `MAX_DEPTH`.
fn find_object_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (at, c, _) in classify_chars(text).filter(|(.., role)| *role == CharRole::Structure) {
        match c {
            '{' | '[' if depth == MAX_DEPTH => return None,
            '{' | '[' => depth += 1,
            '}' | ']' if depth == 1 => return Some(at + 1),
            '}' | ']' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Parses JSON, also accepting other quotes, trailing commas, Python literals and raw line breaks in strings.
fn parse_lenient_json(text: &str) -> Option<Value> {
    let text = json::repair_surrogates(text);
    serde_json::from_str(&text)
        .ok()
        .or_else(|| json5::from_str(&text).ok())
        .or_else(|| json5::from_str(&to_json5(&text)).ok())
}

/// Rewrites the syntax that JSON5 rejects, without changing the contents of strings.
fn to_json5(text: &str) -> String {
    let mut repaired = String::new();
    let mut structure = String::new();
    let flush_structure = |structure: &mut String| {
        std::mem::take(structure).replace("None", "null").replace("True", "true").replace("False", "false")
    };
    for (_, c, role) in classify_chars(text) {
        match (role, c) {
            (CharRole::Structure, _) => structure.push(c),
            (CharRole::Quote, _) => repaired += &(flush_structure(&mut structure) + "\""),
            (CharRole::Text, '\n') => repaired += "\\n",
            (CharRole::Text, '\r') => repaired += "\\r",
            (CharRole::Text, '"') => repaired += "\\\"",
            (CharRole::Text | CharRole::Escaped, _) => repaired.push(c),
        }
    }
    repaired + &flush_structure(&mut structure)
}

/// Returns the first number in a value such as `2`, `"P2"`, `"#12"` or `"85%"`.
pub fn parse_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| {
        let runs = value.as_str()?.split(|c: char| !c.is_ascii_digit() && c != '.');
        runs.filter_map(|run| run.trim_end_matches('.').parse().ok()).next()
    })
}

/// Parses a number from 1 to 5, a string such as `"P0"`, or a name such as `"high"`. `None` for anything else.
pub fn parse_priority(value: &Value) -> Option<Priority> {
    let find_named_level = || {
        let word = split_words(value.as_str()?).into_iter().next()?;
        let levels: [&[&str]; 5] = [
            &["critical", "urgent", "highest"],
            &["high"],
            &["medium", "normal", "moderate"],
            &["low", "minor"],
            &["lowest", "trivial"],
        ];
        levels.iter().position(|names| names.contains(&word.as_str()))
    };
    match parse_number(value) {
        Some(0.0) if value.is_string() => Some(Priority::HIGHEST),
        Some(number) => (1.0..=5.0).contains(&number).then_some(Priority::from_clamped(number.round() as u8)),
        None => find_named_level().map(|index| Priority::from_clamped(index as u8 + 1)),
    }
}

/// Parses a fraction or a percentage. `None` if the result is outside 0 to 1.
pub fn parse_confidence(value: &Value) -> Option<f64> {
    let number = parse_number(value)?;
    let is_percent = number > MAX_NON_PERCENT_CONFIDENCE || value.as_str().is_some_and(|text| text.contains('%'));
    Some(if is_percent { number / 100.0 } else { number }).filter(|probability| (0.0..=1.0).contains(probability))
}

/// Returns the names in an array of strings, an array of objects with a `name`, or a comma-separated string.
pub fn parse_names(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => {
            items.iter().filter_map(|item| item.as_str().or(item["name"].as_str())).map(Into::into).collect()
        }
        Value::String(list) => {
            list.split(',').map(|name| name.trim_matches([' ', '"', '\'', '[', ']']).into()).collect()
        }
        _ => Vec::new(),
    }
}
