//! The command line. Results go to standard output, and diagnostics go to standard error.

mod args;
mod audit;
mod check;
mod context;
mod describe;
mod dispatch;
mod eval;
mod exit;
mod gate;
mod log;
mod output;
mod pending;
mod run;
mod serve;
mod show;
mod signals;
mod stats;

pub use dispatch::main;
