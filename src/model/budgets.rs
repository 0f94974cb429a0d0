//! Tracks each provider's usage against its daily budget.

use anyhow::Result;

use super::Provider;
use crate::domain::{Time, Usage};

/// Persists the usage that no receipt records yet, so that it survives a crash.
pub type JournalWriter = Box<dyn FnMut(&[Usage]) -> Result<()> + Send>;

/// The usage of every provider on the current UTC day.
pub struct Budgets {
    /// The start of the UTC day that `spent` covers.
    day: Time,
    spent: Vec<Usage>,
    /// Usage that is in the journal but not yet in a receipt.
    unrecorded: Vec<Usage>,
    /// The names of providers whose remaining tokens were too few for a request today.
    exhausted: Vec<String>,
    journal: JournalWriter,
}

/// The result of [`Budgets::reserve_request`].
#[derive(Clone, Copy, PartialEq)]
pub enum Reservation {
    Granted,
    OverBudget,
}

impl Budgets {
    /// Starts from `spent_today`, the usage already recorded on the UTC day of `now`.
    pub fn new(spent_today: Vec<Usage>, now: Time, journal: JournalWriter) -> Self {
        Self { day: now.truncate_to_day(), spent: spent_today, unrecorded: Vec::new(), exhausted: Vec::new(), journal }
    }

    /// Returns whether `provider` has requests, tokens and dollars left on the day of `now`.
    pub fn has_remaining_budget(&self, provider: &Provider, now: Time) -> bool {
        let is_exhausted = now.truncate_to_day() <= self.day && self.exhausted.contains(&provider.name);
        !is_exhausted && self.can_afford(provider, 1, now)
    }

    /// Returns whether one more request of `token_count` tokens is within the budget of `provider`.
    fn can_afford(&self, provider: &Provider, token_count: u64, now: Time) -> bool {
        let spent_today: &[Usage] = if now.truncate_to_day() <= self.day { &self.spent } else { &[] };
        let spent = spent_today.iter().find(|usage| usage.provider == provider.name).cloned().unwrap_or_default();
        let budget = provider.budget;
        spent.requests < budget.requests
            && spent.tokens.saturating_add(token_count) <= budget.tokens
            && budget.dollars.zip(spent.cost).is_none_or(|(limit, cost)| cost < limit)
    }

    /// Journals a request of `estimated_tokens` before it is sent, if the budget allows it. Fails if the journal
    /// cannot be written, and the request must then not be sent.
    pub fn reserve_request(&mut self, provider: &Provider, estimated_tokens: u64, now: Time) -> Result<Reservation> {
        if now.truncate_to_day() > self.day {
            self.day = now.truncate_to_day();
            self.spent.clear();
            self.exhausted.clear();
        }
        if !self.has_remaining_budget(provider, now) || !self.can_afford(provider, estimated_tokens, now) {
            self.exhausted.push(provider.name.clone());
            return Ok(Reservation::OverBudget);
        }
        let mut unrecorded = self.unrecorded.clone();
        Usage { provider: provider.name.clone(), requests: 1, tokens: estimated_tokens, cost: None }
            .add_to(&mut unrecorded);
        (self.journal)(&unrecorded)?;
        Ok(Reservation::Granted)
    }

    /// Replaces the reservation by the request's actual `usage`. Fails if the journal cannot be written.
    pub fn record_usage(&mut self, usage: &Usage) -> Result<()> {
        usage.add_to(&mut self.spent);
        usage.add_to(&mut self.unrecorded);
        (self.journal)(&self.unrecorded)
    }

    /// Returns whether any usage is not yet recorded in a receipt.
    pub fn has_unrecorded(&self) -> bool {
        !self.unrecorded.is_empty()
    }

    /// Clears the journal and reloads today's usage. Call it once receipts record all usage, so that
    /// `read_spent_today` returns the total of every process and instance.
    pub fn reconcile_usage(&mut self, read_spent_today: impl FnOnce() -> Result<Vec<Usage>>, now: Time) -> Result<()> {
        self.unrecorded.clear();
        (self.journal)(&[])?;
        self.spent = read_spent_today()?;
        self.day = self.day.max(now.truncate_to_day());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        domain::{Budget, DAY, SECOND},
        model::Protocol,
    };

    fn build_provider(budget: Budget) -> Provider {
        Provider {
            name: "p".into(),
            base_url: "http://127.0.0.1:9".parse().unwrap(),
            key: None,
            protocol: Protocol::Json,
            timeout: Duration::ZERO,
            budget,
            requests_per_minute: None,
            allow_private: false,
        }
    }

    #[test]
    fn budget_resets_at_midnight_but_not_when_clock_moves_backwards() {
        let start: Time = "2027-01-02T23:59:58Z".parse().unwrap();
        let provider = build_provider(Budget { requests: 1, tokens: 1000, dollars: None });
        let mut budgets = Budgets::new(Vec::new(), start, Box::new(|_| Ok(())));
        let mut reserve_at = |now| {
            let is_granted = budgets.reserve_request(&provider, 10, now).unwrap() == Reservation::Granted;
            budgets
                .record_usage(&Usage { provider: "p".into(), requests: is_granted.into(), tokens: 10, cost: None })
                .unwrap();
            is_granted
        };
        let midnight = start + 2 * SECOND;
        let times = [start, start + SECOND, midnight, midnight, midnight - DAY, midnight, midnight + DAY];
        assert_eq!(times.map(&mut reserve_at), [true, false, true, false, false, false, true]);
    }

    #[test]
    fn reservation_fails_when_journal_write_fails() {
        let provider = build_provider(Budget { requests: 9, tokens: 1000, dollars: None });
        let mut budgets = Budgets::new(Vec::new(), Time(0), Box::new(|_| anyhow::bail!("the disk is full")));
        assert!(budgets.reserve_request(&provider, 10, Time(0)).is_err());
    }
}
