//! The routes that read receipts and their stored texts.

use std::{ops::ControlFlow, sync::Arc};

use anyhow::Result;
use axum::{
    body::Body,
    http::{StatusCode, header},
};
use futures_util::{StreamExt, TryStreamExt, future, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    request_context::RequestContext,
    response::{ApiError, ApiResult, JSON_MEDIA_TYPE, TEXT_MEDIA_TYPE, add_etag, check_not_modified, compute_etag},
};
use crate::{
    domain::{Hash, Seq},
    ledger::Index,
    model,
    queue::ClientRole,
    report::{self, Stats},
    service::Service,
};

const DEFAULT_PAGE_LIMIT: usize = 100;
const MAX_PAGE_LIMIT: usize = 10_000;
/// A longer list is streamed, `STREAM_BATCH_RECEIPTS` at a time.
const MAX_BUFFERED_RECEIPTS: usize = 200;
const STREAM_BATCH_RECEIPTS: usize = 32;

#[derive(Deserialize)]
struct Pagination {
    #[serde(alias = "last")]
    limit: Option<usize>,
    before: Option<Seq>,
    after: Option<Seq>,
    finding: Option<String>,
}

/// The body of `GET /api/receipts`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ReceiptsResponse {
    #[cfg_attr(test, ts(type = "Array<Receipt>"))]
    receipts: Vec<Box<RawValue>>,
}

/// `GET /api/receipts`: responds with the receipts that match the filters, newest first.
pub async fn list_receipts(request: RequestContext) -> ApiResult {
    let filter = request.parse_filter()?;
    let page: Pagination = request.parse_query()?;
    let limit = page.limit.unwrap_or(DEFAULT_PAGE_LIMIT).min(MAX_PAGE_LIMIT);
    let before = page.before.unwrap_or(Seq::MAX);
    request
        .run_with_catalog(move |request, catalog| {
            let index = catalog.index;
            let matches = match &page.finding {
                Some(id) => report::list_finding_receipts(index, &filter, id)?,
                None => index.select_receipts(&filter, before, limit)?,
            };
            let seqs: Vec<Seq> =
                matches.into_iter().filter(|seq| *seq < before && Some(*seq) > page.after).take(limit).collect();
            if seqs.len() <= MAX_BUFFERED_RECEIPTS {
                return request.send_filtered_json(
                    catalog,
                    &filter,
                    &ReceiptsResponse { receipts: read_json_lines(index, &seqs)? },
                );
            }
            let tag = compute_etag(format!("{} {seqs:?}", index.chain.head));
            if let Some(response) = check_not_modified(&request.headers, &tag) {
                return Ok(response);
            }
            let body = stream_receipts(request.service.clone(), seqs);
            Ok(add_etag(([(header::CONTENT_TYPE, JSON_MEDIA_TYPE)], body), tag))
        })
        .await
}

/// The JSON of a [`ReceiptsResponse`] before and after its items.
const LIST_PREFIX: &str = r#"{"receipts":["#;
const LIST_SUFFIX: &str = "]}";

/// Returns the stored lines of `seqs`, omitting any that is not a JSON object.
fn read_json_lines(index: &Index, seqs: &[Seq]) -> Result<Vec<Box<RawValue>>> {
    let mut items = Vec::new();
    for seq in seqs {
        let line = String::from_utf8(index.read_line(*seq)?).ok().filter(|line| line.starts_with('{'));
        items.extend(line.and_then(|line| RawValue::from_string(line).ok()));
    }
    Ok(items)
}

/// Streams a [`ReceiptsResponse`]. Each batch is read only when the client has received the previous one.
fn stream_receipts(service: Arc<Service>, seqs: Vec<Seq>) -> Body {
    let batches = stream::iter(seqs)
        .chunks(STREAM_BATCH_RECEIPTS)
        .then(move |batch| read_batch(service.clone(), batch))
        .try_filter(|items| future::ready(!items.is_empty()))
        .enumerate()
        .map(|(batch_index, items)| if batch_index == 0 { items } else { Ok(format!(",{}", items?)) });
    let stream_literal = |text: &str| stream::iter([Ok(text.to_string())]);
    Body::from_stream(stream_literal(LIST_PREFIX).chain(batches).chain(stream_literal(LIST_SUFFIX)))
}

/// The valid lines among `seqs`, separated by commas.
async fn read_batch(service: Arc<Service>, seqs: Vec<Seq>) -> Result<String> {
    let items =
        tokio::task::spawn_blocking(move || read_json_lines(&*service.app.ledger.read_index()?, &seqs)).await??;
    Ok(items.iter().map(|item| item.get()).collect::<Vec<_>>().join(","))
}

/// `GET /api/stats`: responds with the statistics of the receipts that match the filters.
pub async fn get_stats(request: RequestContext) -> ApiResult {
    let filter = request.parse_filter()?;
    request
        .run_with_catalog(move |request, catalog| {
            let stats = Stats::new(catalog, &filter, &model::collect_budgets(&request.service.config.models))?;
            request.send_filtered_json(catalog, &filter, &stats)
        })
        .await
}

/// `GET /texts/{hash}`: responds with a stored text, or with 404 if it is missing or redacted. Needs a token.
pub async fn get_text(request: RequestContext) -> ApiResult {
    let hash: Hash = request.parse_path_parameter("hash")?;
    request.ensure_authenticated("reading a stored text")?;
    request
        .run_with_catalog(move |request, catalog| {
            let build_not_found_error =
                || ApiError(StatusCode::NOT_FOUND, format!("text {hash} does not exist, or was redacted"));
            let text = request.service.app.ledger.directory.read_text(hash)?.ok_or_else(build_not_found_error)?;
            let mut may_show = false;
            catalog.index.visit_texts(Some(hash), |_, seq| {
                may_show = catalog.may_show_texts(seq, ClientRole::Authenticated);
                if may_show { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            if may_show { request.send_body(TEXT_MEDIA_TYPE, text) } else { Err(build_not_found_error()) }
        })
        .await
}

/// `GET /checkpoint`: responds with the last receipt's number and hash.
pub async fn get_checkpoint(request: RequestContext) -> ApiResult {
    request
        .run_with_catalog(|request, catalog| {
            request.send_body(TEXT_MEDIA_TYPE, format!("{}\n", catalog.index.chain.head))
        })
        .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streamed_list_has_the_delimiters_of_the_response_type() {
        let empty_list = serde_json::to_string(&ReceiptsResponse { receipts: Vec::new() }).unwrap();
        assert_eq!([LIST_PREFIX, LIST_SUFFIX].concat(), empty_list);
    }
}
