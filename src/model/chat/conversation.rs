//! The exchange with one model about one issue: a single request, or the tool-calling loop.

use serde_json::{Value, json};

use super::{
    request::{self, CLASSIFY_TOOL, DRAFT_TOOL, GATED_TOOLS, SUGGEST_TOOL},
    response::Message,
    verdict_parser::VerdictParser,
};
use crate::{
    domain::{Cooldown, DUPLICATE, Verdict, text},
    model::{ModelInput, ModelResponse, Protocol, Provider, input::MAX_BODY_BYTES},
};

const MAX_ROUNDS: usize = 5;
/// The initial output token limit, and the limit after each truncated response. It starts low because some providers
/// count the whole limit against the tokens-per-minute quota.
const OUTPUT_TOKEN_LIMITS: [u64; 3] = [1500, 4000, 12_000];
/// Hosts known to accept `reasoning_effort`. Other hosts receive it only after a response was truncated.
const REASONING_EFFORT_HOSTS: [&str; 3] = ["api.groq.com", "generativelanguage.googleapis.com", "api.openai.com"];
const OPENROUTER_HOST: &str = "openrouter.ai";
const MAX_MODEL_NAME_CHARS: usize = 200;

/// What to do after a response.
pub enum NextAction {
    /// The model has returned a verdict.
    Done,
    /// Send another request, with the tool results.
    Continue,
    /// The model has finished without a valid verdict.
    Unusable,
}

/// The request parameters, messages and partial verdict for one model and one issue.
pub struct Conversation<'a> {
    input: ModelInput<'a>,
    model: &'a str,
    provider: &'a Provider,
    omitted_parameters: Vec<String>,
    output_token_limit: u64,
    initial_token_limit: u64,
    /// Whether the latest response reached `output_token_limit`.
    is_truncated: bool,
    max_body_bytes: usize,
    /// The messages after the system and user messages.
    follow_up_messages: Vec<Value>,
    round_count: usize,
    parser: VerdictParser<'a>,
    served_by: Option<String>,
    tool_calls: Vec<Value>,
}

impl<'a> Conversation<'a> {
    /// Starts a conversation. `cooldown` supplies the parameters that worked for `model` before.
    pub fn new(input: ModelInput<'a>, model: &'a str, provider: &'a Provider, cooldown: Option<&Cooldown>) -> Self {
        let output_token_limit =
            cooldown.and_then(|cooldown| cooldown.output_token_limit).unwrap_or(OUTPUT_TOKEN_LIMITS[0]);
        Self {
            input,
            model,
            provider,
            omitted_parameters: cooldown.map(|cooldown| cooldown.unsupported_parameters.clone()).unwrap_or_default(),
            output_token_limit,
            initial_token_limit: output_token_limit,
            is_truncated: false,
            max_body_bytes: MAX_BODY_BYTES,
            follow_up_messages: Vec::new(),
            round_count: 0,
            parser: VerdictParser::new(&input.conventions.config),
            served_by: None,
            tool_calls: Vec::new(),
        }
    }

    fn is_omitted(&self, parameter: &str) -> bool {
        self.omitted_parameters.iter().any(|name| name == parameter)
    }

    fn is_using_tools(&self) -> bool {
        self.provider.protocol == Protocol::Tools && !self.is_omitted("tools")
    }

    /// Returns the body of the next `chat/completions` request.
    pub fn build_request(&self) -> Value {
        let mut messages = request::build_messages(self.input, self.is_using_tools(), self.max_body_bytes);
        messages.extend_from_slice(&self.follow_up_messages);
        let limit_parameter = if self.is_omitted("max_tokens") { "max_completion_tokens" } else { "max_tokens" };
        let output_format = if self.is_using_tools() {
            ("tools", request::build_tools(&self.input.conventions.config))
        } else {
            ("response_format", json!({ "type": "json_object" }))
        };
        let parameters = [
            ("model", json!(self.model)),
            ("messages", messages.into()),
            (limit_parameter, self.output_token_limit.into()),
            ("temperature", 0.into()),
            output_format,
        ];
        parameters
            .into_iter()
            .chain(self.build_reasoning_parameter())
            .filter(|(name, _)| !self.is_omitted(name))
            .collect()
    }

    /// Returns the parameter that requests low reasoning effort, if one should be sent.
    fn build_reasoning_parameter(&self) -> Option<(&'static str, Value)> {
        let host = self.provider.base_url.host_str().unwrap_or_default();
        if host == OPENROUTER_HOST {
            return Some(("reasoning", json!({ "effort": "low" })));
        }
        (REASONING_EFFORT_HOSTS.contains(&host) || self.output_token_limit > OUTPUT_TOKEN_LIMITS[0])
            .then(|| ("reasoning_effort", "low".into()))
    }

