//! Computes what an approval would write. The card, `--dry-run` and the gate all call [`plan_writes`], which has no
//! side effects.

use serde::Serialize;

use crate::domain::{
    Changes, CloseReason, DUPLICATE, Issue, IssueNumber, LabelConventions, Priority, labels, text::suggest_name,
};

/// A reviewer's corrections. A field that is `None` keeps the proposed value.
#[derive(Clone, Default)]
pub struct ReviewOverrides {
    pub category: Option<String>,
    pub labels: Option<Vec<String>>,
    pub priority: Option<Priority>,
    pub duplicate_of: Option<IssueNumber>,
    pub ask: bool,
    pub close: Option<CloseReason>,
}

impl ReviewOverrides {
    /// Whether the reviewer changed the category, the labels, the priority or the original.
    pub fn is_correction(&self) -> bool {
        self.category.is_some() || self.labels.is_some() || self.priority.is_some() || self.duplicate_of.is_some()
    }
}

/// Why a reviewer's corrections cannot be planned.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(String);

impl PlanError {
    fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// Why a label is not added.
#[derive(Clone, Copy)]
pub enum OmissionReason {
    Deleted,
    Removed,
    Contradicted,
}

impl OmissionReason {
    /// Formats the remark that explains why `label` is omitted.
    pub fn format_remark(self, label: &str) -> String {
        let reason = match self {
            Self::Deleted => "the label was deleted",
            Self::Removed => "a maintainer removed or rejected it",
            Self::Contradicted => "the issue has a conflicting label or type",
        };
        format!("Omitted, because {reason}: {label}")
    }
}

/// A decision, and the current state of its issue.
pub struct PlanInput<'a> {
    pub conventions: &'a LabelConventions,
    /// Whether `conventions` has all of the repository's labels. A file shows only those in use.
    pub knows_all_labels: bool,
    pub issue: &'a Issue,
    /// The verdict, or an earlier review's correction of it.
    pub category: &'a str,
    pub proposed_labels: &'a [String],
    pub duplicate_of: Option<IssueNumber>,
    /// Labels that a maintainer has rejected or removed.
    pub rejected_labels: Vec<String>,
    pub is_answered: bool,
}

/// The writes of an approval, apart from its comment.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WritePlan {
    pub category: String,
    pub priority: Option<Priority>,
    pub duplicate_of: Option<IssueNumber>,
    #[serde(flatten)]
    pub changes: Changes,
    pub close: Option<CloseReason>,
    pub ask: bool,
    /// What was omitted, and why.
    pub remarks: Vec<String>,
}

impl WritePlan {
    /// Describes each write briefly, such as `+bug` or `close as not planned`.
    pub fn describe_writes(&self) -> Vec<String> {
        let close = self.close.map(|reason| match (reason, self.duplicate_of) {
            (CloseReason::Duplicate, Some(original)) => format!("close as a duplicate of #{original}"),
            _ => format!("close as {reason}"),
        });
        self.changes.describe_changes().into_iter().chain(close).collect()
    }
}

/// Plans the writes for `input` with `overrides`. Fails for an unknown category or label, or for contradictory
/// overrides.
pub fn plan_writes(input: &PlanInput, overrides: &ReviewOverrides) -> Result<WritePlan, PlanError> {
    let (category, duplicate_of) = resolve_category(input, overrides)?;
    let plan = WritePlan {
        category,
        duplicate_of,
        priority: overrides.priority,
        close: overrides.close,
        ask: overrides.ask,
        ..WritePlan::default()
    };
    let mut planner = WritePlanner { input, plan };
    let is_corrected = overrides.category.is_some() || overrides.duplicate_of.is_some();
    if is_corrected {
        planner.correct_category(overrides.labels.is_none());
    }
    if let Some(priority) = overrides.priority {
        planner.correct_priority(priority);
    }
    match &overrides.labels {
        Some(chosen) => planner.add_chosen_labels(chosen)?,
        None => planner.add_proposed_labels(),
    }
    if !is_corrected {
        planner.propose_type();
    }
    planner.update_waiting_label(overrides)?;
    Ok(planner.plan)
}

