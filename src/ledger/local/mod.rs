//! The local ledger: its live index and its durable writer.

pub mod files;
pub mod live_index;
