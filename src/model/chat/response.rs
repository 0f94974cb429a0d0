//! Parses a provider's response into a message or a classified error. The HTTP status alone is not reliable.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    domain::{DAY, FailureReason, HOUR, MINUTE, Time},
    system::http::HttpResponse,
};

/// Parameters that a request may omit, each with the phrases that identify it in an error message.
const OPTIONAL_PARAMETERS: [(&str, &[&str]); 8] = [
    ("tool_choice", &["tool_choice", "tool choice"]),
    (
        "response_format",
        &["response_format", "response format", "json_object", "json_schema", "json mode", "mime type"],
    ),
    ("temperature", &["temperature"]),
    ("reasoning_effort", &["reasoning", "thinking"]),
    ("reasoning", &["reasoning", "thinking"]),
    ("max_tokens", &["max_tokens"]),
    ("max_completion_tokens", &["max_completion_tokens"]),
    ("tools", &["tool use", "tools", "tool calling", "function calling"]),
];
/// The prefixes of `finish_reason` that mean a content filter stopped the response.
const FILTERED_FINISH_REASONS: [&str; 6] =
    ["content_filter", "safety", "recitation", "prohibited_content", "blocklist", "spii"];
/// Midnight Pacific Standard Time, relative to midnight UTC.
const GEMINI_RESET_OFFSET: Duration = Duration::from_hours(8);

/// The classified failure of a call that returned no message.
#[derive(Clone, Debug)]
pub struct ProviderError {
    pub reason: FailureReason,
    /// The minimum delay before the next request, if known.
    pub retry_after: Option<Duration>,
    pub scope: ErrorScope,
    /// The request parameters that may have caused the error, the most probable first.
    pub parameters: Vec<&'static str>,
}

/// The set of the provider's models that an error affects.
#[derive(Clone, Copy, Debug)]
pub enum ErrorScope {
    Model,
    FreeModels,
    Provider,
}

impl ProviderError {
    /// Creates an error that affects one model and has no `retry_after`.
    pub fn new(reason: FailureReason) -> Self {
        Self { reason, retry_after: None, scope: ErrorScope::Model, parameters: Vec::new() }
    }
}

/// The assistant message of a successful call.
pub struct Message {
    /// The unmodified message. Some providers require their own fields to be sent back in the next round.
    pub raw: Value,
    /// Whether the response reached the output token limit.
    pub is_truncated: bool,
    /// The model name that the provider reported.
    pub served_by: Option<String>,
}

/// The result of a call, and the usage that the provider reported for it.
pub struct ParsedResponse {
    pub result: Result<Message, ProviderError>,
    pub token_count: Option<u64>,
    pub cost: Option<f64>,
}

/// Removes the leading blank lines and comments, such as `: PROCESSING`, that keep a slow response alive.
pub fn strip_padding(body: &str) -> &str {
    let padding = body.split_inclusive('\n').take_while(|line| line.trim().is_empty() || line.starts_with(':'));
    &body[padding.map(str::len).sum()..]
}

/// Parses `response`. An invalid body or an error status gives a [`ProviderError`] in `result`.
pub fn parse_response(response: &HttpResponse, now: Time) -> ParsedResponse {
    let root: Value = serde_json::from_str(strip_padding(&response.body)).unwrap_or_default();
    let body = root.get(0).or(root.get("provider").filter(|nested| nested["choices"].is_array())).unwrap_or(&root);
    let usage = &body["usage"];
    let token_counts = usage["prompt_tokens"].as_u64().zip(usage["completion_tokens"].as_u64());
    let token_count =
        usage["total_tokens"].as_u64().max(token_counts.map(|(prompt, completion)| prompt.saturating_add(completion)));
    ParsedResponse {
        result: parse_message(response, body, now),
        // Every response uses tokens, so 0 means that the provider does not count them.
        token_count: token_count.filter(|token_count| *token_count > 0),
        cost: parse_cost(usage),
    }
}

