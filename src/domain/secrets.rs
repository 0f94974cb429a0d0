//! Masks credentials that users paste into issues, and that models repeat.
//!
//! A prompt is hashed after masking, so a new rule causes each issue that it matches to be decided again.

use std::{
    ops::Range,
    sync::{LazyLock, OnceLock},
};

use regex::bytes::{Captures, Regex, RegexBuilder, RegexSet, RegexSetBuilder};
use serde_json::Value;

/// The text that replaces a secret.
pub const MASK: &str = "[masked]";

/// A pattern whose first matching group is a candidate, and a predicate that confirms it as a secret.
type SecretPattern = (&'static str, fn(&str) -> bool);

const MIN_MIXED_KEY_LENGTH: usize = 40;

const RULES: [SecretPattern; 18] = [
    (
        r"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:(?s:.)*?-----END [A-Z0-9 ]*-----|(?:\s+[A-Z][\w-]+: [ -~]*|(?:\s|\\n)+[\w+/=]{20,})*))",
        is_always_secret,
    ),
    (r"(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,}|AGE-SECRET-KEY-1\w{50,})", is_always_secret),
    (r"(?:\b|\\[nrt])((?:AKIA|ASIA)[A-Z0-9]{16})\b", is_always_secret),
    (r"(?:\b|\\[nrt])(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}|SG\.[\w-]{16,}\.[\w-]{16,})", is_always_secret),
    (r"(?:\b|\\[nrt])(xox[abeprs]-[\w-]{10,}|(?:AIza|ya29\.|pypi-Ag)[\w-]{30,})", is_always_secret),
    (
        r"(?:\b|\\[nrt])((?:gsk_|hf_|npm_|xai-|csk-|do[por]_v1_|whsec_|shp(?:at|ca|pa|ss)_|lin_api_|ntn_|r8_|dapi|sbp_|rubygems_|pplx-)[A-Za-z0-9]{28,}|[sr]k_(?:live|test)_[A-Za-z0-9]{16,})",
        is_always_secret,
    ),
    (
        r"(?:\b|\\[nrt])((?:sk-|xapp-|gl(?:rt|dt|ft|ptt|cbt|oas|soat|agent)-|gl(?:c|sa)_|GOCSPX-|hv[sb]\.|dckr_pat_|sntry[su]_|nvapi-|tskey-|PMAK-|ATATT|figd_|sq0(?:atp|csp)-|dp\.pt\.)[\w-]{20,})",
        is_random,
    ),
    (r"(?:\b|bot)\d{8,10}:(AA[\w-]{30,})", is_always_secret),
    (r"hooks\.slack\.com/services/([\w/]{20,})|discord(?:app)?\.com/api/webhooks/([\w/-]{20,})", is_always_secret),
    (r#"://[^\s/:@"]*:([^\s/"]{3,})@"#, is_not_placeholder),
    (r"\b(?i:bearer) ([\w.~+/=-]{20,})", is_random),
    (
        r#"(?i:authorization)\\?["']?(?: ?[:=]|,) ?\\?["']?(?i:basic|token|bearer|bot|apikey) ([\w.~+/=-]{8,})"#,
        is_not_plain_word,
    ),
    (r"(?i:AccountKey|SharedAccessKey|[?&]sig|X-Amz-Signature|X-Amz-Security-Token)=([\w+/=%]{20,})", is_always_secret),
    (r#"\bcurl\b[^\n]*?\s(?:-u ?|--user[ =])["']?[^\s:"']*:([^\s"']{3,})"#, is_not_placeholder),
    (
        r#"(?i:password|passwd|passphrase|[_;]pwd|_pass)\\?["']?[ \t]*(?:=>|:=|[:=])[ \t]*\\?(?:"([^\s"][^"\n]{2,}?)\\?"|'([^\s'][^'\n]{2,})')|<(?i:password)>([^<\n]{3,})<"#,
        is_not_placeholder,
    ),
    (r#"(?i:password|passwd|passphrase|[_;]pwd|_pass)=([^\s"'`;&=\\]{4,})"#, is_literal),
    (
        r#"(?:(?i:password|passwd|passphrase)["']?[ \t]*[:=][ \t]*|--password |\blogin \S+\s+password |\bmysql\w* [^\n]*?-p)([^\s"'`;&,\\]{6,})"#,
        is_literal_with_digit,
    ),
    (
        r#"(?:(?i:secret|token|(?:api|access|secret|private|app|license|master|encryption)[_-]?key(?:_base)?|\b_?auth|credential|sessionid)\\?["']?[ \t]*(?:=>|:=|[:=])[ \t]*\\?["']?|--(?:token|api-key|secret) )([\w+/.~-]{8,}=*)"#,
        is_random,
    ),
];

/// One pass over a text finds the matching rules, and only those are then compiled.
static RULE_SET: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = RULES.map(|(pattern, _)| pattern);
    RegexSetBuilder::new(patterns).unicode(false).build().expect("the patterns are valid")
});
static COMPILED_RULES: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];

/// Returns `text` with each credential replaced by [`MASK`].
pub fn mask_secrets(text: &str) -> String {
    let mut secrets: Vec<Range<usize>> = Vec::new();
    for rule_index in RULE_SET.matches(text.as_bytes()) {
        let (pattern, is_secret) = RULES[rule_index];
        let compile_rule = || RegexBuilder::new(pattern).unicode(false).build().expect("the patterns are valid");
        let extract_candidate = |captures: Captures| Some(captures.iter().skip(1).flatten().next()?.range());
        let candidates = COMPILED_RULES[rule_index]
            .get_or_init(compile_rule)
            .captures_iter(text.as_bytes())
            .filter_map(extract_candidate);
        secrets.extend(candidates.filter(|range| text.get(range.clone()).is_some_and(is_secret)));
    }
    secrets.sort_by_key(|range| range.start);
    let mut masked = String::with_capacity(text.len());
    let mut copied_end = 0;
    for range in secrets {
        if range.start >= copied_end {
            masked += &text[copied_end..range.start];
            masked += MASK;
        }
        copied_end = copied_end.max(range.end);
    }
    masked + &text[copied_end..]
}

/// Masks a text that may be JSON. Each string is decoded and masked separately, so that an escape hides no secret and
/// no match spans two fields.
pub fn mask_json(text: &str) -> String {
    match serde_json::from_str::<Value>(text) {
        Ok(mut value) if value.is_object() || value.is_array() => {
            if mask_strings(&mut value) {
                value.to_string()
            } else {
                text.into()
            }
        }
        _ => mask_secrets(text),
    }
}

/// Masks the strings in `value`, and returns whether any changed.
fn mask_strings(value: &mut Value) -> bool {
    match value {
        Value::String(text) => {
            let masked = mask_json(text);
            let is_changed = masked != *text;
            *text = masked;
            is_changed
        }
        Value::Array(items) => mask_values(items.iter_mut()),
        Value::Object(fields) => mask_values(fields.values_mut()),
        _ => false,
    }
}

/// Masks every value, and returns whether any changed.
fn mask_values<'a>(values: impl Iterator<Item = &'a mut Value>) -> bool {
    let mut is_changed = false;
    for value in values {
        is_changed |= mask_strings(value);
    }
    is_changed
}

