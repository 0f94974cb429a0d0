//! The in-memory index: forty bytes for each receipt, rebuilt from the file.

use std::{
    collections::BTreeMap,
    hash::BuildHasher,
    ops::ControlFlow,
    sync::{Mutex, OnceLock},
};

use anyhow::{Context, Result, bail};
use foldhash::{HashMap, quality::FixedState};

use super::{
    facets::RawFacets,
    issue_receipts::{IssueReceipt, sort_issue_receipts},
    repositories::RecordedRepo,
};
use crate::{
    domain::{DAY, Hash, IssueNumber, Seq, Time, Usage},
    ledger::{
        Facets, LedgerDirectory, Receipt, Repositories,
        format::{
            chain::{Chain, ChainSegment, Checkpoint},
            record::{ReceiptKind, Record},
            row::{RawField, Row},
        },
        storage::snapshot::{Block, Snapshot, split_into_blocks},
    },
};

/// The fields of one receipt that are held in memory.
#[derive(Clone, Copy)]
pub struct IndexEntry {
    pub(in crate::ledger) offset: u64,
    /// [`IssueNumber::NONE`] if the receipt is about no issue.
    pub issue: IssueNumber,
    /// On a decision, [`parse_prompt_key`] of its hash. On other kinds, `decision` in the lower half and `review` in
    /// the upper half.
    pub key: u64,
    seconds: u32,
    /// An index into [`Index::facets`].
    pub facets_index: u32,
    /// As reported by the provider, or else as estimated for the budget.
    pub tokens: u32,
    confidence: f32,
}

impl IndexEntry {
    /// The receipt's time.
    pub fn ts(&self) -> Time {
        Time(self.seconds.into())
    }

    /// The decision's confidence; `None` if it is absent or outside 0 to 1.
    pub fn confidence(&self) -> Option<f32> {
        Some(self.confidence).filter(|confidence| (0.0..=1.0).contains(confidence))
    }
}

/// Returns the first 16 digits of a prompt hash as an integer. A shorter hash is padded with zeros.
pub fn parse_prompt_key(hash: &str) -> u64 {
    let digits = hash.get(..16).unwrap_or(hash);
    match u64::from_str_radix(digits, 16) {
        Ok(number) if digits.len() <= 16 => number << (64 - 4 * digits.len()),
        _ => FixedState::default().hash_one(hash),
    }
}

/// Returns the [`IndexEntry::key`] of a receipt that is not a decision.
pub(in crate::ledger) fn pack_link_key(decision: Seq, review: Option<Seq>) -> u64 {
    u64::from(review.unwrap_or_default().0) << 32 | u64::from(decision.0)
}

/// The data that the index holds in addition to the entries.
#[derive(Default)]
pub(in crate::ledger) struct Totals {
    pub facets: Vec<Facets>,
    /// For each of `facets`, the first and the last receipt that has them.
    pub spans: Vec<(Seq, Seq)>,
    facet_indexes: HashMap<u64, u32>,
    /// The usage of each UTC day, starting on the day before the index was built.
    usage: BTreeMap<Time, Vec<Usage>>,
}

/// An index of every receipt in one snapshot of the ledger.
#[derive(Default)]
pub struct Index {
    pub(in crate::ledger) snapshot: Option<Snapshot>,
    pub(in crate::ledger) entries: Vec<IndexEntry>,
    pub(in crate::ledger) totals: Totals,
    /// Empty if the index was built with [`ChainCheck::Skip`].
    pub chain: Chain,
    /// This field and the next two are computed on first use, and reset when a line is added.
    pub(in crate::ledger) repositories: OnceLock<Repositories>,
    pub(in crate::ledger) issue_receipts: OnceLock<Vec<IssueReceipt>>,
    pub(in crate::ledger) unsent: OnceLock<Vec<Seq>>,
}

/// Whether indexing also hashes every line.
#[derive(Clone, Copy, PartialEq)]
pub enum ChainCheck {
    Verify,
    Skip,
}

