//! Validates one request against its decision, and builds the review.

use anyhow::{Context, Result, bail, ensure};

use super::{
    ApprovalComparison, PreparedReview, ReviewAction, ReviewError, approval, context::ReviewContext,
    lookups::ForgeLookups, send_delay::compute_hold_period,
};
use crate::{
    domain::Seq,
    ledger::{Action, DeliveryState, Review, ReviewDetail, ReviewEvent, ReviewState, UndoDetail},
    triage::LaneReason,
};

impl ReviewContext<'_> {
    /// Validates `action`, and returns the review to store. Fails with a [`ReviewError`] if it is not allowed.
    pub fn validate_request(&self, action: &ReviewAction, lookups: &mut ForgeLookups) -> Result<PreparedReview> {
        let detail = match action {
            ReviewAction::Undo { review } => return self.prepare_undo(*review),
            ReviewAction::Retry => return self.prepare_retry(lookups),
            ReviewAction::Approve(approval) => {
                self.ensure_reviewable(action)?;
                return match lookups.errors.remove(&self.seq) {
                    Some(error) => Err(error),
                    None => approval::prepare_approval(self, approval, lookups),
                };
            }
            ReviewAction::Reject => ReviewDetail::Rejected,
            ReviewAction::Dismiss => ReviewDetail::Dismissed,
            ReviewAction::Snooze { until } => ReviewDetail::Snoozed { until: *until },
        };
        self.ensure_reviewable(action)?;
        Ok(self.prepare_without_writes(self.build_review(detail)?))
    }

    fn prepare_without_writes(&self, review: Review) -> PreparedReview {
        PreparedReview { subject: self.subject.clone(), review, comment: None, plan: None }
    }

    /// Fails if the decision is stale, or if it has a review that `action` may not follow.
    fn ensure_reviewable(&self, action: &ReviewAction) -> Result<()> {
        let state = &self.view.state;
        let issue = self.subject.format_reference();
        if let Some(last) =
            state.find_last_review(self.seq).filter(|last| last.is_effective() && !self.may_follow_review(last, action))
        {
            let message =
                format!("{issue} was already {}, in receipt {}; undo that review first", last.event, last.seq);
            bail!(ReviewError { unsent: self.compare_with_unsent(last, action)?, ..ReviewError::new(message) });
        }
        if let Some(current) = state.current_decision.filter(|current| *current != self.seq) {
            bail!(ReviewError::new(format!("stale: decision {current} has replaced {} on {issue}", self.seq)));
        }
        let is_reopening =
            state.reviews.iter().any(|review| review.undo.is_some_and(|undo| undo.delivery == DeliveryState::Pending));
        ensure!(
            state.is_open || !is_reopening,
            ReviewError::new(format!("{issue} is about to be reopened: try again in a moment"))
        );
        ensure!(state.is_open, ReviewError::new(format!("stale: {issue} is no longer open")));
        Ok(())
    }

    /// Whether `action` may follow `last`, which is still in effect.
    fn may_follow_review(&self, last: &ReviewState, action: &ReviewAction) -> bool {
        let ends_waiting = match action {
            ReviewAction::Approve(approval) => approval.overrides.close.is_some(),
            ReviewAction::Reject => false,
            ReviewAction::Dismiss | ReviewAction::Snooze { .. } | ReviewAction::Undo { .. } | ReviewAction::Retry => {
                true
            }
        };
        match self.lane_reason {
            _ if last.delivery == DeliveryState::Pending => false,
            // The issue has changed since that review.
            Some(LaneReason::Commented | LaneReason::Edited | LaneReason::Failed(_)) => true,
            Some(LaneReason::Overdue(request)) if self.view.index().get_entry(last.seq).ts() < request.overdue_at => {
                true
            }
            Some(LaneReason::Waiting(_) | LaneReason::Overdue(_)) if ends_waiting => true,
            // A dismissal and a snooze do not judge the decision.
            _ => match last.event {
                ReviewEvent::Dismissed => !matches!(action, ReviewAction::Dismiss),
                ReviewEvent::Snoozed => true,
                ReviewEvent::Approved | ReviewEvent::Rejected | ReviewEvent::Undone | ReviewEvent::Unknown => false,
            },
        }
    }

    /// `None` unless both are approvals, and the stored one is still to be sent.
    fn compare_with_unsent(&self, last: &ReviewState, action: &ReviewAction) -> Result<Option<ApprovalComparison>> {
        match action {
            ReviewAction::Approve(approval) if last.delivery == DeliveryState::Pending => {
                let stored: Review = self.view.index().read_record(last.seq)?;
                let is_same =
                    stored.as_approval().is_some_and(|stored| stored.choices_hash == Some(approval.compute_hash()));
                Ok(Some(if is_same { ApprovalComparison::Same } else { ApprovalComparison::Different }))
            }
            _ => Ok(None),
        }
    }

    fn prepare_undo(&self, expected_review: Option<Seq>) -> Result<PreparedReview> {
        let last = self.view.state.find_last_review(self.seq);
        let last = last.with_context(|| ReviewError::new(format!("decision {} has no review to undo", self.seq)))?;
        if let Some(expected) = expected_review {
            let latest = self.view.state.reviews.iter().rfind(|review| !review.is_undone()).unwrap_or(last);
            ensure!(
                latest.seq == expected,
                ReviewError::new(format!(
                    "receipt {expected} is not the latest review: the issue was {} in receipt {}",
                    latest.event, latest.seq
                ))
            );
        }
        let index = self.view.index();
        let receipt = index.read_receipt(last.seq)?;
        let send = match last.delivery {
            DeliveryState::NothingToSend => false,
            DeliveryState::Completed { action, .. } => index.read_record::<Action>(action)?.has_writes(),
            DeliveryState::Pending => {
                let review: Review = index.read_record(last.seq)?;
                let is_held = compute_hold_period(&review, receipt.ts).contains(&self.app.now());
                // A review from a release without claims may have been partly sent.
                !is_held && (review.words_hash.is_none() || !self.app.ledger.read_claims(&receipt)?.is_empty())
            }
        };
        let profile = self.find_forge_profile()?;
        ensure!(
            !send || profile.has_token,
            ReviewError::new(format!("undoing this review requires {}", profile.token_variable))
        );
        let message = self.find_partially_sent_review(last)?.map(|earlier| {
            format!("The approval in receipt {earlier} was partly applied; undo again to revert it too")
        });
        Ok(self.prepare_without_writes(self.build_review(ReviewDetail::Undone(UndoDetail {
            review: last.seq,
            send,
            message,
        }))?))
    }

    /// Returns the decision's review before `last`, if it failed after applying some of its writes.
    fn find_partially_sent_review(&self, last: &ReviewState) -> Result<Option<Seq>> {
        let mut earlier = self.view.state.reviews.iter().filter(|review| review.seq < last.seq && !review.is_undone());
        let Some(previous) = earlier.rfind(|review| review.decision == self.seq) else { return Ok(None) };
        let Some(action) = previous.delivery.get_failed_action() else { return Ok(None) };
        Ok(self.view.index().read_record::<Action>(action)?.has_writes().then_some(previous.seq))
    }

    fn prepare_retry(&self, lookups: &ForgeLookups) -> Result<PreparedReview> {
        let (Some(LaneReason::Failed(_)), Some(last)) = (self.lane_reason, self.view.state.find_last_review(self.seq))
        else {
            bail!(ReviewError::new(format!("decision {} has no failed write to retry", self.seq)));
        };
        if last.undo.is_some() {
            return self.prepare_undo(None);
        }
        let approval = approval::reconstruct_approval(self, last.seq)?;
        self.ensure_reviewable(&ReviewAction::Retry)?;
        approval::prepare_approval(self, &approval, lookups)
    }
}
