//! Updates a repository's cache from its forge or from a file.

use anyhow::Result;

use super::{
    ScanSummary,
    identity::{self, AdmissionPolicy},
    list_repository_names,
    redactions::collect_redactions,
};
use crate::{
    app::App,
    cache::{RemovalReason, RepositoryCache},
    domain::{DAY, IssueNumber, RepoName, Repository, RepositoryConfig, Seq},
    forge::{self, Forge, ForgeError, ForgeErrorKind, RetryPolicy, SyncMode},
    ledger::ReceiptKind,
    source::IssueListing,
    triage::IssueView,
};

/// If more issues lack events, the repository-wide event listing is tried first.
const MAX_INDIVIDUAL_EVENT_FETCHES: usize = 8;
/// One page of that listing is allowed for this many issues that lack events.
const ISSUES_PER_EVENT_PAGE: usize = 4;
/// After this many issues have failed with a server error, the forge is assumed to be unavailable.
const MAX_SERVER_ERRORS: usize = 3;
const MAX_EVENT_PAGES: usize = 25;

/// Returns the completely synced cache, or an error, so that nothing is decided on partial data. Fetched data is
/// saved in both cases. Without `admission`, nothing is appended to the ledger. Call it under the scan lock.
pub fn fetch_repository(
    app: &App,
    repo: &RepoName,
    admission: Option<&AdmissionPolicy>,
    summary: &mut ScanSummary,
) -> Result<RepositoryCache> {
    let forge = app.forges.find_forge(repo)?;
    let repository = match forge.fetch_repository(&repo.path, RetryPolicy::Retry) {
        Err(error) if error.kind == ForgeErrorKind::NotFound && admission.is_some() => {
            identity::mark_repository_missing(app, |recorded| recorded.find_by_name(repo))?;
            return Err(error.into());
        }
        repository => repository?,
    };
    if let Some(admission) = admission {
        admission.check_repository(app, &repository)?;
        identity::record_identity(app, repo, &repository)?;
        summary.repositories.push(repository.clone());
    }
    let mut fetch = RepositoryFetch::open(app, repository)?;
    let fetched = fetch.sync_issues(forge).and_then(|()| fetch.refresh_summaries());
    // The details affect only lanes and answers, so a failure here does not delay the other decisions.
    let completed = fetched.and_then(|()| match fetch.fetch_missing_details(forge) {
        Err(error)
            if matches!(
                ForgeErrorKind::from_error(&error),
                Some(ForgeErrorKind::RateLimited { .. } | ForgeErrorKind::Unavailable)
            ) =>
        {
            summary.fetch_error = Some(error);
            fetch.refresh_summaries()
        }
        completed => completed,
    });
    fetch.cache.save()?;
    completed?;
    Ok(fetch.cache)
}

/// Writes a file's `listing` to its repository's cache, and returns the cache.
pub fn cache_listing(app: &App, listing: IssueListing) -> Result<RepositoryCache> {
    let mut fetch = RepositoryFetch::open(app, listing.repository.clone())?;
    listing.write_to_cache(&mut fetch.cache)?;
    fetch.refresh_summaries()?;
    fetch.cache.save()?;
    Ok(fetch.cache)
}

struct RepositoryFetch<'a> {
    app: &'a App,
    cache: RepositoryCache,
    config: &'a RepositoryConfig,
    first_name: RepoName,
    /// The issues that the ledger records as open.
    expected_issues: Vec<IssueNumber>,
    last_action: Seq,
}

impl<'a> RepositoryFetch<'a> {
    fn open(app: &'a App, repository: Repository) -> Result<Self> {
        let index = app.ledger.read_index()?;
        let recorded = index.repositories().find_by_identity(&repository.name(), repository.origin);
        let iter_histories = || recorded.into_iter().flat_map(|recorded| index.iter_repo_histories(recorded.key));
        let open = iter_histories().filter(|history| {
            let state = history.compute_state();
            state.current_decision.is_some() && state.is_open
        });
        let mut fetch = Self {
            app,
            config: app.configs.find_config(&list_repository_names(&repository, recorded)),
            first_name: recorded.map_or(repository.name(), |recorded| recorded.first_name.clone()),
            expected_issues: open.map(|history| history.number()).collect(),
            last_action: iter_histories()
                .filter_map(|history| history.iter_seqs_of_kind(ReceiptKind::Action).next_back())
                .max()
                .unwrap_or_default(),
            cache: app.cache.open_repository(repository),
        };
        if let Some(recorded) = recorded {
            fetch.cache.set_redactions(collect_redactions(&index, recorded)?);
        }
        Ok(fetch)
    }

    fn refresh_summaries(&mut self) -> Result<()> {
        self.cache.refresh_thread_summaries(self.config, &self.first_name)
    }

