//! Predicts an issue's category from the cue scores and an SVM that is trained on the repository's history.

use serde::{Deserialize, Serialize};

use super::{
    calibrator::{ClassSignals, SoftmaxCalibrator},
    features::Features,
    sample::Sample,
    svm::{self, Svm, TrainingExample, compute_recency_weight},
};
use crate::{
    domain::LabelConventions,
    similarity::vectors::{FieldWeights, Vocabulary},
};

/// The template that an author chose is a strong predictor.
const PRIOR_VARIANCES: FieldWeights =
    FieldWeights { title: 0.7, char_ngrams: 1.0, prose: 1.5, code: 2.0, form: 2.0, metadata: 1.0, embedding: 0.3 };
const COST: f32 = 0.25;
/// Scales the cue scores into SVM offsets, so that the SVM learns only the residual.
const CUE_OFFSET_WEIGHT: f32 = 0.15;
/// Subtracted from each SVM offset.
const OFFSET_BIAS: f32 = 0.4;
/// The calibrator's weights before fitting.
const INITIAL_SVM_WEIGHT: f32 = 3.0;
const INITIAL_CUE_WEIGHT: f32 = 0.7;
const INITIAL_SEMANTIC_WEIGHT: f32 = 1.0;
/// The indexes of two of the calibrator's signals.
const SVM_SIGNAL: usize = 0;
const CUE_SIGNAL: usize = 1;
/// Scales the class-specific cue signal, which regularizes its weight more strongly.
const CLASS_CUE_SCALE: f32 = 0.3;
const REGULARIZATION: f32 = 12.0;
/// With this many examples, the SVM's score has half its initial weight.
const SHRINKAGE_COUNT: f32 = 20.0;
/// With fewer examples, cross-validation does not estimate accuracy reliably.
const MIN_CALIBRATION_EXAMPLES: usize = 50;

/// A one-versus-rest SVM over the categories, and its calibrator.
#[derive(Serialize, Deserialize)]
pub struct CategoryClassifier {
    /// The number of training examples of each category.
    pub example_counts: Vec<usize>,
    svm: Svm,
    calibrator: SoftmaxCalibrator,
}

impl CategoryClassifier {
    /// Trains on the `samples` that have a category. Reuses the calibrator of `calibrated` if given, and otherwise
    /// fits one by cross-validation.
    pub fn train(
        conventions: &LabelConventions,
        vocabulary: &Vocabulary,
        samples: &[&Sample],
        calibrated: Option<&Self>,
    ) -> Self {
        let labelled: Vec<(&Features, usize)> =
            samples.iter().filter_map(|sample| Some((&sample.features, sample.example.category?))).collect();
        let mut example_counts = vec![0; conventions.config.categories.len()];
        for (_, category) in &labelled {
            example_counts[*category] += 1;
        }
        // A category without examples is not trained, and is scored by its cues alone.
        let observed_categories: Vec<usize> =
            (0..example_counts.len()).filter(|category| example_counts[*category] > 0).collect();
        let mut examples = Vec::new();
        for (index, &(features, category)) in labelled.iter().enumerate() {
            let get_target = |other: usize| if other == category { 1.0 } else { -f32::from(example_counts[other] > 0) };
            examples.push(TrainingExample {
                vector: &features.vector,
                targets: (0..example_counts.len()).map(get_target).collect(),
                offsets: features.cues.iter().map(|cue| CUE_OFFSET_WEIGHT * cue - OFFSET_BIAS).collect(),
                cost: COST * compute_recency_weight(index, labelled.len()),
            });
        }
        let prior_variances = vocabulary.build_prior_variances(PRIOR_VARIANCES, usize::MAX);
        if let Some(Self { calibrator, .. }) = calibrated {
            return Self {
                svm: Svm::train(&examples, &prior_variances, example_counts.len()),
                calibrator: calibrator.clone(),
                example_counts,
            };
        }
        let (svm, out_of_fold_scores) = svm::cross_validate(&examples, &prior_variances, example_counts.len());
        let mut observations = Vec::new();
        for (index, ((features, category), scores)) in labelled.iter().zip(&out_of_fold_scores).enumerate() {
            let target = observed_categories.binary_search(category).unwrap_or_default();
            observations.push((
                build_class_signals(features, scores, &observed_categories),
                target,
                compute_recency_weight(index, labelled.len()),
            ));
        }
        let shrinkage = labelled.len() as f32 / (labelled.len() as f32 + SHRINKAGE_COUNT);
        let initial_weights = [
            vec![INITIAL_SVM_WEIGHT * shrinkage, INITIAL_CUE_WEIGHT, INITIAL_SEMANTIC_WEIGHT * (1.0 - shrinkage)],
            vec![0.0; 2 * example_counts.len()],
        ]
        .concat();
        Self {
            calibrator: SoftmaxCalibrator(initial_weights).fit_weights(&observations, REGULARIZATION),
            svm,
            example_counts,
        }
    }

    /// Whether there were enough examples, of at least two categories, for the probabilities to be reliable.
    pub fn is_calibrated(&self) -> bool {
        self.example_counts.iter().sum::<usize>() >= MIN_CALIBRATION_EXAMPLES
            && self.example_counts.iter().filter(|count| **count > 0).count() > 1
    }

    /// Returns the index and probability of each category except duplicate, in descending order of probability.
    pub fn predict_probabilities(&self, conventions: &LabelConventions, features: &Features) -> Vec<(usize, f32)> {
        let possible: Vec<usize> =
            (0..self.example_counts.len()).filter(|category| !conventions.is_duplicate(*category)).collect();
        let probabilities = self.calibrator.predict_probabilities(&build_class_signals(
            features,
            &self.svm.compute_scores(&features.vector),
            &possible,
        ));
        let mut probabilities: Vec<(usize, f32)> = possible.into_iter().zip(probabilities).collect();
        probabilities.sort_by(|a, b| b.1.total_cmp(&a.1));
        probabilities
    }

    /// Returns how much a term of weight 1 raises the logit of category `first` over that of `second`.
    pub fn compute_term_margin(&self, term_id: u32, first: usize, second: usize) -> f32 {
        self.calibrator.0[SVM_SIGNAL] * (self.svm.get_weight(term_id, first) - self.svm.get_weight(term_id, second))
    }

    /// Returns the calibrator's weight for the cue score.
    pub fn get_cue_weight(&self) -> f32 {
        self.calibrator.0[CUE_SIGNAL]
    }
}

/// Returns the signals of each of `categories`: its SVM, cue and semantic scores. Two class-specific signals follow:
/// an intercept for its base rate, and a slope for the reliability of its cues.
fn build_class_signals(features: &Features, svm_scores: &[f32], categories: &[usize]) -> ClassSignals {
    let build_signals = |&category: &usize| {
        let mut class_specific = vec![[0.0; 2]; svm_scores.len()];
        class_specific[category] = [1.0, CLASS_CUE_SCALE * features.cues[category]];
        [
            vec![svm_scores[category], features.cues[category], features.semantic_scores[category]],
            class_specific.into_flattened(),
        ]
        .concat()
    };
    categories.iter().map(build_signals).collect()
}
