//! The counters that statistics and findings share.

use serde::Serialize;

/// The number of equal intervals into which confidences from 0 to 1 are grouped.
pub(super) const CONFIDENCE_BUCKET_COUNT: usize = 10;
/// A stored 0.9 is slightly less as an `f32`, and would otherwise fall into the bucket below.
const ROUNDING_TOLERANCE: f32 = 1e-4;

/// How many decisions maintainers judged, by a review or by a category label, and how many they agreed with.
#[derive(Clone, Copy, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Agreement {
    pub agreed: u64,
    pub judged: u64,
}

/// The totals for one group of receipts, such as a model or a day.
#[derive(Clone, Copy, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DecisionCounts {
    pub decisions: u64,
    pub tokens: u64,
    pub failed_calls: u64,
    #[serde(flatten)]
    pub agreement: Agreement,
}

/// The totals for the decisions in one tenth of the confidence range.
#[derive(Clone, Copy, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ConfidenceBucket {
    pub decisions: u64,
    #[serde(flatten)]
    pub agreement: Agreement,
    /// The sum of the judged decisions' confidences, which is the expected value of `agreed`.
    pub expected: f64,
}

impl Agreement {
    /// Returns `agreed / judged`, or `None` if no decision was judged.
    pub fn compute_rate(self) -> Option<f64> {
        (self.judged > 0).then(|| self.agreed as f64 / self.judged as f64)
    }

    /// Adds the counts of `other`.
    pub(super) fn add_counts(&mut self, other: Self) {
        self.agreed += other.agreed;
        self.judged += other.judged;
    }
}

impl DecisionCounts {
    /// Adds the counts of `other`.
    pub(super) fn add_counts(&mut self, other: Self) {
        self.decisions += other.decisions;
        self.tokens += other.tokens;
        self.failed_calls += other.failed_calls;
        self.agreement.add_counts(other.agreement);
    }
}

impl ConfidenceBucket {
    /// Adds the `counts` of a decision with the given `confidence`.
    pub(super) fn add_counts(&mut self, confidence: f32, counts: DecisionCounts) {
        self.decisions += counts.decisions;
        self.agreement.add_counts(counts.agreement);
        self.expected += f64::from(confidence) * counts.agreement.judged as f64;
    }
}

/// Returns the index of the bucket that contains `confidence`. The last bucket includes 1.
pub fn find_confidence_bucket(confidence: f32) -> usize {
    ((confidence * CONFIDENCE_BUCKET_COUNT as f32 + ROUNDING_TOLERANCE) as usize).min(CONFIDENCE_BUCKET_COUNT - 1)
}
