//! Binary classifiers that predict whether an issue is urgent, whether a maintainer would request more information,
//! and whether it would get each saved reply.

use serde::{Deserialize, Serialize};

use super::{
    Example,
    binary_predictions::BinaryPredictions,
    calibrator::{ClassSignals, Observation, SoftmaxCalibrator},
    features::Features,
    priority::UrgencySignals,
    replies::{self, SavedReply},
    sample::{BinaryTargets, Sample},
    svm::{self, Svm, TrainingExample, compute_recency_weight},
};
use crate::{
    domain::{LabelConventions, Thread, text},
    similarity::vectors::{FieldWeights, Vocabulary},
};

const URGENCY_OUTPUT: usize = 0;
const INFORMATION_OUTPUT: usize = 1;
const FIRST_REPLY_OUTPUT: usize = 2;
/// This many of the most used saved replies have an output each.
const MAX_REPLIES: usize = 6;
const PRIOR_VARIANCES: FieldWeights =
    FieldWeights { title: 1.5, char_ngrams: 0.7, prose: 1.0, code: 1.5, form: 1.0, metadata: 1.5, embedding: 0.3 };
const MAX_TERMS: usize = 40_000;
const COST: f32 = 0.25;
const REGULARIZATION: f32 = 3.0;
/// An output with fewer examples of either class is not calibrated, and the rules decide instead.
const MIN_CLASS_EXAMPLES: usize = 8;
/// The target share of non-maintainers' reports that get a request for information.
const INFORMATION_REQUEST_RATE: f32 = 0.07;
/// The minimum probability of urgency. It is low, since a false negative costs as much as several false positives.
const URGENCY_THRESHOLD: f32 = 0.2;
/// The minimum probability at which a saved reply is drafted.
const REPLY_THRESHOLD: f32 = 0.35;
/// The threshold for requesting information is selected on this many of the newest examples.
const MAX_THRESHOLD_EXAMPLES: usize = 1500;
const MIN_INFORMATION_THRESHOLD: f32 = 0.1;
const MAX_INFORMATION_THRESHOLD: f32 = 0.5;
/// A saved reply is searched for in this many of the maintainers' first comments.
const MAX_SEARCHED_RESPONSES: usize = 2;
/// The SVM offset of every output. It is negative, since positive examples are rare.
const SVM_OFFSET: f32 = -0.8;
/// The calibrator's weights before fitting.
const INITIAL_INTERCEPT: f32 = -2.0;
const INITIAL_SVM_WEIGHT: f32 = 2.0;

impl BinaryTargets {
    /// Derives the targets from the example's labels and comments. All but urgency are `None` if the thread is
    /// incomplete, untriaged or opened by a maintainer.
    pub fn from_example(
        example: &Example,
        thread: &Thread,
        conventions: &LabelConventions,
        replies: &[SavedReply],
    ) -> Self {
        let issue = &example.entry.issue;
        let config = &conventions.config;
        let is_thread_complete = example.entry.cached_comment_count >= issue.comments;
        let responses: Vec<&str> = thread
            .comments
            .iter()
            .filter(|comment| config.is_maintainer(&comment.author))
            .map(|comment| comment.body.as_str())
            .collect();
        let is_triaged = !responses.is_empty() || !issue.open || example.is_labelled();
        let is_known = is_thread_complete && is_triaged && !config.is_maintainer(&issue.author);
        let had_waiting_label = issue
            .labels
            .iter()
            .chain(&example.entry.removed_labels)
            .any(|label| conventions.classify_label(label).is_waiting);
        let was_information_requested =
            had_waiting_label || responses.first().is_some_and(|first| is_information_request(first));
        let was_reply_posted = |reply: &SavedReply| {
            responses.iter().take(MAX_SEARCHED_RESPONSES).any(|response| reply.is_used_in(response))
        };
        let others =
            [was_information_requested].into_iter().chain(replies.iter().take(MAX_REPLIES).map(was_reply_posted));
        Self([example.is_urgent].into_iter().chain(others.map(|is_positive| is_known.then_some(is_positive))).collect())
    }
}

/// Whether a maintainer's comment asks the author for something that the report lacks.
fn is_information_request(comment: &str) -> bool {
    const DETAIL_PREFIXES: [&str; 14] = [
        "repro", "minimal", "version", "steps", "provide", "share", "attach", "logs", "trace", "backtrace",
        "stacktrace", "example", "details", "clean",
    ];
    let unquoted: String = comment.lines().filter(|line| !line.starts_with('>')).collect::<Vec<_>>().join("\n");
    let words = text::split_words(&unquoted);
    let is_request = unquoted.contains('?') || words.iter().any(|word| word == "please");
    is_request && words.iter().any(|word| DETAIL_PREFIXES.iter().any(|prefix| word.starts_with(prefix)))
}

/// One SVM output and one decision rule for each binary target.
#[derive(Serialize, Deserialize)]
pub struct BinaryClassifiers {
    svm: Svm,
    /// By output index. `None` for an output with too few examples.
    rules: Vec<Option<DecisionRule>>,
    replies: Vec<SavedReply>,
}

#[derive(Clone, Serialize, Deserialize)]
struct DecisionRule {
    calibrator: SoftmaxCalibrator,
    /// The minimum probability of a positive prediction.
    threshold: f32,
}

