//! The writable ledger: the local files, the optional replica, and the result of the last write.

use std::{
    fs,
    sync::{
        Mutex, RwLockReadGuard,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;

use super::failure::report_error;
use crate::{
    domain::Seq,
    ledger::{
        Corruption, Disk, Index, LedgerDirectory, LockKind, Replica,
        local::{files::LocalLedger, live_index::TailCheck},
        replica::sync::ReplicaSync,
    },
    system::{clock::Clock, error::ErrorReport},
};

/// A ledger that can be appended to. Threads and processes can share one.
pub struct Ledger {
    pub directory: LedgerDirectory,
    pub clock: Clock,
    pub(super) local: LocalLedger,
    pub(super) replica: Option<Replica>,
    last_write_failure: Mutex<Option<ErrorReport>>,
    /// The redactions up to this line are known to be complete.
    pub(super) redactions_checked: Mutex<Seq>,
    is_forced_private: AtomicBool,
}

impl Ledger {
    /// Accesses no file until it is read or written.
    pub fn new(directory: LedgerDirectory, replica: Option<Replica>, clock: Clock) -> Self {
        let tail_check = if replica.is_some() { TailCheck::Replica } else { TailCheck::ReadLastSeen };
        Self {
            local: LocalLedger::new(directory.clone(), clock.clone(), tail_check),
            directory,
            clock,
            replica,
            last_write_failure: Mutex::default(),
            redactions_checked: Mutex::default(),
            is_forced_private: AtomicBool::new(false),
        }
    }

    /// Writes through `disk`, so that a test can inject faults.
    pub fn with_disk(mut self, disk: impl Disk + 'static) -> Self {
        self.local.disk = Box::new(disk);
        self
    }

    /// From now on, the checkpoint of each new line is stored, whichever process wrote the line.
    pub fn enable_last_seen_updates(&mut self) {
        if self.replica.is_some() {
            return;
        }
        self.local.index.tail_check = TailCheck::UpdateLastSeen;
        self.record_last_seen();
    }

    /// Stores the checkpoint of the last line, so that a later truncation is detected. A replica makes that unnecessary.
    pub fn record_last_seen(&self) {
        if self.replica.is_none()
            && let Ok(index) = self.read_index()
            && index.chain.corruption.is_none()
        {
            self.directory.advance_last_seen(index.chain.head);
        }
    }

    /// Returns the index, after reading any new lines. Drop the guard before the next call on this ledger.
    pub fn read_index(&self) -> Result<RwLockReadGuard<'_, Index>> {
        self.local.read_index()
    }

    /// Runs `write` under the append lock if the ledger is writable, and records its result.
    pub(super) fn with_append_lock<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let result =
            self.directory.lock(LockKind::Append).and_then(|_lock| self.local.ensure_writable().and_then(|()| write()));
        self.record_write_result(result.as_ref().err());
        result
    }

    /// Brings the local ledger and the replica, if there is one, to the same last line.
    pub(super) fn sync_replica(&self) -> Result<()> {
        match &self.replica {
            Some(replica) => ReplicaSync { local: &self.local, replica }.synchronize_lines(),
            None => Ok(()),
        }
    }

    /// The replica, if one is configured.
    pub fn replica(&self) -> Option<&Replica> {
        self.replica.as_ref()
    }

    /// Whether anonymous clients may read it. An incomplete restore counts as private, since a missing line may say
    /// so.
    pub fn is_public(&self) -> bool {
        !self.is_forced_private()
            && !self.directory.restore_marker_path().exists()
            && self.read_index().is_ok_and(|index| !index.is_private())
    }

    /// Makes the ledger private immediately, whatever its receipts say.
    pub fn force_private(&self) {
        self.is_forced_private.store(true, Ordering::Relaxed);
        // The marker informs other processes. An empty file can be created on most full disks.
        let _ = fs::File::create(self.directory.private_marker_path());
    }

    /// Whether any process has called [`Self::force_private`] without clearing it.
    pub fn is_forced_private(&self) -> bool {
        self.is_forced_private.load(Ordering::Relaxed) || self.directory.private_marker_path().exists()
    }

    /// Call it once every repository was found to be public.
    pub fn clear_forced_private(&self) {
        let _ = fs::remove_file(self.directory.private_marker_path());
        self.is_forced_private.store(false, Ordering::Relaxed);
    }

    /// Returns why the ledger cannot currently be written; `None` if it can.
    pub fn get_write_failure(&self) -> Option<ErrorReport> {
        let permanent_failure = self.local.ensure_writable().err().map(|error| report_error(&error));
        permanent_failure.or_else(|| self.last_write_failure.lock().expect("no writer panics").clone())
    }

    /// Stores the last write's error. Corruption is not stored, since it is detected again from the file.
    pub(super) fn record_write_result(&self, error: Option<&anyhow::Error>) {
        *self.last_write_failure.lock().expect("no writer panics") =
            error.filter(|error| !error.is::<Corruption>()).map(report_error);
    }

    /// Acquires `lock` if it is free. A failure to create the lock file counts as a write failure.
    pub fn try_lock(&self, lock: LockKind) -> Result<Option<fs::File>> {
        let result = self.directory.try_lock(lock);
        if let Err(error) = &result {
            self.record_write_result(Some(error));
        }
        result
    }
}