fn resolve_category(
    input: &PlanInput,
    overrides: &ReviewOverrides,
) -> Result<(String, Option<IssueNumber>), PlanError> {
    let config = &input.conventions.config;
    let category = match &overrides.category {
        Some(name) if name == input.category => name,
        Some(name) => config.get_category_name(config.match_category(name).ok_or_else(|| {
            let known: Vec<&str> = config.categories.iter().map(|category| category.name.as_str()).collect();
            let suggestion = suggest_name(name, known.iter().copied());
            PlanError::new(format!("{name:?} is not a category{suggestion}: choose from {}", known.join(", ")))
        })?),
        None if overrides.duplicate_of.is_some() => DUPLICATE,
        None => input.category,
    };
    let original =
        if category == DUPLICATE { overrides.duplicate_of.or(input.duplicate_of) } else { overrides.duplicate_of };
    if original == Some(input.issue.number) {
        return Err(PlanError::new("an issue cannot be a duplicate of itself"));
    }
    if original.is_none() && overrides.close == Some(CloseReason::Duplicate) {
        return Err(PlanError::new("closing as a duplicate requires the number of the original issue"));
    }
    Ok((category.into(), original))
}

struct WritePlanner<'a> {
    input: &'a PlanInput<'a>,
    plan: WritePlan,
}

