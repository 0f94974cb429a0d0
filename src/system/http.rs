//! The HTTP client that forges and providers share.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::{
    StatusCode, Url,
    blocking::{Client, RequestBuilder},
    header::HeaderMap,
    redirect::Policy,
};

use super::error::format_without_os_code;

/// A response whose body has been read completely.
pub struct HttpResponse {
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

impl HttpResponse {
    /// Returns the header `name`; `None` if it is absent or not ASCII.
    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// Selects `ring` for TLS. Call it before building any HTTP client, since `reqwest` is compiled without a provider.
#[expect(deprecated, reason = "`ring` has no post-quantum key exchange, but the alternative takes minutes to compile")]
pub fn install_crypto_provider() {
    // The only error is that a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Builds a client that follows no redirect, so that credentials go only to the requested URL.
pub fn build_client(base: &Url) -> Result<Client> {
    install_crypto_provider();
    let builder = Client::builder().user_agent(concat!("triage-ledger/", env!("CARGO_PKG_VERSION")));
    // Plain HTTP needs no certificates, and the machine may have none.
    let builder = if base.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
    builder.redirect(Policy::none()).build().context("cannot set up HTTPS (are the ca-certificates installed?)")
}

/// Sends `request`, and reads the response. Fails after `timeout`, or if the body exceeds `max_bytes`.
pub fn send_request(request: RequestBuilder, timeout: Duration, max_bytes: u64) -> Result<HttpResponse> {
    let response = request.timeout(timeout).send()?;
    let url = response.url().clone();
    let status = response.status();
    let headers = response.headers().clone();
    let mut body = Vec::new();
    response.take(max_bytes + 1).read_to_end(&mut body)?;
    ensure!(body.len() as u64 <= max_bytes, "the response exceeds the limit of {} MiB", max_bytes >> 20);
    let body = String::from_utf8_lossy_owned(body);
    Ok(HttpResponse { url, status, headers, body })
}

/// Returns the root cause of a failed request in lower case, without an OS error code.
pub fn format_root_cause(error: &anyhow::Error) -> String {
    format_without_os_code(error.root_cause()).to_lowercase()
}

/// Appends `path`, which may have a query, to `base`, whether or not that ends in a slash.
pub fn append_path(base: &Url, path: &str) -> Url {
    let (path, query) = path.split_once('?').map_or((path, base.query()), |(path, query)| (path, Some(query)));
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url.set_query(query);
    url
}
