//! Audits the receipts for repeated prompts, failing models and unreliable confidence.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashSet;
use serde::Serialize;

use super::{
    counts::{Agreement, CONFIDENCE_BUCKET_COUNT, ConfidenceBucket, DecisionCounts, find_confidence_bucket},
    reviews::AgreementIndex,
};
use crate::{
    domain::{IssueNumber, Seq, text::pluralize},
    ledger::{Index, ReceiptKind},
};

/// The limit on a finding's examples, and on the receipts in each. `log --finding ID` lists all of its receipts.
const MAX_EXAMPLES: usize = 20;
/// The limit on examples where each has one receipt.
const MAX_SINGLE_RECEIPT_EXAMPLES: usize = 5;
/// Samples smaller than these three minimums are not evidence of a pattern.
const MIN_DECISION_COUNT: u64 = 20;
const MIN_JUDGED_COUNT: u64 = 10;
const MIN_CALL_COUNT: u64 = 3;
/// A confidence of at least this, or of at most 1 minus this, is extreme.
const EXTREME_CONFIDENCE: f32 = 0.95;
/// Extreme confidence is reported if at least this percentage of the decisions have it.
const MIN_EXTREME_PERCENT: u64 = 80;
/// The agreement rate in the top bucket that justifies extreme confidence.
const MIN_JUSTIFYING_AGREEMENT: f64 = 0.9;
/// Miscalibration is reported only if confidence and agreement differ by more than this, and by more than
/// [`SIGNIFICANT_STANDARD_ERRORS`].
const MIN_CALIBRATION_GAP: f64 = 0.1;
/// Sampling error exceeds this many standard errors about once in twenty samples.
const SIGNIFICANT_STANDARD_ERRORS: f64 = 2.0;

/// One anomaly, with the receipts that are its evidence.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Finding {
    pub kind: &'static str,
    /// The value for `log --finding`.
    pub id: String,
    pub message: String,
    pub count: usize,
    /// The most significant or the newest cases.
    #[serde(rename = "cases")]
    pub examples: Vec<FindingExample>,
    /// Every receipt in `count`, newest first.
    #[serde(skip)]
    pub receipts: Vec<Seq>,
}

/// The receipts of one issue that illustrate a finding.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FindingExample {
    pub repo: String,
    pub issue_id: IssueNumber,
    pub receipts: Vec<Seq>,
}

struct Auditor<'a> {
    index: &'a Index,
    /// Newest first.
    selected: &'a [Seq],
    findings: Vec<Finding>,
}

/// The receipts to audit, and their totals.
pub struct AuditInput<'a> {
    /// Newest first.
    pub selected: &'a [Seq],
    /// Decisions that are not in `selected`, but contain failed calls that `by_model` counts.
    pub fallback_decisions: &'a [Seq],
    pub judgements: &'a AgreementIndex,
    pub by_model: &'a BTreeMap<String, DecisionCounts>,
    pub by_confidence: &'a [ConfidenceBucket; CONFIDENCE_BUCKET_COUNT],
}

/// The result of [`audit_receipts`].
pub struct Audit {
    pub findings: Vec<Finding>,
    /// The number of decisions that repeat an earlier one's prompt.
    pub repeat_count: usize,
}

/// Runs every check on the selected receipts.
pub fn audit_receipts(index: &Index, input: &AuditInput) -> Audit {
    let mut auditor = Auditor { index, selected: input.selected, findings: Vec::new() };
    let repeat_count = auditor.find_repeats();
    auditor.find_failing_models(input.by_model, input.fallback_decisions);
    auditor.find_extreme_confidence(input.by_confidence);
    auditor.find_miscalibration(input.by_confidence, input.judgements);
    Audit { findings: auditor.findings, repeat_count }
}

