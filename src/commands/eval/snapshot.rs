//! Snapshots: the verdicts on a fixed set of issues, as JSON Lines, for comparison with a later run.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::score::Prediction;
use crate::{
    domain::{IssueNumber, Priority, Verdict},
    system::files,
};

/// One model's verdict on one issue.
#[derive(Clone, Serialize, Deserialize)]
pub struct SnapshotEntry {
    pub model: String,
    pub id: IssueNumber,
    actual: String,
    predicted: String,
    confidence: Option<f64>,
    priority: Option<Priority>,
    labels: Vec<String>,
    tool_calls: Vec<Value>,
}

/// One field of a verdict that differs from the baseline.
#[derive(Serialize)]
pub struct SnapshotChange {
    pub model: String,
    pub id: IssueNumber,
    /// `category`, `priority`, `labels` or `tool_calls`.
    pub field: &'static str,
    pub before: Value,
    pub after: Value,
}

impl SnapshotEntry {
    /// Creates the entry for issue `id`, whose reference category is `actual`.
    pub(super) fn new(model: &str, id: IssueNumber, actual: &str, verdict: Verdict, tool_calls: Vec<Value>) -> Self {
        let Verdict { category, confidence, priority, labels, .. } = verdict;
        Self {
            model: model.into(),
            id,
            actual: actual.into(),
            predicted: category,
            confidence,
            priority,
            labels,
            tool_calls,
        }
    }

    /// Returns the fields that scoring needs.
    pub fn to_prediction(&self) -> Prediction {
        Prediction { predicted: self.predicted.clone(), actual: self.actual.clone(), confidence: self.confidence }
    }

    fn list_compared_fields(&self) -> [(&'static str, Value); 4] {
        let tool_names: Vec<&Value> = self.tool_calls.iter().map(|call| &call["name"]).collect();
        [
            ("category", json!(self.predicted)),
            ("priority", json!(self.priority)),
            ("labels", json!(self.labels)),
            ("tool_calls", json!(tool_names)),
        ]
    }
}

/// Writes `entries` to `path`, one per line, replacing the file.
pub fn write_snapshot<'a>(path: &Path, entries: impl Iterator<Item = &'a SnapshotEntry>) -> Result<()> {
    let lines: String = entries.map(|entry| format!("{}\n", json!(entry))).collect();
    files::write_atomically(path, lines.as_bytes())
}

/// Reads a file that [`write_snapshot`] wrote. Fails if it is invalid or empty.
pub fn read_snapshot(path: &Path) -> Result<Vec<SnapshotEntry>> {
    let entries = serde_json::Deserializer::from_reader(files::open_text_file(path, files::MAX_LARGE_FILE_BYTES)?)
        .into_iter()
        .collect::<Result<Vec<_>, _>>();
    let entries = entries
        .with_context(|| format!("{} is not a valid snapshot: create one with `eval --snapshot`", path.display()))?;
    ensure!(!entries.is_empty(), "{} is an empty snapshot: create one with `eval --snapshot`", path.display());
    Ok(entries)
}

/// Compares `entries`, which must be sorted by `id`, with those of `model` in `baseline`. If `baseline` lacks that
/// model, its first model is used. A missing entry counts as a changed category.
pub fn diff_snapshots(baseline: &[SnapshotEntry], model: &str, entries: &[SnapshotEntry]) -> Vec<SnapshotChange> {
    let baseline_model = baseline.iter().find(|old| old.model == model).or(baseline.first()).map(|old| &old.model);
    let mut changes = Vec::new();
    for old in baseline.iter().filter(|old| Some(&old.model) == baseline_model) {
        let new = entries
            .binary_search_by_key(&old.id, |new| new.id)
            .map(|index| entries[index].list_compared_fields().to_vec());
        let pairs = old.list_compared_fields().into_iter().zip(new.unwrap_or(vec![("category", Value::Null)]));
        let differing = pairs.filter(|(before, after)| before != after);
        changes.extend(differing.map(|((field, before), (_, after))| SnapshotChange {
            model: model.into(),
            id: old.id,
            field,
            before,
            after,
        }));
    }
    changes
}
