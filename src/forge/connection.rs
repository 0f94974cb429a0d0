//! HTTP requests to one forge's origin, with the shared rules for redirects, retries and rate limits.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use reqwest::{Method, Url, blocking::Client};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{ForgeError, ForgeErrorKind, ForgeProfile, Result, RetryPolicy, api_types::ApiUser};
use crate::{
    domain::{HOUR, Hash, MINUTE, SECOND, Time, secrets::mask_key, text},
    system::{
        clock::Clock,
        http::{self, HttpResponse},
        json,
        shutdown::ShutdownToken,
    },
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// A page of 100 issues can exceed 25 MB.
const MAX_RESPONSE_BYTES: u64 = 64 << 20;
const RETRY_DELAYS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
/// A longer rate limit fails the scan, and the next scan resumes.
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_secs(61);
const MAX_REDIRECTS: usize = 5;
const MAX_PARSE_ERROR_CHARS: usize = 300;
const MAX_REASON_CHARS: usize = 200;
/// The phrases by which the forges report a secondary rate limit.
const RATE_LIMIT_PHRASES: [&str; 4] =
    ["rate limit", "abuse detection", "submitted too quickly", "temporarily blocked from content"];

/// A forge's URL and token. It does not implement `Debug`, since the token is a secret.
pub struct ForgeEndpoint {
    pub url: Url,
    pub token: Option<String>,
}

/// An HTTP client for one forge and one token.
pub struct Connection {
    pub profile: ForgeProfile,
    base_url: Url,
    /// The variable that sets `base_url`.
    url_variable: &'static str,
    token: Option<String>,
    headers: &'static [(&'static str, &'static str)],
    client: OnceLock<Client>,
    login: OnceLock<Option<String>>,
    /// Stores the current rate limit, and responses with their ETags.
    cache_directory: PathBuf,
    pub shutdown: ShutdownToken,
    pub clock: Clock,
}

#[derive(Serialize, Deserialize)]
struct RateLimit {
    since: Time,
    until: Time,
}

#[derive(Serialize, Deserialize)]
struct CachedResponse<T> {
    etag: String,
    value: T,
}

impl Connection {
    /// Creates a connection without sending a request. Error messages name `url_variable`.
    pub fn new(
        profile: ForgeProfile,
        url_variable: &'static str,
        endpoint: ForgeEndpoint,
        cache_root: &Path,
        shutdown: &ShutdownToken,
        clock: &Clock,
    ) -> Self {
        // Rate limits and ETags are specific to one token on one server.
        let endpoint_hash = Hash::digest(format!("{} {}", endpoint.url, endpoint.token.as_deref().unwrap_or_default()));
        Self {
            profile: ForgeProfile { has_token: endpoint.token.is_some(), ..profile },
            base_url: endpoint.url,
            url_variable,
            token: endpoint.token,
            headers: &[],
            client: OnceLock::new(),
            login: OnceLock::new(),
            cache_directory: cache_root.join("forges").join(&endpoint_hash.to_short_hex()[..8]),
            shutdown: shutdown.clone(),
            clock: clock.clone(),
        }
    }

    /// Sets headers that are sent with every request.
    pub fn with_headers(self, headers: &'static [(&'static str, &'static str)]) -> Self {
        Self { headers, ..self }
    }

    /// Appends `path` to the API's base URL.
    pub fn build_url(&self, path: &str) -> String {
        http::append_path(&self.base_url, path).into()
    }

    /// Sends a GET request. Returns a 2xx response, or a 304 if `etag` matches.
    pub fn get(&self, url: &str, etag: Option<&str>, retry_policy: RetryPolicy) -> Result<HttpResponse> {
        let mut delays = match retry_policy {
            RetryPolicy::Retry => RETRY_DELAYS.iter(),
            RetryPolicy::NoRetry => [].iter(),
        };
        loop {
            let error = match self.send_following_redirects(Method::GET, url, etag, None) {
                Err(error) => error,
                result => return result,
            };
            let delay = match (error.kind, delays.next()) {
                (ForgeErrorKind::Unavailable, Some(&delay)) => delay,
                (ForgeErrorKind::RateLimited { until }, Some(_)) if until <= self.clock.now() + MAX_RATE_LIMIT_WAIT => {
                    tracing::info!("waiting for {}'s rate limit to end at {until}", self.profile.display_name);
                    until.duration_since(self.clock.now()).max(SECOND)
                }
                _ => return Err(error),
            };
            if !self.shutdown.sleep_unless_requested(delay) {
                return Err(error);
            }
        }
    }

    /// Sends a GET request with retries, and parses the body.
    pub fn get_json<T: DeserializeOwned>(&self, url: &str) -> Result<T> {
        self.parse_json(&self.get(url, None, RetryPolicy::Retry)?)
    }

    /// Like [`Self::get_json`], but conditional: an unchanged response does not count against the rate limit.
    pub fn get_json_cached<T: Serialize + DeserializeOwned>(&self, url: &str, retry_policy: RetryPolicy) -> Result<T> {
        let name = Hash::digest(url.to_lowercase()).to_short_hex();
        let cached: Option<CachedResponse<T>> = self.read_cache(&name);
        let response = self.get(url, cached.as_ref().map(|cached| cached.etag.as_str()), retry_policy)?;
        if response.status == 304
            && let Some(cached) = cached
        {
            return Ok(cached.value);
        }
        let value = self.parse_json(&response)?;
        if let Some(etag) = response.get_header("etag") {
            self.write_cache(&name, &CachedResponse { etag: etag.into(), value: &value });
        }
        Ok(value)
    }

    /// Parses the body of `response`. Invalid JSON is reported as [`ForgeErrorKind::Unavailable`].
    pub fn parse_json<T: DeserializeOwned>(&self, response: &HttpResponse) -> Result<T> {
        json::parse_lenient(&response.body).map_err(|error| {
            let message = format!(
                "the response is not from the {} API ({error}): check {}",
                self.profile.display_name, self.url_variable
            );
            ForgeError::new(ForgeErrorKind::Unavailable, text::to_single_line(&message, MAX_PARSE_ERROR_CHARS))
        })
    }

    /// Sends `body` and parses the response. It never retries, since only the caller knows whether that is safe.
    pub fn send_json<T: DeserializeOwned>(&self, method: Method, url: &str, body: Value) -> Result<T> {
        self.parse_json(&self.send_following_redirects(method, url, None, Some(&body))?)
    }

    /// Sends a DELETE request. A 404 means either that the resource was already deleted, or that the token lacks
    /// permission; `is_deleted` is called to distinguish them.
    pub fn delete(&self, url: &str, is_deleted: impl FnOnce() -> Result<bool>) -> Result<()> {
        match self.send_following_redirects(Method::DELETE, url, None, None) {
            Err(error) if error.kind == ForgeErrorKind::NotFound => self.ensure_applied(is_deleted()?),
            Err(error) => Err(error),
            Ok(_) => Ok(()),
        }
    }

    /// Fails unless `is_applied`. A forge may silently ignore a change that the token has no permission for.
    pub fn ensure_applied(&self, is_applied: bool) -> Result<()> {
        let reason = format!("the change was not applied: check that {} has push access", self.profile.token_variable);
        if is_applied { Ok(()) } else { Err(self.build_forbidden_error(reason)) }
    }

    /// Returns the token's login, or `None` if the forge does not report it. The result is cached.
    pub fn fetch_login(&self) -> Result<Option<String>> {
        if let Some(cached) = self.login.get() {
            return Ok(cached.clone());
        }
        let login = match self.get(&self.build_url("user"), None, RetryPolicy::NoRetry) {
            Err(error) if matches!(error.kind, ForgeErrorKind::NotFound | ForgeErrorKind::Forbidden) => None,
            response => Some(self.parse_json::<ApiUser>(&response?)?.login),
        };
        Ok(self.login.get_or_init(|| login).clone())
    }

    fn send_following_redirects(
        &self,
        method: Method,
        url: &str,
        etag: Option<&str>,
        body: Option<&Value>,
    ) -> Result<HttpResponse> {
        let now = self.clock.now();
        // A limit that starts in the future was recorded before the clock was set back.
        if let Some(limit) =
            self.read_cache::<RateLimit>("limit").filter(|limit| (limit.since..limit.until).contains(&now))
        {
            return Err(self.build_rate_limit_error(limit.until));
        }
        let mut url = self.base_url.join(url).map_err(|error| self.build_forbidden_error(error))?;
        for _ in 0..MAX_REDIRECTS {
            if url.origin() != self.base_url.origin() {
                return Err(self.build_forbidden_error(format!(
                    "it redirects to {}, and redirects to other origins are not followed",
                    url.origin().ascii_serialization()
                )));
            }
            let response = self.send_request(&method, &url, etag, body)?;
            let status = response.status.as_u16();
            // A client repeats a 301 as a GET, which would make a failed write look successful.
            let is_redirect =
                status == 307 || status == 308 || (method == Method::GET && (301..=303).contains(&status));
            match response.get_header("location").filter(|location| is_redirect && !location.is_empty()) {
                Some(location) => url = url.join(location).map_err(|error| self.build_forbidden_error(error))?,
                None if response.status.is_success() || status == 304 => return Ok(response),
                None => return Err(self.classify_error_response(&response)),
            }
        }
        Err(self.build_forbidden_error("too many redirects"))
    }

    fn send_request(
        &self,
        method: &Method,
        url: &Url,
        etag: Option<&str>,
        body: Option<&Value>,
    ) -> Result<HttpResponse> {
        let send_once = || {
            let client = match self.client.get() {
                Some(client) => client,
                None => http::build_client(&self.base_url).map(|client| self.client.get_or_init(|| client))?,
            };
            let mut request = client.request(method.clone(), url.clone());
            for (name, value) in self.headers.iter().copied().chain(etag.map(|etag| ("if-none-match", etag))) {
                request = request.header(name, value);
            }
            if let Some(token) = &self.token {
                request = request.bearer_auth(token);
            }
            if let Some(body) = body {
                request = request.json(body);
            }
            http::send_request(request, REQUEST_TIMEOUT, MAX_RESPONSE_BYTES)
        };
        send_once().map_err(|error| {
            let Self { profile: ForgeProfile { display_name, .. }, url_variable, .. } = self;
            let authority = self.base_url.authority();
            let cause = http::format_root_cause(&error);
            ForgeError::new(
                ForgeErrorKind::Unavailable,
                format!("cannot reach {display_name} at {authority} ({cause}): check the network and {url_variable}"),
            )
        })
    }

    /// Builds a [`ForgeErrorKind::Forbidden`] error that names the forge and `reason`.
    pub fn build_forbidden_error(&self, reason: impl std::fmt::Display) -> ForgeError {
        ForgeError::new(
            ForgeErrorKind::Forbidden,
            format!("{} rejected the request: {reason}", self.profile.display_name),
        )
    }

    fn build_rate_limit_error(&self, until: Time) -> ForgeError {
        let ForgeProfile { display_name, token_variable, has_token, .. } = self.profile;
        let advice = if has_token { String::new() } else { format!(", and {token_variable} would raise the limit") };
        let message =
            format!("{display_name}'s rate limit is reached until {until}; the next scan resumes from here{advice}");
        ForgeError::new(ForgeErrorKind::RateLimited { until }, message)
    }

    fn classify_error_response(&self, response: &HttpResponse) -> ForgeError {
        let ForgeProfile { display_name, token_variable, has_token, .. } = self.profile;
        let reason = text::to_single_line(
            &mask_key(&parse_error_message(&response.body), self.token.as_deref()),
            MAX_REASON_CHARS,
        );
        let now = self.clock.now();
        if let Some(until) = parse_rate_limit_end(response, &reason, now) {
            self.write_cache("limit", &RateLimit { since: now, until });
            return self.build_rate_limit_error(until);
        }
        let is_blocked = json::parse_lenient::<Value>(&response.body).is_ok_and(|body| body["block"].is_object())
            || reason.to_lowercase().contains("access blocked");
        let (kind, message) = match response.status.as_u16() {
            301 => (ForgeErrorKind::Moved, format!("the issue or repository was moved on {display_name}")),
            status @ (403 | 451) if status == 451 || is_blocked => {
                (ForgeErrorKind::NotFound, format!("{display_name} has blocked the repository ({status}: {reason})"))
            }
            401 => (
                ForgeErrorKind::Unauthorized,
                format!(
                    "{display_name} rejected the token (401): set {token_variable} to a valid token, or unset it for a public repository"
                ),
            ),
            404 if has_token => (
                ForgeErrorKind::NotFound,
                format!(
                    "{display_name} has no such repository (404): check the name, and that {token_variable} may read it"
                ),
            ),
            404 => (
                ForgeErrorKind::NotFound,
                format!(
                    "{display_name} has no such repository (404): check the name, or set {token_variable} if it is private"
                ),
            ),
            410 if reason.contains("deleted") => {
                (ForgeErrorKind::NotFound, format!("the issue was deleted on {display_name}"))
            }
            403 => (
                ForgeErrorKind::Forbidden,
                format!(
                    "{display_name} rejected the request (403: {reason}): check that {token_variable} may read and write issues and pull requests"
                ),
            ),
            status @ 500.. => (
                ForgeErrorKind::Unavailable,
                format!("{display_name} returned a server error (status {status}): try again later"),
            ),
            status => (ForgeErrorKind::Forbidden, format!("{display_name} returned status {status}: {reason}")),
        };
        ForgeError::new(kind, message)
    }

    fn read_cache<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.cache_directory.join(name)).ok()?).ok()
    }

    /// Errors are ignored, because a cache miss costs only one request.
    fn write_cache(&self, name: &str, value: &impl Serialize) {
        let _ = fs::create_dir_all(&self.cache_directory)
            .and_then(|()| fs::write(self.cache_directory.join(name), serde_json::json!(value).to_string()));
    }
}

