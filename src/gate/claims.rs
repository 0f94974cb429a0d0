//! The writes that this attempt and earlier attempts have claimed for one review.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    forge::ForgeWrite,
    ledger::{ClaimResult, Ledger, Receipt},
};

/// Stored as JSON. A claim that fails to parse counts as absent, so the serialized names must never change.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Claim {
    /// `None` records that the previous write was rejected, and so was not applied.
    #[serde(rename = "write")]
    write: Option<ForgeWrite>,
    /// The issue's newest event before the review's first write.
    #[serde(rename = "last_event")]
    last_event: u64,
    /// The account that makes the write, if the forge reports it. A later attempt may use another token.
    #[serde(rename = "login")]
    login: Option<String>,
    /// Distinguishes this claim from another instance's claim of the same write.
    #[serde(rename = "nonce")]
    nonce: u64,
    /// The review was undone, so no instance may claim another write. Such a claim has no `write`.
    #[serde(rename = "is_final", default, skip_serializing_if = "std::ops::Not::not")]
    is_final: bool,
}

/// The claims of one review, in order.
pub struct ClaimLog<'a> {
    ledger: &'a Ledger,
    review: &'a Receipt,
    /// `None` for a claim that a crash truncated. Its write was never sent.
    claims: Vec<Option<Claim>>,
}

impl<'a> ClaimLog<'a> {
    /// Reads the stored claims of `review`.
    pub fn load(ledger: &'a Ledger, review: &'a Receipt) -> Result<Self> {
        let claims = ledger.read_claims(review)?.iter().map(|stored| serde_json::from_slice(stored).ok()).collect();
        Ok(Self { ledger, review, claims })
    }

    /// Whether no write has been claimed.
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    /// The id of the issue's newest event before the first claimed write.
    pub fn find_last_event(&self) -> Option<u64> {
        self.claims.iter().flatten().find(|claim| claim.write.is_some()).map(|claim| claim.last_event)
    }

    /// Iterates over the accounts that may have written; `None` for an unknown account.
    pub fn iter_logins(&self) -> impl Iterator<Item = Option<&String>> {
        self.claims.iter().flatten().filter(|claim| claim.write.is_some()).map(|claim| claim.login.as_ref())
    }

    /// Iterates over the writes that were not rejected, each with its claim's index.
    pub fn iter_attempted_writes(&self) -> impl Iterator<Item = (usize, &ForgeWrite)> {
        let was_rejected =
            |index: usize| matches!(self.claims.get(index + 1), Some(Some(Claim { write: None, is_final: false, .. })));
        let attempted = self.claims.iter().enumerate().filter(move |(index, _)| !was_rejected(*index));
        attempted.filter_map(|(index, claim)| Some((index, claim.as_ref()?.write.as_ref()?)))
    }

    /// The index of the newest claim of a comment.
    pub fn find_comment_attempt(&self) -> Option<usize> {
        self.iter_attempted_writes()
            .filter(|(_, write)| matches!(write, ForgeWrite::Comment(_)))
            .last()
            .map(|(index, _)| index)
    }

    /// Stores a claim of `write`. Call it before the write is sent.
    pub fn claim_write(&mut self, write: &ForgeWrite, last_event: u64, login: Option<String>) -> Result<ClaimResult> {
        // A claim cannot be redacted, so it does not contain the comment text.
        let write = if let ForgeWrite::Comment(_) = write { ForgeWrite::Comment(String::new()) } else { write.clone() };
        self.append_claim(Claim { write: Some(write), last_event, login, ..Claim::default() })
    }

    /// Takes the next claim's index, so that another instance that is still sending the review makes no further write.
    pub fn finalize_claims(&mut self) -> Result<ClaimResult> {
        if self.claims.iter().flatten().any(|claim| claim.is_final) {
            return Ok(ClaimResult::Acquired);
        }
        self.append_claim(Claim { is_final: true, ..Claim::default() })
    }

    /// Records that the forge rejected the last claimed write.
    pub fn mark_last_as_rejected(&mut self) -> Result<()> {
        self.append_claim(Claim::default())?;
        Ok(())
    }

    fn append_claim(&mut self, claim: Claim) -> Result<ClaimResult> {
        let nonce = getrandom::u64().ok().context("cannot read the system random number generator")?;
        let claim = Claim { nonce, ..claim };
        let result = self.ledger.create_claim(self.review, self.claims.len(), &serde_json::to_vec(&claim)?)?;
        self.claims.push(Some(claim));
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{CloseReason, IssueNumber};

    #[test]
    fn claims_keep_their_released_json() {
        let close = ForgeWrite::Close { reason: CloseReason::Duplicate, original: Some(IssueNumber(3)) };
        for (write, write_json) in [
            (None, "null"),
            (Some(ForgeWrite::AddLabels(vec!["bug".into()])), r#"{"AddLabels":["bug"]}"#),
            (Some(ForgeWrite::RemoveLabel("ui".into())), r#"{"RemoveLabel":"ui"}"#),
            (Some(ForgeWrite::SetType(None)), r#"{"SetType":null}"#),
            (Some(ForgeWrite::Comment(String::new())), r#"{"Comment":""}"#),
            (Some(ForgeWrite::DeleteComment(9)), r#"{"DeleteComment":9}"#),
            (Some(close), r#"{"Close":{"reason":"duplicate","original":3}}"#),
            (Some(ForgeWrite::Reopen), r#""Reopen""#),
        ] {
            let claim = Claim { write, last_event: 7, login: Some("ada".into()), nonce: 1, is_final: false };
            let json = format!(r#"{{"write":{write_json},"last_event":7,"login":"ada","nonce":1}}"#);
            assert_eq!(serde_json::to_string(&claim).unwrap(), json);
            assert_eq!(serde_json::from_str::<Claim>(&json).unwrap(), claim);
        }
    }
}
