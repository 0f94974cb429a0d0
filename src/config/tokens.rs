//! The access tokens of the reviewers.

use std::{fs, io::Write, os::unix::fs::OpenOptionsExt};

use anyhow::Result;
use subtle::ConstantTimeEq;

use super::{OWNER, Settings};
use crate::{
    domain::Hash,
    ledger::{LedgerDirectory, LockKind},
    system::files,
};

const GENERATED_TOKEN_BYTES: usize = 24;

/// The tokens that the server accepts.
pub struct AccessTokens {
    /// Each reviewer's name and token.
    reviewers: Vec<(String, String)>,
    /// Reads everything, and writes nothing.
    read_token: Option<String>,
    /// The variable or the file that holds the tokens.
    pub location: String,
}

impl AccessTokens {
    /// Uses the tokens of the settings, or else the token file in the ledger directory.
    pub fn new(settings: &Settings) -> Result<Self> {
        let reviewers = settings.parse_tokens()?;
        let read_token = settings.variables.get("LEDGER_READ_TOKEN");
        if let Some(read_token) = &read_token {
            anyhow::ensure!(
                read_token.is_ascii(),
                "LEDGER_READ_TOKEN may contain only ASCII letters, digits and punctuation"
            );
            anyhow::ensure!(
                reviewers.iter().all(|(_, token)| token != read_token),
                "LEDGER_READ_TOKEN equals a reviewer's access token, so it could write: choose another value"
            );
        }
        if !reviewers.is_empty() {
            let variable =
                if reviewers[0].0 == OWNER && reviewers.len() == 1 { "LEDGER_TOKEN" } else { "LEDGER_TOKENS" };
            return Ok(Self { reviewers, read_token, location: variable.into() });
        }
        let directory = settings.resolve_ledger_directory();
        Ok(Self {
            reviewers: vec![(OWNER.into(), load_or_create_token(&directory)?)],
            read_token,
            location: directory.token_path().display().to_string(),
        })
    }

    /// Returns the token of the reviewer named [`OWNER`], if there is one.
    pub fn find_owner_token(&self) -> Option<&str> {
        self.reviewers.iter().find(|(name, _)| name == OWNER).map(|(_, token)| token.as_str())
    }

    /// Returns the name of the reviewer whose access token is `token`.
    pub fn find_reviewer(&self, token: &str) -> Option<&str> {
        self.reviewers.iter().find(|(_, expected)| is_same_token(expected, token)).map(|(name, _)| name.as_str())
    }

    /// Whether `token` is a reviewer's access token or the read token.
    pub fn allows_reading(&self, token: &str) -> bool {
        self.find_reviewer(token).is_some()
            || self.read_token.as_ref().is_some_and(|expected| is_same_token(expected, token))
    }
}

/// Returns the token in `directory`, and generates one if there is none.
fn load_or_create_token(directory: &LedgerDirectory) -> Result<String> {
    let _lock = directory.lock(LockKind::Append)?;
    let stored =
        if directory.token_path().exists() { files::read_text_file(&directory.token_path())? } else { String::new() };
    if !stored.trim().is_empty() {
        anyhow::ensure!(
            stored.is_ascii(),
            "an access token may contain only ASCII letters, digits and punctuation: change or delete {}",
            directory.token_path().display()
        );
        return Ok(stored.trim().into());
    }
    let mut random_bytes = [0; GENERATED_TOKEN_BYTES];
    getrandom::fill(&mut random_bytes).map_err(anyhow::Error::msg)?;
    directory.check_write(directory.create())?;
    let file = fs::OpenOptions::new().create(true).append(true).mode(0o600).open(directory.token_path());
    directory.check_write(file.and_then(|mut file| writeln!(file, "{}", hex::encode(random_bytes))))?;
    Ok(hex::encode(random_bytes))
}

/// Compares hashes in constant time, so that timing reveals not even a length.
fn is_same_token(expected: &str, offered: &str) -> bool {
    Hash::digest(expected).to_hex().ct_eq(&Hash::digest(offered).to_hex()).into()
}
