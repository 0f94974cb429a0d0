//! Nearest-neighbour search over earlier issues, by the cosine similarity of the authors' text.
//!
//! Each issue's TF-IDF vector is a row in an append-only file. A search loads only the postings of the terms that
//! occur in the query issues.

use std::{
    collections::BTreeMap,
    fs::{self, File, OpenOptions},
    io::{BufRead, BufReader, Read},
    os::unix::fs::FileExt,
};

use anyhow::{Context, Result};
use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    document::Document,
    encoder,
    hash::hash_text,
    packed::{ENTRY_BYTES, PackedEntry, SlotSet, get_key, get_slot, pack_entry, replace_key, unpack_entry},
    spool::TermSpool,
    template::Template,
    vectors::{Field, Term, Terms, get_field_index, iter_bigrams, iter_char_ngrams, iter_unigrams, merge_terms},
};
use crate::{
    cache::{CachedIssue, Embeddings, RepositoryCache},
    domain::{DAY, Issue, IssueNumber},
};

const ROWS_FILE_NAME: &str = "similar-rows";
/// The share of a similarity that comes from character n-grams rather than words.
const CHAR_NGRAM_SHARE: f32 = 0.25;
/// The share of a similarity that comes from embeddings, if there is an encoder.
const EMBEDDING_SHARE: f32 = 0.4;
const MIN_IDF: f32 = 1.5;
const MAX_NEIGHBOURS: usize = 60;
/// A similarity up to this value is noise.
const MIN_SIMILARITY: f32 = 0.04;
/// A term with a higher document frequency is dropped: it carries little information, and would dominate search time.
const MAX_POSTINGS: u32 = 1500;
/// The number of issues that are read into memory at once.
const ISSUES_PER_CHUNK: usize = 512;
const READ_BUFFER_BYTES: usize = 256 << 10;
/// The index is rebuilt when the issue count has changed by more than one in this many.
const DRIFT_DIVISOR: usize = 10;
const EMBEDDING_EXPONENT: i32 = 3;

// The weight of one occurrence of a term, by where it occurs.
const TITLE_UNIGRAM_WEIGHT: f32 = 2.5;
const TITLE_BIGRAM_WEIGHT: f32 = 0.75;
const PROSE_UNIGRAM_WEIGHT: f32 = 0.8;
const PROSE_BIGRAM_WEIGHT: f32 = 0.3;
const CODE_UNIGRAM_WEIGHT: f32 = 0.25;
const TITLE_NGRAM_WEIGHT: f32 = 1.0;
const OPENING_NGRAM_WEIGHT: f32 = 0.3;
const MAX_PROSE_BIGRAMS: usize = 40;

// The factors of `compute_prior`.
const CLOSED_FACTOR: f32 = 0.75;
const COMMENT_BOOST: f32 = 0.15;
const RECENCY_BOOST: f32 = 0.5;

/// An issue's nearest earlier neighbours and their similarities. The most probable original is first.
pub type Neighbours = Vec<(IssueNumber, f32)>;

/// The metadata of the row file: term statistics, and the location of each issue's row.
#[derive(Serialize, Deserialize)]
pub struct SimilarityIndex {
    pub template: Template,
    /// `(slot, document frequency)` when the index was built, sorted by slot. Frequencies of 1 are omitted.
    document_frequencies: Vec<(u32, u32)>,
    /// The number of issues when the index was built.
    document_count: usize,
    rows: BTreeMap<IssueNumber, RowLocation>,
    /// The length of the row file, in packed entries.
    entry_count: u64,
    /// The CRC-32 of those entries.
    checksum: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct RowLocation {
    text_hash: u32,
    start: u64,
    entry_count: u32,
}

fn compute_text_hash(entry: &CachedIssue) -> u32 {
    hash_text(&entry.text_hash)
}

impl SimilarityIndex {
    /// Indexes every issue in `cache`, and overwrites the row file.
    pub fn build(cache: &RepositoryCache) -> Result<Self> {
        let entries: Vec<&CachedIssue> = cache.iter_entries().collect();
        let template = Template::infer_from_issues(cache, &entries)?;
        let rows = open_rows(cache, 0)?;
        // The weights depend on all issues, so the terms are spooled until the document frequencies are known.
        let mut spool = TermSpool::new(&cache.derived_path(""))?;
        let mut counts: HashMap<u32, u32> = HashMap::default();
        for chunk in entries.chunks(ISSUES_PER_CHUNK) {
            let terms = read_terms(cache, chunk, &template)?;
            for (term, _) in terms.iter().flatten() {
                *counts.entry(get_slot(*term)).or_default() += 1;
            }
            spool.push_chunk(&terms)?;
        }
        counts.retain(|_, count| *count > 1);
        let mut document_frequencies: Vec<(u32, u32)> = counts.iter().map(|(slot, count)| (*slot, *count)).collect();
        document_frequencies.sort_unstable();
        let mut index = Self {
            template,
            document_frequencies,
            document_count: entries.len(),
            rows: BTreeMap::new(),
            entry_count: 0,
            checksum: 0,
        };
        for (chunk, terms) in entries.chunks(ISSUES_PER_CHUNK).zip(spool.iter_chunks()) {
            let packed = index.build_rows(terms?, |slot| counts.get(&slot).copied().unwrap_or(1));
            index.add_rows(&rows, chunk, packed)?;
        }
        Ok(index)
    }

