//! A source as the user names it.

use std::{fmt, path::PathBuf};

use anyhow::{Result, ensure};

use super::{IssueListing, file, sample};
use crate::{
    domain::{RepoName, RepoRef, Time, Visibility},
    forge::ForgeRegistry,
};

/// Something that a scan reads issues from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Forge(RepoName),
    File {
        path: PathBuf,
        /// The repository of the issues that have no URL.
        repo: Option<RepoRef>,
        visibility: Visibility,
    },
    /// The fictional repository of `demo`, with its timestamps relative to this time.
    Sample(Time),
}

impl Source {
    /// Parses a file's path, `owner/name`, or a repository's URL on a configured forge.
    pub fn parse(input: &str, forges: &ForgeRegistry) -> Result<Self> {
        let path = PathBuf::from(input);
        if path.exists() && !path.is_dir() {
            return Ok(Self::File { path, repo: None, visibility: Visibility::Private });
        }
        let has_file_extension = (input.ends_with(".json") || input.ends_with(".jsonl")) && !input.contains("://");
        ensure!(
            !has_file_extension && input.parse::<RepoRef>().is_ok(),
            "{input:?} is neither a file nor a repository: expected owner/name, its URL, or a path"
        );
        forges.resolve_reference(input).map(Self::Forge)
    }

    /// Returns the repositories in a file or the sample. A forge gives none, since it is fetched instead.
    pub fn read_listings(&self) -> Result<Vec<IssueListing>> {
        match self {
            Self::Forge(_) => Ok(Vec::new()),
            Self::File { path, repo, visibility } => file::read_issue_file(path, repo.as_ref(), *visibility),
            Self::Sample(now) => sample::read_sample(*now),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Forge(repo) => repo.fmt(f),
            Self::File { path, .. } => path.display().fmt(f),
            Self::Sample(_) => f.write_str("the sample repository"),
        }
    }
}
