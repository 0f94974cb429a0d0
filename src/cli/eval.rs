//! The `eval` command.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    args::EvalArgs,
    exit::ExitStatus,
    output::{self, format_dollars, format_percent, format_table, print_stderr, print_stdout, row, run_with_progress},
    signals::install_signal_handlers,
};
use crate::{
    app::App,
    cache::CacheStore,
    commands::eval::{self, Comparison, EvaluationRun, SampleSelection, Score, SnapshotChange},
    config::Settings,
    model::Suspension,
    source::Source,
    system::files,
};

const MAX_DISAGREEMENT_ROWS: usize = 40;

/// Scores the models on one source. Returns `ExitStatus::Failure` if an issue got no verdict, or if a category
/// differs from the baseline.
pub fn run_eval(settings: &Settings, args: &EvalArgs) -> Result<ExitStatus> {
    let mut app = App::new(settings, &install_signal_handlers()?)?;
    let [source] = &args.sources.resolve_sources(settings, &app)?[..] else {
        bail!("eval needs exactly one SOURCE: owner/repo, a file of issues, or a file of {{id, predicted, actual}}")
    };
    let temporary_directory = tempfile::tempdir()?;
    let source_name = source.to_string();
    let source = &copy_if_pipe(source, temporary_directory.path())?;
    if let (Source::File { path, .. }, None, None) = (source, &args.snapshot, &args.baseline)
        && let Some(predictions) = eval::read_predictions(path)?
    {
        let score = Score::new(&predictions);
        if args.json {
            print_stdout(json!(score))?;
        } else {
            print_score(&source_name, &score)?;
        }
        return Ok(ExitStatus::Success);
    }
    let baseline = args.baseline.as_deref().map(eval::read_snapshot).transpose()?;
    let sample = match &baseline {
        Some(entries) => SampleSelection::Fixed(entries.iter().map(|entry| entry.id).collect()),
        None => SampleSelection::Newest { limit: args.limit.map(|limit| limit as usize) },
    };
    // Evaluating a file must not overwrite the cache that a scan wrote under the same repository name.
    if !matches!(source, Source::Forge(_)) {
        app.cache = CacheStore::new(temporary_directory.path().into());
    }
    let models = settings.resolve_models()?;
    let runs = run_with_progress(|progress| eval::evaluate_models(&app, &models, source, &sample, progress))?;
    ensure!(!app.shutdown.is_requested(), "the evaluation was interrupted, so it has no scores");
    let is_complete = runs.iter().all(|run| run.suspension.is_none() && run.failed_count == 0);
    match &args.snapshot {
        Some(path) if is_complete => eval::write_snapshot(path, runs.iter().flat_map(|run| &run.entries))?,
        Some(path) => {
            print_stderr(format_args!("{} was not written, because some issues have no verdict", path.display()))
        }
        None => {}
    }
    let mut changes = Vec::new();
    if let Some(baseline) = &baseline {
        for run in &runs {
            changes.extend(eval::diff_snapshots(baseline, &run.model, &run.entries));
        }
    }
    let comparisons: Vec<Comparison> = runs.iter().skip(1).map(|other| Comparison::new(&runs[0], other)).collect();

    if args.json {
        print_stdout(
            json!({ "models": runs.iter().map(serialize_run).collect::<Vec<_>>(), "comparisons": comparisons, "changes": changes }),
        )?;
    } else {
        for run in &runs {
            print_run(run)?;
        }
        for comparison in &comparisons {
            print_comparison(comparison)?;
        }
        if baseline.is_some() {
            print_changes(&changes)?;
        }
    }
    for EvaluationRun { model, suspension, .. } in &runs {
        match suspension {
            Some(Suspension::Budget { until }) => {
                print_stderr(format_args!("{model} stopped early: today's budget is reached, and resets at {until}"))
            }
            Some(Suspension::Cooldown { reason, .. }) => print_stderr(format_args!("stopped early: {reason}")),
            None => {}
        }
    }

    Ok(ExitStatus::from_condition(is_complete && changes.iter().all(|change| change.field != "category")))
}

