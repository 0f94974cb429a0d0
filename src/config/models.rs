//! Resolves the list of models, each with its provider.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};

use super::{Settings, file::ProviderTable, settings::parse_url};
use crate::{
    domain::{Budget, DAY},
    model::{BUILTIN, Model, Provider},
};

const DEFAULT_REQUESTS_PER_DAY: u64 = 200;
const DEFAULT_TOKENS_PER_DAY: u64 = 250_000;
const DEFAULT_TIMEOUT_SECONDS: f64 = 60.0;
const WHOLE_NUMBER: &str = "a whole number from 0 up, in digits alone";

/// Which values of `MODEL_ALLOW_PRIVATE` allow a provider to read private text.
#[derive(Clone, Copy, PartialEq)]
enum PrivateAccessPolicy {
    /// Only the provider's name.
    NameOnly,
    /// Also `1`, `true`, `yes` or `on`.
    NameOrYes,
}

impl Settings {
    /// Returns the models in fallback order; `builtin` alone if none is configured.
    pub fn resolve_models(&self) -> Result<Vec<Model>> {
        let tables = &self.file.providers;
        let mut names = self.variables.parse_list("MODEL_NAME").unwrap_or(self.file.models.clone());
        let variable_provider = self.build_provider_from_variables(&names)?;
        if names.is_empty() {
            names = tables.iter().flat_map(|table| table.models.clone()).collect();
        }
        let mut models: Vec<Model> = Vec::new();
        for name in names {
            if models.iter().any(|model| model.name() == name) {
                continue;
            }
            let serving_tables: Vec<&ProviderTable> =
                tables.iter().filter(|table| table.models.contains(&name)).collect();
            if name == BUILTIN {
                models.push(Model::Builtin);
            } else if serving_tables.is_empty() {
                let build_error =
                    || format!("no provider has the model {name:?}: set MODEL_BASE_URL, or use `builtin`");
                let provider = variable_provider.clone().with_context(build_error)?;
                models.push(Model::Chat { name, provider });
            } else {
                for table in serving_tables {
                    // `MODEL_ALLOW_PRIVATE=1` must not apply to several providers, since only one of them may be trusted.
                    let is_only_provider = tables.len() == 1 && variable_provider.is_none();
                    let consent =
                        if is_only_provider { PrivateAccessPolicy::NameOrYes } else { PrivateAccessPolicy::NameOnly };
                    models.push(Model::Chat { name: name.clone(), provider: self.build_provider(table, consent)? });
                }
            }
        }
        Ok(if models.is_empty() { vec![Model::Builtin] } else { models })
    }

    /// Returns each provider's budget. Invalid model settings give an empty map, so that they do not prevent a
    /// report.
    pub fn resolve_budgets(&self) -> BTreeMap<String, Budget> {
        crate::model::collect_budgets(&self.resolve_models().unwrap_or_default())
    }

    fn build_provider_from_variables(&self, names: &[String]) -> Result<Option<Arc<Provider>>> {
        const KEY: &str = "MODEL_API_KEY";
        let has_key = self.variables.get(KEY).is_some();
        let Some(base_url) = self.variables.get("MODEL_BASE_URL") else {
            let is_used = self.file.providers.iter().any(|table| table.key_variable.as_deref() == Some(KEY));
            ensure!(
                !has_key || is_used,
                "{KEY} is set without MODEL_BASE_URL: add the provider's URL, or unset the key"
            );
            return Ok(None);
        };
        ensure!(!names.is_empty(), "MODEL_BASE_URL is set without MODEL_NAME: set the name of the model to call");
        parse_url(&base_url, "MODEL_BASE_URL")?;
        let table = ProviderTable { base_url, key_variable: has_key.then(|| KEY.into()), ..ProviderTable::default() };
        self.build_provider(&table, PrivateAccessPolicy::NameOrYes).map(Some)
    }

    fn build_provider(&self, table: &ProviderTable, consent: PrivateAccessPolicy) -> Result<Arc<Provider>> {
        let Self { variables, file, .. } = self;
        let base_url = table.base_url.trim_end_matches('/').trim_end_matches("/chat/completions");
        let base_url = parse_url(base_url, "a provider's base_url")?;
        let name = table.name.clone().unwrap_or_else(|| base_url.authority().into());
        // The error omits the variable's name, in case the user wrote the API key itself there.
        let read_key = |variable| {
            variables.get(variable).with_context(|| format!("the variable that {name}'s key_variable names is not set"))
        };
        let timeout = variables
            .parse_value("MODEL_TIMEOUT", "a number of seconds")?
            .or(file.timeout)
            .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        ensure!(
            timeout > 0.0 && timeout <= DAY.as_secs_f64(),
            "MODEL_TIMEOUT must be a number of seconds above 0, and at most a day"
        );
        let allowed = variables.parse_list("MODEL_ALLOW_PRIVATE").unwrap_or_default();
        let allows_any = allowed.iter().any(|word| ["1", "true", "yes", "on"].contains(&word.to_lowercase().as_str()));
        let protocol = variables.parse_value("MODEL_PROTOCOL", "`json` or `tools`")?;
        Ok(Arc::new(Provider {
            key: table.key_variable.as_deref().map(read_key).transpose()?,
            protocol: table.protocol.or(protocol).or(file.protocol).unwrap_or_default(),
            timeout: Duration::from_secs_f64(timeout),
            budget: self.resolve_budget(table)?,
            requests_per_minute: table.requests_per_minute.filter(|rate| *rate > 0),
            allow_private: table.allow_private
                || allowed.contains(&name)
                || (allows_any && consent == PrivateAccessPolicy::NameOrYes),
            name,
            base_url,
        }))
    }

    fn resolve_budget(&self, table: &ProviderTable) -> Result<Budget> {
        let Self { variables, file, .. } = self;
        let requests = variables.parse_value("MODEL_REQUESTS_PER_DAY", WHOLE_NUMBER)?;
        let tokens = variables.parse_value("MODEL_TOKENS_PER_DAY", WHOLE_NUMBER)?;
        let dollars = variables.parse_value("MODEL_DOLLARS_PER_DAY", "a number such as 0.50")?;
        let dollars = table.dollars_per_day.or(dollars).or(file.dollars_per_day);
        ensure!(dollars.is_none_or(|dollars| dollars >= 0.0), "a budget in dollars must be a number from 0 up");
        Ok(Budget {
            requests: table.requests_per_day.or(requests).or(file.requests_per_day).unwrap_or(DEFAULT_REQUESTS_PER_DAY),
            tokens: table.tokens_per_day.or(tokens).or(file.tokens_per_day).unwrap_or(DEFAULT_TOKENS_PER_DAY),
            dollars,
        })
    }
}
