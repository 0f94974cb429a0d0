//! `POST /api/webhook`. A signed delivery only triggers a scan; no issue data is taken from its payload.

use std::{collections::BTreeSet, sync::LazyLock};

use axum::{
    Json,
    body::Body,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
};
use futures_util::StreamExt;
use headers::{ContentLength, HeaderMapExt};
use hmac::{Hmac, KeyInit, Mac};
use regex::bytes::Regex;
use serde::Serialize;
use sha2::Sha256;

use super::{
    request_context::RequestContext,
    response::{ApiError, ApiResult, handle_not_found, run_blocking},
};
use crate::{domain::RepoName, service::Service, source::Source};

/// GitHub's own limit on a payload.
const MAX_PAYLOAD_BYTES: u64 = 25 << 20;
/// Exceeds the longest match of [`FULL_NAME_PATTERN`], which may span two chunks.
const OVERLAP_BYTES: usize = 512;
const MAX_NAME_COUNT: usize = 16;

/// Matches a repository's name in JSON, or in GitHub's form encoding of it. A search, unlike parsing, does not need
/// the whole payload in memory.
static FULL_NAME_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u)(?:"|%22)full_name(?:"|%22)(?::|%3A)[ +]?(?:"|%22)([\w.-]+)(?:\\?/|%2F)([\w.-]+)(?:"|%22)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Serialize)]
struct WebhookResponse {
    received: bool,
}

/// Verifies the signature, and schedules a scan of each source in the payload. Responds with 404 if no secret is set.
pub async fn receive_webhook(request: RequestContext, body: Body) -> ApiResult {
    let Some(secret) = &request.credentials.webhook_secret else { return Err(handle_not_found().await) };
    let names = read_signed_payload(&request.headers, body, secret).await?;
    let service = &request.service;
    service.lock_scanner_state().last_delivery = Some(service.app.now());
    // The first scan starts after the ledger is restored, so it covers any earlier delivery.
    if service.is_restored() {
        run_blocking(move || Ok(start_scans(&request.service, &request.headers, &names)?)).await?;
    }
    Ok((StatusCode::ACCEPTED, Json(WebhookResponse { received: true })).into_response())
}

/// Returns the repository names in the payload. Fails with 401 if its signature is invalid.
async fn read_signed_payload(headers: &HeaderMap, body: Body, secret: &str) -> Result<BTreeSet<String>, ApiError> {
    let build_size_error = || ApiError(StatusCode::PAYLOAD_TOO_LARGE, "the payload exceeds the limit of 25 MB".into());
    if headers.typed_get::<ContentLength>().is_some_and(|byte_count| byte_count.0 > MAX_PAYLOAD_BYTES) {
        return Err(build_size_error());
    }
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).map_err(anyhow::Error::new)?;
    let mut names = BTreeSet::new();
    let mut window = Vec::new();
    let mut byte_count = 0;
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| ApiError(StatusCode::BAD_REQUEST, "the payload is truncated".into()))?;
        byte_count += chunk.len() as u64;
        if byte_count > MAX_PAYLOAD_BYTES {
            return Err(build_size_error());
        }
        mac.update(&chunk);
        window.extend(chunk);
        let matches = FULL_NAME_PATTERN
            .captures_iter(&window)
            .map(|name| String::from_utf8_lossy_owned([&name[1], &name[2]].join(&b'/')));
        names.extend(matches.take(MAX_NAME_COUNT.saturating_sub(names.len())));
        window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
    }
    let signature = ["x-hub-signature-256", "x-forgejo-signature", "x-gitea-signature"]
        .iter()
        .find_map(|name| headers.get(*name)?.to_str().ok());
    let signature =
        signature.and_then(|digits| hex::decode(digits.trim_start_matches("sha256=")).ok()).unwrap_or_default();
    let message = "the signature is invalid: check WEBHOOK_SECRET, and choose the content type application/json";
    if mac.verify_slice(&signature).is_err() {
        return Err(ApiError(StatusCode::UNAUTHORIZED, message.into()));
    }
    Ok(names)
}

fn start_scans(service: &Service, headers: &HeaderMap, names: &BTreeSet<String>) -> anyhow::Result<()> {
    let index = service.app.ledger.read_index()?;
    let is_named = |repo: &RepoName| {
        let recorded = index.repositories().find_by_name(repo).into_iter().flat_map(|known| &known.names);
        recorded.chain([repo]).any(|candidate| names.iter().any(|name| candidate.path.eq_ignore_ascii_case(name)))
    };
    let match_source = |source| if let Source::Forge(repo) = source { Some(repo).filter(is_named) } else { None };
    let mut repos: Vec<RepoName> = service.list_sources(&index).into_iter().filter_map(match_source).collect();
    if repos.len() > 1 {
        let is_from_forgejo = headers.contains_key("x-gitea-event") || headers.contains_key("x-forgejo-event");
        repos.retain(|repo| repo.host.is_some() == is_from_forgejo);
    }
    // After a rename, the payload has only a name that is not recorded yet.
    if repos.is_empty() && headers.get("x-github-event").is_some_and(|event| event == "repository") {
        service.request_full_scan();
    }
    for repo in repos {
        service.request_debounced_scan(Source::Forge(repo));
    }
    Ok(())
}