/// A file is read more than once, so a pipe's content is first copied into `directory`.
fn copy_if_pipe(source: &Source, directory: &Path) -> Result<Source> {
    let mut source = source.clone();
    if let Source::File { path, .. } = &mut source
        && !path.is_file()
    {
        let copy = directory.join("input");
        files::write_atomically(&copy, files::open_text_file(path, files::MAX_LARGE_FILE_BYTES)?)?;
        *path = copy;
    }
    Ok(source)
}

fn compute_score(run: &EvaluationRun) -> Score {
    Score::new(&run.entries.iter().map(eval::SnapshotEntry::to_prediction).collect::<Vec<_>>())
}

fn serialize_run(run: &EvaluationRun) -> Value {
    let totals = json!({ "model": run.model, "tokens": run.tokens, "cost": run.cost, "failed": run.failed_count });
    let parts = [totals, json!(compute_score(run)), json!(run.detections)];
    parts.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}

fn print_run(run: &EvaluationRun) -> Result<()> {
    let cost = run.cost.map(|cost| format!(", {}", format_dollars(cost))).unwrap_or_default();
    print_score(
        &format!("{} ({} tokens{cost}, {} failed)", run.model, run.tokens, run.failed_count),
        &compute_score(run),
    )?;
    if let Some(table) = output::format_detection_table(&run.detections) {
        print_stdout(format_args!("{table}\n"))?;
    }
    Ok(())
}

fn print_comparison(comparison: &Comparison) -> Result<()> {
    let Comparison { first, second, issues, only_first_right, only_second_right, p_value, disagreements } = comparison;
    print_stdout(format_args!(
        "Of {issues} issues, only {first} was correct on {only_first_right}, and only {second} on {only_second_right}."
    ))?;
    let conclusion =
        if comparison.is_insignificant() { "is not statistically significant" } else { "is statistically significant" };
    print_stdout(format_args!("That difference {conclusion} (p = {p_value:.3}).\n"))?;
    let mut rows = vec![row!["issue", "maintainers", first, second]];
    let listed = disagreements.iter().take(MAX_DISAGREEMENT_ROWS);
    rows.extend(listed.map(|disagreement| {
        row![format!("#{}", disagreement.id), disagreement.actual, disagreement.first, disagreement.second]
    }));
    if disagreements.len() > MAX_DISAGREEMENT_ROWS {
        print_stderr(format_args!("--json lists all {} disagreements", disagreements.len()));
    }
    if disagreements.is_empty() { Ok(()) } else { print_stdout(format_args!("{}\n", format_table(&rows))) }
}

fn print_changes(changes: &[SnapshotChange]) -> Result<()> {
    print_stdout(format_args!("Changes from the baseline: {}", changes.len()))?;
    for SnapshotChange { model, id, field, before, after } in changes {
        print_stdout(format_args!("  #{id} {field}: {before} -> {after} ({model})"))?;
    }
    Ok(())
}

fn print_score(name: &str, score: &Score) -> Result<()> {
    let Score { issues, accuracy, interval: (low, high), macro_f1, baseline, confusion, calibration } = score;
    print_stdout(format_args!("{name}: {issues} issues"))?;
    if *issues == 0 {
        return Ok(());
    }
    print_stdout(format_args!(
        "accuracy  {accuracy:.3} (95% confidence interval {low:.3} to {high:.3})\nmacro F1  {macro_f1:.3}\nbaseline  {baseline:.3}, from always predicting the most common category\n"
    ))?;
    let names: BTreeSet<&String> = confusion.iter().flat_map(|(actual, row)| row.keys().chain([actual])).collect();
    let mut matrix = vec![[row!["maintainers \\ model"], names.iter().map(ToString::to_string).collect()].concat()];
    matrix.extend(confusion.iter().map(|(actual, predicted_counts)| {
        [row![actual], names.iter().map(|name| predicted_counts.get(*name).unwrap_or(&0).to_string()).collect()]
            .concat()
    }));
    print_stdout(format_args!("{}\n", format_table(&matrix)))?;
    let mut bucket_rows = vec![row!["confidence", "issues", "correct"]];
    bucket_rows.extend(
        calibration
            .iter()
            .map(|bucket| row![format_percent(bucket.confidence), bucket.issues, format_percent(bucket.accuracy)]),
    );
    if calibration.is_empty() { Ok(()) } else { print_stdout(format_args!("{}\n", format_table(&bucket_rows))) }
}
