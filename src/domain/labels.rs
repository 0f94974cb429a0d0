//! Classifies a label by its name, in any common spelling.

use serde::{Deserialize, Serialize};

use super::{Priority, text};

/// One of a repository's labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
    pub description: String,
    /// An issue has at most one label of an exclusive group: adding one removes the others.
    pub exclusive_group: Option<String>,
}

impl Label {
    /// Creates a label with no description and no exclusive group.
    pub fn from_name(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// The categories that most projects have, under various names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CategoryFamily {
    Bug,
    Feature,
    Question,
    Docs,
    Duplicate,
}

const FAMILIES: [(CategoryFamily, &[&str]); 5] = [
    (
        CategoryFamily::Bug,
        &["bug", "bugs", "bugfix", "defect", "regression", "crash", "fix", "缺陷", "错误", "バグ", "不具合"],
    ),
    (
        CategoryFamily::Feature,
        &[
            "feature", "features", "feat", "enhancement", "enhancements", "improvement", "proposal", "suggestion",
            "idea", "wishlist", "功能", "新功能", "建议", "要望",
        ],
    ),
    (CategoryFamily::Question, &["question", "questions", "support", "help", "usage", "howto", "提问", "疑问", "質問"]),
    (CategoryFamily::Docs, &["docs", "doc", "documentation", "文档", "ドキュメント"]),
    (CategoryFamily::Duplicate, &["duplicate", "duplicated", "dup", "dupe", "重复", "重複"]),
];

/// Words that can accompany a category's name without changing its meaning.
const FILLER_WORDS: &[&str] = &[
    "type", "kind", "category", "issue", "is", "c", "t", "i", "a", "r", "s", "area", "status", "resolution", "closed",
    "request", "report", "new", "and", "or", "confirmed", "possible", "potential", "general", "user", "dev",
    "sparkles", "bulb", "books", "memo", "beetle",
];
const NEGATIONS: &[&str] = &["not", "no", "non", "needs", "need", "has"];

/// Scopes, as in `area: ci`, whose labels name a part of the product.
const AREA_SCOPES: &[&str] = &["area", "component", "comp", "module", "topic", "platform", "os", "scope", "package"];
/// Scopes whose labels record a maintainer's decision or the status of the work.
const WORKFLOW_SCOPES: &[&str] = &[
    "status", "state", "resolution", "size", "has", "lifecycle", "closed", "complexity", "difficulty", "effort",
    "review", "reviewed", "stage", "s",
];
const WORKFLOW_WORDS: &[&str] = &[
    "wontfix", "invalid", "stale", "spam", "duplicate", "needs", "need", "needed", "waiting", "awaiting", "pending",
    "blocked", "closed", "wanted", "triage", "triaged", "untriaged", "confirmed", "unconfirmed", "approved",
    "accepted", "declined", "rejected", "lgtm", "wip", "hacktoberfest", "gsoc", "bounty", "backlog", "pinned",
    "locked", "inactive", "abandoned", "archived", "outdated", "obsolete", "released", "fixed", "verified", "answered",
    "resolved", "merged", "beginner", "easy", "starter", "complexity", "difficulty", "effort", "backport", "milestone",
    "cla", "dco", "repro", "reproducible", "reproduce", "reproduced", "worksforme", "failed", "passed",
    "investigating", "无效", "不修复", "已解决", "待确认",
];
const WORKFLOW_PHRASES: &[&str] = &[
    "good first", "first timers", "up for grabs", "won t", "wont fix", "not planned", "not a", "in progress",
    "in review", "on hold", "do not", "as designed", "as intended", "by design", "more info", "more information",
    "ready for", "ready to", "out of scope", "ok to", "safe to", "works for me", "no response", "help welcome",
    "prs welcome", "pr welcome", "under review", "under discussion", "changes requested",
];
/// Phrases in the description of a label that records the status of the work.
const WORKFLOW_DESCRIPTIONS: &[&str] = &[
    "will be closed", "will not be", "waiting for", "waiting on", "awaiting", "ready to", "ready for", "newcomers",
    "added by", "applied by", "applied automatically", "has been", "indicates a pr", "indicates that a pr",
];

/// Whether two names denote the same label. Forges ignore letter case.
pub fn is_same_label(first: &str, second: &str) -> bool {
    first.eq_ignore_ascii_case(second) || (!first.is_ascii() && first.to_lowercase() == second.to_lowercase())
}

/// Returns the entry of `labels` that equals `name`, ignoring letter case.
pub fn find_label<'a>(name: &str, labels: &'a [String]) -> Option<&'a String> {
    labels.iter().find(|label| is_same_label(label, name.trim()))
}

