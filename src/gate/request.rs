//! The requests that the gate accepts, and the errors with which it rejects them.

use serde_json::json;

use crate::{
    domain::{Changes, CommentId, Hash, Seq, Time},
    ledger::ReviewInterface,
    triage::ReviewOverrides,
};

/// A maintainer's review of one decision.
#[derive(Clone)]
pub struct ReviewRequest {
    pub decision: Seq,
    pub action: ReviewAction,
    pub reason: Option<String>,
}

/// What the maintainer does with the decision.
#[derive(Clone)]
pub enum ReviewAction {
    Approve(Box<ApprovalRequest>),
    Reject,
    Dismiss,
    Snooze {
        until: Time,
    },
    /// If `review` is given, it must still be the latest review of the decision.
    Undo {
        review: Option<Seq>,
    },
    /// Repeats the failed approval or undo.
    Retry,
}

/// The options of an approval.
#[derive(Clone, Default)]
pub struct ApprovalRequest {
    pub overrides: ReviewOverrides,
    /// The comment to post, if any.
    pub reply: Option<ReplySource>,
    /// The changes that the reviewer was shown. The approval is restricted to these.
    pub previewed_changes: Option<Changes>,
    /// The newest comment that the reviewer could see. Defaults to the newest cached comment.
    pub last_comment: Option<CommentId>,
}

impl ApprovalRequest {
    /// Computes the review's `choices_hash`, which distinguishes a repeated command from a different one.
    pub(super) fn compute_hash(&self) -> String {
        Hash::digest(self.to_canonical_json()).to_short_hex()
    }

    /// Released ledgers hold hashes of this text. Add a key for a new option only when that option is set.
    fn to_canonical_json(&self) -> String {
        let ReviewOverrides { category, labels, priority, duplicate_of, ask, close } = &self.overrides;
        let overrides = json!({
            "category": category,
            "labels": labels,
            "priority": priority,
            "duplicate_of": duplicate_of,
            "ask": ask,
            "close": close,
        });
        let reply = match &self.reply {
            None => json!(null),
            Some(ReplySource::Draft) => json!("Draft"),
            Some(ReplySource::Saved(name)) => json!({ "Saved": name }),
            Some(ReplySource::Text(text)) => json!({ "Text": text }),
        };
        json!([overrides, reply]).to_string()
    }
}

/// Where a comment's text comes from: the model's draft, a saved reply's name, or the text itself.
#[derive(Clone)]
pub enum ReplySource {
    Draft,
    Saved(String),
    Text(String),
}

/// Who reviews, and through which interface.
pub struct Reviewer {
    pub name: String,
    /// A CLI review fetches each issue first. An API review is validated against the cache, so that it responds
    /// immediately; the issue is still fetched before anything is sent.
    pub via: ReviewInterface,
}

/// Why the gate rejected a review. Nothing was stored.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ReviewError {
    pub(super) message: String,
    /// Set if an approval of the decision is stored, but not sent yet.
    pub unsent: Option<ApprovalComparison>,
    /// The issue has changed since the decision.
    pub(super) is_stale: bool,
}

/// How the stored approval compares with the rejected one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApprovalComparison {
    Same,
    Different,
}

impl ReviewError {
    /// Creates an error with a user-facing `message`.
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), unsent: None, is_stale: false }
    }

    /// Creates an error for an issue that has changed since the decision.
    pub(super) fn from_stale_issue(message: String) -> Self {
        Self { is_stale: true, ..Self::new(message) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{CloseReason, IssueNumber, Priority};

    #[test]
    fn choices_hash_keeps_its_released_values() {
        let hash_approval =
            |overrides, reply| ApprovalRequest { overrides, reply, ..ApprovalRequest::default() }.compute_hash();
        assert_eq!(hash_approval(ReviewOverrides::default(), None), "fad6a5f5c63f7fcf");
        assert_eq!(hash_approval(ReviewOverrides::default(), Some(ReplySource::Draft)), "29bdeaa1ab1ee7da");
        assert_eq!(
            hash_approval(ReviewOverrides::default(), Some(ReplySource::Saved("logs".into()))),
            "971ab339d5ec4dd1"
        );
        let overrides = ReviewOverrides {
            category: Some("bug".into()),
            labels: Some(vec!["ui".into()]),
            priority: Some(Priority::HIGH),
            duplicate_of: Some(IssueNumber(3)),
            ask: true,
            close: Some(CloseReason::NotPlanned),
        };
        assert_eq!(hash_approval(overrides, Some(ReplySource::Text("Thanks".into()))), "fda1956e0dd9631e");
    }
}
