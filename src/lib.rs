//! Triages a repository's issues, and appends a receipt for every decision.
//!
//! ```text
//! forge or source ─► cache ─► scan ─► model ─► ledger ─► queue, report ─► server, cli
//!       ▲                      ▲                 │ │
//!       │                      └ already decided ┘ │
//!       └──────── gate, after an approval ◄────────┘
//! ```
//!
//! The modules are listed in layers, and each imports only from those before it. `docs/architecture.md`
//! follows one issue through them.

pub mod domain;

pub mod system;

pub mod ledger;

pub mod cache;

pub mod forge;

pub mod source;

pub mod similarity;

pub mod model;

pub mod triage;

pub mod queue;

pub mod report;

pub mod config;

pub mod app;

pub mod scan;

pub mod gate;

pub mod commands;

pub mod service;

pub mod server;

pub mod cli;
