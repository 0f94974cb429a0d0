//! A receipt of kind `review`.

use serde::{Deserialize, Serialize};
use strum::EnumDiscriminants;

use super::issue_version::IssueVersion;
use crate::domain::{Changes, CloseReason, Hash, IssueNumber, Priority, Seq, Time};

/// A maintainer's response to a decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ReviewRecord"))]
pub struct Review {
    pub decision: Seq,
    pub by: Option<String>,
    pub via: Option<ReviewInterface>,
    pub words_hash: Option<Hash>,
    /// Only on a line that has no `words_hash`.
    pub comment: Option<String>,
    #[serde(flatten)]
    pub issue_version: IssueVersion,
    #[serde(flatten)]
    pub detail: ReviewDetail,
}

/// A review's `event`, with the fields that only this event has.
#[derive(Clone, Debug, Serialize, Deserialize, EnumDiscriminants)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum_discriminants(name(ReviewEvent), doc = "The `event` field alone.")]
#[strum_discriminants(
    derive(Deserialize, strum::Display),
    serde(rename_all = "snake_case"),
    strum(serialize_all = "snake_case")
)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum ReviewDetail {
    Approved(Box<ApprovalDetail>),
    Rejected,
    Dismissed,
    Snoozed {
        until: Time,
    },
    Undone(UndoDetail),
    /// An event from a later release.
    #[serde(other)]
    #[strum_discriminants(serde(other))]
    Unknown,
}

/// What an approval is to write.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ApprovalDetail {
    pub category: Option<String>,
    pub priority: Option<Priority>,
    pub duplicate_of: Option<IssueNumber>,
    #[serde(flatten)]
    pub changes: Changes,
    pub close: Option<CloseReason>,
    /// Whether it requests information from the author.
    pub ask: bool,
    /// Whether the reviewer corrected the decision.
    pub chosen: bool,
    /// Whether the reviewer listed the labels, which may then restore one that someone has removed.
    pub chosen_labels: bool,
    /// A short hash of the reviewer's options, used to recognise a repeated request.
    pub choices_hash: Option<String>,
    /// The labels and type that the issue had, so that the gate can identify those added later.
    pub had_labels: Vec<String>,
    /// Whether the gate has anything to send.
    pub send: bool,
    pub message: Option<String>,
}

/// Which review an undo reverts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct UndoDetail {
    pub review: Seq,
    /// Whether the gate has anything to send.
    pub send: bool,
    pub message: Option<String>,
}

/// The interface through which a review arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum ReviewInterface {
    Cli,
    #[serde(other)]
    Api,
}

impl Review {
    /// The `event` field.
    pub fn event(&self) -> ReviewEvent {
        ReviewEvent::from(&self.detail)
    }

    /// Returns the details if the event is `approved`.
    pub fn as_approval(&self) -> Option<&ApprovalDetail> {
        if let ReviewDetail::Approved(approval) = &self.detail { Some(approval) } else { None }
    }

    /// The review that this one reverts; `None` unless the event is `undone`.
    pub fn undone_review(&self) -> Option<Seq> {
        if let ReviewDetail::Undone(undo) = &self.detail { Some(undo.review) } else { None }
    }

    /// Whether the gate has anything to send.
    pub fn has_writes(&self) -> bool {
        match &self.detail {
            ReviewDetail::Approved(approval) => approval.send,
            ReviewDetail::Undone(undo) => undo.send,
            ReviewDetail::Rejected | ReviewDetail::Dismissed | ReviewDetail::Snoozed { .. } | ReviewDetail::Unknown => {
                false
            }
        }
    }

    /// The gate's remarks for the reviewer.
    pub fn message(&self) -> Option<&str> {
        match &self.detail {
            ReviewDetail::Approved(approval) => approval.message.as_deref(),
            ReviewDetail::Undone(undo) => undo.message.as_deref(),
            ReviewDetail::Rejected | ReviewDetail::Dismissed | ReviewDetail::Snoozed { .. } | ReviewDetail::Unknown => {
                None
            }
        }
    }
}

impl ReviewEvent {
    /// Whether the event states that the decision was correct or incorrect.
    pub fn is_judgement(self) -> bool {
        match self {
            Self::Approved | Self::Rejected => true,
            Self::Dismissed | Self::Snoozed | Self::Undone | Self::Unknown => false,
        }
    }
}
