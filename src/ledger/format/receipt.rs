//! One line of the ledger: the common fields, and a record of one kind. `ledger/README.md` describes each field.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    note::{Note, NoteDetail},
    record::{ReceiptKind, Record},
    row::rank_field,
};
use crate::domain::{
    Hash, IssueNumber, ModelUsage, RepoName, RepoOrigin, Repository, Seq, Time, text::escape_controls,
};

/// The value of `v` that this release writes.
pub const FORMAT_VERSION: u64 = 1;

/// One line of the ledger.
///
/// ```
/// use triage_ledger::ledger::Receipt;
///
/// let line = concat!(
///     r#"{"v":1,"seq":1,"ts":"2027-01-02T14:30:00Z","kind":"decision","repo":"acme/widget","#,
///     r#""issue_id":12,"verdict":"bug","priority":2,"confidence":0.91,"model":"builtin","tokens":0,"#,
///     r#""title":"Crash on save","labels":[],"similar":[7],"prompt_hash":"4c0a5bde71c1","#,
///     r#""prev":"0000000000000000000000000000000000000000000000000000000000000000"}"#,
///     "\n",
/// );
/// assert_eq!(Receipt::parse(line.as_bytes()).unwrap().to_line(), line);
/// ```
#[derive(Clone, Debug)]
pub struct Receipt {
    pub seq: Seq,
    pub ts: Time,
    pub prev: Hash,
    pub subject: ReceiptSubject,
    pub record: Record,
}

/// The repository and the issue that a receipt is about, if any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ReceiptSubject {
    pub repo: Option<String>,
    pub host: Option<String>,
    /// The forge's id for the repository; `None` for a file.
    pub repo_id: Option<u64>,
    pub issue_id: Option<IssueNumber>,
    pub title: Option<String>,
    pub private: bool,
}

impl ReceiptSubject {
    /// Creates the subject of a public repository.
    pub fn from_repo(name: &RepoName, origin: RepoOrigin) -> Self {
        Self { repo: Some(name.path.clone()), host: name.host.clone(), repo_id: origin.forge_id(), ..Self::default() }
    }

    /// Narrows the subject to one issue.
    pub fn with_issue(self, number: IssueNumber, title: Option<String>) -> Self {
        Self { issue_id: Some(number), title, ..self }
    }

    /// Returns `owner/repo#12`, or `owner/repo` if there is no issue.
    pub fn format_reference(&self) -> String {
        let repo = RepoName { host: self.host.clone(), path: self.repo.clone().unwrap_or_default() };
        self.issue_id.map_or(repo.to_string(), |number| format!("{repo}#{number}"))
    }
}

impl From<&Repository> for ReceiptSubject {
    fn from(repository: &Repository) -> Self {
        Self { private: repository.private, ..Self::from_repo(&repository.name(), repository.origin) }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Envelope {
    v: u64,
    seq: Seq,
    ts: Time,
    kind: ReceiptKind,
    prev: Hash,
}

impl Receipt {
    /// Creates a receipt. Appending it assigns `seq` and `prev`.
    pub fn new(ts: Time, subject: ReceiptSubject, record: impl Into<Record>) -> Self {
        Self { seq: Seq::NONE, ts, prev: Hash::default(), subject, record: record.into() }
    }

    /// Parses a stored line. Unknown fields and kinds are ignored.
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        let Envelope { seq, ts, kind, prev, .. } = serde_json::from_slice(line)?;
        let subject = serde_json::from_slice(line).unwrap_or_default();
        Ok(Self { seq, ts, prev, subject, record: Record::parse(kind, line)? })
    }

    /// Returns the stored line with its newline. An empty field is omitted unless its kind requires it.
    pub fn to_line(&self) -> String {
        let kind = self.record.kind();
        let envelope = Envelope { v: FORMAT_VERSION, seq: self.seq, ts: self.ts, kind, prev: self.prev };
        let mut fields: Vec<(String, Value)> = Vec::new();
        for part in [json!(envelope), json!(self.subject), json!(self.record)] {
            if let Value::Object(part) = part {
                fields.extend(part);
            }
        }
        fields.retain(|(_, value)| !is_empty(value));
        for (name, empty_value) in kind.list_required_fields() {
            if fields.iter().all(|(existing, _)| existing != name) {
                fields.push((name.into(), empty_value));
            }
        }
        fields.sort_by_cached_key(|(name, _)| rank_field(name));
        escape_controls(&Value::from_iter(fields).to_string()) + "\n"
    }

    /// The provider usage that the receipt records, if its kind has any.
    pub fn spending(&self) -> Option<&ModelUsage> {
        match &self.record {
            Record::Decision(decision) => Some(&decision.spending),
            Record::Failure(failure) => Some(&failure.spending),
            Record::Note(note) => note.spending(),
            Record::Review(_) | Record::Action(_) | Record::Outcome(_) | Record::Unknown => None,
        }
    }

    /// The hash of the stored prompt; `None` unless this is a decision that was not imported.
    pub fn prompt_hash(&self) -> Option<Hash> {
        match &self.record {
            Record::Decision(decision) if !decision.imported => decision.prompt_hash.parse().ok(),
            _ => None,
        }
    }

    /// The hash of the stored requests and responses, if any.
    pub fn exchange_hash(&self) -> Option<Hash> {
        match &self.record {
            Record::Decision(decision) => decision.exchange_hash,
            Record::Failure(failure) => failure.exchange_hash,
            Record::Note(Note { detail: NoteDetail::Spending { exchange_hash, .. }, .. }) => *exchange_hash,
            _ => None,
        }
    }

    /// The hash of the stored [`ReceiptText`](super::receipt_text::ReceiptText), if any.
    pub fn receipt_text_hash(&self) -> Option<Hash> {
        match &self.record {
            Record::Decision(decision) => decision.words_hash,
            Record::Review(review) => review.words_hash,
            _ => None,
        }
    }

    /// Returns the hashes of all its stored texts.
    pub fn list_text_hashes(&self) -> impl Iterator<Item = Hash> + use<> {
        [self.prompt_hash(), self.exchange_hash(), self.receipt_text_hash()].into_iter().flatten()
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty)
}

/// A receipt that is not yet appended, with the texts to store before it.
pub struct PendingReceipt {
    pub receipt: Receipt,
    pub texts: Vec<String>,
}

impl From<Receipt> for PendingReceipt {
    fn from(receipt: Receipt) -> Self {
        Self { receipt, texts: Vec::new() }
    }
}