fn parse_message(response: &HttpResponse, body: &Value, now: Time) -> Result<Message, ProviderError> {
    let choice = &body["choices"][0];
    let error = [&body["error"], &choice["error"]].into_iter().find(|error| !error.is_null());
    if error.is_some() || !response.status.is_success() {
        let error = error.unwrap_or(body);
        // Groq rejects model output that fails its validation, but `failed_generation` can often be parsed.
        let text = error["failed_generation"]
            .as_str()
            .ok_or_else(|| ErrorClassifier::new(response, error, now).classify_error())?;
        return Ok(Message {
            raw: json!({ "role": "assistant", "content": text }),
            is_truncated: false,
            served_by: None,
        });
    }
    let finish_reason = choice["finish_reason"].as_str().unwrap_or_default().to_lowercase();
    let has_refusal = choice["message"]["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty());
    let is_truncated = finish_reason.ends_with("length") || finish_reason == "max_tokens";
    if has_refusal || FILTERED_FINISH_REASONS.iter().any(|prefix| finish_reason.starts_with(prefix)) {
        return Err(ProviderError::new(FailureReason::Refused));
    }
    if finish_reason == "error" || !(choice["message"].is_object() || is_truncated) {
        return Err(ProviderError::new(FailureReason::Unavailable));
    }
    Ok(Message { raw: choice["message"].clone(), is_truncated, served_by: body["model"].as_str().map(Into::into) })
}

/// An error response, with the fields that determine its [`FailureReason`].
struct ErrorClassifier<'a> {
    response: &'a HttpResponse,
    error: &'a Value,
    /// The serialized `error`, in lower case.
    text: String,
    status: u64,
    now: Time,
}

impl<'a> ErrorClassifier<'a> {
    fn new(response: &'a HttpResponse, error: &'a Value, now: Time) -> Self {
        let body_status = error["code"].as_u64().or(error["code"].as_str().and_then(|code| code.parse().ok()));
        let status = if response.status.is_success() {
            body_status.unwrap_or_default()
        } else {
            response.status.as_u16().into()
        };
        Self { response, error, text: error.to_string().to_lowercase(), status, now }
    }

    fn contains_any(&self, markers: &[&str]) -> bool {
        markers.iter().any(|marker| self.text.contains(marker))
    }

    fn classify_error(&self) -> ProviderError {
        let Self { status, error, .. } = *self;
        let build_error =
            |reason| ProviderError { retry_after: self.parse_retry_after(), ..ProviderError::new(reason) };
        let build_auth_error = |retry_after: Duration, scope| ProviderError {
            retry_after: Some(retry_after),
            scope,
            ..build_error(FailureReason::Auth)
        };
        let is_rate_limited = status == 429 || error["metadata"]["error_type"] == "rate_limit_exceeded";
        if self.is_content_error() {
            build_error(FailureReason::Refused)
        } else if self.is_length_error() {
            build_error(FailureReason::TooLong)
        } else if (is_rate_limited && self.is_daily_limit())
            || (status == 402 && self.response.get_header("retry-after").is_none())
        {
            self.build_quota_error()
        } else if is_rate_limited || status == 402 {
            build_error(FailureReason::RateLimited)
        } else if status == 401
            || self.contains_any(&[
                "api key not valid", "api_key_invalid", "invalid_api_key", "invalid api key", "api key expired",
            ])
        {
            build_auth_error(DAY, ErrorScope::Provider)
        } else if self.contains_any(&["data policy", "privacy_restricted"]) {
            // An account setting causes this, so every other issue would fail too.
            ProviderError { reason: FailureReason::Unavailable, ..build_auth_error(HOUR, ErrorScope::Model) }
        } else if status == 403 && !self.contains_any(&["region", "country", "location"]) && error.is_object() {
            build_auth_error(HOUR, ErrorScope::Model)
        } else if self.contains_any(&["json_validate_failed", "tool_use_failed"]) {
            build_error(FailureReason::UnusableReply)
        } else if self.is_parameter_error() {
            ProviderError {
                parameters: self.find_rejected_parameters(),
                ..build_error(FailureReason::UnsupportedParameter)
            }
        } else {
            build_error(FailureReason::Unavailable)
        }
    }

    /// Checked first, because a moderation error quotes the issue, whose text could match the other checks.
    fn is_content_error(&self) -> bool {
        let mentions_filter =
            self.contains_any(&["content_policy", "content_filter", "moderation", "guardrail", "\"refusal\""]);
        self.error["metadata"].get("flagged_input").is_some()
            || (mentions_filter && self.status < 500 && self.status != 404)
    }

    fn is_length_error(&self) -> bool {
        self.status == 413
            || self.contains_any(&[
                "context_length", "context length", "context_size", "context window", "reduce the length",
            ])
            || (self.status < 500 && self.contains_any(&["too long", "request too large", "token count"]))
    }

    fn has_zero_quota(&self) -> bool {
        let mut headers = self.response.headers.iter();
        self.contains_any(&[
            "limit: 0,", "limit: 0;", "limit: 0\\", "limit: 0\"", "limit: 0 ", "limit: 0.", "\"quotavalue\":\"0\"",
        ]) || headers.any(|(name, value)| name.as_str().starts_with("x-ratelimit-limit") && value == "0")
    }

    fn is_daily_limit(&self) -> bool {
        self.has_zero_quota()
            || self.contains_any(&[
                "per-day", "per day", "perday", "per_day", "daily", "(tpd)", "(rpd)", "insufficient_quota",
                "per month", "monthly",
            ])
    }

