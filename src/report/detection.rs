//! Precision and recall for each label, for urgency and for duplicates.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::{
    domain::{DUPLICATE, LabelConventions, Priority, Seq, labels},
    ledger::{Decision, ReceiptKind},
    queue::IssueCatalog,
    triage::IssueView,
};

/// How often the model proposed a label, how often maintainers applied it (`given`), and how often both did
/// (`right`).
#[derive(Clone, Copy, Default, Serialize)]
#[serde(into = "DetectionScores")]
#[cfg_attr(test, derive(ts_rs::TS), ts(as = "DetectionScores"))]
pub struct DetectionCounts {
    pub proposed: u64,
    pub given: u64,
    pub right: u64,
}

impl DetectionCounts {
    /// Counts one issue.
    pub fn add_sample(&mut self, is_proposed: bool, is_given: bool) {
        self.proposed += u64::from(is_proposed);
        self.given += u64::from(is_given);
        self.right += u64::from(is_proposed && is_given);
    }

    /// Returns `right / proposed`, or `None` if nothing was proposed.
    pub fn compute_precision(self) -> Option<f64> {
        (self.proposed > 0).then(|| self.right as f64 / self.proposed as f64)
    }

    /// Returns `right / given`, or `None` if nothing was applied.
    pub fn compute_recall(self) -> Option<f64> {
        (self.given > 0).then(|| self.right as f64 / self.given as f64)
    }
}

/// The JSON form of a [`DetectionCounts`].
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct DetectionScores {
    proposed: u64,
    given: u64,
    right: u64,
    precision: Option<f64>,
    recall: Option<f64>,
}

impl From<DetectionCounts> for DetectionScores {
    fn from(detection: DetectionCounts) -> Self {
        let DetectionCounts { proposed, given, right } = detection;
        Self { proposed, given, right, precision: detection.compute_precision(), recall: detection.compute_recall() }
    }
}

/// The counts for each label, for urgency and for duplicates.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DetectionReport {
    pub by_label: BTreeMap<String, DetectionCounts>,
    pub urgency: DetectionCounts,
    pub duplicates: DetectionCounts,
}

impl DetectionReport {
    /// Counts one issue's `proposed` and `given` labels. A given label that no model may propose is ignored.
    pub fn add_labels(&mut self, conventions: &LabelConventions, proposed: &[String], given: &[String]) {
        for label in proposed {
            let detection = self.by_label.entry(label.clone()).or_default();
            detection.proposed += 1;
            if labels::find_label(label, given).is_some() {
                detection.given += 1;
                detection.right += 1;
            }
        }
        for label in given {
            if labels::find_label(label, proposed).is_none() && conventions.classify_label(label).may_suggest {
                self.by_label.entry(label.clone()).or_default().given += 1;
            }
        }
    }

    /// Counts the current decisions whose issues maintainers have since reviewed, relabelled or closed.
    pub(super) fn from_decisions(catalog: &IssueCatalog, is_selected: &[bool]) -> Result<Self> {
        let index = catalog.index;
        let mut detections = Self::default();
        for repo in index.repositories().iter() {
            let cache = catalog.get_repo_view(repo).cache.as_deref();
            for history in index.iter_repo_histories(repo.key) {
                let has_changed = |seq| {
                    cache
                        .and_then(|cache| cache.get_entry(history.number()))
                        .is_some_and(|entry| entry.issue.updated >= index.get_entry(seq).ts())
                };
                let is_decision = |seq| index.get_facets(seq).kind == ReceiptKind::Decision;
                if history.iter_seqs().all(is_decision) && !history.iter_seqs().any(has_changed) {
                    continue;
                }
                let view = catalog.build_view(repo, history);
                if let Some(decision) = view.state.current_decision.filter(|seq| is_selected[seq.as_usize()]) {
                    detections.add_decision(&view, decision)?;
                }
            }
        }
        Ok(detections)
    }

    fn add_decision(&mut self, view: &IssueView, seq: Seq) -> Result<()> {
        let index = view.index();
        let is_reviewed = view.state.is_judged(seq);
        if !is_reviewed && view.entry.is_none() {
            return Ok(());
        }
        let decision = index.get_facets(seq);
        let conventions = view.conventions;
        let approval = view.state.find_effective_approval();
        let review = approval.map(|approval| index.get_facets(approval.seq));
        let is_unsent = approval.is_some_and(|approval| approval.delivery.get_action().is_none());
        let mut current_labels = view.issue.labels.clone();
        if is_unsent && let Some(review) = review {
            current_labels.extend(review.changes.labels.iter().cloned());
        }
        let given = list_labels_added_since(view, seq, &current_labels)?;
        let was_triaged = is_reviewed || given.iter().any(|label| conventions.classify_label(label).may_suggest);
        if was_triaged {
            self.add_labels(conventions, &decision.changes.labels, &given);
            let by_review = review.and_then(|review| review.priority).map(Priority::is_urgent);
            if let Some(is_urgent) = by_review.or_else(|| is_urgent_by_labels(conventions, &current_labels)) {
                self.urgency.add_sample(decision.priority.is_some_and(Priority::is_urgent), is_urgent);
            }
        }
        if was_triaged || !view.issue.open {
            let is_duplicate = conventions.is_marked_duplicate(&view.issue)
                || review.is_some_and(|review| review.category == DUPLICATE);
            self.duplicates.add_sample(decision.verdict == DUPLICATE, is_duplicate);
        }
        Ok(())
    }
}

/// Returns the subset of `current_labels` that was added after `decision`.
fn list_labels_added_since(view: &IssueView, decision: Seq, current_labels: &[String]) -> Result<Vec<String>> {
    // If the issue is not cached, its only known labels are those that approvals added.
    if view.entry.is_none() {
        return Ok(current_labels.into());
    }
    let decision: Decision = view.index().read_record(decision)?;
    let is_new = |label: &&String| match decision.words_hash {
        Some(_) => labels::find_label(label, &decision.had_labels).is_none(),
        // A decision in an older format does not record which labels the issue already had.
        None => labels::find_label(label, &decision.labels).is_some(),
    };
    Ok(current_labels.iter().filter(is_new).cloned().collect())
}

/// Whether any of `label_names` marks an issue as urgent. Returns `None` if the repository has no such label.
pub fn is_urgent_by_labels(conventions: &LabelConventions, label_names: &[String]) -> Option<bool> {
    let is_urgent = |name: &String| {
        let meaning = conventions.classify_label(name);
        meaning.priority.map_or(meaning.is_urgent, Priority::is_urgent)
    };
    conventions.labels.iter().any(|label| is_urgent(&label.name)).then(|| label_names.iter().any(is_urgent))
}
