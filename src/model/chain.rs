//! The fallback chain: tries the configured models in order, subject to their budgets and cooldowns.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use foldhash::HashMap;
use serde_json::Value;

use super::{
    BUILTIN, Budgets, Cooldowns, Model, ModelInput, ModelResponse, Prediction, Provider,
    budgets::Reservation,
    chat::{BYTES_PER_TOKEN, Connection, Conversation, NextAction, ProviderError},
};
use crate::{
    domain::{
        Cooldown, DAY, DUPLICATE, FailedAttempt, FailureReason, ModelUsage, Time, Verdict, Visibility,
        secrets::mask_secrets, text,
    },
    system::{clock::Clock, shutdown::ShutdownToken},
};

/// The number of consecutive failed requests at which the cause is taken to be the model, not the issues.
const MAX_CONSECUTIVE_FAILURES: u32 = 4;
const REPEATED_FAILURE_COOLDOWN: Duration = Duration::from_secs(600);
/// How long an issue waits for a cooldown to end if none of its requests has failed.
const MAX_INITIAL_WAIT: Duration = Duration::from_secs(10);
/// How long an issue waits for a cooldown to end after one of its requests has failed.
const MAX_WAIT_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// How long an issue waits for a rate limit to reset.
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_secs(65);
const MAX_QUOTED_RESPONSE_CHARS: usize = 200;

/// The configured models in fallback order, with their cooldowns, budgets and connections.
pub struct ModelChain {
    models: Vec<Model>,
    pub cooldowns: Cooldowns,
    pub budgets: Budgets,
    /// The number of consecutive failed requests of each model, indexed like `models`.
    consecutive_failure_counts: Vec<u32>,
    /// Keyed by provider name.
    connections: HashMap<String, Connection>,
    shutdown: ShutdownToken,
    clock: Clock,
}

/// A model that a provider serves, and its index in `ModelChain::models`.
struct ChatModel {
    index: usize,
    name: String,
    provider: Arc<Provider>,
}

/// The result of requesting a verdict for one issue.
pub struct ChainResult {
    /// `None` if no model returned a verdict.
    pub response: Option<ModelResponse>,
    pub spending: ModelUsage,
    /// Every request and response, and the evidence of `builtin` if it gave the verdict.
    pub exchange: serde_json::Map<String, Value>,
    /// Set if there is no `response` and no provider is available for the next issue either.
    pub suspension: Option<Suspension>,
}

impl ChainResult {
    /// Returns a one-line explanation of why there is no `response`.
    pub fn describe_failure(&self) -> String {
        let last_call = self.exchange.get("calls").and_then(|records| records.as_array()?.last());
        let detail = match last_call.and_then(|call| call["error"].as_str().or(call["response"].as_str())) {
            Some(body) => format!("; details: {}", text::to_single_line(body, MAX_QUOTED_RESPONSE_CHARS)),
            None => String::new(),
        };
        match (self.spending.attempts.last(), &self.suspension) {
            (Some(attempt), _) => attempt.outcome.describe_failure(&attempt.model) + &detail,
            (None, Some(Suspension::Cooldown { reason, .. })) => reason.clone(),
            (None, Some(Suspension::Budget { until })) => format!("today's budget is reached, until {until}"),
            (None, None) => "no model is available".into(),
        }
    }
}

/// The reason why no provider is available, and until when.
#[derive(Clone, Debug, PartialEq)]
pub enum Suspension {
    /// The daily budget is exhausted. This is not a failure: work resumes at `until`.
    Budget { until: Time },
    /// Every model that has budget left is in a cooldown. The first one ends at `until`.
    Cooldown { until: Time, reason: String },
}

/// Which traversal of the list of models this is.
#[derive(Clone, Copy, PartialEq)]
enum ChainPass {
    First,
    /// The retry after a short wait for a cooldown to end.
    Last,
}

/// The provider calls made so far for one issue.
#[derive(Default)]
struct CallLog {
    records: Vec<Value>,
    spending: ModelUsage,
    reported_tokens: u64,
    has_unreported_tokens: bool,
    /// The indexes of the models that failed for a reason that may be specific to this issue.
    failed_model_indexes: Vec<usize>,
}

