//! The ledger's data about a review that is to be sent.

use anyhow::Result;

use crate::{
    domain::{MARKER_START, RepoName, RepoOrigin, Seq},
    ledger::{Action, Decision, Index, Receipt, ReceiptKind, Review, ReviewEvent},
};

/// A pending review, with everything that sending it needs from the ledger.
pub struct DeliveryJob {
    pub receipt: Receipt,
    pub review: Review,
    pub repo: RepoName,
    pub origin: RepoOrigin,
    /// Hash of the issue text that was decided.
    pub text_hash: Option<String>,
    /// The labels that the model proposed.
    pub proposed_labels: Vec<String>,
    /// The comment to post; for an undo, the one to delete.
    pub comment: Option<String>,
    /// The review's text file was redacted or is missing.
    pub is_text_missing: bool,
    /// The HTML comment that identifies the posted comment.
    pub marker: String,
    /// For an undo: the action to revert.
    pub undone_action: Option<Action>,
    /// For an undo: the gate's actions on the issue after `undone_action`.
    pub later_actions: Vec<Action>,
    pub planned_at: Seq,
}

impl DeliveryJob {
    /// Loads review `seq`; `None` if it is no longer pending.
    pub fn load(index: &Index, seq: Seq) -> Result<Option<Self>> {
        if !index.list_unsent_reviews().contains(&seq) {
            return Ok(None);
        }
        let review: Review = index.read_record(seq)?;
        let state = index.find_receipt_history(seq).compute_state();
        let approval = index.read_receipt(review.undone_review().unwrap_or(seq))?;
        let text = index.read_receipt_text(&approval)?;
        // Release 0.1.0, whose reviews have no text file, put the decision's `seq` in the marker.
        let marker_receipt =
            if approval.receipt_text_hash().is_some() { approval } else { index.read_receipt(review.decision)? };
        let undone_review = state.reviews.iter().find(|earlier| Some(earlier.seq) == review.undone_review());
        let undone = undone_review.and_then(|earlier| earlier.delivery.get_action());
        let later = state
            .history
            .iter_seqs_of_kind(ReceiptKind::Action)
            .filter(|action| undone.is_some_and(|undone| *action > undone));
        let repo = index.get_repo(seq);
        Ok(Some(Self {
            receipt: index.read_receipt(seq)?,
            repo: repo.name().clone(),
            origin: repo.origin,
            text_hash: index.read_record::<Decision>(review.decision)?.issue_version.text_hash,
            proposed_labels: index.get_facets(review.decision).changes.labels.clone(),
            is_text_missing: text.is_none(),
            comment: text.and_then(|text| text.comment),
            marker: format!("{MARKER_START}{} {} -->", marker_receipt.seq, marker_receipt.prev.to_short_hex()),
            undone_action: undone.map(|action| index.read_record(action)).transpose()?,
            later_actions: later.map(|action| index.read_record(action)).collect::<Result<_>>()?,
            planned_at: index.last_seq(),
            review,
        }))
    }

    /// The comment text followed by the marker.
    pub fn build_comment_body(&self) -> Option<String> {
        self.comment.as_ref().map(|comment| format!("{comment}\n\n{}", self.marker))
    }

    /// Whether the review reverts an earlier one.
    pub fn is_undo(&self) -> bool {
        self.review.event() == ReviewEvent::Undone
    }

    /// Whether sending the review requires the issue's current comments.
    pub fn needs_comments(&self) -> bool {
        self.comment.is_some()
            || self.is_text_missing
            || self.review.as_approval().is_some_and(|approval| approval.close.is_some())
    }
}
