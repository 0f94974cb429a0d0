//! Caches the similarity index and the trained model, and retrains only when the training data has changed enough.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    BuiltinModel, BuiltinRole, Corpus, Example,
    features::FeatureExtractor,
    keywords::KeywordMatcher,
    model_key::{self, VERSION},
    predict::NamedModel,
    training::{self, TrainedModel, TrainingSet},
};
use crate::{
    domain::{Hash, IssueNumber, ItemKind},
    similarity::{
        hash::hash_text,
        index::{Searcher, SimilarityIndex},
    },
    system::memory,
};

/// The model is retrained once more than one example in this many has changed.
const STALENESS_DIVISOR: usize = 50;
/// If many pending issues are also training examples, they are split into this many folds. Each fold is predicted by
/// a model that was trained without it.
const FOLD_COUNT: u64 = 4;
/// Folds are used if more than one example in this many is pending.
const HELD_OUT_DIVISOR: usize = 20;
/// With at least this many examples, no single one affects the calibration, so the folds share it.
const MIN_SHARED_CALIBRATION_EXAMPLES: usize = 1000;
/// In the role `AssistProvider`, the model is trained on this many of the newest examples.
const MAX_ASSIST_EXAMPLES: usize = 500;

#[derive(Serialize, Deserialize)]
struct CachedModel {
    /// Changes with the settings, the labels, the template and the maintainers' corrections.
    key: String,
    /// The fingerprint of each training example's targets.
    trained_on: BTreeMap<IssueNumber, u32>,
    model: NamedModel,
}

fn compute_fingerprint(example: &Example) -> u32 {
    hash_text(&format!("{:?} {:?} {:?}", example.category, example.labels, example.is_urgent))
}

impl<'a> BuiltinModel<'a> {
    /// Returns a model for the `pending` issues, from the cache if it is fresh. In the role `Decide`, no issue is
    /// predicted by a model that was trained on it. In the other role, only the context is used.
    pub fn load_or_train(corpus: &'a Corpus<'a>, pending: &[IssueNumber], role: BuiltinRole) -> Result<Self> {
        let (index, extractor) = load_index_and_extractor(corpus, pending, role)?;
        let is_deciding = role == BuiltinRole::Decide;
        let key = format!("{} {is_deciding}", compute_cache_key(corpus, &index));
        let mut jobs = Vec::new();
        for kind in [ItemKind::Issue, ItemKind::PullRequest] {
            let has_kind = |number: &&IssueNumber| {
                corpus.cache.get_entry(**number).is_some_and(|entry| entry.issue.kind() == kind)
            };
            let numbers: BTreeSet<IssueNumber> = pending.iter().filter(has_kind).copied().collect();
            if !numbers.is_empty() {
                jobs.push(TrainingJob::new(corpus, kind, is_deciding.then_some(numbers), &key));
            }
        }
        let training_queries =
            jobs.iter().filter(|job| job.cached.is_none()).flat_map(|job| training::iter_recent_numbers(&job.examples));
        let searcher = index.load_searcher(corpus.cache, pending.iter().copied().chain(training_queries))?;
        drop(index);
        let mut models = [Vec::new(), Vec::new()];
        for job in jobs {
            let index = job.kind as usize;
            models[index] = job.load_or_train_models(&extractor, &searcher, &key)?;
        }
        memory::release_free_pages();
        Ok(Self { extractor, searcher, models })
    }

    /// Returns a model for `issues` that is trained only on earlier issues, for `eval`. The model is not cached.
    pub fn train_on_earlier_issues(corpus: &'a Corpus<'a>, issues: &[IssueNumber]) -> Result<Self> {
        let (index, extractor) = load_index_and_extractor(corpus, issues, BuiltinRole::Decide)?;
        let first = issues.iter().copied().min().unwrap_or_default();
        let examples =
            [ItemKind::Issue, ItemKind::PullRequest].map(|kind| training::select_examples(corpus, kind, first));
        let recent = examples.iter().flat_map(|examples| training::iter_recent_numbers(examples));
        let searcher = index.load_searcher(corpus.cache, issues.iter().copied().chain(recent))?;
        let mut models = [Vec::new(), Vec::new()];
        for (models, examples) in models.iter_mut().zip(examples) {
            let trained = TrainingSet::new(&extractor, examples, &searcher)?.train(|_| false, None);
            models.push(NamedModel { name: format!("before #{first}"), trained });
        }
        Ok(Self { extractor, searcher, models })
    }
}

/// Returns the updated similarity index, and a feature extractor that uses its template.
fn load_index_and_extractor<'a>(
    corpus: &'a Corpus<'a>,
    pending: &[IssueNumber],
    role: BuiltinRole,
) -> Result<(SimilarityIndex, FeatureExtractor<'a>)> {
    let cache = corpus.cache;
    let name = format!("similar-{VERSION}");
    corpus.ensure_embeddings(pending)?;
    let (index, is_changed) =
        match cache.load_derived::<SimilarityIndex>(&name).filter(|index| !index.is_outdated(cache)) {
            Some(mut index) => {
                let added_row_count = index.add_changes(cache)?;
                (index, added_row_count > 0)
            }
            None => {
                // The row file is about to be overwritten, which invalidates the cached index.
                let _ = std::fs::remove_file(cache.derived_path(&name));
                (SimilarityIndex::build(cache)?, true)
            }
        };
    if is_changed {
        cache.save_derived(&name, &index)?;
    }
    let extractor =
        FeatureExtractor { corpus, template: index.template.clone(), cues: KeywordMatcher::new(corpus)?, role };
    Ok((index, extractor))
}

