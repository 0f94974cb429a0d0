//! The `log` command, which prints one receipt per line.

use std::{
    io::{self, BufWriter, StdoutLock, Write},
    ops::ControlFlow,
};

use anyhow::Result;

use super::{
    args::ListArgs,
    describe,
    exit::ExitStatus,
    output::{
        MAX_TABLE_ROWS, format_dollars, format_optional, format_percent, format_table, print_stderr, row,
        warn_if_unknown_repo,
    },
};
use crate::{
    config::Settings,
    domain::{
        Seq,
        text::{pluralize, to_single_line},
    },
    ledger::{Receipt, ReceiptFilter, Record, ScanOrder, Snapshot},
    report,
};

const OUTPUT_BUFFER_BYTES: usize = 64 << 10;
const MAX_TITLE_CHARS: usize = 70;

/// Prints the matching receipts, oldest first. Returns `ExitStatus::Failure` if a line is unreadable.
pub fn run_log(settings: &Settings, args: ListArgs, last: Option<usize>, finding: Option<&str>) -> Result<ExitStatus> {
    let filter = args.filters.parse_filters(settings.clock.now())?;
    let mut printer = ReceiptPrinter::new(args.json);
    let mut unreadable_count = 0;
    if filter.repo.is_some() || finding.is_some() {
        print_from_index(settings, &filter, last, finding, &mut printer)?;
    } else {
        unreadable_count = print_from_file(settings, &filter, last, &mut printer)?;
    }
    printer.finish_output()?;
    if unreadable_count > 0 {
        print_stderr(format_args!(
            "{} could not be read; run `triage-ledger verify` for details",
            pluralize(unreadable_count, "line")
        ));
    }
    Ok(ExitStatus::from_condition(unreadable_count == 0))
}

/// Scans the ledger file without the index. Returns the number of unreadable lines.
fn print_from_file(
    settings: &Settings,
    filter: &ReceiptFilter,
    last: Option<usize>,
    printer: &mut ReceiptPrinter,
) -> Result<usize> {
    let snapshot = Snapshot::open_existing(&settings.resolve_ledger_directory())?;
    let Some(last) = last else {
        return filter.search_lines(&snapshot, snapshot.end, ScanOrder::OldestFirst, |_, line| {
            printer.print_line(line)?;
            Ok(ControlFlow::Continue(()))
        });
    };
    let mut newest = Vec::new();
    let unreadable_count = filter.search_lines(&snapshot, snapshot.end, ScanOrder::NewestFirst, |_, line| {
        if newest.len() < last {
            newest.push(line.to_vec());
        }
        Ok(if newest.len() < last { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    for line in newest.iter().rev() {
        printer.print_line(line)?;
    }
    Ok(unreadable_count)
}

fn print_from_index(
    settings: &Settings,
    filter: &ReceiptFilter,
    last: Option<usize>,
    finding: Option<&str>,
    printer: &mut ReceiptPrinter,
) -> Result<()> {
    let ledger = settings.open_read_only_ledger()?;
    let index = ledger.index();
    warn_if_unknown_repo(index, filter.repo.as_ref());
    let limit = last.unwrap_or(usize::MAX);
    let newest_first = match finding {
        Some(id) => report::list_finding_receipts(index, filter, id)?,
        None => index.select_receipts(filter, Seq::MAX, limit)?,
    };
    for seq in newest_first.into_iter().take(limit).rev() {
        printer.print_line(&index.read_line(seq)?)?;
    }
    Ok(())
}

struct ReceiptPrinter {
    stdout: BufWriter<StdoutLock<'static>>,
    /// `None` in JSON mode, which prints each line as it is stored.
    rows: Option<Vec<Vec<String>>>,
    has_printed: bool,
}

impl ReceiptPrinter {
    fn new(json: bool) -> Self {
        let heading = row![
            "receipt", "time", "kind", "issue", "summary", "priority", "confidence", "model or reviewer", "tokens",
            "cost", "title"
        ];
        Self {
            stdout: BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout().lock()),
            rows: (!json).then(|| vec![heading]),
            has_printed: false,
        }
    }

    fn print_line(&mut self, line: &[u8]) -> Result<()> {
        self.has_printed = true;
        let Some(rows) = &mut self.rows else {
            self.stdout.write_all(line)?;
            self.stdout.write_all(b"\n")?;
            return Ok(());
        };
        if rows.len() == MAX_TABLE_ROWS {
            writeln!(self.stdout, "{}", format_table(&std::mem::take(rows)))?;
        }
        rows.push(build_row(line));
        Ok(())
    }

    fn finish_output(mut self) -> Result<()> {
        match &self.rows {
            Some(rows) if self.has_printed => writeln!(self.stdout, "{}", format_table(rows))?,
            Some(_) => print_stderr("no receipt matches the filters"),
            None => {}
        }
        Ok(self.stdout.flush()?)
    }
}

fn build_row(line: &[u8]) -> Vec<String> {
    let Some(receipt) = Receipt::parse(line).ok().filter(|receipt| !matches!(receipt.record, Record::Unknown)) else {
        let fields: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
        return row![
            fields["seq"],
            fields["ts"].as_str().unwrap_or_default(),
            fields["kind"].as_str().unwrap_or_default()
        ];
    };
    let (priority, confidence, actor) = match &receipt.record {
        Record::Decision(decision) => (decision.priority, decision.confidence, Some(&decision.model)),
        Record::Failure(failure) => (None, None, failure.spending.attempts.last().map(|attempt| &attempt.model)),
        Record::Review(review) => {
            (review.as_approval().and_then(|approval| approval.priority), None, review.by.as_ref())
        }
        Record::Action(action) => (None, None, action.by.as_ref()),
        _ => (None, None, None),
    };
    let text = receipt.subject.title.clone().unwrap_or_else(|| describe::list_details(&receipt).join("; "));
    row![
        receipt.seq,
        receipt.ts,
        receipt.record.kind().to_string(),
        receipt.subject.format_reference(),
        describe::summarize_receipt(&receipt),
        format_optional(priority),
        format_optional(confidence.map(format_percent)),
        format_optional(actor),
        format_optional(receipt.spending().and_then(|spending| spending.tokens)),
        format_optional(receipt.spending().and_then(|spending| spending.cost).map(format_dollars)),
        to_single_line(&text, MAX_TITLE_CHARS)
    ]
}
