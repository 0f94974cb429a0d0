//! The `check` command.

use anyhow::Result;

use super::{args::SourceArgs, exit::ExitStatus, output::print_stdout, signals::install_signal_handlers};
use crate::{
    app::App,
    commands::check::{self, CheckResult},
    config::Settings,
    domain::text::to_single_line,
};

const MAX_ERROR_CHARS: usize = 1000;

/// Tests each source, the replica and each model, and prints a line for each. Returns `ExitStatus::Failure` if any fails.
pub fn run_check(settings: &Settings, sources: &SourceArgs) -> Result<ExitStatus> {
    let app = App::new(settings, &install_signal_handlers()?)?;
    let mut has_failed = false;
    let mut print_result = |(name, result): CheckResult| match result {
        Ok(details) => print_stdout(format_args!("ok      {name} {details}")),
        Err(error) => {
            has_failed = true;
            print_stdout(format_args!("FAILED  {name}: {}", to_single_line(&format!("{error:#}"), MAX_ERROR_CHARS)))
        }
    };
    for input in sources.list_inputs(settings) {
        match sources.parse_source(&input, &app) {
            Ok(source) => {
                for result in check::check_source(&app, &source) {
                    print_result(result)?;
                }
            }
            Err(error) => print_result(("source".into(), Err(error)))?,
        }
    }
    if let Some(result) = check::check_replica(&app) {
        print_result(result)?;
    }
    match settings.resolve_models() {
        Ok(models) => {
            for model in models.iter() {
                print_result(check::check_model(&app, model))?;
            }
        }
        Err(error) => print_result(("model settings".into(), Err(error)))?,
    }
    Ok(ExitStatus::from_condition(!has_failed))
}
