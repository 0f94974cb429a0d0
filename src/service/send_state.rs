//! The progress of the sender thread.

use crate::{domain::Time, system::error::ErrorReport};

/// The state of the sender thread. It is reset whenever no review remains to be sent.
#[derive(Default)]
pub struct SenderState {
    /// The number of reviews sent since the last reset.
    pub sent_count: usize,
    pub failed_count: usize,
    /// The error that blocks the remaining reviews until `next_retry`.
    pub error: Option<ErrorReport>,
    pub next_retry: Option<Time>,
    pub(super) consecutive_failure_count: u32,
}
