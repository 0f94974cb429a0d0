//! Which cards to list, and in which order.

use serde::Deserialize;
use strum::VariantArray;

use super::card;
use crate::{
    domain::{Seq, Time, text::UnknownName},
    ledger::ReceiptFilter,
    triage::{IssueView, Lane},
};

/// Which cards to list. The counts by lane follow every filter but `lanes`.
#[derive(Clone, Default)]
pub struct QueueQuery {
    pub filter: ReceiptFilter,
    pub lanes: Vec<Lane>,
    pub pull_requests: Option<bool>,
    pub author: Option<String>,
    pub opened_after: Option<Time>,
    pub opened_before: Option<Time>,
    pub min_confidence: Option<f32>,
    pub max_confidence: Option<f32>,
    /// Only one group of the `suggested` lane.
    pub group: Option<String>,
    pub sort: SortOrder,
}

impl QueueQuery {
    /// Lists the lanes that need a maintainer.
    pub fn list_default_lanes() -> Vec<Lane> {
        Lane::VARIANTS.iter().copied().filter(|lane| lane.needs_maintainer()).collect()
    }

    /// Whether the card of `decision` passes the queue's own filters.
    pub(super) fn matches_card(&self, view: &IssueView, decision: Seq) -> bool {
        let issue = &view.issue;
        let confidence = view.index().get_entry(decision).confidence();
        self.pull_requests.is_none_or(|requested| requested == issue.pull_request)
            && self
                .author
                .as_ref()
                .is_none_or(|login| login.trim_start_matches('@').eq_ignore_ascii_case(&issue.author.login))
            && self.opened_after.is_none_or(|time| issue.created >= time)
            && self.opened_before.is_none_or(|time| issue.created <= time)
            && self.min_confidence.is_none_or(|min| confidence >= Some(min))
            && self.max_confidence.is_none_or(|max| confidence <= Some(max))
            && self
                .group
                .as_ref()
                .is_none_or(|name| card::get_suggestion_group(view, decision).eq_ignore_ascii_case(name))
    }
}

/// The order of the queue.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[strum(parse_err_ty = UnknownName, parse_err_fn = SortOrder::build_parse_error)]
pub enum SortOrder {
    /// By lane, and then the most urgent first. `suggested` is grouped by label, highest confidence first.
    #[default]
    Urgency,
    /// The oldest first.
    Age,
    Newest,
    Upvotes,
}

impl SortOrder {
    fn build_parse_error(_: &str) -> UnknownName {
        UnknownName("expected urgency, age, newest or upvotes")
    }
}
