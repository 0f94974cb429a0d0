//! Parses JSON bodies, query strings and path segments. An error names the field, what it must be, and its value.

use std::str::FromStr;

use axum::{
    extract::{Query, rejection::QueryRejection},
    http::StatusCode,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};
use strum::VariantArray;

use super::response::ApiError;
use crate::{
    domain::{Time, text::to_single_line},
    triage::Lane,
};

/// A longer value is truncated in an error message.
const MAX_VALUE_CHARS: usize = 100;
const TIME_PARAMETERS: [&str; 4] = ["since", "until", "newer", "older"];

/// Deserializes a request body. Fails with 400 if it is not JSON, and with 422 if it does not match `T`.
pub fn parse_json_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    let document: Value = serde_json::from_slice(body)
        .map_err(|error| ApiError(StatusCode::BAD_REQUEST, format!("the request body is not valid JSON: {error}")))?;
    // `body` is parsed again, because `document` has lost any duplicate field, which must be an error.
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(body)).map_err(|error| {
        let message = describe_body_error(&document, error.path(), &error.inner().to_string());
        ApiError(StatusCode::UNPROCESSABLE_ENTITY, message)
    })
}

/// Describes the value at `path` in `document`, which serde rejected with the message `cause`.
fn describe_body_error(document: &Value, path: &Path, cause: &str) -> String {
    let mut value = document;
    let mut field = None;
    for segment in path {
        match segment {
            Segment::Seq { index } => value = &value[index],
            Segment::Map { key } => {
                value = &value[key];
                field = Some(key.as_str());
            }
            Segment::Enum { .. } | Segment::Unknown => break,
        }
    }
    // Serde's messages about the set of fields already name the field.
    if ["missing field", "unknown field", "duplicate field"].iter().any(|prefix| cause.starts_with(prefix)) {
        return format!("invalid request body: {cause}");
    }
    match field {
        Some(field) => describe_invalid_value(field, value),
        None => format!("the request body must be a JSON object, got {}", format_value(value)),
    }
}

/// Deserializes a query string, and fails with 400. An empty parameter, as a form sends it, counts as absent.
pub fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T, ApiError> {
    let pairs: Vec<&str> = query.split('&').filter(|pair| !pair.ends_with('=')).collect();
    deserialize_query(&pairs.join("&")).map_err(|rejection| {
        // Every parameter is optional, so a pair that fails by itself is the invalid one.
        let invalid_pair = pairs.iter().find(|pair| deserialize_query::<T>(pair).is_err());
        let message = match invalid_pair.and_then(|pair| decode_pairs(pair).pop()) {
            Some((name, value)) => describe_invalid_value(&name, &value.into()),
            None => rejection.body_text().replace("Failed to deserialize", "invalid"),
        };
        ApiError(StatusCode::BAD_REQUEST, message)
    })
}

/// Describes the first time parameter in `query` that does not parse, or returns `None` if they all do.
pub fn describe_invalid_time(query: &str, now: Time) -> Option<String> {
    let (name, value) = decode_pairs(query).into_iter().find(|(name, value)| {
        TIME_PARAMETERS.contains(&name.as_str()) && !value.is_empty() && Time::parse_range(value, now).is_err()
    })?;
    Some(describe_invalid_value(&name, &value.into()))
}

/// Parses the `value` of the path parameter `name`, and fails with 400.
pub fn parse_path_segment<T: FromStr>(name: &str, value: &str) -> Result<T, ApiError> {
    value.parse().map_err(|_| ApiError(StatusCode::BAD_REQUEST, describe_invalid_value(name, &value.into())))
}

fn deserialize_query<T: DeserializeOwned>(query: &str) -> Result<T, QueryRejection> {
    Ok(Query::try_from_uri(&format!("/?{query}").parse().unwrap_or_default())?.0)
}

fn decode_pairs(query: &str) -> Vec<(String, String)> {
    deserialize_query(query).unwrap_or_default()
}

