//! The settings of the ledger, the forges, the sources and the server.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::Url;

use super::{Variables, file};
use crate::{
    cache::CacheStore,
    forge::{ForgeEndpoint, ForgeRegistry},
    ledger::{Ledger, LedgerDirectory, ReadOnlyLedger, Replica},
    similarity::encoder::Encoder,
    system::{clock::Clock, shutdown::ShutdownToken},
};

const DEFAULT_LEDGER_DIRECTORY: &str = "ledger";
const DEFAULT_GITHUB_API_URL: &str = "https://api.github.com";
const DEFAULT_LISTEN_ADDRESS: &str = "127.0.0.1:7811";
const DEFAULT_SCHEDULE: &str = "*/30 * * * *";
/// The name that goes with `LEDGER_TOKEN`, and the reviewer's name when no other is known.
pub const OWNER: &str = "owner";

/// The variables and the settings file, not yet resolved.
pub struct Settings {
    pub variables: Variables,
    pub clock: Clock,
    pub(super) file: file::SettingsFile,
}

impl Settings {
    /// Creates settings that read no file.
    pub fn from_variables(variables: Variables) -> Self {
        Self { variables, clock: Clock::default(), file: file::SettingsFile::default() }
    }

    /// Reads `.env` and `triage-ledger.toml` from the working directory. `variables` override both.
    pub fn load(variables: Variables) -> Result<Self> {
        let variables = variables.with_file(Path::new(".env"))?;
        Ok(Self { file: file::SettingsFile::read(Path::new("triage-ledger.toml"))?, ..Self::from_variables(variables) })
    }

    /// Returns the value of `variable`, or else the non-empty value `in_file`.
    fn resolve_string(&self, variable: &str, in_file: &Option<String>) -> Option<String> {
        let in_file = in_file.as_deref().map(str::trim).filter(|text| !text.is_empty());
        self.variables.get(variable).or(in_file.map(Into::into))
    }

    /// Returns `LEDGER_DIR`, by default `ledger`.
    pub fn resolve_ledger_directory(&self) -> LedgerDirectory {
        LedgerDirectory(
            self.resolve_string("LEDGER_DIR", &self.file.ledger).unwrap_or(DEFAULT_LEDGER_DIRECTORY.into()).into(),
        )
    }

    /// Whether `LEDGER_REPLICA` is set.
    pub fn has_replica(&self) -> bool {
        self.resolve_string("LEDGER_REPLICA", &self.file.replica).is_some()
    }

    /// Returns the writable ledger, with its replica if one is configured. It reads nothing yet.
    pub fn open_ledger(&self) -> Result<Ledger> {
        let url = self.resolve_string("LEDGER_REPLICA", &self.file.replica);
        let replica =
            url.map(|url| Replica::from_s3_url(&url, &self.variables.list_with_prefix("AWS_"))).transpose()?;
        Ok(Ledger::new(self.resolve_ledger_directory(), replica, self.clock.clone()))
    }

    /// Indexes the ledger for a command that only queries it. Fails if there is none.
    pub fn open_read_only_ledger(&self) -> Result<ReadOnlyLedger> {
        ReadOnlyLedger::open(&self.resolve_ledger_directory(), self.clock.now())
    }

    /// Returns the cache in the ledger directory.
    pub fn open_cache(&self) -> CacheStore {
        CacheStore::new(self.resolve_ledger_directory().cache_path())
    }

    /// Returns the clients for GitHub and Forgejo. Fails on an invalid URL.
    pub fn build_forge_registry(&self, shutdown: &ShutdownToken) -> Result<ForgeRegistry> {
        let api =
            self.resolve_string("GITHUB_API_URL", &self.file.github_api_url).unwrap_or(DEFAULT_GITHUB_API_URL.into());
        let token = self.variables.get("GITHUB_TOKEN").or(self.variables.get("GH_TOKEN"));
        let github = ForgeEndpoint { url: parse_url(&api, "GITHUB_API_URL")?, token };
        let forgejo = self.resolve_string("FORGEJO_URL", &self.file.forgejo_url);
        let forgejo =
            forgejo.map(|url| parse_url(url.trim_end_matches('/').trim_end_matches("/api/v1"), "FORGEJO_URL"));
        let forgejo_token = self.variables.get("FORGEJO_TOKEN");
        Ok(ForgeRegistry::new(
            github,
            forgejo.transpose()?,
            forgejo_token,
            &self.resolve_ledger_directory().cache_path(),
            shutdown,
            &self.clock,
        ))
    }

