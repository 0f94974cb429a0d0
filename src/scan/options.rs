//! The options of a scan.

use std::sync::{Arc, Mutex};

use crate::{domain::IssueNumber, source::Source};

/// Selects what a scan decides, and how it handles errors.
#[derive(Clone, Default)]
pub struct ScanOptions {
    /// Only list the pending issues.
    pub dry_run: bool,
    /// The maximum number of issues to attempt.
    pub limit: Option<usize>,
    /// Decide only this issue.
    pub issue: Option<IssueNumber>,
    /// Decide `issue` again, or else the issues that a model that is no longer listed decided.
    pub redo: bool,
    /// Continue even if a new private source makes a public ledger private.
    pub allow_private_source: bool,
    /// Try each model once regardless of its cooldown. Set for a scan that a user started.
    pub ignore_cooldowns: bool,
    /// Continue with the other sources after an invalid file. Otherwise the scan fails before any write.
    pub continue_on_error: bool,
    /// The sources are a subset, so the visibility of other repositories is not checked.
    pub is_partial: bool,
    /// The sources that were removed while the scan runs. Their scan ends before the next issue.
    pub removed_sources: Arc<Mutex<Vec<Source>>>,
}

impl ScanOptions {
    /// Whether `source` was removed since the scan started.
    pub(super) fn is_removed(&self, source: &Source) -> bool {
        self.removed_sources.lock().expect("the mutex is not poisoned").contains(source)
    }
}

/// Receives the number of completed issues and the number of pending issues of one repository.
pub type ProgressCallback<'a> = &'a dyn Fn(usize, usize);
