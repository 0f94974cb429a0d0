//! The `approve`, `reject`, `dismiss`, `snooze` and `undo` commands.

use anyhow::Result;

use super::{
    args::{ApproveArgs, ReviewArgs, ReviewerArgs},
    context::open_existing_app,
    describe,
    exit::ExitStatus,
    output::{print_stderr, print_stdout},
};
use crate::{
    app::App,
    config::{OWNER, Settings},
    domain::{Seq, text::pluralize},
    forge::ForgeErrorKind,
    gate::{
        self, ApprovalComparison, ApprovalRequest, PreparedReview, ReplySource, ReviewAction, ReviewError,
        ReviewRequest, Reviewer,
    },
    ledger::{ActionEvent, Index, Receipt, Record, ReviewInterface},
    report,
    system::files,
    triage::ReviewOverrides,
};

/// Stores the approvals, and then sends every unsent review. Returns `ExitStatus::Failure` if one is rejected or not sent.
pub fn run_approve(settings: &Settings, args: ApproveArgs) -> Result<ExitStatus> {
    let from_file = args.comment_file.as_deref().map(files::read_text_file).transpose()?;
    let reply = from_file
        .map(ReplySource::Text)
        .or(args.reply.map(ReplySource::Saved))
        .or(args.comment.then_some(ReplySource::Draft));
    let overrides = ReviewOverrides {
        category: args.verdict,
        labels: args.labels,
        priority: args.priority,
        duplicate_of: args.duplicate_of,
        ask: args.ask,
        close: args.close,
    };
    let action = ReviewAction::Approve(Box::new(ApprovalRequest { overrides, reply, ..ApprovalRequest::default() }));
    let app = open_existing_app(settings)?;
    if args.dry_run {
        let requests = build_requests(&app, &args.decisions, &action, &args.reviewer)?;
        let prepared =
            gate::preview_reviews(&app, &requests, &Reviewer { name: OWNER.into(), via: ReviewInterface::Cli })?;
        return print_results(&requests, prepared, print_plan);
    }
    app.ledger.prepare_for_writes()?;
    if args.decisions.is_empty() && app.ledger.read_index()?.list_unsent_reviews().is_empty() {
        print_stderr("there is no unsent approval; `triage-ledger pending` lists what can be approved");
    }
    let requests = build_requests(&app, &args.decisions, &action, &args.reviewer)?;
    let results = store_reviews(&app, &requests, &args.reviewer)?;
    let is_amending = results.iter().any(|result| get_unsent_match(result) == Some(ApprovalComparison::Different));
    // Repeating the same command after a crash is not an error: it sends the stored approval.
    let (requests, results): (Vec<_>, Vec<_>) = requests
        .into_iter()
        .zip(results)
        .filter(|(_, result)| get_unsent_match(result) != Some(ApprovalComparison::Same))
        .unzip();
    let store_exit = print_results(&requests, results, |receipt| print_receipt(&receipt));
    if is_amending {
        print_stderr(
            "nothing was sent: `undo` the stored approval first, or send it unchanged with `triage-ledger approve`",
        );
        return store_exit;
    }
    let send_exit = send_reviews(&app)?;
    Ok(store_exit?.and(send_exit))
}

/// Stores `action` for each decision. Only an undo writes to the repository.
pub fn run_review(settings: &Settings, args: &ReviewArgs, action: ReviewAction) -> Result<ExitStatus> {
    let app = open_existing_app(settings)?;
    app.ledger.prepare_for_writes()?;
    let requests = build_requests(&app, &args.decisions, &action, &args.reviewer)?;
    let results = store_reviews(&app, &requests, &args.reviewer)?;
    let store_exit = print_results(&requests, results, |receipt| print_receipt(&receipt));
    let send_exit = if matches!(action, ReviewAction::Undo { .. }) { send_reviews(&app)? } else { ExitStatus::Success };
    Ok(store_exit?.and(send_exit))
}

fn get_unsent_match(result: &Result<Receipt>) -> Option<ApprovalComparison> {
    result.as_ref().err()?.downcast_ref::<ReviewError>()?.unsent
}

