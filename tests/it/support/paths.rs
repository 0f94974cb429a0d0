//! Locating and listing files.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// Resolves `path` against the repository's root.
pub fn resolve_repo_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Lists the files in `directory`, recursively.
pub fn list_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { list_files(&path) } else { vec![path] }).collect()
}
