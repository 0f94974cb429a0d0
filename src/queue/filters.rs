//! The filters that users specify. A CLI flag and a query parameter of the same name have the same meaning.

use anyhow::{Error, Result};
use clap::{Args, ValueEnum};
use serde::Deserialize;
use strum::VariantArray;

use super::{QueueQuery, SortOrder};
use crate::{
    domain::{IssueNumber, Priority, RepoRef, Time, parse_issue_ref},
    ledger::ReceiptFilter,
    triage::Lane,
};

/// Further words of a search are ignored.
const MAX_SEARCH_WORDS: usize = 20;

// The unparsed receipt filters. This is not a doc comment, since clap would show it as the command's description.
#[derive(Args, Clone, Default, Deserialize)]
#[command(next_help_heading = "Filters")]
#[serde(default)]
pub struct ReceiptFilterArgs {
    /// Only this repository, by its current or a former name
    #[arg(long, value_name = "OWNER/NAME")]
    pub repo: Option<RepoRef>,
    /// Only this issue or pull request
    #[arg(long, value_name = "N")]
    issue: Option<IssueNumber>,
    /// Only this kind of receipt: decision, failure, review, action, outcome or note
    #[arg(long)]
    kind: Option<String>,
    /// Only decisions with this category
    #[arg(long, value_name = "CATEGORY")]
    verdict: Option<String>,
    /// Only this priority, from 1 (most urgent) to 5
    #[arg(long, value_name = "N")]
    priority: Option<Priority>,
    /// Only decisions by this model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Only reviews by this maintainer
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Only receipts with a failed model call
    #[arg(long)]
    failed_calls: bool,
    /// Only receipts from this time on, in UTC: 2027-01-02, 2027-01-02T14:30, today, 12h or 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only receipts up to this time; a date includes the whole day
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only receipts with this phrase in the title, the labels or a note's message
    #[arg(long, value_name = "WORDS")]
    text: Option<String>,
    /// The page's search box: an issue reference, or else words in any order.
    #[arg(skip)]
    search: Option<String>,
}

impl ReceiptFilterArgs {
    /// Parses the filters. Relative times count back from `now`.
    pub fn parse_filters(self, now: Time) -> Result<ReceiptFilter> {
        let issue = self.search.as_deref().and_then(parse_issue_ref);
        let words = match (&issue, &self.search) {
            (None, Some(search)) => search.split_whitespace(),
            _ => "".split_whitespace(),
        };
        let phrases = words.take(MAX_SEARCH_WORDS).map(String::from).chain(self.text).collect();
        let (repo, number) = issue.unzip();
        Ok(ReceiptFilter {
            repo: repo.flatten().or(self.repo),
            issue: number.or(self.issue),
            kind: self.kind,
            verdict: self.verdict,
            priority: self.priority,
            model: self.model,
            by: self.by,
            failed_calls: self.failed_calls,
            since: parse_optional_range(self.since, now)?.map(|(first, _)| first),
            until: parse_optional_range(self.until, now)?.map(|(_, last)| last),
            phrases,
        })
    }
}

fn parse_optional_range(text: Option<String>, now: Time) -> Result<Option<(Time, Time)>> {
    text.map(|text| Time::parse_range(&text, now).map_err(Error::msg)).transpose()
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Deserialize)]
#[serde(rename_all = "snake_case")]
enum IssueKind {
    Issue,
    Pr,
}

// The unparsed queue filters. This is not a doc comment, since clap would show it as the command's description.
#[derive(Args, Default, Deserialize)]
#[command(next_help_heading = "Queue")]
#[serde(default)]
pub struct QueueFilterArgs {
    /// failed, answered, new, overdue, waiting, suggested, snoozed, settled or unknown [default: the first four]
    #[arg(long, value_name = "NAME")]
    lane: Option<Lane>,
    /// Show every lane
    #[arg(long, conflicts_with = "lane")]
    all: bool,
    /// Only issues, or only pull requests
    #[arg(long, value_name = "KIND")]
    is: Option<IssueKind>,
    /// Only issues that this user opened
    #[arg(long, value_name = "LOGIN")]
    author: Option<String>,
    /// Only issues opened since this time, such as 7d
    #[arg(long, value_name = "TIME")]
    newer: Option<String>,
    /// Only issues opened before this time
    #[arg(long, value_name = "TIME")]
    older: Option<String>,
    /// Only decisions with at least this confidence
    #[arg(long, value_name = "0..1")]
    min_confidence: Option<f32>,
    /// Only decisions with at most this confidence
    #[arg(long, value_name = "0..1")]
    max_confidence: Option<f32>,
    /// Only this group of the suggested lane
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    /// urgency, age, newest or upvotes [default: urgency]
    #[arg(long, value_name = "ORDER")]
    sort: Option<SortOrder>,
}

impl QueueFilterArgs {
    /// Parses the filters, and combines them with `filter`.
    pub fn parse_filters(self, filter: ReceiptFilter, now: Time) -> Result<QueueQuery> {
        let lanes = match self.lane {
            Some(lane) => vec![lane],
            None if self.all => Lane::VARIANTS.into(),
            None => QueueQuery::list_default_lanes(),
        };
        Ok(QueueQuery {
            filter,
            lanes,
            pull_requests: self.is.map(|kind| kind == IssueKind::Pr),
            author: self.author,
            opened_after: parse_optional_range(self.newer, now)?.map(|(first, _)| first),
            opened_before: parse_optional_range(self.older, now)?.map(|(first, _)| first),
            min_confidence: self.min_confidence,
            max_confidence: self.max_confidence,
            group: self.label,
            sort: self.sort.unwrap_or_default(),
        })
    }
}