/// Masks the configured `key` in `text`. A short dummy key, such as `ollama` for a local server, is not masked.
pub fn mask_key(text: &str, key: Option<&str>) -> String {
    match key.filter(|key| key.len() >= 16 || (key.len() >= 8 && has_digit(key))) {
        Some(key) => text.replace(key, MASK),
        None => text.into(),
    }
}

fn is_always_secret(_: &str) -> bool {
    true
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// Whether `text` has a long run that mixes letters with digits, or upper with lower case.
fn is_random(text: &str) -> bool {
    let is_mixed = |run: &str| {
        let uppercase_count = run.chars().filter(char::is_ascii_uppercase).count();
        let mixes_cases = run.len() >= 16 && (run.len() / 4..=run.len() * 3 / 4).contains(&uppercase_count);
        mixes_cases || (run.len() >= 8 && has_digit(run) && run.contains(|c: char| c.is_ascii_alphabetic()))
    };
    let is_long_code = text.len() >= 16 && text.chars().filter(char::is_ascii_digit).count() * 4 >= text.len();
    let has_all_classes = has_digit(text) && text.contains(char::is_uppercase) && text.contains(char::is_lowercase);
    // In a base64url key, dashes and underscores can break up every run.
    let is_long_mixture = text.len() >= MIN_MIXED_KEY_LENGTH && has_all_classes && !text.contains(['/', '.']);
    is_long_code || is_long_mixture || text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_mixed)
}

