//! The fields whose values many receipts share, such as repository, verdict and model.
//!
//! The index stores each distinct combination once, and evaluates a filter once for each.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::{
    domain::{Changes, FailedAttempt, Priority, RepoName},
    ledger::{
        NoteEvent, ReviewEvent,
        format::{
            record::{ReceiptEvent, ReceiptKind},
            row::{RawField, Row},
        },
    },
};

/// One combination of the shared fields.
#[derive(Clone, Debug, Default)]
pub struct Facets {
    pub kind: ReceiptKind,
    /// The stored `kind`, which also identifies kinds that this release does not know.
    pub kind_name: String,
    pub event: ReceiptEvent,
    pub repo: String,
    pub host: Option<String>,
    pub repo_id: Option<u64>,
    pub verdict: String,
    /// The category that a maintainer assigned.
    pub category: String,
    pub model: String,
    pub by: String,
    pub priority: Option<Priority>,
    pub attempts: Vec<FailedAttempt>,
    pub changes: Changes,
    pub has_cooldowns: bool,
    pub has_cost: bool,
    /// Whether it is a decision whose prompt has the author's answers.
    pub is_on_answer: bool,
    pub requests_information: bool,
    /// Whether it is a review that will close the issue, or an action that closed it.
    pub closes: bool,
    pub reopens: bool,
    pub send: bool,
    pub imported: bool,
    pub private: bool,
}

/// The parts of a row that its [`Facets`] are made from. They are decoded from nothing else, so two rows with
/// equal keys have equal facets, whatever field is added here.
#[derive(Hash)]
pub(in crate::ledger) struct RawFacets<'a> {
    kind: RawField<'a>,
    event: RawField<'a>,
    repo: RawField<'a>,
    host: RawField<'a>,
    repo_id: RawField<'a>,
    verdict: RawField<'a>,
    category: RawField<'a>,
    model: RawField<'a>,
    by: RawField<'a>,
    priority: RawField<'a>,
    attempts: RawField<'a>,
    labels: RawField<'a>,
    removed_labels: RawField<'a>,
    issue_type: RawField<'a>,
    removed_type: RawField<'a>,
    has_cooldowns: bool,
    has_cost: bool,
    is_on_answer: bool,
    requests_information: bool,
    closes: bool,
    reopens: bool,
    send: bool,
    imported: bool,
    private: bool,
}

impl<'a> RawFacets<'a> {
    /// Selects the fields from `row`, without decoding them.
    pub fn new(row: &Row<'a>) -> Self {
        Self {
            kind: row.kind,
            event: row.event,
            repo: row.repo,
            host: row.host,
            repo_id: row.repo_id,
            verdict: row.verdict,
            category: row.category,
            model: row.model,
            by: row.by,
            priority: row.priority,
            attempts: row.attempts,
            labels: row.labels,
            removed_labels: row.removed_labels,
            issue_type: row.r#type,
            removed_type: row.removed_type,
            has_cooldowns: row.rests.is_set(),
            has_cost: row.cost.is_set(),
            is_on_answer: row.question_hash.is_set(),
            requests_information: row.ask.is_set(),
            closes: row.close.is_set() || row.closed.is_set(),
            reopens: row.reopened.is_set(),
            send: row.send.is_set(),
            imported: row.imported.is_set(),
            private: row.private.is_set(),
        }
    }

    /// Returns a hash of every field. This is much faster than [`Self::decode`].
    pub fn compute_key(&self) -> u64 {
        FixedState::default().hash_one(self)
    }

    /// A field that is absent or malformed gets its default.
    pub fn decode(&self) -> Facets {
        let decode_text = |raw: RawField| raw.to_text().unwrap_or_default().into_owned();
        let kind = self.kind.parse().unwrap_or_default();
        Facets {
            kind,
            kind_name: decode_text(self.kind),
            event: decode_event(kind, self.event),
            repo: decode_text(self.repo),
            host: self.host.parse(),
            repo_id: self.repo_id.to_number(),
            verdict: decode_text(self.verdict),
            category: decode_text(self.category),
            model: decode_text(self.model),
            by: decode_text(self.by),
            priority: self.priority.parse(),
            attempts: self.attempts.parse().unwrap_or_default(),
            changes: Changes {
                labels: self.labels.parse().unwrap_or_default(),
                removed_labels: self.removed_labels.parse().unwrap_or_default(),
                issue_type: self.issue_type.parse(),
                removed_type: self.removed_type.parse(),
            },
            has_cooldowns: self.has_cooldowns,
            has_cost: self.has_cost,
            is_on_answer: self.is_on_answer,
            requests_information: self.requests_information,
            closes: self.closes,
            reopens: self.reopens,
            send: self.send,
            imported: self.imported,
            private: self.private,
        }
    }
}

impl Facets {
    /// Returns the repository's name as this receipt records it.
    pub fn to_repo_name(&self) -> RepoName {
        RepoName { host: self.host.clone(), path: self.repo.clone() }
    }

    /// Whether it is a decision that was not imported.
    pub fn is_own_decision(&self) -> bool {
        self.kind == ReceiptKind::Decision && !self.imported
    }
}

fn decode_event(kind: ReceiptKind, raw_event: RawField) -> ReceiptEvent {
    match kind {
        ReceiptKind::Decision => ReceiptEvent::Decision,
        ReceiptKind::Failure => ReceiptEvent::Failure,
        ReceiptKind::Review => ReceiptEvent::Review(raw_event.parse().unwrap_or(ReviewEvent::Unknown)),
        ReceiptKind::Action => ReceiptEvent::Action(raw_event.parse().unwrap_or_default()),
        ReceiptKind::Outcome => ReceiptEvent::Outcome(raw_event.parse().unwrap_or_default()),
        ReceiptKind::Note => ReceiptEvent::Note(raw_event.parse().unwrap_or(NoteEvent::Unknown)),
        ReceiptKind::Unknown => ReceiptEvent::Unknown,
    }
}
