//! Synchronizes the local ledger with its replica.

use anyhow::{Context, Result, bail, ensure};

use super::bucket::{MAX_BATCH_LINES, ReplicaObject, WriteOutcome, compute_last_seq, parse_bundle};
use crate::{
    domain::{Hash, Seq},
    ledger::{
        Receipt, Replica,
        format::{chain::ChainSegment, row::Row},
        local::files::LocalLedger,
        storage::snapshot::Block,
    },
};

const PACK_LINES: u32 = MAX_BATCH_LINES as u32;

/// One synchronization. The caller holds the append lock.
pub struct ReplicaSync<'a> {
    pub local: &'a LocalLedger,
    pub replica: &'a Replica,
}

impl ReplicaSync<'_> {
    /// Downloads the lines that only the replica has, and uploads those that only the directory has.
    pub fn synchronize_lines(&self) -> Result<()> {
        let replica = self.replica;
        let local_last = self.local.read_index()?.last_seq();
        let newest_segment = *replica.newest_segment.lock().expect("no writer panics");
        // The remembered segment is valid only while the local ledger still has its lines.
        let (newest_first, newest_last) =
            if newest_segment.1 <= local_last { newest_segment } else { (Seq::NONE, Seq::NONE) };
        let segments = replica.list_objects("segments", newest_first)?;
        let packs = if local_last.0 >= PACK_LINES || segments.len() > 1 {
            replica.list_objects("packs", Seq::NONE)?
        } else {
            Vec::new()
        };
        let replica_last = match segments.last() {
            Some(segment) if segment.first == newest_first => newest_last,
            Some(segment) => {
                let replica_last = self.download_lines(&select_objects(&segments, &packs, local_last), local_last)?;
                *replica.newest_segment.lock().expect("no writer panics") = (segment.first, replica_last);
                replica_last
            }
            None => Seq::NONE,
        };
        self.upload_after(replica_last)?;
        // Packs only make a restore faster.
        if let Err(error) = self.add_packs(&packs) {
            tracing::warn!("cannot compact the replica: {error:#}");
        }
        Ok(())
    }

    /// Uploads the local lines after `replica_last`.
    fn upload_after(&self, replica_last: Seq) -> Result<()> {
        let local_last = self.local.read_index()?.last_seq();
        for first in (replica_last + 1).iter_through(local_last).step_by(MAX_BATCH_LINES) {
            let last = local_last.min(first + PACK_LINES - 1);
            let pushed =
                self.upload_with_texts(first, last, |lines, texts| self.replica.push_segment(first, lines, texts))?;
            ensure!(
                pushed != WriteOutcome::Conflict,
                "another instance wrote line {first} of the replica first: try again"
            );
        }
        Ok(())
    }

    fn add_packs(&self, existing: &[ReplicaObject]) -> Result<()> {
        let pack_count = self.local.read_index()?.last_seq().0 / PACK_LINES;
        let pack_starts = (0..pack_count).map(|pack_index| Seq::FIRST + pack_index * PACK_LINES);
        for first in pack_starts.filter(|first| existing.iter().all(|pack| pack.first != *first)) {
            let lines = self.local.read_index()?.read_lines(first, first + PACK_LINES - 1)?;
            self.replica.create_pack(first, &lines)?;
        }
        Ok(())
    }

    /// Verifies and appends the replica's lines after `local_last`. Returns the replica's last line.
    fn download_lines(&self, objects: &[ReplicaObject], local_last: Seq) -> Result<Seq> {
        let mut replica_last = Seq::NONE;
        let mut has_texts = false;
        self.replica.fetch_objects(objects, |fetched| {
            let new_lines = self.verify_new_lines(&fetched, local_last)?;
            replica_last = fetched.last().map_or(replica_last, |(object, bytes)| compute_last_seq(object.first, bytes));
            if new_lines.is_empty() {
                return Ok(());
            }
            if !has_texts {
                self.download_texts(local_last)?;
                has_texts = true;
            }
            if fetched.len() < objects.len() {
                self.local.disk.write(&self.local.directory.restore_marker_path(), b"")?;
            }
            self.local.write_lines(&new_lines)
        })?;
        if self.local.directory.restore_marker_path().exists() {
            std::fs::remove_file(self.local.directory.restore_marker_path())?;
        }
        self.local.ensure_writable().map(|()| replica_last)
    }

    /// Returns the lines that the local ledger lacks. Fails if a line up to `local_last` differs.
    fn verify_new_lines(&self, fetched: &[(&ReplicaObject, Vec<u8>)], local_last: Seq) -> Result<Vec<u8>> {
        let index = self.local.read_index()?;
        let mut segment = ChainSegment::default();
        let mut new_lines = Vec::new();
        let mut next = index.last_seq() + 1;
        for (object, bytes) in fetched {
            ensure!(bytes.ends_with(b"\n"), "the replica's {} is truncated: restore a copy of it", object.path);
            for ((_, line), seq) in (Block { offset: 0, bytes }).iter_lines().zip(object.first.iter_from()) {
                if seq <= local_last && index.read_line(seq)? != line {
                    let directory = self.local.directory.0.display();
                    bail!(
                        "{directory} and the replica differ at line {seq}: move that directory away, or give LEDGER_REPLICA a new prefix"
                    );
                } else if seq >= next {
                    segment.push_line(line, Hash::digest_line(line), Row::parse(line).as_ref());
                    new_lines.extend([line, b"\n"].concat());
                    next = next + 1;
                }
            }
        }
        let mut chain = index.chain.clone();
        chain.append_segment(segment);
        match chain.corruption {
            Some(corruption) => Err(corruption).context("the replica does not verify: restore a copy of its objects"),
            None => Ok(new_lines),
        }
    }

    fn download_texts(&self, local_last: Seq) -> Result<()> {
        let mut bundles = self.replica.list_objects("texts", local_last - PACK_LINES)?;
        bundles.retain(|bundle| bundle.last > local_last);
        self.replica.fetch_objects(&bundles, |fetched| {
            let texts = fetched.into_iter().map(|(_, bytes)| parse_bundle(&bytes)).collect::<Result<Vec<_>>>()?;
            self.local.store_texts(&texts.iter().flatten().map(String::as_str).collect::<Vec<_>>())
        })
    }

    /// Calls `upload` with the local lines `first` to `last`, and those of their texts that are stored.
    fn upload_with_texts<T>(
        &self,
        first: Seq,
        last: Seq,
        upload: impl FnOnce(&[u8], &[&str]) -> Result<T>,
    ) -> Result<T> {
        let lines = self.local.read_index()?.read_lines(first, last)?;
        let block = Block { offset: 0, bytes: &lines };
        let receipts = block.iter_lines().filter_map(|(_, line)| Receipt::parse(line).ok());
        let texts = receipts
            .flat_map(|receipt| receipt.list_text_hashes())
            .map(|hash| self.local.directory.read_text(hash))
            .collect::<Result<Vec<_>>>()?;
        upload(&lines, &texts.iter().flatten().filter_map(|text| str::from_utf8(text).ok()).collect::<Vec<_>>())
    }
}

/// Returns the fewest objects that contain every line from `local_last` onwards. That line is included, to confirm
/// that both sides have the same ledger.
fn select_objects(segments: &[ReplicaObject], packs: &[ReplicaObject], local_last: Seq) -> Vec<ReplicaObject> {
    let find_segment = |line: Seq| segments.partition_point(|segment| segment.first <= line).saturating_sub(1);
    let mut selected = Vec::new();
    let mut next = local_last.max(Seq::FIRST);
    for pack in packs {
        if (pack.first..=pack.last).contains(&next) {
            selected.push(pack.clone());
            next = pack.last + 1;
        }
    }
    selected.extend_from_slice(&segments[find_segment(next)..]);
    selected
}
