//! The extractor that gives a route handler the service, the client's identity and the request's parameters.

use std::{str::FromStr, sync::Arc};

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::{HeaderMap, StatusCode, Uri, request::Parts},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::Semaphore;

use super::{
    access::{authenticate_request, build_unauthorized_error, can_read_texts},
    parameters,
    response::{self, ApiError, ApiResult, JSON_MEDIA_TYPE, run_blocking},
    state::{Credentials, ServerState},
};
use crate::{
    ledger::ReceiptFilter,
    queue::{ClientRole, IssueCatalog, ReceiptFilterArgs},
    report::describe_unknown_repo,
    service::Service,
};

/// Limits the number of responses that are built concurrently, since each uses memory.
static WORKER_PERMITS: Semaphore = Semaphore::const_new(2);

/// The parts of a request and of the server's state that a route handler needs.
pub struct RequestContext {
    pub service: Arc<Service>,
    pub credentials: Arc<Credentials>,
    pub headers: HeaderMap,
    uri: Uri,
    path_parameters: RawPathParams,
}

/// A response body with an additional `warning` field.
#[derive(Serialize)]
struct BodyWithWarning<T> {
    #[serde(flatten)]
    body: T,
    warning: String,
}

impl FromRequestParts<ServerState> for RequestContext {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &ServerState) -> Result<Self, ApiError> {
        let path_parameters = RawPathParams::from_request_parts(parts, state)
            .await
            .map_err(|rejection| ApiError(rejection.status(), rejection.body_text()))?;
        let ServerState { service, credentials } = state.clone();
        Ok(Self { service, credentials, headers: parts.headers.clone(), uri: parts.uri.clone(), path_parameters })
    }
}

impl RequestContext {
    /// Returns the name of the maintainer whose access token the request has, or `None` for an anonymous client.
    pub fn find_maintainer(&self) -> Option<&str> {
        authenticate_request(&self.credentials, &self.headers)
    }

    /// Returns `Authenticated` if the request has an access token or the read token.
    pub fn get_role(&self) -> ClientRole {
        if can_read_texts(&self.credentials, &self.headers) { ClientRole::Authenticated } else { ClientRole::Anonymous }
    }

    /// Fails with 401 unless the request has an access token or the read token. The error names `operation`.
    pub fn ensure_authenticated(&self, operation: &str) -> Result<(), ApiError> {
        match self.get_role() {
            ClientRole::Authenticated => Ok(()),
            ClientRole::Anonymous => Err(build_unauthorized_error(operation)),
        }
    }

    /// Parses the route's `{name}` segment. Fails with 400 if it is invalid.
    pub fn parse_path_parameter<T: FromStr>(&self, name: &str) -> Result<T, ApiError> {
        let (_, value) = self.path_parameters.iter().find(|(key, _)| *key == name).unwrap_or_default();
        parameters::parse_path_segment(name, value)
    }

    /// Deserializes the query string. Fails with 400 if a parameter is invalid.
    pub fn parse_query<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        parameters::parse_query(self.uri.query().unwrap_or_default())
    }

    /// Parses the receipt filters in the query string. Fails with 400 if one is invalid.
    pub fn parse_filter(&self) -> Result<ReceiptFilter, ApiError> {
        let filters: ReceiptFilterArgs = self.parse_query()?;
        filters.parse_filters(self.service.app.now()).map_err(|error| self.build_filter_error(error))
    }

    /// Converts an `error` from resolving the filters to a 400 error, which names the invalid time parameter if any.
    pub fn build_filter_error(&self, error: anyhow::Error) -> ApiError {
        let message = parameters::describe_invalid_time(self.uri.query().unwrap_or_default(), self.service.app.now());
        ApiError(StatusCode::BAD_REQUEST, message.unwrap_or_else(|| format!("{error:#}")))
    }

    /// Responds with `body`, as [`response::build_response`] does.
    pub fn send_body(&self, media_type: &'static str, body: impl Into<Vec<u8>>) -> ApiResult {
        response::build_response(&self.headers, media_type, body.into(), self.get_role())
    }

    /// Responds with `body` as JSON.
    pub fn send_json(&self, body: &impl Serialize) -> ApiResult {
        self.send_body(JSON_MEDIA_TYPE, serde_json::to_vec(body).map_err(anyhow::Error::new)?)
    }

    /// Responds with `body` as JSON, and adds a `warning` field if `filter` names an unknown repository.
    pub fn send_filtered_json(
        &self,
        catalog: &IssueCatalog,
        filter: &ReceiptFilter,
        body: &impl Serialize,
    ) -> ApiResult {
        match filter.repo.as_ref().and_then(|repo| describe_unknown_repo(catalog.index, repo)) {
            Some(warning) => self.send_json(&BodyWithWarning { body, warning }),
            None => self.send_json(body),
        }
    }

    /// Like [`Self::run_with_catalog`], but serializes the result of `load` after the index lock is released.
    pub async fn load_and_send_json<T: Serialize>(
        self,
        load: impl FnOnce(&Self, &IssueCatalog) -> Result<T, ApiError> + Send + 'static,
    ) -> ApiResult {
        let permit = WORKER_PERMITS.acquire().await.map_err(anyhow::Error::new)?;
        run_blocking(move || {
            let _permit = permit;
            let app = &self.service.app;
            let body = load(&self, &app.build_catalog(&*app.ledger.read_index()?))?;
            self.send_json(&body)
        })
        .await
    }

    /// Waits for a worker permit, and then runs `operation` on a snapshot of the ledger and the cache.
    pub async fn run_with_catalog(
        self,
        operation: impl FnOnce(&Self, &IssueCatalog) -> ApiResult + Send + 'static,
    ) -> ApiResult {
        let permit = WORKER_PERMITS.acquire().await.map_err(anyhow::Error::new)?;
        run_blocking(move || {
            let _permit = permit;
            let app = &self.service.app;
            let index = app.ledger.read_index()?;
            operation(&self, &app.build_catalog(&index))
        })
        .await
    }
}