/// The index of one block of lines.
#[derive(Default)]
struct BlockIndex {
    entries: Vec<IndexEntry>,
    segment: ChainSegment,
    usage: Vec<(Time, Usage)>,
}

impl Index {
    /// Indexes the whole file. Usage is added up from the day before `now`.
    pub(in crate::ledger) fn build(directory: &LedgerDirectory, check: ChainCheck, now: Time) -> Result<Self> {
        let mut index = Self::default();
        index.extend(Snapshot::open(directory)?, 0, check, now.truncate_to_day() - DAY)?;
        Ok(index)
    }

    /// Indexes the lines from byte `start` onwards. Usage is summed for `first_day` and later days.
    pub(in crate::ledger) fn extend(
        &mut self,
        snapshot: Snapshot,
        start: u64,
        check: ChainCheck,
        first_day: Time,
    ) -> Result<()> {
        let shared = Mutex::new((&mut self.totals.facets, &mut self.totals.facet_indexes));
        let intern_facets = |key: u64, raw: &RawFacets| {
            let (facets, indexes) = &mut *shared.lock().expect("no worker panics");
            *indexes.entry(key).or_insert_with(|| {
                facets.push(raw.decode());
                facets.len() as u32 - 1
            })
        };
        let create_worker = || {
            // Each thread caches the indexes that it has seen, so it rarely takes the lock.
            let mut indexes = HashMap::default();
            move |block: Block| {
                let mut block_index = BlockIndex::default();
                for (offset, line) in block.iter_lines() {
                    let parsed = Row::parse(line);
                    if check == ChainCheck::Verify {
                        block_index.segment.push_line(line, Hash::digest_line(line), parsed.as_ref());
                    }
                    let row = parsed.unwrap_or_else(|| build_placeholder_row(line));
                    let raw = RawFacets::new(&row);
                    let key = raw.compute_key();
                    let entry =
                        build_entry(offset, &row, *indexes.entry(key).or_insert_with(|| intern_facets(key, &raw)));
                    if entry.ts() >= first_day && row.usage.is_set() {
                        let usage: Vec<Usage> = row.usage.parse().unwrap_or_default();
                        block_index.usage.extend(usage.into_iter().map(|usage| (entry.ts().truncate_to_day(), usage)));
                    }
                    block_index.entries.push(entry);
                }
                block_index
            }
        };
        let previous_count = self.entries.len();
        snapshot.scan_blocks(&split_into_blocks(start..snapshot.end), create_worker, |block_index| {
            self.entries.extend(block_index.entries);
            self.chain.append_segment(block_index.segment);
            for (day, usage) in block_index.usage {
                usage.add_to(self.totals.usage.entry(day).or_default());
            }
            Ok(ControlFlow::Continue(()))
        })?;
        self.totals.spans.resize(self.totals.facets.len(), (Seq::MAX, Seq::NONE));
        for (entry, seq) in self.entries[previous_count..].iter().zip(Seq(previous_count as u32 + 1).iter_from()) {
            let span = &mut self.totals.spans[entry.facets_index as usize];
            *span = (span.0.min(seq), seq);
        }
        self.snapshot = Some(snapshot);
        self.repositories.take();
        self.issue_receipts.take();
        self.unsent.take();
        Ok(())
    }

    /// The last line's number; [`Seq::NONE`] if the ledger is empty.
    pub fn last_seq(&self) -> Seq {
        Seq(self.entries.len() as u32)
    }

    /// Whether the ledger has no line.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether the ledger has this line.
    pub fn contains(&self, seq: Seq) -> bool {
        (Seq::FIRST..=self.last_seq()).contains(&seq)
    }

    /// The line that starts at or covers byte `offset`.
    pub(in crate::ledger) fn find_seq(&self, offset: u64) -> Seq {
        Seq(self.entries.partition_point(|entry| entry.offset <= offset) as u32)
    }

