//! Set-up that several commands share: the sources, the app, or a read-only view of the ledger.

use anyhow::Result;

use super::{args::SourceArgs, output::print_stderr, signals};
use crate::{app::App, config::Settings, domain::Visibility, queue::IssueCatalog, source::Source};

impl SourceArgs {
    /// Returns the `SOURCE` arguments, or the configured sources if there are none.
    pub fn list_inputs(&self, settings: &Settings) -> Vec<String> {
        if self.sources.is_empty() { settings.list_sources() } else { self.sources.clone() }
    }

    /// Parses one source. A file takes its repository and visibility from `--repo` and `--public`.
    pub fn parse_source(&self, input: &str, app: &App) -> Result<Source> {
        Ok(match Source::parse(input, &app.forges)? {
            Source::File { path, .. } => {
                let visibility = if self.public { Visibility::Public } else { Visibility::Private };
                Source::File { path, repo: self.repo.clone(), visibility }
            }
            other => other,
        })
    }

    /// Parses every source, and fails at the first invalid one.
    pub fn resolve_sources(&self, settings: &Settings, app: &App) -> Result<Vec<Source>> {
        self.list_inputs(settings).iter().map(|input| self.parse_source(input, app)).collect()
    }
}

/// Opens the app. Fails if no ledger exists and no replica is configured to restore one.
pub fn open_existing_app(settings: &Settings) -> Result<App> {
    if !settings.has_replica() {
        settings.resolve_ledger_directory().ensure_ledger_exists()?;
    }
    App::new(settings, &signals::install_signal_handlers()?)
}

/// Runs `operation` on a snapshot of the ledger and the cache.
pub fn run_with_catalog<T>(settings: &Settings, operation: impl FnOnce(&IssueCatalog) -> Result<T>) -> Result<T> {
    let ledger = settings.open_read_only_ledger()?;
    let index = ledger.index();
    if let Some(seq) = index.iter_matching(|facets| facets.kind_name.is_empty()).next() {
        print_stderr(format_args!(
            "warning: line {seq} of the ledger is corrupt, so this result is incomplete: run `triage-ledger verify`"
        ));
    }
    operation(&IssueCatalog::new(
        index,
        &settings.open_cache(),
        &settings.resolve_repository_configs()?,
        settings.clock.now(),
    ))
}