/// Splits a name into lower-case words, also at camel case: `WaitingForInfo` has three.
fn split_label_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() && spaced.ends_with(|before: char| before.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    text::split_words(&spaced)
}

fn contains_any(words: &[String], candidates: &[&str]) -> bool {
    words.iter().any(|word| candidates.contains(&word.as_str()))
}

fn contains_phrase(words: &[String], phrases: &[&str]) -> bool {
    let spaced = format!(" {} ", words.join(" "));
    phrases.iter().any(|phrase| spaced.contains(&format!(" {phrase} ")))
}

/// Returns the words before and after the `:` or `/` of a scoped label.
fn split_scope(name: &str) -> Option<(Vec<String>, Vec<String>)> {
    let (scope, rest) = name.split_once([':', '/'])?;
    Some((split_label_words(scope), split_label_words(rest)))
}

fn match_family(words: &[String]) -> Option<CategoryFamily> {
    let significant_words: Vec<&str> =
        words.iter().map(String::as_str).filter(|word| !FILLER_WORDS.contains(word)).collect();
    let matches_all =
        |names: &[&str]| !significant_words.is_empty() && significant_words.iter().all(|word| names.contains(word));
    FAMILIES.iter().find(|(_, names)| matches_all(names)).map(|(family, _)| *family)
}

/// Returns the category family that the label `name` denotes, if any.
pub fn detect_family(name: &str) -> Option<CategoryFamily> {
    let words = split_label_words(name);
    if contains_any(&words, NEGATIONS) {
        return None;
    }
    // `triage/duplicate` is a duplicate whatever its scope, whereas `feature: search` is an area.
    let match_after_scope = || {
        let (scope, rest) = split_scope(name)?;
        match_family(&rest).filter(|family| {
            *family == CategoryFamily::Docs || (!contains_any(&scope, AREA_SCOPES) && match_family(&scope).is_none())
        })
    };
    let is_kind_of_bug =
        contains_any(&words, &["bug"]) && !contains_any(&words, &["feature", "enhancement", "question", "docs"]);
    match_family(&words).or_else(match_after_scope).or(is_kind_of_bug.then_some(CategoryFamily::Bug))
}

/// Whether a label denotes its whole family, unlike `regression` or `bug-crash`.
pub fn is_generic(name: &str) -> bool {
    let words = split_label_words(name);
    let is_special = contains_any(&words, &["regression", "crash", "confirmed", "possible", "potential"]);
    !is_special && (detect_family(name) != Some(CategoryFamily::Bug) || match_family(&words).is_some())
}

/// Whether two names differ only in letter case, punctuation and a prefix such as `type:`.
pub fn matches_category_name(label: &str, category: &str) -> bool {
    let category = text::split_words(category);
    let label = text::split_words(label);
    let is_filler = |prefix: &[String]| prefix.iter().all(|word| FILLER_WORDS.contains(&word.as_str()));
    !category.is_empty() && label.strip_suffix(&category[..]).is_some_and(is_filler)
}