/// Joins the `message` fields of an error body and of its `errors` array.
fn parse_error_message(body: &str) -> String {
    let body: Value = json::parse_lenient(body).unwrap_or_default();
    let details = body["errors"].as_array().into_iter().flatten();
    let messages: Vec<&str> =
        [&body].into_iter().chain(details).filter_map(|error| error["message"].as_str()).collect();
    if messages.is_empty() { "no reason given".into() } else { messages.join(": ") }
}

/// Returns when the rate limit ends, or `None` if `response` does not report one.
fn parse_rate_limit_end(response: &HttpResponse, reason: &str, now: Time) -> Option<Time> {
    let parse_header = |name| response.get_header(name)?.parse::<i64>().ok();
    let reset = if parse_header("x-ratelimit-remaining") == Some(0) { parse_header("x-ratelimit-reset") } else { None };
    let mentions_rate_limit = RATE_LIMIT_PHRASES.iter().any(|phrase| reason.to_lowercase().contains(phrase));
    let reported_end = parse_header("retry-after")
        .map(|seconds| now + Duration::from_secs(seconds.max(0).cast_unsigned()))
        .or(reset.map(|reset| Time(reset) + SECOND));
    let until = match response.status.as_u16() {
        429 => reported_end.unwrap_or(now + MINUTE),
        403 => reported_end.or(mentions_rate_limit.then_some(now + MINUTE))?,
        422 if mentions_rate_limit => now + MINUTE,
        _ => return None,
    };
    // No rate limit exceeds an hour, so the clamp also bounds the effect of clock skew.
    Some(until.clamp(now + SECOND, now + HOUR + MINUTE))
}
