//! Which models may read a private repository's text.

use anyhow::{Result, ensure};

use super::error::RepoError;
use crate::{domain::Repository, model::Model};

/// Fails if `repository` is private, and none of `models` may read private text.
pub fn ensure_model_allowed(models: &[Model], repository: &Repository) -> Result<()> {
    let may_read = |model: &Model| model.provider().is_none_or(|provider| provider.allow_private);
    let file_advice = if repository.origin.is_file() { "pass --public if the file is public, " } else { "" };
    let provider = models.iter().find_map(Model::provider).map_or("", |provider| &provider.name);
    let advice = format!("{file_advice}set MODEL_ALLOW_PRIVATE={provider}, or list `builtin` in MODEL_NAME");
    ensure!(!repository.private || models.iter().any(may_read), RepoError::NoModelAllowed(repository.name(), advice));
    Ok(())
}
