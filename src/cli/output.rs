//! Formats and prints output. Untrusted text is sanitized, so that it cannot control a terminal.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};
use unicode_width::UnicodeWidthStr;

use crate::{
    domain::{
        RepoRef,
        text::{sanitize_for_terminal, to_single_line},
    },
    ledger::Index,
    report::{DetectionCounts, DetectionReport, describe_unknown_repo},
};

/// A longer table is printed in chunks of this many rows, each aligned separately.
pub const MAX_TABLE_ROWS: usize = 2000;
const MAX_BUFFERED_LOG_LINES: usize = 1000;
const MAX_CELL_CHARS: usize = 100;
const MAX_LABEL_ROWS: usize = 15;
const SPINNER_INTERVAL: Duration = Duration::from_millis(100);

/// Prints a sanitized line of the result. A closed pipe is ignored, so that the command finishes with its own exit
/// status.
pub fn print_stdout(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", sanitize_for_terminal(&line.to_string())) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

/// Prints a sanitized diagnostic line, and ignores write errors.
pub fn print_stderr(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", sanitize_for_terminal(&line.to_string()));
}

/// Writes `bytes` to standard output: unchanged to a pipe or a file, and sanitized to a terminal.
pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    if stdout.is_terminal() {
        stdout.write_all(sanitize_for_terminal(&String::from_utf8_lossy(bytes)).as_bytes())?;
    } else {
        stdout.write_all(bytes)?;
    }
    Ok(())
}

/// Prints a note to standard error if `repo` matches no repository in `index`.
pub fn warn_if_unknown_repo(index: &Index, repo: Option<&RepoRef>) {
    if let Some(message) = repo.and_then(|repo| describe_unknown_repo(index, repo)) {
        print_stderr(format_args!("note: {message}"));
    }
}

/// Aligns `rows` in columns by display width. Numeric columns other than the first are right-aligned.
pub fn format_table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| sanitize_for_terminal(&to_single_line(cell, MAX_CELL_CHARS))).collect())
        .collect();
    let iter_column = |index: usize| rows.iter().filter_map(move |row| row.get(index));
    let is_number = |cell: &String| cell.chars().all(|c| c.is_ascii_digit() || ".%-$".contains(c));
    let compute_layout = |index| {
        let width = iter_column(index).map(|cell| cell.width()).max().unwrap_or_default();
        (width, index > 0 && iter_column(index).skip(1).all(is_number))
    };
    let column_count = rows.iter().map(Vec::len).max().unwrap_or_default();
    let layouts: Vec<(usize, bool)> = (0..column_count).map(compute_layout).collect();
    let format_row = |row: &Vec<String>| {
        let cells = row.iter().zip(&layouts).map(|(cell, (width, is_right_aligned))| {
            let padding = " ".repeat(width - cell.width());
            if *is_right_aligned { format!("{padding}{cell}  ") } else { format!("{cell}{padding}  ") }
        });
        cells.collect::<String>().trim_end().to_string()
    };
    rows.iter().map(format_row).collect::<Vec<_>>().join("\n")
}

/// Builds a row for [`format_table`] from values that implement `Display`.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(super) use row;

/// Formats `value`, or returns `-` for `None`.
pub fn format_optional(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// Formats 0.87 as `87%`.
pub fn format_percent(fraction: impl Into<f64>) -> String {
    format!("{:.0}%", fraction.into() * 100.0)
}

/// Formats US dollars, with four decimals for a cost between 0 and 1.
pub fn format_dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 1.0 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

/// Runs `operation` with a callback that takes the completed and total counts. The progress bar is drawn only on a
/// terminal.
pub fn run_with_progress<T>(operation: impl FnOnce(&dyn Fn(usize, usize)) -> T) -> T {
    let bar = ProgressBar::new_spinner().with_message("reading issues");
    if !bar.is_hidden() {
        bar.enable_steady_tick(SPINNER_INTERVAL);
    }
    let bar_style =
        ProgressStyle::with_template("{spinner} triaging {bar:30} {pos}/{len}").expect("the template is valid");
    let result = operation(&|completed_count, total_count| {
        if bar.length() != Some(total_count as u64) {
            bar.set_style(bar_style.clone());
            bar.set_length(total_count as u64);
        }
        bar.set_position(completed_count as u64);
    });
    bar.finish_and_clear();
    result
}

/// Sends this crate's log events to standard error. A service's lines have the time and level, and are dropped
/// if standard error blocks. Dropping the returned guard flushes them.
pub fn init_logging(is_service: bool) -> Option<WorkerGuard> {
    let layer = fmt::layer().with_target(false).log_internal_errors(false);
    let (layer, guard) = if is_service {
        let (writer, guard) =
            NonBlockingBuilder::default().buffered_lines_limit(MAX_BUFFERED_LOG_LINES).finish(io::stderr());
        (layer.with_writer(writer).boxed(), Some(guard))
    } else {
        (layer.with_writer(io::stderr).without_time().with_level(false).boxed(), None)
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(Targets::new().with_target("triage_ledger", Level::INFO)))
        .init();
    guard
}

/// Formats precision and recall, most frequent label first. Returns `None` if no label was proposed or applied.
pub fn format_detection_table(detections: &DetectionReport) -> Option<String> {
    let mut labels: Vec<(&str, &DetectionCounts)> =
        detections.by_label.iter().map(|(name, counts)| (name.as_str(), counts)).collect();
    labels.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.given.max(counts.proposed)));
    labels.truncate(MAX_LABEL_ROWS);
    let entries =
        [("(urgent)", &detections.urgency), ("(duplicate)", &detections.duplicates)].into_iter().chain(labels);
    let mut rows = vec![row!["label", "proposed", "applied", "precision", "recall"]];
    for (name, counts) in entries.filter(|(_, counts)| counts.proposed + counts.given > 0) {
        rows.push(row![
            name,
            counts.proposed,
            counts.given,
            format_optional(counts.compute_precision().map(format_percent)),
            format_optional(counts.compute_recall().map(format_percent))
        ]);
    }
    (rows.len() > 1).then(|| format_table(&rows))
}
