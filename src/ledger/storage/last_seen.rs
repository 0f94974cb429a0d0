//! The newest checkpoint that `serve` saw, stored beside the ledger. No later line holds the hash of the
//! last one, so without this file a restart would not detect that the last line was changed.

use std::fs;

use super::directory::LedgerDirectory;
use crate::ledger::Checkpoint;

impl LedgerDirectory {
    /// `None` if the file is absent or malformed.
    pub(in crate::ledger) fn read_last_seen(&self) -> Option<Checkpoint> {
        fs::read_to_string(self.last_seen_path()).ok()?.parse().ok()
    }

    /// Stores `head` if it is later than the stored checkpoint. A failed write leaves the older one.
    pub(in crate::ledger) fn advance_last_seen(&self, head: Checkpoint) {
        if head.seq > self.read_last_seen().unwrap_or_default().seq {
            let _ = fs::write(self.last_seen_path(), format!("{head}\n"));
        }
    }
}
