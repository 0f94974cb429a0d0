//! The copy of the ledger in an S3-compatible bucket.

pub mod bucket;
pub mod sync;
