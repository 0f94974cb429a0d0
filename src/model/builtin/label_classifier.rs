//! Multi-label classification: ranks the repository's labels for an issue, favouring recent usage.

use std::{cmp::Reverse, collections::BTreeMap};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    calibrator::{ClassSignals, SoftmaxCalibrator},
    features::Features,
    sample::Sample,
    svm::{Svm, TrainingExample, compute_recency_weight},
};
use crate::{
    domain::{IssueNumber, Label, LabelConventions, labels, text},
    similarity::{
        document::{self, StemHash},
        index::Neighbours,
        vectors::{FieldWeights, Vocabulary},
    },
};

/// The minimum probability of the first suggested label, and of each further one.
const FIRST_LABEL_THRESHOLD: f32 = 0.45;
const FURTHER_LABEL_THRESHOLD: f32 = 0.6;
/// The template and the author carry little information about an issue's topic.
const PRIOR_VARIANCES: FieldWeights =
    FieldWeights { title: 3.0, char_ngrams: 0.7, prose: 1.5, code: 2.0, form: 0.1, metadata: 0.1, embedding: 0.5 };
const COST: f32 = 1.0;
const REGULARIZATION: f32 = 15.0;
/// The score offset of a label whose name is in the title.
const NAME_WEIGHT: f32 = 0.7;
/// The time constant of the exponentially decayed counts.
const RECENT_WINDOW_ISSUES: f32 = 150.0;
/// The SVM is trained for this many of the most used labels. The others have no SVM score.
const MAX_TRAINED_LABELS: usize = 96;
/// Limits the model's size, since each term has a weight for each label.
const MAX_TERMS: usize = 24_000;
const MIN_USES: usize = 3;
/// The newest examples, at most a third of all, are held out to fit the calibrator.
const MAX_VALIDATION_EXAMPLES: usize = 600;
const MAX_CANDIDATES: usize = 6;
const MAX_VOTING_NEIGHBOURS: usize = 15;
/// The calibrator's weights before fitting.
const INITIAL_WEIGHTS: LabelSignals = LabelSignals {
    intercept: -1.2,
    svm_score: 3.0,
    vote: 4.0,
    name_match: 1.5,
    rare_name_match: 1.8,
    first_word_match: 1.0,
    trend: 0.5,
    rival_score: -0.7,
    description_match: 1.0,
};
/// A label is unpredictable if it has at least this many positive validation examples and no hit.
const MIN_MISSES_TO_EXCLUDE: u32 = 12;
const MAX_HIT_RANK: usize = 2;
const MIN_DESCRIPTION_WORD_BYTES: usize = 5;
const MIN_PREFIX_BYTES: usize = 4;
/// The score of a word that only shares a prefix with a word of the title.
const PREFIX_MATCH_SCORE: f32 = 0.7;
/// Added to the total weight of the votes, so that distant neighbours alone give a low share.
const VOTE_SMOOTHING: f32 = 0.03;
/// Added to the observed and the expected count of recent uses.
const TREND_SMOOTHING: f32 = 0.5;
/// At this use count, `rare_name_match` is half of `name_match`.
const RARE_USE_COUNT: f32 = 5.0;
const MIN_CANDIDATE_SCORE: f32 = 0.01;

// Subtracted from the signals to centre them.
const SVM_SCORE_CENTRE: f32 = 0.4;
const VOTE_CENTRE: f32 = 0.2;
const RIVAL_SCORE_CENTRE: f32 = 0.7;

/// The calibrator's inputs for one label, or its weights for those inputs.
struct LabelSignals {
    intercept: f32,
    svm_score: f32,
    /// The weighted share of the nearest neighbours that have the label.
    vote: f32,
    /// The share of the label's name that is in the title.
    name_match: f32,
    /// `name_match`, discounted by the label's use count.
    rare_name_match: f32,
    /// The share of the label's name that is the title's first word.
    first_word_match: f32,
    /// The log ratio of recent usage to overall usage.
    trend: f32,
    /// The preliminary score of the best other candidate.
    rival_score: f32,
    /// The overlap of the label's description with the title.
    description_match: f32,
}

impl LabelSignals {
    fn to_vec(&self) -> Vec<f32> {
        vec![
            self.intercept, self.svm_score, self.vote, self.name_match, self.rare_name_match, self.first_word_match,
            self.trend, self.rival_score, self.description_match,
        ]
    }
}

