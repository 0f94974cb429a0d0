//! Checks each line's format, `seq` and `prev`, one block at a time.

use std::{fmt, str::FromStr};

use super::{
    receipt::FORMAT_VERSION,
    row::{RawField, Row},
};
use crate::domain::{Hash, Seq};

/// A line's number and hash. The hash covers that line and all lines before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Checkpoint {
    pub seq: Seq,
    pub hash: Hash,
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.seq, self.hash)
    }
}

impl FromStr for Checkpoint {
    type Err = &'static str;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        const EXPECTED_FORMAT: &str = "expected a line number and a SHA-256, as `triage-ledger checkpoint` prints them";
        let [seq, hash] = line.split_whitespace().collect::<Vec<_>>()[..] else { return Err(EXPECTED_FORMAT) };
        Ok(Self { seq: seq.parse().or(Err(EXPECTED_FORMAT))?, hash: hash.parse().or(Err(EXPECTED_FORMAT))? })
    }
}

/// The first invalid line, and what is wrong with it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the ledger is corrupt at line {line}: {problem}")]
pub struct Corruption {
    pub line: Seq,
    pub kind: CorruptionKind,
    pub problem: String,
}

impl Corruption {
    /// Creates a corruption of kind [`CorruptionKind::InvalidLine`].
    pub fn new(line: Seq, problem: impl Into<String>) -> Self {
        Self { line, kind: CorruptionKind::InvalidLine, problem: problem.into() }
    }

    /// Returns the first line that may have been changed.
    pub fn find_first_suspect_line(&self) -> Seq {
        match self.kind {
            CorruptionKind::InvalidLine => self.line,
            CorruptionKind::BrokenLink => self.line - 1,
        }
    }
}

/// Which lines a [`Corruption`] concerns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CorruptionKind {
    /// The line itself, or one of its stored texts, is wrong or missing.
    InvalidLine,
    /// Its `prev` is not the hash of the line before, so either of the two was changed.
    BrokenLink,
}

/// Consecutive lines that have been checked against each other, but not against the line before them.
#[derive(Default)]
pub struct ChainSegment {
    /// The first line's `seq` and `prev`.
    first_line_fields: (u64, Vec<u8>),
    line_count: u32,
    last_hash: Hash,
    /// Its `line` counts from the start of the segment.
    corruption: Option<Corruption>,
    max_format_version: u64,
}

impl ChainSegment {
    /// Checks the next line. `row` is `None` if the line is not a JSON object.
    pub fn push_line(&mut self, line: &[u8], hash: Hash, row: Option<&Row>) {
        self.line_count += 1;
        if self.corruption.is_none() {
            self.corruption = self.check_line(line, row).err();
        }
        self.last_hash = hash;
    }

    fn check_line(&mut self, line: &[u8], row: Option<&Row>) -> Result<(), Corruption> {
        let position = Seq(self.line_count);
        if line.ends_with(b"\r") {
            let problem = "it ends in a carriage return, so git or an editor has converted the line endings";
            return Err(Corruption::new(position, problem));
        }
        let row = row.ok_or_else(|| Corruption::new(position, "it is not one JSON object"))?;
        let (format_version, seq) = validate_fields(row)
            .map_err(|field| Corruption::new(position, format!("its `{field}` is missing or malformed")))?;
        self.max_format_version = self.max_format_version.max(format_version);
        let prev = row.prev.strip_quotes().unwrap_or_default().as_bytes();
        if self.line_count == 1 {
            self.first_line_fields = (seq, prev.into());
            return Ok(());
        }
        check_link(
            position,
            seq,
            prev,
            self.first_line_fields.0.saturating_add(u64::from(self.line_count) - 2),
            self.last_hash,
        )
    }
}

/// Returns the line's `v` and `seq`, or the name of the first invalid field.
fn validate_fields(row: &Row) -> Result<(u64, u64), &'static str> {
    let require = |is_valid: bool, field| if is_valid { Ok(()) } else { Err(field) };
    let is_string = |raw: RawField| raw.0.starts_with('"');
    let format_version = row.v.to_number().filter(|v| *v > 0).ok_or("v")?;
    let seq = row.seq.to_number().ok_or("seq")?;
    require(row.ts.to_time().is_some(), "ts")?;
    require(is_string(row.kind), "kind")?;
    require(is_string(row.prev), "prev")?;
    match row.kind.0 {
        _ if format_version > FORMAT_VERSION => {}
        "\"decision\"" => {
            require(is_string(row.verdict), "verdict")?;
            require(is_string(row.prompt_hash), "prompt_hash")?;
            require(is_string(row.model), "model")?;
            require(row.issue_id.to_number().is_some(), "issue_id")?;
        }
        "\"review\"" | "\"action\"" | "\"outcome\"" => {
            require(row.decision.to_number().is_some_and(|decision_seq| decision_seq < seq), "decision")?
        }
        _ => {}
    }
    Ok((format_version, seq))
}

/// Checks the `seq` and `prev` of the line at `position` against the number and hash of the line before it.
fn check_link(position: Seq, seq: u64, prev: &[u8], previous_seq: u64, hash: Hash) -> Result<(), Corruption> {
    match (seq.checked_sub(1) == Some(previous_seq), prev == hash.to_hex()) {
        (true, true) => Ok(()),
        (false, _) => {
            Err(Corruption::new(position, format!("its `seq` is {seq}, so a line was removed, added or moved")))
        }
        _ if previous_seq == 0 => {
            Err(Corruption::new(position, "its `prev` is not 64 zeros, as a first line's must be"))
        }
        _ => Err(Corruption {
            line: position,
            kind: CorruptionKind::BrokenLink,
            problem: format!("its `prev` is not the hash of line {previous_seq}, so one of the two was changed"),
        }),
    }
}

/// The result of checking the ledger from its first line.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    pub head: Checkpoint,
    pub corruption: Option<Corruption>,
    /// The highest `v` on any line.
    pub max_format_version: u64,
}

impl Chain {
    /// Extends the chain by `segment`, and checks the link between them. The first corruption is retained.
    pub fn append_segment(&mut self, segment: ChainSegment) {
        if segment.line_count == 0 {
            return;
        }
        let previous_seq = self.head.seq;
        let link_result = check_link(
            Seq::FIRST,
            segment.first_line_fields.0,
            &segment.first_line_fields.1,
            previous_seq.0.into(),
            self.head.hash,
        );
        let corruption = match (link_result, segment.corruption) {
            (_, Some(first_line_error)) if first_line_error.line == Seq::FIRST => Some(first_line_error),
            (Err(corruption), _) => Some(corruption),
            (Ok(()), inner_error) => inner_error,
        };
        self.corruption = self
            .corruption
            .take()
            .or(corruption.map(|corruption| Corruption { line: previous_seq + corruption.line.0, ..corruption }));
        self.head = Checkpoint { seq: previous_seq + segment.line_count, hash: segment.last_hash };
        self.max_format_version = self.max_format_version.max(segment.max_format_version);
    }
}
