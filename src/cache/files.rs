//! Cache files that end in a checksum.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Serialize, de::DeserializeOwned};

/// Reads a file that [`write_checksummed`] wrote. Cache files are not synced, so this verifies the trailing CRC-32.
pub fn read_checksummed<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path)?;
    let (content, stored) = bytes.split_last_chunk().with_context(|| format!("{} is truncated", path.display()))?;
    let stored = u32::from_le_bytes(*stored);
    let computed = crc32fast::hash(content);
    ensure!(
        computed == stored,
        "checksum mismatch in {}: expected {stored:08x}, computed {computed:08x}",
        path.display()
    );
    Ok(postcard::from_bytes(content)?)
}

/// Atomically replaces `path`. The temporary file has a fixed name, so a killed process leaves at most one.
pub fn write_checksummed(path: &Path, value: &impl Serialize) -> Result<()> {
    let write_atomically = || -> Result<()> {
        fs::create_dir_all(path.parent().context("the path has no parent directory")?)?;
        let temporary_path = path.with_extension("draft");
        let mut bytes = Vec::with_capacity(postcard::serialized_size(value)? + size_of::<u32>());
        postcard::to_extend(value, &mut bytes)?;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        fs::write(&temporary_path, bytes)?;
        Ok(fs::rename(temporary_path, path)?)
    };
    write_atomically().with_context(|| format!("cannot write {}", path.display()))
}

/// Deletes `directory` recursively. A missing directory is not an error.
pub fn remove_directory(directory: &Path) -> Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot delete {}", directory.display())),
    }
}
