//! Applies the ledger's redactions to the cache.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::{
    app::App,
    cache::Redaction,
    domain::{IssueNumber, Seq},
    ledger::{Index, Record, RecordedRepo},
};

/// Reads the redactions of `repo` from the ledger, by issue.
pub fn collect_redactions(index: &Index, repo: &RecordedRepo) -> Result<BTreeMap<IssueNumber, Redaction>> {
    let mut redactions = BTreeMap::new();
    for note in index.iter_redactions().filter(|note| index.get_repo(*note).key == repo.key) {
        let mut redaction = Redaction { time: index.get_entry(note).ts(), ..Redaction::default() };
        for seq in index.find_receipt_history(note).iter_seqs().filter(|seq| *seq <= note) {
            let receipt = index.read_receipt(seq)?;
            match receipt.record {
                Record::Decision(decision) => {
                    redaction.decided_versions.extend(receipt.subject.title.zip(decision.issue_version.text_hash))
                }
                Record::Note(note) => {
                    if let Some(detail) = note.as_redaction() {
                        redaction.body_hashes.extend(detail.body_hash.clone());
                        redaction.time = redaction.time.max(detail.until.unwrap_or_default());
                    }
                }
                _ => {}
            }
        }
        redactions.insert(index.get_entry(note).issue, redaction);
    }
    Ok(redactions)
}

/// Applies the redactions that are newer than the marker file to the cache. Call it under the scan lock.
pub fn purge_cache(app: &App) -> Result<()> {
    app.cache.delete_other_layouts()?;
    let index = app.ledger.read_index()?;
    let applied = app.cache.read_applied_redaction();
    let Some(last) = index.iter_redactions().next_back().filter(|last| *last != applied) else { return Ok(()) };
    // An earlier last redaction means that the ledger was replaced.
    let applied = if last < applied { Seq::NONE } else { applied };
    let is_affected = |repo: &&RecordedRepo| {
        index.iter_redactions().any(|note| note > applied && index.get_repo(note).key == repo.key)
    };
    for repo in index.repositories().iter().filter(is_affected) {
        for mut cache in app.cache.load_repositories(&repo.names, repo.origin)? {
            cache.set_redactions(collect_redactions(&index, repo)?);
            cache.purge_redacted_text()?;
            cache.save()?;
        }
    }
    app.ledger.directory.check_write(app.cache.write_applied_redaction(last))
}
