//! Integration tests: the real binary runs in a temporary directory, against fake servers on loopback.
//!
//! The ignored tests need a browser, a real server or `../shared`; `.ci/run` provides those.

mod audit;
mod builtin;
mod compatibility;
mod deploy;
mod docs;
mod eval;
mod external;
mod faults;
mod files;
mod forges;
mod gate;
mod github;
mod layers;
mod privacy;
mod providers;
mod queries;
mod queue;
mod replica;
mod server;
mod settings;
mod shared;
mod support;
mod undo;
mod webhook;
