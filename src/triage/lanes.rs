//! Which lane an issue is in, and why.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{InformationRequest, IssueView, has_suggestion};
use crate::{
    domain::{
        DAY, Seq, Time,
        text::{UnknownName, pluralize},
    },
    ledger::{Action, Review, ReviewDetail, ReviewEvent, ReviewState},
};

/// In the order in which they are listed.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
/// A section of the queue. The variants are in display order.
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[strum(parse_err_ty = UnknownName, parse_err_fn = Lane::build_parse_error)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Lane {
    Failed,
    Answered,
    New,
    Overdue,
    Waiting,
    Suggested,
    Snoozed,
    Settled,
    Unknown,
}

impl Lane {
    /// Whether a maintainer has to act on the issues in this lane.
    pub fn needs_maintainer(self) -> bool {
        self <= Self::Overdue
    }

    fn build_parse_error(_: &str) -> UnknownName {
        UnknownName("expected failed, answered, new, overdue, waiting, suggested, snoozed, settled or unknown")
    }
}

/// Why an issue is in its lane.
#[derive(Clone, Copy)]
pub enum LaneReason {
    /// Contains the seq of the failed action.
    Failed(Seq),
    Commented,
    Edited,
    NoMaintainerActivity,
    Overdue(InformationRequest),
    Waiting(InformationRequest),
    HasSuggestion,
    Snoozed(Time),
    Reviewed(ReviewEvent),
    HasMaintainerActivity,
    /// The comments or label events that determine the lane have not been fetched.
    IncompleteTimeline,
}

impl LaneReason {
    /// The lane for this reason.
    pub fn to_lane(self) -> Lane {
        match self {
            Self::Failed(_) => Lane::Failed,
            Self::Commented | Self::Edited => Lane::Answered,
            Self::NoMaintainerActivity => Lane::New,
            Self::Overdue(_) => Lane::Overdue,
            Self::Waiting(_) => Lane::Waiting,
            Self::HasSuggestion => Lane::Suggested,
            Self::Snoozed(_) => Lane::Snoozed,
            Self::Reviewed(_) | Self::HasMaintainerActivity => Lane::Settled,
            Self::IncompleteTimeline => Lane::Unknown,
        }
    }

    /// Describes the reason in one sentence for the card.
    pub fn describe_reason(self, view: &IssueView, now: Time) -> Result<String> {
        let describe_age = |request: InformationRequest| {
            let days = now.duration_since(request.started_at).as_secs() / DAY.as_secs();
            if days < 1 {
                "Information requested today".into()
            } else {
                format!("Information requested {} ago", pluralize(days as usize, "day"))
            }
        };
        Ok(match self {
            Self::Failed(action) => {
                let action: Action = view.index().read_record(action)?;
                let is_undo =
                    view.state.reviews.iter().any(|review| review.undo.is_some_and(|undo| undo.seq == action.review));
                let applied_writes = action.describe_writes().join(", ");
                let state = match (is_undo, applied_writes.is_empty()) {
                    (true, true) => "Not undone".into(),
                    (true, false) => format!("Only partly undone ({applied_writes})"),
                    (false, true) => "Not sent".into(),
                    (false, false) => format!("Only partly sent ({applied_writes})"),
                };
                format!("{state}: {}", action.message.unwrap_or_default())
            }
            Self::Commented => "The author has answered".into(),
            Self::Edited => "The author has edited the issue since information was requested".into(),
            Self::NoMaintainerActivity => "No maintainer has responded yet".into(),
            Self::Overdue(request) => format!("{}, with no reply", describe_age(request)),
            Self::Waiting(request) => {
                format!("{}; overdue on {}", describe_age(request), request.overdue_at.format_date())
            }
            Self::HasSuggestion => "A maintainer has responded, and the model suggests more".into(),
            Self::Snoozed(until) => format!("Snoozed until {}, or until the author comments", until.format_date()),
            Self::Reviewed(event) => format!("The decision was {event}"),
            Self::HasMaintainerActivity => "A maintainer has responded".into(),
            Self::IncompleteTimeline => "Its comments or label events have not been fetched yet".into(),
        })
    }
}

impl IssueView<'_> {
    /// Returns `None` unless the issue is open and has a decision. A closed issue stays in the queue if the write
    /// that was to reopen it failed.
    pub fn compute_lane_reason(&self, now: Time) -> Result<Option<LaneReason>> {
        if self.state.is_removed {
            return Ok(None);
        }
        let Some(current) = self.state.current_decision else { return Ok(None) };
        if let Some(action) = self.find_failed_action() {
            return Ok(Some(LaneReason::Failed(action)));
        }
        if !self.state.is_open {
            return Ok(None);
        }
        if let Some(until) = self.find_snooze_end()?.filter(|until| now < *until) {
            return Ok(Some(LaneReason::Snoozed(until)));
        }
        let last_review = self.state.iter_effective_reviews().find(|review| review.event != ReviewEvent::Snoozed);
        let reason = match (self.find_information_request()?, last_review) {
            (Some(request), _) => self.classify_information_request(request, last_review, now)?,
            (None, Some(review)) => LaneReason::Reviewed(review.event),
            (None, None) if !self.has_maintainer_activity() => LaneReason::NoMaintainerActivity,
            (None, None) if has_suggestion(self, current) => LaneReason::HasSuggestion,
            (None, None) => LaneReason::HasMaintainerActivity,
        };
        // These two reasons state that something has not happened, which an incomplete timeline cannot show.
        let is_negative = matches!(reason, LaneReason::NoMaintainerActivity | LaneReason::Overdue(_));
        Ok(Some(if is_negative && self.has_incomplete_timeline() { LaneReason::IncompleteTimeline } else { reason }))
    }

    fn has_incomplete_timeline(&self) -> bool {
        let Some((cache, entry)) = self.cache.zip(self.entry) else { return false };
        let needs_events = !entry.issue.labels.is_empty()
            && (!self.has_non_label_maintainer_activity()
                || entry.issue.labels.iter().any(|label| self.conventions.classify_label(label).is_waiting));
        !cache.repository.origin.is_file() && (entry.lacks_comments() || (needs_events && entry.events.is_none()))
    }

    /// Returns the failed action of the newest review or of its undo, even if a new decision has followed.
    fn find_failed_action(&self) -> Option<Seq> {
        let review = self.state.reviews.iter().rfind(|review| !review.is_undone())?;
        let failed = if self.state.is_open { review.delivery.get_failed_action() } else { None };
        review.undo.and_then(|undo| undo.delivery.get_failed_action()).or(failed)
    }

    /// Returns `None` if the newest review is not a snooze, or if the author has commented or edited since.
    fn find_snooze_end(&self) -> Result<Option<Time>> {
        let newest = self.state.iter_effective_reviews().next();
        let Some(review) = newest.filter(|review| review.event == ReviewEvent::Snoozed) else { return Ok(None) };
        let snooze: Review = self.index().read_record(review.seq)?;
        let has_commented = self
            .thread_summary()
            .last_by_author
            .zip(snooze.issue_version.last_comment)
            .is_some_and(|(comment, last_seen)| comment.id > last_seen);
        let has_edited = self.has_text_changed_since(review.decision)?;
        match snooze.detail {
            ReviewDetail::Snoozed { until } if !has_commented && !has_edited => Ok(Some(until)),
            _ => Ok(None),
        }
    }

    fn classify_information_request(
        &self,
        request: InformationRequest,
        last_review: Option<&ReviewState>,
        now: Time,
    ) -> Result<LaneReason> {
        let index = self.index();
        let is_answered = self.is_answered(&request)?;
        // A review after the answer or the request settles the issue, unless it requests information itself.
        if let Some(review) = last_review.filter(|review| !index.get_facets(review.seq).requests_information) {
            let last_seen = index.read_record::<Review>(review.seq)?.issue_version.last_comment;
            let is_later = match request.answer {
                Some(answer) => last_seen.is_none_or(|last_seen| last_seen >= answer),
                None if is_answered => !self.has_text_changed_since(review.decision)?,
                None => {
                    let continues_waiting =
                        review.event == ReviewEvent::Approved && !index.get_facets(review.seq).closes;
                    !continues_waiting && index.get_entry(review.seq).ts() >= request.requested_on_forge
                }
            };
            if is_later {
                return Ok(LaneReason::Reviewed(review.event));
            }
        }
        Ok(match request.answer {
            Some(_) => LaneReason::Commented,
            None if is_answered => LaneReason::Edited,
            None if now >= request.overdue_at => LaneReason::Overdue(request),
            None => LaneReason::Waiting(request),
        })
    }
}
