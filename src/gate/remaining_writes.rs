//! The writes of an approval that are not applied yet. They are always a subset of the planned writes.

use anyhow::{Result, ensure};

use super::{
    ReviewError,
    forge_state::{self, LiveIssue},
    job::DeliveryJob,
};
use crate::{
    domain::{Changes, IssueChange, LabelConventions, labels},
    forge::ForgeWrite,
    ledger::{Action, ApprovalDetail},
    triage::OmissionReason,
};

/// The inputs from which the remaining writes are computed.
pub struct RemainingWritesInput<'a> {
    pub job: &'a DeliveryJob,
    pub approval: &'a ApprovalDetail,
    pub live: &'a LiveIssue,
    pub conventions: &'a LabelConventions,
    /// The writes that earlier attempts applied.
    pub completed: &'a Action,
    /// The labels that a maintainer has ever removed from the issue.
    pub removed_labels: Vec<String>,
}

impl RemainingWritesInput<'_> {
    /// Lists the writes to send, and pushes each omission to `remarks`. Fails if the approval is stale.
    pub fn list_writes(&self, remarks: &mut Vec<String>) -> Result<Vec<ForgeWrite>> {
        let Self { job, approval, live, completed, .. } = self;
        let issue = job.receipt.subject.format_reference();
        if completed.closed.is_some() {
            return Ok(Vec::new());
        }
        ensure!(live.issue.open, forge_state::build_stale_error(&issue, "closed"));
        ensure!(Some(&live.text_hash) == job.text_hash.as_ref(), forge_state::build_stale_error(&issue, "edited"));
        let was_reopened = live
            .events
            .iter()
            .any(|event| event.change == IssueChange::Reopened && Some(event.id) > completed.last_event);
        ensure!(approval.close.is_none() || !was_reopened, forge_state::build_stale_error(&issue, "reopened"));
        let missing_text_error =
            ReviewError::new("the review's text was redacted or is missing from the ledger directory");
        ensure!(!job.is_text_missing || completed.url.is_some(), missing_text_error);
        let comment = if completed.url.is_none() { job.build_comment_body() } else { None };
        if (comment.is_some() || approval.close.is_some())
            && let Some(last_seen) = job.review.issue_version.last_comment
        {
            ensure!(
                !live.has_comments_after(last_seen, completed.url.as_ref()),
                forge_state::build_new_comment_error(&issue)
            );
        }
        let mut changes = approval.changes.clone();
        self.retain_applicable_labels(&mut changes, remarks);
        self.retain_applicable_type(&mut changes, remarks);
        let close = approval.close.map(|reason| ForgeWrite::Close { reason, original: approval.duplicate_of });
        Ok(ForgeWrite::from_changes(changes).chain(comment.map(ForgeWrite::Comment)).chain(close).collect())
    }

    fn retain_applicable_labels(&self, changes: &mut Changes, remarks: &mut Vec<String>) {
        let issue = &self.live.issue;
        changes.removed_labels.retain(|name| issue.has_label(name) && !self.was_changed_since_first_attempt(name));
        changes.labels.retain(|name| !issue.has_label(name));
        for name in std::mem::take(&mut changes.labels) {
            match self.find_omission_reason(&name) {
                Some(reason) => remarks.push(reason.format_remark(&name)),
                None => changes.labels.push(name),
            }
        }
    }

    fn find_omission_reason(&self, label: &str) -> Option<OmissionReason> {
        let was_named = self.approval.chosen_labels
            || (self.approval.chosen && labels::find_label(label, &self.job.proposed_labels).is_none());
        let was_only_proposed = !was_named && !self.conventions.classify_label(label).is_waiting;
        let was_removed = labels::find_label(label, &self.removed_labels).is_some();
        if self.conventions.find_label(label).is_none() {
            Some(OmissionReason::Deleted)
        } else if self.was_changed_since_first_attempt(label) || (was_only_proposed && was_removed) {
            Some(OmissionReason::Removed)
        } else {
            self.is_contradicted(label).then_some(OmissionReason::Contradicted)
        }
    }

    fn retain_applicable_type(&self, changes: &mut Changes, remarks: &mut Vec<String>) {
        let current_type = &self.live.issue.issue_type;
        let is_contradicted = changes.issue_type.as_ref().is_some_and(|name| self.is_contradicted(name));
        if !changes.changes_type() || (*current_type == changes.removed_type && !is_contradicted) {
            return;
        }
        if *current_type != changes.issue_type {
            remarks.push("The type was not changed, because a maintainer has set a different type or category".into());
        }
        changes.issue_type = None;
        changes.removed_type = None;
    }

    /// Whether `label` was added or removed since the first attempt.
    fn was_changed_since_first_attempt(&self, label: &str) -> bool {
        self.live.events.iter().any(|event| event.is_about(label) && Some(event.id) > self.completed.last_event)
    }

    /// Whether a label or type that was added after the review contradicts `name`.
    fn is_contradicted(&self, name: &str) -> bool {
        let approval = self.approval;
        let is_new = |other: &&String| {
            labels::find_label(other, &approval.had_labels).is_none()
                && labels::find_label(other, &approval.changes.labels).is_none()
                && approval.changes.issue_type.as_ref() != Some(other)
        };
        self.conventions.contradicts(name, self.live.issue.iter_labels_and_type().filter(is_new))
    }
}
