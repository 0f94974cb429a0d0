//! What is held in memory about each receipt, and what is derived from that.

pub mod facets;
pub mod history;
pub mod issue_receipts;
pub mod repositories;
pub mod state;
pub mod table;
