//! Keeps redacted text out of the cache. Redactions come from the ledger, so they also apply after the cache is
//! deleted, and on another instance.

use crate::domain::{Comment, Hash, Issue, Time, hash_issue_text};

/// What the redactions of one issue cover.
#[derive(Clone, Default)]
pub struct Redaction {
    /// The time of the newest redaction.
    pub time: Time,
    /// Short hashes of the issue's body at each redaction.
    pub body_hashes: Vec<String>,
    /// The title and text hash of each earlier decision. They identify its body even after the title changes.
    pub decided_versions: Vec<(String, String)>,
}

impl Redaction {
    /// Computes the hash that [`Self::body_hashes`] contains.
    pub fn hash_body(body: &str) -> String {
        Hash::digest(body).to_short_hex()
    }

    /// Whether `body` is a redacted version of the body of `issue`.
    pub(super) fn covers_body(&self, issue: &Issue, body: &str) -> bool {
        let is_unchanged = self.body_hashes.is_empty() && issue.updated > Time::default() && issue.updated < self.time;
        is_unchanged
            || self.body_hashes.contains(&Self::hash_body(body))
            || self.decided_versions.iter().any(|(title, hash)| hash_issue_text(title, body) == *hash)
    }

    /// Clears the body of `comment`, unless it was edited after the redaction.
    pub(super) fn apply_to(&self, comment: &mut Comment) {
        if comment.updated <= self.time {
            comment.body.clear();
            comment.is_redacted = true;
        }
    }
}