impl BinaryClassifiers {
    /// Trains on `samples`. Reuses the decision rules of `calibrated` if given, and otherwise fits them by cross-
    /// validation.
    pub fn train(
        vocabulary: &Vocabulary,
        samples: &[&Sample],
        replies: &[SavedReply],
        calibrated: Option<&Self>,
    ) -> Self {
        let replies: Vec<SavedReply> = replies.iter().take(MAX_REPLIES).cloned().collect();
        let output_count = FIRST_REPLY_OUTPUT + replies.len();
        let has_enough_examples = |output: usize| {
            let min_count = if output > INFORMATION_OUTPUT { replies::MIN_USES } else { MIN_CLASS_EXAMPLES };
            [true, false].iter().all(|target| {
                samples.iter().filter(|sample| sample.targets.0[output] == Some(*target)).count() >= min_count
            })
        };
        let samples = if (0..output_count).any(has_enough_examples) { samples } else { &[] };
        let mut examples = Vec::new();
        for (index, sample) in samples.iter().enumerate() {
            examples.push(TrainingExample {
                vector: &sample.features.vector,
                targets: sample
                    .targets
                    .0
                    .iter()
                    .map(|target| target.map_or(0.0, |is_positive| if is_positive { 1.0 } else { -1.0 }))
                    .collect(),
                offsets: vec![SVM_OFFSET; output_count],
                cost: COST * compute_recency_weight(index, samples.len()),
            });
        }
        let prior_variances = vocabulary.build_prior_variances(PRIOR_VARIANCES, MAX_TERMS);
        if let Some(Self { rules, .. }) = calibrated {
            return Self { svm: Svm::train(&examples, &prior_variances, output_count), rules: rules.clone(), replies };
        }
        let (svm, out_of_fold_scores) = svm::cross_validate(&examples, &prior_variances, output_count);
        let fit_rule = |output: usize| {
            let mut observations = Vec::new();
            for (index, (sample, scores)) in samples.iter().zip(&out_of_fold_scores).enumerate() {
                if let Some(is_positive) = sample.targets.0[output] {
                    let classes = build_class_signals(&sample.features, scores[output]);
                    observations.push((
                        classes,
                        usize::from(is_positive),
                        compute_recency_weight(index, samples.len()),
                    ));
                }
            }
            DecisionRule::from_observations(output, &observations)
        };
        let rules = (0..output_count).map(|output| has_enough_examples(output).then(|| fit_rule(output))).collect();
        Self { svm, rules, replies }
    }

    /// Applies each output's decision rule to `features`.
    pub fn predict_outputs(&self, features: &Features) -> BinaryPredictions<'_> {
        let scores = self.svm.compute_scores(&features.vector);
        // The ratio of an output's probability to its threshold.
        let compute_ratio = |(rule, score): (&Option<DecisionRule>, f32)| {
            rule.as_ref().map(|DecisionRule { calibrator, threshold }| {
                calibrator.predict_probabilities(&build_class_signals(features, score))[1] / threshold
            })
        };
        let ratios: Vec<Option<f32>> = self.rules.iter().zip(scores).map(compute_ratio).collect();
        let matching_replies =
            self.replies.iter().zip(&ratios[FIRST_REPLY_OUTPUT..]).filter(|(_, ratio)| **ratio >= Some(1.0));
        BinaryPredictions {
            is_urgent: ratios[URGENCY_OUTPUT].map(|ratio| ratio >= 1.0),
            needs_information: ratios[INFORMATION_OUTPUT].map(|ratio| ratio >= 1.0),
            saved_reply: matching_replies
                .max_by(|a, b| a.1.unwrap_or_default().total_cmp(&b.1.unwrap_or_default()))
                .map(|(reply, _)| reply),
        }
    }
}

impl DecisionRule {
    fn from_observations(output: usize, observations: &[Observation]) -> Self {
        let mut initial_weights = vec![0.0; observations[0].0[0].len()];
        initial_weights[..2].copy_from_slice(&[INITIAL_INTERCEPT, INITIAL_SVM_WEIGHT]);
        if output == URGENCY_OUTPUT {
            initial_weights[2..][..UrgencySignals::PRIOR_WEIGHTS.len()].copy_from_slice(&UrgencySignals::PRIOR_WEIGHTS);
        }
        let calibrator = SoftmaxCalibrator(initial_weights).fit_weights(observations, REGULARIZATION);
        let threshold = match output {
            URGENCY_OUTPUT => URGENCY_THRESHOLD,
            INFORMATION_OUTPUT => select_information_threshold(&calibrator, observations),
            _ => REPLY_THRESHOLD,
        };
        Self { calibrator, threshold }
    }
}

/// Returns the probability that the top `INFORMATION_REQUEST_RATE` of the recent observations reach.
fn select_information_threshold(calibrator: &SoftmaxCalibrator, observations: &[Observation]) -> f32 {
    let recent = &observations[observations.len().saturating_sub(MAX_THRESHOLD_EXAMPLES)..];
    let mut ranked: Vec<f32> =
        recent.iter().map(|(classes, ..)| calibrator.predict_probabilities(classes)[1]).collect();
    ranked.sort_by(|a, b| b.total_cmp(a));
    ranked[(ranked.len() as f32 * INFORMATION_REQUEST_RATE) as usize]
        .clamp(MIN_INFORMATION_THRESHOLD, MAX_INFORMATION_THRESHOLD)
}

/// Returns the signals of the negative and the positive class: an intercept, the SVM's `score`, and the rule-based
/// signals.
fn build_class_signals(features: &Features, score: f32) -> ClassSignals {
    let signals = [&[1.0, score][..], &features.urgency.to_signals(), &features.missing_details.to_signals()].concat();
    vec![vec![0.0; signals.len()], signals]
}