    fn sync_issues(&mut self, forge: &dyn Forge) -> Result<()> {
        let cache = &mut self.cache;
        let repo = cache.repository.clone();
        let is_full_sync = !(cache.last_full_sync..cache.last_full_sync + DAY).contains(&self.app.now());
        if is_full_sync && forge.profile().has_token {
            cache.set_field(|cache| &mut cache.issue_types, forge.fetch_issue_types(&repo)?);
        }
        // A missing write permission is checked on every scan, since the user may grant it at any time.
        if (is_full_sync || cache.may_write == Some(false)) && forge.profile().has_token {
            cache.set_field(|cache| &mut cache.may_write, forge.fetch_write_permission(&repo)?);
        }
        forge.sync_repository(cache, if is_full_sync { SyncMode::Full } else { SyncMode::Incremental })?;
        for &number in &self.expected_issues {
            cache.expect_issue(number);
        }
        // A paginated listing is not a snapshot, so each absent issue is fetched individually.
        for number in cache.unconfirmed_issues().clone() {
            if cache.get_entry(number).is_some_and(|entry| !entry.issue.open)
                && self.expected_issues.binary_search(&number).is_err()
            {
                cache.remove_issue(number, None);
                continue;
            }
            match forge.fetch_issue(&repo, number) {
                Ok(fetched) => cache.upsert_issue(fetched)?,
                Err(error) => match error.kind {
                    ForgeErrorKind::NotFound => cache.remove_issue(number, Some(RemovalReason::Deleted)),
                    ForgeErrorKind::Moved => cache.remove_issue(number, Some(RemovalReason::Moved)),
                    // The issue was transferred to a repository that the token cannot read.
                    ForgeErrorKind::Forbidden => cache.mark_confirmed(number),
                    _ => return Err(error.into()),
                },
            }
        }
        cache.set_field(|cache| &mut cache.last_synced_action, self.last_action);
        Ok(())
    }

    /// Fetches the events and comments of single issues, where they determine the lane or may be outdated.
    fn fetch_missing_details(&mut self, forge: &dyn Forge) -> Result<()> {
        let repo = self.cache.repository.clone();
        let mut server_errors = Vec::new();
        let mut lacking_events = self.select_open_issues(|view| {
            let has_only_labels = !view.issue.labels.is_empty() && !view.has_non_label_maintainer_activity();
            view.entry.is_some_and(|entry| entry.lacks_events())
                && (has_only_labels || view.iter_waiting_labels().next().is_some())
        })?;
        if lacking_events.len() > MAX_INDIVIDUAL_EVENT_FETCHES
            && let Some(recent) =
                forge.fetch_recent_events(&repo, (lacking_events.len() / ISSUES_PER_EVENT_PAGE).min(MAX_EVENT_PAGES))?
        {
            let cache = &self.cache;
            let is_covered = |number: &mut IssueNumber| {
                cache.get_entry(*number).is_some_and(|entry| entry.issue.created > recent.complete_after)
            };
            for number in lacking_events.extract_if(.., is_covered).collect::<Vec<_>>() {
                let issue_events = recent.events.iter().filter(|(issue, _)| *issue == number);
                self.cache.replace_events(number, issue_events.map(|(_, event)| event.clone()).collect());
            }
        }
        for number in lacking_events {
            if let Some(events) = skip_failed_issue(forge.fetch_events(&repo, number), &mut server_errors)? {
                self.cache.replace_events(number, events);
            }
        }
        let mut lacking_comments = self.select_open_issues(|view| {
            view.entry.is_some_and(|entry| entry.lacks_comments())
                && (!view.has_maintainer_activity() || view.has_information_request())
        })?;
        lacking_comments.extend(
            self.cache
                .iter_entries()
                .filter(|entry| entry.may_contain_deleted_comments())
                .map(|entry| entry.issue.number),
        );
        for number in lacking_comments {
            if let Some(comments) = skip_failed_issue(forge.fetch_comments(&repo, number), &mut server_errors)? {
                self.cache.replace_comments(number, comments)?;
            }
        }
        match server_errors.pop() {
            Some(error) => Err(error.into()),
            None => self.refresh_summaries(),
        }
    }

    /// Returns the open, included issues that satisfy `predicate`.
    fn select_open_issues(&self, predicate: impl Fn(&IssueView) -> bool) -> Result<Vec<IssueNumber>> {
        let index = self.app.ledger.read_index()?;
        let cache = &self.cache;
        let repo = index
            .repositories()
            .find_by_identity(&cache.repository.name(), cache.repository.origin)
            .map(|recorded| recorded.key);
        let conventions = cache.build_conventions(self.config);
        let open = cache
            .iter_entries()
            .filter(|entry| entry.issue.open && cache.is_visible(entry) && self.config.includes_issue(&entry.issue));
        let build_view = |number| IssueView::new(number, index.find_history(repo, number), &conventions, Some(cache));
        Ok(open.map(|entry| entry.issue.number).filter(|number| predicate(&build_view(*number))).collect())
    }
}

/// Maps the failure of a request about one issue to `None`, so that the other issues are still fetched. A server error
/// is pushed to `server_errors`, and is returned once there are [`MAX_SERVER_ERRORS`] of them.
fn skip_failed_issue<T>(result: forge::Result<T>, server_errors: &mut Vec<ForgeError>) -> forge::Result<Option<T>> {
    let error = match result {
        Ok(value) => return Ok(Some(value)),
        Err(error) => error,
    };
    match error.kind {
        ForgeErrorKind::NotFound | ForgeErrorKind::Moved | ForgeErrorKind::Forbidden => {}
        ForgeErrorKind::Unavailable if server_errors.len() < MAX_SERVER_ERRORS => server_errors.push(error),
        _ => return Err(error),
    }
    Ok(None)
}
