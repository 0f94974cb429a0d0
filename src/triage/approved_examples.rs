//! The approvals in the ledger, as examples for the built-in model.

use crate::{
    ledger::{Index, RepoKey},
    model::builtin::ReviewedIssue,
};

/// Lists the effective approval of each issue of `repo`, in order of issue number.
pub fn list_reviewed(index: &Index, repo: Option<RepoKey>) -> Vec<ReviewedIssue> {
    let mut reviewed = Vec::new();
    for history in repo.into_iter().flat_map(|repo| index.iter_repo_histories(repo)) {
        let Some(approval) = history.compute_state().find_effective_approval().copied() else { continue };
        let review = index.get_facets(approval.seq);
        let decision = index.get_facets(approval.decision);
        let adds_label = !review.requests_information
            && review.changes.labels.iter().any(|label| !decision.changes.labels.contains(label));
        reviewed.push(ReviewedIssue {
            number: history.number(),
            category: review.category.clone(),
            unsent_labels: if review.send { Vec::new() } else { review.changes.labels.clone() },
            priority: review.priority,
            is_correction: review.category != decision.verdict || review.priority.is_some() || adds_label,
        });
    }
    reviewed
}