/// Whether a label records a maintainer's decision or the status of the work. No model may propose such a label.
pub fn is_workflow(label: &Label) -> bool {
    let words = split_label_words(&label.name);
    let scope = split_scope(&label.name).map(|(scope, _)| scope).unwrap_or_default();
    if contains_any(&scope, AREA_SCOPES) {
        return false;
    }
    // The Rust project's convention, as in `S-blocked`.
    let has_letter_scope = ["S-", "E-"].iter().any(|scope| label.name.starts_with(scope));
    let is_size = matches!(&words[..], [first, size] if first == "size" && size.len() <= 3);
    let has_workflow_description = detect_family(&label.name).is_none()
        && contains_phrase(&text::split_words(&label.description), WORKFLOW_DESCRIPTIONS);
    contains_any(&scope, WORKFLOW_SCOPES)
        || contains_any(&words, WORKFLOW_WORDS)
        || contains_phrase(&words, WORKFLOW_PHRASES)
        || has_letter_scope
        || is_size
        || has_workflow_description
}

/// Whether a label marks a request for information from the author, as `needs-info` does.
pub fn is_waiting(name: &str) -> bool {
    const MISSING_WORDS: &[&str] = &[
        "needs", "need", "needed", "waiting", "wait", "awaiting", "pending", "required", "requires", "more", "missing",
    ];
    const INFORMATION_WORDS: &[&str] =
        &["info", "information", "repro", "reproduction", "reproducer", "mre", "details", "clarification"];
    const RESPONSE_WORDS: &[&str] = &["response", "reply", "feedback"];
    const AUTHOR_WORDS: &[&str] = &["author", "reporter", "op", "customer", "submitter"];
    const OTHER_PARTY_WORDS: &[&str] =
        &["maintainer", "maintainers", "team", "upstream", "community", "reviewer", "reviewers", "developer", "vendor"];
    const INTERNAL_TOPIC_WORDS: &[&str] = &["review", "design", "ux", "product", "dev", "internal"];
    const RESOLVED_WORDS: &[&str] =
        &["provided", "received", "given", "added", "supplied", "fixed", "answered", "longer", "not"];
    let words = split_label_words(name);
    let contains = |candidates: &[&str]| contains_any(&words, candidates);
    let is_missing =
        contains(MISSING_WORDS) && (contains(INFORMATION_WORDS) || contains(RESPONSE_WORDS) || contains(AUTHOR_WORDS));
    // `requested` alone is not enough: `customer-requested` is no request to the customer.
    let is_requested = contains(&["requested"]) && (contains(INFORMATION_WORDS) || contains(RESPONSE_WORDS));
    let awaits_other_party = contains(OTHER_PARTY_WORDS)
        || (contains(INTERNAL_TOPIC_WORDS) && !contains(AUTHOR_WORDS) && !contains(INFORMATION_WORDS));
    (is_missing || is_requested || contains(&["needinfo", "needsinfo", "moreinfo"]))
        && !awaits_other_party
        && !contains(RESOLVED_WORDS)
}

/// Whether a label marks an issue as not yet triaged, as `needs-triage` does.
pub fn is_untriaged(name: &str) -> bool {
    let words = split_label_words(name);
    let is_only = |word: &str| words.iter().filter(|own| !["status", "state", "s"].contains(&own.as_str())).eq([word]);
    contains_any(&words, &["untriaged", "unconfirmed", "unverified"])
        || (contains_any(&words, &["triage"])
            && contains_any(&words, &["needs", "need", "needed", "pending", "awaiting", "to", "for"]))
        || is_only("triage")
        || is_only("new")
}

/// Whether a label marks a crash, a regression, a vulnerability or data loss.
pub fn is_urgent(name: &str) -> bool {
    let words = split_label_words(name);
    contains_any(&words, &["crash", "regression", "security", "vulnerability", "dataloss"])
        && !contains_any(&words, NEGATIONS)
}

const SCALE_WORDS: &[&str] = &["p", "priority", "prio", "pri", "severity", "sev"];

/// Whether a label is on a severity scale rather than a priority scale.
pub fn is_severity(name: &str) -> bool {
    split_label_words(name).iter().any(|word| ["severity", "sev"].contains(&word.trim_end_matches(char::is_numeric)))
}

/// Returns the digit in `P1` or `priority: 2`.
fn parse_rank(name: &str) -> Option<u8> {
    let words = text::split_words(name);
    let is_on_scale = contains_any(&words, SCALE_WORDS);
    words.iter().find_map(|word| match word.split_at_checked(word.len() - 1)? {
        (scale, digit) if SCALE_WORDS.contains(&scale) || (scale.is_empty() && is_on_scale) => digit.parse().ok(),
        _ => None,
    })
}

