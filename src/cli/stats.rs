//! The `stats` command.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    args::ListArgs,
    context::run_with_catalog,
    exit::ExitStatus,
    output::{self, format_dollars, format_optional, format_percent, format_table, print_stdout, row},
};
use crate::{
    config::Settings,
    domain::text::pluralize,
    report::{DecisionCounts, Finding, Stats},
};

const MAX_DAY_ROWS: usize = 14;

/// Prints the statistics of the receipts that match the filters.
pub fn run_stats(settings: &Settings, args: ListArgs) -> Result<ExitStatus> {
    let filter = args.filters.parse_filters(settings.clock.now())?;
    let stats = run_with_catalog(settings, |catalog| {
        output::warn_if_unknown_repo(catalog.index, filter.repo.as_ref());
        Stats::new(catalog, &filter, &settings.resolve_budgets())
    })?;
    if args.json {
        print_stdout(serde_json::json!(stats))?;
        return Ok(ExitStatus::Success);
    }
    print_review_summary(&stats)?;
    print_spending(&stats)?;
    print_stdout(format_args!(
        "\n{}: {} on {}, {}",
        pluralize(stats.receipts, "receipt"),
        pluralize(stats.decisions as usize, "decision"),
        pluralize(stats.distinct_prompts as usize, "distinct prompt"),
        pluralize(stats.failures as usize, "failure")
    ))?;
    let tables = [
        format_breakdown("model", &stats.by_model, usize::MAX),
        format_breakdown("category", &stats.by_verdict, usize::MAX),
        format_breakdown("day", &stats.by_day, MAX_DAY_ROWS),
        output::format_detection_table(&stats.detections),
        format_response_times(&stats),
    ];
    for table in tables.into_iter().flatten() {
        print_stdout(format_args!("\n{table}"))?;
    }
    print_stdout(if stats.findings.is_empty() { "\nFindings: none" } else { "\nFindings" })?;
    for finding in &stats.findings {
        print_finding(finding)?;
    }
    Ok(ExitStatus::Success)
}

/// Returns a list such as `3 written, 1 failed`, without the counts that are zero.
fn format_counts<T: std::fmt::Display>(counts: impl IntoIterator<Item = (u64, T)>) -> String {
    let nonzero = counts.into_iter().filter(|(count, _)| *count > 0);
    nonzero.map(|(count, name)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
}

fn print_review_summary(Stats { agreement, agreement_in_reviews, gate, backlog, .. }: &Stats) -> Result<()> {
    let lanes = format_counts(backlog.iter().map(|(lane, count)| (*count as u64, lane.to_string())));
    print_stdout(format_args!("Backlog    {}", if lanes.is_empty() { "none" } else { &lanes }))?;
    match agreement.compute_rate().map(format_percent) {
        Some(rate) => print_stdout(format_args!(
            "Agreement  {rate}: maintainers agreed with {} of the {} that they judged",
            agreement.agreed,
            pluralize(agreement.judged as usize, "decision")
        ))?,
        None => print_stdout("Agreement  none yet: no maintainer has judged a decision")?,
    }
    if agreement.judged > 0 {
        let reviews = agreement_in_reviews;
        print_stdout(format_args!(
            "           {} of {} in reviews; {} of {} by labels in the repository",
            reviews.agreed,
            reviews.judged,
            agreement.agreed - reviews.agreed,
            agreement.judged - reviews.judged
        ))?;
    }
    let deliveries = format_counts([
        (gate.sent, "written"),
        (gate.sending, "not sent yet"),
        (gate.not_to_send, "with nothing to write"),
        (gate.stale, "stale"),
        (gate.failed, "failed"),
    ]);
    let deliveries = if deliveries.is_empty() { deliveries } else { format!(" ({deliveries})") };
    let unjudged = format_counts([(gate.dismissed, "dismissed"), (gate.snoozed, "snoozed")]);
    let unjudged = if unjudged.is_empty() { unjudged } else { format!(", {unjudged}") };
    print_stdout(format_args!(
        "Reviews    {} proposed: {} approved{deliveries}, {} rejected{unjudged}, {} not reviewed",
        gate.proposed, gate.approved, gate.rejected, gate.unreviewed
    ))
}

fn print_spending(stats: &Stats) -> Result<()> {
    let qualifier = if stats.is_cost_partial { "at least " } else { "" };
    let cost = stats.cost.map(|cost| format!(", costing {qualifier}{}", format_dollars(cost))).unwrap_or_default();
    print_stdout(format_args!("Tokens     {} in total{cost}", stats.tokens))?;
    for usage in &stats.budgets {
        let today = &usage.today;
        let format_limit = |limit: Option<String>| limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
        let tokens = format_limit(usage.budget.map(|budget| budget.tokens.to_string()));
        let requests = format_limit(usage.budget.map(|budget| budget.requests.to_string()));
        let limit = usage.budget.and_then(|budget| budget.dollars);
        let cost = today
            .cost
            .or(limit.map(|_| 0.0))
            .map(|cost| format!(", {}{}", format_dollars(cost), format_limit(limit.map(format_dollars))));
        let cost = cost.unwrap_or_default();
        print_stdout(format_args!(
            "           today at {}: {}{tokens} tokens, {}{requests} requests{cost}",
            today.provider, today.tokens, today.requests
        ))?;
    }
    Ok(())
}

fn format_breakdown(
    heading: &str,
    counts_by_name: &BTreeMap<String, DecisionCounts>,
    max_rows: usize,
) -> Option<String> {
    let mut rows = vec![row![heading, "decisions", "tokens", "failed calls", "judged", "agreed"]];
    for (name, DecisionCounts { decisions, tokens, failed_calls, agreement }) in
        counts_by_name.iter().skip(counts_by_name.len().saturating_sub(max_rows))
    {
        rows.push(row![
            name,
            decisions,
            tokens,
            failed_calls,
            agreement.judged,
            format_optional(agreement.compute_rate().map(format_percent))
        ]);
    }
    (!counts_by_name.is_empty()).then(|| format_table(&rows))
}

fn format_response_times(stats: &Stats) -> Option<String> {
    let mut rows = vec![row!["week of", "opened", "responded to", "median hours to first response"]];
    rows.extend(
        stats
            .first_response
            .iter()
            .map(|week| row![week.week, week.opened, week.answered, format_optional(week.median_hours)]),
    );
    stats.first_response.iter().any(|week| week.answered > 0).then(|| format_table(&rows))
}

fn print_finding(finding: &Finding) -> Result<()> {
    print_stdout(format_args!("  {}", finding.message))?;
    for example in &finding.examples {
        let receipts: Vec<String> = example.receipts.iter().map(ToString::to_string).collect();
        let noun = if receipts.len() == 1 { "receipt" } else { "receipts" };
        print_stdout(format_args!("    {}#{}: {noun} {}", example.repo, example.issue_id, receipts.join(", ")))?;
    }
    if finding.examples.iter().map(|example| example.receipts.len()).sum::<usize>() < finding.count {
        print_stdout(format_args!("    list all {}: triage-ledger log --finding {}", finding.count, finding.id))?;
    }
    Ok(())
}
