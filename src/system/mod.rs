//! The boundary to the operating system: the clock, shutdown, users' files, JSON, HTTP and the allocator.

pub mod clock;
pub mod error;
pub mod files;
pub mod http;
pub mod json;
pub mod memory;
pub mod shutdown;
