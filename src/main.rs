fn main() -> std::process::ExitCode {
    triage_ledger::cli::main()
}
