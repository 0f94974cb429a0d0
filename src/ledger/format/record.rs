//! The kinds of receipt, each with its own fields and events.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{issue_version::IssueVersion, note::Note, review::Review};
use crate::{
    domain::{Changes, CloseReason, Hash, IssueNumber, ModelUsage, Priority, Seq},
    ledger::{NoteEvent, ReviewEvent},
};

/// A receipt's `kind` field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum ReceiptKind {
    Decision,
    Failure,
    Review,
    Action,
    Outcome,
    Note,
    #[default]
    #[serde(other)]
    Unknown,
}

impl ReceiptKind {
    /// Returns the fields that are stored even when empty, each with its empty value.
    pub(super) fn list_required_fields(self) -> Vec<(&'static str, Value)> {
        match self {
            Self::Decision => vec![
                ("priority", json!(null)),
                ("confidence", json!(null)),
                ("tokens", json!(null)),
                ("labels", json!([])),
                ("similar", json!([])),
            ],
            Self::Failure => vec![("tokens", json!(null))],
            Self::Review => vec![("labels", json!([])), ("send", json!(false))],
            Self::Action => vec![("labels", json!([]))],
            Self::Outcome | Self::Note | Self::Unknown => Vec::new(),
        }
    }
}

/// Declares `Record`, and the conversions between it and each kind's type.
macro_rules! record {
    ($($kind:ident)*) => {
        /// The fields of a receipt that depend on its kind.
        #[derive(Clone, Debug, Serialize)]
        #[serde(untagged)]
        #[expect(clippy::large_enum_variant, reason = "most records are decisions, so a box would save nothing")]
        #[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ReceiptRecord"))]
        pub enum Record {
            $($kind($kind),)*
            /// A kind from a later release. Its line is displayed unchanged.
            Unknown,
        }

        impl Record {
            /// Parses the fields of `kind` from a stored line.
            pub(in crate::ledger) fn parse(kind: ReceiptKind, line: &[u8]) -> serde_json::Result<Self> {
                match kind {
                    $(ReceiptKind::$kind => serde_json::from_slice(line).map(Self::$kind),)*
                    ReceiptKind::Unknown => Ok(Self::Unknown),
                }
            }

            /// The `kind` field.
            pub fn kind(&self) -> ReceiptKind {
                match self {
                    $(Self::$kind(_) => ReceiptKind::$kind,)*
                    Self::Unknown => ReceiptKind::Unknown,
                }
            }
        }

        $(
            impl From<$kind> for Record {
                fn from(record: $kind) -> Self {
                    Self::$kind(record)
                }
            }

            impl TryFrom<Record> for $kind {
                type Error = Record;

                fn try_from(record: Record) -> Result<Self, Record> {
                    if let Record::$kind(record) = record { Ok(record) } else { Err(record) }
                }
            }
        )*
    };
}

record!(Decision Failure Review Action Outcome Note);

/// A model's verdict on an issue.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Decision {
    pub verdict: String,
    pub duplicate_of: Option<IssueNumber>,
    pub priority: Option<Priority>,
    pub confidence: Option<f64>,
    pub model: String,
    pub served_by: Option<String>,
    /// The category that a maintainer had already assigned. It is never a model's.
    pub category: Option<String>,
    pub labels: Vec<String>,
    /// The labels that the issue already had, so that `stats` can identify those added later.
    pub had_labels: Vec<String>,
    pub similar: Vec<IssueNumber>,
    pub url: Option<String>,
    pub supersedes: Option<Seq>,
    /// The scan found the edit together with a later request for information, so the edit is not an answer.
    pub edited_before_question: bool,
    pub imported: bool,
    /// A string, since an imported hash can be shorter than a SHA-256.
    pub prompt_hash: String,
    /// If the prompt contains the author's answers, the start of its hash without them.
    pub question_hash: Option<String>,
    pub exchange_hash: Option<Hash>,
    pub words_hash: Option<Hash>,
    /// Only on a line that has no `words_hash`.
    pub short: Option<String>,
    pub reply: Option<String>,
    #[serde(flatten)]
    pub issue_version: IssueVersion,
    #[serde(flatten)]
    pub spending: ModelUsage,
}

/// Provider calls about an issue that produced no verdict.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "FailureRecord"))]
pub struct Failure {
    pub url: Option<String>,
    /// A short hash of the prompt and the list of models. Retries are counted for each value.
    pub trial: Option<String>,
    pub exchange_hash: Option<Hash>,
    #[serde(flatten)]
    pub issue_version: IssueVersion,
    #[serde(flatten)]
    pub spending: ModelUsage,
}

/// The result of writing a review to the forge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum ActionEvent {
    #[default]
    Sent,
    Stale,
    #[serde(other)]
    Failed,
}

/// What a review changed on the forge. An action that failed lists the changes that were made before the failure.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ActionRecord"))]
pub struct Action {
    pub decision: Seq,
    pub review: Seq,
    pub event: ActionEvent,
    pub by: Option<String>,
    #[serde(flatten)]
    pub changes: Changes,
    pub closed: Option<CloseReason>,
    pub reopened: bool,
    /// The URL of the comment that was posted, or that an undo deleted.
    pub url: Option<String>,
    /// The issue's newest event before these changes. An undo uses it to find later changes.
    pub last_event: Option<u64>,
    pub message: Option<String>,
}

impl Action {
    /// Describes each applied write briefly, such as `+bug` or `comment`.
    pub fn describe_writes(&self) -> Vec<String> {
        let mut writes = self.changes.describe_changes();
        if self.url.is_some() {
            writes.push("comment".into());
        }
        if let Some(reason) = self.closed {
            writes.push(format!("closed as {reason}"));
        }
        if self.reopened {
            writes.push("reopened".into());
        }
        writes
    }

    /// Whether anything was changed on the forge.
    pub fn has_writes(&self) -> bool {
        !self.changes.is_empty() || self.closed.is_some() || self.reopened || self.url.is_some()
    }
}

/// What happened to a decided issue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum OutcomeEvent {
    Closed,
    Deleted,
    Moved,
    Reopened,
    /// An edit was reverted, so an earlier decision is current again.
    Reverted,
    Categorised,
    #[default]
    #[serde(other)]
    Unknown,
}

/// A later change to a decided issue.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Outcome {
    pub decision: Seq,
    pub event: OutcomeEvent,
    /// The category that a maintainer assigned. On a `categorised` outcome, `None` means that it was removed.
    pub category: Option<String>,
}

/// A receipt's `kind` together with its `event`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReceiptEvent {
    Decision,
    Failure,
    Review(ReviewEvent),
    Action(ActionEvent),
    Outcome(OutcomeEvent),
    Note(NoteEvent),
    #[default]
    Unknown,
}