/// Resolves each reference. A number is passed on unchecked, because the gate rejects one that is not a decision.
fn build_requests(
    app: &App,
    references: &[String],
    action: &ReviewAction,
    reviewer: &ReviewerArgs,
) -> Result<Vec<ReviewRequest>> {
    let index = app.ledger.read_index()?;
    let build_request = |reference: &String| {
        let decision = match reference.parse() {
            Ok(seq) => seq,
            Err(_) if matches!(action, ReviewAction::Undo { .. }) => {
                find_last_reviewed_decision(&index, report::resolve_receipt_ref(&index, reference)?)
            }
            Err(_) => report::resolve_receipt_ref(&index, reference)?,
        };
        Ok(ReviewRequest { decision, action: action.clone(), reason: reviewer.reason.clone() })
    };
    references.iter().map(build_request).collect()
}

/// Returns the decision of the latest review, which a later decision may have replaced.
fn find_last_reviewed_decision(index: &Index, decision: Seq) -> Seq {
    let state = index.find_receipt_history(decision).compute_state();
    let last = state.find_last_review(decision).or(state.reviews.iter().rfind(|review| !review.is_undone()));
    last.map_or(decision, |review| review.decision)
}

fn store_reviews(app: &App, requests: &[ReviewRequest], reviewer: &ReviewerArgs) -> Result<Vec<Result<Receipt>>> {
    let Some(first) = requests.first() else { return Ok(Vec::new()) };
    let name = reviewer.by.clone().or_else(|| fetch_forge_login(app, first.decision)).unwrap_or(OWNER.into());
    gate::store_reviews(app, requests, &Reviewer { name, via: ReviewInterface::Cli })
}

fn fetch_forge_login(app: &App, decision: Seq) -> Option<String> {
    let index = app.ledger.read_index().ok()?;
    index.read_line(decision).ok()?;
    let repo = Some(index.get_repo(decision)).filter(|repo| !repo.origin.is_file())?.name().clone();
    drop(index);
    app.forges.find_forge(&repo).ok().filter(|forge| forge.profile().has_token)?.fetch_login().ok()?
}

fn print_results<T>(
    requests: &[ReviewRequest],
    results: Vec<Result<T>>,
    print_value: impl Fn(T),
) -> Result<ExitStatus> {
    let mut exit = Ok(ExitStatus::Success);
    for (request, result) in requests.iter().zip(results) {
        match result.map_err(|error| error.downcast::<ReviewError>()) {
            Ok(value) => print_value(value),
            Err(Ok(review_error)) => {
                print_stderr(format_args!("cannot review receipt {}: {review_error}", request.decision));
                if exit.is_ok() {
                    exit = Ok(ExitStatus::Failure);
                }
            }
            Err(Err(error)) => exit = Err(error),
        }
    }
    exit
}

fn send_reviews(app: &App) -> Result<ExitStatus> {
    let mut is_all_sent = true;
    let send_result = gate::send_reviews(app, |receipt| {
        is_all_sent &= matches!(&receipt.record, Record::Action(action) if action.event == ActionEvent::Sent);
        print_receipt(receipt);
    });
    let unsent_count = app.ledger.read_index()?.list_unsent_reviews().len();
    if unsent_count > 0 {
        let count = pluralize(unsent_count, "review");
        print_stderr(format_args!(
            "{count} stored but not sent yet: run `triage-ledger approve` or `serve` with GITHUB_TOKEN or FORGEJO_TOKEN set"
        ));
    }
    match send_result {
        Err(error) if matches!(ForgeErrorKind::from_error(&error), Some(ForgeErrorKind::RateLimited { .. })) => {
            print_stderr(format_args!("{error:#}"))
        }
        other => other?,
    }
    Ok(ExitStatus::from_condition(is_all_sent && unsent_count == 0))
}

/// Ignores write errors, which must not interrupt a batch.
fn print_receipt(receipt: &Receipt) {
    let details: String = describe::list_details(receipt).iter().map(|detail| format!("; {detail}")).collect();
    let _ = print_stdout(format_args!(
        "{}: {}{details}",
        receipt.subject.format_reference(),
        describe::summarize_receipt(receipt)
    ));
}

fn print_plan(PreparedReview { subject, comment, plan, .. }: PreparedReview) {
    let plan = plan.unwrap_or_default();
    let mut writes = plan.describe_writes();
    if let Some(comment) = comment {
        writes.push(format!("comment:\n      {}", comment.replace('\n', "\n      ")));
    }
    if writes.is_empty() {
        writes.push("nothing to write".into());
    }
    let lines: String = writes.iter().chain(&plan.remarks).map(|line| format!("\n    {line}")).collect();
    let _ = print_stdout(format_args!("{}: would be approved as {}{lines}", subject.format_reference(), plan.category));
}
