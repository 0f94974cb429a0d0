//! Tracks pending scans and the results of finished ones.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use tracing::{info, warn};

use super::backoff::compute_backoff;
use crate::{
    domain::{SECOND, Time},
    forge::ForgeErrorKind,
    ledger::report_error,
    model::Suspension,
    scan::{ScanOptions, ScanSummary},
    source::Source,
    system::error::ErrorReport,
};

/// A batch of webhook deliveries is scanned this long after its last delivery.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(250);
/// A batch is scanned at most this long after its first delivery.
const MAX_DEBOUNCE_DELAY: Duration = Duration::from_secs(3);
/// The delay before a retry when another process holds the scan lock.
const BUSY_RETRY_DELAY: Duration = Duration::from_secs(2);

/// The state of the scanner thread, which the routes also read.
#[derive(Default)]
pub struct ScannerState {
    /// The sources that `serve` was started with, except those removed on the page.
    pub configured_sources: Vec<Source>,
    /// Shared with the running scan.
    pub(super) removed_sources: Arc<Mutex<Vec<Source>>>,
    pub(super) is_full_scan_requested: bool,
    /// Set by a manual scan request: the next scan tries each model despite its cooldown.
    pub(super) ignore_cooldowns: bool,
    delivery_batch: Option<DeliveryBatch>,
    is_running: bool,
    /// When a full scan starts without being requested.
    pub next_retry: Option<Time>,
    pub last_scan: Option<Time>,
    pub last_delivery: Option<Time>,
    /// The page reloads its data when this changes.
    pub finished_scan_count: u64,
    /// The number of issues that are pending a decision.
    pub pending_count: usize,
    /// The number of consecutive failed scans.
    pub failed_scan_count: u32,
    /// The error that prevented the last scan from starting.
    pub error: Option<ErrorReport>,
    /// The reasons why the last scan left issues undecided.
    pub backlog: Vec<ErrorReport>,
    /// Keyed by source name.
    pub results: BTreeMap<String, SourceResult>,
}

/// The scan status of one source.
#[derive(Clone, Default)]
pub struct SourceResult {
    /// The time of the last successful scan.
    pub last_scan: Option<Time>,
    pub error: Option<ErrorReport>,
}

/// Webhook deliveries whose scan has not started.
struct DeliveryBatch {
    sources: Vec<Source>,
    first_at: Instant,
    last_at: Instant,
}

/// The next action of the scanner thread.
pub(super) enum ScannerTask {
    Scan(ScanJob),
    Wait(Duration),
}

/// The parameters of one scan.
pub(super) struct ScanJob {
    /// `None` for all sources.
    pub sources: Option<Vec<Source>>,
    /// Set for a manual scan.
    pub ignore_cooldowns: bool,
}

impl ScannerState {
    /// Creates the initial state, in which a full scan is requested.
    pub fn new(configured_sources: Vec<Source>) -> Self {
        Self { configured_sources, is_full_scan_requested: true, ..Self::default() }
    }

    /// Stops scanning `source`, also in the running scan.
    pub fn remove_source(&mut self, source: &Source) {
        self.configured_sources.retain(|configured| configured != source);
        self.results.remove(&source.to_string());
        self.removed_sources.lock().expect("the mutex is not poisoned").push(source.clone());
    }

    /// Returns whether a scan is running or requested.
    pub fn is_busy(&self) -> bool {
        self.is_running || self.is_full_scan_requested || self.delivery_batch.is_some()
    }

    /// Adds `source` to the current batch, and restarts the debounce delay.
    pub(super) fn add_delivery(&mut self, source: Source) {
        let now = Instant::now();
        let batch =
            self.delivery_batch.get_or_insert(DeliveryBatch { sources: Vec::new(), first_at: now, last_at: now });
        batch.last_at = now;
        if !batch.sources.contains(&source) {
            batch.sources.push(source);
        }
    }

