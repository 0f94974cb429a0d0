//! Truncates, formats and sanitizes text.

/// Returns the longest prefix of at most `max_bytes` that ends on a character boundary.
pub fn truncate_end(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// Returns about `max_bytes` of `text` with the middle removed, since the ends of a long log are the most
/// informative.
pub fn truncate_middle(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    let tail = &text[text.ceil_char_boundary(text.len() - max_bytes / 3)..];
    format!("{}\n[…]\n{tail}", truncate_end(text, max_bytes - max_bytes / 3))
}

/// Collapses whitespace, and truncates to `max_chars` with an ellipsis.
pub fn to_single_line(text: &str, max_chars: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.chars().nth(max_chars) {
        Some(_) => line.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect(),
        None => line,
    }
}

/// Whether `c` is a control character, a line separator or a bidirectional override.
pub fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces every control character other than a tab or a newline, and removes carriage returns.
pub fn sanitize_for_terminal(text: &str) -> String {
    text.replace('\r', "").replace(|c| is_control(c) && c != '\n' && c != '\t', "\u{fffd}")
}

/// Escapes the control characters that JSON allows unescaped, such as U+2028, since some tools split lines at them.
pub fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if is_control(c) { escaped += &format!("\\u{:04x}", c as u32) } else { escaped.push(c) }
    }
    escaped
}

/// Splits `name` into lower-case alphanumeric words.
pub fn split_words(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// Returns `1 issue` or `2 issues`.
pub fn pluralize(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A name that matches no variant of an enum. The message lists the valid names.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownName(pub &'static str);

/// Returns ` (did you mean "x"?)` for the candidate that is most similar to `input`, or an empty string if none is
/// within one edit for every three characters. Letter case is ignored.
pub fn suggest_name(input: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let input = input.trim().to_lowercase();
    let max_distance = (input.chars().count() / 3).max(1);
    let closest = candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&input, &candidate.as_ref().to_lowercase()), candidate))
        .min_by_key(|(distance, _)| *distance);
    match closest {
        Some((distance, candidate)) if distance <= max_distance => format!(" (did you mean {:?}?)", candidate.as_ref()),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_similar_name_is_suggested() {
        let labels = ["bug", "Enhancement", "documentation"];
        assert_eq!(suggest_name("enhancment", labels), r#" (did you mean "Enhancement"?)"#);
        assert_eq!(suggest_name("bgu", labels), r#" (did you mean "bug"?)"#);
        assert_eq!(suggest_name("windows", labels), "");
    }

    #[test]
    fn truncation_ends_on_a_character_boundary() {
        let text = "é保存😀".repeat(9);
        for max_bytes in 0..text.len() {
            assert!(
                truncate_end(&text, max_bytes).len() <= max_bytes
                    && truncate_end(&text, max_bytes + 4).len() > max_bytes
            );
            assert!(truncate_middle(&text, max_bytes).len() <= max_bytes + "\n[…]\n".len());
        }
        assert_eq!(to_single_line("é\n 保存😀", 4), "é 保…");
    }
}
