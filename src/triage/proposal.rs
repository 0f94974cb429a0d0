//! What an approval without overrides would change.

use super::{IssueView, PlanInput, ReviewOverrides, plan_writes};
use crate::domain::{Changes, DUPLICATE, IssueNumber, Seq};

impl<'a> PlanInput<'a> {
    /// Builds the input for `decision`. An effective approval's corrected category replaces the model's.
    pub fn from_view(view: &'a IssueView, decision: Seq, duplicate_of: Option<IssueNumber>) -> Self {
        let index = view.index();
        let facets = index.get_facets(decision);
        let corrected = view.state.find_effective_approval().and_then(|approval| {
            let approved = &index.get_facets(approval.seq).category;
            (!approved.is_empty() && *approved != index.get_facets(approval.decision).verdict).then_some(approved)
        });
        Self {
            conventions: view.conventions,
            knows_all_labels: view.cache.is_some_and(|cache| !cache.repository.origin.is_file()),
            issue: &view.issue,
            category: corrected.unwrap_or(&facets.verdict),
            proposed_labels: &facets.changes.labels,
            duplicate_of,
            rejected_labels: view.list_rejected_labels(view.events()),
            is_answered: view
                .find_information_request()
                .ok()
                .flatten()
                .is_some_and(|request| view.is_answered(&request).unwrap_or_default()),
        }
    }
}

/// Returns the changes of an approval without overrides.
pub fn plan_default_changes(view: &IssueView, decision: Seq) -> Changes {
    let input = PlanInput::from_view(view, decision, None);
    plan_writes(&input, &ReviewOverrides::default()).map(|plan| plan.changes).unwrap_or_default()
}

/// Whether the decision proposes a label, a type or an original that the issue does not have.
pub fn has_suggestion(view: &IssueView, decision: Seq) -> bool {
    let facets = view.index().get_facets(decision);
    let proposes_original = facets.verdict == DUPLICATE && !view.conventions.is_marked_duplicate(&view.issue);
    let may_change = !facets.changes.labels.is_empty() || view.issue.issue_type.is_none();
    proposes_original || (may_change && !plan_default_changes(view, decision).is_empty())
}
