//! Turns issues into documents and vectors, and retrieves the earlier issues that are similar to one.

pub mod document;
pub mod encoder;
pub mod hash;
pub mod index;
#[cfg_attr(not(feature = "encoder"), path = "onnx_disabled.rs")]
mod onnx;
mod packed;
mod spool;
pub mod template;
pub mod vectors;
