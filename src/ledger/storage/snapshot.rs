//! Reads `ledger.jsonl` in blocks of complete lines, in parallel, and delivers the results in order.

use std::{
    fs::File,
    io,
    ops::{ControlFlow, Range},
    os::unix::fs::FileExt,
    sync::mpsc::sync_channel,
    thread,
};

use anyhow::{Context, Result};
use memchr::{memchr, memchr_iter, memrchr};

use crate::ledger::{LedgerDirectory, format::row::Row};

/// Small enough to stay in a core's cache between reading and parsing.
const BLOCK_BYTES: u64 = 256 << 10;
/// Far above the size of any receipt. A longer line is truncated, and so counts as corrupt.
pub const MAX_LINE_BYTES: usize = 1 << 20;
/// The bytes that are first read beyond a block, to find the end of its last line.
const INITIAL_OVERHANG_BYTES: usize = 4096;
const MAX_THREADS: usize = 4;

/// The direction in which the file is read.
#[derive(Clone, Copy, PartialEq)]
pub enum ScanOrder {
    OldestFirst,
    NewestFirst,
}

impl ScanOrder {
    /// Returns the blocks of the file up to byte `end`, in this order.
    pub fn list_blocks(self, end: u64) -> Vec<Range<u64>> {
        let mut blocks = split_into_blocks(0..end);
        if self == Self::NewestFirst {
            blocks.reverse();
        }
        blocks
    }
}

/// Splits a byte range into blocks. A line belongs to the block in which it starts.
pub fn split_into_blocks(range: Range<u64>) -> Vec<Range<u64>> {
    range.clone().step_by(BLOCK_BYTES as usize).map(|start| start..range.end.min(start + BLOCK_BYTES)).collect()
}

/// Complete lines, and the file offset of the first one.
pub struct Block<'a> {
    pub offset: u64,
    pub bytes: &'a [u8],
}

impl<'a> Block<'a> {
    /// Iterates over each line's offset and its bytes without the newline.
    pub fn iter_lines(&self) -> impl Iterator<Item = (u64, &'a [u8])> + use<'a> {
        let Self { offset, bytes } = *self;
        let mut start = 0;
        let lacks_final_newline = bytes.last().is_some_and(|last| *last != b'\n').then_some(bytes.len());
        memchr_iter(b'\n', bytes).chain(lacks_final_newline).map(move |end| {
            let line = (offset + start as u64, &bytes[start..end]);
            start = end + 1;
            line
        })
    }
}

/// The ledger as it was when opened. Later appends are not visible.
pub struct Snapshot {
    pub directory: LedgerDirectory,
    pub file: File,
    /// The offset after the last complete line.
    pub end: u64,
    /// The bytes after `end`, left by an interrupted write.
    pub torn_tail: Vec<u8>,
    /// Whether the last complete line has no newline.
    pub lacks_final_newline: bool,
}

impl Snapshot {
    /// Opens the ledger, and finds the end of its last complete line.
    pub fn open(directory: &LedgerDirectory) -> Result<Self> {
        Self::open_file(directory).with_context(|| format!("cannot read {}", directory.ledger_path().display()))
    }

    /// Like [`Self::open`], with an error that says how to create a ledger if `directory` has none.
    pub fn open_existing(directory: &LedgerDirectory) -> Result<Self> {
        directory.ensure_ledger_exists()?;
        Self::open(directory)
    }

    fn open_file(directory: &LedgerDirectory) -> io::Result<Self> {
        let file = File::open(directory.ledger_path())?;
        // A writer holds this lock from its write to its sync.
        file.lock_shared()?;
        // A writer that was killed in between left lines that must be synced before they are shown.
        // This fails on read-only media, where nothing is pending.
        let _ = file.sync_data();
        let length = file.metadata()?.len();
        let mut tail = read_at(&file, length.saturating_sub(1)..length)?;
        if tail != b"\n" {
            tail = read_at(&file, length.saturating_sub(MAX_LINE_BYTES as u64)..length)?;
        }
        file.unlock()?;
        let mut torn_tail = tail.split_off(memrchr(b'\n', &tail).map_or(0, |newline| newline + 1));
        let lacks_final_newline = Row::parse(&torn_tail).is_some() || torn_tail.len() == MAX_LINE_BYTES;
        if lacks_final_newline {
            torn_tail.clear();
        }
        Ok(Self {
            directory: directory.clone(),
            file,
            end: length - torn_tail.len() as u64,
            torn_tail,
            lacks_final_newline,
        })
    }

