//! `GET /api/queue`: the cards of the queue.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::{request_context::RequestContext, response::ApiResult};
use crate::{
    domain::Seq,
    queue::{Card, CardAction, ClientRole, IssueCatalog, Queue, QueueFilterArgs, extend_line, list_allowed_actions},
    triage::Lane,
};

const DEFAULT_CARD_LIMIT: usize = 100;
const MAX_CARD_LIMIT: usize = 2000;

#[derive(Deserialize)]
struct Pagination {
    limit: Option<usize>,
}

/// The body of `GET /api/queue`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "Queue"))]
pub struct QueueResponse {
    counts: BTreeMap<Lane, usize>,
    /// The number of cards before `limit` applies.
    total: usize,
    #[cfg_attr(test, ts(type = "Array<Card>"))]
    receipts: Vec<Box<RawValue>>,
}

/// The fields that the page gets in addition to a decision's stored line.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CardFields {
    #[serde(flatten)]
    card: Card,
    actions: Vec<CardAction>,
}

/// Responds with the first `limit` cards that match the filters, and the count for each lane.
pub async fn get_queue(request: RequestContext) -> ApiResult {
    let filters: QueueFilterArgs = request.parse_query()?;
    let query = filters
        .parse_filters(request.parse_filter()?, request.service.app.now())
        .map_err(|error| request.build_filter_error(error))?;
    let limit = request.parse_query::<Pagination>()?.limit.unwrap_or(DEFAULT_CARD_LIMIT).min(MAX_CARD_LIMIT);
    request
        .run_with_catalog(move |request, catalog| {
            let queue = Queue::new(catalog, &query)?;
            let decisions = &queue.decisions[..limit.min(queue.decisions.len())];
            let receipts = serialize_cards(catalog, decisions, request.get_role())?;
            request.send_filtered_json(
                catalog,
                &query.filter,
                &QueueResponse { counts: queue.counts, total: queue.decisions.len(), receipts },
            )
        })
        .await
}

/// Returns the JSON of each decision's card. Each is serialized before the next is built, to save memory.
pub(super) fn serialize_cards(
    catalog: &IssueCatalog,
    decisions: &[Seq],
    role: ClientRole,
) -> Result<Vec<Box<RawValue>>> {
    let serialize_card = |seq: &Seq| {
        let card = Card::new(catalog, *seq, role)?;
        let line = serde_json::from_slice(&catalog.index.read_line(*seq)?)?;
        let fields = CardFields { actions: list_allowed_actions(&card), card };
        Ok(to_raw_value(&extend_line(line, &fields)?)?)
    };
    decisions.iter().map(serialize_card).collect()
}