    /// Whether the index must be rebuilt: the row file is corrupt, the issue count has drifted, or most entries are
    /// obsolete.
    pub fn is_outdated(&self, cache: &RepositoryCache) -> bool {
        let is_file_intact = self.compute_file_checksum(cache).is_ok_and(|checksum| checksum == self.checksum);
        let live_entry_count: u64 = self.rows.values().map(|row| u64::from(row.entry_count)).sum();
        !is_file_intact
            || DRIFT_DIVISOR * cache.iter_entries().count().abs_diff(self.document_count) > self.document_count
            || self.entry_count > 2 * live_entry_count
    }

    fn compute_file_checksum(&self, cache: &RepositoryCache) -> Result<u32> {
        let file = File::open(cache.derived_path(ROWS_FILE_NAME))?;
        let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, file.take(ENTRY_BYTES * self.entry_count));
        let mut hasher = crc32fast::Hasher::new();
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            let byte_count = chunk.len();
            reader.consume(byte_count);
        }
        Ok(hasher.finalize())
    }

    /// Adds a row for each new or edited issue. Returns how many were added.
    pub fn add_changes(&mut self, cache: &RepositoryCache) -> Result<usize> {
        let is_new = |entry: &&CachedIssue| {
            self.rows.get(&entry.issue.number).is_none_or(|row| row.text_hash != compute_text_hash(entry))
        };
        let changed: Vec<&CachedIssue> = cache.iter_entries().filter(is_new).collect();
        let file = open_rows(cache, self.entry_count)?;
        for chunk in changed.chunks(ISSUES_PER_CHUNK) {
            let get_document_frequency = |slot| {
                self.document_frequencies
                    .binary_search_by_key(&slot, |known| known.0)
                    .map_or(1, |index| self.document_frequencies[index].1)
            };
            let packed = self.build_rows(read_terms(cache, chunk, &self.template)?, get_document_frequency);
            self.add_rows(&file, chunk, packed)?;
        }
        Ok(changed.len())
    }

    fn add_rows(&mut self, file: &File, entries: &[&CachedIssue], rows: Vec<Vec<PackedEntry>>) -> Result<()> {
        let all_entries = rows.concat();
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(bytemuck::cast_slice(&all_entries));
        self.checksum = hasher.finalize();
        file.write_all_at(bytemuck::cast_slice(&all_entries), ENTRY_BYTES * self.entry_count)
            .context("cannot write the similarity index to the cache directory")?;
        for (entry, row) in entries.iter().zip(rows) {
            let location = RowLocation {
                text_hash: compute_text_hash(entry),
                start: self.entry_count,
                entry_count: row.len() as u32,
            };
            self.rows.insert(entry.issue.number, location);
            self.entry_count += row.len() as u64;
        }
        Ok(())
    }

    /// Returns one row of packed TF-IDF weights for each of `issues`.
    fn build_rows(
        &self,
        issues: Vec<Terms>,
        get_document_frequency: impl Fn(u32) -> u32 + Sync,
    ) -> Vec<Vec<PackedEntry>> {
        issues.par_iter().map(|terms| self.build_row(terms, &get_document_frequency)).collect()
    }

    fn build_row(&self, terms: &Terms, get_document_frequency: impl Fn(u32) -> u32) -> Vec<PackedEntry> {
        let get_norm_index = |term| usize::from(get_field_index(term) == Field::CharNgrams as usize);
        let mut squared_norms = [0.0; 2];
        let mut weighted = Vec::with_capacity(terms.len());
        for &(term, frequency) in terms {
            let count = get_document_frequency(get_slot(term));
            let weight = frequency.ln_1p() * (MIN_IDF + ((self.document_count + 1) as f32 / count as f32).ln());
            if count <= MAX_POSTINGS {
                squared_norms[get_norm_index(term)] += weight * weight;
                weighted.push((term, weight));
            }
        }
        let scales = [(1.0 - CHAR_NGRAM_SHARE) / squared_norms[0], CHAR_NGRAM_SHARE / squared_norms[1]].map(f32::sqrt);
        weighted
            .into_iter()
            .map(|(term, weight)| pack_entry(get_slot(term), weight * scales[get_norm_index(term)]))
            .collect()
    }

    /// Loads the postings that are needed to search for the neighbours of `queries`.
    pub fn load_searcher(
        &self,
        cache: &RepositoryCache,
        queries: impl Iterator<Item = IssueNumber>,
    ) -> Result<Searcher> {
        let file = File::open(cache.derived_path(ROWS_FILE_NAME))?;
        let mut searcher = Searcher {
            file,
            rows: self.rows.iter().map(|(number, row)| (*number, *row)).collect(),
            postings: HashMap::default(),
        };
        let mut query_slots = SlotSet::new();
        for number in queries {
            for packed in searcher.read_row(number)? {
                query_slots.insert(get_key(packed));
            }
        }
        let mut in_file_order: Vec<(u32, RowLocation)> = (0..).zip(self.rows.values().copied()).collect();
        in_file_order.sort_unstable_by_key(|(_, row)| row.start);
        let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, &searcher.file);
        let mut terms: Vec<PackedEntry> = Vec::new();
        let mut position = 0;
        for (index, row) in in_file_order {
            reader.seek_relative((ENTRY_BYTES * (row.start - position)) as i64)?;
            terms.resize(row.entry_count as usize, 0);
            reader.read_exact(bytemuck::cast_slice_mut(&mut terms))?;
            position = row.start + u64::from(row.entry_count);
            for &packed in terms.iter().filter(|packed| query_slots.contains(get_key(**packed))) {
                searcher.postings.entry(get_key(packed)).or_default().push(replace_key(packed, index));
            }
        }
        searcher.postings.retain(|_, rows| rows.len() > 1);
        for rows in searcher.postings.values_mut() {
            rows.sort_unstable();
            rows.shrink_to_fit();
        }
        searcher.postings.shrink_to_fit();
        Ok(searcher)
    }
}

