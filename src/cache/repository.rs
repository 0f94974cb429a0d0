//! One repository's cached issues. Titles, labels and states are in memory. Bodies and comments are in a
//! file, and are read one thread at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    CachedIssue, Redaction, RemovalReason,
    thread_file::{CorruptThread, ThreadFile},
};
use crate::domain::{
    CommentId, Issue, IssueNumber, Label, LabelConventions, Repository, RepositoryConfig, Seq, Thread, Time,
};

/// The file that holds the serialized cache.
pub const ISSUES_FILE: &str = "issues";

/// The cached state of one repository.
#[derive(Default, Serialize, Deserialize)]
pub struct RepositoryCache {
    pub repository: Repository,
    pub labels: Vec<Label>,
    pub issue_types: Vec<String>,
    /// Whether the token has write permission; `None` if unknown.
    pub may_write: Option<bool>,
    /// When all issues were last listed.
    pub last_full_sync: Time,
    /// The cached issues reflect every action up to this receipt.
    pub last_synced_action: Seq,
    /// The values are boxed, because B-tree nodes are about half empty.
    pub(super) entries: BTreeMap<IssueNumber, Box<CachedIssue>>,
    pub(super) removed_issues: BTreeMap<IssueNumber, RemovalReason>,
    /// Issues that may have been deleted or moved, until the forge shows them again.
    pub(super) unconfirmed_issues: BTreeSet<IssueNumber>,
    /// The logins with write permission, for a forge that reports no author association.
    pub(super) members: Vec<String>,
    /// The forge client's sync progress, as JSON.
    pub(super) cursor: String,
    pub(super) last_comment: CommentId,
    /// Hash of the settings from which the thread summaries were computed.
    pub(super) summary_settings_hash: String,
    /// Incremented on each change to an issue or a comment.
    pub(super) revision: u64,
    pub(super) threads: ThreadFile,
    #[serde(skip)]
    pub(super) directory: PathBuf,
    #[serde(skip)]
    pub(super) redactions: BTreeMap<IssueNumber, Redaction>,
    /// A thread was corrupt, so the cache must not be saved.
    #[serde(skip)]
    pub(super) is_invalidated: AtomicBool,
    #[serde(skip)]
    pub(super) is_changed: bool,
}

impl RepositoryCache {
    /// The cached issue `number`, if there is one.
    pub fn get_entry(&self, number: IssueNumber) -> Option<&CachedIssue> {
        self.entries.get(&number).map(Box::as_ref)
    }

    /// Iterates over the entries in ascending order of issue number.
    pub fn iter_entries(&self) -> impl DoubleEndedIterator<Item = &CachedIssue> {
        self.entries.values().map(Box::as_ref)
    }

    /// Iterates over the issues in ascending order of number.
    pub fn iter_issues(&self) -> impl DoubleEndedIterator<Item = &Issue> {
        self.iter_entries().map(|entry| &entry.issue)
    }

    /// Reads the body and comments of `entry`. A corrupt thread invalidates the whole cache.
    pub fn read_thread(&self, entry: &CachedIssue) -> Result<Thread> {
        let result = self.threads.read_thread(&self.directory, entry.thread_location);
        if result.as_ref().is_err_and(|error| error.is::<CorruptThread>()) {
            self.invalidate_cache();
        }
        result
    }

    /// Deletes the issues file, so that the next scan rebuilds the cache.
    pub(super) fn invalidate_cache(&self) {
        self.is_invalidated.store(true, Ordering::Relaxed);
        let _ = fs::remove_file(self.directory.join(ISSUES_FILE));
    }

    /// The issues that were deleted or transferred.
    pub fn removed_issues(&self) -> &BTreeMap<IssueNumber, RemovalReason> {
        &self.removed_issues
    }

    /// The issues that were absent from a listing, and must be fetched individually.
    pub fn unconfirmed_issues(&self) -> &BTreeSet<IssueNumber> {
        &self.unconfirmed_issues
    }

    /// A counter that increases with each change to an issue or a comment.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Whether any cached issue has a comment.
    pub fn has_comments(&self) -> bool {
        self.iter_issues().any(|issue| issue.comments > 0)
    }

