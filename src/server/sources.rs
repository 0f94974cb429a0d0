//! The routes that start a scan, and that add or remove a repository.

use axum::{Json, body::Bytes, http::StatusCode, response::IntoResponse};
use serde::{Deserialize, Serialize};

use super::{
    parameters::parse_json_body,
    request_context::RequestContext,
    response::{ApiError, ApiResult, run_blocking},
};
use crate::{
    domain::{RepoName, text::suggest_name},
    forge::{self, RetryPolicy},
    ledger::{Note, NoteDetail, ReceiptSubject},
    scan::identity::{self, AdmissionPolicy},
    service::Service,
    source::Source,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ScanRequest {
    /// A repository, never a file path: a request must not make the server read its local files.
    repo: Option<String>,
    /// Allow a private repository, which makes a public ledger private.
    private: bool,
}

/// The body of the response to `POST /api/scan`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ScanResponse {
    scanning: bool,
    /// The canonical name of the repository in the request.
    repo: Option<RepoName>,
}

/// `POST /api/scan`: adds `repo` as a source if it is given, starts a scan, and responds with 202.
pub async fn start_scan(request: RequestContext, body: Bytes) -> ApiResult {
    let scan_request = if body.is_empty() { ScanRequest::default() } else { parse_json_body(&body)? };
    run_blocking(move || {
        let service = &request.service;
        let maintainer = request.find_maintainer().unwrap_or_default();
        let repo = scan_request
            .repo
            .as_ref()
            .map(|input| watch_repository(service, input, &scan_request, maintainer))
            .transpose()?;
        service.request_manual_scan();
        Ok((StatusCode::ACCEPTED, Json(ScanResponse { scanning: true, repo })).into_response())
    })
    .await
}

/// Adds a repository as a source. It is fetched first, so that a mistyped name is never recorded.
fn watch_repository(
    service: &Service,
    input: &str,
    request: &ScanRequest,
    maintainer: &str,
) -> Result<RepoName, ApiError> {
    let app = &service.app;
    if service.is_demo() {
        return Err(ApiError(
            StatusCode::FORBIDDEN,
            "the demo has no network access, so it cannot add a repository".into(),
        ));
    }
    let repo = app.forges.resolve_reference(input).map_err(ApiError::with_status(StatusCode::UNPROCESSABLE_ENTITY))?;
    if service.list_sources(&*app.ledger.read_index()?).contains(&Source::Forge(repo.clone())) {
        return Ok(repo);
    }
    let repository =
        app.forges.find_forge(&repo)?.fetch_repository(&repo.path, RetryPolicy::NoRetry).map_err(|error| {
            let is_not_found = error.kind == forge::ForgeErrorKind::NotFound;
            ApiError(
                if is_not_found { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::BAD_GATEWAY },
                error.to_string(),
            )
        })?;
    app.ledger.prepare_for_writes()?;
    if AdmissionPolicy::new(app, request.private || service.config.allow_private_source)?
        .check_repository(app, &repository)
        .is_err()
    {
        let message = format!(
            "{repo} is private, so adding it makes this public ledger private: send \"private\":true to confirm"
        );
        return Err(ApiError(StatusCode::CONFLICT, message));
    }
    identity::record_identity(app, &repo, &repository)?;
    let subject = ReceiptSubject::from(&repository);
    app.ledger.append_note(
        subject,
        Note::new(
            NoteDetail::Watched,
            format!("{maintainer} added this repository, which is scanned until it is removed"),
        ),
    )?;
    Ok(repository.name())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UnwatchRequest {
    /// As `/api/status` lists it.
    source: String,
}

/// The body of the response to `POST /api/unwatch`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct UnwatchResponse {
    removed: String,
}

/// `POST /api/unwatch`: stops scanning a source and removes its cards, but keeps its receipts. A source that `serve` was started with is
/// scanned again after a restart.
pub async fn unwatch_source(request: RequestContext, body: Bytes) -> ApiResult {
    let UnwatchRequest { source } = parse_json_body(&body)?;
    run_blocking(move || {
        let service = &request.service;
        let index = service.app.ledger.read_index()?;
        let sources = service.list_sources(&index);
        let Some(removed) = sources.iter().find(|known| known.to_string() == source) else {
            let suggestion = suggest_name(&source, sources.iter().map(ToString::to_string));
            return Err(ApiError(StatusCode::NOT_FOUND, format!("source {source} is not configured{suggestion}")));
        };
        let recorded = if let Source::Forge(repo) = removed { index.repositories().find_by_name(repo) } else { None };
        let subject = recorded.map(|repo| repo.to_subject());
        drop(index);
        service.lock_scanner_state().remove_source(removed);
        if let Some(subject) = subject {
            let message = format!("{} removed this repository", request.find_maintainer().unwrap_or_default());
            service.app.ledger.append_note(subject, Note::new(NoteDetail::Unwatched, message))?;
        }
        service.request_full_scan();
        Ok(Json(UnwatchResponse { removed: source }).into_response())
    })
    .await
}
