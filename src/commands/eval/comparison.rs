//! Compares two models on the same issues.

use serde::Serialize;

use super::EvaluationRun;
use crate::domain::IssueNumber;

const SIGNIFICANCE_LEVEL: f64 = 0.05;

/// A paired comparison of the models named `first` and `second`.
#[derive(Serialize)]
pub struct Comparison {
    pub first: String,
    pub second: String,
    /// The number of issues for which both models returned a verdict.
    pub issues: usize,
    pub only_first_right: usize,
    pub only_second_right: usize,
    /// The probability that equally accurate models differ at least this much (McNemar's exact test).
    pub p_value: f64,
    pub disagreements: Vec<Disagreement>,
}

/// An issue for which the two models predicted different categories.
#[derive(Serialize)]
pub struct Disagreement {
    pub id: IssueNumber,
    pub actual: String,
    pub first: String,
    pub second: String,
}

impl Comparison {
    /// Compares the issues that both runs contain. The entries of `second` must be sorted by `id`.
    pub fn new(first: &EvaluationRun, second: &EvaluationRun) -> Self {
        let mut comparison = Self {
            first: first.model.clone(),
            second: second.model.clone(),
            issues: 0,
            only_first_right: 0,
            only_second_right: 0,
            p_value: 1.0,
            disagreements: Vec::new(),
        };
        for entry in &first.entries {
            let Ok(index) = second.entries.binary_search_by_key(&entry.id, |candidate| candidate.id) else { continue };
            let first_prediction = entry.to_prediction();
            let second_prediction = second.entries[index].to_prediction();
            comparison.issues += 1;
            comparison.only_first_right +=
                usize::from(first_prediction.is_correct() && !second_prediction.is_correct());
            comparison.only_second_right +=
                usize::from(second_prediction.is_correct() && !first_prediction.is_correct());
            if first_prediction.predicted != second_prediction.predicted {
                comparison.disagreements.push(Disagreement {
                    id: entry.id,
                    actual: first_prediction.actual,
                    first: first_prediction.predicted,
                    second: second_prediction.predicted,
                });
            }
        }
        Self { p_value: compute_sign_test(comparison.only_first_right, comparison.only_second_right), ..comparison }
    }

    /// Returns whether `p_value` is at least `SIGNIFICANCE_LEVEL`.
    pub fn is_insignificant(&self) -> bool {
        self.p_value >= SIGNIFICANCE_LEVEL
    }
}

/// Returns the two-sided p-value: the probability of a split at least this uneven if both outcomes are equally
/// likely.
fn compute_sign_test(first_win_count: usize, second_win_count: usize) -> f64 {
    let trial_count = (first_win_count + second_win_count) as f64;
    // Uses logarithms, because `0.5.powf(trial_count)` underflows at about a thousand trials.
    let mut log_probability = trial_count * 0.5_f64.ln();
    let mut tail_probability = 0.0;
    for count in 0..=first_win_count.min(second_win_count) {
        tail_probability += log_probability.exp();
        log_probability += ((trial_count - count as f64) / (count + 1) as f64).ln();
    }
    (2.0 * tail_probability).min(1.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn sign_test_matches_binomial_table() {
        let compute_rounded = |(first_win_count, second_win_count)| {
            (super::compute_sign_test(first_win_count, second_win_count) * 1e4).round()
        };
        assert_eq!(
            [(0, 0), (5, 5), (6, 0), (2, 10), (700, 600)].map(compute_rounded),
            [10_000.0, 10_000.0, 313.0, 386.0, 60.0]
        );
    }
}