    /// Reads a byte range of the file.
    pub fn read_bytes(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        read_at(&self.file, range)
    }

    /// Processes `blocks` in parallel, and passes the results to `consume` in order, until it breaks. Each thread has
    /// its own worker.
    pub fn scan_blocks<T: Send, W: FnMut(Block) -> T>(
        &self,
        blocks: &[Range<u64>],
        create_worker: impl Fn() -> W + Sync,
        mut consume: impl FnMut(T) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let process_block = |block: &Range<u64>, worker: &mut W, buffer: &mut Vec<u8>| {
            self.read_block(block.clone(), buffer).map(worker).context("cannot read the ledger")
        };
        // The first block often satisfies the caller, and then no thread is needed.
        let [first, others @ ..] = blocks else { return Ok(()) };
        if consume(process_block(first, &mut create_worker(), &mut Vec::new())?)?.is_break() || others.is_empty() {
            return Ok(());
        }
        let thread_count = thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        thread::scope(|scope| {
            let spawn_worker = |thread_index: usize| {
                let (sender, results) = sync_channel(8);
                let create_worker = &create_worker;
                let process_block = &process_block;
                scope.spawn(move || {
                    let mut worker = create_worker();
                    let mut buffer = Vec::new();
                    let mut assigned = others.iter().skip(thread_index).step_by(thread_count);
                    assigned.all(|block| sender.send(process_block(block, &mut worker, &mut buffer)).is_ok())
                });
                results
            };
            let queues: Vec<_> = (0..thread_count).map(spawn_worker).collect();
            for queue in queues.iter().cycle().take(others.len()) {
                if consume(queue.recv()??)?.is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Reads the complete lines that start in `range`.
    fn read_block<'a>(&self, range: Range<u64>, buffer: &'a mut Vec<u8>) -> io::Result<Block<'a>> {
        // The byte before the range shows whether a line starts at its first byte.
        let read_from = range.start.saturating_sub(1);
        let last_range_byte = (range.end - 1 - read_from) as usize;
        let mut overhang = INITIAL_OVERHANG_BYTES;
        let lines = loop {
            buffer.resize((self.end.min(range.end + overhang as u64) - read_from) as usize, 0);
            self.file.read_exact_at(buffer, read_from)?;
            let after_newline = memchr(b'\n', &buffer[..last_range_byte]).map(|newline| newline + 1);
            // One long line may cover the whole range.
            let Some(start) = (range.start == 0).then_some(0).or(after_newline) else { break 0..0 };
            match memchr(b'\n', &buffer[last_range_byte..]) {
                Some(newline) => break start..last_range_byte + newline + 1,
                None if overhang >= MAX_LINE_BYTES => break start..buffer.len(),
                None => overhang *= 16,
            }
        };
        Ok(Block { offset: read_from + lines.start as u64, bytes: &buffer[lines] })
    }
}

fn read_at(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_read_once_at_any_block_boundary() {
        let mut random = fastrand::Rng::with_seed(7);
        for max_line_length in [2, 700, 3 * BLOCK_BYTES as usize] {
            let temporary = tempfile::tempdir().unwrap();
            let directory = LedgerDirectory(temporary.path().into());
            let mut lines = Vec::new();
            let mut size = 0;
            while size < 3 * BLOCK_BYTES as usize + max_line_length {
                lines.push(vec![b'a' + random.u8(..26); random.usize(..max_line_length)]);
                size += lines[lines.len() - 1].len() + 1;
            }
            std::fs::write(directory.ledger_path(), [lines.join(&b'\n'), vec![b'\n']].concat()).unwrap();
            let snapshot = Snapshot::open(&directory).unwrap();
            for order in [ScanOrder::OldestFirst, ScanOrder::NewestFirst] {
                let mut blocks = Vec::new();
                let worker = |block: Block| block.iter_lines().map(|(_, line)| line.to_vec()).collect::<Vec<_>>();
                let consume = |block| {
                    blocks.insert(if order == ScanOrder::OldestFirst { blocks.len() } else { 0 }, block);
                    Ok(ControlFlow::Continue(()))
                };
                snapshot.scan_blocks(&order.list_blocks(snapshot.end), || worker, consume).unwrap();
                assert!(blocks.concat() == lines);
            }
        }
    }
}
