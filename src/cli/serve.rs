//! The `serve` and `demo` commands.

use std::{
    io::{self, IsTerminal},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    time::Duration,
};

use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    args::{PrivateSourceArgs, SourceArgs},
    exit::ExitStatus,
    output::{print_stderr, print_stdout},
    signals::install_signal_handlers,
};
use crate::{
    app::App,
    config::{AccessTokens, Settings, Variables},
    scan::{self, identity::AdmissionPolicy},
    server,
    service::{Schedule, Service, ServiceConfig},
    source::Source,
};

/// The number of requests that can read the ledger concurrently. Further requests wait.
const MAX_BLOCKING_THREADS: usize = 8;
/// Any duration works, because a shutdown request interrupts the sleep.
const SHUTDOWN_WAIT_INTERVAL: Duration = Duration::from_hours(24);

/// Serves a sample repository from a temporary ledger until shutdown.
pub fn run_demo(settings: &Settings) -> Result<ExitStatus> {
    let directory = tempfile::Builder::new().prefix("triage-ledger-demo").tempdir()?;
    let mut variables = Variables::default();
    variables.set_override("LEDGER_DIR", Some(directory.path().display()));
    for name in ["LEDGER_LISTEN", "LEDGER_TOKEN"] {
        variables.set_override(name, settings.variables.get(name));
    }
    print_stderr("This is a demo: the issues are samples, and the ledger is deleted when you press Ctrl-C.");
    let settings = Settings::from_variables(variables);
    let app = App::new(&settings, &install_signal_handlers()?)?;
    let sources = vec![Source::Sample(app.now())];
    crate::commands::demo::seed_demo_ledger(&app, &sources)?;
    run_server(&settings, app, sources, &PrivateSourceArgs { private: false })
}

/// Serves the page and scans `sources` until shutdown. Fails at start-up if a source is invalid or not admitted.
pub fn run_serve(settings: &Settings, sources: &SourceArgs, private_source: &PrivateSourceArgs) -> Result<ExitStatus> {
    let app = App::new(settings, &install_signal_handlers()?)?;
    let sources = sources.resolve_sources(settings, &app)?;
    let admission = AdmissionPolicy::new(&app, private_source.private)?;
    for source in &sources {
        scan::read_source(&app, source, &admission)?;
        admission.check_before_serving(&app, source)?;
    }
    run_server(settings, app, sources, private_source)
}

fn run_server(
    settings: &Settings,
    app: App,
    sources: Vec<Source>,
    private_source: &PrivateSourceArgs,
) -> Result<ExitStatus> {
    let listen = settings.resolve_listen_address()?;
    let models = settings.resolve_models()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .build()?;
    let (tick_sender, mut tick_receiver) = tokio::sync::watch::channel(());
    let schedule =
        runtime.block_on(Schedule::start(&settings.resolve_schedule(), move || tick_sender.send_replace(())))?;
    let listener = TcpListener::bind(&listen).with_context(|| {
        format!("cannot listen on {listen} (choose another address with --listen, such as 127.0.0.1:7812)")
    })?;
    listener.set_nonblocking(true)?;
    let tokens = AccessTokens::new(settings)?;
    print_startup_lines(listener.local_addr()?, &tokens)?;
    if sources.is_empty() {
        print_stderr("No source is configured, so only repositories that are added on the page are scanned.");
    }
    let shutdown = app.shutdown.clone();
    let credentials = server::Credentials { tokens, webhook_secret: settings.variables.get("WEBHOOK_SECRET") };
    let (service, threads) = Service::start_workers(
        app,
        ServiceConfig { models, sources, allow_private_source: private_source.private, schedule },
    );
    let (shutdown_sender, shutdown_receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        while shutdown.sleep_unless_requested(SHUTDOWN_WAIT_INTERVAL) {}
        shutdown_sender.send(())
    });
    runtime.block_on(async {
        let scheduled_scans = async {
            while tick_receiver.changed().await.is_ok() {
                service.request_full_scan();
            }
        };
        tokio::select! {
            result = server::serve_http(tokio::net::TcpListener::from_std(listener)?, service.clone(), credentials) => result,
            () = scheduled_scans => Ok(()),
            _ = shutdown_receiver => Ok(()),
        }
    })?;
    service.wake_workers();
    for thread in threads {
        let _ = thread.join();
    }
    Ok(ExitStatus::Success)
}

/// Prints the server's URL. The access token is printed only to a terminal, so that no log records it.
fn print_startup_lines(mut address: SocketAddr, tokens: &AccessTokens) -> Result<()> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    print_stdout(format_args!("Serving http://{address}"))?;
    let owner_token = if io::stdout().is_terminal() { tokens.find_owner_token() } else { None };
    let Some(token) = owner_token else {
        print_stderr(format_args!("The access token for approving and scanning is in {}", tokens.location));
        return Ok(());
    };
    print_stdout(format_args!(
        "To approve and scan, open http://{address}/#token={}",
        utf8_percent_encode(token, NON_ALPHANUMERIC)
    ))
}
