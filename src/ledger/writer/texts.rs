//! Deletes the texts that a redaction names.

use std::{fs, io::ErrorKind, ops::ControlFlow};

use anyhow::{Context, Result};

use crate::{
    domain::Hash,
    ledger::{Ledger, format::note::Note},
};

impl Ledger {
    /// Deletes every text that is not [live](crate::ledger::Index::collect_live_texts). That includes texts whose
    /// receipts were never written because of a crash.
    pub fn delete_redacted_texts(&self) -> Result<()> {
        self.with_append_lock(|| self.delete_unreferenced_texts())
    }

    /// The replica is cleaned first, so that a remaining local text shows that the deletion was interrupted.
    fn delete_unreferenced_texts(&self) -> Result<()> {
        let index = self.read_index()?;
        let live = index.collect_live_texts()?;
        let last = index.last_seq();
        drop(index);
        if let Some(replica) = &self.replica {
            replica.retain_texts(last, |text| live.contains(&Hash::digest(text)))?;
        }
        let files = match fs::read_dir(self.directory.texts_path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            files => files?,
        };
        for file in files {
            let path = file?.path();
            let hash = path.file_name().and_then(|name| name.to_str()?.parse::<Hash>().ok());
            if hash.is_some_and(|hash| !live.contains(&hash)) {
                fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
            }
        }
        self.local.sync_paths(&[self.directory.texts_path()])
    }

    /// Completes a redaction that was interrupted, or that another instance made.
    pub(super) fn finish_redactions(&self) -> Result<()> {
        let mut checked = self.redactions_checked.lock().expect("no writer panics");
        let index = self.read_index()?;
        let mut is_unfinished = false;
        for seq in index.iter_redactions().filter(|seq| *seq > *checked) {
            let note: Note = index.read_record(seq)?;
            let removed = note.as_redaction().into_iter().flat_map(|detail| &detail.removed);
            for &hash in removed.filter(|hash| self.directory.text_path(**hash).exists()) {
                // A later receipt may have stored the same text again.
                index.visit_texts(Some(hash), |_, newest| {
                    is_unfinished |= newest < seq;
                    ControlFlow::Break(())
                })?;
            }
        }
        let last = index.last_seq();
        drop(index);
        if is_unfinished {
            self.delete_unreferenced_texts()?;
        }
        *checked = last;
        Ok(())
    }

    /// Stores the texts of earlier receipts again, in a directory that lacks them.
    pub fn restore_texts(&self, texts: &[&str]) -> Result<()> {
        self.with_append_lock(|| self.local.store_texts(texts))
    }
}
