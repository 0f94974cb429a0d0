//! The connection to Forgejo, its URLs and its pagination.

use std::path::Path;

use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    domain::{Label, Repository},
    forge::{ForgeEndpoint, ForgeErrorKind, ForgeProfile, Result, RetryPolicy, connection::Connection},
    system::{clock::Clock, http, shutdown::ShutdownToken},
};

const PROFILE: ForgeProfile = ForgeProfile {
    display_name: "Forgejo",
    token_variable: "FORGEJO_TOKEN",
    has_token: false,
    has_close_reasons: false,
};
/// The default maximum page size. A server may be configured with a lower one.
pub(super) const PAGE_SIZE: usize = 50;

/// A client for one Forgejo or Gitea server.
pub struct Forgejo {
    pub(super) host: String,
    pub(super) connection: Connection,
    /// Sends no token, to detect whether a repository is public.
    pub(super) anonymous: Connection,
}

/// A label as the API returns it.
#[derive(Deserialize)]
pub(super) struct ApiLabel {
    pub id: u64,
    pub name: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    exclusive: bool,
    #[serde(default)]
    pub is_archived: bool,
}

/// What marks the last page of a listing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ListingEnd {
    /// The header `x-total-count`, or an empty page.
    TotalCount,
    /// Only an empty page, since the listing's count is wrong.
    EmptyPage,
}

impl Forgejo {
    /// Creates a client without sending a request.
    pub fn new(endpoint: ForgeEndpoint, cache_root: &Path, shutdown: &ShutdownToken, clock: &Clock) -> Self {
        let connect = |token| {
            let api = ForgeEndpoint { url: http::append_path(&endpoint.url, "api/v1"), token };
            Connection::new(PROFILE, "FORGEJO_URL", api, cache_root, shutdown, clock)
        };
        Self {
            host: endpoint.url.authority().into(),
            connection: connect(endpoint.token.clone()),
            anonymous: connect(None),
        }
    }

    /// Builds the API URL of `path` under `repo`.
    pub(super) fn build_url(&self, repo: &Repository, path: &str) -> String {
        self.connection.build_url(&format!("repos/{}/{path}", repo.path))
    }

    /// Returns one page of a listing, and the total count if the server reports it. Pages are requested by number,
    /// since a `Link` header may name a different host.
    pub(super) fn fetch_page<T: DeserializeOwned>(&self, url: &str, page: usize) -> Result<(Vec<T>, Option<usize>)> {
        let separator = if url.contains('?') { '&' } else { '?' };
        let response =
            self.connection.get(&format!("{url}{separator}limit={PAGE_SIZE}&page={page}"), None, RetryPolicy::Retry)?;
        let items = self.connection.parse_json::<Option<Vec<T>>>(&response)?.unwrap_or_default();
        let total = response.get_header("x-total-count").and_then(|count| count.parse().ok());
        Ok((items, total))
    }

    /// Returns every item of the listing at `url`.
    pub(super) fn fetch_all_pages<T: DeserializeOwned>(&self, url: &str, end: ListingEnd) -> Result<Vec<T>> {
        let mut all_items = Vec::new();
        for page in 1.. {
            let (items, total) = self.fetch_page(url, page)?;
            let is_last = items.is_empty()
                || (end == ListingEnd::TotalCount && total.is_some_and(|total| all_items.len() + items.len() >= total));
            all_items.extend(items);
            if is_last {
                break;
            }
        }
        Ok(all_items)
    }

    /// Returns the repository's labels, followed by its organisation's.
    pub(super) fn fetch_api_labels(&self, repo: &Repository) -> Result<Vec<ApiLabel>> {
        let mut labels = self.fetch_all_pages(&self.build_url(repo, "labels"), ListingEnd::TotalCount)?;
        let owner = repo.path.split('/').next().unwrap_or_default();
        match self.fetch_all_pages(&self.connection.build_url(&format!("orgs/{owner}/labels")), ListingEnd::TotalCount)
        {
            // The owner is a user, or the token may not read organisations.
            Err(error) if matches!(error.kind, ForgeErrorKind::NotFound | ForgeErrorKind::Forbidden) => {}
            organization_labels => labels.extend(organization_labels?),
        }
        Ok(labels)
    }

    /// The labels that are not archived.
    pub(super) fn fetch_active_labels(&self, repo: &Repository) -> Result<Vec<Label>> {
        let build_label = |ApiLabel { name, description, exclusive, .. }| {
            let group = if exclusive { name.rsplit_once('/').map(|(group, _)| group.to_string()) } else { None };
            Label { name, description, exclusive_group: group }
        };
        Ok(self.fetch_api_labels(repo)?.into_iter().filter(|label| !label.is_archived).map(build_label).collect())
    }
}
