//! A receipt of kind `note`.

use serde::{Deserialize, Serialize};
use strum::EnumDiscriminants;

use crate::domain::{Hash, ModelUsage, Seq, Time};

/// An event in the ledger or a repository that no other kind of receipt records.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Note {
    #[serde(default)]
    pub message: String,
    #[serde(flatten)]
    pub detail: NoteDetail,
}

/// A note's `event`, with the fields that only this event has.
#[derive(Clone, Debug, Serialize, Deserialize, EnumDiscriminants)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum_discriminants(name(NoteEvent), doc = "The `event` field alone.")]
#[strum_discriminants(
    derive(Deserialize, strum::Display),
    serde(rename_all = "snake_case"),
    strum(serialize_all = "snake_case")
)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum NoteDetail {
    Recovery,
    Redaction(RedactionDetail),
    /// Provider calls that no decision or failure records.
    Spending {
        #[serde(flatten)]
        spending: ModelUsage,
        exchange_hash: Option<Hash>,
    },
    Private,
    Public,
    /// A scan found a file's repository on a forge.
    Identified,
    Renamed,
    /// A repository was added on the page, and is scanned until it is `Unwatched`.
    Watched,
    Unwatched,
    /// The clock was set back. The usage that is dated later counts today.
    Clock(ModelUsage),
    /// An event from a later release.
    #[serde(other)]
    #[strum_discriminants(serde(other))]
    Unknown,
}

/// What a redaction deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RedactionDetail {
    /// The current decision at that time.
    pub decision: Option<Seq>,
    /// The hashes of the deleted texts.
    pub removed: Vec<Hash>,
    /// A short hash of the redacted body, which is not stored again.
    pub body_hash: Option<String>,
    /// The forge's time of the newest redacted comment, if that is later than the note's own time.
    pub until: Option<Time>,
}

impl Note {
    /// Creates a note whose `message` explains the event to a reader.
    pub fn new(detail: NoteDetail, message: impl Into<String>) -> Self {
        Self { message: message.into(), detail }
    }

    /// A `spending` note with no stored exchange.
    pub fn from_spending(spending: ModelUsage, message: impl Into<String>) -> Self {
        Self::new(NoteDetail::Spending { spending, exchange_hash: None }, message)
    }

    /// The `event` field.
    pub fn event(&self) -> NoteEvent {
        NoteEvent::from(&self.detail)
    }

    /// Returns the details if the event is `redaction`.
    pub fn as_redaction(&self) -> Option<&RedactionDetail> {
        if let NoteDetail::Redaction(redaction) = &self.detail { Some(redaction) } else { None }
    }

    /// The provider usage that it records, if any.
    pub fn spending(&self) -> Option<&ModelUsage> {
        match &self.detail {
            NoteDetail::Spending { spending, .. } | NoteDetail::Clock(spending) => Some(spending),
            NoteDetail::Recovery
            | NoteDetail::Redaction(_)
            | NoteDetail::Private
            | NoteDetail::Public
            | NoteDetail::Identified
            | NoteDetail::Renamed
            | NoteDetail::Watched
            | NoteDetail::Unwatched
            | NoteDetail::Unknown => None,
        }
    }
}
