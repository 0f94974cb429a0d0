//! The retry state of one review that is being sent.

use std::time::{Duration, Instant};

use crate::{
    domain::{SECOND, Time},
    forge::ForgeErrorKind,
};

const MAX_ATTEMPTS: u32 = 3;
/// A longer rate limit is reported as an error.
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_secs(61);

/// The attempts that one call of `send_reviews` has made for a review.
#[derive(Default)]
pub struct RetryState {
    /// The earliest time of the next attempt.
    pub not_before: Option<Instant>,
    failure_count: u32,
    /// The review is left for the next call of `send_reviews`.
    pub is_deferred: bool,
    /// The index of a claim whose result is unknown, and when it was first seen.
    unconfirmed_claim: Option<(usize, Instant)>,
}

/// What to do after a failed attempt.
pub enum RetryDecision {
    Retry,
    Defer,
    StopAll,
}

impl RetryState {
    /// Creates a state whose first attempt waits for `delay`.
    pub fn with_delay(delay: Duration) -> Self {
        Self { not_before: Some(Instant::now() + delay), ..Self::default() }
    }

    /// Delays the next attempt by `duration`, and by at least one second.
    pub fn delay_retry(&mut self, duration: Duration) {
        self.not_before = Some(Instant::now() + duration.max(SECOND));
    }

    /// Returns how long ago this process first saw claim `claim_index` without its write on the forge.
    pub fn measure_unconfirmed_age(&mut self, claim_index: usize) -> Duration {
        self.unconfirmed_claim.take_if(|(index, _)| *index != claim_index);
        self.unconfirmed_claim.get_or_insert((claim_index, Instant::now())).1.elapsed()
    }

    /// Counts a failure of `kind`, and decides whether to retry.
    pub fn record_failure(&mut self, kind: Option<ForgeErrorKind>, now: Time) -> RetryDecision {
        self.failure_count += 1;
        let may_retry = self.failure_count < MAX_ATTEMPTS;
        match kind {
            Some(ForgeErrorKind::RateLimited { until }) if may_retry && until <= now + MAX_RATE_LIMIT_WAIT => {
                self.delay_retry(until.duration_since(now))
            }
            Some(ForgeErrorKind::Unavailable) if may_retry => self.delay_retry(self.failure_count * SECOND),
            // These errors do not depend on the review, so all other reviews would fail too.
            Some(ForgeErrorKind::RateLimited { .. } | ForgeErrorKind::Unauthorized) => return RetryDecision::StopAll,
            _ => self.is_deferred = true,
        }
        if self.is_deferred { RetryDecision::Defer } else { RetryDecision::Retry }
    }
}
