//! The `show` command, which prints a receipt and the history of its issue.

use anyhow::{Context, Result};
use serde_json::Value;

use super::{
    args::ShowFormatArgs,
    context::run_with_catalog,
    describe,
    exit::ExitStatus,
    output::{self, format_dollars, format_optional, print_stdout},
};
use crate::{
    config::Settings,
    domain::{Seq, text::to_single_line},
    ledger::{Decision, LedgerDirectory, Receipt, ReceiptText, Record},
    queue::{ClientRole, IssueCatalog},
    report,
};

/// Pairs of a field's name and value. A field with an empty value is not printed.
type FieldList = Vec<(&'static str, String)>;

const NAME_WIDTH: usize = 18;
const MAX_TITLE_CHARS: usize = 300;
const MAX_EXCERPT_CHARS: usize = 400;
const MAX_EXAMPLE_TITLE_CHARS: usize = 80;

/// Prints the history around `reference`, or only the part that `format` selects. Returns `ExitStatus::Failure` if that
/// part was redacted or is missing.
pub fn run_show(settings: &Settings, reference: &str, format: &ShowFormatArgs) -> Result<ExitStatus> {
    let directory = settings.resolve_ledger_directory();
    run_with_catalog(settings, |catalog| {
        let seq = report::resolve_receipt_ref(catalog.index, reference)?;
        match catalog.index.read_receipt(seq) {
            Ok(receipt) if !format.json && !matches!(receipt.record, Record::Unknown) => {
                if format.prompt || format.exchange || format.words {
                    return print_text(catalog, &directory, &receipt, format);
                }
                print_history(catalog, &directory, &receipt)?;
            }
            _ => output::print_bytes(&[catalog.index.read_line(seq)?, vec![b'\n']].concat())?,
        }
        Ok(ExitStatus::Success)
    })
}

fn print_text(
    catalog: &IssueCatalog,
    directory: &LedgerDirectory,
    receipt: &Receipt,
    format: &ShowFormatArgs,
) -> Result<ExitStatus> {
    let seq = receipt.seq;
    let (name, text) = if format.words {
        anyhow::ensure!(
            matches!(receipt.record, Record::Decision(_) | Record::Review(_)),
            "receipt {seq} has no summary, reply, comment or reason"
        );
        ("text", directory.read_receipt_text_bytes(receipt)?)
    } else {
        let (name, hash) = if format.prompt {
            ("prompt", receipt.prompt_hash())
        } else {
            ("request and response", receipt.exchange_hash())
        };
        (name, directory.read_text(hash.with_context(|| format!("receipt {seq} has no stored {name}"))?)?)
    };
    let is_redacted = catalog.index.find_receipt_history(seq).compute_state().is_redacted(seq);
    match text {
        Some(text) if !is_redacted => {
            output::print_bytes(&text)?;
            Ok(ExitStatus::Success)
        }
        _ => {
            output::print_stderr(format_args!(
                "the {name} of receipt {seq} is not in the ledger directory: it was redacted, or omitted from this copy"
            ));
            Ok(ExitStatus::Failure)
        }
    }
}

fn print_history(catalog: &IssueCatalog, directory: &LedgerDirectory, selected: &Receipt) -> Result<()> {
    print_stdout(format_args!(
        "{}  {}",
        selected.subject.format_reference(),
        to_single_line(selected.subject.title.as_deref().unwrap_or_default(), MAX_TITLE_CHARS)
    ))?;
    let continuation = format!("\n    {:NAME_WIDTH$}", "");
    let state = catalog.index.find_receipt_history(selected.seq).compute_state();
    let history: Vec<Seq> = state.history.iter_seqs().collect();
    for seq in if history.is_empty() { vec![selected.seq] } else { history } {
        let Ok(receipt) = catalog.index.read_receipt(seq) else { continue };
        let marker = if seq == selected.seq { '>' } else { ' ' };
        let status = state.get_receipt_status(seq).map(|status| format!(" ({status})")).unwrap_or_default();
        let kind = receipt.record.kind().to_string();
        print_stdout(format_args!(
            "\n{marker} Receipt {seq}  {}  {kind}: {}{status}",
            receipt.ts,
            describe::summarize_receipt(&receipt)
        ))?;
        let is_redacted = state.is_redacted(seq);
        let mut fields = list_fields(&receipt, catalog.index.read_receipt_text(&receipt)?.unwrap_or_default());
        fields.extend(list_diff_fields(catalog, directory, seq)?);
        if seq == selected.seq {
            fields.extend(list_exchange_fields(&receipt, directory, is_redacted)?);
        }
        for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
            print_stdout(format_args!("    {name:<NAME_WIDTH$}{}", value.trim_end().replace('\n', &continuation)))?;
        }
    }
    Ok(())
}

