//! The receipt filter, and a search that applies it directly to the file.

use std::ops::ControlFlow;

use anyhow::Result;
use memchr::{memchr, memrchr};
use regex::bytes::Regex;

use crate::{
    domain::{IssueNumber, Priority, RepoRef, Time, text},
    ledger::{
        Facets,
        format::row::Row,
        index::facets::RawFacets,
        storage::snapshot::{Block, ScanOrder, Snapshot},
    },
};

/// The conditions that `log`, `pending`, `stats` and the routes share. A receipt must meet all of them.
#[derive(Clone, Debug, Default)]
pub struct ReceiptFilter {
    /// [`Self::search_lines`] ignores this field, since only the index knows a repository's other names.
    pub repo: Option<RepoRef>,
    pub issue: Option<IssueNumber>,
    pub kind: Option<String>,
    pub verdict: Option<String>,
    pub priority: Option<Priority>,
    pub model: Option<String>,
    pub by: Option<String>,
    /// Selects only receipts that record a failed call.
    pub failed_calls: bool,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Each phrase must occur in a searchable field, in any letter case.
    pub phrases: Vec<String>,
}

impl ReceiptFilter {
    /// Evaluates the conditions that depend only on `facets`.
    pub(in crate::ledger) fn matches_facets(&self, facets: &Facets) -> bool {
        let matches_name = |expected: &Option<String>, found: &str| {
            expected.as_ref().is_none_or(|name| name.to_lowercase() == found.to_lowercase())
        };
        let matches_model = matches_name(&self.model, &facets.model)
            || (facets.model.is_empty() || self.failed_calls)
                && facets.attempts.iter().any(|attempt| matches_name(&self.model, &attempt.model));
        matches_model
            && matches_name(&self.kind, &facets.kind_name)
            && matches_name(&self.verdict, &facets.verdict)
            && matches_name(&self.by, &facets.by)
            && self.priority.is_none_or(|priority| facets.priority == Some(priority))
            && !(self.failed_calls && facets.attempts.is_empty())
    }

    /// Evaluates `issue`, `since` and `until`.
    pub(in crate::ledger) fn matches_issue_and_time(&self, issue: IssueNumber, ts: Time) -> bool {
        self.issue.is_none_or(|expected| expected == issue)
            && self.since.is_none_or(|since| since <= ts)
            && self.until.is_none_or(|until| ts <= until)
    }

    /// Returns patterns that every matching line contains, the most selective first. Other lines are not parsed.
    fn build_prefilters(&self) -> Result<Vec<Regex>> {
        let build_string_pattern = |name: &str| format!("(?i:{})", regex::escape(&serde_json::json!(name).to_string()));
        let build_field_pattern =
            |name: &str, value: Option<String>| value.map(|value| format!(r#""{name}": ?{value}"#));
        // Quotes and control characters are stored escaped, so the pattern is the longest run without them.
        let build_phrase_pattern = |text: &str| {
            let pieces = text.split(|c| c == '"' || c == '\\' || text::is_control(c));
            format!("(?i){}", regex::escape(pieces.max_by_key(|piece| piece.len()).unwrap_or_default()))
        };
        let issue = self.issue.map(|number| format!(r#""issue_id":{number}[,}}]|"issue_id": {number}[,}}]"#));
        let fields = [
            build_field_pattern("verdict", self.verdict.as_deref().map(build_string_pattern)),
            build_field_pattern("priority", self.priority.map(|priority| priority.to_string())),
            build_field_pattern("by", self.by.as_deref().map(build_string_pattern)),
            self.failed_calls.then(|| "\"attempts\":".into()),
            build_field_pattern("model", self.model.as_deref().map(build_string_pattern)),
            build_field_pattern("kind", self.kind.as_deref().map(build_string_pattern)),
        ];
        let phrases = self.phrases.iter().map(|phrase| build_phrase_pattern(phrase));
        let patterns = issue.into_iter().chain(phrases).chain(fields.into_iter().flatten());
        patterns.map(|pattern| Ok(Regex::new(&pattern)?)).collect()
    }

    /// Calls `visit` with the offset and content of each matching line before byte `end`, until it breaks. Returns
    /// the number of lines that could not be parsed.
    pub fn search_lines(
        &self,
        snapshot: &Snapshot,
        end: u64,
        order: ScanOrder,
        mut visit: impl FnMut(u64, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<usize> {
        let prefilters = self.build_prefilters()?;
        let phrases: Vec<String> = self.phrases.iter().map(|phrase| phrase.to_lowercase()).collect();
        let create_worker = || {
            let prefilters = prefilters.clone();
            let phrases = &phrases;
            let mut facet_matches = foldhash::HashMap::default();
            move |block: Block| {
                let mut found = Vec::new();
                let mut unreadable_count = 0;
                for (offset, line) in iter_candidate_lines(&block, &prefilters) {
                    let Some(row) = Row::parse(line) else {
                        unreadable_count += 1;
                        continue;
                    };
                    let raw = RawFacets::new(&row);
                    if *facet_matches.entry(raw.compute_key()).or_insert_with(|| self.matches_facets(&raw.decode()))
                        && self.matches_issue_and_time(
                            IssueNumber(row.issue_id.to_number().unwrap_or_default()),
                            row.ts.to_time().unwrap_or_default(),
                        )
                        && phrases.iter().all(|phrase| row.list_searchable_texts().any(|field| field.contains(phrase)))
                    {
                        found.push((offset, line.to_vec()));
                    }
                }
                (found, unreadable_count)
            }
        };
        let mut unreadable_count = 0;
        snapshot.scan_blocks(&order.list_blocks(end), create_worker, |(mut found, block_unreadable_count)| {
            unreadable_count += block_unreadable_count;
            if order == ScanOrder::NewestFirst {
                found.reverse();
            }
            for (offset, line) in &found {
                if visit(*offset, line)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(unreadable_count)
    }
}

/// Iterates over the block's lines that match every prefilter.
fn iter_candidate_lines<'a>(block: &Block<'a>, prefilters: &[Regex]) -> impl Iterator<Item = (u64, &'a [u8])> {
    let bytes = block.bytes;
    let mut next = 0;
    let lines = std::iter::from_fn(move || {
        let rest = bytes.get(next..).filter(|rest| !rest.is_empty())?;
        let match_end = prefilters.first().map_or(Some(0), |first| first.shortest_match(rest))?;
        let start = memrchr(b'\n', &rest[..match_end]).map_or(0, |newline| newline + 1);
        let end = memchr(b'\n', &rest[match_end..]).map_or(rest.len(), |newline| match_end + newline);
        let line = (block.offset + (next + start) as u64, &rest[start..end]);
        next += end + 1;
        Some(line)
    });
    lines.filter(move |(_, line)| prefilters.iter().skip(1).all(|prefilter| prefilter.is_match(line)))
}
