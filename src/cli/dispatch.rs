//! Parses the arguments, runs the command, and sets the exit status.

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser};

use super::{
    args::{ApproveArgs, Cli, Command, EvalArgs},
    audit, check, eval,
    exit::ExitStatus,
    gate, log,
    output::{self, print_stderr, print_stdout},
    pending, run, serve, show, stats,
};
use crate::{
    config::{Settings, Variables},
    domain::Time,
    gate::ReviewAction,
    ledger::{self, Corruption},
};

/// Runs the command in the process arguments. Ledger corruption exits with status 1, and any other error with 2.
pub fn main() -> ExitCode {
    crate::system::memory::configure_allocator();
    let cli = Cli::parse();
    let _log_guard = output::init_logging(matches!(cli.command, Command::Serve { .. } | Command::Demo(_)));
    match run_command(cli) {
        Ok(exit) => exit.into(),
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            print_stderr(format_args!("error: {error:#}"));
            ExitCode::from(if error.is::<Corruption>() { 1 } else { 2 })
        }
    }
}

fn run_command(Cli { ledger, command }: Cli) -> Result<ExitStatus> {
    let mut variables = Variables::from_environment();
    variables.set_override("LEDGER_DIR", ledger);
    command.set_variables(&mut variables);
    // `demo` and `completions` must work even if a settings file in the working directory is invalid.
    let reads_files = !matches!(command, Command::Demo(_) | Command::Completions { .. });
    let settings = if reads_files { Settings::load(variables)? } else { Settings::from_variables(variables) };
    match command {
        Command::Demo(_) => serve::run_demo(&settings),
        Command::Serve { sources, private_source, .. } => serve::run_serve(&settings, &sources, &private_source),
        Command::Run { sources, scan } => run::run_scan(&settings, &sources, &scan),
        Command::Check(sources) => check::run_check(&settings, &sources),
        Command::Eval(args) => eval::run_eval(&settings, &args),
        Command::Pending { view, queue } => pending::run_pending(&settings, view, queue),
        Command::Replies { repo, json } => pending::run_replies(&settings, repo.as_ref(), json),
        Command::Approve(args) => gate::run_approve(&settings, args),
        Command::Reject(decisions) => gate::run_review(&settings, &decisions, ReviewAction::Reject),
        Command::Dismiss(decisions) => gate::run_review(&settings, &decisions, ReviewAction::Dismiss),
        Command::Undo(decisions) => gate::run_review(&settings, &decisions, ReviewAction::Undo { review: None }),
        Command::Snooze { decisions, until } => {
            let until = Time::parse_future(&until, settings.clock.now()).map_err(anyhow::Error::msg)?;
            gate::run_review(&settings, &decisions, ReviewAction::Snooze { until })
        }
        Command::Log { last, finding, view } => log::run_log(&settings, view, last, finding.as_deref()),
        Command::Show { reference, format } => show::run_show(&settings, &reference, &format),
        Command::Stats(view) => stats::run_stats(&settings, view),
        Command::Verify { checkpoint } => {
            audit::run_verify(&settings.resolve_ledger_directory(), checkpoint.as_deref())
        }
        Command::Checkpoint => {
            print_stdout(ledger::read_checkpoint(&settings.resolve_ledger_directory())?)?;
            Ok(ExitStatus::Success)
        }
        Command::Import { file, repo, public, private_source, .. } => {
            audit::run_import(&settings, &file, &repo, public, &private_source)
        }
        Command::Redact { reference } => audit::run_redact(&settings, &reference),
        Command::Export { output_directory, public } => audit::run_export(&settings, &output_directory, public),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
            output::print_bytes(&script)?;
            Ok(ExitStatus::Success)
        }
    }
}

impl Command {
    /// Overrides each variable whose flag was given.
    fn set_variables(&self, variables: &mut Variables) {
        if let Self::Serve { sources, .. }
        | Self::Run { sources, .. }
        | Self::Check(sources)
        | Self::Eval(EvalArgs { sources, .. }) = self
        {
            variables.set_override("MODEL_NAME", sources.model.as_ref());
            variables.set_override("MODEL_PROTOCOL", sources.protocol.as_ref());
            variables.set_override("TRIAGE_CATEGORIES", sources.categories.categories.as_ref());
        }
        if let Self::Import { categories, .. } | Self::Approve(ApproveArgs { categories, .. }) = self {
            variables.set_override("TRIAGE_CATEGORIES", categories.categories.as_ref());
        }
        if let Self::Demo(listen) | Self::Serve { listen, .. } = self {
            variables.set_override("LEDGER_LISTEN", listen.listen.as_ref());
        }
        if let Self::Serve { schedule, .. } = self {
            variables.set_override("TRIAGE_SCHEDULE", schedule.as_ref());
        }
    }
}