    /// The total length of the complete lines.
    pub fn byte_count(&self) -> u64 {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.end)
    }

    /// Returns the entry of `seq`. Panics unless the ledger [contains](Self::contains) it.
    pub fn get_entry(&self, seq: Seq) -> &IndexEntry {
        &self.entries[seq.as_usize() - 1]
    }

    /// Every distinct combination of facets.
    pub fn facets(&self) -> &[Facets] {
        &self.totals.facets
    }

    /// Returns the facets of `seq`. Panics unless the ledger [contains](Self::contains) it.
    pub fn get_facets(&self, seq: Seq) -> &Facets {
        &self.totals.facets[self.get_entry(seq).facets_index as usize]
    }

    /// Returns the decision that a review, an action or an outcome refers to, if the reference is valid.
    pub fn find_linked_decision(&self, seq: Seq) -> Option<Seq> {
        let decision =
            Some(Seq(self.get_entry(seq).key as u32)).filter(|decision| (Seq::FIRST..seq).contains(decision))?;
        let is_decision = |seq| self.get_facets(seq).kind == ReceiptKind::Decision;
        (!is_decision(seq) && is_decision(decision)).then_some(decision)
    }

    /// Returns the review that an action delivers, or that an undo reverts.
    pub fn get_linked_review(&self, seq: Seq) -> Seq {
        Seq((self.get_entry(seq).key >> 32) as u32)
    }

    /// Iterates over the receipts whose facets satisfy `predicate`, oldest first.
    pub fn iter_matching(&self, predicate: impl Fn(&Facets) -> bool) -> impl DoubleEndedIterator<Item = Seq> {
        self.iter_with_facets(self.facets().iter().map(predicate).collect())
    }

    /// Like [`Self::iter_matching`]. `is_selected` has one flag for each entry of [`Self::facets`].
    pub(in crate::ledger) fn iter_with_facets(&self, is_selected: Vec<bool>) -> impl DoubleEndedIterator<Item = Seq> {
        let spans = self.totals.spans.iter().zip(&is_selected).filter(|(_, is_included)| **is_included);
        let (first, last) = spans.fold((Seq::MAX, Seq::NONE), |all, (span, _)| (all.0.min(span.0), all.1.max(span.1)));
        first.iter_through(last).filter(move |&seq| is_selected[self.get_entry(seq).facets_index as usize])
    }

    /// Every repository that has a receipt.
    pub fn repositories(&self) -> &Repositories {
        self.repositories.get_or_init(|| Repositories::new(self.facets(), &self.totals.spans))
    }

    /// Returns the repository that receipt `seq` is about.
    pub fn get_repo(&self, seq: Seq) -> &RecordedRepo {
        self.repositories().get(self.repositories().keys_by_facets()[self.get_entry(seq).facets_index as usize])
    }

    /// Whether any recorded repository is private.
    pub fn is_private(&self) -> bool {
        self.repositories().has_private()
    }

    /// Returns every receipt about an issue, sorted by issue.
    pub(super) fn get_issue_receipts(&self) -> &[IssueReceipt] {
        self.issue_receipts.get_or_init(|| {
            let repos = self.repositories().keys_by_facets();
            let all =
                self.entries.iter().zip(Seq::FIRST.iter_from()).filter(|(entry, _)| entry.issue != IssueNumber::NONE);
            let all = all.map(|(entry, seq)| IssueReceipt {
                repo: repos[entry.facets_index as usize],
                issue: entry.issue,
                seq,
            });
            sort_issue_receipts(all, self.repositories().key_count())
        })
    }

    /// Returns the usage that counts against today's budgets. Setting the clock back does not reset it.
    pub fn sum_usage_today(&self, now: Time) -> Vec<Usage> {
        let mut total = self.sum_future_usage(now);
        for usage in self.totals.usage.get(&now.truncate_to_day()).into_iter().flatten() {
            usage.add_to(&mut total);
        }
        total
    }

    /// Returns the usage in the last lines that are dated after today.
    pub(in crate::ledger) fn sum_future_usage(&self, now: Time) -> Vec<Usage> {
        let mut total = Vec::new();
        let is_later = |seq: &Seq| self.get_entry(*seq).ts().truncate_to_day() > now.truncate_to_day();
        for receipt in
            Seq::FIRST.iter_through(self.last_seq()).rev().take_while(is_later).flat_map(|seq| self.read_receipt(seq))
        {
            for usage in receipt.spending().iter().flat_map(|spending| &spending.usage) {
                usage.add_to(&mut total);
            }
        }
        total
    }

    /// Returns the byte offset of line `seq`, or the end of the file if there is no such line.
    pub(in crate::ledger) fn get_offset(&self, seq: Seq) -> u64 {
        self.entries.get((seq - 1).as_usize()).map_or(self.byte_count(), |entry| entry.offset)
    }

    /// Reads lines `first` to `last`, inclusive. Fails if either does not exist.
    pub fn read_lines(&self, first: Seq, last: Seq) -> Result<Vec<u8>> {
        match &self.snapshot {
            Some(snapshot) if first <= last && self.contains(first) && self.contains(last) => {
                Ok(snapshot.read_bytes(self.get_offset(first)..self.get_offset(last + 1))?)
            }
            _ => bail!("there is no receipt {last}: the ledger has {}", self.last_seq()),
        }
    }

    /// Reads line `seq`, without its newline.
    pub fn read_line(&self, seq: Seq) -> Result<Vec<u8>> {
        let mut line = self.read_lines(seq, seq)?;
        line.pop_if(|last| *last == b'\n');
        Ok(line)
    }

    /// Whether the file has the checkpoint's line, with its hash. That is always true for an empty ledger's
    /// checkpoint.
    pub(in crate::ledger) fn contains_checkpoint(&self, checkpoint: Checkpoint) -> bool {
        checkpoint.seq == Seq::NONE
            || self.read_line(checkpoint.seq).is_ok_and(|line| Hash::digest_line(&line) == checkpoint.hash)
    }

    /// Reads and parses line `seq`.
    pub fn read_receipt(&self, seq: Seq) -> Result<Receipt> {
        let receipt = Receipt::parse(&self.read_line(seq)?);
        let receipt =
            receipt.with_context(|| format!("line {seq} cannot be parsed; run `triage-ledger verify` for details"))?;
        Ok(Receipt { seq, ..receipt })
    }

    /// Reads the record of a known kind, as in `index.read_record::<Review>(seq)`. Fails for another kind.
    pub fn read_record<T: TryFrom<Record>>(&self, seq: Seq) -> Result<T> {
        T::try_from(self.read_receipt(seq)?.record)
            .ok()
            .with_context(|| format!("receipt {seq} has an unexpected kind"))
    }
}

