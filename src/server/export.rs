//! Exports the page and the ledger as files for a static host.
//!
//! A static host cannot run a filter, so the export lists the receipts that each filter value selects. The page
//! intersects those lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Read,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    assets, cards, history,
    status::{StatusResponse, build_ledger_status},
};
use crate::{
    config::Settings,
    domain::Seq,
    ledger::{Ledger, LedgerDirectory, ReceiptFilter},
    queue::{ClientRole, IssueCatalog, Queue, QueueFilterArgs, ReceiptFilterArgs},
    report::Stats,
    system::files,
};

/// The number of cards, from the start of the queue, that are exported.
const MAX_CARD_COUNT: usize = 2000;
/// The number of receipts, from the end of the ledger, that get a history file.
const MAX_HISTORY_COUNT: u32 = 20_000;
/// Each history file repeats this many receipts on each side, so it is small to keep the export linear in size.
const MAX_NEIGHBOUR_COUNT: usize = 10;
const TIME_FILTER_VALUES: [&str; 11] =
    ["today", "yesterday", "1h", "12h", "24h", "1d", "7d", "14d", "30d", "90d", "365d"];
const RECEIPT_KINDS: [&str; 6] = ["decision", "failure", "review", "action", "outcome", "note"];

/// The file `api/selections`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ReceiptSelections(BTreeMap<String, Vec<(Seq, Seq)>>);

/// The file `api/queue`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ExportedQueue {
    selections: BTreeMap<String, Vec<Seq>>,
    #[cfg_attr(test, ts(type = "Array<Card>"))]
    receipts: Vec<Box<RawValue>>,
}

/// Writes the site to `output_directory`, and returns the last `seq`. Fails if the ledger is private without
/// `allow_private`, or if the export would overwrite other files.
pub fn export_site(settings: &Settings, output_directory: &Path, allow_private: bool) -> Result<Seq> {
    let ledger = Ledger::new(settings.resolve_ledger_directory(), None, settings.clock.clone());
    let was_public = ledger.is_public();
    let index = ledger.read_index()?;
    ensure!(
        allow_private || (was_public && !index.is_private()),
        "this ledger is private, and anyone can read a static site: pass --public to export it anyway"
    );
    ensure_safe_to_overwrite(output_directory)?;
    let cache = settings.open_cache();
    let configs = settings.resolve_repository_configs()?;
    let catalog = IssueCatalog::new(&index, &cache, &configs, settings.clock.now());
    let stats = Stats::new(&catalog, &ReceiptFilter::default(), &settings.resolve_budgets())?;
    let exporter = SiteExporter { catalog: &catalog, directory: &ledger.directory, output_directory };
    exporter.write_site(&stats).with_context(|| format!("cannot write the site to {}", output_directory.display()))?;
    Ok(index.last_seq())
}

/// Fails if `output_directory` is not an earlier export, and has a file that the export would write or delete.
fn ensure_safe_to_overwrite(output_directory: &Path) -> Result<()> {
    if !output_directory.join("api/status").exists() {
        let own_names = ["ledger.jsonl", "texts", "api", "checkpoint"].map(String::from);
        for name in own_names.into_iter().chain(assets::list_files().map(|(name, _)| name)) {
            ensure!(
                output_directory.join(&name).symlink_metadata().is_err(),
                "{} already contains {name}, which the export would overwrite: choose an empty directory",
                output_directory.display()
            );
        }
    }
    ensure!(
        !output_directory.join("append.lock").exists(),
        "{} is a ledger directory: choose an empty directory",
        output_directory.display()
    );
    Ok(())
}

struct SiteExporter<'a> {
    catalog: &'a IssueCatalog<'a>,
    directory: &'a LedgerDirectory,
    output_directory: &'a Path,
}

