//! The configured forges. No request goes to any other host.

use std::path::Path;

use anyhow::{Result, bail};
use reqwest::Url;

use super::{Forge, ForgeEndpoint, forgejo::Forgejo, github::GitHub};
use crate::{
    domain::{RepoName, RepoRef},
    system::{clock::Clock, shutdown::ShutdownToken},
};

const CODEBERG_URL: &str = "https://codeberg.org";

struct RegisteredForge {
    /// The host that receipts record; `None` for GitHub.
    host: Option<String>,
    /// The hosts that a repository reference may name.
    web_hosts: Vec<String>,
    /// The URL path under which the server is installed, or an empty string.
    base_path: String,
    forge: Box<dyn Forge>,
}

impl RegisteredForge {
    /// Converts `host/git/owner/name` to `host/owner/name`, for a server at `host/git`.
    fn strip_base_path(&self, reference: &str) -> Option<String> {
        let host = self.web_hosts.first()?;
        let server = format!("{host}{}/", self.base_path);
        reference.contains(&server).then(|| reference.replacen(&server, &format!("{host}/"), 1))
    }
}

/// Maps repository names to forge clients.
pub struct ForgeRegistry(Vec<RegisteredForge>);

impl ForgeRegistry {
    /// Registers the forges. `forgejo_token` is sent to `forgejo`, or to Codeberg if `forgejo` is `None`.
    pub fn new(
        github: ForgeEndpoint,
        forgejo: Option<Url>,
        forgejo_token: Option<String>,
        cache_directory: &Path,
        shutdown: &ShutdownToken,
        clock: &Clock,
    ) -> Self {
        let codeberg: Url = CODEBERG_URL.parse().expect("CODEBERG_URL is a valid URL");
        let configured = ForgeEndpoint { url: forgejo.unwrap_or(codeberg.clone()), token: forgejo_token };
        let anonymous_codeberg =
            (configured.url.host() != codeberg.host()).then_some(ForgeEndpoint { url: codeberg, token: None });
        let mut forges = Vec::new();
        for server in [configured].into_iter().chain(anonymous_codeberg) {
            let host = server.url.authority().to_string();
            forges.push(RegisteredForge {
                host: Some(host.clone()),
                web_hosts: vec![host],
                base_path: server.url.path().trim_end_matches('/').into(),
                forge: Box::new(Forgejo::new(server, cache_directory, shutdown, clock)),
            });
        }
        forges.push(RegisteredForge {
            host: None,
            web_hosts: GitHub::list_web_hosts(&github.url),
            base_path: String::new(),
            forge: Box::new(GitHub::new(github, cache_directory, shutdown, clock)),
        });
        Self(forges)
    }

    /// Returns the client for `repo`. Fails if its host is not configured.
    pub fn find_forge(&self, repo: &RepoName) -> Result<&dyn Forge> {
        match self.0.iter().find(|registered| registered.host == repo.host) {
            Some(registered) => Ok(registered.forge.as_ref()),
            None => bail!("{repo} is on a server that is not configured: set FORGEJO_URL to its URL"),
        }
    }

    /// Parses a user's repository reference. A bare `owner/name` is on GitHub. Fails for a host that is not
    /// configured.
    pub fn resolve_reference(&self, reference: &str) -> Result<RepoName> {
        let stripped = self.0.iter().find_map(|registered| registered.strip_base_path(reference));
        let RepoRef { host, path } = stripped.as_deref().unwrap_or(reference).parse().map_err(anyhow::Error::msg)?;
        let Some(host) = &host else { return Ok(RepoName::from_github_path(path)) };
        match self.0.iter().find(|registered| registered.web_hosts.contains(host)) {
            Some(registered) => Ok(RepoName { host: registered.host.clone(), path }),
            None => bail!(
                "host {host} is not configured: set FORGEJO_URL for Forgejo or Gitea, or GITHUB_API_URL for GitHub Enterprise"
            ),
        }
    }
}