#[derive(Serialize, Deserialize)]
struct LabelProfile {
    label: String,
    /// The distinctive words of the name, such as `windows` for `platform:windows`, and their stems.
    name: Vec<(String, StemHash)>,
    description: Vec<StemHash>,
    /// The exponentially decayed number of uses.
    recent_use_count: f32,
    use_count: f32,
    /// The number of validation examples that have the label.
    positive_count: u32,
    /// The number of those in which it was among the top `MAX_HIT_RANK` candidates.
    hit_count: u32,
}

impl LabelProfile {
    fn new(label: &Label) -> Self {
        let name = label.name.rsplit([':', '/']).next().unwrap_or_default();
        let words = text::split_words(name).into_iter().filter(|word| word.len() > 1);
        let description_words =
            text::split_words(&label.description).into_iter().filter(|word| word.len() >= MIN_DESCRIPTION_WORD_BYTES);
        Self {
            label: label.name.clone(),
            name: words.filter_map(|word| Some((word.clone(), *document::stem_phrase(&word).first()?))).collect(),
            description: description_words.flat_map(|word| document::stem_phrase(&word)).collect(),
            recent_use_count: 0.0,
            use_count: 0.0,
            positive_count: 0,
            hit_count: 0,
        }
    }

    /// Returns the share of the label's name that occurs in the first `word_count` words of the title. A shared
    /// prefix is a partial match.
    fn score_name_match(&self, features: &Features, word_count: usize) -> f32 {
        let stems = &features.title[..features.title.len().min(word_count.saturating_add(1))];
        let score_word = |(spelling, stem): &(String, StemHash)| {
            let shares_prefix = |other: &String| {
                spelling.len().min(other.len()) >= MIN_PREFIX_BYTES
                    && (other.starts_with(spelling) || spelling.starts_with(other))
            };
            if stems.contains(stem) {
                1.0
            } else {
                PREFIX_MATCH_SCORE * f32::from(features.title_words.iter().take(word_count).any(shares_prefix))
            }
        };
        self.name.iter().map(score_word).sum::<f32>() / self.name.len().max(1) as f32
    }

    fn score_description_match(&self, features: &Features) -> f32 {
        let match_count = self.description.iter().filter(|word| features.title.contains(word)).count();
        match_count as f32 / (self.description.len() as f32).sqrt().max(1.0)
    }

    /// Whether the text predicts this label. That excludes workflow labels, whatever their names.
    fn is_predictable(&self) -> bool {
        self.positive_count < MIN_MISSES_TO_EXCLUDE || self.hit_count > 0
    }
}

/// Combines an SVM, nearest-neighbour votes and name matches into a probability for each label.
#[derive(Serialize, Deserialize)]
pub struct LabelClassifier {
    /// Sorted by use count, so the labels with an SVM output come first.
    profiles: Vec<LabelProfile>,
    /// The labels of each training example, as indexes into `profiles`.
    labels_by_issue: BTreeMap<IssueNumber, Vec<usize>>,
    svm: Svm,
    calibrator: SoftmaxCalibrator,
    /// The exponentially decayed number of examples.
    recent_issue_count: f32,
    issue_count: f32,
}

/// A label with some evidence in its favour.
struct Candidate {
    label_index: usize,
    svm_score: f32,
    vote: f32,
    name_match: f32,
}

impl Candidate {
    fn compute_preliminary_score(&self) -> f32 {
        self.svm_score + self.vote + NAME_WEIGHT * self.name_match
    }
}

