//! Detects what happened to a decided issue. Each change is recorded once, because the ledger then reflects it.

use crate::{
    cache::RemovalReason,
    domain::{Changes, Issue, LabelConventions, Seq},
    ledger::{IssueState, Outcome, OutcomeEvent},
    triage::IssueView,
};

/// Returns the outcome for a deleted or moved issue, unless it is undecided or already recorded as removed.
pub fn detect_removal_outcome(state: &IssueState, reason: RemovalReason) -> Option<Outcome> {
    let event = if reason == RemovalReason::Moved { OutcomeEvent::Moved } else { OutcomeEvent::Deleted };
    if state.is_removed {
        return None;
    }
    Some(Outcome { decision: state.current_decision?, event, category: None })
}

/// Returns the unrecorded changes to an issue. `decided` is the decision on its current text.
pub fn detect_outcomes(view: &IssueView, decided: Option<Seq>) -> Vec<Outcome> {
    let state = &view.state;
    let Some(current) = state.current_decision else { return Vec::new() };
    let decision = decided.unwrap_or(current);
    let category = find_assigned_category(
        view.conventions,
        &view.issue,
        &[state.list_applied_labels(), view.list_automatic_labels()].concat(),
        &view.index().get_facets(decision).verdict,
    );
    let approved =
        state.find_effective_approval().map(|approval| view.index().get_facets(approval.seq).category.as_str());
    let is_changed = match category {
        Some(_) => category != state.get_forge_category() && category != approved,
        // A corrected approval also removes the maintainer's label, which is not a change on the forge.
        None => {
            state.get_forge_category().is_some()
                && approved.is_none()
                && view
                    .issue
                    .iter_labels_and_type()
                    .all(|label| view.conventions.find_primary_category(label).is_none())
        }
    };

    let mut events = Vec::new();
    if state.is_open != view.issue.open {
        events.push(if view.issue.open { OutcomeEvent::Reopened } else { OutcomeEvent::Closed });
    }
    if decision != current {
        events.push(OutcomeEvent::Reverted);
    }
    if is_changed && (events.is_empty() || category.is_none()) {
        events.push(OutcomeEvent::Categorised);
    }
    // Closing an issue without changing its category confirms that category, unless a template added it.
    let is_confirmation =
        events == [OutcomeEvent::Closed] && !state.is_judged(decision) && view.has_category_label_from_maintainer();
    let category = if is_changed || is_confirmation { category.map(String::from) } else { None };
    events.into_iter().map(|event| Outcome { decision, event, category: category.clone() }).collect()
}

/// Returns the category that the issue's labels and type indicate, ignoring the `applied_labels` that the gate wrote.
pub fn find_assigned_category<'a>(
    conventions: &'a LabelConventions,
    issue: &Issue,
    applied_labels: &[String],
    verdict: &str,
) -> Option<&'a str> {
    if applied_labels.is_empty() {
        return conventions.find_reference_category(issue, verdict);
    }
    let removed_type = issue.issue_type.clone().filter(|name| applied_labels.contains(name));
    let mut without_applied = issue.clone();
    without_applied.apply_changes(&Changes {
        removed_labels: applied_labels.into(),
        removed_type,
        ..Changes::default()
    });
    conventions.find_reference_category(&without_applied, verdict)
}
