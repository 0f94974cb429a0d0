//! The reply that a card proposes.

use super::{IssueView, LaneReason, sanitize_markdown};
use crate::domain::RepositoryConfig;

const DEFAULT_CLOSING_REPLY: &str = "We have not heard back, so we are closing this for now. If you can add what was asked for, \
    please comment, and we will gladly take another look.";

/// Returns the card's draft: the sanitized model `reply`, or the closing reply for an overdue issue.
pub fn build_draft_reply(view: &IssueView, lane_reason: LaneReason, reply: Option<&str>) -> Option<String> {
    match lane_reason {
        LaneReason::Overdue(_) => Some(get_closing_reply(&view.conventions.config)),
        // The request for information was already posted.
        LaneReason::Waiting(_) => None,
        _ => reply.map(sanitize_markdown).filter(|draft| !draft.is_empty()),
    }
}

/// The reply with which an overdue issue is closed.
pub fn get_closing_reply(config: &RepositoryConfig) -> String {
    config.replies.get("overdue").map_or(DEFAULT_CLOSING_REPLY, String::as_str).into()
}
