//! Hashes, signatures and timestamps, computed without the product's code.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::{Digest, Sha256};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

/// Returns the SHA-256 of `bytes` in hexadecimal.
pub fn compute_sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Returns the HMAC-SHA-256 of a webhook's `payload` in hexadecimal.
pub fn sign_payload(secret: &str, payload: &Value) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(payload.to_string());
    hex::encode(mac.finalize().into_bytes())
}

/// Returns `unix_seconds` in RFC 3339, in UTC.
pub fn format_timestamp(unix_seconds: i64) -> String {
    OffsetDateTime::from_unix_timestamp(unix_seconds).unwrap().format(&Rfc3339).unwrap()
}
