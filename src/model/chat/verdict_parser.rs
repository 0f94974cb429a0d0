//! Parses a verdict from JSON, tool calls or prose. Ambiguous output yields no verdict.

use serde_json::{Map, Value};

use super::{
    json_extraction,
    request::{CLASSIFY_TOOL, DRAFT_TOOL, GATED_TOOLS, SUGGEST_TOOL},
};
use crate::domain::{
    IssueNumber, RepositoryConfig, Verdict, labels,
    text::{self, split_words},
};

const CATEGORY_KEYS: &[&str] = &["category", "classification", "verdict", "type", "class", "kind"];
const MAX_SUMMARY_CHARS: usize = 200;
const MAX_REPLY_BYTES: usize = 4000;
/// In longer prose, a category's name is not evidence of a verdict.
const MAX_PROSE_WORDS: usize = 30;
/// Prose of at most this many words, such as `bug 0.92`, needs no wording that asserts a category.
const MAX_TERSE_WORDS: usize = 3;

/// Accumulates a verdict over one or more messages of a model.
pub struct VerdictParser<'a> {
    config: &'a RepositoryConfig,
    /// The category indexes from the latest message that named any. `None` stands for a name that is not in `config`.
    categories: Vec<Option<usize>>,
    verdict: Verdict,
    has_labels: bool,
    /// Also `true` for an empty reply.
    has_reply: bool,
}

/// Whether a verdict may be read from the text around the JSON objects.
#[derive(Clone, Copy, PartialEq)]
enum ProseMode {
    Parse,
    Ignore,
}

/// Returns the verdict in `text`, or `None` unless it names exactly one configured category.
pub fn parse_verdict(text: &str, config: &RepositoryConfig) -> Option<Verdict> {
    let mut parser = VerdictParser::new(config);
    parser.parse_text(text, ProseMode::Parse);
    parser.build_verdict()
}

impl<'a> VerdictParser<'a> {
    /// Creates a parser that accepts the categories of `config`.
    pub fn new(config: &'a RepositoryConfig) -> Self {
        Self { config, categories: Vec::new(), verdict: Verdict::default(), has_labels: false, has_reply: false }
    }

    /// Returns the verdict parsed so far, or `None` unless exactly one configured category was named.
    pub fn build_verdict(&self) -> Option<Verdict> {
        let category =
            self.categories.first()?.filter(|first| self.categories.iter().all(|other| *other == Some(*first)))?;
        Some(Verdict { category: self.config.get_category_name(category).into(), ..self.verdict.clone() })
    }

    /// Returns whether the model has supplied both fields, even with empty values.
    pub fn has_labels_and_reply(&self) -> bool {
        self.has_labels && self.has_reply
    }

