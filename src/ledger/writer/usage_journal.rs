//! Provider usage that no receipt records yet.
//!
//! A request is written to the journal before it is sent, and is not sent if that write fails. If the process dies,
//! the next one records its journal in a note. In both cases the budget is respected.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use anyhow::{Context, Result};

use crate::{
    domain::{ModelUsage, Usage},
    ledger::{Ledger, Receipt, ReceiptSubject, format::note::Note},
};

/// One process's journal file, which stays locked while the process runs.
pub struct UsageJournal {
    file: File,
    path: PathBuf,
    length: usize,
    is_empty: bool,
}

impl UsageJournal {
    /// Replaces the journal's content with `usage`.
    pub fn write_usage(&mut self, usage: &[Usage]) -> Result<()> {
        // Padding overwrites the rest of a longer list, so that one write is enough.
        let json = format!("{:1$}", serde_json::to_string(usage)?, self.length);
        self.file.write_all_at(json.as_bytes(), 0).with_context(|| format!("cannot write {}", self.path.display()))?;
        self.length = json.len();
        self.is_empty = usage.is_empty();
        Ok(())
    }
}

impl Drop for UsageJournal {
    fn drop(&mut self) {
        if self.is_empty {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Ledger {
    /// Creates and locks an empty journal for this process.
    pub fn create_usage_journal(&self) -> Result<UsageJournal> {
        let create_journal = || -> Result<UsageJournal> {
            fs::create_dir_all(self.directory.unrecorded_usage_path())?;
            let (file, path) = tempfile::NamedTempFile::new_in(self.directory.unrecorded_usage_path())?.keep()?;
            file.lock()?;
            Ok(UsageJournal { file, path, length: 0, is_empty: true })
        };
        // The append lock prevents another process from treating the new file as abandoned.
        self.with_append_lock(|| self.directory.check_write(create_journal()))
    }

    /// Iterates over each journal's path and content.
    fn iter_journals(&self) -> impl Iterator<Item = (PathBuf, Vec<Usage>)> {
        let paths = fs::read_dir(self.directory.unrecorded_usage_path())
            .into_iter()
            .flatten()
            .flatten()
            .map(|file| file.path());
        paths.map(|path| {
            let usage = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
            (path, usage.unwrap_or_default())
        })
    }

    /// Returns today's usage by every process that uses this directory, including unrecorded usage.
    pub fn sum_usage_today(&self) -> Result<Vec<Usage>> {
        let unrecorded: Vec<Usage> = self.iter_journals().flat_map(|(_, usage)| usage).collect();
        let mut total = self.read_index()?.sum_usage_today(self.clock.now());
        for usage in &unrecorded {
            usage.add_to(&mut total);
        }
        Ok(total)
    }

    /// Records the journals of processes that have ended, and deletes them.
    pub(super) fn record_abandoned_usage(&self) -> Result<()> {
        let is_abandoned = |path: &PathBuf| File::open(path).is_ok_and(|file| file.try_lock().is_ok());
        for (path, usage) in self.iter_journals().filter(|(path, _)| is_abandoned(path)) {
            if !usage.is_empty() {
                let message = "These requests were in progress when a process ended, and may be in no other receipt";
                let mut spending = ModelUsage::default();
                for provider_usage in &usage {
                    spending.add_usage(provider_usage);
                }
                let note = Note::from_spending(spending, message);
                self.commit_receipt(Receipt::new(self.clock.now(), ReceiptSubject::default(), note))?;
            }
            self.directory.check_write(fs::remove_file(&path))?;
        }
        Ok(())
    }
}
