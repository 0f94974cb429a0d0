//! The current state of a repository and an issue, fetched from the forge rather than the cache.

use anyhow::{Result, bail};

use super::ReviewError;
use crate::{
    domain::{
        Comment, CommentId, Issue, IssueEvent, IssueNumber, Label, RepoName, RepoOrigin, Repository, hash_issue_text,
    },
    forge::{Forge, ForgeError, ForgeErrorKind, RetryPolicy},
};

/// A repository and its current labels.
pub struct LiveRepo {
    pub repository: Repository,
    pub labels: Vec<Label>,
}

impl LiveRepo {
    /// Fetches the repository. Fails if `name` now belongs to a repository other than `origin`.
    pub fn fetch(
        forge: &dyn Forge,
        name: &RepoName,
        origin: RepoOrigin,
        retry_policy: RetryPolicy,
    ) -> Result<Self, ForgeError> {
        let repository = forge.fetch_repository(&name.path, retry_policy)?;
        if repository.origin != origin {
            return Err(ForgeError::new(
                ForgeErrorKind::Forbidden,
                format!("{name} is now the name of another repository"),
            ));
        }
        Ok(Self { labels: forge.fetch_labels(&repository)?, repository })
    }
}

/// An issue's current state.
pub struct LiveIssue {
    pub issue: Issue,
    pub text_hash: String,
    pub events: Vec<IssueEvent>,
    /// Empty unless `with_comments` was set.
    pub comments: Vec<Comment>,
}

impl LiveIssue {
    /// Fetches the issue. A deleted or moved issue gives a stale [`ReviewError`].
    pub fn fetch(forge: &dyn Forge, repo: &Repository, number: IssueNumber, with_comments: bool) -> Result<Self> {
        let fetched = match forge.fetch_issue(repo, number) {
            Err(error) if error.kind == ForgeErrorKind::NotFound => {
                bail!(build_stale_error(&format!("{}#{number}", repo.name()), "deleted"))
            }
            Err(error) if error.kind == ForgeErrorKind::Moved => {
                bail!(build_stale_error(&format!("{}#{number}", repo.name()), "moved"))
            }
            fetched => fetched?,
        };
        Ok(Self {
            text_hash: hash_issue_text(&fetched.issue.title, &fetched.body),
            events: forge.fetch_events(repo, number)?,
            comments: if with_comments { forge.fetch_comments(repo, number)? } else { Vec::new() },
            issue: fetched.issue,
        })
    }

    /// Whether anyone but a bot or the gate has commented after `last_seen`. The issue's author could copy a marker,
    /// so the author's comment counts as the gate's only if its URL is `posted_url`.
    pub fn has_comments_after(&self, last_seen: CommentId, posted_url: Option<&String>) -> bool {
        let is_from_gate = |comment: &Comment| {
            let is_just_posted = posted_url.is_some() && comment.url.as_ref() == posted_url;
            comment.has_marker() && (is_just_posted || !comment.author.is_same_user(&self.issue.author))
        };
        self.comments.iter().any(|comment| comment.id > last_seen && !comment.author.is_bot && !is_from_gate(comment))
    }
}

/// Builds the error for an issue that had `change` after its decision.
pub fn build_stale_error(issue: &str, change: &str) -> ReviewError {
    ReviewError::from_stale_issue(format!("stale: {issue} was {change} after this decision; the next scan updates it"))
}

/// Builds the error for a comment that the reviewer has not seen.
pub fn build_new_comment_error(issue: &str) -> ReviewError {
    ReviewError::from_stale_issue(format!(
        "stale: someone has commented on {issue} since you read its thread; scan, and read it again"
    ))
}