    /// Merges the tool calls and content of an assistant `message` into the verdict. Prose is ignored if
    /// `is_truncated`.
    pub fn parse_message(&mut self, message: &Value, is_truncated: bool) {
        let previous_categories = std::mem::take(&mut self.categories);
        let calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
        for function in calls.iter().map(|call| &call["function"]) {
            self.parse_tool_call(function["name"].as_str().unwrap_or_default(), &function["arguments"]);
        }
        let content = match &message["content"] {
            Value::Array(parts) => {
                parts.iter().filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str()).collect()
            }
            content => content.as_str().unwrap_or_default().to_string(),
        };
        let is_complete_response = !is_truncated && calls.is_empty() && previous_categories.is_empty();
        self.parse_text(&content, if is_complete_response { ProseMode::Parse } else { ProseMode::Ignore });
        // Some hosts return the final answer in the reasoning field. With surrounding prose, it is only a draft.
        let reasoning = message["reasoning"].as_str().or(message["reasoning_content"].as_str()).unwrap_or_default();
        let has_only_json =
            |text| split_words(&json_extraction::split_text(text).prose).iter().all(|word| word == "json");
        if content.trim().is_empty() && calls.is_empty() && !is_truncated && has_only_json(reasoning) {
            self.parse_text(reasoning, ProseMode::Ignore);
        }
        if self.categories.iter().all(Option::is_none) && !previous_categories.is_empty() {
            self.categories = previous_categories;
        }
    }

    fn parse_text(&mut self, text: &str, mode: ProseMode) {
        let unquoted = serde_json::from_str::<String>(text);
        let parts = json_extraction::split_text(unquoted.as_deref().unwrap_or(text));
        for (before, object) in &parts.objects {
            // A tool call that is embedded in the text is preceded by its name, as in `<function=NAME>`.
            match before.rsplit_once("function=").or(before.rsplit_once("functions.")) {
                Some((_, rest)) => self.parse_tool_call(
                    rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default(),
                    object,
                ),
                None => self.parse_object(object),
            }
        }
        if parts.is_truncated {
            self.categories.push(None);
        } else if mode == ProseMode::Parse && self.categories.is_empty() {
            self.parse_prose(&parts.prose);
        }
    }

    fn parse_tool_call(&mut self, name: &str, arguments: &Value) {
        match arguments {
            _ if ![CLASSIFY_TOOL, SUGGEST_TOOL, DRAFT_TOOL].contains(&name) && !GATED_TOOLS.contains(&name) => {}
            Value::String(text) if name == CLASSIFY_TOOL => self.parse_text(text, ProseMode::Ignore),
            Value::String(text) => {
                let unquoted = serde_json::from_str::<String>(text);
                for (_, object) in &json_extraction::split_text(unquoted.as_deref().unwrap_or(text)).objects {
                    self.parse_tool_call(name, object);
                }
            }
            _ if name == CLASSIFY_TOOL => self.parse_object(arguments),
            Value::Object(fields) if name == SUGGEST_TOOL || name == GATED_TOOLS[0] => {
                self.add_labels(find_field(fields, &["labels", "label", "name", "names"]))
            }
            Value::Object(fields) => {
                self.set_reply(find_field(fields, &["reply", "body", "comment", "text", "message", "draft"]))
            }
            _ => {}
        }
    }

    fn parse_object(&mut self, object: &Value) {
        let Some(fields) = object.as_object() else { return };
        if let Some((name, arguments)) = object["name"].as_str().zip(find_field(fields, &["arguments", "parameters"])) {
            return self.parse_tool_call(name, arguments);
        }
        let find_category_label = || {
            find_field(fields, &["label"])
                .filter(|label| label.as_str().is_some_and(|name| self.config.match_category(name).is_some()))
        };
        let category_value =
            find_field(fields, CATEGORY_KEYS).filter(|value| !value.is_object()).or_else(find_category_label);
        let Some(category_value) = category_value else {
            // The verdict may be wrapped, as in `{"result": {...}}`.
            for value in fields.values() {
                for inner in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                    self.parse_object(inner);
                }
            }
            return;
        };
        let names = if category_value.is_string() {
            vec![category_value.as_str().unwrap_or_default().into()]
        } else {
            json_extraction::parse_names(category_value)
        };
        // An object with only a `type` is more likely quoted from the issue than a verdict.
        let matched = names
            .iter()
            .map(|name| self.config.match_category(name))
            .filter(|matched| matched.is_some() || find_field(fields, &["category"]).is_some());
        let previous_count = self.categories.len();
        self.categories.extend(matched);
        if self.categories.len() == previous_count {
            return;
        }
        let verdict = &mut self.verdict;
        let summary = find_field(fields, &["short", "summary"])
            .and_then(Value::as_str)
            .map(|summary| text::to_single_line(summary, MAX_SUMMARY_CHARS));
        verdict.summary = summary.filter(|summary| !summary.is_empty()).or(verdict.summary.take());
        verdict.priority =
            find_field(fields, &["priority"]).and_then(json_extraction::parse_priority).or(verdict.priority);
        verdict.confidence = find_field(fields, &["confidence", "score"])
            .and_then(json_extraction::parse_confidence)
            .or(verdict.confidence);
        verdict.duplicate_of = find_field(fields, &["duplicateof"])
            .and_then(json_extraction::parse_number)
            .map(|number| IssueNumber(number as u64))
            .or(verdict.duplicate_of);
        self.add_labels(find_field(fields, &["labels", "suggestedlabels"]));
        self.set_reply(find_field(fields, &["reply", "draftreply"]));
    }

    fn add_labels(&mut self, labels: Option<&Value>) {
        self.has_labels |= labels.is_some();
        self.verdict.labels.extend(labels.into_iter().flat_map(json_extraction::parse_names));
    }

    fn set_reply(&mut self, reply: Option<&Value>) {
        self.has_reply |= reply.is_some();
        if let Some(reply) = reply.and_then(Value::as_str).map(str::trim).filter(|reply| !["", "null"].contains(reply))
        {
            self.verdict.reply = Some(text::truncate_end(reply, MAX_REPLY_BYTES).into());
        }
    }

    /// Parses `Label: bug` lines, or a short sentence that names one category, such as `bug 0.92`.
    fn parse_prose(&mut self, prose: &str) {
        let plain = prose.replace(['*', '`', '"'], "");
        for (key, value) in plain.lines().filter_map(|line| line.split_once(':')) {
            if CATEGORY_KEYS.contains(&split_words(key).concat().as_str()) || split_words(key) == ["label"] {
                self.categories
                    .push(self.config.match_category(value.split(['(', ',', '.']).next().unwrap_or_default()));
            }
        }
        let words = split_words(&plain);
        if self.categories.iter().any(Option::is_some) {
            let pairs = plain
                .lines()
                .filter_map(|line| line.split_once(':'))
                .map(|(key, value)| (key.into(), value.trim().into()));
            return self.parse_object(&Value::Object(pairs.collect()));
        }
        self.categories.clear();
        let has_negation = words.iter().any(|word| {
            ["not", "no", "t", "cannot", "unable", "neither", "sorry", "unclear", "whether"].contains(&word.as_str())
        });
        // "Please send the bug report" names a category but is not a verdict.
        let is_assertion = words.len() <= MAX_TERSE_WORDS
            || self.config.match_category(&words[0]).is_some()
            || words.iter().any(|word| {
                ["classify", "classified", "classification", "category", "categorize", "label", "verdict", "confidence"]
                    .contains(&word.as_str())
            })
            || words
                .windows(2)
                .any(|pair| ["is", "s", "like"].contains(&pair[0].as_str()) && ["a", "an"].contains(&pair[1].as_str()));
        if words.len() <= MAX_PROSE_WORDS && is_assertion && !has_negation && !plain.contains('?') {
            // In a sentence, `help`, `fix` and `idea` are ordinary words, not category aliases.
            let is_category_name = |word: &&String| {
                words.len() <= MAX_TERSE_WORDS
                    || ["bug", "feature", "enhancement", "question", "docs", "documentation", "duplicate"]
                        .contains(&word.as_str())
                    || self.config.categories.iter().any(|category| labels::matches_category_name(word, &category.name))
            };
            self.categories.extend(
                words.iter().filter(is_category_name).filter_map(|word| self.config.match_category(word)).map(Some),
            );
            let find_number = |markers: &[char]| {
                plain
                    .split_whitespace()
                    .map(|token| token.trim_end_matches('.'))
                    .find(|token| token.contains(markers) && token.contains(|c: char| c.is_ascii_digit()))
            };
            self.verdict.confidence =
                find_number(&['.', '%']).and_then(|token| json_extraction::parse_confidence(&token.into()));
            self.verdict.duplicate_of = find_number(&['#'])
                .and_then(|token| json_extraction::parse_number(&token.into()))
                .map(|number| IssueNumber(number as u64));
        }
    }
}

