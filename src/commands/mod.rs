//! One-off operations that a user requests. Each returns its result, and prints nothing.

pub mod check;
pub mod demo;
pub mod draft;
pub mod eval;
pub mod import;
pub mod redact;
