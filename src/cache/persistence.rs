//! Loads and saves a repository's cache, and the files that are derived from it.

use std::{
    path::{Path, PathBuf},
    sync::atomic::Ordering,
};

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    RepositoryCache,
    files::{read_checksummed, remove_directory, write_checksummed},
    repository::ISSUES_FILE,
    thread_file::CorruptThread,
};

/// Contains the files that are computed from issue text, such as the trained model.
const DERIVED_DIRECTORY: &str = "derived";

/// Loads the cache in `directory`. Fails if a file is missing or corrupt.
pub fn load_repository_cache(directory: &Path) -> Result<RepositoryCache> {
    let mut cache: RepositoryCache = read_checksummed(&directory.join(ISSUES_FILE))?;
    cache.threads.check_length(directory)?;
    cache.directory = directory.into();
    Ok(cache)
}

impl RepositoryCache {
    /// Writes the cache if it has changed, and compacts the threads file if necessary.
    pub fn save(&mut self) -> Result<()> {
        // Saving would restore the issues file, which `invalidate` has deleted.
        if self.is_invalidated.load(Ordering::Relaxed) {
            return Ok(());
        }
        if self.threads.needs_rewriting() {
            self.rewrite_threads()?;
        }
        if self.is_changed {
            write_checksummed(&self.directory.join(ISSUES_FILE), self)?;
            self.threads.delete_old_generations(&self.directory)?;
            self.is_changed = false;
        }
        Ok(())
    }

    /// Compacts the threads file, which also erases outdated text.
    pub(super) fn rewrite_threads(&mut self) -> Result<()> {
        self.is_changed = true;
        let locations = self.entries.values_mut().map(|entry| &mut entry.thread_location).collect();
        let result = self.threads.compact_file(&self.directory, locations);
        if result.as_ref().is_err_and(|error| error.is::<CorruptThread>()) {
            self.invalidate_cache();
        }
        result
    }

    /// The path of the derived file `name`. A redaction deletes all derived files.
    pub fn derived_path(&self, name: &str) -> PathBuf {
        self.directory.join(DERIVED_DIRECTORY).join(name)
    }

    /// Reads the derived file `name`; `None` if it is missing or corrupt.
    pub fn load_derived<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        read_checksummed(&self.derived_path(name)).ok()
    }

    /// Atomically replaces the derived file `name`.
    pub fn save_derived(&self, name: &str, value: &impl Serialize) -> Result<()> {
        write_checksummed(&self.derived_path(name), value)
    }

    /// Deletes all derived files.
    pub(super) fn delete_derived(&self) -> Result<()> {
        remove_directory(&self.directory.join(DERIVED_DIRECTORY))
    }
}
