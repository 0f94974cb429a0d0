//! The receipts about issues, sorted so that each issue's are adjacent.

use super::repositories::RepoKey;
use crate::domain::{IssueNumber, Seq};

/// A receipt about an issue. Sorting these brings each issue's receipts together, in order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct IssueReceipt {
    pub repo: RepoKey,
    pub issue: IssueNumber,
    pub seq: Seq,
}

/// Sorts receipts whose `repo` is below `repo_count`.
pub fn sort_issue_receipts(
    receipts: impl Iterator<Item = IssueReceipt> + Clone,
    repo_count: usize,
) -> Vec<IssueReceipt> {
    // One repository's receipts are nearly in order already, so sorting each group is fast.
    let mut receipts = group_by_repo(receipts, repo_count);
    for group in receipts.chunk_by_mut(|a, b| a.repo == b.repo) {
        group.sort();
    }
    receipts
}

/// Groups the receipts by repository with a counting sort.
fn group_by_repo(receipts: impl Iterator<Item = IssueReceipt> + Clone, repo_count: usize) -> Vec<IssueReceipt> {
    let mut counts = vec![0; repo_count];
    for receipt in receipts.clone() {
        counts[receipt.repo as usize] += 1;
    }
    let mut next_indexes = Vec::new();
    let mut total = 0;
    for count in counts {
        next_indexes.push(total);
        total += count;
    }
    let mut grouped = vec![IssueReceipt::default(); total];
    for receipt in receipts {
        let next_index = &mut next_indexes[receipt.repo as usize];
        grouped[*next_index] = receipt;
        *next_index += 1;
    }
    grouped
}
