//! The `run` command.

use anyhow::{Result, bail, ensure};

use super::{
    args::{ScanArgs, SourceArgs},
    exit::ExitStatus,
    output::{print_stderr, print_stdout, run_with_progress},
    signals::install_signal_handlers,
};
use crate::{
    app::App,
    config::Settings,
    domain::text::pluralize,
    forge::ForgeErrorKind,
    ledger::Corruption,
    scan::{self, ScanOptions, ScanSummary, SourceReport},
};

/// Scans each source once. Returns `ExitStatus::Failure` if a decision or a source failed. Does nothing if another scan
/// holds the lock.
pub fn run_scan(settings: &Settings, sources: &SourceArgs, args: &ScanArgs) -> Result<ExitStatus> {
    let app = App::new(settings, &install_signal_handlers()?)?;
    let sources = sources.resolve_sources(settings, &app)?;
    ensure!(!sources.is_empty(), "no source to scan: pass owner/repo or a file, or set TRIAGE_SOURCES");
    let models = settings.resolve_models()?;
    let options = ScanOptions {
        dry_run: args.dry_run,
        limit: args.limit,
        issue: args.issue,
        redo: args.redo,
        allow_private_source: args.private_source.private,
        ignore_cooldowns: args.issue.is_some(),
        ..ScanOptions::default()
    };
    let Some(summary) = run_with_progress(|progress| scan::scan_sources(&app, &models, &sources, &options, progress))?
    else {
        print_stderr("skipped: another scan is running in this ledger directory");
        return Ok(ExitStatus::Success);
    };
    if summary.sources.iter().any(|report| report.error.is_none()) || summary.decided_count + summary.failed_count > 0 {
        print_summary(&summary, args.dry_run)?;
    }
    let is_success = !summary.has_failed() && summary.sources.iter().all(|report| report.error.is_none());
    report_errors(summary.sources)?;
    Ok(ExitStatus::from_condition(is_success))
}

fn print_summary(summary: &ScanSummary, is_dry_run: bool) -> Result<()> {
    if is_dry_run {
        for line in &summary.dry_run_lines {
            print_stdout(line)?;
        }
        print_stderr(format_args!("{} pending", pluralize(summary.remaining_count, "issue")));
    } else {
        print_stdout(summary)?;
        for report in summary.describe_backlog() {
            print_stderr(report);
        }
        for remark in &summary.notices {
            print_stderr(remark);
        }
    }
    Ok(())
}

/// Prints the sources' errors. A rate limit or an outage is transient, and only leaves issues pending. Any other
/// error is a configuration error, and the last of those is returned instead of printed.
fn report_errors(reports: Vec<SourceReport>) -> Result<()> {
    let mut last_message = None;
    for report in reports {
        let Some((message, error)) = report.format_error().zip(report.error) else { continue };
        if error.is::<Corruption>() {
            return Err(error);
        }
        let is_transient = matches!(
            ForgeErrorKind::from_error(&error),
            Some(ForgeErrorKind::RateLimited { .. } | ForgeErrorKind::Unavailable)
        );
        if is_transient {
            print_stderr(format_args!("error: {message}"));
        } else if let Some(previous) = last_message.replace(message) {
            print_stderr(format_args!("error: {previous}"));
        }
    }
    match last_message {
        Some(message) => bail!(message),
        None => Ok(()),
    }
}
