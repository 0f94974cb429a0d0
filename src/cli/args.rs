//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::{
    domain::{CloseReason, IssueNumber, Priority, RepoRef, parse_issue_ref},
    queue::{QueueFilterArgs, ReceiptFilterArgs},
};

const AFTER_HELP: &str = "\
Try the demo:         triage-ledger demo
Triage a repository:  triage-ledger serve owner/repo

No setting is required. Flags override the environment, then .env, then triage-ledger.toml.
  GITHUB_TOKEN                               Needed to write to GitHub; allows 5,000 requests an hour
  FORGEJO_URL, FORGEJO_TOKEN                 The URL and token of a Forgejo or Gitea server
  MODEL_BASE_URL, MODEL_API_KEY, MODEL_NAME  An OpenAI-compatible provider, instead of the built-in model
  LEDGER_REPLICA                             s3://bucket/prefix, for a host without a persistent disk

Exit status:
  0  Success
  1  A check failed, a review was rejected, or work remains
  2  The command could not run";

/// Triages a repository's issues, with one auditable receipt for each decision.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP, max_term_width = 110)]
pub struct Cli {
    /// The ledger directory [variable: LEDGER_DIR] [default: ledger]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Ledger")]
    pub ledger: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

/// A subcommand. Each doc comment is its help text.
#[derive(Subcommand)]
pub enum Command {
    /// Serve a sample repository, with no set-up and no network access
    Demo(ListenArgs),
    /// Serve the page, and scan at start-up and on a schedule
    Serve {
        #[command(flatten)]
        sources: SourceArgs,
        #[command(flatten)]
        private_source: PrivateSourceArgs,
        /// When to scan: a five-field cron expression, in UTC [variable: TRIAGE_SCHEDULE] [default: "*/30 * * * *"]
        #[arg(long, value_name = "CRON")]
        schedule: Option<String>,
        #[command(flatten)]
        listen: ListenArgs,
    },
    /// Scan once, and record a decision for each open issue that has none
    Run {
        #[command(flatten)]
        sources: SourceArgs,
        #[command(flatten)]
        scan: ScanArgs,
    },
    /// Test each source, its token's permissions, each model and the replica
    Check(SourceArgs),
    /// List the issues that need you, by lane and most urgent first
    Pending {
        #[command(flatten)]
        view: ListArgs,
        #[command(flatten)]
        queue: QueueFilterArgs,
    },
    /// Apply the proposed labels and issue type; with no DECISION, send the stored reviews that are unsent
    Approve(ApproveArgs),
    /// Record that decisions are wrong, which counts against the model's accuracy; writes nothing to the repository
    Reject(ReviewArgs),
    /// Remove issues from the queue without judging their decisions; writes nothing to the repository
    Dismiss(ReviewArgs),
    /// Hide issues until a date, or until the author's next comment
    Snooze {
        #[command(flatten)]
        decisions: ReviewArgs,
        /// When the snooze ends: a date, or a duration such as 7d
        #[arg(long, value_name = "WHEN")]
        until: String,
    },
    /// Revert a decision's latest review, and the changes that it made to the issue
    Undo(ReviewArgs),
    /// List the saved replies: those in the settings, and those that maintainers post repeatedly
    Replies {
        /// List only this repository's replies
        #[arg(long, value_name = "OWNER/NAME")]
        repo: Option<RepoRef>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List receipts, oldest first
    Log {
        /// List only the newest N receipts
        #[arg(long, value_name = "N")]
        last: Option<usize>,
        /// List only the receipts of this finding; `stats` prints the ID
        #[arg(long, value_name = "ID")]
        finding: Option<String>,
        #[command(flatten)]
        view: ListArgs,
    },
    /// Show a receipt and the history of its issue
    Show {
        /// A receipt number, the first 12 or more characters of a prompt hash, or owner/repo#N
        #[arg(value_name = "REF")]
        reference: String,
        #[command(flatten)]
        format: ShowFormatArgs,
    },
    /// Show the backlog, agreement with maintainers, reviews, spending and audit findings
    Stats(ListArgs),
    /// Verify every receipt, the hash chain and the stored texts
    Verify {
        /// Also compare the ledger with the checkpoints in this file
        #[arg(long, value_name = "FILE")]
        checkpoint: Option<PathBuf>,
    },
    /// Print the last receipt's number and hash, to store elsewhere for `verify --checkpoint`
    Checkpoint,
    /// Score each model on issues that maintainers have labelled
    Eval(EvalArgs),
    /// Import a JSONL log of {ts, issue_id, prompt_hash, model, tokens, verdict} lines
    Import {
        /// The JSONL file to import
        file: PathBuf,
        /// The repository that the log's issues belong to
        #[arg(long, value_name = "OWNER/NAME", default_value = "imported/log")]
        repo: RepoRef,
        /// Treat the log as public; by default it is private
        #[arg(long, conflicts_with = "private")]
        public: bool,
        #[command(flatten)]
        private_source: PrivateSourceArgs,
        #[command(flatten)]
        categories: CategoryArgs,
    },
    /// Permanently delete every stored text of an issue, and record the redaction
    Redact {
        /// A receipt number, the first 12 or more characters of a prompt hash, or owner/repo#N
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Write the page and the ledger as a read-only static site
    Export {
        /// The output directory: empty, or an earlier export
        #[arg(value_name = "DIR")]
        output_directory: PathBuf,
        /// Export the ledger even if it is private
        #[arg(long)]
        public: bool,
    },
    /// Print a shell completion script
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
}

/// The flag of the commands that start a server.
#[derive(Args)]
pub struct ListenArgs {
    /// The address and port to listen on [variable: LEDGER_LISTEN] [default: 127.0.0.1:7811]
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<String>,
}

/// The flag that overrides the categories.
#[derive(Args)]
pub struct CategoryArgs {
    /// The comma-separated categories [variable: TRIAGE_CATEGORIES] [default: bug,feature,question,docs,duplicate]
    #[arg(long, value_name = "LIST")]
    pub categories: Option<String>,
}

/// The sources to read, and the models to use.
#[derive(Args)]
pub struct SourceArgs {
    /// owner/repo, a repository's URL, or a file of issues from `gh` [variable: TRIAGE_SOURCES]
    #[arg(value_name = "SOURCE")]
    pub sources: Vec<String>,
    /// The repository of a file's issues, if their URLs do not name it
    #[arg(long, value_name = "OWNER/NAME")]
    pub repo: Option<RepoRef>,
    /// Treat a file's issues as public; by default they are private
    #[arg(long)]
    pub public: bool,
    /// The comma-separated models to try, in order [variable: MODEL_NAME] [default: builtin]
    #[arg(long, value_name = "LIST")]
    pub model: Option<String>,
    /// Whether a provider responds with JSON or with tool calls [variable: MODEL_PROTOCOL] [default: json]
    #[arg(long, value_parser = ["json", "tools"])]
    pub protocol: Option<String>,
    #[command(flatten)]
    pub categories: CategoryArgs,
}

/// The output format and filters of the commands that list receipts.
#[derive(Args)]
pub struct ListArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub filters: ReceiptFilterArgs,
}

/// The flag that permits a new private source.
#[derive(Args)]
pub struct PrivateSourceArgs {
    /// Allow a new private source, which makes a public ledger private
    #[arg(long)]
    pub private: bool,
}

/// The flags of `run`.
#[derive(Args)]
pub struct ScanArgs {
    /// List the pending issues, and record no decision
    #[arg(long)]
    pub dry_run: bool,
    /// Record decisions for at most N issues
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Scan only this issue, even if the model is paused
    #[arg(long, value_name = "N")]
    pub issue: Option<IssueNumber>,
    /// Replace the unreviewed decisions of models that are no longer configured, or the decision on --issue
    #[arg(long)]
    pub redo: bool,
    #[command(flatten)]
    pub private_source: PrivateSourceArgs,
}

/// The part of a receipt that `show` prints instead of the history.
#[derive(Args)]
#[group(multiple = false)]
pub struct ShowFormatArgs {
    /// Print only the stored prompt
    #[arg(long)]
    pub prompt: bool,
    /// Print only the stored request and response
    #[arg(long)]
    pub exchange: bool,
    /// Print only a decision's summary and reply, or a review's comment and reason
    #[arg(long)]
    pub words: bool,
    /// Print only the receipt's JSON
    #[arg(long)]
    pub json: bool,
}

/// The author of a review, and their reason.
#[derive(Args)]
pub struct ReviewerArgs {
    /// A reason to store in the ledger; it is not posted
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// The reviewer's name [default: the login of the GitHub, Gitea or Forgejo token, or else "owner"]
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
}

/// The arguments of `reject`, `dismiss`, `snooze` and `undo`.
#[derive(Args)]
pub struct ReviewArgs {
    /// A decision's receipt number, as `pending` lists it, or owner/repo#N
    #[arg(required = true, value_name = "DECISION")]
    pub decisions: Vec<String>,
    #[command(flatten)]
    pub reviewer: ReviewerArgs,
}

/// The arguments of `approve`.
#[derive(Args)]
pub struct ApproveArgs {
    /// A decision's receipt number, as `pending` lists it, or owner/repo#N
    #[arg(value_name = "DECISION")]
    pub decisions: Vec<String>,
    /// Correct the category
    #[arg(long, value_name = "CATEGORY", requires = "decisions")]
    pub verdict: Option<String>,
    /// Add these comma-separated labels instead of the proposed ones; "" adds none
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "decisions")]
    pub labels: Option<Vec<String>>,
    /// Correct the priority, from 1 (most urgent) to 5
    #[arg(long, value_name = "N", requires = "decisions")]
    pub priority: Option<Priority>,
    /// Mark the issue as a duplicate of issue N
    #[arg(long, value_name = "N", requires = "decisions", value_parser = parse_issue_number)]
    pub duplicate_of: Option<IssueNumber>,
    /// Also post the drafted reply as a comment
    #[arg(long, group = "text", requires = "decisions")]
    pub comment: bool,
    /// Also post this file's text as a comment
    #[arg(long, value_name = "FILE", group = "text", requires = "decisions")]
    pub comment_file: Option<PathBuf>,
    /// Also post this saved reply as a comment; `replies` lists the names
    #[arg(long, value_name = "NAME", group = "text", requires = "decisions")]
    pub reply: Option<String>,
    /// Request information with the comment: add the waiting label, and wait for the author's reply
    #[arg(long, requires = "decisions")]
    pub ask: bool,
    /// Also close the issue as duplicate, not-planned or completed
    #[arg(long, value_name = "REASON", requires = "decisions")]
    pub close: Option<CloseReason>,
    /// Print what would change, without storing or sending anything
    #[arg(long, requires = "decisions")]
    pub dry_run: bool,
    #[command(flatten)]
    pub reviewer: ReviewerArgs,
    #[command(flatten)]
    pub categories: CategoryArgs,
}

