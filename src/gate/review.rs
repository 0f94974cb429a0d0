//! Validates reviews, and stores a batch of them in one commit.

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};

use super::{PreparedReview, ReviewError, ReviewRequest, Reviewer, context::ReviewContext, lookups::ForgeLookups};
use crate::{
    app::App,
    domain::{Hash, Seq, secrets::mask_secrets},
    ledger::{LockKind, PendingReceipt, Receipt, ReceiptText, Review},
};

const MAX_REASON_CHARS: usize = 1000;

/// Stores the valid `requests`. Returns, for each request, the stored review or its error.
pub fn store_reviews(app: &App, requests: &[ReviewRequest], reviewer: &Reviewer) -> Result<Vec<Result<Receipt>>> {
    app.ledger.prepare_for_writes()?;
    let lookups = ForgeLookups::new(app, requests, reviewer)?;
    let _lock = app.ledger.directory.lock(LockKind::Review)?;
    let planned_at = app.ledger.read_index()?.last_seq();
    let mut pending_receipts = Vec::new();
    let mut results: Vec<Result<Seq>> = Vec::new();
    for (request, prepared) in requests.iter().zip(validate_requests(app, requests, reviewer, lookups)?) {
        let PreparedReview { subject, review, comment, .. } = match prepared {
            Ok(prepared) => prepared,
            Err(error) => {
                results.push(Err(error));
                continue;
            }
        };
        let reason =
            request.reason.as_deref().map(|reason| mask_secrets(reason.trim())).filter(|reason| !reason.is_empty());
        let text = ReceiptText::serialize_review_text(comment.as_deref(), reason.as_deref());
        let review = Review { words_hash: Some(Hash::digest(&text)), ..review };
        pending_receipts.push(PendingReceipt { receipt: Receipt::new(app.now(), subject, review), texts: vec![text] });
        results.push(Ok(request.decision));
    }
    let stored = app.ledger.append(pending_receipts, planned_at)?;
    let get_decision_seq =
        |receipt: &Receipt| Review::try_from(receipt.record.clone()).map_or(Seq::NONE, |review| review.decision);
    let mut stored: HashMap<Seq, Receipt> =
        stored.into_iter().map(|receipt| (get_decision_seq(&receipt), receipt)).collect();
    let mut take_receipt = |decision| {
        stored.remove(&decision).context(ReviewError::new("another instance has just reviewed this decision"))
    };
    Ok(results.into_iter().map(|result| result.and_then(&mut take_receipt)).collect())
}

/// Returns what [`store_reviews`] would store, without storing or sending anything.
pub fn preview_reviews(
    app: &App,
    requests: &[ReviewRequest],
    reviewer: &Reviewer,
) -> Result<Vec<Result<PreparedReview>>> {
    validate_requests(app, requests, reviewer, ForgeLookups::new(app, requests, reviewer)?)
}

fn validate_requests(
    app: &App,
    requests: &[ReviewRequest],
    reviewer: &Reviewer,
    mut lookups: ForgeLookups,
) -> Result<Vec<Result<PreparedReview>>> {
    let index = app.ledger.read_index()?;
    let catalog = app.build_catalog(&index);
    let mut seen_decisions = HashSet::default();
    let validate_one = |request: &ReviewRequest| {
        let seq = request.decision;
        index.read_line(seq).map_err(|error| ReviewError::new(error.to_string()))?;
        let message = format!("receipt {seq} is not a decision that can be reviewed; `pending` lists those");
        ensure!(index.get_facets(seq).is_own_decision(), ReviewError::new(message));
        ensure!(seen_decisions.insert(seq), ReviewError::new(format!("decision {seq} is listed twice")));
        let is_within_limit = request.reason.as_ref().is_none_or(|reason| reason.chars().count() <= MAX_REASON_CHARS);
        ensure!(is_within_limit, ReviewError::new("a reason may have at most 1,000 characters"));
        ReviewContext::new(app, &catalog, seq, reviewer)?.validate_request(&request.action, &mut lookups)
    };
    Ok(requests.iter().map(validate_one).collect())
}
