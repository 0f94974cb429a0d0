//! The interface of `onnx.rs` in a build without the Cargo feature `encoder`.

use std::path::Path;

use anyhow::{Result, bail};

const FEATURE_MISSING: &str = "TRIAGE_ENCODER is set, but this binary was built without the feature `encoder`: \
    unset it, or rebuild with `cargo install --locked --path . --features encoder`";

/// Always fails, with instructions for enabling the feature.
pub fn ensure_available() -> Result<()> {
    bail!(FEATURE_MISSING)
}

/// Has no values, since `load` always fails.
pub enum Model {}

impl Model {
    /// Always fails, with instructions for enabling the feature.
    pub fn load(_model_path: &Path, _tokenizer_path: &Path) -> Result<Self> {
        bail!(FEATURE_MISSING)
    }

    /// Unreachable, since no `Model` can be constructed.
    pub fn embed_texts(&self, _texts: &[String]) -> Result<Vec<Vec<f32>>> {
        match *self {}
    }
}