impl LabelClassifier {
    /// Trains on `samples`, oldest first. Reuses the calibration of `calibrated` if given, and otherwise fits one on
    /// the newest samples.
    pub fn train(
        conventions: &LabelConventions,
        vocabulary: &Vocabulary,
        samples: &[&Sample],
        calibrated: Option<&Self>,
    ) -> Self {
        let has_label = |sample: &Sample, label: &str| {
            sample.example.labels.iter().any(|assigned| labels::is_same_label(assigned, label))
        };
        let is_topic_label = |label: &&Label| {
            conventions.classify_label(&label.name).may_suggest
                && conventions.classify_label(&label.name).category.is_none()
        };
        let build_profile = |label: &Label| {
            (LabelProfile::new(label), samples.iter().filter(|sample| has_label(sample, &label.name)).count())
        };
        let mut profiles: Vec<(LabelProfile, usize)> =
            conventions.labels.iter().filter(is_topic_label).map(build_profile).collect();
        profiles.sort_by_key(|(_, use_count)| Reverse(*use_count));
        let output_count =
            profiles.iter().filter(|(_, use_count)| *use_count >= MIN_USES).count().min(MAX_TRAINED_LABELS);
        let profiles: Vec<LabelProfile> = profiles.into_iter().map(|(profile, _)| profile).collect();

        // An issue without a topic label may be untriaged, so it is no negative example. A pull request often needs
        // none.
        let list_label_indexes = |sample: &Sample| {
            (0..profiles.len())
                .filter(|label_index| has_label(sample, &profiles[*label_index].label))
                .collect::<Vec<_>>()
        };
        let mut labelled: Vec<(&Sample, Vec<usize>)> =
            samples.iter().map(|sample| (*sample, list_label_indexes(sample))).collect();
        labelled.retain(|(sample, assigned)| !assigned.is_empty() || sample.example.entry.issue.pull_request);
        let build_example = |index: usize| TrainingExample {
            vector: &labelled[index].0.features.vector,
            targets: (0..output_count)
                .map(|label_index| if labelled[index].1.contains(&label_index) { 1.0 } else { -1.0 })
                .collect(),
            offsets: profiles[..output_count]
                .iter()
                .map(|profile| NAME_WEIGHT * profile.score_name_match(&labelled[index].0.features, usize::MAX) - 1.0)
                .collect(),
            cost: COST * compute_recency_weight(index, labelled.len()),
        };
        let examples: Vec<TrainingExample> = (0..labelled.len()).into_par_iter().map(build_example).collect();
        let prior_variances = vocabulary.build_prior_variances(PRIOR_VARIANCES, MAX_TERMS);
        let train_svm = |count: usize| Svm::train(&examples[..count], &prior_variances, output_count);

        let validation_count = labelled
            .iter()
            .rev()
            .take_while(|(sample, _)| sample.neighbours.is_some())
            .take(MAX_VALIDATION_EXAMPLES)
            .count();
        let training_count = labelled.len() - validation_count.min(labelled.len() / 3);
        let labels_by_issue =
            labelled.iter().map(|(sample, assigned)| (sample.example.number(), assigned.clone())).collect();
        let svm = train_svm(if calibrated.is_some() { labelled.len() } else { training_count });
        let mut classifier = Self {
            profiles,
            labels_by_issue,
            svm,
            calibrator: SoftmaxCalibrator(INITIAL_WEIGHTS.to_vec()),
            recent_issue_count: 0.0,
            issue_count: 0.0,
        };
        if let Some(calibrated) = calibrated {
            for (_, assigned) in &labelled {
                classifier.record_uses(assigned);
            }
            return classifier.with_calibration_of(calibrated);
        }
        let mut observations = Vec::new();
        for (index, (sample, assigned)) in labelled.iter().enumerate() {
            if index >= training_count
                && let Some(neighbours) = &sample.neighbours
            {
                let candidates = classifier.select_candidates(&sample.features, neighbours);
                for label_index in assigned {
                    classifier.profiles[*label_index].positive_count += 1;
                    classifier.profiles[*label_index].hit_count +=
                        u32::from(candidates.iter().take(MAX_HIT_RANK).any(|(candidate, _)| candidate == label_index));
                }
                observations.extend(
                    candidates
                        .into_iter()
                        .map(|(label_index, classes)| (classes, usize::from(assigned.contains(&label_index)), 1.0)),
                );
            }
            classifier.record_uses(assigned);
        }
        Self {
            svm: train_svm(labelled.len()),
            calibrator: classifier.calibrator.fit_weights(&observations, REGULARIZATION),
            ..classifier
        }
    }

    fn with_calibration_of(mut self, other: &Self) -> Self {
        for profile in &mut self.profiles {
            if let Some(validated) = other.profiles.iter().find(|validated| validated.label == profile.label) {
                profile.positive_count = validated.positive_count;
                profile.hit_count = validated.hit_count;
            }
        }
        Self { calibrator: other.calibrator.clone(), ..self }
    }

    fn record_uses(&mut self, used: &[usize]) {
        let decay = 1.0 - 1.0 / RECENT_WINDOW_ISSUES;
        self.recent_issue_count = decay * self.recent_issue_count + 1.0;
        self.issue_count += 1.0;
        for (index, profile) in self.profiles.iter_mut().enumerate() {
            let is_used = f32::from(used.contains(&index));
            profile.recent_use_count = decay * profile.recent_use_count + is_used;
            profile.use_count += is_used;
        }
    }

