//! Documents as TF-IDF vectors.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::document::{Document, LINE_START, StemHash};
use crate::{cache::EMBEDDING_LENGTH, domain::Issue};

const MAX_TERMS: usize = 100_000;
/// The inverse document frequency of a term that occurs in every document.
const MIN_IDF: f32 = 1.0;
/// The L2 norm to which each field's part of a vector is scaled.
const FIELD_NORMS: [f32; FIELD_COUNT] =
    FieldWeights { title: 0.4, char_ngrams: 0.35, prose: 1.2, code: 0.5, form: 0.7, metadata: 0.35, embedding: 1.0 }
        .to_array();
const MAX_PROSE_BIGRAMS: usize = 150;
const MAX_CODE_UNIGRAMS: usize = 300;
const MAX_BOILERPLATE_UNIGRAMS: usize = 60;
/// The bits of a [`Term`] that hold its field.
const FIELD_MASK: u32 = 0b111;
/// The number of variants of [`Field`].
pub const FIELD_COUNT: usize = 7;

/// A sparse vector of term ids and weights, sorted by id.
pub type Vector = Vec<(u32, f32)>;

/// The part of an issue in which a term occurs. The same word is a different term in each field.
#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Title,
    CharNgrams,
    Prose,
    Code,
    Form,
    Metadata,
    Embedding,
}

/// One value for each [`Field`].
#[derive(Clone, Copy)]
pub struct FieldWeights {
    pub title: f32,
    pub char_ngrams: f32,
    pub prose: f32,
    pub code: f32,
    pub form: f32,
    pub metadata: f32,
    pub embedding: f32,
}

impl FieldWeights {
    /// Returns the values indexed by the discriminants of [`Field`].
    pub const fn to_array(self) -> [f32; FIELD_COUNT] {
        [self.title, self.char_ngrams, self.prose, self.code, self.form, self.metadata, self.embedding]
    }
}

/// The hash of a unigram, bigram or character n-gram, with its field in the lowest three bits.
pub type Term = u32;

/// Terms and their weighted frequencies, sorted by term.
pub type Terms = Vec<(Term, f32)>;