    /// Returns the next scan and marks it as running, or returns the time to wait for one.
    pub(super) fn take_next_task(&mut self, now: Time) -> ScannerTask {
        let batch_delay = self
            .delivery_batch
            .as_ref()
            .map(|batch| (batch.last_at + DEBOUNCE_DELAY).min(batch.first_at + MAX_DEBOUNCE_DELAY) - Instant::now());
        let retry_delay = self.next_retry.map(|time| time.duration_since(now));
        let is_full_scan = std::mem::take(&mut self.is_full_scan_requested) || retry_delay == Some(Duration::ZERO);
        if !is_full_scan && batch_delay != Some(Duration::ZERO) {
            return ScannerTask::Wait(batch_delay.into_iter().chain(retry_delay).min().unwrap_or(Duration::MAX));
        }
        self.is_running = true;
        self.removed_sources = Arc::default();
        let batch = self.delivery_batch.take();
        let sources = if is_full_scan {
            self.next_retry = None;
            None
        } else {
            batch.map(|batch| batch.sources)
        };
        ScannerTask::Scan(ScanJob { sources, ignore_cooldowns: std::mem::take(&mut self.ignore_cooldowns) })
    }

    /// Sets `next_retry` to `time`, unless it is already earlier.
    fn schedule_retry(&mut self, time: Time) {
        self.next_retry = Some(self.next_retry.map_or(time, |scheduled| scheduled.min(time)));
    }

    fn list_errors(&self) -> Vec<String> {
        let source_errors =
            self.results.iter().filter_map(|(source, result)| Some(format!("{source}: {}", result.error.as_ref()?)));
        let backlog = self.backlog.iter().map(ErrorReport::to_string);
        self.error.iter().map(ErrorReport::to_string).chain(source_errors).chain(backlog).collect()
    }

    /// Records the `result` of a scan and schedules any retry. Logs it if it is the first scan, appended receipts, or
    /// changed the list of errors.
    pub(super) fn finish_scan(&mut self, result: Result<Option<ScanSummary>>, options: &ScanOptions, now: Time) {
        let previous_errors = self.list_errors();
        self.is_running = false;
        self.finished_scan_count += 1;
        self.error = result.as_ref().err().map(report_error);
        let summary = match result {
            Ok(Some(summary)) => {
                self.apply_summary(&summary, options, now);
                summary
            }
            // Another process is scanning.
            Ok(None) => {
                self.ignore_cooldowns |= options.ignore_cooldowns;
                return self.schedule_retry(now + BUSY_RETRY_DELAY);
            }
            Err(_) => {
                self.failed_scan_count += 1;
                self.schedule_retry(now + compute_backoff(self.failed_scan_count));
                ScanSummary::default()
            }
        };
        let errors = self.list_errors();
        let has_recorded = summary.decided_count + summary.failed_count + summary.outcome_count > 0;
        if has_recorded || errors != previous_errors || self.last_scan.is_none() {
            let line = [vec![summary.to_string()], errors, Vec::from_iter(summary.notices)].concat().join("; ");
            if self.failed_scan_count > 0 { warn!("{line}") } else { info!("{line}") }
        }
        self.last_scan = Some(now);
    }

    fn apply_summary(&mut self, summary: &ScanSummary, options: &ScanOptions, now: Time) {
        let is_full_scan = !options.is_partial;
        let has_failed = summary.has_failed() || summary.sources.iter().any(|report| report.error.is_some());
        if is_full_scan || has_failed {
            self.failed_scan_count = if has_failed { self.failed_scan_count + 1 } else { 0 };
        }
        if is_full_scan || summary.remaining_count > 0 || summary.fetch_error.is_some() {
            self.pending_count = summary.remaining_count + summary.postponed_count;
            self.backlog = summary.describe_backlog();
        }
        if let Some(ForgeErrorKind::RateLimited { until }) =
            summary.fetch_error.as_ref().and_then(ForgeErrorKind::from_error)
        {
            self.schedule_retry(until + SECOND);
        }
        for report in &summary.sources {
            let result = self.results.entry(report.source.to_string()).or_default();
            result.error = report.error.as_ref().map(report_error);
            if report.error.is_none() {
                result.last_scan = Some(now);
            }
            match report.error.as_ref().and_then(ForgeErrorKind::from_error) {
                Some(ForgeErrorKind::RateLimited { until }) => self.schedule_retry(until + SECOND),
                Some(ForgeErrorKind::Unavailable) => self.schedule_retry(now + compute_backoff(self.failed_scan_count)),
                _ => {}
            }
        }
        if let Some(Suspension::Budget { until } | Suspension::Cooldown { until, .. }) = &summary.suspension
            && summary.remaining_count > 0
        {
            self.schedule_retry((*until).max(now) + SECOND);
        }
    }
}
