//! A repository's resolved identity: its name, and where its issues come from.

use std::fmt;

use serde::{Deserialize, Serialize};

/// `owner/name` on a host. Letter case is preserved, and ignored in comparisons.
#[derive(Clone, Debug, Default)]
#[cfg_attr(test, derive(ts_rs::TS), ts(type = "string"))]
pub struct RepoName {
    /// `None` means the configured GitHub.
    pub host: Option<String>,
    pub path: String,
}

impl RepoName {
    /// Creates the name of `owner/name` on the configured GitHub.
    pub fn from_github_path(path: impl Into<String>) -> Self {
        Self { host: None, path: path.into() }
    }
}

impl PartialEq for RepoName {
    fn eq(&self, other: &Self) -> bool {
        self.host == other.host && self.path.eq_ignore_ascii_case(&other.path)
    }
}

impl fmt::Display for RepoName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.host {
            Some(host) => write!(f, "{host}/{}", self.path),
            None => f.write_str(&self.path),
        }
    }
}

impl Serialize for RepoName {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// Where a repository's issues come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RepoOrigin {
    /// A file of issues, or an imported log. Such a repository is known by its name alone.
    #[default]
    File,
    /// A forge, with its id for the repository. The id survives a rename.
    Forge(u64),
}

impl RepoOrigin {
    /// Whether no forge has shown the repository.
    pub fn is_file(self) -> bool {
        self == Self::File
    }

    /// A receipt's `repo_id`.
    pub fn forge_id(self) -> Option<u64> {
        match self {
            Self::File => None,
            Self::Forge(id) => Some(id),
        }
    }
}

/// A repository as its source currently reports it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    pub host: Option<String>,
    pub path: String,
    pub origin: RepoOrigin,
    pub private: bool,
    pub has_issues: bool,
    /// The number of open issues and pull requests, if the forge reports it exactly.
    pub open_count: Option<usize>,
}

impl Repository {
    /// `private` as an enum.
    pub fn visibility(&self) -> Visibility {
        if self.private { Visibility::Private } else { Visibility::Public }
    }

    /// Its host and path.
    pub fn name(&self) -> RepoName {
        RepoName { host: self.host.clone(), path: self.path.clone() }
    }
}

/// Who may read a repository's issues.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    Public,
    Private,
}
