//! One pass over all sources, under the scan lock.

use std::{fs, path::Path};

use anyhow::Result;

use super::{
    ProgressCallback, ScanOptions, ScanSummary, SourceReport, cache_listing,
    execute::Scan,
    fetch_repository,
    identity::{self, AdmissionPolicy},
    plan::{ScanPlan, is_provider_decision},
    purge_cache,
};
use crate::{
    app::App,
    cache::RepositoryCache,
    forge::ForgeErrorKind,
    ledger::LockKind,
    model::Model,
    source::{IssueListing, Source},
};

/// The cache file that names the source at which the last scan reached a rate limit.
const RESUME_FILE: &str = "resume-source";

/// Scans `sources`. Returns `None` if another process holds the scan lock. An error means that nothing was scanned;
/// the errors of single sources are in the summary.
pub fn scan_sources(
    app: &App,
    models: &[Model],
    sources: &[Source],
    options: &ScanOptions,
    progress: ProgressCallback,
) -> Result<Option<ScanSummary>> {
    let admission = AdmissionPolicy::new(app, options.allow_private_source)?;
    let mut files: Vec<Result<Vec<IssueListing>>> = Vec::new();
    for source in sources {
        match read_source(app, source, &admission) {
            Err(error) if !options.continue_on_error => return Err(error),
            file => files.push(file),
        }
    }
    // A repository that has become private must be detected even if the ledger is not writable.
    let lock = lock_and_prepare(app, options).inspect_err(|_| identity::check_unscanned_repositories(app, &[]));
    let Some(_scan_lock) = lock? else { return Ok(None) };
    // The ledger may just have been restored from the replica.
    let admission = AdmissionPolicy::new(app, options.allow_private_source)?;
    let mut scan =
        Scan { app, models, options, progress, chain: None, summary: ScanSummary::default(), current_source: None };
    let had_provider = app.ledger.read_index()?.facets().iter().any(is_provider_decision);
    let mut queue: Vec<_> = sources.iter().zip(files).collect();
    // Otherwise a small rate limit would always run out before the last sources.
    let resume_path = app.cache.directory().join(RESUME_FILE);
    let resume_name = fs::read_to_string(&resume_path).unwrap_or_default();
    queue.rotate_left(sources.iter().position(|source| source.to_string() == resume_name).unwrap_or_default());
    for (source, file) in queue {
        if app.shutdown.is_requested() {
            break;
        }
        if options.is_removed(source) {
            continue;
        }
        scan.current_source = Some(source);
        let scanned = file.and_then(|listings| scan.scan_source(source, listings, &admission));
        scan.summary.sources.push(SourceReport { source: source.clone(), error: scanned.err() });
    }
    if !options.dry_run && !options.is_partial {
        identity::check_unscanned_repositories(app, &scan.summary.repositories);
        save_resume_source(&resume_path, &scan.summary);
    }
    if !had_provider && models.iter().any(|model| model.provider().is_some()) {
        scan.summary.add_redo_notice();
    }
    if !options.dry_run {
        app.ledger.record_last_seen();
    }
    Ok(Some(scan.summary))
}

/// Reads the listings of a file source, and checks each against `admission`. A forge source has none.
pub fn read_source(app: &App, source: &Source, admission: &AdmissionPolicy) -> Result<Vec<IssueListing>> {
    let listings = super::read_listings(app, source)?;
    for listing in &listings {
        admission.check_repository(app, &listing.repository)?;
    }
    Ok(listings)
}

fn lock_and_prepare(app: &App, options: &ScanOptions) -> Result<Option<fs::File>> {
    let Some(lock) = app.ledger.try_lock(LockKind::Scan)? else { return Ok(None) };
    if !options.dry_run || app.ledger.replica().is_some() {
        app.ledger.prepare_for_writes()?;
    }
    app.cache.unload_repositories();
    purge_cache(app)?;
    Ok(Some(lock))
}

/// Errors are ignored, because the file affects only the order of the sources.
fn save_resume_source(path: &Path, summary: &ScanSummary) {
    let is_rate_limited = |report: &&SourceReport| {
        matches!(report.error.as_ref().and_then(ForgeErrorKind::from_error), Some(ForgeErrorKind::RateLimited { .. }))
    };
    let _ = match summary.sources.iter().find(is_rate_limited) {
        Some(report) => fs::write(path, report.source.to_string()),
        None => fs::remove_file(path),
    };
}

impl Scan<'_> {
    fn scan_source(&mut self, source: &Source, listings: Vec<IssueListing>, admission: &AdmissionPolicy) -> Result<()> {
        if let Source::Forge(repo) = source {
            let cache =
                fetch_repository(self.app, repo, (!self.options.dry_run).then_some(admission), &mut self.summary)?;
            if self.options.is_removed(source) {
                return Ok(());
            }
            if !self.options.dry_run {
                identity::record_rescan(self.app, &cache.repository)?;
            }
            return self.scan_repository(&cache);
        }
        for listing in listings {
            admission.check_repository(self.app, &listing.repository)?;
            self.scan_repository(&cache_listing(self.app, listing)?)?;
        }
        Ok(())
    }

    fn scan_repository(&mut self, cache: &RepositoryCache) -> Result<()> {
        let model_names: Vec<&str> = self.models.iter().map(Model::name).collect();
        let index = self.app.ledger.read_index()?;
        let mut plan = ScanPlan::new(&index, cache, &self.app.configs, &model_names, self.options, self.app.now())?;
        drop(index);
        let remaining_limit =
            self.options.limit.map_or(usize::MAX, |limit| limit.saturating_sub(self.summary.count_attempted()));
        self.summary.add_plan_counts(&plan);
        plan.pending.truncate(remaining_limit);
        if self.options.dry_run {
            self.summary.add_dry_run_lines(&plan);
            return Ok(());
        }
        self.execute_plan(plan)
    }
}