fn parse_issue_number(input: &str) -> Result<IssueNumber, &'static str> {
    parse_issue_ref(input)
        .filter(|(repo, _)| repo.is_none())
        .map(|(_, number)| number)
        .ok_or("expected the number of an issue in the same repository")
}

/// The arguments of `eval`.
#[derive(Args)]
pub struct EvalArgs {
    #[command(flatten)]
    pub sources: SourceArgs,
    /// The number of issues to score [default: 1000, or 40 with a provider's model]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Save the decisions and tool calls to this file
    #[arg(long, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    /// Replay this snapshot's issues, list the changes, and exit with status 1 if a category changed
    #[arg(long, value_name = "FILE", conflicts_with = "limit")]
    pub baseline: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    /// Lists the commands and arguments under `command` whose help has no text before its `[default: …]` notes.
    fn list_missing_help(command: &clap::Command) -> Vec<String> {
        let is_missing = |help: Option<&clap::builder::StyledStr>| {
            help.map(ToString::to_string).is_none_or(|text| text.is_empty() || text.starts_with('['))
        };
        let mut missing = Vec::new();
        if is_missing(command.get_about()) {
            missing.push(command.get_name().to_string());
        }
        for argument in command.get_arguments() {
            if is_missing(argument.get_help()) {
                missing.push(format!("{} {}", command.get_name(), argument.get_id()));
            }
        }
        missing.extend(command.get_subcommands().flat_map(list_missing_help));
        missing
    }

    #[test]
    fn every_command_and_argument_has_help_text() {
        assert_eq!(list_missing_help(&Cli::command()), Vec::<String>::new());
    }
}
