//! Short descriptions of receipts.

use crate::ledger::{Action, ActionEvent, OutcomeEvent, Receipt, Record, ReviewDetail};

/// Part of the message that an action stores when its undo deleted a comment.
const COMMENT_DELETION_REMARK: &str = "Notifications";

/// Returns a phrase such as `duplicate of #7`, `approved as bug` or `labelled, commented`.
pub fn summarize_receipt(receipt: &Receipt) -> String {
    let append_category = |event: String, category: Option<&String>| match category {
        Some(category) => format!("{event} as {category}"),
        None => event,
    };
    match &receipt.record {
        Record::Decision(decision) => match decision.duplicate_of {
            Some(original) => format!("{} of #{original}", decision.verdict),
            None => decision.verdict.clone(),
        },
        Record::Failure(failure) => {
            failure.spending.attempts.last().map(|attempt| attempt.outcome.to_string()).unwrap_or_default()
        }
        Record::Review(review) => append_category(
            review.event().to_string(),
            review.as_approval().and_then(|approval| approval.category.as_ref()),
        ),
        Record::Action(action) => summarize_action(action),
        Record::Outcome(outcome) if outcome.event == OutcomeEvent::Reverted => "text restored".into(),
        Record::Outcome(outcome) => append_category(outcome.event.to_string(), outcome.category.as_ref()),
        Record::Note(note) => note.event().to_string(),
        Record::Unknown => String::new(),
    }
}

/// Names the writes that `action` made, after its event unless that is `sent`.
fn summarize_action(action: &Action) -> String {
    let mut parts = Vec::new();
    if action.event != ActionEvent::Sent {
        parts.push(action.event.to_string());
    }
    let changes = &action.changes;
    if !changes.labels.is_empty() || changes.issue_type.is_some() {
        parts.push("labelled".into());
    } else if !changes.removed_labels.is_empty() || changes.removed_type.is_some() {
        parts.push("unlabelled".into());
    }

    if action.url.is_some() {
        // `url` is also set when an undo deletes the comment. Only the message distinguishes the two.
        let is_deletion = action.message.as_ref().is_some_and(|message| message.contains(COMMENT_DELETION_REMARK));
        parts.push(if is_deletion { "comment deleted" } else { "commented" }.into());
    }
    if let Some(reason) = action.closed {
        parts.push(format!("closed as {reason}"));
    }
    if action.reopened {
        parts.push("reopened".into());
    }
    if parts.is_empty() { "no change".into() } else { parts.join(", ") }
}

/// Lists the changes that a review requests or an action made, followed by any URL and message.
pub fn list_details(receipt: &Receipt) -> Vec<String> {
    let (changes, details) = match &receipt.record {
        Record::Review(review) => match &review.detail {
            ReviewDetail::Approved(approval) => (
                approval.changes.describe_changes(),
                vec![
                    approval.priority.map(|level| format!("priority {level}")),
                    approval.duplicate_of.map(|original| format!("duplicate of #{original}")),
                    approval.ask.then(|| "requests information".into()),
                    approval.close.map(|reason| format!("will close as {reason}")),
                    approval.message.clone(),
                ],
            ),
            ReviewDetail::Snoozed { until } => return vec![format!("until {until}")],
            ReviewDetail::Undone(undo) => {
                (Vec::new(), vec![Some(format!("reverts receipt {}", undo.review)), undo.message.clone()])
            }
            ReviewDetail::Rejected | ReviewDetail::Dismissed | ReviewDetail::Unknown => return Vec::new(),
        },
        Record::Action(action) => (action.changes.describe_changes(), vec![action.url.clone(), action.message.clone()]),
        Record::Note(note) => (Vec::new(), vec![Some(note.message.clone())]),
        _ => return Vec::new(),
    };
    let changes = (!changes.is_empty()).then(|| changes.join(", "));
    changes.into_iter().chain(details.into_iter().flatten()).collect()
}
