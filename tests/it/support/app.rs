//! Runs the real binary in a temporary directory, and reads the files that it writes.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Command, Stdio},
    sync::LazyLock,
};

use serde_json::Value;

use super::{ChildProcess, FakeGitHub, FakeProvider, assert_contains, list_files, parse_json_lines, wait_until};

static RECEIPT_SCHEMA: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
    let schema = serde_json::from_str(include_str!("../../../ledger/receipt.schema.json")).unwrap();
    jsonschema::validator_for(&schema).unwrap()
});

/// The working directory and the environment of the binary under test.
pub struct TestApp {
    pub directory: tempfile::TempDir,
    pub env: BTreeMap<String, String>,
}

impl TestApp {
    /// Sets `GITHUB_API_URL` to a closed loopback port, so that no test can reach GitHub.
    pub fn new() -> Self {
        Self { directory: tempfile::tempdir().unwrap(), env: BTreeMap::new() }
            .with_env("GITHUB_API_URL", "http://127.0.0.1:9")
    }

    pub fn with_github(github: &FakeGitHub) -> Self {
        Self::new().with_env("GITHUB_API_URL", &github.url).with_env("GITHUB_TOKEN", "github-token-for-tests")
    }

    /// `models` is the value of `MODEL_NAME`.
    pub fn with_provider(self, provider: &FakeProvider, models: &str) -> Self {
        self.with_env("MODEL_BASE_URL", &format!("{}/v1", provider.url))
            .with_env("MODEL_API_KEY", "model-key-for-tests")
            .with_env("MODEL_NAME", models)
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Resolves `name` against the working directory.
    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Creates the parent directories too.
    pub fn write_file(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.resolve_path(name).parent().unwrap()).unwrap();
        fs::write(self.resolve_path(name), bytes).unwrap();
    }

    #[track_caller]
    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.resolve_path(name)).expect(name)
    }

    #[track_caller]
    pub fn read_ledger(&self) -> String {
        self.read_file("ledger/ledger.jsonl")
    }

    /// Returns the receipts of `kind`. Validates every complete line of the ledger against the schema.
    #[track_caller]
    pub fn read_receipts(&self, kind: &str) -> Vec<Value> {
        let receipts = parse_json_lines(self.read_ledger().rsplit_once('\n').unwrap_or_default().0);
        for receipt in &receipts {
            RECEIPT_SCHEMA.validate(receipt).unwrap_or_else(|error| panic!("{error} in {receipt}"));
        }
        receipts.into_iter().filter(|receipt| receipt["kind"] == kind).collect()
    }

    /// Returns the concatenated contents of all files in the ledger directory.
    pub fn read_ledger_directory(&self) -> String {
        self.read_directory("ledger")
    }

    /// Returns the concatenated contents of all files in `directory`. Panics if it has none.
    pub fn read_directory(&self, directory: &str) -> String {
        let files = list_files(&self.resolve_path(directory));
        assert!(!files.is_empty(), "{directory} contains no files");
        files.iter().map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()).collect()
    }

    pub fn delete_cache(&self) {
        fs::remove_dir_all(self.resolve_path("ledger/cache")).unwrap();
    }

    /// Returns each issue's number and lane, such as `1 new, 2 waiting`.
    pub fn list_lanes(&self) -> String {
        let mut entries = parse_json_lines(&self.run_expecting_success("pending --all --json"));
        entries.sort_by_key(|entry| entry["issue_id"].as_u64());
        entries
            .iter()
            .map(|entry| format!("{} {}", entry["issue_id"], entry["lane"].as_str().unwrap()))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Returns a decision's summary and reply, or a review's comment and reason.
    pub fn read_receipt_text(&self, receipt: &Value) -> Value {
        self.run_json(&format!("show {} --words", receipt["seq"]))
    }

    /// `show` prints the whole history, and marks the requested receipt with `>`.
    #[track_caller]
    pub fn assert_shows_receipt(&self, receipt: &Value) {
        let [timestamp, kind] = ["ts", "kind"].map(|field| receipt[field].as_str().unwrap());
        assert_contains(
            &self.run_expecting_success(&format!("show {}", receipt["seq"])),
            &format!("> Receipt {}  {timestamp}  {kind}:", receipt["seq"]),
        );
    }

    /// Splits `command_line` at spaces. `~` stands for a space within an argument.
    pub fn build_command(&self, command_line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_triage-ledger"));
        command.args(command_line.split(' ').map(|argument| argument.replace('~', " ")));
        command.env_clear().envs(&self.env).current_dir(&self.directory).stdin(Stdio::null());
        command
    }

    /// Returns standard output followed by standard error. Panics unless the exit status is `expected_status`.
    #[track_caller]
    #[must_use = "many causes share an exit status, so assert on the output too"]
    pub fn run_expecting_status(&self, expected_status: i32, command_line: &str) -> String {
        let output = self.build_command(command_line).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(expected_status), "`{command_line}` printed:\n{text}");
        text
    }

    /// Returns standard output. Panics if the command fails.
    #[track_caller]
    pub fn run_expecting_success(&self, command_line: &str) -> String {
        let output = self.build_command(command_line).output().unwrap();
        assert!(
            output.status.success(),
            "`{command_line}`: {}\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Returns standard output, parsed as JSON. Panics if the command fails.
    #[track_caller]
    pub fn run_json(&self, command_line: &str) -> Value {
        serde_json::from_str(&self.run_expecting_success(command_line)).unwrap()
    }

    /// Scans `acme/widget`, and returns standard output.
    #[track_caller]
    pub fn run_scan(&self) -> String {
        self.run_expecting_success("run acme/widget")
    }

    /// Pipes standard output, and appends standard error to the file `log`.
    pub fn spawn_command(&self, command_line: &str) -> ChildProcess {
        let log = fs::OpenOptions::new().create(true).append(true).open(self.resolve_path("log")).unwrap();
        ChildProcess {
            child: self.build_command(command_line).stdout(Stdio::piped()).stderr(log).spawn().unwrap(),
            url: String::new(),
        }
    }

    /// Starts `serve` or `demo`, and waits for the end of its first scan.
    pub fn start_server(&self, command_line: &str) -> ChildProcess {
        let mut process = self.spawn_command(&format!("{command_line} --listen 127.0.0.1:0"));
        let mut first_line = String::new();
        BufReader::new(process.child.stdout.as_mut().unwrap()).read_line(&mut first_line).unwrap();
        process.url =
            first_line.trim().strip_prefix("Serving ").unwrap_or_else(|| panic!("{}", self.read_file("log"))).into();
        wait_until(|| process.get("/healthz").parse_json()["last_scan"].is_string());
        process
    }
}
