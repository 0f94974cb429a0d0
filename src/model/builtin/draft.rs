//! Drafts a summary and a reply. Each is omitted if it would be uninformative.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};

use super::binary_predictions::BinaryPredictions;
use crate::{
    domain::{Issue, RepositoryConfig, Thread, labels::CategoryFamily, text},
    similarity::template::Template,
};

const VERSION_PATTERN: &str =
    r"\d+\.\d+|\bv\d|version:? *\d|## .*version|\b[0-9a-f]{7,40}\b|nightly|latest (main|master|release)";
const STEPS_PATTERN: &str = r"## .*(steps|repro)|steps|to reproduce|repro:|\n(1[.)]|\$) |\b(when|whenever|after|if) (i|you|we|[a-z]+ing)\b|`[^`]+`|复现|再現";
static DETAIL_PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSetBuilder::new([VERSION_PATTERN, STEPS_PATTERN]).unicode(false).build().expect("the patterns are valid")
});

/// A form field with a word that starts with one of these is required to diagnose a bug. Others, such as "Additional
/// context", are not.
const REQUIRED_FIELD_PREFIXES: [&str; 12] = [
    "version", "steps", "repro", "expected", "actual", "system", "os", "platform", "environment", "config", "log",
    "minimal",
];
const MAX_REQUESTED_FIELDS: usize = 3;
const MAX_FIELD_NAME_CHARS: usize = 60;
/// A report with less text by its author is brief.
const MIN_DETAILED_BYTES: usize = 40;
const MAX_SUMMARY_LINES: usize = 3;
const MIN_SUMMARY_BYTES: usize = 30;
const MAX_SUMMARY_BYTES: usize = 160;
/// The minimum share of letters and spaces in a sentence of prose.
const MIN_LETTER_PERCENT: usize = 80;

/// The information that a report lacks.
#[derive(Default)]
pub struct MissingDetails {
    lacks_version: bool,
    lacks_steps: bool,
    /// The names of the required template fields that were left empty.
    empty_fields: Vec<String>,
    is_brief: bool,
}

impl MissingDetails {
    /// Detects what is missing. `author_text` is `body` without the template's text.
    pub fn from_issue(issue: &Issue, body: &str, author_text: &str, template: &Template) -> Self {
        let matches = DETAIL_PATTERNS.matches(format!("{}\n{author_text}", issue.title).to_lowercase().as_bytes());
        let is_required = |name: &String| {
            let words = text::split_words(name);
            let is_optional = words.iter().any(|word| ["optional", "additional", "if"].contains(&word.as_str()));
            !is_optional
                && words.iter().any(|word| REQUIRED_FIELD_PREFIXES.iter().any(|prefix| word.starts_with(prefix)))
        };
        Self {
            lacks_version: !matches.matched(0),
            lacks_steps: !matches.matched(1) && !body.contains("```"),
            empty_fields: template
                .list_empty_fields(body)
                .into_iter()
                .filter(is_required)
                .take(MAX_REQUESTED_FIELDS)
                .collect(),
            is_brief: author_text.len() < MIN_DETAILED_BYTES,
        }
    }

    /// Returns 1 or 0 for each of: no version, no steps, and empty required fields.
    pub fn to_signals(&self) -> [f32; 3] {
        [self.lacks_version, self.lacks_steps, !self.empty_fields.is_empty()].map(f32::from)
    }

    fn format_question(&self) -> Option<String> {
        let quoted: Vec<String> = self
            .empty_fields
            .iter()
            .map(|name| format!("“{}”", text::to_single_line(name, MAX_FIELD_NAME_CHARS)))
            .collect();
        Some(match (&quoted[..], self.lacks_version, self.lacks_steps) {
            ([only], ..) => format!("Could you fill in {only}? It was left empty."),
            ([others @ .., last], ..) => {
                format!("Could you fill in {} and {last}? They were left empty.", others.join(", "))
            }
            (_, true, true) => "Could you add the version you are using, and the steps to reproduce it?".into(),
            (_, true, false) => "Which version are you using?".into(),
            (_, false, true) => "Could you add the steps to reproduce it?".into(),
            (_, false, false) => return None,
        })
    }
}

/// Returns the author's first sentence, or `None` if it is not prose of a suitable length.
pub fn draft_summary(author_text: &str) -> Option<String> {
    let lines =
        author_text.lines().skip_while(|line| line.starts_with("## ")).take_while(|line| !line.starts_with("## "));
    let opening = format!("{} ", lines.take(MAX_SUMMARY_LINES).collect::<Vec<_>>().join(" "));
    let is_prose = |sentence: &&str| {
        let letter_count = sentence.chars().filter(|c| c.is_alphabetic() || *c == ' ').count();
        sentence.starts_with(char::is_uppercase)
            && (MIN_SUMMARY_BYTES..=MAX_SUMMARY_BYTES).contains(&sentence.len())
            && letter_count * 100 >= sentence.len() * MIN_LETTER_PERCENT
    };
    opening
        .find(". ")
        .map(|end| &opening[..=end])
        .filter(is_prose)
        .map(|sentence| text::to_single_line(sentence, MAX_SUMMARY_BYTES))
}

/// Returns the predicted saved reply, or a request for missing information that a maintainer would make. Returns
/// `None` if neither applies, or if the issue already has a response.
pub fn draft_reply(
    config: &RepositoryConfig,
    family: Option<CategoryFamily>,
    issue: &Issue,
    thread: &Thread,
    missing_details: &MissingDetails,
    predictions: &BinaryPredictions,
) -> Option<String> {
    let has_response =
        thread.comments.iter().any(|comment| config.is_maintainer(&comment.author) || comment.has_marker());
    if has_response || issue.is_planned || config.is_maintainer(&issue.author) {
        return None;
    }
    if let Some(saved) = predictions.saved_reply {
        return Some(saved.text.clone());
    }
    // The author may have added what was missing.
    let has_followed_up = thread.comments.iter().any(|comment| comment.author.is_same_user(&issue.author));
    let question = match (family, predictions.needs_information) {
        _ if issue.pull_request || has_followed_up => None,
        (Some(CategoryFamily::Feature), None | Some(true)) if missing_details.is_brief => return Some("Thanks for the suggestion. What would you use it for?".into()),
        (Some(CategoryFamily::Feature | CategoryFamily::Docs), _) | (_, Some(false)) => None,
        (_, Some(true)) => missing_details.format_question().or(Some(
            "Does it still happen on the latest version, with no plugins or settings of your own? If so, please share the smallest steps that show it.".into(),
        )),
        (Some(CategoryFamily::Bug), None) => missing_details.format_question(),
        (_, None) => None,
    };
    question.map(|question| format!("Thanks for the report. {question}"))
}
