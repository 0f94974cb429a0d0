//! Finishes what a crash, a restored backup or a clock change left behind.

use std::fs;

use anyhow::Result;

use super::handle::Ledger;
use crate::{
    domain::{ModelUsage, Seq},
    ledger::{Note, NoteDetail, Receipt, ReceiptSubject},
};

impl Ledger {
    /// Creates the directory, synchronizes with the replica, and completes anything that a crash interrupted. Call it
    /// before any provider call whose receipt must be stored.
    pub fn prepare_for_writes(&self) -> Result<()> {
        self.with_append_lock(|| {
            self.directory.check_write(self.directory.create())?;
            if self.read_index()?.is_empty() {
                self.local.sync_paths(&[self.directory.0.clone(), self.directory.0.join("..")])?;
            }
            self.repair_tail()?;
            self.sync_replica()?;
            self.record_restore()?;
            self.finish_redactions()?;
            self.record_clock_change()?;
            self.record_abandoned_usage()
        })
    }

    /// A valid ledger that ends before the `last-seen` checkpoint is an older copy. It is accepted with a note, unless it is empty.
    fn record_restore(&self) -> Result<()> {
        let last = self.read_index()?.last_seq();
        let last_seen = self.directory.read_last_seen().unwrap_or_default();
        if self.replica.is_some() || last_seen.seq <= last {
            return Ok(());
        }
        anyhow::ensure!(
            last != Seq::NONE,
            "{} is empty or missing, but had {} receipts: restore it, or delete {} to start a new ledger and decide every issue again",
            self.directory.ledger_path().display(),
            last_seen.seq,
            self.directory.last_seen_path().display()
        );
        fs::remove_file(self.directory.last_seen_path())?;
        let message = format!(
            "The ledger ends at line {last}, and had reached the checkpoint {last_seen}: an older copy was restored, or the file was truncated"
        );
        tracing::warn!("{message}");
        self.commit_receipt(Receipt::new(
            self.clock.now(),
            ReceiptSubject::default(),
            Note::new(NoteDetail::Recovery, message),
        ))
    }

    /// Records future-dated usage as today's, so that it does not count against a later day's budget.
    fn record_clock_change(&self) -> Result<()> {
        let now = self.clock.now();
        let index = self.read_index()?;
        let last = index.last_seq();
        let spending = ModelUsage { usage: index.sum_future_usage(now), ..ModelUsage::default() };
        drop(index);
        if spending.usage.is_empty() {
            return Ok(());
        }
        let message =
            format!("The clock was set back after line {last}. Usage with a later date counts against today's budget");
        self.commit_receipt(Receipt::new(
            now,
            ReceiptSubject::default(),
            Note::new(NoteDetail::Clock(spending), message),
        ))
    }
}
