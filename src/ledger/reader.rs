//! The ledger for commands that only query it.

use anyhow::Result;

use super::{Index, LedgerDirectory, index::table::ChainCheck};
use crate::domain::Time;

/// The ledger as it was when opened. It cannot be written, so its hashes are not checked.
pub struct ReadOnlyLedger {
    index: Index,
}

impl ReadOnlyLedger {
    /// Indexes the ledger in `directory`. Fails if there is none.
    pub fn open(directory: &LedgerDirectory, now: Time) -> Result<Self> {
        directory.ensure_ledger_exists()?;
        Ok(Self { index: Index::build(directory, ChainCheck::Skip, now)? })
    }

    /// The index of every receipt.
    pub fn index(&self) -> &Index {
        &self.index
    }
}
