//! Tracks which models are paused and until when, and the request parameters that work for each.

use std::time::Duration;

use super::{
    Provider,
    chat::{ErrorScope, ProviderError},
};
use crate::domain::{Cooldown, DAY, FailureReason, HOUR, SECOND, Time};

/// Gives cooldowns of 1 s, 8 s, 64 s, 9 min and then an hour, so an unavailable model costs few requests.
const BACKOFF_FACTOR: u32 = 8;
const MAX_BACKOFF: Duration = HOUR;
/// The name suffix of OpenRouter's free models, which share one quota.
const FREE_MODEL_SUFFIX: &str = ":free";

/// The latest cooldown of each model and provider.
#[derive(Clone, Default)]
pub struct Cooldowns(Vec<Cooldown>);

impl Cooldowns {
    /// Replaces the record of the same provider and model. Insert the ledger's records oldest first.
    pub fn insert(&mut self, cooldown: Cooldown) {
        self.0.retain(|old| old.provider != cooldown.provider || old.model != cooldown.model);
        self.0.push(cooldown);
    }

    /// Makes every model available for one more attempt, as for a manual scan. Failure counts remain until a success.
    pub fn expire_cooldowns(&mut self) {
        for cooldown in &mut self.0 {
            cooldown.until = Time::default();
        }
    }

    fn find_for_scope(&self, provider: &Provider, model: Option<&str>) -> Option<&Cooldown> {
        self.0.iter().find(|cooldown| {
            cooldown.provider == provider.name
                && cooldown.model.as_deref() == model
                && cooldown.credentials_hash == provider.hash_credentials()
        })
    }

    /// Returns the longest cooldown that applies to `model` at `now`, or `None` if the model is available.
    pub fn find_active_cooldown(&self, provider: &Provider, model: &str, now: Time) -> Option<&Cooldown> {
        let applicable = iter_scopes(model).filter_map(|scope| self.find_for_scope(provider, scope));
        applicable.filter(|cooldown| cooldown.until > now).max_by_key(|cooldown| cooldown.until)
    }

    /// Returns the record of `model` itself, which holds its unsupported parameters and its output token limit.
    pub(super) fn find_cooldown(&self, provider: &Provider, model: &str) -> Option<&Cooldown> {
        self.find_for_scope(provider, Some(model))
    }

    /// Sets `outcome` and `until = now` on the record of `scope`, creating it if necessary, and calls `apply_update`.
    /// Returns the stored record.
    pub(super) fn update_cooldown(
        &mut self,
        provider: &Provider,
        scope: Option<&str>,
        outcome: FailureReason,
        now: Time,
        apply_update: impl FnOnce(&mut Cooldown),
    ) -> Cooldown {
        let initial = Cooldown {
            provider: provider.name.clone(),
            model: scope.map(Into::into),
            credentials_hash: provider.hash_credentials(),
            outcome,
            until: now,
            failure_count: 0,
            unsupported_parameters: Vec::new(),
            output_token_limit: None,
        };
        let mut cooldown =
            self.find_for_scope(provider, scope).map_or(initial, |old| Cooldown { outcome, until: now, ..old.clone() });
        apply_update(&mut cooldown);
        self.insert(cooldown.clone());
        cooldown
    }

    /// Starts or extends the cooldown of the scope that `error` affects, and returns it.
    pub(super) fn record_failure(
        &mut self,
        provider: &Provider,
        model: &str,
        error: &ProviderError,
        now: Time,
    ) -> Cooldown {
        let scope = match error.scope {
            ErrorScope::Provider => None,
            ErrorScope::FreeModels if model.ends_with(FREE_MODEL_SUFFIX) => Some(FREE_MODEL_SUFFIX),
            ErrorScope::FreeModels | ErrorScope::Model => Some(model),
        };
        self.update_cooldown(provider, scope, error.reason, now, |cooldown| {
            let backoff = (BACKOFF_FACTOR.saturating_pow(cooldown.failure_count) * SECOND).min(MAX_BACKOFF);
            let retry_after =
                Duration::from_secs_f64(error.retry_after.unwrap_or_default().min(DAY).as_secs_f64().ceil());
            cooldown.failure_count += 1;
            cooldown.until = now
                + if matches!(error.reason, FailureReason::Quota | FailureReason::Auth) {
                    retry_after
                } else {
                    retry_after.max(backoff)
                };
        })
    }

    /// Resets the failure count of every cooldown that applies to `model`. Returns the changed records.
    pub(super) fn record_success(&mut self, provider: &Provider, model: &str, now: Time) -> Vec<Cooldown> {
        let mut ended = Vec::new();
        for scope in iter_scopes(model) {
            if let Some(outcome) =
                self.find_for_scope(provider, scope).filter(|old| old.failure_count > 0).map(|old| old.outcome)
            {
                ended.push(self.update_cooldown(provider, scope, outcome, now, |cooldown| cooldown.failure_count = 0));
            }
        }
        ended
    }
}

/// Yields the values of [`Cooldown::model`] that apply to `model`.
fn iter_scopes(model: &str) -> impl Iterator<Item = Option<&str>> {
    let free_scope = model.ends_with(FREE_MODEL_SUFFIX).then_some(Some(FREE_MODEL_SUFFIX));
    [None, Some(model)].into_iter().chain(free_scope)
}
