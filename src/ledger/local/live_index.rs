//! An index that follows the file, whichever process appends to it.

use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    sync::{Mutex, RwLock, RwLockReadGuard},
    time::SystemTime,
};

use anyhow::{Context, Result};

use crate::{
    domain::Hash,
    ledger::{
        Checkpoint, Corruption, Index, LedgerDirectory, Snapshot, format::chain::CorruptionKind,
        index::table::ChainCheck,
    },
    system::clock::Clock,
};

/// The metadata that changes when the file does.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    inode: u64,
    length: u64,
    modified: SystemTime,
}

#[derive(Default)]
struct LastReadState {
    /// `None` if there was no file.
    version: Option<FileVersion>,
    /// The last valid line that this process has seen.
    latest_valid: Checkpoint,
}

/// How a line that was changed or removed at the end of the file is detected.
#[derive(Clone, Copy, PartialEq)]
pub enum TailCheck {
    /// The replica restores missing lines, and reports different ones.
    Replica,
    /// The file is compared with the `last-seen` checkpoint.
    ReadLastSeen,
    /// Likewise, and `last-seen` advances with each new line.
    UpdateLastSeen,
}

/// The index of one directory's ledger, with its chain checked.
pub struct LiveIndex {
    directory: LedgerDirectory,
    clock: Clock,
    pub tail_check: TailCheck,
    index: RwLock<Index>,
    last_read: Mutex<LastReadState>,
}

impl LiveIndex {
    /// Reads nothing until [`Self::read_index`] is called.
    pub fn new(directory: LedgerDirectory, clock: Clock, tail_check: TailCheck) -> Self {
        Self { directory, clock, tail_check, index: RwLock::default(), last_read: Mutex::default() }
    }

    /// Returns the index, after reading any new lines. Drop the guard before the next call.
    pub fn read_index(&self) -> Result<RwLockReadGuard<'_, Index>> {
        let mut last_read = self.last_read.lock().expect("no reader panics");
        let version = self.read_version()?;
        if version != last_read.version {
            let mut index = self.index.write().expect("no reader panics");
            let has_grown = last_read
                .version
                .zip(version)
                .is_some_and(|(old, new)| old.inode == new.inode && old.length < new.length);
            if !(has_grown && self.index_new_lines(&mut index)) {
                *index = Index::default();
                last_read.version = None;
                if version.is_some() {
                    *index = Index::build(&self.directory, ChainCheck::Verify, self.clock.now())?;
                }
                if self.tail_check != TailCheck::Replica {
                    self.check_tail(&mut index, last_read.latest_valid);
                }
            }
            last_read.version = version;
            if index.chain.corruption.is_none() {
                last_read.latest_valid = index.chain.head;
                if self.tail_check == TailCheck::UpdateLastSeen {
                    self.directory.advance_last_seen(index.chain.head);
                }
            }
        }
        drop(last_read);
        Ok(self.index.read().expect("no reader panics"))
    }

    fn read_version(&self) -> Result<Option<FileVersion>> {
        let path = self.directory.ledger_path();
        match fs::metadata(&path) {
            Ok(file) => Ok(Some(FileVersion { inode: file.ino(), length: file.len(), modified: file.modified()? })),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// Returns false if the new lines do not continue the indexed ones, so that the index must be rebuilt.
    fn index_new_lines(&self, index: &mut Index) -> bool {
        let start = index.snapshot.as_ref().map_or(0, |old| old.end + u64::from(old.lacks_final_newline));
        let extend_index = |index: &mut Index| {
            index.extend(Snapshot::open(&self.directory)?, start, ChainCheck::Verify, Default::default())
        };
        // If an edit made the file longer, the previous last line is no longer at its offset.
        let has_same_head = index.contains_checkpoint(index.chain.head);
        has_same_head
            && index.chain.corruption.is_none()
            && extend_index(index).is_ok()
            && index.chain.corruption.is_none()
    }

    /// A file that was truncated or replaced would have issues decided twice, so that counts as corruption.
    fn check_tail(&self, index: &mut Index, latest_valid: Checkpoint) {
        if !index.contains_checkpoint(latest_valid) {
            let line = latest_valid.seq.min(index.last_seq() + 1);
            index.chain.corruption.get_or_insert(Corruption {
                kind: CorruptionKind::InvalidLine,
                line,
                problem: "it was changed or removed while this process was running".into(),
            });
        }
        if let Some(last_seen) = self.directory.read_last_seen()
            && index.read_line(last_seen.seq).is_ok_and(|line| Hash::digest_line(&line) != last_seen.hash)
        {
            let problem = format!(
                "it differs from the line that the last scan saw there (if you replaced the ledger on purpose, delete {})",
                self.directory.last_seen_path().display()
            );
            index.chain.corruption.get_or_insert(Corruption {
                kind: CorruptionKind::InvalidLine,
                line: last_seen.seq,
                problem,
            });
        }
    }
}