/// Opens the row file for writing, and truncates it to `entry_count` packed entries.
fn open_rows(cache: &RepositoryCache, entry_count: u64) -> Result<File> {
    let path = cache.derived_path(ROWS_FILE_NAME);
    fs::create_dir_all(path.parent().with_context(|| format!("{} has no parent directory", path.display()))?)?;
    let file = OpenOptions::new().write(true).create(true).truncate(false).open(&path)?;
    file.set_len(ENTRY_BYTES * entry_count)?;
    Ok(file)
}

fn read_terms(cache: &RepositoryCache, entries: &[&CachedIssue], template: &Template) -> Result<Vec<Terms>> {
    let read_entry_terms = |entry: &&CachedIssue| {
        Ok(extract_terms(&Document::new(&entry.issue.title, &cache.read_thread(entry)?.body, template)))
    };
    entries.par_iter().map(read_entry_terms).collect()
}

/// Returns the weighted terms of the whole report, including code and logs. An exception's name is often all that two
/// reports share.
fn extract_terms(document: &Document) -> Terms {
    let Document { title, prose, code, title_ngrams, opening_ngrams, .. } = document;
    let mut occurrences = Vec::with_capacity(1024);
    let mut add_terms =
        |terms: &mut dyn Iterator<Item = Term>, weight: f32| occurrences.extend(terms.map(|term| (term, weight)));
    add_terms(&mut iter_unigrams(Field::Prose, title), TITLE_UNIGRAM_WEIGHT);
    add_terms(&mut iter_bigrams(Field::Prose, title), TITLE_BIGRAM_WEIGHT);
    add_terms(&mut iter_unigrams(Field::Prose, prose), PROSE_UNIGRAM_WEIGHT);
    add_terms(&mut iter_bigrams(Field::Prose, prose).take(MAX_PROSE_BIGRAMS), PROSE_BIGRAM_WEIGHT);
    add_terms(&mut iter_unigrams(Field::Prose, code), CODE_UNIGRAM_WEIGHT);
    add_terms(&mut iter_char_ngrams(title_ngrams), TITLE_NGRAM_WEIGHT);
    add_terms(&mut iter_char_ngrams(opening_ngrams), OPENING_NGRAM_WEIGHT);
    merge_terms(occurrences)
}