    /// Returns, for each label, the similarity-weighted share of `neighbours` that have it.
    fn compute_neighbour_votes(&self, neighbours: &Neighbours) -> Vec<f32> {
        let mut votes = vec![0.0; self.profiles.len()];
        let mut total_weight = VOTE_SMOOTHING;
        let voters =
            neighbours.iter().filter_map(|(other, cosine)| Some((self.labels_by_issue.get(other)?, cosine.powi(2))));
        for (assigned, weight) in voters.take(MAX_VOTING_NEIGHBOURS) {
            total_weight += weight;
            for label_index in assigned {
                votes[*label_index] += weight;
            }
        }
        votes.iter().map(|vote| vote / total_weight).collect()
    }

    /// Returns the best candidates, each with the signals of its negative and its positive class.
    fn select_candidates(&self, features: &Features, neighbours: &Neighbours) -> Vec<(usize, ClassSignals)> {
        let svm_scores = self.svm.compute_scores(&features.vector);
        let build_candidate = |(label_index, vote): (usize, f32)| Candidate {
            label_index,
            svm_score: svm_scores.get(label_index).copied().unwrap_or_default(),
            vote,
            name_match: self.profiles[label_index].score_name_match(features, usize::MAX),
        };
        let mut all: Vec<Candidate> =
            self.compute_neighbour_votes(neighbours).into_iter().enumerate().map(build_candidate).collect();
        all.retain(|candidate| candidate.compute_preliminary_score() > MIN_CANDIDATE_SCORE);
        all.sort_by(|a, b| b.compute_preliminary_score().total_cmp(&a.compute_preliminary_score()));
        let build_signals = |(rank, candidate): (usize, &Candidate)| {
            let Candidate { svm_score, vote, name_match, .. } = *candidate;
            let profile = &self.profiles[candidate.label_index];
            let rival_score = all.get(usize::from(rank == 0)).map_or(0.0, Candidate::compute_preliminary_score);
            let trend = ((profile.recent_use_count + TREND_SMOOTHING)
                / (profile.use_count * self.recent_issue_count / self.issue_count.max(1.0) + TREND_SMOOTHING))
                .ln();
            let rare_name_match = name_match / (1.0 + profile.use_count / RARE_USE_COUNT);
            let first_word_match = profile.score_name_match(features, 1);
            let positive = LabelSignals {
                intercept: 1.0,
                svm_score: svm_score - SVM_SCORE_CENTRE,
                vote: vote - VOTE_CENTRE,
                name_match,
                rare_name_match,
                first_word_match,
                trend,
                rival_score: rival_score - RIVAL_SCORE_CENTRE,
                description_match: profile.score_description_match(features),
            }
            .to_vec();
            (candidate.label_index, vec![vec![0.0; positive.len()], positive])
        };
        all.iter().take(MAX_CANDIDATES).enumerate().map(build_signals).collect()
    }

    /// Returns the candidate labels and their probabilities, in descending order of probability.
    pub fn rank_labels(&self, features: &Features, neighbours: &Neighbours) -> Vec<(&String, f32)> {
        let candidates = self
            .select_candidates(features, neighbours)
            .into_iter()
            .filter(|(label_index, _)| self.profiles[*label_index].is_predictable());
        let mut ranked: Vec<_> = candidates
            .map(|(label_index, classes)| {
                (&self.profiles[label_index].label, self.calibrator.predict_probabilities(&classes)[1])
            })
            .collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked
    }

    /// Yields the predictable labels, the most used first.
    pub fn iter_labels(&self) -> impl Iterator<Item = &String> {
        self.profiles.iter().filter(|profile| profile.is_predictable()).map(|profile| &profile.label)
    }
}

/// Yields the labels of `ranked` that reach their threshold.
pub fn filter_confident_labels<'a>(ranked: &[(&'a String, f32)]) -> impl Iterator<Item = &'a String> {
    let thresholds = [FIRST_LABEL_THRESHOLD].into_iter().chain(std::iter::repeat(FURTHER_LABEL_THRESHOLD));
    ranked
        .iter()
        .zip(thresholds)
        .filter(|((_, probability), threshold)| probability >= threshold)
        .map(|((label, _), _)| *label)
}
