//! Unit tests of the fold of an issue's receipts into its state.

use super::{
    Action, ActionEvent, Decision, IssueState, Note, NoteDetail, Outcome, OutcomeEvent, RedactionDetail, ReviewDetail,
    UndoDetail, test_ledger::TestLedger,
};
use crate::domain::{Changes, CloseReason, Seq};

fn create_ledger() -> (TestLedger, Seq) {
    TestLedger::with_decision(Decision { verdict: "bug".into(), ..Decision::default() })
}

fn query_state<T>(receipts: &TestLedger, query: impl FnOnce(&IssueState) -> T) -> T {
    query(&receipts.ledger.read_index().unwrap().find_receipt_history(Seq::FIRST).compute_state())
}

#[test]
fn newest_decision_is_current_until_its_edit_is_reverted() {
    let (receipts, first) = create_ledger();
    let second = receipts.append(Decision::default());
    receipts.append(Decision { imported: true, ..Decision::default() });
    assert_eq!(query_state(&receipts, |state| state.current_decision), Some(second));
    receipts.append(Outcome { decision: first, event: OutcomeEvent::Reverted, category: None });
    assert_eq!(query_state(&receipts, |state| state.current_decision), Some(first));
}

#[test]
fn outcomes_and_actions_open_and_close_the_issue() {
    let (receipts, decision) = create_ledger();
    for (event, is_open, is_gone) in [
        (OutcomeEvent::Closed, false, false),
        (OutcomeEvent::Moved, false, true),
        (OutcomeEvent::Reopened, true, false),
    ] {
        receipts.append(Outcome { decision, event, category: None });
        assert_eq!(query_state(&receipts, |state| (state.is_open, state.is_removed)), (is_open, is_gone), "{event}");
    }
    let review = receipts.append_approval(decision);
    receipts.append(Action { decision, review, closed: Some(CloseReason::Completed), ..Action::default() });
    assert!(!query_state(&receipts, |state| state.is_open));
}

#[test]
fn review_is_unsent_until_its_action() {
    let (receipts, decision) = create_ledger();
    let approval = receipts.append_approval(decision);
    assert_eq!(query_state(&receipts, |state| state.list_unsent_reviews()), [approval]);
    receipts.append_action(decision, approval, ActionEvent::Sent);
    assert_eq!(query_state(&receipts, |state| state.list_unsent_reviews()), []);
}

#[test]
fn early_undo_cancels_the_write_unless_another_instance_has_sent_it() {
    let (receipts, decision) = create_ledger();
    let review = receipts.append_approval(decision);
    let undo =
        receipts.append_review(decision, ReviewDetail::Undone(UndoDetail { review, send: false, message: None }));
    assert_eq!(query_state(&receipts, |state| state.list_unsent_reviews()), []);
    receipts.append_action(decision, review, ActionEvent::Sent);
    assert_eq!(query_state(&receipts, |state| state.list_unsent_reviews()), [undo]);
}

#[test]
fn approval_stays_effective_after_a_failed_undo() {
    let (receipts, decision) = create_ledger();
    let approval = receipts.append_approval(decision);
    receipts.append_action(decision, approval, ActionEvent::Sent);
    let undo = receipts.append_undo(decision, approval);
    assert!(!query_state(&receipts, |state| state.is_judged(decision)));
    receipts.append_action(decision, undo, ActionEvent::Failed);
    assert!(query_state(&receipts, |state| state.is_judged(decision)));
}

#[test]
fn only_approvals_and_rejections_judge_a_decision() {
    for (detail, expected) in
        [(ReviewDetail::Rejected, Some(false)), (ReviewDetail::Dismissed, None), (ReviewDetail::Unknown, None)]
    {
        let (receipts, decision) = create_ledger();
        receipts.append_review(decision, detail);
        assert_eq!(query_state(&receipts, |state| state.check_agreement(decision)), expected);
    }
}

#[test]
fn label_restored_by_undo_is_not_listed_as_applied() {
    let (receipts, decision) = create_ledger();
    let replace_label = |review, added: &str, removed: &str| {
        let changes =
            Changes { labels: vec![added.into()], removed_labels: vec![removed.into()], ..Changes::default() };
        receipts.append(Action { decision, review, changes, ..Action::default() });
    };
    let approval = receipts.append_approval(decision);
    replace_label(approval, "bug", "question");
    assert_eq!(query_state(&receipts, |state| state.list_applied_labels()), ["bug"]);
    replace_label(receipts.append_undo(decision, approval), "question", "bug");
    assert_eq!(query_state(&receipts, |state| state.list_applied_labels()), [""; 0]);
}

#[test]
fn redaction_covers_only_earlier_receipts() {
    let (receipts, earlier) = create_ledger();
    receipts.append(Note::new(NoteDetail::Redaction(RedactionDetail::default()), ""));
    let later = receipts.append(Decision::default());
    assert_eq!(query_state(&receipts, |state| [earlier, later].map(|seq| state.is_redacted(seq))), [true, false]);
}
