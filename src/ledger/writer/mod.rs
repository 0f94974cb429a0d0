//! Appends receipts, and keeps the directory and the replica consistent.

pub mod append;
pub mod claims;
pub mod failure;
pub mod handle;
pub mod recovery;
pub mod texts;
pub mod usage_journal;
