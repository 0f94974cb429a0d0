//! Reads a file source, and resolves the host of each repository in it.

use anyhow::Result;

use crate::{
    app::App,
    domain::{RepoName, RepoRef, Repository, strip_host_prefix},
    ledger::{Decision, Index, ReceiptKind},
    source::{IssueListing, Source},
};

/// Returns one listing for each repository in `source`, named as the ledger records it. A forge source has none.
pub fn read_listings(app: &App, source: &Source) -> Result<Vec<IssueListing>> {
    let mut listings: Vec<IssueListing> = Vec::new();
    for mut listing in source.read_listings()? {
        listing.repository.host = resolve_host(app, &listing.repository)?;
        match listings.iter_mut().find(|other| other.repository.name() == listing.repository.name()) {
            Some(other) => other.issues.append(&mut listing.issues),
            None => listings.push(listing),
        }
    }
    Ok(listings)
}

/// Returns `None` for GitHub, as a forge source would have it.
fn resolve_host(app: &App, repository: &Repository) -> Result<Option<String>> {
    let Some(host) = &repository.host else { return Ok(None) };
    if strip_host_prefix(host) == "github.com"
        || is_recorded_without_host(&*app.ledger.read_index()?, host, &repository.path)?
    {
        return Ok(None);
    }
    Ok(app.forges.resolve_reference(&repository.name().to_string()).map_or(Some(host.clone()), |name| name.host))
}

/// Releases before 0.3.0 recorded no host for an issue from a file. The name is part of each prompt, so such a
/// repository keeps it.
fn is_recorded_without_host(index: &Index, host: &str, path: &str) -> Result<bool> {
    let Some(repo) = index.repositories().find_by_name(&RepoName::from_github_path(path)) else { return Ok(false) };
    let mut decisions =
        index.iter_repo_histories(repo.key).flat_map(|history| history.iter_seqs_of_kind(ReceiptKind::Decision));
    let Some(seq) = decisions.find(|seq| !index.get_facets(*seq).imported) else { return Ok(false) };
    Ok(match index.read_record::<Decision>(seq)?.url {
        Some(url) => url.parse::<RepoRef>().is_ok_and(|recorded| recorded.host.as_deref() == Some(host)),
        None => repo.origin.is_file(),
    })
}
