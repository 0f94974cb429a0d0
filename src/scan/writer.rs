//! Group commit on a separate thread. No receipt waits for the next model call, and receipts that arrive during one
//! fsync share the next.

use std::{
    sync::mpsc::{Receiver, SyncSender, channel, sync_channel},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use foldhash::HashSet;

use crate::{
    domain::{Hash, Seq},
    ledger::{Ledger, PendingReceipt, ReceiptKind},
    system::error::FailureKind,
};

const QUEUE_CAPACITY: usize = 512;
/// Bounds the work that is lost if a write fails.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);

/// The producer's handle to the commit thread.
pub struct BatchWriter {
    sender: SyncSender<PendingReceipt>,
    /// For each batch: its size, and the prompt keys that any writer has decided since the previous batch.
    commits: Receiver<(usize, Vec<u64>)>,
    uncommitted_count: usize,
    /// The commit thread has exited. The next [`Self::flush`] reports it.
    has_failed: bool,
    last_flush: Instant,
    decided_keys: HashSet<u64>,
}

impl BatchWriter {
    /// Runs `produce` with a writer, and returns once every enqueued receipt is durable.
    pub fn run_scoped(ledger: &Ledger, planned_at: Seq, produce: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (sender, receiver) = sync_channel(QUEUE_CAPACITY);
        let (commit_sender, commits) = channel();
        let commit_batches = move || {
            let mut last_reported = planned_at;
            while let Ok(first) = receiver.recv() {
                let batch: Vec<PendingReceipt> =
                    [first].into_iter().chain(receiver.try_iter().take(QUEUE_CAPACITY - 1)).collect();
                let batch_size = batch.len();
                ledger.append(batch, planned_at)?;
                // The batch reached the replica, but the local write failed.
                if let Some(failure) = ledger.get_write_failure()
                    && failure.kind != FailureKind::Replica
                {
                    bail!(failure);
                }
                let index = ledger.read_index()?;
                let decisions = (last_reported + 1)
                    .iter_through(index.last_seq())
                    .filter(|&seq| index.get_facets(seq).kind == ReceiptKind::Decision);
                let _ = commit_sender.send((batch_size, decisions.map(|seq| index.get_entry(seq).key).collect()));
                last_reported = index.last_seq();
            }
            Ok(())
        };
        thread::scope(|scope| {
            let commit_thread = scope.spawn(commit_batches);
            let result = produce(&mut Self {
                sender,
                commits,
                uncommitted_count: 0,
                has_failed: false,
                last_flush: Instant::now(),
                decided_keys: HashSet::default(),
            });
            commit_thread.join().expect("the commit thread does not panic").and(result)
        })
    }

    /// Sends `receipt` to the commit thread. Blocks while the queue is full.
    pub fn enqueue_receipt(&mut self, receipt: PendingReceipt) {
        self.uncommitted_count += 1;
        self.has_failed |= self.sender.send(receipt).is_err();
    }

    /// Whether it is time to call [`Self::flush`].
    pub fn needs_flush(&self) -> bool {
        self.has_failed || self.last_flush.elapsed() >= FLUSH_INTERVAL
    }

    /// Waits until every enqueued receipt is committed.
    pub fn flush(&mut self) -> Result<()> {
        while self.uncommitted_count > 0 {
            let (batch_size, decided_keys) =
                self.commits.recv().context("the commit thread exited after a failed write")?;
            self.uncommitted_count -= batch_size;
            self.decided_keys.extend(decided_keys);
        }
        self.last_flush = Instant::now();
        Ok(())
    }

    /// Whether another instance has decided `prompt` since the plan was built.
    pub fn was_decided_elsewhere(&self, prompt: &str) -> bool {
        !self.decided_keys.is_empty() && self.decided_keys.contains(&Hash::digest(prompt).to_key())
    }
}
