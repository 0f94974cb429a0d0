//! The version of an issue that a receipt was written about.

use serde::{Deserialize, Serialize};

use crate::domain::CommentId;

/// Identifies the title, body and comments that a receipt's stored texts can quote.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct IssueVersion {
    /// A short hash of the title and body. On an imported decision, a short hash of its line.
    pub text_hash: Option<String>,
    /// No comment with a higher id had been fetched.
    pub last_comment: Option<CommentId>,
    /// A short hash of the issue's comments up to `last_comment`.
    pub thread_hash: Option<String>,
}
