//! The files of a ledger directory, and block reads of `ledger.jsonl`.

pub mod directory;
pub mod disk;
pub mod last_seen;
pub mod snapshot;
