//! The operations that every forge provides.

use serde::{Deserialize, Serialize};

use super::Result;
use crate::{
    cache::RepositoryCache,
    domain::{
        Changes, CloseReason, Comment, CommentId, IssueEvent, IssueNumber, IssueWithBody, Label, Repository, Time,
    },
};

/// A client for one GitHub, Gitea or Forgejo server.
pub trait Forge: Send + Sync {
    /// The forge's name and capabilities.
    fn profile(&self) -> &ForgeProfile;

    /// Fetches the repository at `path`, following a rename.
    fn fetch_repository(&self, path: &str, retry_policy: RetryPolicy) -> Result<Repository>;

    /// Updates the issues, comments and labels in `cache`. [`SyncMode::Full`] also sets
    /// [`RepositoryCache::last_full_sync`]. Issues that a listing omitted remain in
    /// [`RepositoryCache::unconfirmed_issues`].
    fn sync_repository(&self, cache: &mut RepositoryCache, mode: SyncMode) -> anyhow::Result<()>;

    /// Fetches the labels that are not archived.
    fn fetch_labels(&self, repo: &Repository) -> Result<Vec<Label>>;

    /// Fetches the enabled issue types; empty if the forge has none.
    fn fetch_issue_types(&self, _repo: &Repository) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Returns whether the token may label and close issues; `None` if the forge does not report it.
    fn fetch_write_permission(&self, repo: &Repository) -> Result<Option<bool>>;

    /// Returns the token's login; `None` for an app token, which posts as a bot.
    fn fetch_login(&self) -> Result<Option<String>>;

    /// Fetches one issue or pull request.
    fn fetch_issue(&self, repo: &Repository, number: IssueNumber) -> Result<IssueWithBody>;

    /// Fetches all comments of an issue, oldest first.
    fn fetch_comments(&self, repo: &Repository, number: IssueNumber) -> Result<Vec<Comment>>;

    /// Fetches the label and state events of an issue, oldest first.
    fn fetch_events(&self, repo: &Repository, number: IssueNumber) -> Result<Vec<IssueEvent>>;

    /// Fetches up to `max_pages` pages of the newest events of all issues; `None` if the forge has no such listing.
    fn fetch_recent_events(&self, _repo: &Repository, _pages: usize) -> Result<Option<RecentEvents>> {
        Ok(None)
    }

    /// Sends `write` without retrying, and verifies the response. Returns the URL of a new comment. After
    /// [`ForgeErrorKind::Unavailable`], the write may still have been applied.
    fn send_write(&self, repo: &Repository, number: IssueNumber, write: &ForgeWrite) -> Result<Option<String>>;
}

/// The properties of a forge that other modules may depend on.
#[derive(Clone, Copy)]
pub struct ForgeProfile {
    pub display_name: &'static str,
    pub token_variable: &'static str,
    pub has_token: bool,
    /// The forge records why an issue was closed.
    pub has_close_reasons: bool,
}

/// The newest events of a repository.
pub struct RecentEvents {
    pub events: Vec<(IssueNumber, IssueEvent)>,
    /// No event after this time is missing.
    pub complete_after: Time,
}

/// One request that changes an issue. Claims store it, so the serialized names must never change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ForgeWrite {
    #[serde(rename = "AddLabels")]
    AddLabels(Vec<String>),
    #[serde(rename = "RemoveLabel")]
    RemoveLabel(String),
    #[serde(rename = "SetType")]
    SetType(Option<String>),
    #[serde(rename = "Comment")]
    Comment(String),
    #[serde(rename = "DeleteComment")]
    DeleteComment(CommentId),
    #[serde(rename = "Close")]
    Close {
        #[serde(rename = "reason")]
        reason: CloseReason,
        #[serde(rename = "original")]
        original: Option<IssueNumber>,
    },
    #[serde(rename = "Reopen")]
    Reopen,
}

impl ForgeWrite {
    /// Converts `changes` to writes. Removals come first, so that adding an exclusive label displaces nothing.
    pub fn from_changes(changes: Changes) -> impl Iterator<Item = Self> {
        let set_type = changes.changes_type().then_some(Self::SetType(changes.issue_type));
        let add = (!changes.labels.is_empty()).then_some(Self::AddLabels(changes.labels));
        changes.removed_labels.into_iter().map(Self::RemoveLabel).chain(add).chain(set_type)
    }
}

/// Whether a failed read is retried.
#[derive(Clone, Copy, PartialEq)]
pub enum RetryPolicy {
    /// Fail immediately, because a user is waiting.
    NoRetry,
    /// Retry with backoff, and wait for a short rate limit to end.
    Retry,
}

/// How much [`Forge::sync_repository`] lists.
#[derive(Clone, Copy, PartialEq)]
pub enum SyncMode {
    /// Only what changed since the last sync.
    Incremental,
    /// Everything, which also finds what was deleted.
    Full,
}