    /// Returns the sentence encoder; `None` unless `TRIAGE_ENCODER` is set.
    pub fn build_encoder(&self, shutdown: &ShutdownToken) -> Result<Option<Encoder>> {
        let setting = self.resolve_string("TRIAGE_ENCODER", &self.file.encoder).filter(|setting| setting != "none");
        setting
            .map(|setting| {
                Encoder::new(&setting, &self.resolve_ledger_directory().cache_path().join("encoders"), shutdown)
            })
            .transpose()
    }

    /// Returns the configured sources, unparsed.
    pub fn list_sources(&self) -> Vec<String> {
        let items = self.variables.parse_list("TRIAGE_SOURCES").unwrap_or(self.file.sources.clone());
        let split_item = |item: String| {
            if Path::new(&item).exists() { vec![item] } else { item.split_whitespace().map(Into::into).collect() }
        };
        items.into_iter().flat_map(split_item).collect()
    }

    /// Returns the cron expression for scans.
    pub fn resolve_schedule(&self) -> String {
        self.resolve_string("TRIAGE_SCHEDULE", &self.file.schedule).unwrap_or(DEFAULT_SCHEDULE.into())
    }

    /// Returns `LEDGER_LISTEN`, or else all interfaces on `PORT`, or else the file's or the default address.
    pub fn resolve_listen_address(&self) -> Result<String> {
        // `PORT` overrides the file.
        let in_file = if self.variables.get("PORT").is_some() { None } else { self.file.listen.clone() };
        if let Some(listen) = self.resolve_string("LEDGER_LISTEN", &in_file) {
            let port = listen.trim_start_matches(':').parse::<u16>();
            return Ok(port.map_or(listen, |port| format!("127.0.0.1:{port}")));
        }
        let Some(port) = self.variables.parse_value::<u16>("PORT", "a number from 0 to 65535")? else {
            return Ok(DEFAULT_LISTEN_ADDRESS.into());
        };
        ensure!(
            self.has_replica() || self.resolve_string("LEDGER_DIR", &self.file.ledger).is_some(),
            "PORT is set, and hosts that set it often have no persistent disk: set LEDGER_REPLICA, or LEDGER_DIR if this disk is persistent"
        );
        Ok(format!("0.0.0.0:{port}"))
    }

    /// Returns each reviewer's name and access token, the owner's first.
    pub fn parse_tokens(&self) -> Result<Vec<(String, String)>> {
        let mut tokens = Vec::from_iter(self.variables.get("LEDGER_TOKEN").map(|token| (OWNER.to_string(), token)));
        for item in self.variables.parse_list("LEDGER_TOKENS").unwrap_or_default() {
            let (name, token) =
                item.split_once(':').map(|(name, token)| (name.trim(), token.trim())).unwrap_or_default();
            ensure!(!name.is_empty() && !token.is_empty(), "LEDGER_TOKENS must have the form name:token,name:token");
            ensure!(
                tokens.iter().all(|(_, other)| other != token),
                "two names have the same access token in LEDGER_TOKENS"
            );
            tokens.push((name.into(), token.into()));
        }
        let is_valid_header_value = |token: &String| token.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
        ensure!(
            tokens.iter().all(|(_, token)| is_valid_header_value(token)),
            "an access token may contain only ASCII letters, digits and punctuation: change LEDGER_TOKEN or LEDGER_TOKENS"
        );
        Ok(tokens)
    }
}

/// Parses an HTTP or HTTPS URL without credentials. `name` is the setting that an error names.
pub(super) fn parse_url(text: &str, name: &str) -> Result<Url> {
    let url = text.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.with_context(|| format!("{name} must be a URL that starts with https:// or http://"))?;
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "{name} must not contain a password: use the setting for the token or API key"
    );
    Ok(url)
}
