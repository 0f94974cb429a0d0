//! The statistics of the `stats` command and of `GET /api/stats`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    DetectionReport, Finding,
    counts::{Agreement, CONFIDENCE_BUCKET_COUNT, ConfidenceBucket, DecisionCounts, find_confidence_bucket},
    findings::{self, AuditInput},
    response_times::{self, WeeklyResponseTimes},
    reviews::{AgreementIndex, ReviewCounts},
};
use crate::{
    domain::{Budget, Seq, Time, Usage},
    ledger::{Facets, Index, ReceiptFilter, ReceiptKind},
    queue::{IssueCatalog, Queue, QueueQuery},
    triage::Lane,
};

/// The total cost is rounded to nanodollars, to remove floating-point error.
const NANODOLLARS_PER_DOLLAR: f64 = 1e9;

/// The totals and findings for the receipts that match a filter.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Stats {
    pub agreement: Agreement,
    /// The part of `agreement` that comes from reviews. The rest comes from labels given on the forge.
    pub agreement_in_reviews: Agreement,
    pub gate: ReviewCounts,
    /// The open issues in each lane.
    pub backlog: BTreeMap<Lane, usize>,
    pub first_response: Vec<WeeklyResponseTimes>,
    #[serde(flatten)]
    pub detections: DetectionReport,
    /// Includes estimates for calls whose provider reported no token count.
    pub tokens: u64,
    /// In US dollars; `None` if no provider reported any.
    pub cost: Option<f64>,
    /// Some receipts used tokens and have no cost, so `cost` is a lower bound.
    pub is_cost_partial: bool,
    /// Today's spending by each provider, regardless of the filters.
    pub budgets: Vec<BudgetUsage>,
    pub receipts: usize,
    pub decisions: u64,
    pub distinct_prompts: u64,
    pub failures: u64,
    pub by_model: BTreeMap<String, DecisionCounts>,
    pub by_verdict: BTreeMap<String, DecisionCounts>,
    pub by_day: BTreeMap<String, DecisionCounts>,
    /// Ten buckets, from 0 to 0.1 up to 0.9 to 1.
    pub by_confidence: [ConfidenceBucket; CONFIDENCE_BUCKET_COUNT],
    pub findings: Vec<Finding>,
}

/// One provider's usage today, and its budget.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct BudgetUsage {
    #[serde(flatten)]
    pub today: Usage,
    pub budget: Option<Budget>,
    /// Which of `requests`, `tokens` and `dollars` is nearest to its limit, and the fraction of it that is used.
    pub binds: Option<(&'static str, f64)>,
}

impl Stats {
    /// Computes the statistics of the receipts that match `filter`. Fails if the ledger cannot be read.
    pub fn new(catalog: &IssueCatalog, filter: &ReceiptFilter, budgets: &BTreeMap<String, Budget>) -> Result<Self> {
        let index = catalog.index;
        let selected = index.select_with_decisions(filter)?;
        let is_selected = index.build_seq_mask(&selected);
        let query =
            QueueQuery { filter: filter.clone(), lanes: QueueQuery::list_default_lanes(), ..QueueQuery::default() };
        let compute_receipt_stats =
            || (Self::from_receipts(index, filter, &selected), DetectionReport::from_decisions(catalog, &is_selected));
        let compute_queue_stats = || {
            let queue = Queue::new_unsorted(catalog, &query, &is_selected)?;
            anyhow::Ok((ReviewCounts::new(index, &is_selected, &queue.decisions), queue.counts))
        };
        let ((receipt_stats, detections), queue_stats) = rayon::join(compute_receipt_stats, compute_queue_stats);
        let (gate, backlog) = queue_stats?;
        Ok(Self {
            gate,
            backlog,
            first_response: response_times::compute_response_times(catalog, filter),
            detections: detections?,
            cost: sum_costs(index, &is_selected)?,
            budgets: list_budget_usage(index.sum_usage_today(catalog.now), budgets),
            ..receipt_stats?
        })
    }

    /// Computes the fields that depend only on the index.
    fn from_receipts(index: &Index, filter: &ReceiptFilter, selected: &[Seq]) -> Result<Self> {
        let judgements = AgreementIndex::new(index);
        let mut stats = Self { receipts: selected.len(), ..Self::default() };
        let mut by_facets = vec![(0, DecisionCounts::default()); index.facets().len()];
        let mut by_day = BTreeMap::<Time, DecisionCounts>::new();
        let get_day = |seq: &Seq| index.get_entry(*seq).ts().truncate_to_day();
        for same_day in selected.chunk_by(|a, b| get_day(a) == get_day(b)) {
            let day = by_day.entry(get_day(&same_day[0])).or_default();
            for &seq in same_day {
                let entry = index.get_entry(seq);
                let counts = count_receipt(index, seq, judgements.get_agreement(seq));
                day.add_counts(counts);
                if judgements.is_from_review(seq) {
                    stats.agreement_in_reviews.add_counts(counts.agreement);
                }
                let (receipt_count, total) = &mut by_facets[entry.facets_index as usize];
                *receipt_count += 1;
                total.add_counts(counts);
                if let Some(confidence) = entry.confidence() {
                    stats.by_confidence[find_confidence_bucket(confidence)].add_counts(confidence, counts);
                }
            }
        }
        for (facets, (receipt_count, counts)) in index.facets().iter().zip(by_facets) {
            if receipt_count > 0 {
                stats.add_group(facets, receipt_count, counts);
            }
        }
        for bucket in &mut stats.by_confidence {
            bucket.expected = (bucket.expected * 100.0).round() / 100.0;
        }
        stats.by_day = by_day.into_iter().map(|(day, counts)| (day.format_date(), counts)).collect();
        let fallback_decisions = stats.add_fallback_decisions(index, filter)?;
        let audit = findings::audit_receipts(
            index,
            &AuditInput {
                selected,
                fallback_decisions: &fallback_decisions,
                judgements: &judgements,
                by_model: &stats.by_model,
                by_confidence: &stats.by_confidence,
            },
        );
        stats.distinct_prompts = stats.decisions - audit.repeat_count as u64;
        stats.findings = audit.findings;
        Ok(stats)
    }

