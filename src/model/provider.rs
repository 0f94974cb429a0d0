//! The configured models, and the providers that serve them.

use std::{sync::Arc, time::Duration};

use reqwest::Url;
use serde::Deserialize;

use crate::domain::{Budget, Hash};

/// The name of the built-in model, in settings and in receipts.
pub const BUILTIN: &str = "builtin";
const CREDENTIALS_HASH_CHARS: usize = 8;

/// One entry of the fallback chain.
#[derive(Clone)]
pub enum Model {
    Builtin,
    Chat { name: String, provider: Arc<Provider> },
}

impl Model {
    /// Returns the configured name, or [`BUILTIN`].
    pub fn name(&self) -> &str {
        match self {
            Self::Builtin => BUILTIN,
            Self::Chat { name, .. } => name,
        }
    }

    /// Returns the provider, or `None` for the built-in model.
    pub fn provider(&self) -> Option<&Provider> {
        match self {
            Self::Builtin => None,
            Self::Chat { provider, .. } => Some(provider),
        }
    }
}

/// Returns the budget of each provider in `models`, keyed by provider name.
pub fn collect_budgets(models: &[Model]) -> std::collections::BTreeMap<String, Budget> {
    models.iter().filter_map(Model::provider).map(|provider| (provider.name.clone(), provider.budget)).collect()
}

/// An OpenAI-compatible endpoint. It does not implement `Debug`, because it holds an API key.
pub struct Provider {
    pub name: String,
    pub base_url: Url,
    pub key: Option<String>,
    pub protocol: Protocol,
    pub timeout: Duration,
    pub budget: Budget,
    pub requests_per_minute: Option<u32>,
    /// Whether it may receive text from private repositories.
    pub allow_private: bool,
}

impl Provider {
    /// Returns a hash of `base_url` and `key` that is too short to reveal the key.
    pub(super) fn hash_credentials(&self) -> String {
        Hash::digest(format!("{} {}", self.base_url, self.key.as_deref().unwrap_or_default())).to_short_hex()
            [..CREDENTIALS_HASH_CHARS]
            .into()
    }
}

/// How a provider's models return a verdict: as one JSON object, or as tool calls.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(ascii_case_insensitive)]
pub enum Protocol {
    #[default]
    Json,
    Tools,
}