fn compute_cache_key(corpus: &Corpus, index: &SimilarityIndex) -> String {
    let corrections: Vec<_> = corpus.reviewed.values().copied().filter(|reviewed| reviewed.is_correction).collect();
    let corrections = model_key::format_corrections(&corrections);
    let encoder: Option<(String, bool)> =
        corpus.encoder.map(|encoder| (encoder.compute_cache_key(), corpus.is_embedded()));
    let settings = model_key::format_settings(&corpus.conventions.config);
    let labels = model_key::format_labels(&corpus.conventions.labels);
    let template = serde_json::json!(index.template);
    Hash::digest(format!("{VERSION} {settings} {labels} {template} {corrections} {encoder:?}")).to_short_hex()
}

/// The training inputs for one item kind: issues or pull requests.
struct TrainingJob<'a> {
    kind: ItemKind,
    examples: Vec<Example<'a>>,
    /// The examples that are pending, and must be excluded from their own model's training.
    held_out: BTreeSet<IssueNumber>,
    /// The cached model, if it is fresh.
    cached: Option<NamedModel>,
}

impl<'a> TrainingJob<'a> {
    /// `pending` is `None` if a provider produces all verdicts.
    fn new(corpus: &Corpus<'a>, kind: ItemKind, pending: Option<BTreeSet<IssueNumber>>, key: &str) -> Self {
        let mut examples = training::select_examples(corpus, kind, IssueNumber::MAX);
        if pending.is_none() {
            examples.drain(..examples.len().saturating_sub(MAX_ASSIST_EXAMPLES));
        }
        let pending = pending.unwrap_or_default();
        let held_out: BTreeSet<IssueNumber> =
            examples.iter().map(Example::number).filter(|number| pending.contains(number)).collect();
        let is_fresh = |cached: &CachedModel| {
            let others = examples.iter().filter(|example| !pending.contains(&example.number()));
            let changed_count = others
                .filter(|example| cached.trained_on.get(&example.number()) != Some(&compute_fingerprint(example)))
                .count();
            cached.key == key
                && changed_count * STALENESS_DIVISOR <= cached.trained_on.len()
                && !pending.iter().any(|number| cached.trained_on.contains_key(number))
        };
        let cached = corpus.cache.load_derived(&format_file_name(kind)).filter(is_fresh).map(|cached| cached.model);
        Self { kind, examples, held_out, cached }
    }

    /// Returns one model, or one for each fold. An issue's fold is its number modulo `FOLD_COUNT`.
    fn load_or_train_models(
        self,
        extractor: &FeatureExtractor<'a>,
        searcher: &Searcher,
        key: &str,
    ) -> Result<Vec<NamedModel>> {
        if let Some(cached) = self.cached {
            return Ok(vec![cached]);
        }
        let fingerprints: BTreeMap<IssueNumber, u32> =
            self.examples.iter().map(|example| (example.number(), compute_fingerprint(example))).collect();
        let training_set = TrainingSet::new(extractor, self.examples, searcher)?;
        let train_cached_model = |is_held_out: &dyn Fn(IssueNumber) -> bool, calibrated: Option<&TrainedModel>| {
            let trained_on: BTreeMap<IssueNumber, u32> = fingerprints
                .iter()
                .map(|(number, fingerprint)| (*number, *fingerprint))
                .filter(|(number, _)| !is_held_out(*number))
                .collect();
            let trained: TrainedModel = training_set.train(is_held_out, calibrated);
            let name = Hash::digest(format!("{key} {}", model_key::format_fingerprints(&trained_on))).to_short_hex();
            let model = NamedModel { name, trained };
            CachedModel { key: key.into(), trained_on, model }
        };
        let uses_folds = self.held_out.len() * HELD_OUT_DIVISOR > fingerprints.len();
        let cached = train_cached_model(&|number| !uses_folds && self.held_out.contains(&number), None);
        extractor.corpus.cache.save_derived(&format_file_name(self.kind), &cached)?;
        if !uses_folds {
            return Ok(vec![cached.model]);
        }
        let calibrated = (fingerprints.len() >= MIN_SHARED_CALIBRATION_EXAMPLES).then_some(&cached.model.trained);
        let train_without_fold = |fold| {
            train_cached_model(&|number| number.0 % FOLD_COUNT == fold && self.held_out.contains(&number), calibrated)
        };
        Ok((0..FOLD_COUNT).map(|fold| train_without_fold(fold).model).collect())
    }
}

fn format_file_name(kind: ItemKind) -> String {
    format!("{}-{VERSION}", if kind == ItemKind::PullRequest { "model-of-pulls" } else { "model" })
}
