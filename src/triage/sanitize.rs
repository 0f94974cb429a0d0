//! Removes mentions, hidden text and images from a model's draft.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::domain::text;

/// Removing markup can form new markup, so passes repeat until one changes nothing.
const MAX_PASSES: usize = 16;
/// Inserted after `@`, so that GitHub does not parse a mention.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// Returns `draft` without mentions, HTML and images, and otherwise unchanged. Returns an empty string if markup
/// remains after [`MAX_PASSES`].
pub fn sanitize_markdown(draft: &str) -> String {
    let mut draft = text::sanitize_for_terminal(draft);
    for _ in 0..MAX_PASSES {
        draft = draft.trim().into();
        let mut edits = find_edits(&draft);
        let mut edit_limit = draft.len();
        if edits.is_empty() {
            return draft;
        }
        edits.sort_by_key(|(range, _)| range.end);
        for (range, replacement) in edits.into_iter().rev() {
            if range.end <= edit_limit {
                edit_limit = range.start;
                draft.replace_range(range, &replacement);
            }
        }
    }
    String::new()
}

fn find_edits(draft: &str) -> Vec<(Range<usize>, String)> {
    let parser = Parser::new(draft);
    let mut in_code = false;
    // A link reference definition is not rendered, so it can hide text.
    let mut edits: Vec<_> =
        parser.reference_definitions().iter().map(|(_, definition)| (definition.span.clone(), String::new())).collect();
    for (event, range) in parser.into_offset_iter() {
        let source = &draft[range.clone()];
        match event {
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => in_code = !in_code,
            Event::Start(Tag::Image { .. }) => edits.push((range, String::new())),
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => edits.push((
                range,
                match source.trim_start().strip_prefix("<!--") {
                    Some(comment) => comment.split_once("-->").unwrap_or_default().1.into(),
                    None => source.replace('<', "&lt;"),
                },
            )),
            Event::Text(rendered) if !in_code && rendered.contains('@') && !source.contains('@') => {
                edits.push((range, format!("@{ZERO_WIDTH_SPACE}")))
            }
            Event::Text(_) if !in_code => {
                let at_signs = source.match_indices('@').map(|(offset, _)| range.start + offset);
                let is_mention = |offset: &usize| {
                    !draft[..*offset].ends_with(|c: char| c.is_ascii_alphanumeric())
                        && !draft[offset + 1..].starts_with(ZERO_WIDTH_SPACE)
                };
                edits.extend(
                    at_signs.filter(is_mention).map(|offset| (offset + 1..offset + 1, ZERO_WIDTH_SPACE.into())),
                );
            }
            _ => {}
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sanitizing_preserves_text_and_removes_mentions_html_and_images() {
        let ordinary = "Thanks! See #12 and https://a.example/?a=1&b=2, or mail me@a.example.\n\n\
            1. Run `npm i @scope/x`\n   - then:\n   ```\n   cd app\n   cat <file>\n   ```\n2. **Which** version?";
        assert_eq!(sanitize_markdown(ordinary), ordinary);
        assert_eq!(
            sanitize_markdown("Hi @org/all <!-- secret -->![x](http://t/p.png)Vec<T>\n\n[//]: # (hidden)"),
            "Hi @\u{200b}org/all Vec&lt;T>"
        );
    }

    #[test]
    fn random_markup_never_yields_html_images_or_mentions() {
        let pieces = [
            " @", "&#64;", "me", "<", "&lt;", "!--", "-->", "img src=x", ">", "!", "[a]", "(http://x)", ": http://x",
            "`", "```", "\\", "\n", "\n\n", " ", "- ", "    ",
        ];
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..20_000 {
            let draft: String = (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let sanitized = sanitize_markdown(&draft);
            let mut in_code = false;
            let mut rendered = String::from(" ");
            for event in Parser::new(&sanitized) {
                match event {
                    Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => {
                        panic!("{draft:?} became {sanitized:?}")
                    }
                    Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => in_code = !in_code,
                    Event::Text(fragment) if !in_code => rendered += &fragment,
                    _ => rendered += " ",
                }
            }
            assert!(!rendered.contains(" @m"), "{draft:?} became {sanitized:?}");
        }
    }
}