impl ModelChain {
    /// Creates a chain that tries `models` in order. Connections are opened on first use.
    pub fn new(
        models: Vec<Model>,
        cooldowns: Cooldowns,
        budgets: Budgets,
        shutdown: ShutdownToken,
        clock: Clock,
    ) -> Self {
        Self {
            consecutive_failure_counts: vec![0; models.len()],
            models,
            cooldowns,
            budgets,
            connections: HashMap::default(),
            shutdown,
            clock,
        }
    }

    /// Returns whether the chain includes the built-in model.
    pub fn has_builtin(&self) -> bool {
        self.models.iter().any(|model| model.provider().is_none())
    }

    /// Returns the provider models that may receive text of this `visibility`.
    fn list_chat_models(&self, visibility: Visibility) -> Vec<ChatModel> {
        let to_chat_model = |(index, model): (usize, &Model)| match model {
            Model::Chat { name, provider } if visibility == Visibility::Public || provider.allow_private => {
                Some(ChatModel { index, name: name.clone(), provider: provider.clone() })
            }
            _ => None,
        };
        self.models.iter().enumerate().filter_map(to_chat_model).collect()
    }

    /// Returns the failure description of each model that is in a cooldown.
    pub fn describe_cooldowns(&self) -> Vec<String> {
        let describe_cooldown = |model: ChatModel| {
            let cooldown = self.cooldowns.find_active_cooldown(&model.provider, &model.name, self.clock.now())?;
            Some(cooldown.outcome.describe_failure(&model.name))
        };
        self.list_chat_models(Visibility::Public).into_iter().filter_map(describe_cooldown).collect()
    }

    /// Returns why no model is available within `MAX_INITIAL_WAIT`, or `None` if one is.
    pub fn find_suspension(&self, visibility: Visibility) -> Option<Suspension> {
        if self.has_builtin() { None } else { self.find_suspension_longer_than(visibility, MAX_INITIAL_WAIT) }
    }

    /// Returns why no provider is available within `max_wait`. `None` if one is, or if the chain has no provider for
    /// `visibility`.
    fn find_suspension_longer_than(&self, visibility: Visibility, max_wait: Duration) -> Option<Suspension> {
        let now = self.clock.now();
        let chat_models = self.list_chat_models(visibility);
        let mut end_times = Vec::new();
        let mut reasons = Vec::new();
        for model in chat_models.iter().filter(|model| self.budgets.has_remaining_budget(&model.provider, now)) {
            let cooldown = self.cooldowns.find_active_cooldown(&model.provider, &model.name, now)?;
            end_times.push(cooldown.until);
            reasons.push(cooldown.outcome.describe_failure(&model.name));
        }
        match end_times.into_iter().min() {
            Some(until) => (until > now + max_wait).then(|| Suspension::Cooldown { until, reason: reasons.join("; ") }),
            None => (!chat_models.is_empty()).then_some(Suspension::Budget { until: now.truncate_to_day() + DAY }),
        }
    }

    /// Tries each model in order, and makes a second pass if a model becomes available after a short wait. Fails only
    /// if usage cannot be written to the budget journal.
    pub fn request_verdict(&mut self, input: ModelInput, builtin: Option<&Prediction>) -> Result<ChainResult> {
        let mut call_log = CallLog::default();
        let mut response = self.run_pass(input, builtin, &mut call_log, ChainPass::First)?;
        if response.is_none()
            && let Some(wait) = self.find_shortest_wait(input.visibility, &call_log)
            && self.shutdown.sleep_unless_requested(wait)
        {
            response = self.run_pass(input, builtin, &mut call_log, ChainPass::Last)?;
        }
        let mut exchange = serde_json::Map::new();
        if let Some(prediction) = builtin
            && response.as_ref().is_some_and(|response| response.model == BUILTIN)
        {
            exchange.insert(BUILTIN.into(), prediction.evidence.clone());
        }
        if !call_log.records.is_empty() {
            exchange.insert("calls".into(), call_log.records.into());
        }
        Ok(ChainResult {
            suspension: if response.is_none() {
                self.find_suspension_longer_than(input.visibility, Duration::ZERO)
            } else {
                None
            },
            response: response
                .map(|response| ModelResponse { verdict: sanitize_verdict(response.verdict, input), ..response }),
            spending: ModelUsage {
                tokens: (!call_log.has_unreported_tokens).then_some(call_log.reported_tokens),
                ..call_log.spending
            },
            exchange,
        })
    }

