//! Builds responses: one JSON format for errors, and ETags and compression for content.

use std::io::Write;

use axum::{
    Json,
    body::Bytes,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use flate2::{Compression, write::GzEncoder};
use headers::{ETag, HeaderMapExt, IfNoneMatch};
use serde::Serialize;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::notices;
use crate::{domain::Hash, ledger::Corruption, queue::ClientRole};

/// The `Content-Type` of API responses.
pub const JSON_MEDIA_TYPE: &str = "application/json";
/// The `Content-Type` of the ledger, the checkpoint and stored texts.
pub const TEXT_MEDIA_TYPE: &str = "text/plain; charset=utf-8";

const MIN_COMPRESSION_BYTES: usize = 1 << 10;
/// A response body up to this size is not charged to [`BUFFER_BUDGET`].
const MAX_UNMETERED_BYTES: usize = 48 << 10;
/// Limits the total bytes of larger response bodies that anonymous clients have not read yet.
static BUFFER_BUDGET: Semaphore = Semaphore::const_new(16 << 20);

/// The return type of a route handler.
pub type ApiResult = Result<Response, ApiError>;

/// An HTTP status and a message, which is sent as an [`ErrorResponse`].
pub struct ApiError(pub StatusCode, pub String);

/// The body of an error response.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ErrorResponse {
    error: String,
}

impl ApiError {
    /// Returns a function for `map_err` that converts an error and its causes to a response with `status`.
    pub fn with_status(status: StatusCode) -> impl Fn(anyhow::Error) -> Self {
        move |error| Self(status, format!("{error:#}"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.0, challenge, Json(ErrorResponse { error: self.1 })).into_response()
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        let message =
            error.downcast_ref::<Corruption>().map_or_else(|| format!("{error:#}"), notices::describe_corruption);
        Self(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

/// Responds with 404.
pub async fn handle_not_found() -> ApiError {
    ApiError(StatusCode::NOT_FOUND, "no route matches this URL".into())
}

/// Returns an ETag that is derived from the hash of `content`.
pub fn compute_etag(content: impl AsRef<[u8]>) -> ETag {
    format!("\"{}\"", Hash::digest(content).to_short_hex()).parse().expect("digits in quotes are an ETag")
}

/// Returns a 304 response if `If-None-Match` matches `tag`.
pub fn check_not_modified(headers: &HeaderMap, tag: &ETag) -> Option<Response> {
    let is_cached = headers.typed_get::<IfNoneMatch>().is_some_and(|condition| !condition.precondition_passes(tag));
    is_cached.then(|| add_etag(StatusCode::NOT_MODIFIED, tag.clone()))
}

/// Returns `response` with the header `ETag: tag`.
pub fn add_etag(response: impl IntoResponse, tag: ETag) -> Response {
    let mut response = response.into_response();
    response.headers_mut().typed_insert(tag);
    response
}

/// A body that releases its part of [`BUFFER_BUDGET`] once it has been sent.
struct MeteredBody {
    body: Vec<u8>,
    _permit: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for MeteredBody {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

/// Responds with `body` and its ETag, or with 503 if [`BUFFER_BUDGET`] is exhausted. The body is compressed eagerly,
/// so that a slow client holds no compressor.
pub fn build_response(headers: &HeaderMap, media_type: &'static str, mut body: Vec<u8>, role: ClientRole) -> ApiResult {
    let accepted = headers.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let is_gzip = body.len() >= MIN_COMPRESSION_BYTES && accepted.split(',').any(|coding| coding.trim() == "gzip");
    let tag = compute_etag(format!("{} {is_gzip}", Hash::digest(&body)));
    if let Some(response) = check_not_modified(headers, &tag) {
        return Ok(response);
    }
    if is_gzip {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&body).map_err(anyhow::Error::new)?;
        body = encoder.finish().map_err(anyhow::Error::new)?;
    }
    body.shrink_to_fit();
    let mut permit = None;
    if body.len() > MAX_UNMETERED_BYTES && role == ClientRole::Anonymous {
        let Ok(acquired) = BUFFER_BUDGET.try_acquire_many(body.len() as u32) else {
            return Err(ApiError(StatusCode::SERVICE_UNAVAILABLE, "the server is busy: try again in a moment".into()));
        };
        permit = Some(acquired);
    }
    let content_headers = [(header::CONTENT_TYPE, media_type), (header::VARY, "accept-encoding")];
    let encoding = is_gzip.then_some([(header::CONTENT_ENCODING, "gzip")]);
    Ok(add_etag((content_headers, encoding, Bytes::from_owner(MeteredBody { body, _permit: permit })), tag))
}

/// Runs `operation` on the blocking thread pool, so that file I/O and locks do not stall other requests.
pub async fn run_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(operation).await.map_err(anyhow::Error::new)?
}
