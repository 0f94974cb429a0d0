//! The text that a model or a reviewer wrote. It can quote the issue, so it is stored outside the hash chain.

use serde::{Deserialize, Serialize};
use serde_json::json;

/// A decision has `short` and `reply`, and a review has `comment` and `reason`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ReceiptText {
    pub short: Option<String>,
    pub reply: Option<String>,
    pub comment: Option<String>,
    pub reason: Option<String>,
}

impl ReceiptText {
    /// Returns the stored form of a decision's summary and draft reply.
    pub fn serialize_decision_text(short: Option<&str>, reply: Option<&str>) -> String {
        format!("{}\n", json!({ "short": short, "reply": reply }))
    }

    /// Returns the stored form of a review's comment and reason.
    pub fn serialize_review_text(comment: Option<&str>, reason: Option<&str>) -> String {
        format!("{}\n", json!({ "comment": comment, "reason": reason }))
    }
}
