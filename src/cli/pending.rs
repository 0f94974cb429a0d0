//! The `pending` and `replies` commands.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Write},
};

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    args::ListArgs,
    context::run_with_catalog,
    describe,
    exit::ExitStatus,
    output::{
        MAX_TABLE_ROWS, format_optional, format_percent, format_table, print_stderr, print_stdout, row,
        warn_if_unknown_repo,
    },
};
use crate::{
    config::Settings,
    domain::{
        RepoRef,
        text::{escape_controls, pluralize, to_single_line},
    },
    ledger::RecordedRepo,
    model::builtin::list_saved_replies,
    queue::{Card, ClientRole, IssueCatalog, Queue, QueueFilterArgs},
    report::describe_unknown_repo,
    system::shutdown::ShutdownToken,
};

const MAX_TITLE_CHARS: usize = 60;

/// Prints the queue to standard output, and its summary and warnings to standard error.
pub fn run_pending(settings: &Settings, args: ListArgs, filters: QueueFilterArgs) -> Result<ExitStatus> {
    let now = settings.clock.now();
    let query = filters.parse_filters(args.filters.parse_filters(now)?, now)?;
    run_with_catalog(settings, |catalog| {
        warn_if_unknown_repo(catalog.index, query.filter.repo.as_ref());
        let queue = Queue::new(catalog, &query)?;
        let mut stdout = BufWriter::new(io::stdout().lock());
        for chunk in queue.decisions.chunks(MAX_TABLE_ROWS) {
            let mut rows = vec![row![
                "receipt", "lane", "issue", "priority", "category", "confidence", "will change", "title", "reason"
            ]];
            for seq in chunk {
                let card = Card::new(catalog, *seq, ClientRole::Authenticated)?;
                if args.json {
                    writeln!(stdout, "{}", escape_controls(&card.to_json(catalog)?.to_string()))?
                } else {
                    rows.push(build_row(&card))
                }
            }
            if !args.json {
                writeln!(stdout, "{}", format_table(&rows))?;
            }
        }
        stdout.flush()?;
        print_stderr(summarize_queue(&queue));
        print_write_warnings(settings, catalog, &queue)?;
        Ok(ExitStatus::Success)
    })
}

/// Returns a line such as `8 issues need you. Also: 26 suggested, 57 settled (list them with --lane NAME)`.
fn summarize_queue(queue: &Queue) -> String {
    let summary = match queue.count_needing_maintainer() {
        0 => "No issues need you.".to_string(),
        1 => "1 issue needs you.".to_string(),
        issue_count => format!("{issue_count} issues need you."),
    };
    let other_lanes = queue.counts.iter().filter(|(lane, count)| **count > 0 && !lane.needs_maintainer());
    let other_counts: Vec<String> = other_lanes.map(|(lane, count)| format!("{count} {lane}")).collect();
    if other_counts.is_empty() {
        return summary;
    }
    format!("{summary} Also: {} (list them with --lane NAME)", other_counts.join(", "))
}

fn build_row(card: &Card) -> Vec<String> {
    let mut changes = card.plan.describe_writes();
    if card.reply.is_some() {
        changes.push("(reply drafted)".into());
    }
    row![
        card.receipt.seq,
        card.lane.to_string(),
        card.receipt.subject.format_reference(),
        format_optional(card.decision.priority),
        describe::summarize_receipt(&card.receipt),
        format_optional(card.decision.confidence.map(format_percent)),
        changes.join(", "),
        to_single_line(card.receipt.subject.title.as_deref().unwrap_or_default(), MAX_TITLE_CHARS),
        card.why
    ]
}

fn print_write_warnings(settings: &Settings, catalog: &IssueCatalog, queue: &Queue) -> Result<()> {
    let forges = settings.build_forge_registry(&ShutdownToken::default())?;
    let keys: BTreeSet<_> = queue.decisions.iter().map(|seq| catalog.index.get_repo(*seq).key).collect();
    let repos = keys.into_iter().map(|key| catalog.index.repositories().get(key));
    let warnings: BTreeSet<String> = repos.filter_map(|repo| catalog.find_write_warning(repo, &forges)).collect();
    for warning in warnings {
        print_stderr(warning);
    }
    if let unsent_count @ 1.. = catalog.index.list_unsent_reviews().len() {
        print_stderr(format_args!(
            "{} not sent yet: run `triage-ledger approve` to finish sending",
            pluralize(unsent_count, "review")
        ));
    }
    Ok(())
}

/// Prints the saved replies of every repository, or only of `repo_filter`. Fails if that repository is unknown.
pub fn run_replies(settings: &Settings, repo_filter: Option<&RepoRef>, json: bool) -> Result<ExitStatus> {
    run_with_catalog(settings, |catalog| {
        let repositories = catalog.index.repositories();
        let repos: Vec<&RecordedRepo> = match repo_filter {
            Some(name) => {
                vec![
                    repositories
                        .resolve_reference(name)
                        .with_context(|| describe_unknown_repo(catalog.index, name).unwrap_or_default())?,
                ]
            }
            None => repositories.iter().collect(),
        };
        let mut reply_count = 0;
        for repo in repos {
            let view = catalog.get_repo_view(repo);
            for reply in list_saved_replies(&view.conventions.config, view.cache.as_deref())? {
                reply_count += 1;
                if json {
                    print_stdout(
                        json!({ "name": reply.name, "text": reply.text, "uses": reply.use_count, "repo": repo.name() }),
                    )?;
                } else {
                    let text = reply.text.replace('\n', "\n    ");
                    print_stdout(format_args!(
                        "{}  ({}, {})\n    {text}\n",
                        reply.name,
                        repo.name(),
                        pluralize(reply.use_count, "use")
                    ))?;
                }
            }
        }
        if reply_count == 0 {
            print_stderr("no saved replies: add them under [repos.\"owner/name\".replies] in triage-ledger.toml");
        }
        Ok(ExitStatus::Success)
    })
}