impl SiteExporter<'_> {
    fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        files::write_atomically(&self.output_directory.join(name), content.as_ref())
    }

    fn write_json(&self, name: &str, body: &impl Serialize) -> Result<()> {
        self.write_file(name, serde_json::to_vec(body)?)
    }

    fn write_site(&self, stats: &Stats) -> Result<()> {
        let index = self.catalog.index;
        // Exports of older releases contain stored texts and threads, which must not stay public.
        for path in ["api/history", "api/issue", "api/story", "texts"].map(|name| self.output_directory.join(name)) {
            if path.exists() {
                fs::remove_dir_all(&path)?;
            }
        }
        fs::create_dir_all(self.output_directory.join("api/history"))?;

        let mut status = build_ledger_status(index);
        status.exported = Some(self.catalog.now);
        self.write_json("api/status", &status)?;
        self.write_json("api/stats", stats)?;
        self.write_json("api/selections", &self.build_receipt_selections(&status, stats)?)?;
        self.write_file("checkpoint", format!("{}\n", index.chain.head))?;
        if !self.output_directory.join(".nojekyll").exists() {
            self.write_file(".nojekyll", "")?;
        }
        for (name, bytes) in assets::list_files() {
            self.write_file(&name, bytes)?;
        }
        files::write_atomically(
            &self.output_directory.join("ledger.jsonl"),
            File::open(self.directory.ledger_path())?.take(index.byte_count()),
        )?;
        ((index.last_seq() - MAX_HISTORY_COUNT).0 + 1..=index.last_seq().0).into_par_iter().map(Seq).try_for_each(
            |seq| {
                let history = history::build_history_response(
                    self.catalog,
                    self.directory,
                    seq,
                    ClientRole::Anonymous,
                    MAX_NEIGHBOUR_COUNT,
                )?;
                self.write_json(&format!("api/history/{seq}"), &history)
            },
        )?;
        self.write_queue()
    }

    /// Maps each `name=value` to the ranges of receipts that the filter selects, each as its first and last `seq`.
    fn build_receipt_selections(&self, status: &StatusResponse, stats: &Stats) -> Result<ReceiptSelections> {
        let to_values = |names: &BTreeSet<String>| names.iter().cloned().map(Value::from).collect();
        let values: [(&str, Vec<Value>); 9] = [
            ("repo", to_values(&status.repos)),
            ("verdict", to_values(&status.verdicts)),
            ("model", to_values(&status.models)),
            ("by", to_values(&status.reviewers)),
            ("kind", RECEIPT_KINDS.map(Into::into).into()),
            ("priority", (1..=5).map(Into::into).collect()),
            ("failed_calls", vec![true.into()]),
            ("since", TIME_FILTER_VALUES.map(Into::into).into()),
            ("until", TIME_FILTER_VALUES.map(Into::into).into()),
        ];
        let mut selections = BTreeMap::new();
        for (name, value) in values.iter().flat_map(|(name, values)| values.iter().map(move |value| (*name, value))) {
            let filter =
                serde_json::from_value::<ReceiptFilterArgs>(json!({ name: value }))?.parse_filters(self.catalog.now)?;
            selections.insert(
                format_selection_key(name, value),
                group_into_ranges(&self.catalog.index.select_receipts(&filter, Seq::MAX, usize::MAX)?),
            );
        }
        for finding in &stats.findings {
            selections
                .insert(format_selection_key("finding", &json!(finding.id)), group_into_ranges(&finding.receipts));
        }
        Ok(ReceiptSelections(selections))
    }

    fn select_decisions(&self, filters: Value) -> Result<Vec<Seq>> {
        let query = serde_json::from_value::<QueueFilterArgs>(filters)?
            .parse_filters(ReceiptFilter::default(), self.catalog.now)?;
        Ok(Queue::new(self.catalog, &query)?.decisions)
    }

    fn write_queue(&self) -> Result<()> {
        let mut exported = self.select_decisions(json!({ "all": true }))?;
        exported.truncate(MAX_CARD_COUNT);
        let selections = self.build_queue_selections(&exported)?;
        let receipts = cards::serialize_cards(self.catalog, &exported, ClientRole::Anonymous)?;
        self.write_json("api/queue", &ExportedQueue { selections, receipts })
    }

    /// Maps each `name=value` to the exported cards that the queue filter selects, in that filter's order.
    fn build_queue_selections(&self, exported: &[Seq]) -> Result<BTreeMap<String, Vec<Seq>>> {
        let is_exported = self.catalog.index.build_seq_mask(exported);
        let filter_values = [
            ("sort", json!(["urgency", "age", "newest", "upvotes"])),
            ("is", json!(["issue", "pr"])),
            ("newer", json!(TIME_FILTER_VALUES)),
            ("older", json!(TIME_FILTER_VALUES)),
            ("min_confidence", json!([0.5, 0.7, 0.9])),
            ("max_confidence", json!([0.5, 0.7, 0.9])),
        ];
        let mut filters = Vec::new();
        for (name, values) in &filter_values {
            filters.extend(values.as_array().into_iter().flatten().map(|value| (*name, value)));
        }
        let select_cards = |(name, value): (&str, &Value)| {
            let mut decisions = self.select_decisions(json!({ "all": true, name: value }))?;
            decisions.retain(|seq| is_exported[seq.as_usize()]);
            Ok((format_selection_key(name, value), decisions))
        };
        filters.into_par_iter().map(select_cards).collect()
    }
}

fn format_selection_key(name: &str, value: &Value) -> String {
    format!("{name}={}", value.as_str().map_or(value.to_string(), Into::into)).to_lowercase()
}

fn group_into_ranges(newest_first: &[Seq]) -> Vec<(Seq, Seq)> {
    newest_first.chunk_by(|newer, older| *newer == *older + 1).map(|run| (run[run.len() - 1], run[0])).collect()
}
