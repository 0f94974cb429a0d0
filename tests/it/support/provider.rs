//! A chat completions endpoint. The model's name selects a recorded case, a 503 (`down`), or the default verdict.

use serde_json::{Value, json};

use super::{FakeServer, Reply, Request, parse_json_lines};

/// Its state is the verdict that it returns.
pub type FakeProvider = FakeServer<Value>;

/// Returns the default verdict.
pub fn build_verdict() -> Value {
    json!({ "category": "bug", "priority": 2, "confidence": 0.9, "short": "Fails on save",
        "labels": ["bug", "invented", "STORAGE", "ui"], "reply": "Thanks. Which version?" })
}

/// Wraps `message` in a 200 response that reports 500 tokens.
pub fn build_completion(message: Value) -> Reply {
    Reply::new(
        200,
        json!({ "choices": [{ "message": message, "finish_reason": "stop" }], "usage": { "total_tokens": 500 } }),
    )
}

impl FakeProvider {
    pub fn new() -> Self {
        Self::start(build_verdict(), handle_request)
    }

    /// Returns the recorded responses, each with its expected result.
    pub fn load_cases() -> Vec<Value> {
        parse_json_lines(include_str!("../../data/model-replies.jsonl"))
    }
}

fn handle_request(verdict: &mut Value, request: &Request) -> Reply {
    match FakeProvider::load_cases().iter().find(|case| case["name"] == request.body["model"]) {
        Some(case) => Reply {
            status: case["status"].as_u64().unwrap() as u16,
            headers: serde_json::from_value(case["headers"].clone()).unwrap(),
            body: case["body"].as_str().unwrap().into(),
        },
        None if request.body["model"] == "down" => Reply::new(503, json!({ "error": { "message": "overloaded" } })),
        None => build_completion(json!({ "role": "assistant", "content": verdict.to_string() })),
    }
}
