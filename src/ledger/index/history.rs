//! The receipts of each issue, oldest first.

use super::issue_receipts::IssueReceipt;
use crate::{
    domain::{IssueNumber, Seq},
    ledger::{Facets, Index, RepoKey, format::record::ReceiptKind},
};

/// The receipts about one issue.
#[derive(Clone, Copy)]
pub struct IssueHistory<'a> {
    pub index: &'a Index,
    receipts: &'a [IssueReceipt],
}

impl Index {
    fn split_by_issue<'a>(&'a self, receipts: &'a [IssueReceipt]) -> impl Iterator<Item = IssueHistory<'a>> {
        receipts
            .chunk_by(|a, b| a.issue == b.issue && a.repo == b.repo)
            .map(|receipts| IssueHistory { index: self, receipts })
    }

    /// Iterates over every issue's history, ordered by repository and then by number.
    pub fn iter_histories(&self) -> impl Iterator<Item = IssueHistory<'_>> {
        self.split_by_issue(self.get_issue_receipts())
    }

    /// Iterates over the histories that have a receipt whose facets satisfy `predicate`. One pass is faster than a
    /// search for each receipt.
    pub fn iter_matching_histories(
        &self,
        predicate: impl Fn(&Facets) -> bool,
    ) -> impl Iterator<Item = IssueHistory<'_>> {
        let is_matching = self.build_seq_mask(&self.iter_matching(predicate).collect::<Vec<_>>());
        self.iter_histories().filter(move |history| history.iter_seqs().any(|seq| is_matching[seq.as_usize()]))
    }

    /// Iterates over the histories in `repo`, ordered by number.
    pub fn iter_repo_histories(&self, repo: RepoKey) -> impl Iterator<Item = IssueHistory<'_>> {
        self.split_by_issue(find_equal_range(self.get_issue_receipts(), |receipt| receipt.repo, repo))
    }

    /// Returns the history of `issue`, which is empty if the ledger has no receipt about it.
    pub fn find_history(&self, repo: Option<RepoKey>, issue: IssueNumber) -> IssueHistory<'_> {
        let get_key = |receipt: &IssueReceipt| (Some(receipt.repo), receipt.issue);
        IssueHistory { index: self, receipts: find_equal_range(self.get_issue_receipts(), get_key, (repo, issue)) }
    }

    /// Returns the history of the issue that receipt `seq` is about.
    pub fn find_receipt_history(&self, seq: Seq) -> IssueHistory<'_> {
        self.find_history(Some(self.get_repo(seq).key), self.get_entry(seq).issue)
    }
}

/// Returns the entries of the sorted `receipts` whose key equals `target`.
fn find_equal_range<K: Ord>(receipts: &[IssueReceipt], key: impl Fn(&IssueReceipt) -> K, target: K) -> &[IssueReceipt] {
    let rest = &receipts[receipts.partition_point(|receipt| key(receipt) < target)..];
    &rest[..rest.partition_point(|receipt| key(receipt) == target)]
}

impl<'a> IssueHistory<'a> {
    /// Iterates over the receipts, oldest first.
    pub fn iter_seqs(self) -> impl DoubleEndedIterator<Item = Seq> + use<'a> {
        self.receipts.iter().map(|receipt| receipt.seq)
    }

    /// The issue's number; [`IssueNumber::NONE`] if the history is empty.
    pub fn number(self) -> IssueNumber {
        self.receipts.first().map_or(IssueNumber::NONE, |receipt| receipt.issue)
    }

    /// Iterates over the receipts of `kind`, except imported ones.
    pub fn iter_seqs_of_kind(self, kind: ReceiptKind) -> impl DoubleEndedIterator<Item = Seq> + use<'a> {
        self.iter_seqs()
            .filter(move |&seq| self.index.get_facets(seq).kind == kind && !self.index.get_facets(seq).imported)
    }
}
