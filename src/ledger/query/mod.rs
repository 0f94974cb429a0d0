//! Searches for receipts and for their stored texts.

pub mod filter;
pub mod select;
pub mod texts;
