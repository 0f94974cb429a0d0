//! The files of `web/`, built into the binary.

use std::borrow::Cow;

use axum::{Router, http::HeaderMap, routing::get};
use rust_embed::Embed;

use super::response::build_response;
use crate::queue::ClientRole;

/// The content security policy. `index.html` repeats it, for static hosts.
macro_rules! content_security_policy {
    () => {
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' https:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    };
}
pub(super) use content_security_policy;

#[derive(Embed)]
#[folder = "web"]
#[exclude = "*.d.ts"]
#[exclude = "jsconfig.json"]
struct Assets;

/// Iterates over the name and the content of each embedded file.
pub fn list_files() -> impl Iterator<Item = (String, Cow<'static, [u8]>)> {
    Assets::iter().filter_map(|name| Some((name.to_string(), Assets::get(&name)?.data)))
}

/// Returns a route for each embedded file, with `index.html` at `/`.
pub fn build_routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new();
    for (name, bytes) in list_files() {
        let path = if name == "index.html" { "/".into() } else { format!("/{name}") };
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            Some("js") => "text/javascript; charset=utf-8",
            _ => "application/octet-stream",
        };
        router = router.route(
            &path,
            get(async move |headers: HeaderMap| {
                build_response(&headers, media_type, bytes.to_vec(), ClientRole::Anonymous)
            }),
        );
    }
    router
}
