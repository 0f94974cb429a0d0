//! An issue as lists of word stems. A stem is identified by its hash, so no word list is stored.

use std::{cell::RefCell, hash::BuildHasher};

use foldhash::{HashMap, quality::FixedState};
use rust_stemmers::{Algorithm, Stemmer};

use super::{
    hash::hash_text,
    template::{LineRole, Template},
};

/// The hash of a stem.
pub type StemHash = u32;
/// A sentinel at the start of each line, so that a phrase can be anchored there.
pub const LINE_START: StemHash = 0;
const MAX_WORD_BYTES: usize = 30;
/// Character n-grams are extracted from this many words at the start of the prose.
const MAX_OPENING_WORDS: usize = 50;
const MAX_CACHED_STEMS: usize = 57_000;
/// A shorter piece of text is not tested for being a URL.
const MIN_URL_BYTES: usize = 8;

/// The stems of an issue's title and body, grouped by [`LineRole`].
#[derive(Default)]
pub struct Document {
    pub title: Vec<StemHash>,
    pub prose: Vec<StemHash>,
    pub code: Vec<StemHash>,
    pub headings: Vec<StemHash>,
    pub boilerplate: Vec<StemHash>,
    /// Character 4-grams, one byte per character. They make `hlsearch` similar to `search`.
    pub title_ngrams: Vec<u32>,
    pub opening_ngrams: Vec<u32>,
}

impl Document {
    /// Tokenizes and stems `title` and `body`. `template` classifies the lines of `body`.
    pub fn new(title: &str, body: &str, template: &Template) -> Self {
        let mut document = Self::default();
        append_line(title, &mut document.title, Some(&mut document.title_ngrams));
        template.visit_lines(body, |role, line| {
            let is_opening = document.prose.len() < MAX_OPENING_WORDS;
            match role {
                LineRole::Prose => {
                    append_line(line, &mut document.prose, is_opening.then_some(&mut document.opening_ngrams))
                }
                LineRole::Code => append_line(line, &mut document.code, None),
                LineRole::Heading => append_line(line, &mut document.headings, None),
                LineRole::Boilerplate | LineRole::CommonAnswer => append_line(line, &mut document.boilerplate, None),
            }
        });
        document
    }
}

fn append_line(line: &str, words: &mut Vec<StemHash>, mut ngrams: Option<&mut Vec<u32>>) {
    words.push(LINE_START);
    visit_tokens(line, |token| {
        words.push(stem_token(token));
        if let Some(ngrams) = ngrams.as_mut()
            && words.len() <= MAX_OPENING_WORDS
        {
            let bytes = token.bytes().map(|byte| byte.to_ascii_lowercase()).chain(*b" ");
            // The token is padded with a space at each end, so the third byte completes the first 4-gram.
            let windows = bytes.scan(u32::from(b' '), |window, byte| {
                *window = *window << 8 | u32::from(byte);
                Some(*window)
            });
            ngrams.extend(windows.skip(2));
        }
    });
}

/// Returns the stems of `text`. A leading `^` becomes [`LINE_START`].
pub fn stem_phrase(text: &str) -> Vec<StemHash> {
    let mut words = if text.starts_with('^') { vec![LINE_START] } else { Vec::new() };
    visit_tokens(text, |token| words.push(stem_token(token)));
    words
}

/// Returns the hash of `token`'s stem. Stemming is slow and most tokens repeat, so results are cached by token hash.
fn stem_token(token: &str) -> StemHash {
    thread_local!(static STEM_CACHE: RefCell<HashMap<u64, StemHash>> = RefCell::default());
    STEM_CACHE.with_borrow_mut(|cache| {
        if cache.len() == MAX_CACHED_STEMS {
            cache.clear();
        }
        let compute_stem = || hash_text(&Stemmer::create(Algorithm::English).stem(&token.to_lowercase()));
        *cache.entry(FixedState::default().hash_one(token)).or_insert_with(compute_stem)
    })
}

/// Whether `piece`, which has no spaces, is a URL or an attribute that contains one.
pub fn is_url(piece: &str) -> bool {
    let has_query = || {
        piece.split_once('/').is_some_and(|(host, rest)| host.contains('.') && rest.contains('?') && rest.contains('='))
    };
    piece.bytes().any(|byte| byte == b'/') && piece.is_ascii() && (piece.contains("://") || has_query())
}

#[derive(Clone, Copy, PartialEq)]
enum CharacterClass {
    AsciiLower,
    AsciiUpper,
    /// Any other letter, or a digit.
    Letter,
    /// A character of a script that does not separate words with spaces.
    Unspaced,
    QuestionMark,
    Other,
}

impl CharacterClass {
    fn from_char(c: char) -> Self {
        match c {
            'a'..='z' => Self::AsciiLower,
            'A'..='Z' => Self::AsciiUpper,
            '?' | '？' => Self::QuestionMark,
            '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' => Self::Unspaced,
            _ if c.is_alphanumeric() => Self::Letter,
            _ => Self::Other,
        }
    }

    fn is_word_character(self) -> bool {
        matches!(self, Self::AsciiLower | Self::AsciiUpper | Self::Letter)
    }
}

/// Calls `visit` with each word, each question mark, and each character bigram in scripts without spaces. Skips URLs.
pub fn visit_tokens(line: &str, mut visit: impl FnMut(&str)) {
    use CharacterClass::*;
    for piece in line.split_ascii_whitespace().filter(|piece| piece.len() < MIN_URL_BYTES || !is_url(piece)) {
        let mut start = 0;
        let mut previous = Other;
        for (offset, c) in piece.char_indices() {
            let class = CharacterClass::from_char(c);
            // `readFile` is two words.
            if previous.is_word_character()
                && class.is_word_character()
                && (previous, class) != (AsciiLower, AsciiUpper)
            {
                previous = class;
                continue;
            }
            if previous.is_word_character() && offset - start <= MAX_WORD_BYTES {
                visit(&piece[start..offset]);
            }
            match (previous, class) {
                (_, QuestionMark) => visit("?"),
                (Unspaced, Unspaced) => visit(&piece[start..offset + c.len_utf8()]),
                _ => {}
            }
            start = offset;
            previous = class;
        }
        if previous.is_word_character() && piece.len() - start <= MAX_WORD_BYTES {
            visit(&piece[start..]);
        }
    }
}
