//! Sends the pending reviews in order, within the forge's rate limits.

use std::{
    collections::hash_map::Entry,
    time::{Duration, Instant},
};

use anyhow::Result;
use foldhash::HashMap;

use super::{
    delivery::{self, DeliveryProgress},
    retry::{RetryDecision, RetryState},
    send_delay::get_remaining_hold,
};
use crate::{
    app::App,
    domain::{HOUR, Seq, Time},
    forge::{ForgeError, ForgeErrorKind},
    ledger::{Index, LockKind, Receipt, ReceiptKind},
};

/// The delay before checking a review that another attempt may still be sending.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);
/// GitHub allows 500 writes an hour, and an approval is seldom more than two.
const MAX_ACTIONS_PER_HOUR: usize = 240;
/// After this many deferred reviews of one repository, its other reviews wait for the next call too.
const MAX_DEFERRED_REVIEWS: usize = 3;
const POLL_INTERVAL: Duration = Duration::from_millis(200);

enum SenderAction {
    Send(Seq),
    Wait,
    Done,
}

/// Sends every pending review, and calls `on_action` with each appended action. A review that cannot be sent now
/// stays pending for the next call, and blocks no other issue.
pub fn send_reviews(app: &App, mut on_action: impl FnMut(&Receipt)) -> Result<()> {
    let mut retry_states: HashMap<Seq, RetryState> = HashMap::default();
    let mut result = Ok(());
    while !app.shutdown.is_requested() {
        let seq = match find_next_step(app, &mut retry_states)? {
            SenderAction::Send(seq) => seq,
            SenderAction::Done => break,
            SenderAction::Wait => {
                app.shutdown.sleep_unless_requested(POLL_INTERVAL);
                continue;
            }
        };
        let _lock = app.ledger.directory.lock(LockKind::Gate)?;
        app.ledger.prepare_for_writes()?;
        if let Some(until) = find_hourly_limit_end(&*app.ledger.read_index()?, app.now()) {
            let message =
                format!("at most {MAX_ACTIONS_PER_HOUR} reviews are sent per hour, so the rest wait until {until}");
            return Err(ForgeError::new(ForgeErrorKind::RateLimited { until }, message).into());
        }
        let retry_state = retry_states.entry(seq).or_default();
        match delivery::deliver_review(app, seq, retry_state) {
            Ok(DeliveryProgress::Recorded(Some(action))) => on_action(&action),
            Ok(DeliveryProgress::Recorded(None)) => {}
            Ok(DeliveryProgress::InProgress) => retry_state.delay_retry(RECHECK_INTERVAL),
            Err(error) => match retry_state.record_failure(ForgeErrorKind::from_error(&error), app.now()) {
                RetryDecision::Retry => {}
                RetryDecision::Defer => result = Err(error),
                RetryDecision::StopAll => return Err(error),
            },
        }
    }
    result
}

/// Finds the oldest review that is ready, and that no earlier review of its issue blocks.
fn find_next_step(app: &App, retry_states: &mut HashMap<Seq, RetryState>) -> Result<SenderAction> {
    let index = app.ledger.read_index()?;
    let mut blocked_issues = Vec::new();
    let deferred_repos: Vec<_> =
        retry_states.iter().filter(|(_, state)| state.is_deferred).map(|(seq, _)| index.get_repo(*seq).key).collect();
    let mut next = SenderAction::Done;
    for &seq in index.list_unsent_reviews() {
        let repo = index.get_repo(seq);
        let issue = (repo.key, index.get_entry(seq).issue);
        let is_repo_failing = deferred_repos.iter().filter(|key| **key == repo.key).count() >= MAX_DEFERRED_REVIEWS;
        if is_repo_failing
            || blocked_issues.contains(&issue)
            || !app.forges.find_forge(repo.name()).is_ok_and(|forge| forge.profile().has_token)
        {
            continue;
        }
        if let Entry::Vacant(vacant) = retry_states.entry(seq) {
            let hold = get_remaining_hold(&index, seq, app.now())?;
            vacant.insert(RetryState::with_delay(hold));
        }
        match &retry_states[&seq] {
            RetryState { is_deferred: true, .. } => {}
            RetryState { not_before: Some(time), .. } if *time > Instant::now() => next = SenderAction::Wait,
            _ => return Ok(SenderAction::Send(seq)),
        }
        blocked_issues.push(issue);
    }
    Ok(next)
}

/// Returns when the next review may be sent; `None` if one may be sent now.
fn find_hourly_limit_end(index: &Index, now: Time) -> Option<Time> {
    let oldest = index.iter_matching(|facets| facets.kind == ReceiptKind::Action).nth_back(MAX_ACTIONS_PER_HOUR - 1)?;
    // An action in the future was recorded before the clock was set back.
    let sent_at = Some(index.get_entry(oldest).ts()).filter(|sent_at| *sent_at <= now)?;
    Some(sent_at + HOUR).filter(|end| *end > now)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        ledger::{Action, Ledger, LedgerDirectory, ReceiptSubject},
        system::clock::Clock,
    };

    #[test]
    fn hourly_limit_ends_when_the_oldest_action_is_an_hour_old() {
        let directory = tempfile::tempdir().unwrap();
        let start = Time(1_800_000_000);
        let clock = Clock::from_fixed_time(start);
        let ledger = Ledger::new(LedgerDirectory(directory.path().into()), None, clock.clone());
        ledger.prepare_for_writes().unwrap();
        let append_actions = |count| {
            let action = Receipt::new(clock.now(), ReceiptSubject::default(), Action::default());
            ledger.append(vec![action; count].into_iter().map(Into::into).collect(), Seq::MAX).unwrap();
        };
        let find_limit_end_after = |seconds| {
            clock.advance(Duration::from_secs(seconds));
            find_hourly_limit_end(&ledger.read_index().unwrap(), clock.now())
        };
        append_actions(1);
        assert_eq!(find_limit_end_after(60), None);
        append_actions(MAX_ACTIONS_PER_HOUR - 2);
        assert_eq!(find_limit_end_after(0), None);
        append_actions(1);
        assert_eq!(
            [0, HOUR.as_secs() - 61, 1].map(find_limit_end_after),
            [Some(start + HOUR), Some(start + HOUR), None]
        );
    }
}
