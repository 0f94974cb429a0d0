//! Every route, and the middleware around them.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderName, HeaderValue, StatusCode},
    middleware::{from_fn_with_state, map_response},
    response::Response,
    routing::{get, post},
};
use tokio::net::TcpListener;
use tower_http::timeout::TimeoutLayer;

use super::{
    access, assets, cards, connections, download, health, history, issues, receipts, response, reviews, sources,
    state::{Credentials, ServerState},
    status, webhook,
};
use crate::service::Service;

const MAX_REQUEST_BYTES: usize = 1 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

const RESPONSE_HEADERS: [(&str, &str); 4] = [
    ("content-security-policy", concat!(assets::content_security_policy!(), "; frame-ancestors 'none'")),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "private, no-cache"),
];

/// Serves requests on `listener` until the future is dropped.
pub async fn serve_http(listener: TcpListener, service: Arc<Service>, credentials: Credentials) -> Result<()> {
    connections::accept_connections(listener, build_router(ServerState { service, credentials: credentials.into() }))
        .await
}

fn build_router(state: ServerState) -> Router {
    let protected_routes = Router::new()
        .route("/ledger.jsonl", get(download::get_ledger))
        .route("/checkpoint", get(receipts::get_checkpoint))
        .route("/texts/{hash}", get(receipts::get_text))
        .route("/api/receipts", get(receipts::list_receipts))
        .route("/api/history/{seq}", get(history::get_history))
        .route("/api/stats", get(receipts::get_stats))
        .route("/api/status", get(status::get_status))
        .route("/api/queue", get(cards::get_queue))
        .route("/api/issue/{seq}", get(issues::get_issue))
        .route("/api/original/{seq}/{number}", get(issues::get_original))
        .route("/api/replies/{seq}", get(issues::list_replies))
        .route("/api/reviews", post(reviews::submit_reviews))
        .route("/api/draft/{seq}", post(reviews::create_draft))
        .route("/api/scan", post(sources::start_scan))
        .route("/api/unwatch", post(sources::unwatch_source))
        .fallback(response::handle_not_found)
        .layer(from_fn_with_state(state.clone(), access::authorize_request));
    protected_routes
        .route("/healthz", get(health::get_health))
        .route("/api/webhook", post(webhook::receive_webhook))
        .merge(assets::build_routes())
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, REQUEST_TIMEOUT))
        .layer(map_response(add_response_headers))
        .with_state(state)
}

async fn add_response_headers(mut response: Response) -> Response {
    response
        .headers_mut()
        .extend(RESPONSE_HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
    response
}
