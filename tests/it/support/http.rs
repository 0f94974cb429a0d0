//! The HTTP client of the tests.

use reqwest::blocking::Client;
use serde_json::Value;

/// Returns a client that uses no proxy and trusts no certificate.
pub fn build_client() -> Client {
    triage_ledger::system::http::install_crypto_provider();
    Client::builder().tls_certs_only([]).no_proxy().build().unwrap()
}

/// Calls a forge's API as the owner of `token`, and returns the response's JSON. Panics unless the status is 2xx.
///
/// A null `body` is not sent.
#[track_caller]
pub fn call_api(method: &str, url: &str, token: &str, body: Value) -> Value {
    let mut request = build_client().request(method.parse().unwrap(), url).bearer_auth(token);
    if !body.is_null() {
        request = request.json(&body);
    }
    let response = request.send().unwrap();
    assert!(response.status().is_success(), "{method} {url}: {:?}", response.text());
    response.json().unwrap_or_default()
}
