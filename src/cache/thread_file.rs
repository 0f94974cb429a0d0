//! The file of bodies and comments. A changed thread is appended. The file is rewritten once most of it is unused, or
//! once it contains text that its author has edited or deleted.

use std::{
    fs::{self, File, OpenOptions},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::domain::Thread;

/// Fewer unused bytes than this never cause a rewrite.
const MIN_UNUSED_BYTES_FOR_REWRITE: u64 = 1 << 20;

/// A thread does not match its checksum.
#[derive(Debug, thiserror::Error)]
#[error("the cache is corrupt (checksum mismatch in a thread); the next scan rebuilds it")]
pub struct CorruptThread;

/// The byte range of one thread. The file is not synced, so `checksum` detects corruption after a power loss.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ThreadLocation {
    offset: u64,
    length: u32,
    checksum: u32,
}

/// The metadata of the threads file, and its handle once it has been written to.
#[derive(Default, Serialize, Deserialize)]
pub struct ThreadFile {
    /// Part of the file name, so that a reader never applies old locations to a rewritten file.
    generation: u64,
    length: u64,
    unused_bytes: u64,
    #[serde(skip)]
    writable_file: Option<File>,
    /// The file contains text that the forge no longer shows.
    pub contains_deleted_text: bool,
}

impl ThreadFile {
    fn build_path(&self, directory: &Path) -> PathBuf {
        directory.join(format!("threads-{}", self.generation))
    }

    /// Fails if the file in `directory` is missing, or shorter than `length`.
    pub fn check_length(&self, directory: &Path) -> Result<()> {
        if self.length > 0 {
            ensure!(fs::metadata(self.build_path(directory))?.len() >= self.length, CorruptThread);
        }
        Ok(())
    }

    /// A reader opens the file for each read, so that many repositories need no more file descriptors than one.
    fn read_bytes(&self, directory: &Path, location: ThreadLocation) -> Result<Vec<u8>> {
        let file = match &self.writable_file {
            Some(file) => file,
            None => &File::open(self.build_path(directory))
                .context("cannot open the cached threads, which a scan may just have replaced: try again")?,
        };
        let mut bytes = vec![0; location.length as usize];
        ensure!(
            file.read_exact_at(&mut bytes, location.offset).is_ok() && crc32fast::hash(&bytes) == location.checksum,
            CorruptThread
        );
        Ok(bytes)
    }

    /// Reads the thread at `location`. Fails on a checksum mismatch.
    pub fn read_thread(&self, directory: &Path, location: ThreadLocation) -> Result<Thread> {
        Ok(postcard::from_bytes(&self.read_bytes(directory, location)?)?)
    }

    /// Appends `thread`, marks `replaced` as unused, and returns the new location.
    pub fn write_thread(
        &mut self,
        directory: &Path,
        replaced: Option<ThreadLocation>,
        thread: &Thread,
    ) -> Result<ThreadLocation> {
        let location = self.append_bytes(directory, &postcard::to_vec(thread)?)?;
        if let Some(replaced) = replaced {
            self.mark_unused(replaced);
        }
        Ok(location)
    }

    fn append_bytes(&mut self, directory: &Path, bytes: &[u8]) -> Result<ThreadLocation> {
        let mut write_bytes = || -> Result<()> {
            if self.writable_file.is_none() {
                fs::create_dir_all(directory)?;
                let file = OpenOptions::new()
                    .read(true)
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(self.build_path(directory))?;
                // Bytes after `length` are from a scan that did not save.
                file.set_len(self.length)?;
                self.writable_file = Some(file);
            }
            Ok(self.writable_file.as_ref().context("the threads file is not open")?.write_all_at(bytes, self.length)?)
        };
        write_bytes().with_context(|| format!("cannot write in {}", directory.display()))?;
        let location =
            ThreadLocation { offset: self.length, length: bytes.len() as u32, checksum: crc32fast::hash(bytes) };
        self.length += bytes.len() as u64;
        Ok(location)
    }

    /// Counts the bytes at `location` as unused.
    pub fn mark_unused(&mut self, location: ThreadLocation) {
        self.unused_bytes += u64::from(location.length);
    }

    /// Whether the file contains deleted text, or is more than half unused.
    pub fn needs_rewriting(&self) -> bool {
        self.contains_deleted_text || self.unused_bytes > MIN_UNUSED_BYTES_FOR_REWRITE.max(self.length / 2)
    }

    /// Copies the threads at `locations` to a new file, and updates each location.
    pub fn compact_file(&mut self, directory: &Path, mut locations: Vec<&mut ThreadLocation>) -> Result<()> {
        let mut rewritten = Self { generation: self.generation + 1, ..Self::default() };
        let new_locations = locations
            .iter()
            .map(|location| rewritten.append_bytes(directory, &self.read_bytes(directory, **location)?))
            .collect::<Result<Vec<_>>>()?;
        for (location, new_location) in locations.iter_mut().zip(new_locations) {
            **location = new_location;
        }
        *self = rewritten;
        Ok(())
    }

    /// Deletes the files of other generations.
    pub fn delete_old_generations(&self, directory: &Path) -> Result<()> {
        for file in fs::read_dir(directory)? {
            let file = file?;
            if file.file_name().to_string_lossy().starts_with("threads-") && file.path() != self.build_path(directory) {
                fs::remove_file(file.path())?;
            }
        }
        Ok(())
    }
}
