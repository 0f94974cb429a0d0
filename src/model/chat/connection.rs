//! The HTTP connection to one provider, with client-side rate limiting.

use std::time::{Duration, Instant};

use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::response::{self, Message, ProviderError};
use crate::{
    domain::{FailureReason, MINUTE, Time, Usage, secrets},
    model::Provider,
    system::{
        http::{self, HttpResponse},
        json,
        shutdown::ShutdownToken,
    },
};

const MAX_RESPONSE_BYTES: u64 = 1 << 20;
/// The ratio used to estimate a token count from a length in bytes.
pub const BYTES_PER_TOKEN: u64 = 4;

/// The HTTP client and rate limit state of one provider.
#[derive(Default)]
pub struct Connection {
    client: Option<Client>,
    next_request_at: Option<Instant>,
    /// The tokens remaining in the current rate limit window, and when it resets.
    token_quota: Option<(u64, Instant)>,
}

/// The result of one request to a provider.
pub struct CallResult {
    pub result: Result<Message, ProviderError>,
    /// The total that the provider reported, if any.
    pub token_count: Option<u64>,
    cost: Option<f64>,
    response_bytes: u64,
    /// The request and response, for [`ChainResult::exchange`](crate::model::ChainResult::exchange).
    pub record: Value,
}

impl CallResult {
    /// Returns the reported usage, or else `request_tokens` plus an estimate for the response. A failed call that
    /// reports no usage counts as zero tokens.
    pub fn compute_usage(&self, provider: &Provider, request_tokens: u64) -> Usage {
        let estimate = self.result.is_ok().then_some(request_tokens + self.response_bytes / BYTES_PER_TOKEN);
        Usage {
            provider: provider.name.clone(),
            requests: 1,
            tokens: self.token_count.or(estimate).unwrap_or_default(),
            cost: self.cost,
        }
    }
}

impl Connection {
    /// Sleeps until a request of `token_count` tokens is within the rate limits. Returns `false` if shutdown was
    /// requested.
    pub fn wait_for_rate_limit(&self, token_count: u64, shutdown: &ShutdownToken) -> bool {
        let quota_reset = self.token_quota.filter(|(remaining, _)| *remaining < token_count).map(|(_, at)| at);
        let ready_at = self.next_request_at.max(quota_reset);
        let delay = ready_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()));
        shutdown.sleep_unless_requested(delay)
    }

    /// Sends `request` and parses the response. A failure is returned in [`CallResult::result`].
    pub fn call_model(&mut self, provider: &Provider, model: &str, request: Value, now: Time) -> CallResult {
        self.next_request_at = provider.requests_per_minute.map(|rate| Instant::now() + MINUTE / rate);
        let send_result = self.send_request(provider, &request);
        let mut record = json!({ "provider": provider.name, "model": model });
        record["request"] = request;
        let mut http_response = match send_result {
            Ok(http_response) => http_response,
            Err(error) => {
                record["error"] = http::format_root_cause(&error).into();
                let result = Err(ProviderError::new(FailureReason::Unavailable));
                return CallResult { result, token_count: None, cost: None, response_bytes: 0, record };
            }
        };
        // Error bodies can quote the key, and a model can repeat or invent one.
        http_response.body = secrets::mask_key(&json::repair_surrogates(&http_response.body), provider.key.as_deref());
        let response::ParsedResponse { result, token_count, cost } = response::parse_response(&http_response, now);
        if let Some(cost) = cost.filter(|cost| *cost > 0.0 && provider.budget.dollars.is_none()) {
            tracing::warn!("{model} is NOT FREE: a request cost ${cost}; MODEL_DOLLARS_PER_DAY sets a budget");
        }
        if result.is_ok() {
            self.update_rate_limits(&http_response);
        }
        record["status"] = http_response.status.as_u16().into();
        record["response"] = secrets::mask_json(response::strip_padding(&http_response.body)).into();
        CallResult { result, token_count, cost, response_bytes: http_response.body.trim().len() as u64, record }
    }

    fn send_request(&mut self, provider: &Provider, body: &Value) -> anyhow::Result<HttpResponse> {
        let client = match &mut self.client {
            Some(client) => client,
            none => none.insert(http::build_client(&provider.base_url)?),
        };
        let mut request = client.post(http::append_path(&provider.base_url, "chat/completions")).json(body);
        if let Some(key) = &provider.key {
            request = request.bearer_auth(key);
        }
        http::send_request(request, provider.timeout, MAX_RESPONSE_BYTES)
    }

    /// Reads the `x-ratelimit-*` headers. Waiting for a reset costs no request from the budget, but a 429 does.
    fn update_rate_limits(&mut self, http_response: &HttpResponse) {
        let read_quota = |name: &str| {
            let remaining: u64 = http_response.get_header(&format!("x-ratelimit-remaining-{name}"))?.parse().ok()?;
            let reset = http_response
                .get_header(&format!("x-ratelimit-reset-{name}"))
                .and_then(response::parse_duration)
                .unwrap_or(MINUTE);
            (reset <= MINUTE).then(|| (remaining, Instant::now() + reset))
        };
        let exhausted_quota = ["requests", "req-minute", "requests-minute"]
            .into_iter()
            .filter_map(read_quota)
            .find(|(remaining, _)| *remaining == 0);
        self.next_request_at = self.next_request_at.max(exhausted_quota.map(|(_, reset)| reset));
        self.token_quota = ["tokens", "tokens-minute"].into_iter().find_map(read_quota);
    }
}
