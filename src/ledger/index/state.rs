//! Folds an issue's receipts into its current state. The scan, the queue, the gate, `show` and `stats` all use this
//! one fold.

use crate::{
    domain::{Seq, labels},
    ledger::{
        Index, IssueHistory, NoteEvent, ReviewEvent,
        format::record::{ActionEvent, OutcomeEvent, ReceiptEvent, ReceiptKind},
    },
};

/// One issue's state according to the ledger alone.
pub struct IssueState<'a> {
    pub history: IssueHistory<'a>,
    /// The decision on the issue's most recently scanned text.
    pub current_decision: Option<Seq>,
    pub is_open: bool,
    /// Whether the issue was deleted, or transferred to another repository.
    pub is_removed: bool,
    /// Oldest first. An undo is stored within the review that it reverts.
    pub reviews: Vec<ReviewState>,
    /// The newest decision or outcome that records the category assigned on the forge.
    pub category_receipt: Option<Seq>,
    /// The newest redaction. It covers the texts of all earlier receipts.
    pub redaction: Option<Seq>,
}

/// One review, with its delivery and its undo.
#[derive(Clone, Copy)]
pub struct ReviewState {
    pub seq: Seq,
    pub decision: Seq,
    pub event: ReviewEvent,
    pub delivery: DeliveryState,
    pub undo: Option<UndoState>,
}

/// A review that reverts another.
#[derive(Clone, Copy)]
pub struct UndoState {
    pub seq: Seq,
    pub delivery: DeliveryState,
}

/// Whether a review has been written to the forge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeliveryState {
    NothingToSend,
    Pending,
    Completed { action: Seq, event: ActionEvent },
}

impl DeliveryState {
    /// Returns the action receipt, if the delivery is complete.
    pub fn get_action(self) -> Option<Seq> {
        if let Self::Completed { action, .. } = self { Some(action) } else { None }
    }

    /// Returns the action receipt, if it is `stale` or `failed`.
    pub fn get_failed_action(self) -> Option<Seq> {
        match self {
            Self::Completed { action, event: ActionEvent::Stale | ActionEvent::Failed } => Some(action),
            Self::Completed { event: ActionEvent::Sent, .. } | Self::Pending | Self::NothingToSend => None,
        }
    }
}

impl ReviewState {
    /// Whether it has an undo that has not failed.
    pub fn is_undone(&self) -> bool {
        self.undo.is_some_and(|undo| undo.delivery.get_failed_action().is_none())
    }

    /// Whether it was not undone, and its delivery has not failed.
    pub fn is_effective(&self) -> bool {
        !self.is_undone() && self.delivery.get_failed_action().is_none()
    }
}

impl<'a> IssueState<'a> {
    fn from_history(history: IssueHistory<'a>) -> Self {
        let mut state = Self {
            history,
            current_decision: None,
            is_open: true,
            is_removed: false,
            reviews: Vec::new(),
            category_receipt: None,
            redaction: None,
        };
        for seq in history.iter_seqs() {
            state.apply_receipt(seq);
        }
        state
    }

