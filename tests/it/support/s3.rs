//! An S3 bucket for a replica, with `ListObjectsV2`, `GetObject` and `PutObject`. Its objects must be UTF-8.

use std::collections::BTreeMap;

use super::{FakeServer, Reply, Request, TestApp, compute_sha256};

/// File contents by relative path, or object contents by key.
pub type FileContents = BTreeMap<String, Vec<u8>>;

/// Serves `s3://bucket/a` on loopback.
pub struct FakeS3(FakeServer<FileContents>);

impl FakeS3 {
    /// The keys of `objects` are relative to the prefix `a/`.
    pub fn start(objects: FileContents) -> Self {
        Self(FakeServer::start(
            objects.into_iter().map(|(key, bytes)| (format!("a/{key}"), bytes)).collect(),
            handle_request,
        ))
    }

    pub fn configure_replica(&self, app: TestApp) -> TestApp {
        app.with_env("LEDGER_REPLICA", "s3://bucket/a")
            .with_env("AWS_ENDPOINT_URL", &self.0.url)
            .with_env("AWS_ACCESS_KEY_ID", "access-key-for-tests")
            .with_env("AWS_SECRET_ACCESS_KEY", "secret-key-for-tests")
    }
}

fn handle_request(objects: &mut FileContents, request: &Request) -> Reply {
    let is_create_only = request.headers.contains_key("if-none-match");
    let reply = match (request.method.as_str(), request.path.strip_prefix("/bucket/")) {
        ("GET", None) => Reply::new(200, list_objects(objects, request)),
        ("GET", Some(key)) => match objects.get(key) {
            Some(bytes) => Reply::new(200, str::from_utf8(bytes).unwrap()),
            None => Reply::new(404, ""),
        },
        ("PUT", Some(key)) if is_create_only && objects.contains_key(key) => Reply::new(412, ""),
        ("PUT", Some(key)) => {
            objects.insert(key.into(), request.raw_body.clone().into());
            Reply::new(200, "")
        }
        _ => Reply::new(501, ""),
    };
    let etag = format!("\"{}\"", compute_sha256(&reply.body));
    reply.with_header("etag", etag).with_header("last-modified", "Thu, 01 Jan 1970 00:00:00 GMT")
}

fn list_objects(objects: &FileContents, request: &Request) -> String {
    let [prefix, start_after] = ["prefix", "start-after"].map(|name| request.query.get(name).map_or("", |value| value));
    let contents: String = objects
        .iter()
        .filter(|(key, _)| key.starts_with(prefix) && key.as_str() > start_after)
        .map(|(key, bytes)| {
            let metadata = format!("<Size>{}</Size><LastModified>1970-01-01T00:00:00Z</LastModified>", bytes.len());
            format!("<Contents><Key>{key}</Key>{metadata}</Contents>")
        })
        .collect();
    format!("<ListBucketResult>{contents}</ListBucketResult>")
}
