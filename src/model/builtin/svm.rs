//! Linear support vector machines with squared hinge loss, one for each output, trained together
//! by dual coordinate descent.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::similarity::vectors::Vector;

const EPOCH_COUNT: usize = 5;
/// The 64-bit Fibonacci hashing constant.
const SHUFFLE_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
/// Outputs are summed in groups of this size, which fit in SIMD registers.
const LANE_COUNT: usize = 8;
/// An example has half its weight once this many newer examples exist.
const HALF_WEIGHT_AGE: f32 = 4000.0;
/// Additive smoothing: each term gets this many pseudo-examples with the background distribution.
const SMOOTHING_COUNT: f32 = 12.0;
/// Scales the square root of a typical divergence to about 1.
const DIVERGENCE_SCALE: f32 = 4.0;

/// One input vector, with a target for each output.
pub struct TrainingExample<'a> {
    pub vector: &'a Vector,
    /// For each output: 1 if positive, -1 if negative, and 0 to ignore this example.
    pub targets: Vec<f32>,
    /// For each output, a fixed offset to the score. The SVM learns the residual.
    pub offsets: Vec<f32>,
    /// The misclassification cost, `C`.
    pub cost: f32,
}

/// A trained SVM. The weights are quantized to one byte each, so that a cached model loads quickly.
#[derive(Serialize, Deserialize)]
pub struct Svm {
    /// The quantization scale of each output.
    scales: Vec<f32>,
    /// One row per term, with one weight per output. Rows are padded to a multiple of `LANE_COUNT`.
    weights: Vec<i8>,
}

impl Svm {
    /// Trains one SVM per output. `prior_variances` holds each term's inverse regularization strength. Terms beyond
    /// its end are ignored.
    pub fn train<'a>(
        examples: impl IntoIterator<Item = &'a TrainingExample<'a>>,
        prior_variances: &[f32],
        output_count: usize,
    ) -> Self {
        let examples: Vec<&TrainingExample> = examples.into_iter().collect();
        let prior_variances = &scale_by_divergence(prior_variances, &examples, output_count);
        let mut weights = vec![0.0_f32; prior_variances.len() * pad_output_count(output_count)];
        let mut duals = vec![0.0_f32; examples.len() * output_count];
        let mut order: Vec<usize> = (0..examples.len()).collect();
        for epoch in 0..EPOCH_COUNT as u64 {
            // A deterministic shuffle, since coordinate descent converges slowly on ordered data.
            order.sort_by_key(|index| (*index as u64 + 1).wrapping_mul(SHUFFLE_MULTIPLIER.wrapping_mul(2 * epoch + 1)));
            for &index in &order {
                let TrainingExample { vector, targets, offsets, cost } = examples[index];
                let vector = truncate_vector(vector, prior_variances.len());
                let diagonal = 0.5 / cost;
                let curvature =
                    vector.iter().map(|&(term, value)| prior_variances[term as usize] * value * value).sum::<f32>()
                        + diagonal;
                let mut updates = Vec::new();
                for (output, score) in compute_dot_products(vector, &weights, output_count).into_iter().enumerate() {
                    let dual = &mut duals[index * output_count + output];
                    let change = ((1.0 - targets[output] * (score + offsets[output]) - diagonal * *dual) / curvature)
                        .max(-*dual);
                    *dual += change;
                    let update = change * targets[output];
                    if update != 0.0 {
                        updates.push((output, update));
                    }
                }
                if updates.is_empty() {
                    continue;
                }
                for &(term, value) in vector {
                    let row = &mut weights[term as usize * pad_output_count(output_count)..];
                    for &(output, update) in &updates {
                        row[output] += update * value * prior_variances[term as usize];
                    }
                }
            }
        }
        Self::quantize_weights(&weights, output_count)
    }

    fn quantize_weights(weights: &[f32], output_count: usize) -> Self {
        let mut scales = vec![f32::MIN_POSITIVE; pad_output_count(output_count)];
        for row in weights.chunks(pad_output_count(output_count)) {
            for (scale, weight) in scales.iter_mut().zip(row) {
                *scale = scale.max(weight.abs() / f32::from(i8::MAX));
            }
        }
        let mut quantized = Vec::with_capacity(weights.len());
        for row in weights.chunks(pad_output_count(output_count)) {
            quantized.extend(
                row.iter().zip(&scales).map(|(weight, scale)| (weight / scale + 0.5_f32.copysign(*weight)) as i8),
            );
        }
        scales.truncate(output_count);
        Self { weights: quantized, scales }
    }

    /// Returns the dequantized weight of `term` for `output`, or 0 for an unknown term.
    pub fn get_weight(&self, term: u32, output: usize) -> f32 {
        self.weights
            .get(term as usize * pad_output_count(self.scales.len()) + output)
            .map_or(0.0, |weight| f32::from(*weight) * self.scales[output])
    }

    /// Returns the decision value of each output, without the training offsets.
    pub fn compute_scores(&self, vector: &Vector) -> Vec<f32> {
        let output_count = self.scales.len();
        let known = truncate_vector(vector, self.weights.len() / pad_output_count(output_count));
        compute_dot_products(known, &self.weights, output_count)
            .iter()
            .zip(&self.scales)
            .map(|(sum, scale)| sum * scale)
            .collect()
    }
}

