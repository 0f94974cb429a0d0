//! The current time. It is passed to its users, so that a test can control it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use crate::domain::Time;

/// A source of the current time. The default is the system clock.
#[derive(Clone, Default)]
pub struct Clock {
    fixed_time: Option<Arc<AtomicI64>>,
}

impl Clock {
    /// Creates a clock that changes only through [`Self::advance`].
    pub fn from_fixed_time(start: Time) -> Self {
        Self { fixed_time: Some(Arc::new(start.0.into())) }
    }

    /// Advances a fixed clock. It has no effect on the system clock.
    pub fn advance(&self, duration: Duration) {
        if let Some(time) = &self.fixed_time {
            time.fetch_add(duration.as_secs().cast_signed(), Ordering::Relaxed);
        }
    }

    /// Returns the current time.
    pub fn now(&self) -> Time {
        match &self.fixed_time {
            Some(time) => Time(time.load(Ordering::Relaxed)),
            None => Time(time::UtcDateTime::now().unix_timestamp()),
        }
    }
}