/// An inverted index that is restricted to the terms of a set of query issues.
pub struct Searcher {
    file: File,
    /// Sorted by issue number.
    rows: Vec<(IssueNumber, RowLocation)>,
    /// For each slot, the indexes in `rows` that contain it and its weight there, sorted by index.
    postings: HashMap<u32, Vec<PackedEntry>>,
}

impl Searcher {
    fn read_row(&self, number: IssueNumber) -> Result<Vec<PackedEntry>> {
        let Ok(index) = self.rows.binary_search_by_key(&number, |(number, _)| *number) else { return Ok(Vec::new()) };
        let RowLocation { start, entry_count, .. } = self.rows[index].1;
        let mut row = vec![0; entry_count as usize];
        self.file.read_exact_at(bytemuck::cast_slice_mut(&mut row), ENTRY_BYTES * start)?;
        Ok(row)
    }

    /// Returns the nearest earlier neighbours of `issue`, which must be one of the queries of
    /// [`SimilarityIndex::load_searcher`]. With `embeddings`, semantic similarity is blended in.
    pub fn find_neighbours(
        &self,
        cache: &RepositoryCache,
        embeddings: Option<&Embeddings>,
        issue: &Issue,
    ) -> Result<Neighbours> {
        let mut cosines = vec![0.0; self.rows.partition_point(|(number, _)| *number < issue.number)];
        for (slot, weight) in self.read_row(issue.number)?.into_iter().map(unpack_entry) {
            for (index, other_weight) in self.postings.get(&slot).into_iter().flatten().copied().map(unpack_entry) {
                // The remaining postings belong to later issues.
                let Some(cosine) = cosines.get_mut(index as usize) else { break };
                *cosine += weight * other_weight;
            }
        }
        if let Some(embeddings) = embeddings
            && let Some(query_embedding) = embeddings.get(issue.number)
            && query_embedding.iter().any(|value| *value != 0)
        {
            for (cosine, (other, _)) in cosines.iter_mut().zip(&self.rows) {
                // Unrelated issues of one repository also have similar embeddings. The exponent suppresses that
                // baseline.
                let semantic_similarity = embeddings.get(*other).map_or(*cosine, |embedding| {
                    encoder::compute_cosine(query_embedding, embedding).max(0.0).powi(EMBEDDING_EXPONENT)
                });
                *cosine += EMBEDDING_SHARE * (semantic_similarity - *cosine);
            }
        }
        let mut neighbours: Neighbours = self
            .rows
            .iter()
            .zip(cosines)
            .filter(|(_, cosine)| *cosine > MIN_SIMILARITY)
            .map(|((number, _), cosine)| (*number, cosine))
            .collect();
        if neighbours.len() > MAX_NEIGHBOURS {
            neighbours.select_nth_unstable_by(MAX_NEIGHBOURS, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            neighbours.truncate(MAX_NEIGHBOURS);
        }
        let apply_prior = |&(other, cosine): &(IssueNumber, f32)| {
            Some((cosine * compute_prior(&cache.get_entry(other)?.issue, issue), (other, cosine.min(1.0))))
        };
        let mut ranked: Vec<(f32, (IssueNumber, f32))> = neighbours.iter().filter_map(apply_prior).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.0.cmp(&b.1.0)));
        Ok(ranked.into_iter().map(|(_, found)| found).collect())
    }
}

/// Returns the prior weight that `query` duplicates `earlier`. Recent, open and much-discussed issues are duplicated
/// most often.
fn compute_prior(earlier: &Issue, query: &Issue) -> f32 {
    let was_closed = !earlier.open && earlier.updated < query.created;
    let age_months = query.created.duration_since(earlier.created).as_secs_f32() / (30 * DAY).as_secs_f32();
    (if was_closed { CLOSED_FACTOR } else { 1.0 })
        * (1.0 + COMMENT_BOOST * (earlier.comments as f32).ln_1p())
        * (1.0 + RECENCY_BOOST / (1.0 + age_months))
}
