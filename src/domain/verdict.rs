//! The result of triaging one issue.

use super::{IssueNumber, Priority};

/// A model's result for an issue. A field that the model omitted is `None`, and is never filled in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    pub category: String,
    pub priority: Option<Priority>,
    pub confidence: Option<f64>,
    pub summary: Option<String>,
    pub labels: Vec<String>,
    pub reply: Option<String>,
    pub duplicate_of: Option<IssueNumber>,
}

/// Returns the draft reply that points to `original`.
pub fn format_duplicate_reply(original: IssueNumber) -> String {
    format!(
        "Thanks. This looks like a duplicate of #{original}, so please follow that one. If your case differs, say how."
    )
}