/// Whether `labels` include a `P0`.
pub fn has_zero_based_priorities(labels: &[Label]) -> bool {
    labels.iter().any(|label| parse_rank(&label.name) == Some(0))
}

/// Returns the priority that a label such as `P1` or `priority: high` denotes. If `is_zero_based`, `P0` is priority
/// 1.
pub fn parse_priority(name: &str, is_zero_based: bool) -> Option<Priority> {
    const LEVELS: [&[&str]; 5] = [
        &["critical", "urgent", "blocker", "highest"],
        &["high", "important", "major", "soon"],
        &["medium", "normal", "moderate"],
        &["low", "minor"],
        &["lowest", "trivial", "backlog"],
    ];
    if let Some(digit) = parse_rank(name) {
        return Some(Priority::from_clamped(digit + u8::from(is_zero_based)));
    }
    let words = split_label_words(name);
    let level = LEVELS.iter().position(|names| contains_any(&words, names))?;
    (contains_any(&words, SCALE_WORDS) || (level == 0 && words.len() == 1))
        .then_some(Priority::from_clamped(level as u8 + 1))
}

#[cfg(test)]
mod tests {
    use super::{CategoryFamily::*, *};

    #[test]
    fn category_is_detected_in_any_spelling() {
        for (names, expected) in [
            (
                &["Bug", "type: bug", "kind/bug", "C-bug", "🐛 bug", ":bug: Bug", "bug-crash", "impact: crash"][..],
                Some(Bug),
            ),
            (&["enhancement", "Feature Request", "kind/feature", "C-feature-request"], Some(Feature)),
            (&["Questions and Help", "closed:question", "type:support"], Some(Question)),
            (&["documentation", "A-docs", "topic: docs"], Some(Docs)),
            (&["Reviewed/Duplicate"], Some(Duplicate)),
            (&["help wanted", "not a bug", "debug", "feature: search", "needs-docs", "type", "windows support"], None),
        ] {
            for name in names {
                assert_eq!(detect_family(name), expected, "{name}");
            }
        }
    }

    #[test]
    fn workflow_labels_are_distinguished_from_area_labels() {
        for name in
            ["wontfix", "won't fix", "needs:repro", "good-first-issue", "S-waiting-on-author", "size-L", "NeedsFix"]
        {
            assert!(is_workflow(&Label::from_name(name)), "{name}");
        }
        for name in ["statusline", "lifecycle", "platform:windows", "bug", "window-size", "area: triage"] {
            assert!(!is_workflow(&Label::from_name(name)), "{name}");
        }
        assert!(is_workflow(&Label { description: "Will be closed in a week".into(), ..Label::from_name("sleepy") }));
    }

    #[test]
    fn waiting_and_priority_labels_are_detected() {
        let waiting = ["needs-info", "needs:repro", "waiting for author", "WaitingForInfo", "Status/Need More Info"];
        assert_eq!(waiting.map(is_waiting), [true; 5]);
        let more_waiting = ["info requested", "response-requested", "waiting for author review", "needs product info"];
        assert_eq!(more_waiting.map(is_waiting), [true; 4]);
        for name in [
            "needs:design",
            "has:repro",
            "needs-triage",
            "waiting for team response",
            "customer-requested",
            "more info provided",
            "needs design feedback",
            "waiting for reviewer feedback",
            "info no longer needed",
        ] {
            assert!(!is_waiting(name), "{name}");
        }
        let parse_level = |name, is_zero_based| parse_priority(name, is_zero_based).map(Priority::get);
        assert_eq!([parse_level("P1", false), parse_level("P1", true)], [Some(1), Some(2)]);
        let levels = ["priority: low", "urgent", "high contrast", "ui2"].map(|name| parse_level(name, false));
        assert_eq!(levels, [Some(4), Some(1), None, None]);
    }
}
