//! Compares a decision with the previous decision on the same issue.

use anyhow::Result;
use foldhash::HashSet;
use serde::Serialize;

use crate::{
    domain::{Seq, text::to_single_line},
    ledger::{Decision, LedgerDirectory, ReceiptKind},
    queue::{ClientRole, IssueCatalog},
};

const MAX_DIFF_LINES: usize = 10;
const MAX_LINE_CHARS: usize = 200;

/// The differences between a decision and the earlier decision `since`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DecisionDiff {
    pub since: Seq,
    /// Such as `category bug -> feature`.
    pub changes: Vec<String>,
    /// Lines of the prompt. `removed` and `added` are empty if the client may not see either prompt.
    pub removed: Vec<String>,
    pub added: Vec<String>,
}

/// Compares decision `seq` with the previous one on its issue. Returns `None` if `seq` is not a decision, or is the
/// first.
pub fn diff_decisions(
    catalog: &IssueCatalog,
    directory: &LedgerDirectory,
    seq: Seq,
    role: ClientRole,
) -> Result<Option<DecisionDiff>> {
    let index = catalog.index;
    let is_decision = |seq: &Seq| index.get_facets(*seq).kind == ReceiptKind::Decision;
    if !is_decision(&seq) {
        return Ok(None);
    }
    let earlier = index.find_receipt_history(seq).iter_seqs().rev().skip_while(|other| *other >= seq).find(is_decision);
    let Some(since) = earlier else { return Ok(None) };
    let old: Decision = index.read_record(since)?;
    let new: Decision = index.read_record(seq)?;
    let mut changes = vec![if old.prompt_hash == new.prompt_hash { "same prompt" } else { "new prompt" }.to_string()];
    let differing =
        list_compared_fields(&old).into_iter().zip(list_compared_fields(&new)).filter(|(old, new)| old != new);
    changes.extend(differing.map(|((name, old), (_, new))| format!("{name} {old} -> {new}")));

    let read_prompt = |seq| {
        let receipt = index.read_receipt(seq)?;
        let hash = if catalog.may_show_texts(seq, role) { receipt.prompt_hash() } else { None };
        let text = hash.map(|hash| directory.read_text(hash)).transpose()?.flatten();
        anyhow::Ok(text.map(String::from_utf8_lossy_owned))
    };
    let (before, after) = read_prompt(since)?.zip(read_prompt(seq)?).unwrap_or_default();
    Ok(Some(DecisionDiff {
        since,
        changes,
        removed: subtract_lines(&before, &after),
        added: subtract_lines(&after, &before),
    }))
}

fn list_compared_fields(decision: &Decision) -> [(&'static str, String); 4] {
    let replace_empty = |text: String| if text.is_empty() { "none".into() } else { text };
    [
        ("category", decision.verdict.clone()),
        ("priority", replace_empty(decision.priority.map(|level| level.to_string()).unwrap_or_default())),
        ("labels", replace_empty(decision.labels.join(", "))),
        ("model", decision.model.clone()),
    ]
}

/// Returns the first `MAX_DIFF_LINES` lines of `text` that are not in `other`.
fn subtract_lines(text: &str, other: &str) -> Vec<String> {
    let other: HashSet<&str> = other.lines().collect();
    text.lines()
        .filter(|line| !other.contains(line))
        .take(MAX_DIFF_LINES)
        .map(|line| to_single_line(line, MAX_LINE_CHARS))
        .collect()
}
