//! Permanently deletes an issue's stored texts and cached thread, without changing the hash chain.
//!
//! The `note` receipt is appended first and lists every text to delete, so any process that reads it later can
//! complete an interrupted redaction.

use anyhow::{Result, ensure};

use crate::{
    app::App,
    cache::Redaction,
    domain::{Hash, IssueNumber, Seq, Time, text::pluralize},
    ledger::{LockKind, Note, NoteDetail, PendingReceipt, Receipt, ReceiptSubject, RedactionDetail},
    report,
    scan::purge_cache,
};

/// Keeps a note below the size limit of a line.
const MAX_HASHES_PER_NOTE: usize = 10_000;

/// Redacts the issue that `reference` identifies. Returns the issue's formatted reference, and the number of newly
/// redacted texts. Fails if `reference` does not resolve to an issue.
pub fn redact_issue(app: &App, reference: &str) -> Result<(String, usize)> {
    // A concurrent scan would write the text back into the cache.
    let _scan_lock = app.ledger.directory.lock(LockKind::Scan)?;
    app.ledger.prepare_for_writes()?;
    let (subject, detail) = plan_redaction(app, reference)?;
    let issue = subject.format_reference();
    let removed_count = detail.as_ref().map_or(0, |detail| detail.removed.len());
    if let Some(detail) = detail {
        // All notes are in one batch, so they are committed together.
        app.ledger.append(build_notes(&subject, &detail, app.now()), Seq::MAX)?;
    }
    purge_cache(app)?;
    app.ledger.delete_redacted_texts()?;
    Ok((issue, removed_count))
}

/// Returns the subject and detail of the redaction note. The detail is `None` if an earlier note covers everything.
fn plan_redaction(app: &App, reference: &str) -> Result<(ReceiptSubject, Option<RedactionDetail>)> {
    let index = app.ledger.read_index()?;
    let receipt_seq = report::resolve_receipt_ref(&index, reference)?;
    ensure!(
        index.get_entry(receipt_seq).issue != IssueNumber::NONE,
        "cannot redact receipt {receipt_seq}: it does not refer to an issue"
    );
    let catalog = app.build_catalog(&index);
    let view = catalog.build_receipt_view(receipt_seq);
    let mut removed: Vec<Hash> = Vec::new();
    for seq in view.state.history.iter_seqs().filter(|seq| !view.state.is_redacted(*seq)) {
        removed.extend(index.read_receipt(seq)?.list_text_hashes());
    }
    removed.sort();
    removed.dedup();
    let thread = view.read_thread()?;
    let has_cached_text = thread
        .iter()
        .any(|thread| !thread.body.is_empty() || thread.comments.iter().any(|comment| !comment.is_redacted));
    let is_needed = view.state.redaction.is_none() || !removed.is_empty() || has_cached_text;
    // The local clock may be behind the forge's.
    let newest_comment_time = thread.iter().flat_map(|thread| &thread.comments).map(|comment| comment.updated).max();
    let until = newest_comment_time.filter(|time| *time > app.now());
    let is_body_cached = view.entry.is_some_and(|entry| !entry.is_redacted);
    let body_hash = if is_body_cached { thread.map(|thread| Redaction::hash_body(&thread.body)) } else { None };
    let detail = RedactionDetail { decision: view.state.current_decision, removed, body_hash, until };
    Ok((index.get_repo(receipt_seq).to_subject().with_issue(view.issue.number, None), is_needed.then_some(detail)))
}

/// Splits `detail` into as many notes as its hashes need, and at least one.
fn build_notes(subject: &ReceiptSubject, detail: &RedactionDetail, now: Time) -> Vec<PendingReceipt> {
    let mut chunks: Vec<&[Hash]> = detail.removed.chunks(MAX_HASHES_PER_NOTE).collect();
    if chunks.is_empty() {
        chunks.push(&[]);
    }
    let build_note = |hashes: &[Hash]| {
        let message = format!("Deleted {} of this issue", pluralize(hashes.len(), "stored text"));
        let detail = RedactionDetail { removed: hashes.into(), ..detail.clone() };
        Receipt::new(now, subject.clone(), Note::new(NoteDetail::Redaction(detail), message)).into()
    };
    chunks.into_iter().map(build_note).collect()
}
