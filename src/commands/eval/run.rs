//! The results of one model in an evaluation.

use super::snapshot::SnapshotEntry;
use crate::{
    domain::{DUPLICATE, LabelConventions, Priority, Verdict},
    model::{Suspension, builtin::Example},
    report::{DetectionReport, is_urgent_by_labels},
};

/// One model's verdicts and usage in an evaluation.
#[derive(Default)]
pub struct EvaluationRun {
    pub model: String,
    /// Sorted by issue number.
    pub entries: Vec<SnapshotEntry>,
    pub detections: DetectionReport,
    pub tokens: u64,
    pub cost: Option<f64>,
    /// The number of issues for which requests were sent but no verdict was returned.
    pub failed_count: usize,
    /// Set if the run stopped early because the model became unavailable.
    pub suspension: Option<Suspension>,
}

impl EvaluationRun {
    /// Scores `verdict` against the labels of `example`, and appends an entry.
    pub(super) fn add_verdict(
        &mut self,
        conventions: &LabelConventions,
        example: &Example,
        verdict: Verdict,
        tool_calls: Vec<serde_json::Value>,
    ) {
        let issue = &example.entry.issue;
        let actual_labels: Vec<String> = example.labels.iter().map(|label| label.to_string()).collect();
        self.detections.add_labels(conventions, &verdict.labels, &actual_labels);
        if let Some(is_urgent) = is_urgent_by_labels(conventions, &actual_labels) {
            self.detections.urgency.add_sample(verdict.priority.is_some_and(Priority::is_urgent), is_urgent);
        }
        self.detections.duplicates.add_sample(verdict.category == DUPLICATE, conventions.is_marked_duplicate(issue));
        let duplicate_category =
            conventions.find_reference_category(issue, &verdict.category).filter(|name| *name == DUPLICATE);
        let actual = duplicate_category
            .or(example.category.map(|category| conventions.config.get_category_name(category)))
            .unwrap_or_default();
        self.entries.push(SnapshotEntry::new(&self.model, issue.number, actual, verdict, tool_calls));
    }
}