    /// Tries each available model once, and returns the first verdict.
    fn run_pass(
        &mut self,
        input: ModelInput,
        builtin: Option<&Prediction>,
        call_log: &mut CallLog,
        pass: ChainPass,
    ) -> Result<Option<ModelResponse>> {
        let chat_models = self.list_chat_models(input.visibility);
        for index in 0..self.models.len() {
            if let Some(prediction) = builtin
                && self.models[index].provider().is_none()
            {
                let is_last_resort = chat_models.iter().all(|model| model.index < index);
                // `builtin` is so fast that it would decide the whole backlog during one short cooldown.
                if is_last_resort
                    && pass == ChainPass::First
                    && call_log.records.is_empty()
                    && self.find_shortest_wait(input.visibility, call_log).is_some()
                {
                    break;
                }
                if is_last_resort || prediction.is_confident {
                    let verdict = prediction.verdict.clone();
                    return Ok(Some(ModelResponse {
                        verdict,
                        model: BUILTIN.into(),
                        served_by: None,
                        tool_calls: Vec::new(),
                    }));
                }
            } else if let Some(model) =
                chat_models.iter().find(|model| model.index == index && !call_log.failed_model_indexes.contains(&index))
                && self.cooldowns.find_active_cooldown(&model.provider, &model.name, self.clock.now()).is_none()
                && let Some(response) = self.run_conversation(model, input, call_log)?
            {
                return Ok(Some(response));
            }
            // A shutdown must not cause a fallback model to make the issue's permanent decision.
            if self.shutdown.is_requested() {
                break;
            }
        }
        Ok(None)
    }

    /// Returns the time until a provider model is available, or `None` if every wait exceeds its limit.
    fn find_shortest_wait(&self, visibility: Visibility, call_log: &CallLog) -> Option<Duration> {
        let now = self.clock.now();
        let default_max_wait =
            if call_log.spending.attempts.is_empty() { MAX_INITIAL_WAIT } else { MAX_WAIT_AFTER_FAILURE };
        let is_eligible = |model: &ChatModel| {
            !call_log.failed_model_indexes.contains(&model.index)
                && self.budgets.has_remaining_budget(&model.provider, now)
        };
        let compute_wait = |model: ChatModel| {
            let Some(cooldown) = self.cooldowns.find_active_cooldown(&model.provider, &model.name, now) else {
                return Some(Duration::ZERO);
            };
            let is_transient_rate_limit = cooldown.outcome == FailureReason::RateLimited
                && (cooldown.failure_count == 1 || !call_log.records.is_empty());
            let max_wait = if is_transient_rate_limit { MAX_RATE_LIMIT_WAIT } else { default_max_wait };
            Some(cooldown.until.duration_since(now)).filter(|wait| *wait <= max_wait)
        };
        self.list_chat_models(visibility).into_iter().filter(is_eligible).filter_map(compute_wait).min()
    }