/// Returns the non-null value of the first of `keys` that has one, ignoring case and punctuation in field names.
fn find_field<'v>(fields: &'v Map<String, Value>, keys: &[&str]) -> Option<&'v Value> {
    keys.iter()
        .find_map(|key| fields.iter().find(|(name, value)| !value.is_null() && split_words(name).concat() == *key))
        .map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::DEFAULT_CATEGORIES;

    fn parse_with_defaults(text: &str) -> Option<Verdict> {
        parse_verdict(text, &RepositoryConfig::with_categories(DEFAULT_CATEGORIES))
    }

    #[test]
    fn each_lenient_format_parses_to_same_verdict() {
        for text in [
            "bug 0.92",
            "Bug (92%)",
            "**Label:** bug  \n**Confidence:** 0.92",
            "Category: bug (0.92)\nConfidence: 0.92\nReply: this feature is not broken for me",
            "I would classify this as **bug**, with a confidence of 0.92.",
            "{category: bug, confidence: 0.92}",
            "{'Category': 'defect', 'confidence': 92, 'duplicate_of': None}",
            "{\"category\": \"bug\", \"confidence\": 0.92, \"reply\": \"two\nlines with </think> and {\"}",
            "{\"category\": \"docs\"} hmm, {\"category\": \"fea</think>{\"category\": \"bug\", \"confidence\": 0.92}",
            "<THOUGHT>{\"category\": \"docs\"}</THOUGHT>[{\"result\": {\"category\": \"bug\", \"confidence\": \"0.92\"}}]",
            "The config {\"type\": \"module\"} fails.\n{\"category\": \"bug\"}\n{\"category\": \"bug\", \"confidence\": 0.92}",
            "<function=classify_issue{\"category\": \"bug\", \"confidence\": 0.92}</function>",
            r#""{\"category\": \"bug\", \"confidence\": 0.92}""#,
            r#"{"name": "classify_issue", "arguments": "{\"category\": \"bug\", \"confidence\": 0.92}"}"#,
        ] {
            let verdict = parse_with_defaults(text).unwrap_or_else(|| panic!("no verdict in {text}"));
            assert_eq!(
                (verdict.category.as_str(), verdict.confidence, verdict.priority.map(|priority| priority.get())),
                ("bug", Some(0.92), None),
                "{text}"
            );
        }
    }

    #[test]
    fn ambiguous_text_yields_no_verdict() {
        for text in [
            "",
            "This is not a bug.",
            "Either a bug or a feature.",
            "How can I help you today",
            "Is it a bug?",
            "Please provide the bug report.",
            "Sure! Here is the JSON for this feature:",
            "<think>{\"category\": \"bug\"}",
            "{\"category\": \"bug\", \"short\": \"cut o",
            "{\"category\": \"bug\"} or rather {\"category\": \"feat",
            "{\"category\": [\"bug\", \"docs\"]}",
            "{\"category\": \"bug|feature|question\"}",
            "{\"category\": \"performance\", \"labels\": [\"bug\"]}",
            "{\"name\": \"close_issue\", \"arguments\": {\"category\": \"bug\"}}",
        ] {
            assert_eq!(parse_with_defaults(text), None, "{text}");
        }
    }

    #[test]
    fn truncated_object_yields_no_verdict_and_random_input_does_not_panic() {
        let complete_object =
            r#"{"category": "bug", "priority": 2, "short": "é {x} \"q\"", "labels": ["a"], "reply": "ok"}"#;
        assert!(
            (0..complete_object.len())
                .filter_map(|end| complete_object.get(..end))
                .all(|part| parse_with_defaults(part).is_none())
        );
        let fragments = [
            "{", "}", "[", "]", "\"", "'", ":", ",", "\\", "é", "<think>", "</think>", "category", "bug", "9", "\n",
            complete_object,
        ];
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let text: String = (0..random.usize(..12)).map(|_| fragments[random.usize(..fragments.len())]).collect();
            assert!(
                parse_with_defaults(&text).is_none_or(|verdict| verdict.category == "bug" && text.contains("bug")),
                "{text}"
            );
        }
    }
}
