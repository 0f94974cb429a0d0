//! Every write to the ledger's files goes through [`Disk`], so that tests can inject faults.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    path::Path,
};

/// The file operations that a writer uses. The default methods use the real file system.
pub trait Disk: Send + Sync {
    /// Creates or replaces the file.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        fs::write(path, bytes)
    }

    /// Appends to an existing file.
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        OpenOptions::new().append(true).open(path)?.write_all(bytes)
    }

    /// Sets the file's length.
    fn truncate(&self, path: &Path, length: u64) -> io::Result<()> {
        OpenOptions::new().write(true).open(path)?.set_len(length)
    }

    /// Makes a file, or a directory's entries, survive power loss.
    fn sync(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }
}

/// The real file system.
pub struct RealDisk;

impl Disk for RealDisk {}