    fn build_quota_error(&self) -> ProviderError {
        // Groq's daily quota is a rolling window, so its short retry delay is accurate. Gemini also reports a short
        // delay, but its quota resets at midnight Pacific time.
        let is_rolling = self.contains_any(&["(tpd)", "(rpd)"]);
        let reset_offset = if self.contains_any(&["quotaid"]) { GEMINI_RESET_OFFSET } else { Duration::ZERO };
        let next_reset = (self.now - reset_offset).truncate_to_day() + DAY + reset_offset;
        let stated =
            self.parse_retry_after().filter(|retry_after| is_rolling || retry_after.as_secs() > MINUTE.as_secs());
        let scope = if self.contains_any(&["free-models", "free_tier_daily"]) {
            ErrorScope::FreeModels
        } else if is_rolling || self.has_zero_quota() || self.contains_any(&["permodel"]) {
            ErrorScope::Model
        } else {
            ErrorScope::Provider
        };
        let retry_after = stated.unwrap_or(next_reset.duration_since(self.now));
        ProviderError { retry_after: Some(retry_after), scope, ..ProviderError::new(FailureReason::Quota) }
    }

    fn is_parameter_error(&self) -> bool {
        let mentions_parameter = !self.find_rejected_parameters().is_empty()
            || self.contains_any(&["unknown name", "extra_forbidden", "unsupported", "not support", "unrecognized"]);
        self.contains_any(&["support tool use", "--jinja", "constraint_filtered"])
            || (matches!(self.status, 400 | 422) && mentions_parameter)
    }

    fn find_rejected_parameters(&self) -> Vec<&'static str> {
        let named = OPTIONAL_PARAMETERS.iter().filter(|(name, _)| self.error["param"] == *name);
        named
            .chain(OPTIONAL_PARAMETERS.iter().filter(|(_, words)| self.contains_any(words)))
            .map(|(name, _)| *name)
            .collect()
    }

    fn parse_retry_after(&self) -> Option<Duration> {
        let details = self.error["details"].as_array().into_iter().flatten();
        let delay = details.filter_map(|detail| detail["retryDelay"].as_str()).next();
        let in_message =
            self.text.split_once("try again in ").and_then(|(_, rest)| rest.split([' ', '"', ',', ';']).next());
        let stated =
            self.response.get_header("retry-after").or(delay).or(in_message.map(|span| span.trim_end_matches('.')));
        stated.and_then(parse_duration).or_else(|| self.parse_reset_delay())
    }

    /// Returns the time until `X-RateLimit-Reset`, which OpenRouter gives in milliseconds since the Unix epoch.
    fn parse_reset_delay(&self) -> Option<Duration> {
        let at = self
            .response
            .get_header("x-ratelimit-reset")
            .or(self.error["metadata"]["headers"]["X-RateLimit-Reset"].as_str())?;
        Some(Duration::from_secs((at.parse::<i64>().ok()? / 1000 - self.now.0).try_into().ok()?))
    }
}

/// Parses durations such as `7`, `41.7`, `36s`, `250ms` and `2m59.56s`. A bare number is in seconds. `None` if
/// invalid.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = text.trim().replace("ms", "µ");
    let seconds = text.split_inclusive(char::is_alphabetic).map(|part| {
        let units = [('h', 3600.0), ('m', 60.0), ('s', 1.0), ('µ', 0.001)];
        let (number, unit) = units
            .into_iter()
            .find_map(|(letter, unit)| Some((part.strip_suffix(letter)?, unit)))
            .unwrap_or((part, 1.0));
        Some(number.parse::<f64>().ok()? * unit)
    });
    Duration::try_from_secs_f64(seconds.sum::<Option<f64>>()?.abs()).ok()
}

/// With a user's own provider key, OpenRouter's `cost` is only its fee, and the provider's charge is reported separately.
fn parse_cost(usage: &Value) -> Option<f64> {
    let parse_amount = |value: &Value| value.as_f64().filter(|amount| *amount >= 0.0);
    let upstream_cost =
        if usage["is_byok"] == true { parse_amount(&usage["cost_details"]["upstream_inference_cost"]) } else { None };
    [parse_amount(&usage["cost"]), upstream_cost].into_iter().flatten().reduce(|sum, amount| sum + amount)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_provider_duration_format_is_parsed() {
        let parse_millis = |text| super::parse_duration(text).map(|duration| duration.as_millis());
        assert_eq!(
            ["7", "36s", "250ms", "1h2m0.5s", "soon"].map(parse_millis),
            [Some(7000), Some(36_000), Some(250), Some(3_720_500), None]
        );
    }
}
