//! A combined view of the ledger and the repository caches.

use std::sync::{Arc, OnceLock};

use crate::{
    cache::{CacheStore, RepositoryCache},
    domain::{LabelConventions, RepositoryConfigs, Seq, Time},
    forge::ForgeRegistry,
    ledger::{Index, IssueHistory, RecordedRepo},
    triage::IssueView,
};

/// A read-only view of all issues at time `now`.
pub struct IssueCatalog<'a> {
    pub index: &'a Index,
    pub now: Time,
    cache: &'a CacheStore,
    configs: &'a RepositoryConfigs,
    /// Indexed by repository key. Each is loaded on first use.
    repos: Vec<OnceLock<RepoView>>,
}

/// A repository's cache and label conventions.
pub struct RepoView {
    /// `None` if the repository is not cached.
    pub cache: Option<Arc<RepositoryCache>>,
    pub conventions: LabelConventions,
}

/// The access level of a reader.
#[derive(Clone, Copy, PartialEq)]
pub enum ClientRole {
    /// A client with an access token or the read token, or the CLI.
    Authenticated,
    Anonymous,
}

impl<'a> IssueCatalog<'a> {
    /// Creates a catalog without loading any cache.
    pub fn new(index: &'a Index, cache: &'a CacheStore, configs: &'a RepositoryConfigs, now: Time) -> Self {
        let repos = (0..index.repositories().key_count()).map(|_| OnceLock::new()).collect();
        Self { index, now, cache, configs, repos }
    }

    /// Returns the cache and conventions of `repo`, loading them on first use.
    pub fn get_repo_view(&self, repo: &RecordedRepo) -> &RepoView {
        self.repos[repo.key as usize].get_or_init(|| {
            let config = self.configs.find_config(&repo.names);
            let cache = self.cache.find_repository(&repo.names, repo.origin);
            let conventions = match &cache {
                Some(cache) => cache.build_conventions(config),
                None => LabelConventions::without_history(config, &[]),
            };
            RepoView { cache, conventions }
        })
    }

    /// Builds the view of the issue that `history` belongs to.
    pub fn build_view<'b>(&'b self, repo: &RecordedRepo, history: IssueHistory<'b>) -> IssueView<'b> {
        let RepoView { cache, conventions } = self.get_repo_view(repo);
        IssueView::new(history.number(), history, conventions, cache.as_deref())
    }

    /// Builds the view of the issue that receipt `seq` is about.
    pub fn build_receipt_view(&self, seq: Seq) -> IssueView<'_> {
        self.build_view(self.index.get_repo(seq), self.index.find_receipt_history(seq))
    }

    /// Returns a warning if an approval in `repo` could not be sent.
    pub fn find_write_warning(&self, repo: &RecordedRepo, forges: &ForgeRegistry) -> Option<String> {
        if repo.origin.is_file() {
            return None;
        }
        let profile = match forges.find_forge(repo.name()) {
            Ok(forge) => forge.profile(),
            Err(error) => return Some(error.to_string()),
        };
        let variable = profile.token_variable;
        if !profile.has_token {
            return Some(format!("{variable} is not set, so an approval would be stored and never sent"));
        }
        let is_read_only = self.get_repo_view(repo).cache.as_ref()?.may_write == Some(false);
        is_read_only.then(|| format!("{variable} cannot write to {}, so an approval would fail", repo.name()))
    }

    /// Whether the stored texts of receipt `seq` may be shown to `role`. They need an access token, and redacted text is
    /// never shown.
    pub fn may_show_texts(&self, seq: Seq, role: ClientRole) -> bool {
        role == ClientRole::Authenticated && !self.index.find_receipt_history(seq).compute_state().is_redacted(seq)
    }
}
