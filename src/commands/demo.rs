//! Seeds the demo's ledger, so that every lane contains an issue.

use anyhow::{Context, Result};

use crate::{
    app::App,
    domain::{DAY, IssueNumber, Seq},
    gate::{self, ReviewAction, ReviewRequest, Reviewer},
    ledger::{Action, ActionEvent, Receipt, ReviewInterface},
    model::Model,
    scan::{self, ScanOptions},
    source::Source,
};

/// The sample issue that starts in the `snoozed` lane.
const SNOOZED_ISSUE: IssueNumber = IssueNumber(44);
/// The sample issue that starts in the `failed` lane.
const FAILED_ISSUE: IssueNumber = IssueNumber(47);

/// Scans `sources` with the built-in model, then records one snooze and one failed write.
pub fn seed_demo_ledger(app: &App, sources: &[Source]) -> Result<()> {
    scan::scan_sources(app, &[Model::Builtin], sources, &ScanOptions::default(), &|_, _| ())?;
    store_review(app, SNOOZED_ISSUE, ReviewAction::Snooze { until: app.now() + 7 * DAY })?;
    let (decision, approval) = store_review(app, FAILED_ISSUE, ReviewAction::Approve(Box::default()))?;
    let message = Some("simulated failure, to demonstrate this lane".into());
    let failure = Action { decision, review: approval.seq, event: ActionEvent::Failed, message, ..Action::default() };
    app.ledger.append(vec![Receipt::new(app.now(), approval.subject, failure).into()], Seq::MAX)?;
    Ok(())
}

/// Stores a review of issue `number`. Returns the seq of the reviewed decision, and the review's receipt.
fn store_review(app: &App, number: IssueNumber, action: ReviewAction) -> Result<(Seq, Receipt)> {
    let current_decision = app
        .ledger
        .read_index()?
        .iter_histories()
        .find(|history| history.number() == number)
        .and_then(|history| history.compute_state().current_decision);
    let decision = current_decision.with_context(|| format!("the sample has no open issue #{number}"))?;
    let reviewer = Reviewer { name: "demo".into(), via: ReviewInterface::Api };
    let request = ReviewRequest { decision, action, reason: None };
    let receipt = gate::store_reviews(app, &[request], &reviewer)?.remove(0)?;
    Ok((decision, receipt))
}
