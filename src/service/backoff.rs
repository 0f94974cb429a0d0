//! The delay between retries, for scans and for writes.

use std::time::Duration;

const INITIAL_BACKOFF_SECONDS: u64 = 15;
const MAX_BACKOFF: Duration = Duration::from_mins(15);
/// Enough to reach `MAX_BACKOFF`, and few enough that the shift cannot overflow.
const MAX_DOUBLINGS: u32 = 6;

/// Returns the delay after `failure_count` consecutive failures: 15, 30, 60 seconds and so on, up to `MAX_BACKOFF`.
pub fn compute_backoff(failure_count: u32) -> Duration {
    Duration::from_secs(INITIAL_BACKOFF_SECONDS << failure_count.saturating_sub(1).min(MAX_DOUBLINGS)).min(MAX_BACKOFF)
}
