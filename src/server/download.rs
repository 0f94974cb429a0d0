//! `GET /ledger.jsonl`: streams the committed bytes of the ledger, or one range of them.

use std::{
    fs::File,
    io::{Seek, SeekFrom},
    ops::{self, Bound},
    path::Path,
};

use anyhow::Result;
use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};
use headers::{ETag, HeaderMapExt, IfRange, Range};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::{
    response::{ApiResult, TEXT_MEDIA_TYPE, add_etag, check_not_modified, compute_etag, run_blocking},
    state::ServerState,
};

/// Each stalled client holds two chunks in memory.
const CHUNK_BYTES: usize = 48 << 10;

/// Responds with the ledger. Supports `If-None-Match`, `Range` and `If-Range`.
pub async fn get_ledger(State(ServerState { service, .. }): State<ServerState>, headers: HeaderMap) -> ApiResult {
    run_blocking(move || {
        let index = service.app.ledger.read_index()?;
        let byte_count = index.byte_count();
        let tag = compute_etag(format!("{} {:?}", index.chain.head, index.chain.corruption));
        if let Some(response) = check_not_modified(&headers, &tag) {
            return Ok(response);
        }
        let (status, bytes, content_range) = match parse_range(&headers, &tag, byte_count) {
            None => (StatusCode::OK, 0..byte_count, None),
            Some(range) if range.is_empty() => {
                let content_range = [(header::CONTENT_RANGE, format!("bytes */{byte_count}"))];
                return Ok((StatusCode::RANGE_NOT_SATISFIABLE, content_range).into_response());
            }
            Some(range) => {
                let content_range =
                    [(header::CONTENT_RANGE, format!("bytes {}-{}/{byte_count}", range.start, range.end - 1))];
                (StatusCode::PARTIAL_CONTENT, range, Some(content_range))
            }
        };
        let content_headers = [
            (header::CONTENT_TYPE, TEXT_MEDIA_TYPE.into()),
            (header::ACCEPT_RANGES, "bytes".into()),
            (header::CONTENT_LENGTH, (bytes.end - bytes.start).to_string()),
        ];
        Ok(add_etag(
            (status, content_headers, content_range, stream_file(&service.app.ledger.directory.ledger_path(), bytes)?),
            tag,
        ))
    })
    .await
}

/// Returns `None` unless the request asks for exactly one range of the current version of the file.
fn parse_range(headers: &HeaderMap, tag: &ETag, byte_count: u64) -> Option<ops::Range<u64>> {
    let is_current = headers.typed_get::<IfRange>().is_none_or(|condition| !condition.is_modified(Some(tag), None));
    if !is_current {
        return None;
    }
    let range_header = headers.typed_get::<Range>()?;
    match range_header.satisfiable_ranges(byte_count).collect::<Vec<_>>()[..] {
        [(Bound::Included(start), Bound::Included(last))] => Some(start..byte_count.min(last.saturating_add(1))),
        [(Bound::Included(start), _)] => Some(start..byte_count),
        _ => None,
    }
}

fn stream_file(path: &Path, bytes: ops::Range<u64>) -> Result<Body> {
    if bytes.is_empty() {
        return Ok(Body::empty());
    }
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(bytes.start))?;
    let reader = tokio::fs::File::from_std(file).take(bytes.end - bytes.start);
    Ok(Body::from_stream(ReaderStream::with_capacity(reader, CHUNK_BYTES)))
}
