//! Separates the text that an author wrote from the text of the issue template.

use std::collections::BTreeSet;

use anyhow::Result;
use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::hash::hash_text;
use crate::{
    cache::{CachedIssue, RepositoryCache},
    domain::text,
};

/// A longer body is truncated to this length.
const MAX_BODY_BYTES: usize = 9000;
/// A line belongs to the template if at least this many issues contain it, and at least one issue in
/// `FREQUENCY_DIVISOR`.
const MIN_DOCUMENT_FREQUENCY: usize = 4;
const FREQUENCY_DIVISOR: usize = 200;
/// The number of issues that are read into memory at once.
const ISSUES_PER_CHUNK: usize = 512;
/// The maximum length of a short answer, such as a version or an operating system.
const MAX_ANSWER_WORDS: usize = 5;
/// What an issue form writes for a field that was left empty.
const NO_RESPONSE: &str = "_No response_";

/// The kind of content on one line of an issue's body.
#[derive(Clone, Copy, PartialEq)]
pub enum LineRole {
    Prose,
    Code,
    Heading,
    Boilerplate,
    /// An answer that many reporters give, such as a version. It carries little information about the topic.
    CommonAnswer,
}

/// The lines of a repository's issue templates, inferred from their document frequency. Its JSON is part of the
/// model's cache key.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Template {
    /// The hashes of the lines that many issues have.
    lines: BTreeSet<u32>,
}

impl Template {
    /// Collects the lines that many of `entries` share. Fails if a thread cannot be read.
    pub fn infer_from_issues(cache: &RepositoryCache, entries: &[&CachedIssue]) -> Result<Self> {
        let hash_lines = |entry: &&CachedIssue| {
            let body = cache.read_thread(entry)?.body;
            Ok(text::truncate_end(&body, MAX_BODY_BYTES).lines().map(|line| hash_text(line.trim())).collect())
        };
        let mut document_frequencies: HashMap<u32, u32> = HashMap::default();
        for chunk in entries.chunks(ISSUES_PER_CHUNK) {
            let lines: Vec<BTreeSet<u32>> = chunk.par_iter().map(hash_lines).collect::<Result<_>>()?;
            for line in lines.into_iter().flatten() {
                *document_frequencies.entry(line).or_default() += 1;
            }
        }
        let min_frequency = MIN_DOCUMENT_FREQUENCY.max(entries.len() / FREQUENCY_DIVISOR);
        let common = document_frequencies.into_iter().filter(|(_, count)| *count as usize >= min_frequency);
        Ok(Self { lines: common.map(|(line, _)| line).collect() })
    }

    /// Calls `visit` with each non-blank line of `body` and its role. HTML comments are boilerplate.
    pub fn visit_lines(&self, body: &str, mut visit: impl FnMut(LineRole, &str)) {
        let body = text::truncate_middle(body, MAX_BODY_BYTES);
        let mut rest = body.as_str();
        let mut in_code = false;
        let mut follows_heading = false;
        while !rest.is_empty() {
            let (line, next) = rest.split_once('\n').unwrap_or((rest, ""));
            let comment_start = if !in_code && line.contains("<!--") { line.find("<!--") } else { None };
            let comment = comment_start.and_then(|offset| Some((offset, rest[offset..].split_once("-->")?)));
            let (line, next) = comment.map_or((line, next), |(offset, (_, after))| (&line[..offset], after));
            let line = line.trim();
            if line.starts_with("~~~") || (line.starts_with("```") && line.matches("```").count() == 1) {
                in_code = !in_code;
            } else if !line.is_empty() && !is_image(line) {
                let role = if in_code { LineRole::Code } else { self.classify_line(line, follows_heading) };
                follows_heading = role == LineRole::Heading;
                visit(role, line);
            }
            if let Some((_, (comment_text, _))) = comment {
                visit(LineRole::Boilerplate, comment_text);
            }
            rest = next;
        }
    }

    fn classify_line(&self, line: &str, follows_heading: bool) -> LineRole {
        let is_brief = || {
            line.split_whitespace().count() <= MAX_ANSWER_WORDS
                && !line.ends_with([':', '.'])
                && line.contains(char::is_alphanumeric)
        };
        let has_version = || {
            line.as_bytes()
                .windows(3)
                .any(|window| window[0].is_ascii_digit() && window[1] == b'.' && window[2].is_ascii_digit())
        };
        if line.starts_with("##")
            || line.starts_with("# ")
            || (line.starts_with("**") && line.trim_end_matches(':').ends_with("**"))
        {
            LineRole::Heading
        } else if line == NO_RESPONSE {
            LineRole::Boilerplate
        } else if !self.lines.contains(&hash_text(line)) {
            LineRole::Prose
        } else if (follows_heading && is_brief() && !line.contains("[ ]")) || (has_version() && !line.contains("e.g."))
        {
            LineRole::CommonAnswer
        } else {
            LineRole::Boilerplate
        }
    }

    /// Returns the author's lines, under the headings that have any. Returns the boilerplate if there are none.
    pub fn extract_author_text(&self, body: &str) -> String {
        let mut authored = String::new();
        let mut boilerplate = String::new();
        let mut heading = String::new();
        self.visit_lines(body, |role, line| match role {
            LineRole::Heading => heading = format!("## {}\n", parse_field_name(line)),
            LineRole::Boilerplate if line.starts_with("<!--") => {}
            LineRole::Boilerplate if !line.to_lowercase().contains("[x]") => boilerplate.extend([line, "\n"]),
            _ => authored.extend([&std::mem::take(&mut heading), line, "\n"]),
        });
        // Text that many authors report verbatim is classified as boilerplate.
        if authored.is_empty() { boilerplate } else { authored }
    }

    /// Returns the names of the template's fields that the author left empty.
    pub fn list_empty_fields(&self, body: &str) -> Vec<String> {
        let mut empty_fields: Vec<String> = Vec::new();
        let mut is_awaiting_answer = false;
        self.visit_lines(body, |role, line| match role {
            LineRole::Heading => {
                is_awaiting_answer = self.lines.contains(&hash_text(line)) || body.contains(NO_RESPONSE);
                if is_awaiting_answer {
                    empty_fields.push(parse_field_name(line).into());
                }
            }
            LineRole::Boilerplate => {}
            _ if is_awaiting_answer => {
                empty_fields.pop();
                is_awaiting_answer = false;
            }
            _ => {}
        });
        empty_fields
    }
}

fn parse_field_name(heading: &str) -> &str {
    heading.trim_matches(['#', '*', ' ', ':'])
}

/// Whether `line` is only an image, whose markup is the same in every report.
pub fn is_image(line: &str) -> bool {
    (line.starts_with("![") && line.ends_with(')')) || (line.starts_with("<img ") && line.ends_with('>'))
}
