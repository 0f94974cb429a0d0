//! Unit tests of write plans and lanes.

mod lanes;
mod plan;
