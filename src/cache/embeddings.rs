//! Stores each issue's embedding, so that no text is embedded twice.

use std::{
    fs::{self, OpenOptions},
    io::ErrorKind,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::{CachedIssue, RepositoryCache};
use crate::domain::IssueNumber;

/// The dimension of an embedding.
pub const EMBEDDING_LENGTH: usize = 384;
const EMBEDDINGS_DIRECTORY: &str = "embeddings";

/// The file is an append-only array of these records.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct EmbeddingRecord {
    number: u64,
    text_key: u64,
    values: [i8; EMBEDDING_LENGTH],
    /// The CRC-32 of `values`. A record that does not match it is computed again.
    checksum: u64,
}

fn compute_checksum(values: &[i8]) -> u64 {
    crc32fast::hash(bytemuck::cast_slice(values)).into()
}

/// The embeddings of one repository from one encoder.
pub struct Embeddings {
    path: PathBuf,
    records: Vec<EmbeddingRecord>,
    /// For each issue, the index in `records` of the embedding of its current text.
    indexes: HashMap<IssueNumber, usize>,
}

fn parse_text_key(entry: &CachedIssue) -> u64 {
    u64::from_str_radix(&entry.text_hash, 16).unwrap_or_default()
}

fn read_records(path: &Path) -> Result<Vec<EmbeddingRecord>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        bytes => Ok(bytes?
            .as_chunks::<{ size_of::<EmbeddingRecord>() }>()
            .0
            .iter()
            .map(|record| bytemuck::cast(*record))
            .collect()),
    }
}

impl Embeddings {
    /// The embedding of the current text of issue `number`, if it is stored.
    pub fn get(&self, number: IssueNumber) -> Option<&[i8]> {
        self.indexes.get(&number).map(|index| &self.records[*index].values[..])
    }

    /// The number of issues whose current text has an embedding.
    pub fn issue_count(&self) -> usize {
        self.indexes.len()
    }

    /// Appends one embedding for each of `entries`, in memory and on disk.
    pub fn add_embeddings(&mut self, entries: &[&CachedIssue], embeddings: Vec<Vec<i8>>) -> Result<()> {
        let old_count = self.records.len();
        for (entry, values) in entries.iter().zip(embeddings) {
            let checksum = compute_checksum(&values);
            let values = values.try_into().ok().context("an embedding has the wrong length")?;
            self.indexes.insert(entry.issue.number, self.records.len());
            self.records.push(EmbeddingRecord {
                number: entry.issue.number.0,
                text_key: parse_text_key(entry),
                values,
                checksum,
            });
        }
        let write_records = || {
            fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
            let file = OpenOptions::new().write(true).create(true).truncate(false).open(&self.path)?;
            file.write_all_at(
                bytemuck::cast_slice(&self.records[old_count..]),
                (old_count * size_of::<EmbeddingRecord>()) as u64,
            )
        };
        write_records().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

impl RepositoryCache {
    /// Loads the embeddings from the encoder named `encoder`. A missing file gives an empty set.
    pub fn load_embeddings(&self, encoder: &str) -> Result<Embeddings> {
        let path = self.directory.join(EMBEDDINGS_DIRECTORY).join(encoder);
        let records = read_records(&path)?;
        let is_current = |record: &EmbeddingRecord| {
            self.get_entry(IssueNumber(record.number)).is_some_and(|entry| parse_text_key(entry) == record.text_key)
                && compute_checksum(&record.values) == record.checksum
        };
        let indexes = records
            .iter()
            .enumerate()
            .filter(|(_, record)| is_current(record))
            .map(|(index, record)| (IssueNumber(record.number), index))
            .collect();
        Ok(Embeddings { path, records, indexes })
    }

    /// Deletes the embeddings of the issues for which `is_redacted` holds, for every encoder.
    pub(super) fn delete_embeddings(&self, is_redacted: impl Fn(IssueNumber) -> bool) -> Result<()> {
        for file in fs::read_dir(self.directory.join(EMBEDDINGS_DIRECTORY)).into_iter().flatten() {
            let path = file?.path();
            let mut records = read_records(&path)?;
            records.retain(|record| !is_redacted(IssueNumber(record.number)));
            fs::write(&path, bytemuck::cast_slice(&records))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}
