//! The structure of `triage-ledger.toml`.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, anyhow};
use serde::Deserialize;

use crate::{domain::secrets::mask_secrets, model::Protocol, system::files};

/// Each type name that the parser reports, with a description for users.
const TYPE_DESCRIPTIONS: [(&str, &str); 8] = [
    ("a sequence", "a list in square brackets, such as [\"a\", \"b\"]"),
    ("a string", "text in quotes"),
    ("a boolean", "true or false, without quotes"),
    ("u64", "a whole number from 0 up, without quotes"),
    ("u32", "a whole number from 0 up, without quotes"),
    ("f64", "a number, without quotes"),
    ("a map", "a table, under a [heading] or in curly brackets"),
    ("struct", "a table, under a [heading] or in curly brackets"),
];

/// The whole file. `docs/settings.md` describes each key.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SettingsFile {
    pub ledger: Option<String>,
    pub sources: Vec<String>,
    pub schedule: Option<String>,
    pub listen: Option<String>,
    pub replica: Option<String>,
    pub github_api_url: Option<String>,
    pub forgejo_url: Option<String>,
    pub categories: Vec<String>,
    pub maintainers: Vec<String>,
    pub waiting_label: Option<String>,
    pub waiting_days: Option<u32>,
    pub models: Vec<String>,
    pub encoder: Option<String>,
    pub protocol: Option<Protocol>,
    pub timeout: Option<f64>,
    pub requests_per_day: Option<u64>,
    pub tokens_per_day: Option<u64>,
    pub dollars_per_day: Option<f64>,
    pub providers: Vec<ProviderTable>,
    pub repos: BTreeMap<String, RepoTable>,
}

/// One `[[providers]]` table.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderTable {
    pub name: Option<String>,
    pub base_url: String,
    pub key_variable: Option<String>,
    pub models: Vec<String>,
    pub protocol: Option<Protocol>,
    pub requests_per_minute: Option<u32>,
    pub requests_per_day: Option<u64>,
    pub tokens_per_day: Option<u64>,
    pub dollars_per_day: Option<f64>,
    #[serde(default)]
    pub allow_private: bool,
}

/// One `[repos."owner/name"]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RepoTable {
    pub categories: BTreeMap<String, CategoryTable>,
    pub never_suggest: Vec<String>,
    pub instructions: String,
    pub pull_requests: Option<bool>,
    pub bots: bool,
    pub maintainers: Vec<String>,
    pub waiting_label: Option<String>,
    pub waiting_days: Option<u32>,
    pub replies: BTreeMap<String, String>,
}

/// One entry of a repository's `categories`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CategoryTable {
    pub description: String,
    pub labels: Vec<String>,
}

impl SettingsFile {
    /// Parses the file, or returns the defaults if it does not exist. An error names the line.
    pub fn read(path: &Path) -> Result<Self> {
        let text = if path.exists() { files::read_text_file(path)? } else { String::new() };
        // The library's own message quotes the line, which may contain an API key.
        toml::from_str(&text).map_err(|error| {
            let before = &text[..error.span().map_or(0, |span| span.start)];
            let line = before.matches('\n').count() + 1;
            anyhow!("{}, line {line}: {}", path.display(), reword_parse_error(error.message(), before))
        })
    }
}

/// `before` is the text of the file up to the position of the error.
fn reword_parse_error(message: &str, before: &str) -> String {
    let expected = message.strip_prefix("invalid ").and_then(|rest| rest.rsplit_once("expected "));
    let known =
        expected.and_then(|(_, type_name)| TYPE_DESCRIPTIONS.iter().find(|(name, _)| type_name.starts_with(name)));
    let Some((_, description)) = known else { return mask_secrets(message) };
    match before.rsplit('\n').next().and_then(|line| line.split_once('=')) {
        Some((key, _)) => format!("`{}` must be {description}", key.trim()),
        None => format!("this must be {description}"),
    }
}