/// Regularizes discriminative terms less, as in NB-SVM. Each variance is multiplied by the square root of the KL
/// divergence between the term's distribution over outputs and the background distribution.
fn scale_by_divergence(prior_variances: &[f32], examples: &[&TrainingExample], output_count: usize) -> Vec<f32> {
    let mut document_frequencies = vec![0.0; prior_variances.len()];
    let mut positive_frequencies = vec![0.0; prior_variances.len() * output_count];
    let mut positive_totals = vec![0.0; output_count];
    for example in examples {
        let vector = truncate_vector(example.vector, prior_variances.len());
        for (term, _) in vector {
            document_frequencies[*term as usize] += 1.0;
        }
        for output in (0..output_count).filter(|output| example.targets[*output] > 0.0) {
            for (term, _) in vector {
                positive_frequencies[*term as usize * output_count + output] += 1.0;
            }
            positive_totals[output] += vector.len() as f32;
        }
    }
    let total: f32 = document_frequencies.iter().sum();
    let scale_term = |term: usize| {
        // Every example has every embedding dimension, so the divergence is uninformative for those.
        if document_frequencies[term] == examples.len() as f32 {
            return prior_variances[term];
        }
        let mut divergence = 0.0;
        for (positive_frequency, positive_total) in
            positive_frequencies[term * output_count..].iter().zip(&positive_totals).filter(|(_, total)| **total > 0.0)
        {
            let background_rate = positive_total / total;
            let term_rate = (positive_frequency + SMOOTHING_COUNT * background_rate)
                / (document_frequencies[term] + SMOOTHING_COUNT);
            divergence += term_rate * (term_rate / background_rate).ln() - term_rate + background_rate;
        }
        prior_variances[term] * DIVERGENCE_SCALE * f32::max(divergence, 0.0).sqrt()
    };
    (0..prior_variances.len()).map(scale_term).collect()
}

fn truncate_vector(vector: &Vector, term_count: usize) -> &[(u32, f32)] {
    &vector[..vector.partition_point(|(term, _)| (*term as usize) < term_count)]
}

fn pad_output_count(output_count: usize) -> usize {
    output_count.max(1).next_multiple_of(LANE_COUNT)
}

fn compute_dot_products<W: Copy + Into<f32>>(vector: &[(u32, f32)], weights: &[W], output_count: usize) -> Vec<f32> {
    let (groups, _) = weights.as_chunks::<LANE_COUNT>();
    let groups_per_term = pad_output_count(output_count) / LANE_COUNT;
    let sum_group = |group: usize| {
        let mut sums = [0.0; LANE_COUNT];
        for &(term, value) in vector {
            let weights = &groups[term as usize * groups_per_term + group];
            sums = std::array::from_fn(|lane| sums[lane] + value * weights[lane].into());
        }
        sums
    };
    (0..groups_per_term).flat_map(sum_group).take(output_count).collect()
}

/// Returns an SVM that is trained on all `examples`, and each example's out-of-fold scores from cross-validation.
pub fn cross_validate(
    examples: &[TrainingExample],
    prior_variances: &[f32],
    output_count: usize,
) -> (Svm, Vec<Vec<f32>>) {
    const FOLD_COUNT: usize = 5;
    let train_without_fold = |fold: usize| {
        let training_examples =
            examples.iter().enumerate().filter(|(index, _)| index % FOLD_COUNT != fold).map(|(_, example)| example);
        Svm::train(training_examples, prior_variances, output_count)
    };
    let mut models: Vec<Svm> = (0..=FOLD_COUNT).into_par_iter().map(train_without_fold).collect();
    let scores = examples
        .iter()
        .enumerate()
        .map(|(index, example)| models[index % FOLD_COUNT].compute_scores(example.vector))
        .collect();
    (models.swap_remove(FOLD_COUNT), scores)
}

/// Returns the weight of the example at `index`, oldest first. Older examples weigh less, since conventions drift.
pub fn compute_recency_weight(index: usize, example_count: usize) -> f32 {
    1.0 / (1.0 + (example_count - index) as f32 / HALF_WEIGHT_AGE)
}
