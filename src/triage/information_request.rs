//! A request for information to an issue's author, and whether it has been answered.

use anyhow::Result;

use super::IssueView;
use crate::{
    domain::{Comment, CommentId, DAY, Seq, Thread, Time},
    ledger::{Decision, ReceiptKind, Review, ReviewEvent, ReviewState},
};

/// When information was requested, and which comments answer the request.
#[derive(Clone, Copy)]
pub struct InformationRequest {
    /// The later of a maintainer's last comment and the waiting label's event. Comments are compared only with the
    /// forge's own times, since the local clock may differ.
    pub requested_on_forge: Time,
    /// The later of `requested_on_forge` and an approval with `--ask`.
    pub started_at: Time,
    pub overdue_at: Time,
    /// Only a comment after this one can be an answer.
    after_comment: CommentId,
    /// The decision that was approved with `--ask`.
    request_decision: Option<Seq>,
    /// The author's latest comment, if it is an answer.
    pub answer: Option<CommentId>,
}

impl InformationRequest {
    fn is_answered_by(&self, id: CommentId, time: Time) -> bool {
        id > self.after_comment && time >= self.requested_on_forge
    }

    /// Lists the author's unredacted comments after the request.
    pub fn list_answers<'a>(&self, view: &IssueView, thread: &'a Thread) -> Vec<&'a Comment> {
        let is_answer = |comment: &&Comment| {
            comment.author.is_same_user(&view.issue.author)
                && !comment.is_redacted
                && self.is_answered_by(comment.id, comment.created)
        };
        thread.comments.iter().filter(is_answer).collect()
    }
}

impl IssueView<'_> {
    /// Iterates over the issue's labels that mean "waiting for the author".
    pub fn iter_waiting_labels(&self) -> impl Iterator<Item = &String> {
        self.issue.labels.iter().filter(|label| self.conventions.classify_label(label).is_waiting)
    }

    /// Returns the latest approval if it requested information, and the waiting label that it added is still present.
    fn find_requesting_review(&self) -> Option<&ReviewState> {
        let index = self.index();
        let approval = self.state.iter_effective_reviews().find(|review| review.event == ReviewEvent::Approved);
        let requesting = approval.filter(|review| index.get_facets(review.seq).requests_information)?;
        let added =
            requesting.delivery.get_action().into_iter().flat_map(|action| &index.get_facets(action).changes.labels);
        let mut waiting = added.filter(|label| self.conventions.classify_label(label).is_waiting);
        waiting.all(|label| self.issue.has_label(label)).then_some(requesting)
    }

    /// Whether the issue has a waiting label, or an approval that requested information.
    pub fn has_information_request(&self) -> bool {
        self.iter_waiting_labels().next().is_some() || self.find_requesting_review().is_some()
    }

    /// Returns the open request for information, if there is one.
    pub fn find_information_request(&self) -> Result<Option<InformationRequest>> {
        let requesting = self.find_requesting_review();
        if requesting.is_none() && self.iter_waiting_labels().next().is_none() {
            return Ok(None);
        }
        let summary = self.thread_summary();
        let labelled_at = self
            .iter_waiting_labels()
            .filter_map(|label| self.find_last_labeled_event(label))
            .map(|event| event.time)
            .max();
        let on_forge = labelled_at.max(summary.last_by_maintainer.map(|comment| comment.time));
        let in_ledger = requesting.map(|review| self.index().get_entry(review.seq).ts());
        let started_at = on_forge.max(in_ledger).unwrap_or(self.issue.created);
        let stored_review: Option<Review> =
            requesting.map(|review| self.index().read_record(review.seq)).transpose()?;
        let last_seen_comment = stored_review.and_then(|review| review.issue_version.last_comment);
        let request = InformationRequest {
            requested_on_forge: on_forge.unwrap_or(self.issue.created),
            started_at,
            overdue_at: started_at + self.conventions.config.waiting_days * DAY,
            after_comment: summary
                .last_by_maintainer
                .map(|comment| comment.id)
                .max(last_seen_comment)
                .unwrap_or_default(),
            request_decision: requesting.map(|review| review.decision),
            answer: None,
        };
        let answer = summary.last_by_author.filter(|comment| request.is_answered_by(comment.id, comment.time));
        Ok(Some(InformationRequest { answer: answer.map(|comment| comment.id), ..request }))
    }

    /// Whether the author has commented or edited since `request`.
    pub fn is_answered(&self, request: &InformationRequest) -> Result<bool> {
        Ok(request.answer.is_some() || self.is_edited_since_question(request)?)
    }

    fn is_edited_since_question(&self, request: &InformationRequest) -> Result<bool> {
        let index = self.index();
        let iter_decisions = || self.state.history.iter_seqs_of_kind(ReceiptKind::Decision);
        let is_on_earlier_text = |seq: &Seq| {
            index.get_entry(*seq).ts() < request.requested_on_forge
                || index.read_record(*seq).is_ok_and(|decision: Decision| decision.edited_before_question)
        };
        let current_at_request = iter_decisions().skip(1).filter(is_on_earlier_text).last().or(iter_decisions().next());
        match current_at_request.max(request.request_decision) {
            Some(decision) => self.has_text_changed_since(decision),
            None => Ok(false),
        }
    }

    /// Whether the current decision is on a different text than `decision`.
    pub fn has_text_changed_since(&self, decision: Seq) -> Result<bool> {
        let read_text_hash = |seq| anyhow::Ok(self.index().read_record::<Decision>(seq)?.issue_version.text_hash);
        match self.state.current_decision.filter(|current| *current != decision) {
            Some(current) => Ok(read_text_hash(current)? != read_text_hash(decision)?),
            None => Ok(false),
        }
    }
}