    /// Derives the label conventions from `config` and the cached labels and issues.
    pub fn build_conventions(&self, config: &RepositoryConfig) -> LabelConventions {
        LabelConventions::new(config, &self.labels, &self.issue_types, self.iter_issues().rev())
    }

    /// An upper bound on the comment ids seen on `entry`. A forge's ids increase across the repository, so the bound
    /// also covers an issue whose old comments were never fetched.
    pub fn get_last_comment_id(&self, entry: &CachedIssue) -> CommentId {
        if self.repository.origin.is_file() { entry.cached_comment_count.into() } else { self.last_comment }
    }

    /// Whether the source shows `entry` to everyone who may read the repository.
    pub fn is_visible(&self, entry: &CachedIssue) -> bool {
        entry.is_listed && (self.repository.has_issues || entry.issue.pull_request)
    }

    /// Assigns `value` to the selected field, and marks the cache as changed if the value differs.
    pub fn set_field<T: PartialEq>(&mut self, field: impl FnOnce(&mut Self) -> &mut T, value: T) {
        let field = field(self);
        let is_different = *field != value;
        *field = value;
        self.is_changed |= is_different;
    }

    /// Replaces the repository's labels.
    pub fn set_labels(&mut self, labels: Vec<Label>) {
        self.set_field(|cache| &mut cache.labels, labels);
    }

    /// Replaces the logins that have write permission.
    pub fn set_members(&mut self, members: Vec<String>) {
        self.set_field(|cache| &mut cache.members, members);
    }

    /// The saved sync progress, or the default if it cannot be parsed.
    pub fn parse_cursor<T: DeserializeOwned + Default>(&self) -> T {
        serde_json::from_str(&self.cursor).unwrap_or_default()
    }

    /// Replaces the saved sync progress.
    pub fn set_cursor(&mut self, cursor: &impl Serialize) {
        self.set_field(|cache| &mut cache.cursor, serde_json::json!(cursor).to_string());
    }

    /// Marks each visible issue for which `is_expected` holds as unconfirmed, until a listing shows it.
    pub fn mark_unconfirmed(&mut self, is_expected: impl Fn(&Issue) -> bool) {
        let expected = self.iter_entries().filter(|entry| self.is_visible(entry) && is_expected(&entry.issue));
        let numbers: Vec<IssueNumber> = expected.map(|entry| entry.issue.number).collect();
        self.unconfirmed_issues.extend(numbers);
    }

    /// Marks `number` as unconfirmed if the cache does not know it. Used for issues that the ledger records.
    pub fn expect_issue(&mut self, number: IssueNumber) {
        if self.repository.has_issues
            && !self.entries.contains_key(&number)
            && !self.removed_issues.contains_key(&number)
        {
            self.unconfirmed_issues.insert(number);
        }
    }

    /// Removes `number` from the unconfirmed issues.
    pub fn mark_confirmed(&mut self, number: IssueNumber) {
        self.is_changed |= self.unconfirmed_issues.remove(&number);
    }

    /// Removes an issue. `reason` is `None` if it still exists, and is only too old to be cached.
    pub fn remove_issue(&mut self, number: IssueNumber, reason: Option<RemovalReason>) {
        self.unconfirmed_issues.remove(&number);
        if let Some(reason) = reason {
            self.removed_issues.insert(number, reason);
        }
        if let Some(entry) = self.entries.remove(&number) {
            self.threads.mark_unused(entry.thread_location);
            self.threads.contains_deleted_text |= reason.is_some();
        }
        self.mark_changed();
    }

    /// Records which issues the source file lists now.
    pub fn set_listed(&mut self, is_listed: impl Fn(IssueNumber) -> bool) {
        for (number, entry) in &mut self.entries {
            self.is_changed |= entry.is_listed != is_listed(*number);
            entry.is_listed = is_listed(*number);
        }
    }

    /// Increments the revision, and marks the cache for saving.
    pub(super) fn mark_changed(&mut self) {
        self.revision += 1;
        self.is_changed = true;
    }
}
