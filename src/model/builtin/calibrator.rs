//! Converts a few signals per class into probabilities, by softmax regression.
//!
//! The regression is fitted on held-out issues, which calibrates it. With few of those, regularization keeps the
//! weights near their initial values.

const EPOCH_COUNT: usize = 12;
/// The limit on the magnitude of one Newton step.
const MAX_STEP: f32 = 1.0;

/// One vector of signals for each class.
pub type ClassSignals = Vec<Vec<f32>>;

/// A held-out prediction: its signals, the index of the correct class, and its sample weight.
pub type Observation = (ClassSignals, usize, f32);

/// One weight for each signal, shared by all classes.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct SoftmaxCalibrator(pub Vec<f32>);

impl SoftmaxCalibrator {
    /// Fits the weights by coordinate descent. `regularization` is the strength of the L2 penalty on their distance
    /// from the current weights.
    pub fn fit_weights(self, observations: &[Observation], regularization: f32) -> Self {
        let initial_weights = self.0.clone();
        let mut calibrator = self;
        let mut logits: Vec<Vec<f32>> =
            observations.iter().map(|(classes, ..)| calibrator.compute_logits(classes)).collect();
        for signal in (0..EPOCH_COUNT).flat_map(|_| 0..initial_weights.len()) {
            // One Newton step on one weight.
            let mut gradient = regularization * (initial_weights[signal] - calibrator.0[signal]);
            let mut curvature = regularization;
            for ((classes, target, weight), logits) in observations.iter().zip(&logits) {
                let moments = classes.iter().zip(compute_softmax(logits)).map(|(signals, probability)| {
                    (probability * signals[signal], probability * signals[signal].powi(2))
                });
                let (mean, mean_square) = moments.fold((0.0, 0.0), |sum, next| (sum.0 + next.0, sum.1 + next.1));
                gradient += weight * (classes[*target][signal] - mean);
                curvature += weight * (mean_square - mean * mean);
            }
            let step = (gradient / curvature).clamp(-MAX_STEP, MAX_STEP);
            calibrator.0[signal] += step;
            for ((classes, ..), logits) in observations.iter().zip(&mut logits) {
                for (logit, signals) in logits.iter_mut().zip(classes) {
                    *logit += step * signals[signal];
                }
            }
        }
        calibrator
    }

    fn compute_logits(&self, classes: &ClassSignals) -> Vec<f32> {
        classes
            .iter()
            .map(|signals| signals.iter().zip(&self.0).map(|(signal, weight)| signal * weight).sum())
            .collect()
    }

    /// Returns the probability of each of `classes`.
    pub fn predict_probabilities(&self, classes: &ClassSignals) -> Vec<f32> {
        compute_softmax(&self.compute_logits(classes)).collect()
    }
}

fn compute_softmax(logits: &[f32]) -> impl Iterator<Item = f32> {
    let max_logit = logits.iter().copied().fold(f32::MIN, f32::max);
    let sum: f32 = logits.iter().map(|logit| (logit - max_logit).exp()).sum();
    logits.iter().map(move |logit| (logit - max_logit).exp() / sum)
}
