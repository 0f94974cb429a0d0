//! The `cache/` directory, which has a subdirectory for each repository. Only the holder of the scan lock writes to
//! it.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use anyhow::{Context, Result};

use super::{RepositoryCache, files::remove_directory, persistence::load_repository_cache, repository::ISSUES_FILE};
use crate::domain::{RepoName, RepoOrigin, Repository, Seq};

/// The suffix is incremented when the format of any cached file changes.
const LAYOUT_DIRECTORY: &str = "trackers-2";

const APPLIED_REDACTION_FILE: &str = "redacted";

/// A file's inode and modification time.
type FileVersion = (u64, SystemTime);

/// Opens repository caches for scans, and shares loaded ones between readers.
pub struct CacheStore {
    directory: PathBuf,
    /// The caches that readers have loaded, by directory.
    loaded: Mutex<HashMap<PathBuf, (FileVersion, Arc<RepositoryCache>)>>,
}

impl CacheStore {
    /// Creates a store in `directory`, without accessing the disk.
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, loaded: Mutex::default() }
    }

    /// The root directory of the cache.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// A forge repository is keyed by its id, which survives a rename. A file's repository is keyed by name.
    fn build_repository_path(&self, name: &RepoName, origin: RepoOrigin) -> PathBuf {
        let directory_name = match origin {
            RepoOrigin::Forge(id) => format!("{}-{id}", name.host.as_deref().unwrap_or("github")),
            RepoOrigin::File => format!("file-{}", name.path.to_lowercase()),
        };
        self.directory.join(LAYOUT_DIRECTORY).join(directory_name.replace(['/', ':'], "+"))
    }

    /// Opens a cache for a scan. It is empty if its files are missing or corrupt.
    pub fn open_repository(&self, repository: Repository) -> RepositoryCache {
        let directory = self.build_repository_path(&repository.name(), repository.origin);
        let mut cache = load_repository_cache(&directory).unwrap_or_else(|_| {
            let _ = fs::remove_dir_all(&directory);
            RepositoryCache { directory, ..RepositoryCache::default() }
        });
        cache.set_field(|cache| &mut cache.repository, repository);
        cache
    }

    /// Returns a reader's cache: the forge's, or else that of a file source with one of `names`.
    pub fn find_repository(&self, names: &[RepoName], origin: RepoOrigin) -> Option<Arc<RepositoryCache>> {
        self.list_repository_paths(names, origin).into_iter().find_map(|directory| self.load_shared(directory))
    }

    fn list_repository_paths(&self, names: &[RepoName], origin: RepoOrigin) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if !origin.is_file()
            && let Some(name) = names.first()
        {
            paths.push(self.build_repository_path(name, origin));
        }
        paths.extend(names.iter().map(|name| self.build_repository_path(name, RepoOrigin::File)));
        paths
    }

    fn load_shared(&self, directory: PathBuf) -> Option<Arc<RepositoryCache>> {
        let mut loaded = self.loaded.lock().expect("the mutex is not poisoned");
        let previous = loaded.remove(&directory);
        let file = fs::metadata(directory.join(ISSUES_FILE)).ok()?;
        let version = (file.ino(), file.modified().ok()?);
        let cache = match previous.filter(|(loaded_version, _)| *loaded_version == version) {
            Some((_, cache)) => cache,
            // A scan may have rewritten the threads between the two files being opened.
            None => Arc::new(load_repository_cache(&directory).or_else(|_| load_repository_cache(&directory)).ok()?),
        };
        loaded.insert(directory, (version, cache.clone()));
        Some(cache)
    }

    /// The newest redaction that has been applied to the cache.
    pub fn read_applied_redaction(&self) -> Seq {
        fs::read_to_string(self.directory.join(APPLIED_REDACTION_FILE))
            .ok()
            .and_then(|seq| seq.parse().ok())
            .unwrap_or_default()
    }

    /// Records that every redaction up to `seq` has been applied to the cache.
    pub fn write_applied_redaction(&self, seq: Seq) -> std::io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        fs::write(self.directory.join(APPLIED_REDACTION_FILE), seq.to_string())
    }

    /// Frees the readers' copies, before a scan loads its own.
    pub fn unload_repositories(&self) {
        self.loaded.lock().expect("the mutex is not poisoned").clear();
    }

    /// Loads every cache of a repository. An unreadable one is deleted, since it may contain redacted text.
    pub fn load_repositories(&self, names: &[RepoName], origin: RepoOrigin) -> Result<Vec<RepositoryCache>> {
        let mut caches = Vec::new();
        for directory in self.list_repository_paths(names, origin) {
            match load_repository_cache(&directory) {
                Ok(cache) => caches.push(cache),
                Err(_) => remove_directory(&directory)?,
            }
        }
        Ok(caches)
    }

    /// Deletes the caches of other releases, which no redaction would purge.
    pub fn delete_other_layouts(&self) -> Result<()> {
        for file in fs::read_dir(&self.directory).into_iter().flatten() {
            let path = file?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.contains('+') && path.is_file() {
                fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
            } else if name.starts_with("trackers-") && name != LAYOUT_DIRECTORY {
                remove_directory(&path)?;
            }
        }
        Ok(())
    }
}
