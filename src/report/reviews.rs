//! Counts maintainers' reviews, and whether they agreed with each decision.

use serde::Serialize;

use crate::{
    domain::Seq,
    ledger::{ActionEvent, DeliveryState, Facets, Index, ReceiptKind, ReviewEvent, ReviewState},
};

/// Whether maintainers agreed with each decision, indexed by `seq`.
pub struct AgreementIndex(Vec<Option<DecisionAgreement>>);

#[derive(Clone, Copy)]
struct DecisionAgreement {
    is_agreed: bool,
    is_from_review: bool,
}

impl AgreementIndex {
    /// Computes the agreement for every issue that has a review or a recorded category.
    pub fn new(index: &Index) -> Self {
        let mut agreed = vec![None; index.last_seq().as_usize() + 1];
        let can_judge = |facets: &Facets| facets.kind == ReceiptKind::Review || !facets.category.is_empty();
        for history in index.iter_matching_histories(can_judge) {
            let state = history.compute_state();
            for seq in history.iter_seqs() {
                agreed[seq.as_usize()] = state.check_agreement(seq).map(|is_agreed| {
                    let is_from_review = state
                        .find_judgement(seq)
                        .is_some_and(|judgement| index.get_facets(judgement).kind == ReceiptKind::Review);
                    DecisionAgreement { is_agreed, is_from_review }
                });
            }
        }
        Self(agreed)
    }

    /// Returns `None` if no maintainer has judged `decision`.
    pub fn get_agreement(&self, decision: Seq) -> Option<bool> {
        self.0[decision.as_usize()].map(|agreement| agreement.is_agreed)
    }

    /// Whether `decision` was judged in a review, rather than by a label on the forge.
    pub fn is_from_review(&self, decision: Seq) -> bool {
        self.0[decision.as_usize()].is_some_and(|agreement| agreement.is_from_review)
    }
}

/// The decisions that were reviewed or await a review, grouped by their newest review that was not undone.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ReviewCounts {
    pub proposed: u64,
    /// In the lanes that need a maintainer.
    pub unreviewed: u64,
    pub rejected: u64,
    pub dismissed: u64,
    pub snoozed: u64,
    /// The sum of the five fields below.
    pub approved: u64,
    pub sent: u64,
    pub sending: u64,
    pub not_to_send: u64,
    pub stale: u64,
    pub failed: u64,
}

impl ReviewCounts {
    /// Counts the reviews of the decisions in the mask `is_selected`, and the `queued` decisions that have none.
    pub fn new(index: &Index, is_selected: &[bool], queued: &[Seq]) -> Self {
        let mut counts = Self::default();
        let mut is_reviewed = vec![false; is_selected.len()];
        for history in index.iter_matching_histories(|facets| facets.kind == ReceiptKind::Review) {
            let state = history.compute_state();
            for last_review in history
                .iter_seqs()
                .filter(|seq| is_selected[seq.as_usize()])
                .filter_map(|seq| state.find_last_review(seq))
            {
                is_reviewed[last_review.decision.as_usize()] = true;
                counts.add_review(last_review);
            }
        }
        counts.unreviewed = queued.iter().filter(|decision| !is_reviewed[decision.as_usize()]).count() as u64;
        counts.proposed += counts.unreviewed;
        counts
    }

    fn add_review(&mut self, review: &ReviewState) {
        let count = match (review.event, review.delivery) {
            (ReviewEvent::Approved, DeliveryState::NothingToSend) => &mut self.not_to_send,
            (ReviewEvent::Approved, DeliveryState::Pending) => &mut self.sending,
            (ReviewEvent::Approved, DeliveryState::Completed { event: ActionEvent::Sent, .. }) => &mut self.sent,
            (ReviewEvent::Approved, DeliveryState::Completed { event: ActionEvent::Stale, .. }) => &mut self.stale,
            (ReviewEvent::Approved, DeliveryState::Completed { event: ActionEvent::Failed, .. }) => &mut self.failed,
            (ReviewEvent::Rejected, _) => &mut self.rejected,
            (ReviewEvent::Snoozed, _) => &mut self.snoozed,
            (ReviewEvent::Dismissed, _) => &mut self.dismissed,
            // An undo is part of the review that it reverts, and a later release's event has no counter.
            (ReviewEvent::Undone | ReviewEvent::Unknown, _) => return,
        };
        *count += 1;
        self.approved += u64::from(review.event == ReviewEvent::Approved);
        self.proposed += 1;
    }
}
