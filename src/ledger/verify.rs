//! Verifies the hash chain, the stored texts, and checkpoints that were stored elsewhere.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use foldhash::HashMap;

use super::{
    Checkpoint, Corruption, LedgerDirectory, ReceiptFilter, ScanOrder, Snapshot,
    format::{
        chain::{Chain, ChainSegment, CorruptionKind},
        row::Row,
    },
    storage::snapshot::Block,
};
use crate::domain::{Hash, Seq};

/// The result of [`verify_ledger`].
#[derive(Debug, Default)]
pub struct VerificationReport {
    pub head: Checkpoint,
    pub max_format_version: u64,
    /// The first problem found.
    pub corruption: Option<Corruption>,
    /// The number of stored texts that match their hashes; `None` if there is no `texts/`.
    pub verified_text_count: Option<usize>,
    pub redacted_text_count: usize,
    /// The number of texts that are not in this directory, as in a git clone. That is not corruption.
    pub absent_text_count: usize,
}

/// The result for one block. Lines are numbered by their `seq` field, which the chain check validates.
#[derive(Default)]
struct BlockResult {
    verified_text_count: usize,
    missing: Vec<(Seq, Hash)>,
    removed: Vec<(Hash, Seq)>,
    mismatches: Vec<Corruption>,
}

/// Verifies the ledger in `directory`, and writes nothing. An error means that it could not be read.
pub fn verify_ledger(directory: &LedgerDirectory, checkpoints: &[Checkpoint]) -> Result<VerificationReport> {
    let snapshot = Snapshot::open_existing(directory)?;
    let has_texts = directory.texts_path().is_dir();

    let expected_hashes: HashMap<Seq, Vec<Hash>> =
        checkpoints.iter().fold(HashMap::default(), |mut expected_hashes, checkpoint| {
            expected_hashes.entry(checkpoint.seq).or_default().push(checkpoint.hash);
            expected_hashes
        });
    let verify_block = |block: Block| -> Result<(ChainSegment, BlockResult)> {
        let mut segment = ChainSegment::default();
        let mut result = BlockResult::default();
        for (_, line) in block.iter_lines() {
            let hash = Hash::digest_line(line);
            let row = Row::parse(line);
            segment.push_line(line, hash, row.as_ref());
            let Some(row) = &row else { continue };
            let Ok(seq) = row.seq.0.parse() else { continue };
            if expected_hashes.get(&seq).is_some_and(|hashes| hashes.iter().any(|expected| *expected != hash)) {
                let problem = "its hash is not the checkpoint's, so it or an earlier line was rewritten".into();
                result.mismatches.push(Corruption { kind: CorruptionKind::InvalidLine, line: seq, problem });
            }
            if has_texts {
                result.check_texts(directory, seq, row)?;
            }
        }
        Ok((segment, result))
    };
    let mut chain = Chain::default();
    let mut total = BlockResult::default();
    snapshot.scan_blocks(
        &ScanOrder::OldestFirst.list_blocks(snapshot.end),
        || &verify_block,
        |verified| {
            let (segment, result) = verified?;
            chain.append_segment(segment);
            total.verified_text_count += result.verified_text_count;
            total.missing.extend(result.missing);
            total.removed.extend(result.removed);
            total.mismatches.extend(result.mismatches);
            Ok(if chain.corruption.is_none() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        },
    )?;

    let next = chain.head.seq + 1;
    let removed = HashMap::from_iter(total.removed);
    let torn = (!snapshot.torn_tail.is_empty()).then(|| Corruption {
        kind: CorruptionKind::InvalidLine,
        line: next,
        problem: "it is incomplete; if a write was interrupted, the next scan moves it to a separate file".into(),
    });
    let truncation = expected_hashes.keys().max().filter(|seq| **seq >= next).map(|seq| Corruption {
        kind: CorruptionKind::InvalidLine,
        line: next,
        problem: format!(
            "it is missing, and the checkpoint was taken at line {seq}: the file was truncated, or this is an old copy"
        ),
    });
    let (redacted, absent): (Vec<_>, Vec<_>) =
        total.missing.into_iter().partition(|(seq, hash)| removed.get(hash).is_some_and(|note| note > seq));
    let first_other_corruption =
        total.mismatches.into_iter().chain(torn).chain(truncation).min_by_key(|corruption| corruption.line);
    Ok(VerificationReport {
        head: chain.head,
        max_format_version: chain.max_format_version,
        corruption: chain.corruption.or(first_other_corruption),
        verified_text_count: has_texts.then_some(total.verified_text_count),
        redacted_text_count: redacted.len(),
        absent_text_count: absent.len(),
    })
}

impl BlockResult {
    fn check_texts(&mut self, directory: &LedgerDirectory, seq: Seq, row: &Row) -> Result<()> {
        self.removed.extend(row.removed.parse::<Vec<Hash>>().into_iter().flatten().map(|hash| (hash, seq)));
        for (name, hash) in row.list_text_hashes() {
            match directory.read_text(hash)? {
                None => self.missing.push((seq, hash)),
                Some(text) if Hash::digest(&text) == hash => self.verified_text_count += 1,
                Some(_) => self.mismatches.push(Corruption {
                    kind: CorruptionKind::InvalidLine,
                    line: seq,
                    problem: format!("its {name}, texts/{hash}, was changed"),
                }),
            }
        }
        Ok(())
    }
}

/// Returns the last line's number and hash, reading only the end of the file.
pub fn read_checkpoint(directory: &LedgerDirectory) -> Result<Checkpoint> {
    let snapshot = Snapshot::open_existing(directory)?;
    let mut head = Checkpoint::default();
    let unreadable_count =
        ReceiptFilter::default().search_lines(&snapshot, snapshot.end, ScanOrder::NewestFirst, |_, line| {
            let seq = Row::parse(line).and_then(|row| row.seq.parse()).context("the last line has no `seq`")?;
            head = Checkpoint { seq, hash: Hash::digest_line(line) };
            Ok(ControlFlow::Break(()))
        })?;
    anyhow::ensure!(
        unreadable_count == 0,
        "the ledger's last lines are corrupt: run `triage-ledger verify` for details"
    );
    Ok(head)
}