    /// If `filter` names a model, also counts its failed calls in decisions that a fallback model made. Returns those
    /// decisions.
    fn add_fallback_decisions(&mut self, index: &Index, filter: &ReceiptFilter) -> Result<Vec<Seq>> {
        let Some(model) = &filter.model else { return Ok(Vec::new()) };
        if filter.failed_calls {
            return Ok(Vec::new());
        }
        let is_filtered_model = |name: &String| name.to_lowercase() == model.to_lowercase();
        let mut decisions = index.select_with_decisions(&ReceiptFilter { failed_calls: true, ..filter.clone() })?;
        decisions.retain(|seq| {
            index.get_facets(*seq).kind == ReceiptKind::Decision && !is_filtered_model(&index.get_facets(*seq).model)
        });
        let attempts = decisions.iter().flat_map(|seq| &index.get_facets(*seq).attempts);
        for attempt in attempts.filter(|attempt| is_filtered_model(&attempt.model)) {
            self.by_model.entry(attempt.model.clone()).or_default().failed_calls += 1;
        }
        Ok(decisions)
    }

    /// Adds the `counts` of `receipt_count` receipts that share `facets`.
    fn add_group(&mut self, facets: &Facets, receipt_count: u64, counts: DecisionCounts) {
        self.decisions += counts.decisions;
        self.tokens += counts.tokens;
        self.is_cost_partial |= counts.tokens > 0 && !facets.has_cost;
        self.agreement.add_counts(counts.agreement);
        self.failures += if facets.kind == ReceiptKind::Failure { receipt_count } else { 0 };
        for attempt in &facets.attempts {
            self.by_model.entry(attempt.model.clone()).or_default().failed_calls += receipt_count;
        }
        if facets.kind == ReceiptKind::Decision {
            self.by_model
                .entry(facets.model.clone())
                .or_default()
                .add_counts(DecisionCounts { failed_calls: 0, ..counts });
            self.by_verdict.entry(facets.verdict.clone()).or_default().add_counts(counts);
        }
    }
}

/// Returns the receipts of the finding `id`, newest first. The list is empty if there is no such finding.
pub fn list_finding_receipts(index: &Index, filter: &ReceiptFilter, id: &str) -> Result<Vec<Seq>> {
    let findings = Stats::from_receipts(index, filter, &index.select_with_decisions(filter)?)?.findings;
    Ok(findings.into_iter().find(|finding| finding.id == id).map(|finding| finding.receipts).unwrap_or_default())
}

fn count_receipt(index: &Index, seq: Seq, agreed: Option<bool>) -> DecisionCounts {
    let facets = index.get_facets(seq);
    DecisionCounts {
        decisions: (facets.kind == ReceiptKind::Decision).into(),
        tokens: index.get_entry(seq).tokens.into(),
        failed_calls: facets.attempts.len() as u64,
        agreement: Agreement { agreed: (agreed == Some(true)).into(), judged: agreed.is_some().into() },
    }
}

fn sum_costs(index: &Index, is_selected: &[bool]) -> Result<Option<f64>> {
    #[derive(Deserialize)]
    struct CostField {
        cost: f64,
    }
    let mut total = None;
    for seq in index.iter_matching(|facets| facets.has_cost).filter(|seq| is_selected[seq.as_usize()]) {
        *total.get_or_insert(0.0) +=
            serde_json::from_slice(&index.read_line(seq)?).map_or(0.0, |line: CostField| line.cost);
    }
    Ok(total.map(|total: f64| (total * NANODOLLARS_PER_DOLLAR).round() / NANODOLLARS_PER_DOLLAR))
}

fn list_budget_usage(mut usages: Vec<Usage>, budgets: &BTreeMap<String, Budget>) -> Vec<BudgetUsage> {
    for provider in budgets.keys() {
        Usage { provider: provider.clone(), ..Usage::default() }.add_to(&mut usages);
    }
    usages.sort_by(|a, b| a.provider.cmp(&b.provider));
    let attach_budget = |today: Usage| {
        let budget = budgets.get(&today.provider).copied();
        BudgetUsage { binds: budget.and_then(|budget| find_nearest_limit(&today, budget)), budget, today }
    };
    usages.into_iter().map(attach_budget).collect()
}

fn find_nearest_limit(today: &Usage, budget: Budget) -> Option<(&'static str, f64)> {
    let compute_fraction = |used: f64, limit: f64| if limit > 0.0 { (used / limit).min(1.0) } else { 1.0 };
    let dollars = budget.dollars.map(|limit| ("dollars", compute_fraction(today.cost.unwrap_or_default(), limit)));
    let others = [
        ("tokens", compute_fraction(today.tokens as f64, budget.tokens as f64)),
        ("requests", compute_fraction(today.requests as f64, budget.requests as f64)),
    ];
    dollars.into_iter().chain(others).max_by(|a, b| a.1.total_cmp(&b.1))
}
