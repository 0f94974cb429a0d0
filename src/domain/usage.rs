//! The usage and cost of provider calls, and the cooldowns that their failures cause.

use serde::{Deserialize, Serialize};

use super::Time;

/// The totals of the calls about one issue, whether or not they produced a verdict.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ModelUsage {
    /// As the providers reported them; `None` if a response reported no count.
    pub tokens: Option<u64>,
    /// In US dollars, where a provider reported it.
    pub cost: Option<f64>,
    pub attempts: Vec<FailedAttempt>,
    pub usage: Vec<Usage>,
    #[serde(rename = "rests")]
    pub cooldowns: Vec<Cooldown>,
}

impl ModelUsage {
    /// Adds `usage` to its provider's entry and to `cost`.
    pub fn add_usage(&mut self, usage: &Usage) {
        usage.add_to(&mut self.usage);
        self.cost = add_costs(self.cost, usage.cost);
    }
}

/// A call that produced no verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FailedAttempt {
    pub model: String,
    pub outcome: FailureReason,
}

/// Why a call produced no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum FailureReason {
    RateLimited,
    Quota,
    Auth,
    UnsupportedParameter,
    TooLong,
    UnusableReply,
    Refused,
    #[serde(other)]
    Unavailable,
}

impl FailureReason {
    /// Returns a sentence about the failure that starts with `model`.
    pub fn describe_failure(self, model: &str) -> String {
        let description = match self {
            Self::RateLimited => "is rate-limited",
            Self::Quota => "has used up its quota",
            Self::Auth => {
                "cannot be used: the provider rejected its API key (check MODEL_API_KEY or the provider's key_variable; a new key is tried immediately)"
            }
            Self::UnsupportedParameter => "rejected a request parameter",
            Self::TooLong => "rejected the request as too long",
            Self::UnusableReply => "returned no usable category",
            Self::Refused => "declined to answer",
            Self::Unavailable => "is unavailable (check its name and URL)",
        };
        format!("{model} {description}")
    }
}

/// The requests to one provider. Tokens that it did not report are estimated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Usage {
    pub provider: String,
    pub requests: u64,
    pub tokens: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub cost: Option<f64>,
}

impl Usage {
    /// Adds this usage to its provider's entry in `totals`, creating the entry if necessary.
    pub fn add_to(&self, totals: &mut Vec<Self>) {
        match totals.iter_mut().find(|total| total.provider == self.provider) {
            Some(total) => {
                total.requests = total.requests.saturating_add(self.requests);
                total.tokens = total.tokens.saturating_add(self.tokens);
                total.cost = add_costs(total.cost, self.cost);
            }
            None => totals.push(self.clone()),
        }
    }
}

/// The sum is rounded to a billionth of a dollar, so that it prints without floating-point noise.
fn add_costs(first: Option<f64>, second: Option<f64>) -> Option<f64> {
    let sum = first.unwrap_or_default() + second.unwrap_or_default();
    (first.is_some() || second.is_some()).then_some((sum * 1e9).round() / 1e9)
}

/// One provider's limits for a UTC day.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Budget {
    pub requests: u64,
    pub tokens: u64,
    pub dollars: Option<f64>,
}

/// How long a model is paused, and how to call it afterwards. The ledger stores it, so that a restart wastes no
/// request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Cooldown {
    pub provider: String,
    /// `None` covers all of the provider's models, and `:free` all of its free ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Eight digits of a hash of the URL and the API key. A change to either ends the cooldown.
    #[serde(rename = "access")]
    pub credentials_hash: String,
    pub outcome: FailureReason,
    pub until: Time,
    /// Consecutive failures. Zero means that the model responds again.
    #[serde(rename = "strikes")]
    pub failure_count: u32,
    /// The request parameters that the model rejects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "without")]
    pub unsupported_parameters: Vec<String>,
    /// The output limit that the model needs, if the default is too low.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "room")]
    pub output_token_limit: Option<u64>,
}
