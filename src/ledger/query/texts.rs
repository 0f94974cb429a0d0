//! Finds the receipts that a stored text belongs to, and the texts that no redaction covers.

use std::ops::ControlFlow;

use anyhow::Result;
use foldhash::HashSet;

use crate::{
    domain::{Hash, Seq},
    ledger::{
        Index, NoteEvent, Receipt, ReceiptEvent, ReceiptText, ScanOrder, format::row::Row, storage::snapshot::Block,
    },
};

impl Index {
    /// Calls `visit` with each stored text's hash and receipt, newest first, until it breaks. If `only` is set, other
    /// texts are skipped.
    pub fn visit_texts(&self, only: Option<Hash>, mut visit: impl FnMut(Hash, Seq) -> ControlFlow<()>) -> Result<()> {
        let Some(snapshot) = &self.snapshot else { return Ok(()) };
        let digits = only.map(|hash| hash.to_hex());
        let may_contain_hash =
            |bytes: &[u8]| digits.is_none_or(|digits| memchr::memmem::find(bytes, &digits).is_some());
        let find_block_texts = |block: Block| {
            let mut found = Vec::new();
            let lines = may_contain_hash(block.bytes).then(|| block.iter_lines()).into_iter().flatten();
            for (offset, line) in lines.filter(|(_, line)| may_contain_hash(line)) {
                let texts = Row::parse(line).map(|row| row.list_text_hashes()).unwrap_or_default();
                let selected = texts.into_iter().filter(|(_, hash)| only.is_none_or(|only| only == *hash));
                found.extend(selected.map(|(_, hash)| (hash, offset)));
            }
            found
        };

        snapshot.scan_blocks(
            &ScanOrder::NewestFirst.list_blocks(snapshot.end),
            || &find_block_texts,
            |found| Ok(found.into_iter().rev().try_for_each(|(hash, offset)| visit(hash, self.find_seq(offset)))),
        )
    }

    /// Whether any receipt refers to a stored text.
    pub(in crate::ledger) fn has_texts(&self) -> Result<bool> {
        let mut has_any = false;
        self.visit_texts(None, |_, _| {
            has_any = true;
            ControlFlow::Break(())
        })?;
        Ok(has_any)
    }

    /// Iterates over the redaction notes, oldest first.
    pub fn iter_redactions(&self) -> impl DoubleEndedIterator<Item = Seq> {
        self.iter_matching(|facets| facets.event == ReceiptEvent::Note(NoteEvent::Redaction))
    }

    /// Returns the texts of all receipts that no redaction covers. Two issues can share a text, such as a standard
    /// reply.
    pub fn collect_live_texts(&self) -> Result<HashSet<Hash>> {
        let redacted: HashSet<Seq> = self
            .iter_redactions()
            .flat_map(|note| self.find_receipt_history(note).iter_seqs().filter(move |seq| *seq < note))
            .collect();
        let mut live = HashSet::default();
        self.visit_texts(None, |hash, seq| {
            if !redacted.contains(&seq) {
                live.insert(hash);
            }
            ControlFlow::Continue(())
        })?;
        Ok(live)
    }

    /// Returns `None` if the text is absent or redacted. A text that does not match its hash counts as absent, so
    /// that it is never posted.
    pub fn read_receipt_text(&self, receipt: &Receipt) -> Result<Option<ReceiptText>> {
        let is_redacted = self.find_receipt_history(receipt.seq).compute_state().is_redacted(receipt.seq);
        if is_redacted {
            return Ok(None);
        }
        let Some(snapshot) = &self.snapshot else { return Ok(None) };
        let matches_hash = |text: &Vec<u8>| receipt.receipt_text_hash().is_none_or(|hash| Hash::digest(text) == hash);
        Ok(snapshot
            .directory
            .read_receipt_text_bytes(receipt)?
            .filter(matches_hash)
            .and_then(|text| serde_json::from_slice(&text).ok()))
    }
}
