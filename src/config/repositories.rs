//! Resolves each repository's triage settings.

use anyhow::{Context, Error, Result, ensure};

use super::{Settings, file::RepoTable};
use crate::domain::{
    DEFAULT_CATEGORIES, DUPLICATE, RepoRef, RepositoryConfig, RepositoryConfigs, strip_host_prefix, text,
};

impl Settings {
    /// Returns the default settings and each repository's overrides. Fails on an invalid name or category list.
    pub fn resolve_repository_configs(&self) -> Result<RepositoryConfigs> {
        let mut overrides = Vec::new();
        for (name, table) in &self.file.repos {
            let mut repo: RepoRef = name.parse().map_err(Error::msg).context("in triage-ledger.toml")?;
            // The ledger records no host for GitHub.
            repo.host.take_if(|host| self.is_github_host(host));
            overrides.push((repo, self.build_config(table).context("in triage-ledger.toml")?));
        }
        Ok(RepositoryConfigs { default: self.build_config(&RepoTable::default())?, overrides })
    }

    fn is_github_host(&self, host: &str) -> bool {
        let api_url = self.variables.get("GITHUB_API_URL").and_then(|url| url.parse::<reqwest::Url>().ok());
        strip_host_prefix(host) == "github.com"
            || api_url.is_some_and(|url| strip_host_prefix(url.authority()) == strip_host_prefix(host))
    }

    fn build_config(&self, table: &RepoTable) -> Result<RepositoryConfig> {
        let mut config = RepositoryConfig::with_categories(&self.resolve_category_names(table));
        let has_own_category = config.categories.iter().any(|category| category.name != DUPLICATE);
        ensure!(has_own_category, "the categories need one other than `duplicate`, as in bug,feature,question");
        for (name, entry) in &table.categories {
            if let Some(category) = config.categories.iter_mut().find(|category| category.name == name.to_lowercase()) {
                category.description = text::to_single_line(&entry.description, usize::MAX);
                category.labels = entry.labels.clone();
            }
        }
        let maintainers = self.file.maintainers.iter().chain(&table.maintainers);
        Ok(RepositoryConfig {
            instructions: normalize_line_endings(&table.instructions),
            never_suggest: table.never_suggest.clone(),
            skip_pull_requests: table.pull_requests == Some(false),
            include_bots: table.bots,
            maintainers: maintainers.map(|login| login.trim().trim_start_matches('@').into()).collect(),
            waiting_label: table.waiting_label.clone().or(self.file.waiting_label.clone()),
            waiting_days: table.waiting_days.or(self.file.waiting_days).unwrap_or(config.waiting_days),
            replies: table
                .replies
                .iter()
                .map(|(name, text)| (name.clone(), text.trim().replace("\r\n", "\n")))
                .collect(),
            ..config
        })
    }

    /// A flag or a variable overrides the repository's own categories, which override the file's top-level ones.
    fn resolve_category_names(&self, table: &RepoTable) -> String {
        let repository_categories: Vec<String> = table.categories.keys().cloned().collect();
        let in_file = [&repository_categories, &self.file.categories].into_iter().find(|names| !names.is_empty());
        let names = self.variables.get("TRIAGE_CATEGORIES").or(in_file.map(|names| names.join(",")));
        names.unwrap_or(DEFAULT_CATEGORIES.into())
    }
}

/// An editor's line endings must not change a prompt's hash.
fn normalize_line_endings(text: &str) -> String {
    text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}
