//! Waiting for a condition that another process or thread makes true.

use std::{
    thread,
    time::{Duration, Instant},
};

const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Polls `condition` until it returns true. Panics after `TIMEOUT`.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(start_time.elapsed() < TIMEOUT, "the condition is still false after {TIMEOUT:?}");
        thread::sleep(POLL_INTERVAL);
    }
}
