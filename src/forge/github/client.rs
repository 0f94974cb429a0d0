//! The connection to GitHub, its URLs and its pagination.

use std::path::Path;

use reqwest::Url;
use serde::de::DeserializeOwned;

use crate::{
    domain::{Label, Repository},
    forge::{ForgeEndpoint, ForgeProfile, Result, RetryPolicy, api_types::ApiNamedItem, connection::Connection},
    system::{clock::Clock, http::HttpResponse, shutdown::ShutdownToken},
};

const PROFILE: ForgeProfile =
    ForgeProfile { display_name: "GitHub", token_variable: "GITHUB_TOKEN", has_token: false, has_close_reasons: true };
const HEADERS: [(&str, &str); 2] = [("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")];

/// A client for github.com or GitHub Enterprise.
pub struct GitHub {
    pub(super) connection: Connection,
}

impl GitHub {
    /// Creates a client without sending a request.
    pub fn new(endpoint: ForgeEndpoint, cache_root: &Path, shutdown: &ShutdownToken, clock: &Clock) -> Self {
        Self {
            connection: Connection::new(PROFILE, "GITHUB_API_URL", endpoint, cache_root, shutdown, clock)
                .with_headers(&HEADERS),
        }
    }

    /// Lists the web hosts that correspond to `api_url`. A fake on loopback also serves github.com.
    pub fn list_web_hosts(api_url: &Url) -> Vec<String> {
        let host = api_url.authority().trim_start_matches("api.");
        let is_local_fake = ["127.0.0.1", "localhost", "[::1]"].contains(&api_url.host_str().unwrap_or_default())
            && api_url.path() == "/";
        let sites = [host].into_iter().chain(is_local_fake.then_some("github.com"));
        sites.flat_map(|site| [site.into(), format!("www.{site}"), format!("api.{site}")]).collect()
    }

    /// Builds the API URL of `path` under `repo`.
    pub(super) fn build_url(&self, repo: &Repository, path: &str) -> String {
        self.connection.build_url(&format!("repos/{}/{path}", repo.path))
    }

    /// Returns the items of `page` and of all following pages.
    pub(super) fn fetch_remaining_pages<T: DeserializeOwned>(&self, mut page: HttpResponse) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let page_items: Vec<T> = self.connection.parse_json(&page)?;
            if page_items.is_empty() {
                return Ok(items);
            }
            items.extend(page_items);
            let Some(next) = parse_next_page_url(&page) else { return Ok(items) };
            page = self.connection.get(&next, None, RetryPolicy::Retry)?;
        }
    }

    /// Returns every item of `listing`.
    pub(super) fn fetch_all_pages<T: DeserializeOwned>(&self, repo: &Repository, listing: &str) -> Result<Vec<T>> {
        self.fetch_remaining_pages(self.connection.get(
            &self.build_url(repo, &format!("{listing}?per_page=100")),
            None,
            RetryPolicy::Retry,
        )?)
    }
}

/// Converts the items that are not archived.
pub(super) fn collect_active_labels(page_items: Vec<ApiNamedItem>) -> Vec<Label> {
    page_items.into_iter().filter(|label| !label.is_archived()).map(ApiNamedItem::into_label).collect()
}

/// Parses the `next` URL from the `Link` header.
pub(super) fn parse_next_page_url(response: &HttpResponse) -> Option<String> {
    let mut links = response.get_header("link")?.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, relation)| relation.contains("rel=\"next\"")).map(|(url, _)| url.into())
}
