//! A repository as the user typed it, before it is resolved.

use std::{fmt, str::FromStr};

use super::{IssueNumber, serde_text::stored_as_text};

/// Parsed input that names a repository. `ForgeRegistry::resolve_reference` and `Repositories::resolve_reference` turn it into an identity.
#[derive(Clone, Debug, PartialEq)]
pub struct RepoRef {
    /// As typed, in lower case; `None` if only `owner/name` was typed.
    pub host: Option<String>,
    /// `owner/name`.
    pub path: String,
}

impl RepoRef {
    /// A bare `owner/name`.
    pub fn from_path(path: impl Into<String>) -> Self {
        Self { host: None, path: path.into() }
    }
}

impl fmt::Display for RepoRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.host {
            Some(host) => write!(f, "{host}/{}", self.path),
            None => f.write_str(&self.path),
        }
    }
}

stored_as_text!(RepoRef);

impl FromStr for RepoRef {
    type Err = String;

    /// Parses `owner/name`, or the URL of a repository or of any page in it.
    fn from_str(input: &str) -> Result<Self, String> {
        let build_error = || format!("{input:?} is not a repository: expected owner/name or its URL");
        let text = input.trim().split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
        let (host, path) = split_host(text);
        let parts: Vec<&str> = path.split('/').collect();
        let (owner, name) = match parts[..] {
            [owner, name] => (owner, name),
            ["api", _, "repos", owner, name, ..] | ["repos", owner, name, ..] | [owner, name, ..] if host.is_some() => {
                (owner, name)
            }
            _ => return Err(build_error()),
        };
        let name = name.trim_end_matches(".git");
        if !is_valid_name(owner) || !is_valid_name(name) || (host.is_none() && owner.contains('.')) {
            return Err(build_error());
        }
        Ok(Self { host: host.map(str::to_lowercase), path: format!("{owner}/{name}") })
    }
}

fn split_host(text: &str) -> (Option<&str>, &str) {
    let host_and_path = match (text.strip_prefix("git@"), text.split_once("://")) {
        (Some(rest), _) => rest.split_once(':'),
        (_, Some((_, rest))) => Some(rest.split_once('/').unwrap_or((rest, ""))),
        _ => text.split_once('/').filter(|(first, _)| first.trim_matches('.').contains(['.', ':'])),
    };
    match host_and_path {
        // The part before an `@` is a login and an optional password.
        Some((host, path)) => (host.rsplit('@').next(), path),
        None => (None, text),
    }
}

fn is_valid_name(part: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    !part.trim_matches('.').is_empty() && part.len() <= 100 && part.chars().all(is_allowed)
}

/// Parses `12`, `#12`, `owner/repo#12` or an issue's URL; `None` for anything else.
pub fn parse_issue_ref(input: &str) -> Option<(Option<RepoRef>, IssueNumber)> {
    let input = input.trim();
    let url_parts = ["/issues/", "/pull/", "/pulls/"].iter().find_map(|part| input.rsplit_once(part));
    let url_parts = url_parts.map(|(repo, rest)| (repo, rest.split(['/', '?', '#']).next().unwrap_or_default()));
    let (repo, number) = url_parts.or(input.rsplit_once('#')).unwrap_or(("", input));
    let repo = if repo.is_empty() { None } else { Some(repo.parse().ok()?) };
    Some((repo, number.parse().ok()?))
}

/// Returns `host` without a `www.` or `api.` prefix, so that a site and its API compare as equal.
pub fn strip_host_prefix(host: &str) -> &str {
    host.trim_start_matches("www.").trim_start_matches("api.")
}

#[cfg(test)]
mod tests {
    use super::RepoRef;

    #[test]
    fn repository_is_parsed_from_every_common_form() {
        for (input, host) in [
            ("acme/widget", None),
            ("acme/widget/", None),
            ("localhost:3000/acme/widget", Some("localhost:3000")),
            ("https://me:secret@GitHub.com/acme/widget.git", Some("github.com")),
            ("www.github.com/acme/widget/issues?q=is%3Aopen", Some("www.github.com")),
            ("git@codeberg.org:acme/widget.git", Some("codeberg.org")),
            ("https://api.github.com/repos/acme/widget/issues/3", Some("api.github.com")),
            ("http://127.0.0.1:80/api/v3/repos/acme/widget", Some("127.0.0.1:80")),
        ] {
            let repo: RepoRef = input.parse().unwrap();
            assert_eq!((repo.host.as_deref(), repo.path.as_str()), (host, "acme/widget"), "{input}");
        }
        for invalid in
            ["widget", "a/b/c", "../x", "acme/..", "acme/a b", "javascript:alert(1)", "https://github.com/acme"]
        {
            assert!(invalid.parse::<RepoRef>().is_err(), "{invalid}");
        }
    }
}