    /// Returns the output token limit of the next request.
    pub fn output_token_limit(&self) -> u64 {
        self.output_token_limit
    }

    /// Returns the output token limit, or `None` if this conversation has not raised it.
    pub fn get_raised_token_limit(&self) -> Option<u64> {
        (self.output_token_limit > self.initial_token_limit).then_some(self.output_token_limit)
    }

    /// Restarts the conversation with the next higher limit. Returns `false`, and changes nothing, if the latest
    /// response was not truncated or the limit is already the highest.
    pub fn raise_token_limit(&mut self) -> bool {
        if !self.is_truncated {
            return false;
        }
        let Some(limit) = OUTPUT_TOKEN_LIMITS.into_iter().find(|limit| *limit > self.output_token_limit) else {
            return false;
        };
        self.output_token_limit = limit;
        self.parser = VerdictParser::new(&self.input.conventions.config);
        self.follow_up_messages.clear();
        true
    }

    /// Omits `parameter` from later requests. Returns `false` if it was not being sent.
    pub fn omit_parameter(&mut self, parameter: &str) -> bool {
        let was_sent = self.build_request().get(parameter).is_some();
        if was_sent {
            self.omitted_parameters.push(parameter.into());
            if parameter == "tools" {
                self.follow_up_messages.clear();
            }
        }
        was_sent
    }

    /// Truncates the body to a third of its length in later requests. Returns `false` if that was already
    /// done.
    pub fn shorten_body(&mut self) -> bool {
        let was_full_length = self.max_body_bytes == MAX_BODY_BYTES;
        self.max_body_bytes = self.input.context.author_text.len().min(MAX_BODY_BYTES) / 3;
        was_full_length
    }

    /// Parses `message`, prepares the results of its tool calls, and returns the next step.
    pub fn handle_response(&mut self, message: Message) -> NextAction {
        let Message { mut raw, is_truncated, served_by } = message;
        self.served_by = served_by
            .filter(|name| !name.is_empty() && name != self.model)
            .map(|name| text::to_single_line(&name, MAX_MODEL_NAME_CHARS));
        self.is_truncated = is_truncated;
        self.round_count += 1;
        self.parser.parse_message(&raw, is_truncated);
        let mut results = Vec::new();
        let calls = raw.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        for (index, call) in calls.filter(|call| call["function"].is_object()).enumerate() {
            // Mistral requires an `id` of exactly nine letters or digits. `arguments` must be sent back as a string.
            if call["id"].as_str().is_none_or(str::is_empty) {
                call["id"] = format!("call{}{index:04}", self.round_count).into();
            }
            if !call["function"]["arguments"].is_string() {
                call["function"]["arguments"] = call["function"]["arguments"].to_string().into();
            }
            let status = match call["function"]["name"].as_str().unwrap_or_default() {
                name if GATED_TOOLS.contains(&name) => "needs_confirmation",
                CLASSIFY_TOOL if self.build_verdict().is_none() => "invalid_category",
                CLASSIFY_TOOL | SUGGEST_TOOL | DRAFT_TOOL => "ok",
                _ => "unknown_tool",
            };
            self.tool_calls.push(json!({ "name": call["function"]["name"], "arguments": call["function"]["arguments"], "status": status }));
            results.push(json!({ "role": "tool", "tool_call_id": call["id"], "content": json!({ "status": status }).to_string() }));
        }
        let is_complete = self.parser.has_labels_and_reply() && self.build_verdict().is_some();
        if !is_complete && self.is_using_tools() && !results.is_empty() && self.round_count < MAX_ROUNDS {
            self.follow_up_messages.push(raw);
            self.follow_up_messages.extend(results);
            return NextAction::Continue;
        }
        if self.build_verdict().is_some() { NextAction::Done } else { NextAction::Unusable }
    }

    /// Returns the verdict parsed so far. A duplicate is valid only if it names an issue that the prompt listed.
    fn build_verdict(&self) -> Option<Verdict> {
        let is_in_prompt = |number| self.input.context.similar.iter().any(|earlier| earlier.number == number);
        self.parser
            .build_verdict()
            .filter(|verdict| verdict.category != DUPLICATE || verdict.duplicate_of.is_some_and(is_in_prompt))
    }

    /// Returns the model's response, or `None` if it gave no valid verdict.
    pub fn into_response(self) -> Option<ModelResponse> {
        Some(ModelResponse {
            verdict: self.build_verdict()?,
            model: self.model.into(),
            served_by: self.served_by,
            tool_calls: self.tool_calls,
        })
    }
}
