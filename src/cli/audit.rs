//! The `verify`, `import`, `redact` and `export` commands.

use std::path::Path;

use anyhow::{Error, Result, anyhow, ensure};

use super::{args::PrivateSourceArgs, context::open_existing_app, exit::ExitStatus, output::print_stdout};
use crate::{
    app::App,
    commands::import,
    config::Settings,
    domain::{RepoRef, text::pluralize},
    ledger::{self, Checkpoint, FORMAT_VERSION, LedgerDirectory},
    server,
    system::{files, shutdown::ShutdownToken},
};

/// Verifies the ledger, and prints what was and was not checked. Returns `ExitStatus::Failure` on corruption.
pub fn run_verify(directory: &LedgerDirectory, checkpoint_path: Option<&Path>) -> Result<ExitStatus> {
    let checkpoints = checkpoint_path.map(read_checkpoints).transpose()?.unwrap_or_default();
    let verification = ledger::verify_ledger(directory, &checkpoints)?;
    if let Some(corruption) = verification.corruption {
        print_stdout(format_args!("FAILED: {corruption}"))?;
        return Ok(ExitStatus::Failure);
    }
    print_stdout(format_args!(
        "Ledger verified: {}, each well formed, numbered in order and chained to the previous one.",
        pluralize(verification.head.seq.as_usize(), "receipt")
    ))?;
    match verification.verified_text_count {
        Some(text_count) => print_stdout(format_args!(
            "Stored texts: {text_count} match their hashes, and {} were redacted.",
            verification.redacted_text_count
        ))?,
        None => print_stdout("Not checked: stored texts, because the ledger directory has no texts/ directory.")?,
    }
    if verification.absent_text_count > 0 {
        print_stdout(format_args!(
            "Not checked: {} that this directory does not have, and that no redaction deleted.",
            pluralize(verification.absent_text_count, "text")
        ))?;
    }
    if verification.max_format_version > FORMAT_VERSION {
        print_stdout(format_args!(
            "Not checked: the fields of receipts in format v{}, which is newer than this release.",
            verification.max_format_version
        ))?;
    }
    match checkpoints.iter().map(|checkpoint| checkpoint.seq).max() {
        Some(seq) if seq == verification.head.seq => {
            print_stdout("The checkpoint matches: no receipt was changed or removed since it was taken.")?
        }
        Some(seq) => print_stdout(format_args!(
            "The checkpoint matches: receipts 1 to {seq} are unchanged. It does not cover later receipts."
        ))?,
        None => print_stdout(
            "Not proved: whether the last receipt was changed, or the ledger was truncated or rewritten.\nTo check that, store the output of `triage-ledger checkpoint` elsewhere, and pass that file to --checkpoint.",
        )?,
    }
    print_stdout("Verification cannot prove that every decision was recorded.")?;
    Ok(ExitStatus::Success)
}

fn read_checkpoints(path: &Path) -> Result<Vec<Checkpoint>> {
    let text = files::read_text_file(path)?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let checkpoints =
        lines.map(|(line, number)| line.parse().map_err(|error| anyhow!("{}, line {number}: {error}", path.display())));
    let checkpoints = checkpoints.collect::<Result<Vec<_>, Error>>()?;
    ensure!(
        !checkpoints.is_empty(),
        "{} contains no checkpoint: write the output of `triage-ledger checkpoint` to it",
        path.display()
    );
    Ok(checkpoints)
}

/// Imports the log in `file` as decisions on `repo`, and prints the counts.
pub fn run_import(
    settings: &Settings,
    file: &Path,
    repo: &RepoRef,
    public: bool,
    private_source: &PrivateSourceArgs,
) -> Result<ExitStatus> {
    let app = App::new(settings, &ShutdownToken::default())?;
    let options = import::ImportOptions {
        repo: app.forges.resolve_reference(&repo.to_string())?,
        public,
        allow_private_source: private_source.private,
    };
    let (imported_count, existing_count) = import::import_log(&app, file, &options)?;
    print_stdout(format_args!("{imported_count} imported, {existing_count} already in the ledger"))?;
    Ok(ExitStatus::Success)
}

/// Deletes the stored texts of the issue that `reference` identifies.
pub fn run_redact(settings: &Settings, reference: &str) -> Result<ExitStatus> {
    let (issue, text_count) = crate::commands::redact::redact_issue(&open_existing_app(settings)?, reference)?;
    print_stdout(format_args!(
        "Deleted {} and the cached text of {issue}. The hash chain is unchanged.",
        pluralize(text_count, "stored text")
    ))?;
    print_stdout("The issue's title remains in its receipts. Earlier copies, such as exports, are not changed.")?;
    print_stdout(
        "If the text contained a secret, revoke it: deleting it does not make it safe. Also remove it from the issue.",
    )?;
    Ok(ExitStatus::Success)
}

/// Writes the static site to `output_directory`. A private ledger requires `allow_private`.
pub fn run_export(settings: &Settings, output_directory: &Path, allow_private: bool) -> Result<ExitStatus> {
    settings.resolve_ledger_directory().ensure_ledger_exists()?;
    let last_seq = server::export_site(settings, output_directory, allow_private)?;
    print_stdout(format_args!(
        "Exported the page and {} to {}",
        pluralize(last_seq.as_usize(), "receipt"),
        output_directory.display()
    ))?;
    Ok(ExitStatus::Success)
}
