//! Which actions the page offers on a card.

use serde::Serialize;

use super::Card;
use crate::triage::Lane;

/// A button on a card.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum CardAction {
    Retry,
    Approve,
    /// Approve, and post the draft.
    Reply,
    Ask,
    Close,
    Edit,
    Dismiss,
    Snooze,
    Undo,
    Reject,
}

/// The actions that apply to `card`. The gate checks each review again when it is submitted.
pub fn list_allowed_actions(card: &Card) -> Vec<CardAction> {
    // If a new decision has followed the failed review, there is nothing to retry.
    let is_failed = card.lane == Lane::Failed && card.review.is_some();
    let is_overdue = card.lane == Lane::Overdue;
    let is_settled = card.lane == Lane::Settled;
    // The decision has no review, or only one that does not settle it, such as an expired snooze.
    let awaits_judgement = card.review.is_none() || !matches!(card.lane, Lane::Overdue | Lane::Waiting | Lane::Settled);
    let may_approve = awaits_judgement && !is_failed && !is_overdue;
    let has_draft = card.reply.as_ref().is_some_and(|reply| !reply.is_empty());
    let has_close_reason = card.closes_as.is_some();
    let rules = [
        (CardAction::Retry, is_failed),
        (CardAction::Approve, may_approve),
        (CardAction::Reply, may_approve && has_draft),
        (CardAction::Ask, awaits_judgement && !has_close_reason && !is_failed),
        (CardAction::Close, (awaits_judgement || is_overdue) && has_close_reason && !is_failed),
        (CardAction::Edit, awaits_judgement || !is_settled),
        (CardAction::Dismiss, !is_settled),
        (CardAction::Snooze, !is_settled),
        (CardAction::Undo, card.review.is_some()),
        (CardAction::Reject, awaits_judgement),
    ];
    rules.into_iter().filter(|(_, is_allowed)| *is_allowed).map(|(action, _)| action).collect()
}