fn list_fields(receipt: &Receipt, text: ReceiptText) -> FieldList {
    let attempts = receipt.spending().into_iter().flat_map(|spending| &spending.attempts);
    let mut fields: FieldList =
        attempts.map(|attempt| ("attempt", format!("{}: {}", attempt.model, attempt.outcome))).collect();
    match &receipt.record {
        Record::Decision(decision) => fields.extend([
            ("model", describe_model(decision)),
            (if decision.imported { "imported" } else { "summary" }, text.short.unwrap_or_default()),
            ("labels", decision.labels.join(", ")),
            ("similar", decision.similar.iter().map(|number| format!("#{number} ")).collect()),
            ("reply", text.reply.unwrap_or_default()),
            ("URL", decision.url.clone().unwrap_or_default()),
            ("prompt hash", decision.prompt_hash.clone()),
        ]),
        Record::Review(review) => fields.extend([
            ("reviewer", review.by.iter().zip(review.via).map(|(by, via)| format!("{by}, via {via}")).collect()),
            ("reason", text.reason.unwrap_or_default()),
            ("comment", text.comment.unwrap_or_default()),
        ]),
        _ => {}
    }
    fields.push(("details", describe::list_details(receipt).join("\n")));
    fields
}

fn describe_model(decision: &Decision) -> String {
    let served_by = decision.served_by.as_ref().map(|name| format!(", served by {name}")).unwrap_or_default();
    let cost = decision.spending.cost.map(|cost| format!(", {}", format_dollars(cost))).unwrap_or_default();
    format!(
        "{}{served_by}; priority {}, confidence {}, {} tokens{cost}",
        decision.model,
        format_optional(decision.priority),
        format_optional(decision.confidence.map(output::format_percent)),
        format_optional(decision.spending.tokens)
    )
}

fn list_diff_fields(catalog: &IssueCatalog, directory: &LedgerDirectory, seq: Seq) -> Result<FieldList> {
    let Some(diff) = report::diff_decisions(catalog, directory, seq, ClientRole::Authenticated)? else {
        return Ok(Vec::new());
    };
    let removed = diff.removed.iter().map(|line| format!("\n- {line}"));
    let added = diff.added.iter().map(|line| format!("\n+ {line}"));
    let lines: String = removed.chain(added).collect();
    Ok(vec![("changed", format!("since receipt {}: {}{lines}", diff.since, diff.changes.join(", ")))])
}

/// Returns excerpts of the prompt and the responses, and the built-in model's evidence.
fn list_exchange_fields(receipt: &Receipt, directory: &LedgerDirectory, is_redacted: bool) -> Result<FieldList> {
    let Some(hash) = receipt.exchange_hash() else { return Ok(Vec::new()) };
    let (Some(exchange), false) = (directory.read_text(hash)?, is_redacted) else {
        return Ok(vec![("texts", "redacted, or not in the ledger directory".into())]);
    };
    let exchange: Value = serde_json::from_slice(&exchange).unwrap_or_default();
    let prompt = receipt.prompt_hash().map(|hash| directory.read_text(hash)).transpose()?.flatten().unwrap_or_default();
    let prompt = String::from_utf8_lossy(&prompt);
    let after_title =
        receipt.subject.title.as_ref().and_then(|title| prompt.split_once(&format!("\nTitle: {title}\n")));
    let mut fields = vec![("input", to_single_line(after_title.map_or("", |(_, body)| body), MAX_EXCERPT_CHARS))];
    for call in exchange["calls"].as_array().into_iter().flatten() {
        let response = call["response"].as_str().or(call["error"].as_str()).unwrap_or_default();
        let message = serde_json::from_str::<Value>(response).unwrap_or_default()["choices"][0]["message"].clone();
        let content = message["content"].as_str().map(Into::into).or(message.get("tool_calls").map(Value::to_string));
        let model = call["model"].as_str().unwrap_or_default();
        fields.push((
            "response",
            format!("{model}: {}", to_single_line(&content.unwrap_or(response.into()), MAX_EXCERPT_CHARS)),
        ));
    }
    let get_builtin_array = |name: &str| exchange["builtin"][name].as_array().cloned().unwrap_or_default();
    fields.push(("evidence", get_builtin_array("phrases").iter().map(Value::to_string).collect::<Vec<_>>().join("\n")));
    let format_example = |issue: &Value| {
        let get_text = |name: &str| issue[name].as_str().unwrap_or_default();
        format!(
            "#{} ({}) {}\n",
            issue["number"],
            get_text("category"),
            to_single_line(get_text("title"), MAX_EXAMPLE_TITLE_CHARS)
        )
    };
    fields.push(("similar labelled", get_builtin_array("labelled_like_it").iter().map(format_example).collect()));
    fields.push(("full text", format!("triage-ledger show {} --exchange", receipt.seq)));
    Ok(fields)
}
