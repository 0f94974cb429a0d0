//! Imports another program's JSON Lines log, as one decision per line.

use std::{
    io::{BufRead, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    app::App,
    domain::{Hash, IssueNumber, RepoName, Repository, Seq, Time, Verdict, secrets::mask_secrets},
    ledger::{Decision, IssueVersion, LockKind, PendingReceipt, Receipt, ReceiptSubject, ReceiptText},
    model::chat::parse_verdict,
    scan::identity::AdmissionPolicy,
    system::{files, json},
};

const MAX_LINE_BYTES: usize = 128 << 10;
const BATCH_LINE_COUNT: usize = 4096;

/// The options of [`import_log`].
pub struct ImportOptions {
    /// The repository that the log's issues belong to.
    pub repo: RepoName,
    /// Whether that repository is public. Ignored if the ledger already records it as private.
    pub public: bool,
    /// Import a private log even though that makes a public ledger require an access token.
    pub allow_private_source: bool,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with ts, issue_id, prompt_hash, model, tokens and verdict")]
struct LogRecord {
    ts: Value,
    issue_id: Value,
    prompt_hash: String,
    model: String,
    #[serde(default, deserialize_with = "deserialize_token_count")]
    tokens: Option<u64>,
    verdict: String,
}

/// Accepts `1200`, `1200.0` as pandas writes it, and `"1200"` as a CSV converter does.
fn parse_whole_number(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then(|| value.as_u64().unwrap_or(number as u64))
}

fn deserialize_token_count<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    let Some(value) = Option::<Value>::deserialize(from)? else { return Ok(None) };
    match parse_whole_number(&value) {
        Some(count) => Ok(Some(count)),
        None => Err(serde::de::Error::custom(format!("`tokens` must be a non-negative integer, got {value}"))),
    }
}

struct ParsedLine {
    record: LogRecord,
    ts: Time,
    issue: IssueNumber,
    /// A hash of all fields, including fractional seconds, that identifies a previously imported line.
    fingerprint: String,
}

/// Returns the number of lines added, and the number skipped as already imported. If any line is invalid, it fails
/// before adding anything.
pub fn import_log(app: &App, path: &Path, options: &ImportOptions) -> Result<(usize, usize)> {
    let mut lines = read_log(path, app.now())?;
    let total_count = lines.len();
    let _scan_lock = app.ledger.directory.lock(LockKind::Scan)?;
    app.ledger.prepare_for_writes()?;

    let index = app.ledger.read_index()?;
    let known_repo = index.repositories().find_by_name(&options.repo);
    let private = !options.public || known_repo.is_some_and(|repo| repo.is_private());
    let config = app.configs.find_config(known_repo.map_or(std::slice::from_ref(&options.repo), |repo| &repo.names));
    let mut imported_counts = HashMap::<String, usize>::default();
    for seq in index
        .iter_matching(|facets| facets.imported)
        .filter(|seq| Some(index.get_repo(*seq).key) == known_repo.map(|repo| repo.key))
    {
        *imported_counts
            .entry(index.read_record::<Decision>(seq)?.issue_version.text_hash.unwrap_or_default())
            .or_default() += 1;
    }
    // A log may contain identical lines, so each imported decision cancels only one occurrence.
    lines.retain(|line| match imported_counts.get_mut(&line.fingerprint) {
        Some(count) if *count > 0 => {
            *count -= 1;
            false
        }
        _ => true,
    });
    let repository = Repository {
        host: options.repo.host.clone(),
        path: options.repo.path.clone(),
        private,
        ..Repository::default()
    };
    if !lines.is_empty() {
        AdmissionPolicy::from_index(&index, options.allow_private_source)
            .check_visibility(&repository, known_repo.is_some())?;
    }
    drop(index);

    let subject = ReceiptSubject::from(&repository);
    let mut verdicts = HashMap::default();
    for batch in lines.chunks(BATCH_LINE_COUNT) {
        let mut pending = Vec::new();
        for line in batch {
            let verdict_text = &line.record.verdict;
            let verdict = verdicts.entry(verdict_text).or_insert_with(|| parse_verdict(verdict_text, config));
            pending.push(build_receipt(line, verdict.as_ref(), subject.clone()));
        }
        app.ledger.append(pending, Seq::MAX)?;
    }
    Ok((lines.len(), total_count - lines.len()))
}

fn build_receipt(line: &ParsedLine, verdict: Option<&Verdict>, subject: ReceiptSubject) -> PendingReceipt {
    let receipt_text = ReceiptText::serialize_decision_text(Some(&mask_secrets(&line.record.verdict)), None);
    let mut decision = Decision {
        verdict: verdict.map_or("unknown".into(), |verdict| verdict.category.clone()),
        confidence: verdict.and_then(|verdict| verdict.confidence),
        model: line.record.model.clone(),
        imported: true,
        prompt_hash: line.record.prompt_hash.clone(),
        words_hash: Some(Hash::digest(&receipt_text)),
        issue_version: IssueVersion { text_hash: Some(line.fingerprint.clone()), ..IssueVersion::default() },
        ..Decision::default()
    };
    decision.spending.tokens = line.record.tokens;
    PendingReceipt {
        receipt: Receipt::new(line.ts, subject.with_issue(line.issue, None), decision),
        texts: vec![receipt_text],
    }
}

fn read_log(path: &Path, now: Time) -> Result<Vec<ParsedLine>> {
    let mut file = files::open_text_file(path, files::MAX_LARGE_FILE_BYTES)?;
    let mut lines = Vec::new();
    let mut bytes = Vec::new();
    for line_number in 1.. {
        bytes.clear();
        if file.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        lines.extend(parse_line(&bytes, now).with_context(|| format!("{}, line {line_number}", path.display()))?);
    }
    Ok(lines)
}

/// Parses and validates one line. Returns `None` for a blank line.
fn parse_line(bytes: &[u8], now: Time) -> Result<Option<ParsedLine>> {
    ensure!(bytes.len() <= MAX_LINE_BYTES, "the line exceeds the limit of 128 KiB");
    let text = str::from_utf8(bytes).context("the line is not UTF-8")?.trim();
    if text.is_empty() {
        return Ok(None);
    }
    ensure!(text.starts_with('{'), "each line must be one JSON object (`jq -c '.[]'` converts an array)");
    let record: LogRecord =
        json::parse_lenient(text).map_err(|error| anyhow!("{}", error.to_string().replace(" at line 1 ", " at ")))?;
    let epoch = record.ts.as_f64().or_else(|| record.ts.as_str()?.parse().ok());
    let parse_date = || {
        Time::parse_range(record.ts.as_str().filter(|text| text.contains(['-', '/']))?, now)
            .ok()
            .map(|(start, _)| start)
    };
    let ts = epoch.map(Time::from_epoch).or_else(parse_date).filter(|ts| u32::try_from(ts.0).is_ok());
    let ts = ts.with_context(|| {
        format!(
            "`ts` must be seconds or milliseconds since 1970, or a time such as 2027-01-02T14:30:00Z, got {}",
            record.ts
        )
    })?;
    let issue =
        parse_whole_number(&record.issue_id).or_else(|| record.issue_id.as_str()?.trim_start_matches('#').parse().ok());
    let issue = issue
        .filter(|issue| *issue > 0)
        .map(IssueNumber)
        .with_context(|| format!("`issue_id` must be a positive issue number, got {}", record.issue_id))?;
    ensure!(!record.prompt_hash.is_empty(), "`prompt_hash` is empty");
    let fields =
        json!([epoch.unwrap_or(ts.0 as f64), issue, record.prompt_hash, record.model, record.tokens, record.verdict]);
    Ok(Some(ParsedLine { fingerprint: Hash::digest(fields.to_string()).to_short_hex(), record, ts, issue }))
}
