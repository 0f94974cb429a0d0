//! The cached data of one issue.

use serde::{Deserialize, Serialize};

use super::{ThreadSummary, thread_file::ThreadLocation};
use crate::domain::{Issue, IssueEvent};

/// Why an issue is no longer in its repository.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RemovalReason {
    Deleted,
    Moved,
}

/// An issue, the location of its thread, and the cache's bookkeeping for both.
#[derive(Serialize, Deserialize)]
pub struct CachedIssue {
    pub issue: Issue,
    pub text_hash: String,
    /// The body was redacted, and has not changed since.
    pub is_redacted: bool,
    /// `false` once the source file no longer lists the issue.
    pub is_listed: bool,
    /// Labels that an earlier sync saw on the issue, and that it no longer has.
    pub removed_labels: Vec<String>,
    /// `None` until fetched. They are fetched only if they determine the lane.
    pub events: Option<Vec<IssueEvent>>,
    /// The issue has changed since `events` were fetched. They determine the lane until they are fetched again.
    pub are_events_outdated: bool,
    /// The last edit was fetched without a new label or comment, so it came after any of those.
    pub was_edited_alone: bool,
    pub cached_comment_count: u32,
    /// The complete thread was fetched after the issue last changed.
    pub(super) is_thread_checked: bool,
    /// The forge's comment count has decreased, so a cached comment may have been deleted.
    pub(super) has_lost_comments: bool,
    pub(super) thread_location: ThreadLocation,
    pub(super) thread_summary: Option<ThreadSummary>,
}

impl CachedIssue {
    /// Whether `events` are missing or outdated.
    pub fn lacks_events(&self) -> bool {
        self.events.is_none() || self.are_events_outdated
    }

    /// Whether the forge reports more comments than are cached.
    pub fn lacks_comments(&self) -> bool {
        !self.is_thread_checked && self.cached_comment_count < self.issue.comments
    }

    /// Whether the thread must be fetched again to find deleted comments.
    pub fn may_contain_deleted_comments(&self) -> bool {
        !self.is_thread_checked
            && self.cached_comment_count > 0
            && (self.has_lost_comments || self.cached_comment_count > self.issue.comments)
    }

    /// The summary as of the last completed scan; empty if there is none.
    pub fn thread_summary(&self) -> ThreadSummary {
        self.thread_summary.unwrap_or_default()
    }
}
