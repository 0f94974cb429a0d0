//! What a line of the ledger contains, and how lines are chained.

pub mod chain;
pub mod compact;
pub mod issue_version;
pub mod note;
pub mod receipt;
pub mod receipt_text;
pub mod record;
pub mod review;
pub mod row;
