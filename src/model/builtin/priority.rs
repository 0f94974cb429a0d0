//! Estimates an issue's priority. Phrase patterns are the prior, and the trained classifier overrides them.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use crate::domain::{Priority, labels::CategoryFamily, text};

const CRITICAL: &str = r"\b(vulnerab\w*|cve-\d+|security (hole|issue|risk|flaw|bug)|xss|csrf|rce|(sql|command|code) injection|code execution|path traversal|privilege escalation|data (loss|corruption)|(loses?|lost|losing|deletes|destroys|corrupts|wipes) (all |my |the |unsaved |user )*(data|work|files?|notes|changes|database))\b|^security\b|数据丢失|脆弱性";
const CRASH: &str = r"\b(crash(es|ed|ing)?|segfaults?|segmentation fault|sigsegv|sigabrt|core dumped|panic(s|ked)?|assertion|aborts|use.after.free|deadlocks?|hangs|freezes|(won't|fails to|cannot|can't) (start|launch))\b|崩溃|闪退|クラッシュ";
const REGRESSION: &str = r"\b(regress(ion|ed)|bisect\w*|used to work|worked (fine )?(before|in|with|until)|(stopped|no longer) work\w*|(after|since) (updat|upgrad)\w+)\b";
/// Too weak to make an issue urgent by itself. It is only a signal for the classifier.
const CHANGE: &str = r"\b(no longer|any ?more|previously|used to|br(oke|eaks)|introduced|revert\w*|(this|that|after|before|since|by) (commit|pr|#\d+)|nightly)\b";
const COSMETIC: &str = r"\b(typos?|cosmetic|misspel\w*|misalign\w*|nit|flicker\w*)\b";

static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [CRITICAL, CRASH, REGRESSION, CHANGE, COSMETIC]
        .map(|pattern| RegexBuilder::new(pattern).unicode(false).build().expect("the patterns are valid"))
});

/// Only this much of the author's text is searched.
const MAX_TEXT_BYTES: usize = 5000;
/// A negation applies to this many following words, within its clause.
const NEGATION_SCOPE_WORDS: usize = 3;
/// The first word of a form's answer is searched for in this many bytes.
const MAX_FIRST_WORD_BYTES: usize = 40;
/// A longer text after `?` or `:` is a sentence, not a yes-or-no answer.
const MAX_ANSWER_BYTES: usize = 11;
/// The priority of a defect that is neither urgent nor cosmetic.
const DEFAULT_PRIORITY: u8 = 3;

// The initial weights of the urgency signals.
const TITLE_CRITICAL_WEIGHT: f32 = 2.0;
const TITLE_CRASH_WEIGHT: f32 = 2.0;
const TITLE_REGRESSION_WEIGHT: f32 = 2.0;
const TITLE_CHANGE_WEIGHT: f32 = 0.5;
const BODY_CRITICAL_WEIGHT: f32 = 0.5;
const BODY_CRASH_WEIGHT: f32 = 1.0;
const BODY_REGRESSION_WEIGHT: f32 = 1.0;
const BODY_CHANGE_WEIGHT: f32 = 0.5;

/// Which patterns match a title or a body without being negated.
#[derive(Clone, Copy, Default)]
struct PhraseMatches {
    critical: bool,
    crash: bool,
    regression: bool,
    change: bool,
    cosmetic: bool,
}

/// The urgency phrases in an issue's title and body.
#[derive(Clone, Copy, Default)]
pub struct UrgencySignals {
    in_title: PhraseMatches,
    in_body: PhraseMatches,
}

impl PhraseMatches {
    fn from_text(text: &str) -> Self {
        let text = text.to_lowercase().replace("regression test", "");
        let [critical, crash, regression, change, cosmetic] = PATTERNS
            .each_ref()
            .map(|pattern| pattern.find_iter(text.as_bytes()).any(|found| !is_negated(&text, found.start())));
        Self { critical, crash, regression, change, cosmetic }
    }
}

