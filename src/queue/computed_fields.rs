//! A stored line as JSON, with fields that are computed when it is read.

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::{Map, Value};

/// Adds `fields`, which must serialize as an object, to `line`. They replace stored fields of the same name.
/// All other stored fields are kept, including those of a later release.
pub fn extend_line(mut line: Map<String, Value>, fields: &impl Serialize) -> Result<Value> {
    let Value::Object(fields) = serde_json::to_value(fields)? else { bail!("`fields` is not a JSON object") };
    line.extend(fields);
    Ok(line.into())
}