fn build_entry(offset: u64, row: &Row, facets: u32) -> IndexEntry {
    let parse_seq = |raw: RawField| raw.0.parse().ok();
    let compute_link_key = || pack_link_key(parse_seq(row.decision).unwrap_or_default(), parse_seq(row.review));
    let estimate_tokens = || {
        let usage: Option<Vec<Usage>> = row.usage.is_set().then(|| row.usage.parse()).flatten();
        usage.iter().flatten().fold(0, |sum: u64, usage| sum.saturating_add(usage.tokens))
    };
    IndexEntry {
        offset,
        issue: IssueNumber(row.issue_id.to_number().unwrap_or_default()),
        key: row.prompt_hash.to_text().map_or_else(compute_link_key, |hash| parse_prompt_key(&hash)),
        seconds: row.ts.to_time().unwrap_or_default().0.try_into().unwrap_or_default(),
        facets_index: facets,
        tokens: row.tokens.to_number().unwrap_or_else(estimate_tokens).try_into().unwrap_or(u32::MAX),
        confidence: row.confidence.0.parse().unwrap_or(f32::NAN),
    }
}

/// Returns the row that represents a corrupt line. It retains `private`, so that corruption cannot make a private
/// ledger public.
fn build_placeholder_row(line: &[u8]) -> Row<'static> {
    let private = memchr::memmem::find(line, b"\"private\":true").map_or("", |_| "true");
    Row { private: RawField(private), ..Row::default() }
}