/// Whether the phrase at `offset` follows a negation, is in an unchecked checkbox, or is in a form question that was
/// not answered with yes.
fn is_negated(text: &str, offset: usize) -> bool {
    let (before, after) = text.split_at(offset);
    let line = before.rsplit('\n').next().unwrap_or_default();
    let (rest_of_line, following_lines) = after.split_once('\n').unwrap_or((after, ""));
    let get_first_word = |text: &str| {
        text::split_words(text::truncate_end(text, MAX_FIRST_WORD_BYTES)).into_iter().next().unwrap_or_default()
    };
    let is_negative_answer = |answer: &str| {
        ["no", "not", "none", "n", "unknown", "unsure", "false"].contains(&get_first_word(answer).as_str())
    };
    if line.starts_with("## ") {
        return !["yes", "y", "true"].contains(&get_first_word(following_lines).as_str());
    }
    let clause = line.rsplit([',', '.', ';', ':', '!', '?']).next().unwrap_or_default();
    let is_negation = |word: &String| ["no", "not", "t", "never", "without", "neither", "nor"].contains(&word.as_str());
    let words = text::split_words(clause);
    let mut scope =
        words.iter().rev().take_while(|word| !["but", "and"].contains(&word.as_str())).take(NEGATION_SCOPE_WORDS);
    line.contains("[ ]")
        || scope.any(is_negation)
        || rest_of_line
            .split_once(['?', ':'])
            .is_some_and(|(_, answer)| is_negative_answer(answer) && answer.len() <= MAX_ANSWER_BYTES)
}

impl UrgencySignals {
    /// The initial contribution of each of [`Self::to_signals`] to the log-odds of urgency.
    pub const PRIOR_WEIGHTS: [f32; 8] = [
        TITLE_CRITICAL_WEIGHT, TITLE_CRASH_WEIGHT, TITLE_REGRESSION_WEIGHT, TITLE_CHANGE_WEIGHT, BODY_CRITICAL_WEIGHT,
        BODY_CRASH_WEIGHT, BODY_REGRESSION_WEIGHT, BODY_CHANGE_WEIGHT,
    ];

    /// Matches the patterns against `title` and the start of `author_text`.
    pub fn from_text(title: &str, author_text: &str) -> Self {
        Self {
            in_title: PhraseMatches::from_text(title),
            in_body: PhraseMatches::from_text(text::truncate_end(author_text, MAX_TEXT_BYTES)),
        }
    }

    /// Returns 1 or 0 for each pattern in the title and in the body, in the order of [`Self::PRIOR_WEIGHTS`].
    pub fn to_signals(self) -> [f32; 8] {
        let Self { in_title: title, in_body: body } = self;
        [
            title.critical, title.crash, title.regression, title.change, body.critical, body.crash, body.regression,
            body.change,
        ]
        .map(f32::from)
    }

    /// Returns a priority from 1 to 5. `is_urgent` comes from a label or the classifier, and is `None` if unknown.
    pub fn compute_priority(&self, family: Option<CategoryFamily>, is_urgent: Option<bool>) -> Priority {
        let Self { in_title: title, in_body: body } = self;
        let is_defect =
            !matches!(family, Some(CategoryFamily::Feature | CategoryFamily::Question | CategoryFamily::Docs));
        let is_serious = title.crash || title.regression || body.crash || body.regression;
        // Critical issues are rare in training data, and a false negative is the most costly error.
        if is_defect && (title.critical || (body.critical && is_urgent != Some(false))) {
            Priority::HIGHEST
        } else if title.critical || is_urgent.unwrap_or(is_defect && is_serious) {
            Priority::HIGH
        } else {
            Priority::from_clamped(DEFAULT_PRIORITY + u8::from(!is_defect) + u8::from(title.cosmetic))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negated_phrase_does_not_raise_priority() {
        let compute_priority = |text| {
            UrgencySignals::from_text("Tooltip is wrong", text).compute_priority(Some(CategoryFamily::Bug), None).get()
        };
        let negated = [
            "It doesn't crash.",
            "Regression? No",
            "* [ ] Crash",
            "## Is this a regression?\nI do not know",
            "It closes files.",
        ];
        assert_eq!(negated.map(compute_priority), [3; 5]);
        let affirmed = [
            "No warning, it just crashes.",
            "It is not slow but hangs",
            "* [x] Crash",
            "## Regression?\nYes",
            "It loses my work",
        ];
        assert_eq!(affirmed.map(compute_priority), [2, 2, 2, 2, 1]);
    }
}
