//! Environment variables and `.env`. A variable that is set but empty counts as unset.

use std::{collections::BTreeMap, path::Path, str::FromStr};

use anyhow::{Context, Result, anyhow, ensure};
use dotenv_ng_core::{EnvLoader, EnvSequence, Error};

use crate::system::files;

/// A line of `.env` with any other prefix belongs to another program, and may have any syntax.
const PRODUCT_PREFIXES: [&str; 9] =
    ["LEDGER_", "TRIAGE_", "MODEL_", "GITHUB_", "GH_TOKEN", "FORGEJO_", "WEBHOOK_SECRET", "AWS_", "PORT"];

/// Variables by name, with their values trimmed.
#[derive(Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Returns the process's variables, except those that are not UTF-8.
    pub fn from_environment() -> Self {
        let to_strings = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let mut variables = Self::default();
        variables.insert_missing(std::env::vars_os().filter_map(to_strings));
        variables
    }

    /// Adds the variables in the file `path`, if it exists, that are not set yet.
    pub fn with_file(mut self, path: &Path) -> Result<Self> {
        // A directory named `.env` is a Python virtual environment.
        if path.is_file() {
            let text = files::read_text_file(path)?.replace("\r\n", "\n").replace('\r', "\n");
            let pairs = parse_dotenv(&text, 1).map_err(|error| anyhow!("{}, {error}", path.display()))?;
            self.insert_missing(pairs.into_iter().rev());
        }
        Ok(self)
    }

    fn insert_missing(&mut self, pairs: impl Iterator<Item = (String, String)>) {
        for (name, value) in pairs.filter(|(_, value)| !value.trim().is_empty()) {
            self.0.entry(name).or_insert_with(|| value.trim().into());
        }
    }

    /// Sets the variable `name` to the value of `flag`, if that was given.
    pub fn set_override(&mut self, name: &str, flag: Option<impl ToString>) {
        if let Some(value) = flag {
            self.0.insert(name.into(), value.to_string());
        }
    }

    /// Returns the value of `name`; `None` if it is unset or empty.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    /// Parses the value of `name`. The error states what is `expected`, and never quotes the value, since it may be a
    /// secret.
    pub fn parse_value<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        self.0
            .get(name)
            .map(|value| value.parse().ok().with_context(|| format!("{name} must be {expected}")))
            .transpose()
    }

    /// Splits the value of `name` at commas, and drops empty items.
    pub fn parse_list(&self, name: &str) -> Option<Vec<String>> {
        let items = self.0.get(name)?.split(',').map(str::trim);
        Some(items.filter(|item| !item.is_empty()).map(Into::into).collect())
    }

    /// Returns every variable whose name starts with `prefix`.
    pub fn list_with_prefix(&self, prefix: &str) -> Vec<(String, String)> {
        self.0.clone().into_iter().filter(|(name, _)| name.starts_with(prefix)).collect()
    }
}

/// Skips other programs' lines that the parser rejects. The parser's own errors are not shown, since they quote the
/// line.
fn parse_dotenv(mut text: &str, mut first_line: usize) -> Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    loop {
        let line_index = match EnvLoader::with_reader(text.as_bytes()).sequence(EnvSequence::InputOnly).load() {
            Ok(parsed) => return Ok(pairs.into_iter().chain(parsed).collect()),
            Err(Error::Parse(error, _)) => {
                error.line().saturating_sub(1).min(text.matches('\n').take(error.line()).count())
            }
            Err(_) => return Err(anyhow!("line {first_line}: cannot parse the line")),
        };
        let (before, rest) = text.split_at(text.split_inclusive('\n').take(line_index).map(str::len).sum());
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        let name = line.trim_start().trim_start_matches("export ").trim_start();
        let is_product_variable = PRODUCT_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        ensure!(!is_product_variable, "line {}: expected NAME=value, with every quote closed", first_line + line_index);
        if before.len() < text.len() {
            pairs.extend(parse_dotenv(before, first_line)?);
        }
        text = after;
        first_line += line_index + 1;
    }
}
