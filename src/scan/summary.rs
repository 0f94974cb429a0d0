//! The counts, notices and errors of a scan.

use std::{collections::BTreeSet, fmt};

use super::{
    error::{PrivateSourceError, RepoError},
    plan::ScanPlan,
};
use crate::{
    domain::{
        Repository,
        text::{pluralize, to_single_line},
    },
    ledger::{Receipt, Record},
    model::Suspension,
    source::Source,
    system::error::ErrorReport,
};

const MAX_TITLE_CHARS: usize = 200;

/// The result of scanning one source.
pub struct SourceReport {
    pub source: Source,
    /// The error that ended the scan of this source.
    pub error: Option<anyhow::Error>,
}

impl SourceReport {
    /// Formats the error, prefixed with the source unless the message already names it.
    pub fn format_error(&self) -> Option<String> {
        let error = self.error.as_ref()?;
        let names_source =
            !matches!(self.source, Source::Forge(_)) || error.is::<RepoError>() || error.is::<PrivateSourceError>();
        Some(if names_source { format!("{error:#}") } else { format!("{}: {error:#}", self.source) })
    }
}

/// The result of one scan over all sources.
#[derive(Default)]
pub struct ScanSummary {
    pub decided_count: usize,
    /// Open issues that needed no decision.
    pub skipped_count: usize,
    pub failed_count: usize,
    pub token_count: u64,
    pub outcome_count: usize,
    /// Issues that are still pending, including the failed ones.
    pub remaining_count: usize,
    /// Issues in backoff after repeated failures.
    pub postponed_count: usize,
    /// Decided by `builtin`, and not reviewed.
    upgradable_count: usize,
    /// Messages for the user about conditions that did not prevent a decision.
    pub notices: BTreeSet<String>,
    /// Why no model was available, if that ended the scan.
    pub suspension: Option<Suspension>,
    last_failure: Option<String>,
    /// The error that left comments or label events unfetched.
    pub fetch_error: Option<anyhow::Error>,
    pub sources: Vec<SourceReport>,
    /// The repositories that were fetched from a forge.
    pub repositories: Vec<Repository>,
    /// One line for each pending issue of a dry run.
    pub dry_run_lines: Vec<String>,
}

impl ScanSummary {
    /// Counts the issues that `--limit` applies to.
    pub(super) fn count_attempted(&self) -> usize {
        self.decided_count + self.failed_count + self.dry_run_lines.len()
    }

    /// Adds the counts of `plan`.
    pub(super) fn add_plan_counts(&mut self, plan: &ScanPlan) {
        self.remaining_count += plan.pending.len();
        self.skipped_count += plan.skipped_count;
        self.postponed_count += plan.postponed_count;
        self.upgradable_count += plan.upgradable_count;
    }

    /// Adds one line for each pending issue of `plan`.
    pub(super) fn add_dry_run_lines(&mut self, plan: &ScanPlan) {
        let name = plan.cache.repository.name();
        let pending = plan.pending.iter().filter_map(|pending| plan.cache.get_entry(pending.number));
        self.dry_run_lines.extend(pending.map(|entry| {
            format!("{name}#{}\t{}", entry.issue.number, to_single_line(&entry.issue.title, MAX_TITLE_CHARS))
        }));
    }

    /// Counts a decision or a failure, and its tokens.
    pub(super) fn count_receipt(&mut self, receipt: &Receipt) {
        let Some(spending) = receipt.spending() else { return };
        self.token_count = spending.usage.iter().fold(self.token_count, |sum, usage| sum.saturating_add(usage.tokens));
        if let Record::Decision(decision) = &receipt.record {
            self.decided_count += 1;
            self.remaining_count -= 1;
            let failed_attempts = spending.attempts.iter().filter(|attempt| attempt.model != decision.model);
            self.notices.extend(failed_attempts.map(|attempt| attempt.outcome.describe_failure(&attempt.model)));
        } else if let Some(attempt) = spending.attempts.last() {
            self.failed_count += 1;
            self.last_failure = Some(attempt.outcome.describe_failure(&attempt.model));
        }
    }

    /// Adds a notice about `--redo`. Called after the first scan with a provider.
    pub(super) fn add_redo_notice(&mut self) {
        if self.upgradable_count > 0 {
            let advice = "to have your provider decide them again, remove builtin from MODEL_NAME and use `run --redo`";
            self.notices.insert(format!("builtin decided {} open issues; {advice}", self.upgradable_count));
        }
    }

    /// Whether a failure left issues undecided. An exhausted budget is not a failure.
    pub fn has_failed(&self) -> bool {
        self.failed_count > 0 || matches!(self.suspension, Some(Suspension::Cooldown { .. }))
    }

    /// Reports how many issues are still pending, why, and when they are retried.
    pub fn describe_backlog(&self) -> Vec<ErrorReport> {
        let mut reports = Vec::new();
        if self.remaining_count > 0 {
            let remaining = pluralize(self.remaining_count, "issue");
            let message = match (&self.suspension, &self.last_failure) {
                (Some(Suspension::Budget { until }), _) => {
                    format!("{remaining} left: today's budget is reached, and triage resumes at {until}")
                }
                (Some(Suspension::Cooldown { until, reason }), _) => {
                    format!("{remaining} left: {reason}; the next attempt is at {until} or later")
                }
                (None, Some(failure)) => format!("{remaining} left for the next scan: {failure}"),
                (None, None) => format!("{remaining} left for the next scan"),
            };
            let hint =
                (self.failed_count > 0).then_some("`show` on the failure receipt prints the provider's response");
            reports.push(ErrorReport::new(message, hint));
        }
        if let Some(error) = &self.fetch_error {
            reports.push(ErrorReport::new(
                format!("some comments or label events are not fetched yet, so some lanes are unknown: {error}"),
                None,
            ));
        }
        if self.postponed_count > 0 {
            let message = format!(
                "{} postponed after repeated failures, or after three provider decisions today",
                pluralize(self.postponed_count, "issue")
            );
            reports.push(ErrorReport::new(message, Some("`run --issue N` retries one now")));
        }
        reports
    }
}

impl fmt::Display for ScanSummary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} decided, {} skipped, {} failed, {} tokens",
            self.decided_count, self.skipped_count, self.failed_count, self.token_count
        )?;
        if self.outcome_count > 0 { write!(f, ", {}", pluralize(self.outcome_count, "outcome")) } else { Ok(()) }
    }
}
