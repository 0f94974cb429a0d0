//! Appends receipts. The replica is written first, then the texts, then the lines, and each is durable before the
//! next.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use foldhash::HashSet;

use crate::{
    domain::{Hash, ModelUsage, Seq},
    ledger::{
        Index, Ledger, NoteDetail, PendingReceipt, Receipt, ReceiptSubject, Snapshot,
        format::{
            note::Note,
            record::{OutcomeEvent, ReceiptEvent, ReceiptKind, Record},
        },
        index::table::pack_link_key,
        parse_prompt_key,
        replica::bucket::{MAX_BATCH_LINES, WriteOutcome},
        storage::snapshot::MAX_LINE_BYTES,
    },
};

#[derive(Default)]
struct CommitResult {
    receipts: Vec<Receipt>,
    /// If the replica has the lines, they are committed even though the local write failed.
    local_error: Option<anyhow::Error>,
}

impl Ledger {
    /// Appends `pending`, which was planned when the ledger ended at `planned_at`. Receipts that another writer has
    /// recorded since are dropped. Returns the receipts as stored.
    pub fn append(&self, pending: Vec<PendingReceipt>, planned_at: Seq) -> Result<Vec<Receipt>> {
        let mut pending = pending.into_iter().peekable();
        let mut stored = Vec::new();
        while pending.peek().is_some() {
            let batch = pending.by_ref().take(MAX_BATCH_LINES).collect();
            let committed =
                self.with_append_lock(|| self.repair_tail().and_then(|()| self.commit_batch(batch, planned_at)))?;
            self.record_write_result(committed.local_error.as_ref());
            stored.extend(committed.receipts);
        }
        Ok(stored)
    }

    /// Appends a note.
    pub fn append_note(&self, subject: ReceiptSubject, note: Note) -> Result<()> {
        self.append(vec![Receipt::new(self.clock.now(), subject, note).into()], Seq::MAX)?;
        Ok(())
    }

    /// Appends one receipt. The caller holds the append lock.
    pub(super) fn commit_receipt(&self, receipt: Receipt) -> Result<()> {
        self.commit_batch(vec![receipt.into()], Seq::MAX)?;
        Ok(())
    }

    fn commit_batch(&self, mut pending: Vec<PendingReceipt>, planned_at: Seq) -> Result<CommitResult> {
        loop {
            let index = self.read_index()?;
            pending = remove_duplicates(pending, &index, planned_at);
            let first = index.last_seq() + 1;
            let lines = link_receipts(&mut pending, first, index.chain.head.hash)?;
            drop(index);
            if pending.is_empty() {
                return Ok(CommitResult::default());
            }
            let mut texts: Vec<&str> =
                pending.iter().flat_map(|pending_receipt| &pending_receipt.texts).map(String::as_str).collect();
            texts.sort_unstable();
            texts.dedup();
            let is_taken = match &self.replica {
                Some(replica) => replica.push_segment(first, lines.as_bytes(), &texts)? != WriteOutcome::Created,
                None => false,
            };
            if is_taken {
                self.sync_replica()?;
                ensure!(
                    self.read_index()?.last_seq() >= first,
                    "the replica rejected line {first}, but does not list it: try again"
                );
                continue;
            }
            let written = self.local.store_texts(&texts).and_then(|()| self.local.write_lines(lines.as_bytes()));
            let local_error = match written {
                Err(error) if self.replica.is_none() => return Err(error),
                written => written.err(),
            };
            return Ok(CommitResult {
                receipts: pending.into_iter().map(|pending_receipt| pending_receipt.receipt).collect(),
                local_error,
            });
        }
    }

