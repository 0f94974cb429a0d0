//! `GET /api/history/{seq}`: a receipt and the other receipts of its issue.

use anyhow::Result;
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::Value;

use super::{
    request_context::RequestContext,
    response::{ApiError, ApiResult},
};
use crate::{
    domain::Seq,
    ledger::{IssueState, LedgerDirectory, ReceiptText},
    queue::{ClientRole, IssueCatalog, extend_line},
    report::{self, DecisionDiff},
};

/// The number of receipts that are returned on each side of the requested one.
const MAX_NEIGHBOUR_COUNT: usize = 50;

/// The body of `GET /api/history/{seq}`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HistoryResponse {
    /// `None` if the line is corrupt.
    #[cfg_attr(test, ts(type = "Receipt | null"))]
    receipt: Option<Value>,
    /// `None` if the line itself contains redacted text.
    line: Option<String>,
    is_redacted: bool,
    /// The review that an undo would revert.
    undoable: Option<Seq>,
    #[serde(rename = "people_said")]
    judgement: Option<MaintainerCategory>,
    differences: Option<DecisionDiff>,
    #[cfg_attr(test, ts(type = "Array<Receipt>"))]
    receipts: Vec<Value>,
}

/// The receipt in which a maintainer judged a decision, and the category that they chose.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct MaintainerCategory {
    seq: Seq,
    category: String,
}

/// The fields that are added to each stored line.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ReceiptAnnotations {
    #[serde(flatten)]
    text: ReceiptText,
    /// `current`, `replaced` or `undone`.
    mark: Option<&'static str>,
}

/// Responds with the history around receipt `seq`, or with 404 if there is no such receipt.
pub async fn get_history(request: RequestContext) -> ApiResult {
    let seq = request.parse_path_parameter("seq")?;
    request
        .run_with_catalog(move |request, catalog| {
            catalog.index.read_line(seq).map_err(ApiError::with_status(StatusCode::NOT_FOUND))?;
            request.send_json(&build_history_response(
                catalog,
                &request.service.app.ledger.directory,
                seq,
                request.get_role(),
                MAX_NEIGHBOUR_COUNT,
            )?)
        })
        .await
}

/// Builds the history around receipt `seq`, with up to `neighbour_count` receipts on each side, and
/// only the texts that `role` may see.
pub(super) fn build_history_response(
    catalog: &IssueCatalog,
    directory: &LedgerDirectory,
    seq: Seq,
    role: ClientRole,
    neighbour_count: usize,
) -> Result<HistoryResponse> {
    let index = catalog.index;
    let state = index.find_receipt_history(seq).compute_state();
    let seqs: Vec<Seq> = state.history.iter_seqs().collect();
    let first_index = seqs.partition_point(|other| *other < seq).saturating_sub(neighbour_count);
    let nearby_seqs = seqs.iter().skip(first_index).take(2 * neighbour_count);
    let receipts = nearby_seqs
        .filter_map(|seq| annotate_receipt(catalog, &state, *seq, role).transpose())
        .collect::<Result<_>>()?;
    let has_inline_text = index.read_receipt(seq).is_ok_and(|receipt| {
        receipt.receipt_text_hash().is_none()
            && directory.read_receipt_text_bytes(&receipt).is_ok_and(|text| text.is_some())
    });
    let line = String::from_utf8_lossy_owned(index.read_line(seq)?);
    let build_judgement = |judgement_seq: Seq| MaintainerCategory {
        seq: judgement_seq,
        category: index.get_facets(judgement_seq).category.clone(),
    };
    Ok(HistoryResponse {
        receipt: annotate_receipt(catalog, &state, seq, role)?,
        line: if has_inline_text && state.is_redacted(seq) { None } else { Some(line) },
        is_redacted: state.is_redacted(seq),
        undoable: state.find_last_review(index.find_linked_decision(seq).unwrap_or(seq)).map(|review| review.seq),
        judgement: state.find_judgement(seq).map(build_judgement),
        differences: report::diff_decisions(catalog, directory, seq, role).ok().flatten(),
        receipts,
    })
}

/// Returns the stored line with its status, and the text that `role` may see. Returns `None` if the line is corrupt.
fn annotate_receipt(catalog: &IssueCatalog, state: &IssueState, seq: Seq, role: ClientRole) -> Result<Option<Value>> {
    let index = catalog.index;
    let Ok(line) = serde_json::from_slice(&index.read_line(seq)?) else { return Ok(None) };
    let text = match index.read_receipt(seq) {
        Ok(receipt) if catalog.may_show_texts(seq, role) => index.read_receipt_text(&receipt)?,
        _ => None,
    };
    extend_line(line, &ReceiptAnnotations { text: text.unwrap_or_default(), mark: state.get_receipt_status(seq) })
        .map(Some)
}
