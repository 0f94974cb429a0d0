//! The test harness: `TestApp` runs the binary, and fake servers replace the forges, the provider and S3.

mod app;
mod assertions;
mod encoding;
mod fake_server;
mod forgejo;
mod gitea;
mod github;
mod http;
mod json;
mod paths;
mod polling;
mod process;
mod provider;
mod s3;

pub use app::TestApp;
pub use assertions::assert_contains;
pub use encoding::{compute_sha256, format_timestamp, sign_payload};
pub use fake_server::{FakeServer, Reply, Request};
pub use forgejo::FakeForgejo;
pub use gitea::GiteaServer;
pub use github::{FakeGitHub, MAINTAINER, REPO, REPORTER, build_issue};
pub use http::{build_client, call_api};
pub use json::{extract_column, parse_json_lines};
pub use paths::{list_files, resolve_repo_path};
pub use polling::wait_until;
pub use process::{ACCESS_TOKEN, ChildProcess, find_free_port, spawn_listener};
pub use provider::{FakeProvider, build_completion, build_verdict};
pub use s3::{FakeS3, FileContents};
pub use serde_json::{Value, json};
