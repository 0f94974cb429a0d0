//! The files of a ledger directory, and the locks with which processes share it.

use std::{
    error::Error,
    fs::{self, File, OpenOptions, TryLockError},
    io::{ErrorKind, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};

use crate::{
    domain::Hash,
    ledger::{Receipt, ReceiptText, Record},
    system::error::HintContext,
};

/// The rules that make the directory safe to commit. Stored texts are excluded, since Git's history cannot be
/// redacted.
const GIT_RULES: [(&str, &[&str]); 2] = [
    (".gitignore", &["/token", "/cache/", "/*.lock", "/claims/", "/unrecorded/", "/last-seen", "/texts/"]),
    (".gitattributes", &["/ledger.jsonl -text"]),
];

/// The path of a ledger directory.
#[derive(Clone, Debug)]
pub struct LedgerDirectory(pub PathBuf);

/// An exclusive file lock. It is held until its `File` is dropped.
#[derive(Clone, Copy)]
pub enum LockKind {
    /// Held during a scan, and for any other write to the cache.
    Scan,
    /// Held while reviews are validated and stored.
    Review,
    /// Held while one review is sent.
    Gate,
    /// Held while lines are appended.
    Append,
}

impl LedgerDirectory {
    /// The file of receipts.
    pub fn ledger_path(&self) -> PathBuf {
        self.0.join("ledger.jsonl")
    }

    /// The cache directory.
    pub fn cache_path(&self) -> PathBuf {
        self.0.join("cache")
    }

    /// The file with the generated access token.
    pub fn token_path(&self) -> PathBuf {
        self.0.join("token")
    }

    /// A file whose modification time is that of the last write to a forge.
    pub fn last_write_path(&self) -> PathBuf {
        self.0.join("pace.lock")
    }

    /// A file that exists while a restore from the replica is incomplete.
    pub(in crate::ledger) fn restore_marker_path(&self) -> PathBuf {
        self.0.join("restoring.lock")
    }

    /// A file that exists while a repository is known to be private, and no receipt records that yet.
    pub(in crate::ledger) fn private_marker_path(&self) -> PathBuf {
        self.0.join("private.lock")
    }

    /// The file with the newest checkpoint that `serve` saw.
    pub(in crate::ledger) fn last_seen_path(&self) -> PathBuf {
        self.0.join("last-seen")
    }

    /// The directory of the gate's claims, if there is no replica.
    pub(in crate::ledger) fn claims_path(&self) -> PathBuf {
        self.0.join("claims")
    }

    /// The directory of usage journals.
    pub(in crate::ledger) fn unrecorded_usage_path(&self) -> PathBuf {
        self.0.join("unrecorded")
    }

    /// The directory of stored texts.
    pub fn texts_path(&self) -> PathBuf {
        self.0.join("texts")
    }

    /// A file that exists if `texts/` is known to be incomplete.
    pub fn partial_marker_path(&self) -> PathBuf {
        self.texts_path().join("PARTIAL")
    }

    /// The file of the stored text with `hash`.
    pub fn text_path(&self, hash: Hash) -> PathBuf {
        self.texts_path().join(hash.to_string())
    }

    /// Reads a stored text; `None` if it was redacted or never copied here.
    pub fn read_text(&self, hash: Hash) -> Result<Option<Vec<u8>>> {
        match fs::read(self.text_path(hash)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {}", self.text_path(hash).display())),
        }
    }

    /// Fails unless the directory contains `ledger.jsonl`.
    pub fn ensure_ledger_exists(&self) -> Result<()> {
        let path = self.ledger_path();
        ensure!(!self.0.is_file(), "{} is a file: give the directory that contains ledger.jsonl", self.0.display());
        ensure!(
            path.exists(),
            "there is no {}: create one with `triage-ledger run owner/repo`, or give --ledger",
            path.display()
        );
        Ok(())
    }

    /// Adds this directory and the next step to the error of a write in it.
    pub fn check_write<T>(&self, result: Result<T, impl Into<Box<dyn Error + Send + Sync>>>) -> Result<T> {
        result.with_hint(
            || format!("cannot write in {}", self.0.display()),
            "fix that, or choose another directory with --ledger",
        )
    }

    /// Creates `ledger.jsonl` and the Git rules, where they are missing.
    pub fn create(&self) -> Result<()> {
        for (name, rules) in GIT_RULES {
            let path = self.0.join(name);
            let content = fs::read_to_string(&path).unwrap_or_default();
            let missing = rules.iter().filter(|rule| !content.lines().any(|line| line == **rule));
            let missing: String = missing.map(|rule| format!("{rule}\n")).collect();
            if !missing.is_empty() {
                let separator = if content.is_empty() || content.ends_with('\n') { "" } else { "\n" };
                write!(OpenOptions::new().create(true).append(true).open(path)?, "{separator}{missing}")?;
            }
        }
        OpenOptions::new().create(true).append(true).open(self.ledger_path())?;
        Ok(())
    }

    fn open_lock_file(&self, lock: LockKind) -> Result<File> {
        let name = match lock {
            LockKind::Scan => "scan.lock",
            LockKind::Review => "review.lock",
            LockKind::Gate => "gate.lock",
            LockKind::Append => "append.lock",
        };
        let open_file = |()| OpenOptions::new().create(true).append(true).open(self.0.join(name));
        self.check_write(fs::create_dir_all(&self.0).and_then(open_file))
    }

    /// Acquires `lock`, blocking until it is free.
    pub fn lock(&self, lock: LockKind) -> Result<File> {
        let file = self.open_lock_file(lock)?;
        file.lock()?;
        Ok(file)
    }

    /// Acquires `lock`; `None` if it is already held.
    pub fn try_lock(&self, lock: LockKind) -> Result<Option<File>> {
        let file = self.open_lock_file(lock)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

impl LedgerDirectory {
    /// Returns a receipt's text in its stored form; `None` if it has none, or the text is not in this directory.
    pub fn read_receipt_text_bytes(&self, receipt: &Receipt) -> Result<Option<Vec<u8>>> {
        let inline_text = match (&receipt.record, receipt.receipt_text_hash()) {
            (_, Some(hash)) => return self.read_text(hash),
            (Record::Decision(record), None) => {
                ReceiptText::serialize_decision_text(record.short.as_deref(), record.reply.as_deref())
            }
            (Record::Review(record), None) => ReceiptText::serialize_review_text(record.comment.as_deref(), None),
            _ => return Ok(None),
        };
        Ok(Some(inline_text.into_bytes()))
    }
}
