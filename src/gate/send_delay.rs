//! The delay before an approval from the API is sent.

use std::{ops::Range, time::Duration};

use anyhow::Result;

use crate::{
    domain::{SECOND, Seq, Time},
    ledger::{Index, Review, ReviewEvent, ReviewInterface},
};

const HOLD_DURATION: Duration = Duration::from_secs(5);

/// The period in which `review` is not sent, so that a quick undo writes nothing. It is empty except for an approval
/// from the API.
pub fn compute_hold_period(review: &Review, stored_at: Time) -> Range<Time> {
    let is_held = review.via == Some(ReviewInterface::Api) && review.event() == ReviewEvent::Approved;
    stored_at..stored_at + if is_held { HOLD_DURATION } else { Duration::ZERO }
}

/// The time until review `seq` may be sent. It includes one extra second, since a receipt's time is rounded down.
pub fn get_remaining_hold(index: &Index, seq: Seq, now: Time) -> Result<Duration> {
    let hold = compute_hold_period(&index.read_record(seq)?, index.get_entry(seq).ts());
    Ok(if hold.is_empty() {
        Duration::ZERO
    } else {
        (hold.end + SECOND).duration_since(now).min(HOLD_DURATION + SECOND)
    })
}