impl Auditor<'_> {
    fn iter_decisions(&self) -> impl Iterator<Item = Seq> {
        self.selected.iter().copied().filter(|seq| self.index.get_facets(*seq).kind == ReceiptKind::Decision)
    }

    fn build_example(&self, receipts: &[Seq]) -> FindingExample {
        let first = receipts[0];
        let receipts = receipts.iter().copied().take(MAX_EXAMPLES).collect();
        FindingExample {
            repo: self.index.get_facets(first).repo.clone(),
            issue_id: self.index.get_entry(first).issue,
            receipts,
        }
    }

    fn add_grouped_finding(&mut self, kind: &'static str, message: String, groups: &[&[Seq]]) {
        let examples = groups.iter().take(MAX_EXAMPLES).map(|group| self.build_example(group)).collect();
        let mut receipts = groups.concat();
        receipts.sort_unstable_by_key(|seq| Reverse(*seq));
        self.findings.push(Finding { kind, id: kind.into(), message, count: receipts.len(), examples, receipts });
    }

    fn add_finding(&mut self, kind: &'static str, id: String, message: String, receipts: Vec<Seq>) {
        let examples =
            receipts.chunks(1).take(MAX_SINGLE_RECEIPT_EXAMPLES).map(|receipt| self.build_example(receipt)).collect();
        self.findings.push(Finding { kind, id, message, count: receipts.len(), examples, receipts });
    }

    /// Returns how many decisions repeat an earlier one's prompt.
    fn find_repeats(&mut self) -> usize {
        let index = self.index;
        let get_key = |seq: &Seq| index.get_entry(*seq).key;
        let mut keys: Vec<u64> = self.iter_decisions().map(|seq| get_key(&seq)).collect();
        keys.sort_unstable();
        let repeated_keys: HashSet<u64> =
            keys.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
        drop(keys);
        if repeated_keys.is_empty() {
            return 0;
        }
        let mut involved: Vec<Seq> =
            self.iter_decisions().filter(|seq| repeated_keys.contains(&get_key(seq))).collect();
        involved.sort_by_cached_key(|seq| (get_key(seq), *seq));
        let mut groups: Vec<&[Seq]> = involved.chunk_by(|a, b| get_key(a) == get_key(b)).collect();
        groups.sort_by_key(|group| Reverse((group.len(), group[group.len() - 1])));
        let repeat_count = involved.len() - groups.len();
        let wasted_token_count: u64 =
            groups.iter().flat_map(|group| &group[1..]).map(|seq| u64::from(index.get_entry(*seq).tokens)).sum();
        let message = format!(
            "{} decided more than once: {} wasted {wasted_token_count} tokens",
            pluralize(groups.len(), "prompt"),
            pluralize(repeat_count, "repeat")
        );
        self.add_grouped_finding("repeated_prompt", message, &groups);

        groups.retain(|group| {
            group.iter().any(|seq| index.get_facets(*seq).verdict != index.get_facets(group[0]).verdict)
        });
        if !groups.is_empty() {
            let message = format!(
                "The category changed between decisions on identical text for {}",
                pluralize(groups.len(), "prompt")
            );
            self.add_grouped_finding("flipped_verdict", message, &groups);
        }
        repeat_count
    }

    fn find_failing_models(&mut self, by_model: &BTreeMap<String, DecisionCounts>, fallback_decisions: &[Seq]) {
        for (model, counts) in by_model {
            let call_count = counts.failed_calls + counts.decisions;
            if call_count >= MIN_CALL_COUNT && counts.failed_calls > counts.decisions {
                let has_failed =
                    |seq: &Seq| self.index.get_facets(*seq).attempts.iter().any(|attempt| attempt.model == *model);
                let mut receipts: Vec<Seq> =
                    self.selected.iter().chain(fallback_decisions).copied().filter(has_failed).collect();
                receipts.sort_by_key(|seq| Reverse(*seq));
                let message =
                    format!("{model} mostly fails: {} of {call_count} calls returned no decision", counts.failed_calls);
                self.add_finding("failing_model", format!("failing_model:{model}"), message, receipts);
            }
        }
    }

    /// Reports mostly extreme confidences, unless maintainers' agreement justifies them.
    fn find_extreme_confidence(&mut self, by_confidence: &[ConfidenceBucket; CONFIDENCE_BUCKET_COUNT]) {
        let top = by_confidence[find_confidence_bucket(1.0)].agreement;
        let is_justified = top.judged >= MIN_DECISION_COUNT && top.compute_rate() >= Some(MIN_JUSTIFYING_AGREEMENT);
        let is_extreme = |seq: &Seq| {
            self.index
                .get_entry(*seq)
                .confidence()
                .is_some_and(|confidence| confidence >= EXTREME_CONFIDENCE || confidence <= 1.0 - EXTREME_CONFIDENCE)
        };
        let extreme: Vec<Seq> = self.iter_decisions().filter(is_extreme).collect();
        let decision_count: u64 = by_confidence.iter().map(|bucket| bucket.decisions).sum();
        let extreme_count = extreme.len() as u64;
        if decision_count >= MIN_DECISION_COUNT
            && extreme_count * 100 >= decision_count * MIN_EXTREME_PERCENT
            && !is_justified
        {
            let message = format!(
                "Confidence is uninformative: {extreme_count} of {decision_count} decisions report at most 5% or at least 95%"
            );
            self.add_finding("extreme_confidence", "extreme_confidence".into(), message, extreme);
        }
    }

    fn find_miscalibration(
        &mut self,
        by_confidence: &[ConfidenceBucket; CONFIDENCE_BUCKET_COUNT],
        judgements: &AgreementIndex,
    ) {
        let mut total = Agreement::default();
        for bucket in by_confidence {
            total.add_counts(bucket.agreement);
        }
        let Some(rate) = total.compute_rate() else { return };
        if total.judged < MIN_JUDGED_COUNT {
            return;
        }
        let confidence = by_confidence.iter().map(|bucket| bucket.expected).sum::<f64>() / total.judged as f64;
        let standard_error = (confidence * (1.0 - confidence) / total.judged as f64).sqrt();
        let tolerance = (SIGNIFICANT_STANDARD_ERRORS * standard_error).max(MIN_CALIBRATION_GAP);
        if (rate - confidence).abs() > tolerance {
            let is_included = |seq: &Seq| {
                judgements.get_agreement(*seq).is_some() && self.index.get_entry(*seq).confidence().is_some()
            };
            let receipts: Vec<Seq> = self.iter_decisions().filter(is_included).collect();
            let models: HashSet<&str> = receipts.iter().map(|seq| self.index.get_facets(*seq).model.as_str()).collect();
            let subject = match Vec::from_iter(models)[..] {
                [model] => model,
                _ => "The set of models",
            };
            let direction = if confidence < rate { "underconfident" } else { "overconfident" };
            let message = format!(
                "{subject} is {direction}: it reports {:.0}%, and is correct {:.0}% of the time ({} of {} judged decisions)",
                confidence * 100.0,
                rate * 100.0,
                total.agreed,
                total.judged
            );
            self.add_finding("miscalibrated", "miscalibrated".into(), message, receipts);
        }
    }
}