    /// Sends requests to `model` until it returns a verdict or a retry cannot help.
    fn run_conversation(
        &mut self,
        model: &ChatModel,
        input: ModelInput,
        call_log: &mut CallLog,
    ) -> Result<Option<ModelResponse>> {
        let ChatModel { name, provider, .. } = model;
        let mut conversation = Conversation::new(input, name, provider, self.cooldowns.find_cooldown(provider, name));
        loop {
            let request = conversation.build_request();
            let estimated_tokens = request.to_string().len() as u64 / BYTES_PER_TOKEN;
            let connection = self.connections.entry(provider.name.clone()).or_default();
            let can_send = self.budgets.has_remaining_budget(provider, self.clock.now())
                && connection.wait_for_rate_limit(estimated_tokens + conversation.output_token_limit(), &self.shutdown)
                && self.budgets.reserve_request(provider, estimated_tokens, self.clock.now())? == Reservation::Granted;
            if !can_send {
                return Ok(conversation.into_response());
            }
            let call = connection.call_model(provider, name, request, self.clock.now());
            let usage = call.compute_usage(provider, estimated_tokens);
            self.budgets.record_usage(&usage)?;
            call_log.spending.add_usage(&usage);
            call_log.reported_tokens = call_log.reported_tokens.saturating_add(call.token_count.unwrap_or_default());
            call_log.has_unreported_tokens |= call.token_count.is_none() && call.result.is_ok();
            call_log.records.push(call.record);
            let error = match call.result {
                Ok(message) => match conversation.handle_response(message) {
                    NextAction::Done => break,
                    NextAction::Continue => continue,
                    NextAction::Unusable => ProviderError::new(FailureReason::UnusableReply),
                },
                Err(error) => error,
            };
            call_log.spending.attempts.push(FailedAttempt { model: name.clone(), outcome: error.reason });
            if !self.handle_error(model, &error, &mut conversation, call_log) {
                return Ok(conversation.into_response());
            }
        }
        let now = self.clock.now();
        self.consecutive_failure_counts[model.index] = 0;
        call_log.spending.cooldowns.extend(self.cooldowns.record_success(provider, name, now));
        if let Some(limit) = conversation.get_raised_token_limit() {
            let store_limit = |cooldown: &mut Cooldown| cooldown.output_token_limit = Some(limit);
            call_log.spending.cooldowns.push(self.cooldowns.update_cooldown(
                provider,
                Some(name),
                FailureReason::UnusableReply,
                now,
                store_limit,
            ));
        }
        Ok(conversation.into_response())
    }

    /// Adjusts the request or starts a cooldown, according to `error`. Returns whether to retry `model` immediately.
    fn handle_error(
        &mut self,
        model: &ChatModel,
        error: &ProviderError,
        conversation: &mut Conversation,
        call_log: &mut CallLog,
    ) -> bool {
        let ChatModel { index, name, provider } = model;
        let now = self.clock.now();
        for parameter in &error.parameters {
            if !conversation.omit_parameter(parameter) {
                continue;
            }
            let record = self.cooldowns.update_cooldown(provider, Some(name), error.reason, now, |cooldown| {
                cooldown.unsupported_parameters.push(parameter.to_string());
            });
            call_log.spending.cooldowns.push(record);
            return true;
        }
        self.consecutive_failure_counts[*index] += 1;
        let may_be_issue_specific =
            matches!(error.reason, FailureReason::TooLong | FailureReason::UnusableReply | FailureReason::Refused);
        if may_be_issue_specific && self.consecutive_failure_counts[*index] < MAX_CONSECUTIVE_FAILURES {
            let should_retry = match error.reason {
                FailureReason::TooLong => conversation.shorten_body(),
                FailureReason::UnusableReply => conversation.raise_token_limit(),
                _ => false,
            };
            if should_retry {
                return true;
            }
        } else {
            // Repeated failures are unlikely to be transient, so they skip the short initial cooldowns.
            let error = ProviderError {
                retry_after: error.retry_after.or(may_be_issue_specific.then_some(REPEATED_FAILURE_COOLDOWN)),
                ..error.clone()
            };
            call_log.spending.cooldowns.push(self.cooldowns.record_failure(provider, name, &error, now));
        }
        if may_be_issue_specific {
            call_log.failed_model_indexes.push(*index);
        }
        false
    }
}

/// Removes from `verdict` what must not be proposed or stored.
fn sanitize_verdict(verdict: Verdict, input: ModelInput) -> Verdict {
    let is_same_as_title = |summary: &String| text::split_words(summary) == text::split_words(&input.issue.title);
    Verdict {
        labels: input
            .conventions
            .filter_proposed_labels(&verdict.labels, &verdict.category, input.issue, input.rejected_labels),
        duplicate_of: if verdict.category == DUPLICATE { verdict.duplicate_of } else { None },
        summary: verdict.summary.filter(|summary| !is_same_as_title(summary)).as_deref().map(mask_secrets),
        reply: verdict.reply.as_deref().map(mask_secrets),
        ..verdict
    }
}