fn is_not_plain_word(text: &str) -> bool {
    has_digit(text) || (text.contains(char::is_lowercase) && text[1..].contains(char::is_uppercase))
}

/// Excludes placeholders such as `$PASSWORD`, `<yours>` or `****`.
fn is_not_placeholder(text: &str) -> bool {
    const PLACEHOLDERS: [&str; 9] =
        ["password", "pass", "true", "false", "null", "none", "undefined", "redacted", "string"];
    let is_variable = text.strip_prefix('$').is_some_and(|name| !name.contains(char::is_lowercase));
    !is_variable
        && !["<", "{", "[", "${"].iter().any(|start| text.starts_with(start))
        && !text.chars().all(|c| "*xX.…".contains(c))
        && !PLACEHOLDERS.contains(&text.to_lowercase().as_str())
}

/// Also excludes code, such as `password=self.password` or `password=getpass()`.
fn is_literal(text: &str) -> bool {
    let is_code = text.contains(['(', '[']) || (text.to_lowercase().contains("pass") && !has_digit(text));
    is_not_placeholder(text) && !is_code
}

/// Also requires a digit, since a plain word after a colon or a space is probably prose.
fn is_literal_with_digit(text: &str) -> bool {
    is_literal(text) && has_digit(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_masked_and_surrounding_text_is_preserved() {
        let tail = "a1B2".repeat(9);
        for start in ["ghp_", "github_pat_", "sk-or-v1-", "gsk_", "AIza", "xoxb-", "hf_", "sk_live_", "glrt-", "hvs."] {
            assert_eq!(mask_secrets(&format!("密钥{start}{tail}, é")), "密钥[masked], é");
        }
        for (template, secret) in [
            ("postgres://me:{}@db/x", "my@hünter2"),
            ("API_KEY=\"{}\"", &tail),
            ("SECRET_KEY={}", &tail),
            ("my key ({}).", &format!("sk-{}", "Zx4_kL9-".repeat(6))),
            ("Server=db;Password={};Port=1", "hunter"),
            ("password: {}", "hunter2!"),
            ("{\"db_password\": \"{}\", \"user\": \"me\"}", "correct horse"),
            ("curl -s -u me:{} https://a.example", "hunter2"),
            ("mysql -u root -p{} app", "hunter22"),
            ("AUTHORIZATION: basic {}", "bWU6aHVudGVyMg=="),
            ("<password>{}</password>", "hunter"),
            ("machine a.example login me password {}", "hunter2"),
        ] {
            assert_eq!(mask_secrets(&template.replace("{}", secret)), template.replace("{}", MASK));
        }
        let build_pem =
            |end| format!("a\n-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{tail}\n{tail}{end}\nb");
        assert_eq!(mask_secrets(&build_pem("\n-----END RSA PRIVATE KEY-----")), "a\n[masked]\nb");
        assert_eq!(mask_secrets(&build_pem("")), "a\n[masked]\nb");
    }

    #[test]
    fn prose_and_code_are_not_masked() {
        for text in [
            "sk-learn-compatible-estimators and the bearer authentication-middleware",
            "token: unexpected_identifier_here, max_tokens=4096",
            "http://a:80/@b",
            "Password: required",
            "connect(password=self.password) or password=$DB_PASSWORD or password=****",
            "nvim -u C:\\init.lua in PWD=/home/me",
        ] {
            assert_eq!(mask_secrets(text), text);
        }
    }

    #[test]
    fn json_strings_are_masked_after_decoding() {
        let build_response = |reply: &str| {
            let content = serde_json::json!({ "short": "http://localhost:8080", "reply": reply });
            serde_json::json!({ "content": content.to_string() }).to_string()
        };
        assert_eq!(
            mask_json(&build_response(&format!("@me\nsk-{}", "a1B2".repeat(9)))),
            build_response("@me\n[masked]")
        );
    }
}