impl WritePlanner<'_> {
    fn find_category_index(&self) -> Option<usize> {
        self.input.conventions.config.find_category_index(&self.plan.category)
    }

    /// The labels and the type that the issue would have after the plan so far.
    fn iter_resulting_labels(&self) -> impl Iterator<Item = &String> + Clone {
        let issue = self.input.issue;
        let changes = &self.plan.changes;
        let remaining = issue.labels.iter().filter(|label| !changes.removed_labels.contains(label));
        remaining.chain(&changes.labels).chain(if changes.changes_type() {
            &changes.issue_type
        } else {
            &issue.issue_type
        })
    }

    /// Adds `label`, and removes the other labels of its exclusive group, as the forge would.
    fn add_label(&mut self, label: &str) {
        let PlanInput { issue, conventions, .. } = self.input;
        let changes = &mut self.plan.changes;
        changes.removed_labels.retain(|removed| !labels::is_same_label(removed, label));
        if !issue.has_label(label) && labels::find_label(label, &changes.labels).is_none() {
            changes.labels.retain(|added| !conventions.displaces(label, added));
            changes.labels.push(label.into());
            self.remove_matching(|other| conventions.displaces(label, other));
        }
    }

    /// Removes the issue's labels that satisfy `predicate`. Returns whether there were any.
    fn remove_matching(&mut self, predicate: impl Fn(&str) -> bool) -> bool {
        let removed = &mut self.plan.changes.removed_labels;
        let matching: Vec<&String> = self.input.issue.labels.iter().filter(|label| predicate(label)).collect();
        for label in &matching {
            if !removed.contains(label) {
                removed.push(label.to_string());
            }
        }
        !matching.is_empty()
    }

    /// Replaces the labels and type of other categories. A duplicate keeps its other category.
    fn correct_category(&mut self, may_add_label: bool) {
        let PlanInput { issue, conventions, .. } = self.input;
        let Some(category) = self.find_category_index() else { return };
        let is_other =
            |name: &str| conventions.classify_label(name).category.is_some_and(|indicated| indicated != category);
        let expected_type = if issue.pull_request { None } else { conventions.get_category_type(category) };
        let mut has_replaced = false;
        if !conventions.is_duplicate(category) {
            has_replaced = self.remove_matching(is_other);
            self.correct_type(category, expected_type);
        }
        if issue.labels.iter().any(|label| conventions.classify_label(label).category == Some(category)) {
            return;
        }
        match conventions.get_category_label(category) {
            Some(label) if may_add_label || has_replaced => self.add_label(label),
            None if expected_type.is_none() => {
                self.plan.remarks.push(format!("The repository has no label or type for {}", self.plan.category))
            }
            _ => {}
        }
    }

    fn correct_type(&mut self, category: usize, expected_type: Option<&String>) {
        let PlanInput { issue, conventions, .. } = self.input;
        let indicated = issue.issue_type.as_ref().and_then(|name| conventions.classify_label(name).category);
        if indicated != Some(category) && (expected_type.is_some() || indicated.is_some()) {
            self.plan.changes.issue_type = expected_type.cloned();
            self.plan.changes.removed_type = issue.issue_type.clone();
        }
    }

    fn correct_priority(&mut self, priority: Priority) {
        let conventions = self.input.conventions;
        self.remove_matching(|other| conventions.is_on_priority_scale(other));
        match conventions.find_priority_label(priority) {
            Some(label) => self.add_label(label),
            None => {
                self.plan.remarks.push(format!("The repository has no label for priority {priority}, so none is added"))
            }
        }
    }

    /// The repository's spelling of a label; `None` if it has no such label.
    fn resolve_label_name<'a>(&'a self, name: &'a str) -> Option<String> {
        let known = self.input.conventions.find_label(name).map(|label| label.name.clone());
        known.or((!self.input.knows_all_labels).then(|| name.trim().into()))
    }

    fn add_chosen_labels(&mut self, chosen: &[String]) -> Result<(), PlanError> {
        for name in chosen.iter().filter(|name| !name.trim().is_empty()) {
            let Some(label) = self.resolve_label_name(name) else {
                let suggestion =
                    suggest_name(name, self.input.conventions.labels.iter().map(|label| label.name.as_str()));
                return Err(PlanError::new(format!(
                    "{name:?} is not one of the repository's labels{suggestion}: create it there first"
                )));
            };
            self.add_label(&label);
        }
        Ok(())
    }

    fn add_proposed_labels(&mut self) {
        let PlanInput { conventions, proposed_labels, rejected_labels, issue, .. } = self.input;
        let category = self.find_category_index();
        let duplicate =
            category.filter(|category| conventions.is_duplicate(*category) && !conventions.is_marked_duplicate(issue));
        if let Some(label) = duplicate.and_then(|category| conventions.get_category_label(category)) {
            self.add_label(label);
        }
        for name in proposed_labels.iter().filter(|name| !issue.has_label(name)) {
            let role = conventions.classify_label(name);
            let is_superseded = role.category.is_some_and(|indicated| Some(indicated) != category)
                || (role.priority.is_some() && self.plan.priority.is_some());
            let omission = match self.resolve_label_name(name) {
                _ if is_superseded || !role.may_suggest => continue,
                None => OmissionReason::Deleted,
                Some(_) if labels::find_label(name, rejected_labels).is_some() => OmissionReason::Removed,
                Some(label) if conventions.contradicts(&label, self.iter_resulting_labels()) => {
                    OmissionReason::Contradicted
                }
                Some(label) => {
                    self.add_label(&label);
                    continue;
                }
            };
            self.plan.remarks.push(omission.format_remark(name));
        }
    }

    fn propose_type(&mut self) {
        let PlanInput { conventions, issue, rejected_labels, .. } = self.input;
        if issue.issue_type.is_some() || issue.pull_request {
            return;
        }
        let expected_type = self.find_category_index().and_then(|category| conventions.get_category_type(category));
        let is_allowed = |name: &&String| {
            !conventions.contradicts(name, self.iter_resulting_labels()) && !rejected_labels.contains(name)
        };
        self.plan.changes.issue_type = expected_type.filter(is_allowed).cloned();
    }

    fn update_waiting_label(&mut self, overrides: &ReviewOverrides) -> Result<(), PlanError> {
        let PlanInput { conventions, is_answered, .. } = self.input;
        let is_waiting = |label: &str| conventions.classify_label(label).is_waiting;
        if overrides.ask && overrides.close.is_some() {
            return Err(PlanError::new("an approval cannot both request information and close the issue"));
        }
        if !overrides.ask && *is_answered {
            self.remove_matching(is_waiting);
        }
        if overrides.ask
            && !self.iter_resulting_labels().any(|label| is_waiting(label))
            && let Some(label) = conventions.waiting_label()
        {
            self.add_label(label);
        }
        Ok(())
    }
}
