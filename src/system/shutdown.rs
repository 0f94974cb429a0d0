//! The request to shut down, which interrupts every sleep.

use std::{
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

/// A flag that all clones share. Once set, it stays set.
#[derive(Clone, Default)]
pub struct ShutdownToken(Arc<SharedFlag>);

#[derive(Default)]
struct SharedFlag {
    is_requested: Mutex<bool>,
    changed: Condvar,
}

impl ShutdownToken {
    /// Sets the flag, and wakes every sleeping thread.
    pub fn request_shutdown(&self) {
        *self.0.is_requested.lock().expect("no holder of the flag panics") = true;
        self.0.changed.notify_all();
    }

    /// Whether shutdown has been requested.
    pub fn is_requested(&self) -> bool {
        *self.0.is_requested.lock().expect("no holder of the flag panics")
    }

    /// Sleeps for `duration`, or until shutdown is requested. Returns whether it slept for all of `duration`.
    pub fn sleep_unless_requested(&self, duration: Duration) -> bool {
        let guard = self.0.is_requested.lock().expect("no holder of the flag panics");
        let waited = self.0.changed.wait_timeout_while(guard, duration, |is_requested| !*is_requested);
        let (is_requested, _) = waited.expect("no holder of the flag panics");
        !*is_requested
    }
}
