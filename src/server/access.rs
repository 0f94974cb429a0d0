//! Authentication and authorization of requests.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
    middleware::Next,
};
use headers::{Authorization, HeaderMapExt, authorization::Bearer};

use super::{
    response::{ApiError, ApiResult, run_blocking},
    state::{Credentials, ServerState},
};

/// Returns the name of the maintainer whose access token is in `headers`, or `None` if it is missing or invalid.
pub fn authenticate_request<'a>(credentials: &'a Credentials, headers: &HeaderMap) -> Option<&'a str> {
    credentials.tokens.find_reviewer(headers.typed_get::<Authorization<Bearer>>()?.token())
}

/// Whether `headers` has a maintainer's access token, or the read token.
pub fn can_read_texts(credentials: &Credentials, headers: &HeaderMap) -> bool {
    headers.typed_get::<Authorization<Bearer>>().is_some_and(|header| credentials.tokens.allows_reading(header.token()))
}

/// Returns a 401 error that names the `operation` and the required header.
pub fn build_unauthorized_error(operation: &str) -> ApiError {
    ApiError(
        StatusCode::UNAUTHORIZED,
        format!("{operation} needs an access token: send the header `Authorization: Bearer $LEDGER_TOKEN`"),
    )
}

/// Middleware that requires an access token for every write, and for reads of a private ledger.
pub async fn authorize_request(
    State(ServerState { service, credentials }): State<ServerState>,
    request: Request,
    next: Next,
) -> ApiResult {
    service.wait_until_restored().await;
    if authenticate_request(&credentials, request.headers()).is_some() {
        return Ok(next.run(request).await);
    }
    if !request.method().is_safe() {
        return Err(build_unauthorized_error("a write"));
    }
    if can_read_texts(&credentials, request.headers()) {
        return Ok(next.run(request).await);
    }
    let ensure_public = || {
        let service = service.clone();
        run_blocking(move || {
            if service.app.ledger.is_public() {
                Ok(())
            } else {
                Err(build_unauthorized_error("reading a private ledger"))
            }
        })
    };
    ensure_public().await?;
    let response = next.run(request).await;
    // The ledger may have become private while the response was being built.
    ensure_public().await?;
    Ok(response)
}
