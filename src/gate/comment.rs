//! The comment that an approval posts: a typed text, a saved reply or the draft.

use anyhow::{Context, Result, ensure};

use super::{ReplySource, ReviewError, context::ReviewContext};
use crate::{
    domain::{CloseReason, DUPLICATE, format_duplicate_reply, text::suggest_name},
    ledger::Decision,
    model::builtin::list_saved_replies,
    triage::{LaneReason, ReviewOverrides, build_draft_reply, get_closing_reply},
};

/// GitHub's limit, minus space for the marker.
const MAX_COMMENT_CHARS: usize = 65_000;

impl ReviewContext<'_> {
    /// Returns the trimmed text to post. Fails if there is none, or if it is too long.
    pub fn resolve_comment(&self, reply: &ReplySource, overrides: &ReviewOverrides) -> Result<String> {
        let text = match reply {
            ReplySource::Text(text) => text.replace("\r\n", "\n").replace('\r', "\n"),
            ReplySource::Saved(name) => {
                let saved_replies = list_saved_replies(&self.view.conventions.config, self.view.cache)?;
                let suggestion = suggest_name(name, saved_replies.iter().map(|saved| saved.name.as_str()));
                let build_error =
                    || ReviewError::new(format!("no saved reply is named {name:?}{suggestion}: `replies` lists them"));
                saved_replies.into_iter().find(|saved| saved.name == *name).with_context(build_error)?.text
            }
            ReplySource::Draft => self.resolve_draft(overrides)?,
        };
        let text = text.trim();
        ensure!(
            (1..=MAX_COMMENT_CHARS).contains(&text.chars().count()),
            ReviewError::new("a comment must have 1 to 65,000 characters")
        );
        Ok(text.into())
    }

    fn resolve_draft(&self, overrides: &ReviewOverrides) -> Result<String> {
        let Self { view, seq, .. } = self;
        let lane_reason = self.lane_reason.unwrap_or(LaneReason::HasMaintainerActivity);
        let index = view.index();
        let proposed = index.read_record::<Decision>(*seq)?.duplicate_of;
        let stays_duplicate = overrides.category.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(DUPLICATE));
        let original = if stays_duplicate { overrides.duplicate_of.or(proposed) } else { overrides.duplicate_of };
        // The model's draft names its proposed original, so it is not used for a different one.
        let stored_reply = index.read_receipt_text(&index.read_receipt(*seq)?)?.and_then(|text| text.reply);
        let reply = if original == proposed { stored_reply } else { None };
        let text = match (original, lane_reason, overrides.close) {
            (Some(original), ..) if reply.is_none() => Some(format_duplicate_reply(original)),
            (_, LaneReason::Waiting(_), Some(CloseReason::NotPlanned)) => {
                Some(get_closing_reply(&view.conventions.config))
            }
            (_, LaneReason::Overdue(_), None) => {
                let reason =
                    "the draft says that the issue is being closed: add --close not-planned, or pass --comment-file";
                return Err(ReviewError::new(reason).into());
            }
            _ => build_draft_reply(view, lane_reason, reply.as_deref()),
        };
        text.with_context(|| {
            ReviewError::new(format!("decision {seq} has no drafted reply: pass --reply NAME or --comment-file FILE"))
        })
    }
}
