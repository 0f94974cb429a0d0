//! Builds the prompt and the tool definitions. The issue's text is delimited so that a model treats it as data.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::{
    domain::{Comment, DUPLICATE, Hash, RepositoryConfig, text},
    model::ModelInput,
};

/// The tool that reports category, priority, confidence and summary.
pub const CLASSIFY_TOOL: &str = "classify_issue";
/// The tool that proposes labels.
pub const SUGGEST_TOOL: &str = "suggest_labels";
/// The tool that drafts a reply.
pub const DRAFT_TOOL: &str = "draft_reply";
/// Tools that would write to the repository. A call receives a result, but is never executed.
pub const GATED_TOOLS: [&str; 2] = ["add_label", "comment_on_issue"];

/// How many of the latest comments the prompt includes.
const MAX_COMMENTS: usize = 3;
const MAX_COMMENT_BYTES: usize = 240;
/// How many of the author's latest answers the prompt includes, even if they are not among the latest comments.
const MAX_ANSWERS: usize = 5;
/// Replaces `MAX_COMMENTS` when a draft reply is requested.
const MAX_COMMENTS_FOR_REPLY: usize = 8;
/// Replaces `MAX_COMMENT_BYTES` for an answer, and for every comment when a draft reply is requested.
const MAX_LONG_COMMENT_BYTES: usize = 900;
const MAX_SAVED_REPLY_CHARS: usize = 500;
const MAX_SIMILAR_TITLE_CHARS: usize = 90;
const FENCE_HASH_CHARS: usize = 8;

const FIELD_INSTRUCTIONS: &str = "priority: 1 (most urgent) to 5. confidence: 0 to 1. short: one line, or null if it would repeat the title. \
    labels: 0 to 2 of those listed. ";
const OPTIONAL_REPLY_INSTRUCTIONS: &str =
    "reply: null, unless you must ask the author for something that the thread lacks, or name an original.";
const REQUIRED_REPLY_INSTRUCTIONS: &str = "reply: required. Write the maintainer's next comment to the author: brief, kind and specific. \
    Ask only for what the thread lacks, and promise nothing. Adapt a saved reply if one fits.";

/// Returns the system and user messages, with the issue's body truncated to `max_body_bytes`.
pub fn build_messages(input: ModelInput, is_using_tools: bool, max_body_bytes: usize) -> Vec<Value> {
    vec![
        json!({ "role": "system", "content": build_system_prompt(input, is_using_tools) }),
        json!({ "role": "user", "content": build_user_prompt(input, max_body_bytes) }),
    ]
}

fn build_system_prompt(input: ModelInput, is_using_tools: bool) -> String {
    let config = &input.conventions.config;
    let mut text = config.build_preamble();
    text += if is_using_tools {
        "Call classify_issue, suggest_labels and draft_reply, all in one turn.\n"
    } else {
        "Answer with one JSON object: {category, priority, confidence, short, labels, reply, duplicate_of}.\n"
    };
    text += FIELD_INSTRUCTIONS;
    text += if input.example_replies.is_some() { REQUIRED_REPLY_INSTRUCTIONS } else { OPTIONAL_REPLY_INSTRUCTIONS };
    if config.find_category_index(DUPLICATE).is_some() {
        text += " duplicate_of: only for a certain duplicate, the number of a listed earlier issue.";
    }
    text
}

fn build_user_prompt(input: ModelInput, max_body_bytes: usize) -> String {
    let ModelInput { issue, context, .. } = input;
    let mut data = String::new();
    for reply in input.example_replies.unwrap_or_default() {
        let _ = writeln!(data, "Saved reply: {}", text::to_single_line(reply, MAX_SAVED_REPLY_CHARS));
    }
    for earlier in &context.similar {
        let category = earlier.category.as_ref().map(|category| format!(" ({category})")).unwrap_or_default();
        let _ = writeln!(
            data,
            "Earlier #{}{category}: {}",
            earlier.number,
            text::to_single_line(&earlier.title, MAX_SIMILAR_TITLE_CHARS)
        );
    }
    let kind = if issue.pull_request { "Pull request" } else { "Issue" };
    let _ = writeln!(
        data,
        "\n{kind} #{}: {}\n{}",
        issue.number,
        issue.title,
        text::truncate_middle(&context.author_text, max_body_bytes)
    );
    data += &format_recent_comments(input);
    // The tag name contains the hash of `data`, so `data` cannot contain the closing tag.
    let fence = format!("data-{}", &Hash::digest(&data).to_short_hex()[..FENCE_HASH_CHARS]);
    format!("Labels: {}\n<{fence}>\n{data}</{fence}>", json!(context.likely_labels))
}

fn format_recent_comments(input: ModelInput) -> String {
    let is_for_reply = input.example_replies.is_some();
    let answers = &input.answers[input.answers.len().saturating_sub(MAX_ANSWERS)..];
    let is_answer = |comment: &Comment| answers.iter().any(|answer| answer.id == comment.id);
    let format_comment = |comment: &&Comment| {
        let role = if comment.author.is_same_user(&input.issue.author) {
            "The author"
        } else if input.conventions.config.is_maintainer(&comment.author) {
            "A maintainer"
        } else {
            "Someone"
        };
        let unquoted_lines: Vec<&str> = comment.body.lines().filter(|line| !line.starts_with('>')).collect();
        let max_bytes = if is_answer(comment) || is_for_reply { MAX_LONG_COMMENT_BYTES } else { MAX_COMMENT_BYTES };
        format!(
            "{role} commented: {}\n",
            text::truncate_middle(&text::to_single_line(&unquoted_lines.join(" "), usize::MAX), max_bytes)
        )
    };
    let comments: Vec<&Comment> =
        input.thread.comments.iter().filter(|comment| !comment.author.is_bot && !comment.is_redacted).collect();
    let max_comment_count = if is_for_reply { MAX_COMMENTS_FOR_REPLY } else { MAX_COMMENTS };
    let (earlier, latest) = comments.split_at(comments.len().saturating_sub(max_comment_count));
    earlier.iter().filter(|comment| is_answer(comment)).chain(latest).map(format_comment).collect()
}

/// Returns the value of the request's `tools` parameter.
pub fn build_tools(config: &RepositoryConfig) -> Value {
    let build_tool = |name: &str, description: &str, properties: Value, required: &[&str]| {
        let parameters = json!({ "type": "object", "properties": properties, "required": required });
        json!({ "type": "function", "function": { "name": name, "description": description, "parameters": parameters } })
    };
    let string = json!({ "type": "string" });
    let integer = json!({ "type": "integer" });
    let categories: Vec<&str> = config.categories.iter().map(|category| category.name.as_str()).collect();
    let classification = json!({
        "category": { "type": "string", "enum": categories },
        "priority": integer,
        "confidence": { "type": "number" },
        "short": string,
        "duplicate_of": integer,
    });
    json!([
        build_tool(CLASSIFY_TOOL, "Give the verdict", classification, &["category", "priority", "confidence", "short"]),
        build_tool(
            SUGGEST_TOOL,
            "Propose labels",
            json!({ "labels": { "type": "array", "items": string } }),
            &["labels"]
        ),
        build_tool(DRAFT_TOOL, "Draft a reply, or give an empty one", json!({ "reply": string }), &["reply"]),
    ])
}
