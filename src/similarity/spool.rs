//! Buffers chunks of terms in an anonymous temporary file, since they may not all fit in memory.

use std::{fs::File, io::Write, ops::Range, os::unix::fs::FileExt, path::Path};

use anyhow::Result;

use super::vectors::Terms;

/// An append-only sequence of chunks on disk. The file is deleted on drop.
pub struct TermSpool {
    file: File,
    byte_ranges: Vec<Range<usize>>,
}

impl TermSpool {
    /// Creates the temporary file in `directory`.
    pub fn new(directory: &Path) -> Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(directory)?, byte_ranges: Vec::new() })
    }

    /// Serializes `chunk` and appends it to the file.
    pub fn push_chunk(&mut self, chunk: &[Terms]) -> Result<()> {
        let bytes = postcard::to_vec(chunk)?;
        self.file.write_all(&bytes)?;
        let start = self.byte_ranges.last().map_or(0, |last| last.end);
        self.byte_ranges.push(start..start + bytes.len());
        Ok(())
    }

    /// Reads the chunks back in insertion order.
    pub fn iter_chunks(&self) -> impl Iterator<Item = Result<Vec<Terms>>> {
        self.byte_ranges.iter().map(|range| {
            let mut bytes = vec![0; range.len()];
            self.file.read_exact_at(&mut bytes, range.start as u64)?;
            Ok(postcard::from_bytes(&bytes)?)
        })
    }
}
