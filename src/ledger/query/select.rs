//! Applies a [`ReceiptFilter`] to the index.

use std::ops::ControlFlow;

use anyhow::Result;

use crate::{
    domain::Seq,
    ledger::{Index, ReceiptFilter, ScanOrder},
};

impl Index {
    /// Returns at most `limit` matching receipts before line `before`, newest first.
    pub fn select_receipts(&self, filter: &ReceiptFilter, before: Seq, limit: usize) -> Result<Vec<Seq>> {
        let repositories = self.repositories();
        let requested_key = filter.repo.as_ref().map(|name| repositories.resolve_reference(name).map(|repo| repo.key));
        let facets = self.facets().iter().zip(repositories.keys_by_facets());
        let facet_matches: Vec<bool> = facets
            .map(|(facets, repo)| requested_key.is_none_or(|key| key == Some(*repo)) && filter.matches_facets(facets))
            .collect();

        // The index holds no text, so phrases need a search of the file.
        let needs_text_search = !filter.phrases.is_empty() && limit > 0;
        let (Some(snapshot), true) = (&self.snapshot, needs_text_search) else {
            let is_in_range = |&seq: &Seq| {
                seq < before && filter.matches_issue_and_time(self.get_entry(seq).issue, self.get_entry(seq).ts())
            };
            return Ok(self.iter_with_facets(facet_matches).rev().filter(is_in_range).take(limit).collect());
        };
        let mut found = Vec::new();
        filter.search_lines(snapshot, self.get_offset(before), ScanOrder::NewestFirst, |offset, _| {
            let seq = self.find_seq(offset);
            if facet_matches[self.get_entry(seq).facets_index as usize] {
                found.push(seq);
            }
            Ok(if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(found)
    }

    /// Returns every matching receipt, newest first. If the filter has `by`, this includes the decisions that this
    /// reviewer reviewed.
    pub fn select_with_decisions(&self, filter: &ReceiptFilter) -> Result<Vec<Seq>> {
        let mut selected = self.select_receipts(&ReceiptFilter { by: None, ..filter.clone() }, Seq::MAX, usize::MAX)?;
        if filter.by.is_some() {
            let mut reviewer_receipts = self.select_receipts(
                &ReceiptFilter { by: filter.by.clone(), ..ReceiptFilter::default() },
                Seq::MAX,
                usize::MAX,
            )?;
            reviewer_receipts
                .extend(reviewer_receipts.clone().into_iter().filter_map(|seq| self.find_linked_decision(seq)));
            let is_by_reviewer = self.build_seq_mask(&reviewer_receipts);
            selected.retain(|seq| is_by_reviewer[seq.as_usize()]);
        }
        Ok(selected)
    }

    /// Returns a vector, indexed by `Seq`, that is true for each of `seqs`.
    pub fn build_seq_mask(&self, seqs: &[Seq]) -> Vec<bool> {
        let mut mask = vec![false; self.last_seq().as_usize() + 1];
        for seq in seqs {
            mask[seq.as_usize()] = true;
        }
        mask
    }
}