fn format_value(value: &Value) -> String {
    to_single_line(&value.to_string(), MAX_VALUE_CHARS)
}

fn describe_invalid_value(field: &str, value: &Value) -> String {
    let value = format_value(value);
    let lanes = Lane::VARIANTS.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let expected = match field {
        "seq" | "decision" | "review" | "before" | "after" => "a receipt number",
        "number" | "issue" | "duplicate_of" => "an issue number",
        "last_comment" => "a comment ID",
        "hash" => "a SHA-256 of 64 hexadecimal digits",
        "limit" | "last" => "a non-negative integer",
        "priority" => "an integer from 1 (most urgent) to 5",
        "min_confidence" | "max_confidence" => "a number from 0 to 1",
        "approve" | "dismiss" | "snooze" | "undo" | "retry" | "ask" | "dry_run" | "private" | "all"
        | "failed_calls" => "true or false",
        "since" | "until" | "newer" | "older" => "a date such as 2027-01-02, or a duration such as 7d",
        "repo" => "a repository, as owner/name or its URL",
        "lane" => &format!("one of {lanes}"),
        "sort" => "urgency, age, newest or upvotes",
        "is" => "issue or pr",
        "close" => "duplicate, not_planned or completed",
        "comment" => "a string, or true to post the drafted reply",
        "reviews" => "an array of review objects",
        "labels" | "removed_labels" => "an array of label names",
        "shown" => "an object with the previewed changes",
        "source" | "reason" | "category" | "verdict" | "reply" | "type" | "removed_type" => "a string",
        _ => return format!("`{field}` has the invalid value {value}"),
    };
    format!("`{field}` must be {expected}, got {value}")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::{domain::Seq, queue::QueueFilterArgs, server::reviews::ReviewFields};

    fn get_error<T>(result: Result<T, ApiError>) -> (u16, String) {
        let Err(ApiError(status, message)) = result else { panic!("expected an error") };
        (status.as_u16(), message)
    }

    #[test]
    fn body_error_names_the_field_and_the_value() {
        let cases = [
            (r#"{"reviews":[{"decision":-1}]}"#, 422, "`decision` must be a receipt number, got -1"),
            (r#"{"reviews":[{"decision":1,"priority":9}]}"#, 422, "`priority` must be an integer from 1"),
            (r#"{"reviews":[{"decision":1,"close":"soon"}]}"#, 422, r#"or completed, got "soon""#),
            (r#"{"reviews":[{"decision":1,"comment":3}]}"#, 422, "`comment` must be a string, or true"),
            (r#"{"reviews":[{}]}"#, 422, "missing field `decision`"),
            (r#"{"reviews":[{"aprove":true}]}"#, 422, "unknown field `aprove`"),
            ("7", 422, "the request body must be a JSON object, got 7"),
            ("{", 400, "the request body is not valid JSON"),
        ];
        for (body, expected_status, expected_text) in cases {
            let (status, message) = get_error(parse_json_body::<BTreeMap<String, Vec<ReviewFields>>>(body.as_bytes()));
            assert_eq!(status, expected_status, "{body}");
            assert!(message.contains(expected_text), "{body}: {message}");
        }
    }

    #[test]
    fn query_error_names_the_parameter_and_the_value() {
        let error = get_error(parse_query::<QueueFilterArgs>("lane=&sort=age&all=no+way"));
        assert_eq!(error, (400, r#"`all` must be true or false, got "no way""#.into()));
        let message = describe_invalid_time("until=&since=soon", Time::default()).unwrap();
        assert!(message.starts_with("`since` must be a date") && message.ends_with(r#"got "soon""#), "{message}");
    }

    #[test]
    fn path_error_names_the_parameter_and_the_value() {
        let error = get_error(parse_path_segment::<Seq>("seq", "x"));
        assert_eq!(error, (400, r#"`seq` must be a receipt number, got "x""#.into()));
    }
}