    /// Adds a missing final newline, or moves an incomplete last line to a separate file.
    pub(super) fn repair_tail(&self) -> Result<()> {
        let index = self.read_index()?;
        let Some(snapshot) = &index.snapshot else { return Ok(()) };
        let Snapshot { end, lacks_final_newline, .. } = *snapshot;
        let torn = snapshot.torn_tail.clone();
        let last = index.last_seq();
        drop(index);
        if lacks_final_newline {
            self.local.write_lines(b"\n")?;
        }
        if !torn.is_empty() {
            let name = format!("torn-{}-{}.txt", last + 1, Hash::digest(&torn).to_short_hex());
            let torn_path: PathBuf = self.directory.0.join(&name);
            self.directory.check_write(self.local.disk.write(&torn_path, &torn))?;
            self.local.sync_paths(&[&torn_path, &self.directory.0])?;
            self.directory.check_write(self.local.disk.truncate(&self.directory.ledger_path(), end))?;
            let message =
                format!("A write was interrupted after line {last}; its {} bytes were moved to {name}", torn.len());
            tracing::warn!("{message}");
            self.sync_replica()?;
            self.commit_receipt(Receipt::new(
                self.clock.now(),
                ReceiptSubject::default(),
                Note::new(NoteDetail::Recovery, message),
            ))?;
        }
        Ok(())
    }
}

/// Assigns `seq` and `prev`, starting at `first`, and returns the lines.
fn link_receipts(pending: &mut [PendingReceipt], first: Seq, mut prev: Hash) -> Result<String> {
    let mut lines = String::new();
    for (PendingReceipt { receipt, .. }, seq) in pending.iter_mut().zip(first.iter_from()) {
        receipt.seq = seq;
        receipt.prev = prev;
        let line = receipt.to_line();
        ensure!(
            line.len() < MAX_LINE_BYTES,
            "a receipt for {} exceeds the limit of 1 MiB",
            receipt.subject.format_reference()
        );
        prev = Hash::digest(&line);
        lines += &line;
    }
    Ok(lines)
}

/// What two receipts share if one duplicates the other: the index key, the kind, and an outcome's event.
type DuplicateKey = (u64, ReceiptKind, Option<OutcomeEvent>);

fn get_duplicate_key(record: &Record) -> Option<DuplicateKey> {
    let (key, event) = match record {
        Record::Decision(decision) => (parse_prompt_key(&decision.prompt_hash), None),
        Record::Review(review) => (pack_link_key(review.decision, review.undone_review()), None),
        Record::Action(action) => (pack_link_key(action.decision, Some(action.review)), None),
        Record::Outcome(outcome) => (pack_link_key(outcome.decision, None), Some(outcome.event)),
        Record::Failure(_) | Record::Note(_) | Record::Unknown => return None,
    };
    Some((key, record.kind(), event))
}

/// Drops the receipts that another writer recorded after `planned_at`. A dropped decision is replaced by a note, so
/// that its usage still counts.
fn remove_duplicates(pending: Vec<PendingReceipt>, index: &Index, planned_at: Seq) -> Vec<PendingReceipt> {
    let pending_keys: HashSet<u64> = pending
        .iter()
        .filter_map(|pending_receipt| Some(get_duplicate_key(&pending_receipt.receipt.record)?.0))
        .collect();
    let get_recorded_key = |seq: Seq| {
        let facets = index.get_facets(seq);
        let event = if let ReceiptEvent::Outcome(event) = facets.event { Some(event) } else { None };
        (index.get_entry(seq).key, facets.kind, event)
    };
    let since =
        (planned_at + 1).iter_through(index.last_seq()).filter(|&seq| pending_keys.contains(&index.get_entry(seq).key));
    let recorded: HashSet<DuplicateKey> = since.map(get_recorded_key).collect();
    let resolve_duplicate = |pending_receipt: PendingReceipt| {
        if !get_duplicate_key(&pending_receipt.receipt.record).is_some_and(|key| recorded.contains(&key)) {
            return Some(pending_receipt);
        }
        let spent = pending_receipt.receipt.spending().filter(|spending| !spending.usage.is_empty())?;
        let spending = ModelUsage { attempts: Vec::new(), ..spent.clone() };
        let note = Note::from_spending(spending, "Another instance decided this issue first");
        Some(Receipt::new(pending_receipt.receipt.ts, pending_receipt.receipt.subject, note).into())
    };
    pending.into_iter().filter_map(resolve_duplicate).collect()
}
