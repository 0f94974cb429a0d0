//! Lists the cards that match a query, in order, and counts them by lane.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use strum::VariantArray;

use super::{IssueCatalog, QueueQuery, SortOrder, card};
use crate::{
    domain::{Priority, Seq},
    triage::{IssueView, Lane},
};

/// The result of a queue query.
#[derive(Default)]
pub struct Queue {
    /// The current decisions in the requested lanes, in order.
    pub decisions: Vec<Seq>,
    /// The number of matching cards in every lane, requested or not.
    pub counts: BTreeMap<Lane, usize>,
}

impl Queue {
    /// Runs `query`, and sorts the result.
    pub fn new(catalog: &IssueCatalog, query: &QueueQuery) -> Result<Self> {
        let is_selected = catalog.index.build_seq_mask(&catalog.index.select_with_decisions(&query.filter)?);
        let mut keys = Vec::new();
        let mut groups = GroupIds::default();
        let counts = visit_cards(catalog, query, &is_selected, |view, decision, lane| {
            keys.push(SortKey::new(view, decision, lane, query.sort, &mut groups));
        })?;
        let ranks = groups.compute_ranks();
        keys.sort_unstable_by_key(|key| {
            (key.lane, key.group.map(|group| ranks[group as usize]), key.rank, Reverse(key.number))
        });
        Ok(Self { decisions: keys.into_iter().map(|key| key.decision).collect(), counts })
    }

    /// Runs `query` without sorting. `is_selected` is a mask by seq, which replaces `query.filter`.
    pub fn new_unsorted(catalog: &IssueCatalog, query: &QueueQuery, is_selected: &[bool]) -> Result<Self> {
        let mut decisions = Vec::new();
        let counts = visit_cards(catalog, query, is_selected, |_, decision, _| decisions.push(decision))?;
        Ok(Self { decisions, counts })
    }

    /// Counts the cards in the lanes that need a maintainer.
    pub fn count_needing_maintainer(&self) -> usize {
        self.counts.iter().filter(|(lane, _)| lane.needs_maintainer()).map(|(_, count)| count).sum()
    }
}

/// Calls `visit` for each card in the requested lanes, and returns the counts of all lanes.
fn visit_cards(
    catalog: &IssueCatalog,
    query: &QueueQuery,
    is_selected: &[bool],
    mut visit: impl FnMut(&IssueView, Seq, Lane),
) -> Result<BTreeMap<Lane, usize>> {
    let index = catalog.index;
    let mut counts = [0; Lane::VARIANTS.len()];
    for repo in index.repositories().iter().filter(|repo| !repo.is_removed) {
        for history in index
            .iter_repo_histories(repo.key)
            .filter(|history| history.iter_seqs().any(|seq| is_selected[seq.as_usize()]))
        {
            let view = catalog.build_view(repo, history);
            let Some(decision) = view.state.current_decision.filter(|seq| is_selected[seq.as_usize()]) else {
                continue;
            };
            let Some(lane_reason) = view.compute_lane_reason(catalog.now)? else { continue };
            if !query.matches_card(&view, decision) {
                continue;
            }
            let lane = lane_reason.to_lane();
            counts[lane as usize] += 1;
            if query.lanes.contains(&lane) {
                visit(&view, decision, lane);
            }
        }
    }
    Ok(Lane::VARIANTS.iter().copied().zip(counts).collect())
}

/// Kept small, since a queue can have a million cards.
struct SortKey {
    decision: Seq,
    /// `None` unless the order is by lane.
    lane: Option<Lane>,
    group: Option<u16>,
    rank: i64,
    number: u32,
}

impl SortKey {
    fn new(view: &IssueView, decision: Seq, lane: Lane, sort: SortOrder, groups: &mut GroupIds) -> Self {
        let index = view.index();
        let is_grouped = sort == SortOrder::Urgency && lane == Lane::Suggested;
        let rank = match sort {
            SortOrder::Urgency if is_grouped => {
                (index.get_entry(decision).confidence().unwrap_or_default() * -100.0) as i64
            }
            SortOrder::Urgency => index.get_facets(decision).priority.map_or(u8::MAX, Priority::get).into(),
            SortOrder::Age => view.issue.created.0,
            SortOrder::Newest => -view.issue.created.0,
            SortOrder::Upvotes => -i64::from(view.issue.upvotes),
        };
        let group = is_grouped.then(|| groups.intern_name(card::get_suggestion_group(view, decision)));
        Self {
            decision,
            lane: (sort == SortOrder::Urgency).then_some(lane),
            group,
            rank,
            number: view.issue.number.0 as u32,
        }
    }
}

/// Maps the name of each group in the `suggested` lane to an id.
#[derive(Default)]
struct GroupIds(BTreeMap<String, u16>);

impl GroupIds {
    fn intern_name(&mut self, name: String) -> u16 {
        let next = self.0.len() as u16;
        *self.0.entry(name).or_insert(next)
    }

    /// Returns each group's alphabetical rank, indexed by id. An order by size would change with every approval.
    fn compute_ranks(&self) -> Vec<usize> {
        let mut ranks = vec![0; self.0.len()];
        for (rank, id) in self.0.values().enumerate() {
            ranks[*id as usize] = rank;
        }
        ranks
    }
}
