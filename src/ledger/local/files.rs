//! Durable writes to the ledger directory. The caller holds the append lock.

use std::{
    fs::{self, File},
    path::Path,
    sync::{OnceLock, RwLockReadGuard},
    thread,
};

use anyhow::{Context, Result, bail};

use super::live_index::{LiveIndex, TailCheck};
use crate::{
    domain::Hash,
    ledger::{Disk, FORMAT_VERSION, Index, LedgerDirectory, RealDisk},
    system::clock::Clock,
};

/// Concurrent syncs share one commit of the file system's journal.
const SYNC_THREADS: usize = 8;
const MIN_SYNCS_PER_THREAD: usize = 4;

/// The ledger's files on this machine, and their index.
pub struct LocalLedger {
    pub directory: LedgerDirectory,
    pub disk: Box<dyn Disk>,
    pub index: LiveIndex,
    /// The first failed sync. Nothing is written after one.
    failed_sync: OnceLock<String>,
}

impl LocalLedger {
    /// Accesses no file until it is read or written.
    pub fn new(directory: LedgerDirectory, clock: Clock, tail_check: TailCheck) -> Self {
        let index = LiveIndex::new(directory.clone(), clock, tail_check);
        Self { directory, disk: Box::new(RealDisk), index, failed_sync: OnceLock::new() }
    }

    /// Returns the index, after reading any new lines.
    pub fn read_index(&self) -> Result<RwLockReadGuard<'_, Index>> {
        self.index.read_index()
    }

    /// Fails after a failed sync, if the ledger is corrupt, or if its format is newer than this release.
    pub fn ensure_writable(&self) -> Result<()> {
        if let Some(error) = self.failed_sync.get() {
            bail!("a sync failed ({error}), so nothing more is written: check the disk, then restart");
        }
        let chain = self.read_index()?.chain.clone();
        let directory = self.directory.0.display();
        if let Some(corruption) = chain.corruption {
            return Err(corruption).context(format!(
                "nothing is written until you restore a copy of {directory}, or move that directory away"
            ));
        }
        if chain.max_format_version > FORMAT_VERSION {
            bail!(
                "{directory} has receipts of format v{}, which is newer than this release writes: upgrade triage-ledger",
                chain.max_format_version
            );
        }
        Ok(())
    }

    /// Writes and syncs each text that is not already stored.
    pub fn store_texts(&self, texts: &[&str]) -> Result<()> {
        if texts.is_empty() {
            return Ok(());
        }
        let mut paths = vec![self.directory.texts_path()];
        if !self.directory.texts_path().exists() {
            self.directory.check_write(fs::create_dir(self.directory.texts_path()))?;
            paths.push(self.directory.0.clone());
            // A directory that started with only `ledger.jsonl` lacks the texts of the earlier receipts.
            if self.read_index()?.has_texts()? {
                self.directory.check_write(self.disk.write(&self.directory.partial_marker_path(), b""))?;
            }
        }
        for text in texts {
            let path = self.directory.text_path(Hash::digest(text));
            // An earlier receipt may depend on this file, so it is never rewritten if it is correct.
            if !fs::read(&path).is_ok_and(|stored| stored == text.as_bytes()) {
                self.directory.check_write(self.disk.write(&path, text.as_bytes()))?;
            }
            paths.push(path);
        }
        self.sync_paths(&paths)
    }

    /// Appends and syncs `lines`. After a failure, the file is truncated to its previous length.
    pub fn write_lines(&self, lines: &[u8]) -> Result<()> {
        let path = self.directory.ledger_path();
        let file = self.directory.check_write(File::open(&path))?;
        // Readers wait on this lock, so they never see a line that is then rolled back.
        file.lock()?;
        let length = file.metadata()?.len();
        let written = self.directory.check_write(self.disk.append(&path, lines));
        let result = written.and_then(|()| self.sync_paths(&[&path]));
        if result.is_err() {
            // If the rollback fails too, the next writer repairs the tail.
            let _ = self.disk.truncate(&path, length);
        }
        result
    }

    /// Syncs files and directories. A failure is permanent: the kernel may have dropped the data, and a retry would
    /// hide that.
    pub fn sync_paths(&self, paths: &[impl AsRef<Path> + Sync]) -> Result<()> {
        let sync_chunk = |chunk: &[_]| {
            for path in chunk.iter().map(AsRef::<Path>::as_ref) {
                if let Err(error) = self.disk.sync(path) {
                    self.failed_sync.get_or_init(|| format!("{}: {error}", path.display()));
                }
            }
        };
        thread::scope(|scope| {
            let mut chunks = paths.chunks(paths.len().div_ceil(SYNC_THREADS).max(MIN_SYNCS_PER_THREAD));
            let first_chunk = chunks.next().unwrap_or_default();
            for chunk in chunks {
                scope.spawn(move || sync_chunk(chunk));
            }
            sync_chunk(first_chunk);
        });
        match self.failed_sync.get() {
            Some(error) => bail!("cannot sync {error}; check the disk, then restart"),
            None => Ok(()),
        }
    }
}