/// Hashes two values into a term of `field`.
pub fn hash_term(field: Field, first: u32, second: u32) -> Term {
    let mixed =
        (u64::from(first) << 32 | u64::from(second)).wrapping_add(field as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    (mixed >> 32) as u32 & !FIELD_MASK | field as u32
}

/// Returns the discriminant of `term`'s [`Field`].
pub fn get_field_index(term: Term) -> usize {
    (term & FIELD_MASK) as usize
}

/// Yields one term for each word, except [`LINE_START`].
pub fn iter_unigrams(field: Field, words: &[StemHash]) -> impl Iterator<Item = Term> {
    words.iter().filter(|word| **word != LINE_START).map(move |word| hash_term(field, *word, u32::MAX))
}

/// Yields one term for each pair of adjacent words that does not cross a line break.
pub fn iter_bigrams(field: Field, words: &[StemHash]) -> impl Iterator<Item = Term> {
    words.windows(2).filter(|pair| pair[1] != LINE_START).map(move |pair| hash_term(field, pair[0], pair[1]))
}

/// Yields one term for each character n-gram.
pub fn iter_char_ngrams(ngrams: &[u32]) -> impl Iterator<Item = Term> {
    ngrams.iter().map(|ngram| hash_term(Field::CharNgrams, *ngram, 0))
}

/// Sorts `occurrences` by term, and sums the weights of equal terms.
pub fn merge_terms(mut occurrences: Vec<(Term, f32)>) -> Terms {
    occurrences.sort_unstable_by_key(|(term, _)| *term);
    occurrences.dedup_by(|next, first| {
        let is_same_term = next.0 == first.0;
        if is_same_term {
            first.1 += next.1;
        }
        is_same_term
    });
    occurrences.shrink_to_fit();
    occurrences
}

/// Returns the terms that the classifiers use, with their frequencies.
pub fn extract_training_terms(document: &Document, issue: &Issue) -> Terms {
    let Document { title, prose, code, headings, boilerplate, title_ngrams, .. } = document;
    let mut terms: Vec<Term> = Vec::new();
    terms.extend(
        iter_unigrams(Field::Title, title)
            .chain(iter_bigrams(Field::Title, title))
            .chain(iter_char_ngrams(title_ngrams)),
    );
    terms.extend(iter_unigrams(Field::Prose, prose).chain(iter_bigrams(Field::Prose, prose).take(MAX_PROSE_BIGRAMS)));
    // The title is prose too, and its words count twice.
    terms.extend(
        iter_unigrams(Field::Prose, title)
            .chain(iter_unigrams(Field::Prose, title))
            .chain(iter_bigrams(Field::Prose, title)),
    );
    terms.extend(iter_unigrams(Field::Code, code).take(MAX_CODE_UNIGRAMS));
    terms.extend(
        iter_unigrams(Field::Form, headings)
            .chain(iter_bigrams(Field::Form, headings))
            .chain(iter_unigrams(Field::Form, boilerplate).take(MAX_BOILERPLATE_UNIGRAMS)),
    );
    let bucket_length = |words: &[StemHash]| (words.len() + 1).ilog2() / 2;
    let association = 2 * u32::from(issue.author.is_member) + u32::from(issue.author.is_contributor);
    let metadata = [association, bucket_length(prose), bucket_length(code), bucket_length(headings)];
    terms.extend((0..).zip(metadata).map(|(index, value)| hash_term(Field::Metadata, index, value)));
    merge_terms(terms.into_iter().map(|term| (term, 1.0)).collect())
}

/// The terms that occur in at least two documents. Term ids follow the embedding's dimensions, in descending order of
/// document frequency.
#[derive(Clone, Serialize, Deserialize)]
pub struct Vocabulary {
    /// `(term, id, document frequency)`, sorted by term.
    terms: Vec<(Term, u32, u32)>,
    document_count: usize,
    dimension_count: usize,
    /// The mean embedding. It is subtracted, since a component that all issues share does not discriminate.
    centroid: Vec<f32>,
}

impl Vocabulary {
    /// Selects up to `MAX_TERMS` terms of `documents`. `embeddings` is empty if there is no encoder.
    pub fn new(documents: &[Terms], embeddings: &[&[i8]]) -> Self {
        let mut document_frequencies: HashMap<Term, u32> = HashMap::default();
        for (term, _) in documents.iter().flatten() {
            *document_frequencies.entry(*term).or_default() += 1;
        }
        let mut frequent_terms: Vec<(Term, u32)> =
            document_frequencies.into_iter().filter(|(_, count)| *count > 1).collect();
        frequent_terms.sort_unstable_by_key(|(term, count)| (Reverse(*count), *term));
        frequent_terms.truncate(MAX_TERMS);
        let dimension_count = if embeddings.is_empty() { 0 } else { EMBEDDING_LENGTH };
        let mut terms: Vec<_> = frequent_terms
            .into_iter()
            .zip(dimension_count as u32..)
            .map(|((term, count), term_id)| (term, term_id, count))
            .collect();
        terms.sort_unstable();
        let compute_mean = |index: usize| {
            embeddings.iter().map(|embedding| f32::from(embedding[index])).sum::<f32>() / embeddings.len() as f32
        };
        Self {
            terms,
            document_count: documents.len(),
            dimension_count,
            centroid: (0..dimension_count).map(compute_mean).collect(),
        }
    }

    /// Returns the id and the document frequency of `term`.
    fn find_term(&self, term: Term) -> Option<(u32, u32)> {
        let index = self.terms.binary_search_by_key(&term, |known| known.0).ok()?;
        Some((self.terms[index].1, self.terms[index].2))
    }

    /// Returns `None` if `term` is out of vocabulary.
    pub fn find_term_id(&self, term: Term) -> Option<u32> {
        Some(self.find_term(term)?.0)
    }

    /// Returns the TF-IDF vector of `terms` and the centred `embedding`, normalized per field.
    pub fn vectorize_terms(&self, terms: &[(Term, f32)], embedding: Option<&[i8]>) -> Vector {
        let mut squared_norms = [0.0; FIELD_COUNT];
        let mut known = Vec::with_capacity(terms.len());
        for &(term, frequency) in terms {
            let found = self.find_term(term);
            let idf = MIN_IDF + ((self.document_count + 1) as f32 / found.map_or(1, |(_, count)| count) as f32).ln();
            let weight = frequency.ln_1p() * idf;
            squared_norms[get_field_index(term)] += weight * weight;
            if let Some((term_id, _)) = found {
                known.push((term_id, weight, get_field_index(term)));
            }
        }
        for ((term_id, value), centroid) in (0..).zip(embedding.unwrap_or_default()).zip(&self.centroid) {
            let weight = f32::from(*value) - centroid;
            squared_norms[Field::Embedding as usize] += weight * weight;
            known.push((term_id, weight, Field::Embedding as usize));
        }
        let scales: [f32; FIELD_COUNT] =
            std::array::from_fn(|field| FIELD_NORMS[field] / squared_norms[field].sqrt().max(f32::EPSILON));
        let mut vector: Vector =
            known.iter().map(|(term_id, weight, field)| (*term_id, weight * scales[*field])).collect();
        vector.sort_unstable_by_key(|(term_id, _)| *term_id);
        vector
    }

    /// Returns the value in `by_field` for each of the first `max_term_count` term ids.
    pub fn build_prior_variances(&self, by_field: FieldWeights, max_term_count: usize) -> Vec<f32> {
        let by_field = by_field.to_array();
        let mut prior_variances = vec![by_field[Field::Embedding as usize]; self.dimension_count + self.terms.len()];
        for (term, term_id, _) in &self.terms {
            prior_variances[*term_id as usize] = by_field[get_field_index(*term)];
        }
        prior_variances.truncate(max_term_count);
        prior_variances
    }
}
