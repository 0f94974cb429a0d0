//! The scanner thread. It scans on the schedule, on a manual request, after a webhook delivery, and when a retry
//! delay ends.

use std::{ops::ControlFlow, sync::mpsc::Receiver};

use anyhow::Result;
use tracing::warn;

use super::{
    Service,
    scan_state::{ScanJob, ScannerTask},
};
use crate::{
    domain::IssueNumber,
    ledger::{Index, LockKind},
    scan::{self, ScanOptions},
    source::Source,
    system::memory,
};

/// How many old issues are embedded between checks for a pending scan.
const EMBEDDING_BATCH_SIZE: usize = 64;

impl Service {
    /// Requests a scan of all sources, and returns immediately.
    pub fn request_full_scan(&self) {
        self.lock_scanner_state().is_full_scan_requested = true;
        self.wake_scanner();
    }

    /// Requests a scan of all sources that ignores model cooldowns.
    pub fn request_manual_scan(&self) {
        self.lock_scanner_state().ignore_cooldowns = true;
        self.request_full_scan();
    }

    /// Requests a scan of `source`. Requests in quick succession are merged into one scan.
    pub fn request_debounced_scan(&self, source: Source) {
        self.lock_scanner_state().add_delivery(source);
        self.wake_scanner();
    }

    /// Returns the configured sources, followed by the repositories added on the page.
    pub fn list_sources(&self, index: &Index) -> Vec<Source> {
        let mut sources = self.lock_scanner_state().configured_sources.clone();
        for repo in index.repositories().iter().filter(|repo| repo.is_watched) {
            if !repo.names.iter().any(|name| sources.contains(&Source::Forge(name.clone()))) {
                sources.push(Source::Forge(repo.name().clone()));
            }
        }
        sources
    }

    /// Runs scans until shutdown, and embeds old issues while idle. A message on `wakeups` ends a wait.
    pub(super) fn run_scanner(&self, wakeups: &Receiver<()>) {
        let mut has_history_to_embed = false;
        while !self.app.shutdown.is_requested() {
            let task = self.lock_scanner_state().take_next_task(self.app.now());
            match task {
                ScannerTask::Scan(job) => {
                    self.run_scan(job);
                    has_history_to_embed = true;
                }
                ScannerTask::Wait(_) if has_history_to_embed => {
                    has_history_to_embed = match self.embed_history_batch() {
                        Ok(flow) => flow.is_continue(),
                        Err(error) => {
                            warn!("cannot embed old issues: {error:#}");
                            false
                        }
                    };
                }
                ScannerTask::Wait(timeout) => {
                    let _ = wakeups.recv_timeout(timeout);
                }
            }
        }
    }

    fn run_scan(&self, ScanJob { sources, ignore_cooldowns }: ScanJob) {
        let options = ScanOptions {
            continue_on_error: true,
            removed_sources: self.lock_scanner_state().removed_sources.clone(),
            is_partial: sources.is_some(),
            ignore_cooldowns,
            allow_private_source: self.config.allow_private_source,
            ..ScanOptions::default()
        };
        let sources = match sources {
            Some(sources) => Ok(sources),
            None => self.app.ledger.read_index().map(|index| self.list_sources(&index)),
        };
        let report_progress =
            |done_count, total_count| self.lock_scanner_state().pending_count = total_count - done_count;
        let result = sources.and_then(|sources| {
            scan::scan_sources(&self.app, &self.config.models, &sources, &options, &report_progress)
        });
        memory::release_free_pages();
        // Syncing with the replica may have added unsent approvals.
        self.wake_sender();
        self.lock_scanner_state().finish_scan(result, &options, self.app.now());
    }

    /// Embeds one batch of old issues. Returns `Break` if none remain, there is no encoder, or the scan lock is held.
    fn embed_history_batch(&self) -> Result<ControlFlow<()>> {
        let Some(encoder) = &self.app.encoder else { return Ok(ControlFlow::Break(())) };
        let Some(_scan_lock) = self.app.ledger.directory.try_lock(LockKind::Scan)? else {
            return Ok(ControlFlow::Break(()));
        };
        let repos: Vec<_> =
            self.app.ledger.read_index()?.repositories().iter().map(|repo| (repo.names.clone(), repo.origin)).collect();
        for cache in repos.iter().filter_map(|(names, origin)| self.app.cache.find_repository(names, *origin)) {
            let embeddings = cache.load_embeddings(&encoder.compute_cache_key())?;
            let missing = cache
                .iter_entries()
                .rev()
                .filter(|entry| !entry.is_redacted && embeddings.get(entry.issue.number).is_none());
            let missing: Vec<IssueNumber> =
                missing.map(|entry| entry.issue.number).take(EMBEDDING_BATCH_SIZE).collect();
            if !missing.is_empty() {
                encoder.embed_missing_issues(&cache, missing.into_iter())?;
                return Ok(ControlFlow::Continue(()));
            }
        }
        encoder.unload_model();
        memory::release_free_pages();
        Ok(ControlFlow::Break(()))
    }
}
