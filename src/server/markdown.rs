//! Renders an issue's Markdown as sanitized HTML.

use std::sync::LazyLock;

use ammonia::{Url, UrlRelative};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream, html};
use regex::Regex;
use serde::{Serialize, Serializer};

use crate::domain::text::truncate_middle;

/// The sanitizer's time and memory grow faster than linearly with markup, so a post beyond any of these limits is
/// shown as plain text.
const MAX_NESTING_DEPTH: usize = 32;
const MAX_EVENT_COUNT: usize = 10_000;
const MAX_HTML_TAG_COUNT: usize = 400;
/// The parser pads every row of a table, so it bounds the product of the widest line's cells and the line count.
const MAX_TABLE_CELL_COUNT: usize = 50_000;
const MAX_MARKDOWN_BYTES: usize = 256 << 10;
const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_GFM);

/// Matches what GitHub, Gitea and Forgejo link automatically: a bare URL, and `#12`.
static AUTOLINK_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"https?://[^\s<>"]*[^\s<>".,:;!?)\]']|(?-u:\B#[0-9]+\b)"#).expect("the pattern is valid")
});

/// A post's text. It is rendered when it is serialized, so that no lock need be held meanwhile.
pub struct Markdown {
    pub text: String,
    pub issue_url: Option<String>,
}

impl Serialize for Markdown {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&render_markdown(&self.text, self.issue_url.as_deref()))
    }
}

/// Returns HTML without scripts, styles or forms. Relative links resolve against `issue_url`, and are removed if it
/// is `None`. Images remain, because the page loads one only on request.
fn render_markdown(markdown: &str, issue_url: Option<&str>) -> String {
    if !is_within_limits(markdown) {
        return render_plain_text(markdown);
    }
    let base = issue_url.and_then(|issue_url| Url::parse(issue_url).ok());

    let mut events = Vec::new();
    let mut no_autolink_depth = 0;
    for event in TextMergeStream::new(Parser::new_ext(markdown, OPTIONS)) {
        match &event {
            Event::Start(Tag::CodeBlock(_) | Tag::Link { .. } | Tag::Image { .. }) => no_autolink_depth += 1,
            Event::End(TagEnd::CodeBlock | TagEnd::Link | TagEnd::Image) => no_autolink_depth -= 1,
            _ => {}
        }
        match event {
            Event::Text(text) if no_autolink_depth == 0 => events.extend(insert_autolinks(&text, base.as_ref())),
            Event::SoftBreak => events.push(Event::HardBreak),
            Event::TaskListMarker(is_checked) => events.push(Event::Text(if is_checked { "☑ " } else { "☐ " }.into())),
            other => events.push(other),
        }
    }
    let mut unsafe_html = String::new();
    html::push_html(&mut unsafe_html, events.into_iter());
    let mut sanitizer = ammonia::Builder::default();
    sanitizer.url_schemes(["http", "https", "mailto"].into()).set_tag_attribute_value("a", "target", "_blank");
    sanitizer.rm_tags(["map", "area", "nav", "header", "footer", "aside", "article"]);
    sanitizer.url_relative(base.map_or(UrlRelative::Deny, UrlRelative::RewriteWithBase)).clean(&unsafe_html).to_string()
}

fn is_within_limits(markdown: &str) -> bool {
    let max_column_count = markdown.lines().map(|line| line.matches('|').count()).max().unwrap_or_default();
    if markdown.len() > MAX_MARKDOWN_BYTES || max_column_count * markdown.lines().count() > MAX_TABLE_CELL_COUNT {
        return false;
    }
    let mut depth = 0;
    let mut tag_count = 0;
    for (event_index, event) in Parser::new_ext(markdown, OPTIONS).enumerate() {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            Event::Html(html) | Event::InlineHtml(html) => tag_count += html.matches('<').count(),
            _ => {}
        }
        if depth > MAX_NESTING_DEPTH || tag_count > MAX_HTML_TAG_COUNT || event_index > MAX_EVENT_COUNT {
            return false;
        }
    }
    true
}

fn render_plain_text(text: &str) -> String {
    let text = truncate_middle(text, MAX_MARKDOWN_BYTES);
    let events = [
        Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::Text(text.into()),
        Event::End(TagEnd::CodeBlock),
    ];
    let mut escaped = String::new();
    html::push_html(&mut escaped, events.into_iter());
    escaped
}

fn insert_autolinks(text: &str, base: Option<&Url>) -> Vec<Event<'static>> {
    let build_text_event = |text: &str| Event::Text(text.to_string().into());
    let mut events = Vec::new();
    let mut offset = 0;
    for link_match in
        AUTOLINK_PATTERN.find_iter(text).filter(|link_match| base.is_some() || !link_match.as_str().starts_with('#'))
    {
        let dest_url = link_match.as_str().trim_start_matches('#').to_string().into();
        let link = Tag::Link { link_type: LinkType::Inline, dest_url, title: "".into(), id: "".into() };
        events.extend([
            build_text_event(&text[offset..link_match.start()]),
            Event::Start(link),
            build_text_event(link_match.as_str()),
            Event::End(TagEnd::Link),
        ]);
        offset = link_match.end();
    }
    events.push(build_text_event(&text[offset..]));
    events
}

#[cfg(test)]
mod tests {
    use super::render_markdown;

    #[test]
    fn scripts_styles_and_forms_are_removed() {
        let hostile = "<script>a()</script><p onclick=a() style=color:red id=x class=card>[b](javascript:a()) <iframe src=x></iframe>\n\n<form><input></form><!-- hidden -->";
        let html = render_markdown(hostile, None);
        for part in ["<script", "onclick", "style", "id=", "class=", "href", "iframe", "<form", "<input", "hidden"] {
            assert!(!html.contains(part), "{part} in {html}");
        }
    }

    #[test]
    fn expensive_markup_is_shown_as_escaped_text() {
        for markdown in
            [">".repeat(100), "<i>".repeat(500), "*a* ".repeat(5000), format!("{}\n", "|a".repeat(300)).repeat(300)]
        {
            let html = render_markdown(&format!("{markdown}<script>"), None);
            assert!(html.starts_with("<pre><code>") && html.contains("&lt;script&gt;"), "{}", &markdown[..9]);
        }
    }

    #[test]
    fn urls_and_issue_numbers_become_links_except_in_code() {
        let html =
            render_markdown("See #7 and https://example.org/a.\n`#8`", Some("https://forge.example/o/r/issues/9"));
        let links: Vec<&str> = html.split("href=\"").skip(1).filter_map(|offset| offset.split('"').next()).collect();
        assert_eq!(links, ["https://forge.example/o/r/issues/7", "https://example.org/a"]);
    }
}
