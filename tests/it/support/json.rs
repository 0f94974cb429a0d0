//! Reading JSON Lines output.

use serde_json::Value;

/// Parses each line of `text`. Panics on invalid JSON.
pub fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Returns the array of each row's `field`. Panics if there are rows and none has `field`.
#[track_caller]
pub fn extract_column(rows: &[Value], field: &str) -> Value {
    assert!(rows.is_empty() || rows.iter().any(|row| row.get(field).is_some()), "no row has {field:?}");
    rows.iter().map(|row| row[field].clone()).collect()
}