    fn index(&self) -> &'a Index {
        self.history.index
    }

    fn apply_receipt(&mut self, seq: Seq) {
        let facets = self.index().get_facets(seq);
        match facets.event {
            ReceiptEvent::Decision if !facets.imported => {
                self.current_decision = Some(seq);
                self.is_open = true;
                self.is_removed = false;
                if !facets.category.is_empty() {
                    self.category_receipt = Some(seq);
                }
            }
            ReceiptEvent::Review(event) => self.apply_review(seq, event),
            ReceiptEvent::Action(event) => self.apply_action(seq, event),
            ReceiptEvent::Outcome(event) => self.apply_outcome(seq, event),
            ReceiptEvent::Note(NoteEvent::Redaction) => self.redaction = Some(seq),
            ReceiptEvent::Decision | ReceiptEvent::Failure | ReceiptEvent::Note(_) | ReceiptEvent::Unknown => {}
        }
    }

    fn apply_review(&mut self, seq: Seq, event: ReviewEvent) {
        let index = self.index();
        let delivery = if index.get_facets(seq).send { DeliveryState::Pending } else { DeliveryState::NothingToSend };
        if event != ReviewEvent::Undone {
            if let Some(decision) = index.find_linked_decision(seq) {
                self.reviews.push(ReviewState { seq, decision, event, delivery, undo: None });
            }
            return;
        }
        let Some(undone) = self.reviews.iter_mut().find(|review| review.seq == index.get_linked_review(seq)) else {
            return;
        };
        undone.undo = Some(UndoState { seq, delivery });
        // An undo with nothing to send cancels a review that the gate has not started.
        if delivery == DeliveryState::NothingToSend && undone.delivery == DeliveryState::Pending {
            undone.delivery = DeliveryState::NothingToSend;
        }
    }

    fn apply_action(&mut self, action: Seq, event: ActionEvent) {
        let index = self.index();
        let delivered_review = index.get_linked_review(action);
        for review in &mut self.reviews {
            match &mut review.undo {
                Some(undo) if undo.seq == delivered_review => {
                    undo.delivery = DeliveryState::Completed { action, event }
                }
                // Another instance had already started the review, so the undo now has writes to revert.
                Some(undo) if review.seq == delivered_review => undo.delivery = DeliveryState::Pending,
                _ => {}
            }
            if review.seq == delivered_review {
                review.delivery = DeliveryState::Completed { action, event };
            }
        }
        let facets = index.get_facets(action);
        self.is_open = facets.reopens || (self.is_open && !facets.closes);
    }

    fn apply_outcome(&mut self, seq: Seq, event: OutcomeEvent) {
        match event {
            OutcomeEvent::Closed | OutcomeEvent::Reopened | OutcomeEvent::Deleted | OutcomeEvent::Moved => {
                self.is_open = event == OutcomeEvent::Reopened;
                self.is_removed = matches!(event, OutcomeEvent::Deleted | OutcomeEvent::Moved);
            }
            OutcomeEvent::Reverted => {
                self.current_decision = self.index().find_linked_decision(seq).or(self.current_decision)
            }
            OutcomeEvent::Categorised | OutcomeEvent::Unknown => {}
        }
        if event == OutcomeEvent::Categorised || !self.index().get_facets(seq).category.is_empty() {
            self.category_receipt = Some(seq);
        }
    }

    /// Iterates over the effective reviews, newest first.
    pub fn iter_effective_reviews(&self) -> impl Iterator<Item = &ReviewState> {
        self.reviews.iter().rev().filter(|review| review.is_effective())
    }

    /// Returns the newest review of `decision` that is not undone, even if its delivery failed.
    pub fn find_last_review(&self, decision: Seq) -> Option<&ReviewState> {
        self.reviews.iter().rfind(|review| review.decision == decision && !review.is_undone())
    }

    /// Whether `decision` has an effective approval or rejection.
    pub fn is_judged(&self, decision: Seq) -> bool {
        self.iter_effective_reviews().any(|review| review.decision == decision && review.event.is_judgement())
    }

    /// Returns the newest effective approval, unless a category has since been assigned on the forge.
    pub fn find_effective_approval(&self) -> Option<&ReviewState> {
        let approval = self.iter_effective_reviews().find(|review| review.event == ReviewEvent::Approved)?;
        let is_later_outcome =
            |seq: Seq| seq > approval.seq && self.index().get_facets(seq).kind == ReceiptKind::Outcome;
        (!self.category_receipt.is_some_and(is_later_outcome)).then_some(approval)
    }

    /// Returns the category that the ledger last recorded as assigned on the forge.
    pub fn get_forge_category(&self) -> Option<&'a str> {
        self.category_receipt.map(|seq| self.index().get_facets(seq).category.as_str()).filter(|name| !name.is_empty())
    }

    /// Whether the maintainers' category equals that of `decision`; `None` if they have not judged it.
    pub fn check_agreement(&self, decision: Seq) -> Option<bool> {
        let index = self.index();
        Some(index.get_facets(self.find_judgement(decision)?).category == index.get_facets(decision).verdict)
    }

    /// Returns the newest review or outcome that judges `decision`. A label that predates the decision judges nothing, since an issue template may have added it.
    pub fn find_judgement(&self, decision: Seq) -> Option<Seq> {
        let index = self.index();
        if index.get_facets(decision).kind != ReceiptKind::Decision {
            return None;
        }
        let reviews = self.reviews.iter().filter(|review| review.decision == decision && !review.is_undone());
        let review = reviews.rev().find(|review| review.event.is_judgement());
        let is_judging_outcome = |seq: &Seq| {
            let facets = index.get_facets(*seq);
            let has_category =
                !facets.category.is_empty() || facets.event == ReceiptEvent::Outcome(OutcomeEvent::Categorised);
            has_category && index.find_linked_decision(*seq) == Some(decision)
        };
        let has_category = |seq: &Seq| !index.get_facets(*seq).category.is_empty();
        let outcome =
            self.history.iter_seqs_of_kind(ReceiptKind::Outcome).rfind(is_judging_outcome).filter(has_category);
        review.map(|review| review.seq).max(outcome)
    }

    /// Returns the reviews and undos that the gate has yet to write.
    pub fn list_unsent_reviews(&self) -> Vec<Seq> {
        let undos = self.reviews.iter().filter_map(|review| review.undo).map(|undo| (undo.seq, undo.delivery));
        let all = self.reviews.iter().map(|review| (review.seq, review.delivery)).chain(undos);
        all.filter(|(_, delivery)| *delivery == DeliveryState::Pending).map(|(seq, _)| seq).collect()
    }

    /// Returns the labels and the type that the gate added to the issue, and has not removed.
    pub fn list_applied_labels(&self) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for action in self.history.iter_seqs_of_kind(ReceiptKind::Action) {
            let changes = &self.index().get_facets(action).changes;
            names.retain(|name| labels::find_label(name, &changes.removed_labels).is_none());
            names.retain(|name| changes.removed_type.as_ref() != Some(name));
            // A label that an undo restores was originally added by someone else.
            if self.reviews.iter().any(|review| review.delivery.get_action() == Some(action)) {
                names.extend(changes.labels.iter().chain(&changes.issue_type).cloned());
            }
        }
        names
    }

    /// Returns how many times the gate has removed `label`.
    pub fn count_label_removals(&self, label: &str) -> usize {
        let removes_label = |action: &Seq| {
            labels::find_label(label, &self.index().get_facets(*action).changes.removed_labels).is_some()
        };
        self.history.iter_seqs_of_kind(ReceiptKind::Action).filter(removes_label).count()
    }

    /// Returns `current` or `replaced` for a decision, and `undone` for an undone review.
    pub fn get_receipt_status(&self, seq: Seq) -> Option<&'static str> {
        if self.index().get_facets(seq).is_own_decision() {
            return Some(if self.current_decision == Some(seq) { "current" } else { "replaced" });
        }
        self.reviews.iter().any(|review| review.seq == seq && review.is_undone()).then_some("undone")
    }

    /// Whether a redaction covers the stored texts of receipt `seq`.
    pub fn is_redacted(&self, seq: Seq) -> bool {
        self.redaction.is_some_and(|note| seq < note)
    }
}

impl<'a> IssueHistory<'a> {
    /// Folds the receipts into the issue's state.
    pub fn compute_state(self) -> IssueState<'a> {
        IssueState::from_history(self)
    }
}

impl Index {
    /// Returns the reviews of all issues that have something to write and no action yet, oldest first.
    pub fn list_unsent_reviews(&self) -> &[Seq] {
        self.unsent.get_or_init(|| {
            if !self.facets().iter().any(|facets| facets.send) {
                return Vec::new();
            }
            let mut unsent: Vec<Seq> =
                self.iter_histories().flat_map(|history| history.compute_state().list_unsent_reviews()).collect();
            unsent.sort_unstable();
            unsent
        })
    }
}
