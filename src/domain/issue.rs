//! An issue and its comments. Credentials in every text are already masked.

use serde::{Deserialize, Serialize};

use super::{Changes, CloseReason, Hash, IssueNumber, Time, labels};

/// A comment's id. Ids increase with time across a whole repository.
pub type CommentId = u64;

/// An issue or a pull request. It omits the body, because the cache holds all of these in memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Issue {
    pub number: IssueNumber,
    pub title: String,
    pub url: Option<String>,
    pub open: bool,
    pub close_reason: Option<CloseReason>,
    pub pull_request: bool,
    pub author: Author,
    pub labels: Vec<String>,
    pub issue_type: Option<String>,
    /// Whether it has an assignee or a milestone.
    pub is_planned: bool,
    pub upvotes: u32,
    pub comments: u32,
    pub created: Time,
    pub updated: Time,
}

/// Whether an item is an issue or a pull request.
#[derive(Clone, Copy, PartialEq)]
pub enum ItemKind {
    Issue,
    PullRequest,
}

impl Issue {
    /// Whether this is an issue or a pull request.
    pub fn kind(&self) -> ItemKind {
        if self.pull_request { ItemKind::PullRequest } else { ItemKind::Issue }
    }

    /// Whether it has the label `name`, ignoring letter case.
    pub fn has_label(&self, name: &str) -> bool {
        labels::find_label(name, &self.labels).is_some()
    }

    /// Iterates over its labels and its type, which are all the names that can indicate its category.
    pub fn iter_labels_and_type(&self) -> impl Iterator<Item = &String> + Clone {
        self.labels.iter().chain(&self.issue_type)
    }

    /// Updates the labels and the type as the forge would.
    pub fn apply_changes(&mut self, changes: &Changes) {
        self.labels.retain(|label| labels::find_label(label, &changes.removed_labels).is_none());
        for label in &changes.labels {
            if !self.has_label(label) {
                self.labels.push(label.clone());
            }
        }
        if changes.changes_type() {
            self.issue_type = changes.issue_type.clone();
        }
    }
}

/// An issue with its body, as a forge or a file provides it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IssueWithBody {
    pub issue: Issue,
    pub body: String,
}

/// Returns a short hash of the title and the body. Unlike the prompt hash, it depends on no setting.
pub fn hash_issue_text(title: &str, body: &str) -> String {
    Hash::digest(format!("{title}\0{body}")).to_short_hex()
}

/// The account that wrote an issue or a comment, or that caused an event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Author {
    /// Empty for a deleted account.
    pub login: String,
    /// Whether the forge lists the account as an owner, a member or a collaborator.
    pub is_member: bool,
    /// Whether the account has had a commit merged.
    pub is_contributor: bool,
    pub is_bot: bool,
}

impl Author {
    /// Whether both have the same login. A deleted account equals no other.
    pub fn is_same_user(&self, other: &Self) -> bool {
        !self.login.is_empty() && self.login.eq_ignore_ascii_case(&other.login)
    }
}

/// A comment on an issue or a pull request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    pub id: CommentId,
    pub author: Author,
    pub body: String,
    /// If set, `body` is empty.
    pub is_redacted: bool,
    pub url: Option<String>,
    pub created: Time,
    pub updated: Time,
}

/// The start of the hidden marker at the end of each comment that the gate posts.
pub const MARKER_START: &str = "<!-- triage-ledger ";

impl Comment {
    /// Whether it ends in the gate's marker. That proves nothing, since anyone can copy a marker.
    pub fn has_marker(&self) -> bool {
        self.body.lines().next_back().is_some_and(|line| line.starts_with(MARKER_START))
    }
}

/// An issue's body and its fetched comments, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub body: String,
    pub comments: Vec<Comment>,
}

impl Thread {
    /// Returns a hash that changes if a comment up to the id `last` is edited or deleted; `None` if there is no such
    /// comment.
    pub fn hash_comments_up_to(&self, last: CommentId) -> Option<String> {
        let included = self.comments.iter().filter(|comment| comment.id <= last);
        let bodies: Vec<&str> = included.map(|comment| comment.body.as_str()).collect();
        (!bodies.is_empty()).then(|| Hash::digest(bodies.join("\0")).to_short_hex())
    }
}
