//! Assertions on a command's output.

/// Asserts that `text` contains `phrase`, and that the match splits no word or number.
#[track_caller]
pub fn assert_contains(text: &str, phrase: &str) {
    assert!(contains_phrase(text, phrase), "{phrase:?} is not a whole phrase in:\n{text}");
}

fn contains_phrase(text: &str, phrase: &str) -> bool {
    let is_match = |start: usize| {
        text[start..].starts_with(phrase)
            && is_word_boundary(text, start)
            && is_word_boundary(text, start + phrase.len())
    };
    !phrase.is_empty() && text.char_indices().any(|(start, _)| is_match(start))
}

/// A `.` or `,` between two digits is part of the number.
fn is_word_boundary(text: &str, index: usize) -> bool {
    let (before, after) = text.split_at(index);
    let is_digit = |character: char| character.is_ascii_digit();
    let splits_word = before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
    let splits_number = before.strip_suffix(['.', ',']).unwrap_or(before).ends_with(is_digit)
        && after.strip_prefix(['.', ',']).unwrap_or(after).starts_with(is_digit);
    !splits_word && !splits_number
}

#[test]
fn phrase_matches_only_whole_words_and_numbers() {
    for (text, phrase, expected) in [
        ("0 tokens, 1 outcome\n", "1 outcome", true),
        ("11 new, 1 new", "1 new", true),
        ("at line 3.", "line 3", true),
        ("seq 1, 16", "seq 1", true),
        ("151 outcomes", "1 outcome", false),
        ("10 decided", "0 decided", false),
        ("1,024 characters", "024 characters", false),
        ("at line 30", "line 3", false),
        ("accuracy 0.5", "accuracy 0", false),
        ("unexpected", "expected", false),
        ("any text", "", false),
    ] {
        assert_eq!(contains_phrase(text, phrase), expected, "{phrase:?} in {text:?}");
    }
}
