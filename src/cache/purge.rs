//! Removes redacted text from a repository's cache.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Redaction, RepositoryCache};
use crate::domain::IssueNumber;

impl RepositoryCache {
    /// Sets the redactions that later updates apply, so that redacted text is never cached again.
    pub fn set_redactions(&mut self, redactions: BTreeMap<IssueNumber, Redaction>) {
        self.redactions = redactions;
    }

    /// Deletes the cached text that [`Self::set_redactions`] covers, with its embeddings and all derived files.
    pub fn purge_redacted_text(&mut self) -> Result<()> {
        for (number, redaction) in self.redactions.clone() {
            let Some(entry) = self.get_entry(number) else { continue };
            let mut thread = self.read_thread(entry)?;
            let is_redacted = entry.is_redacted || redaction.covers_body(&entry.issue, &thread.body);
            if is_redacted {
                thread.body.clear();
            }
            for comment in &mut thread.comments {
                redaction.apply_to(comment);
            }
            self.entries.entry(number).and_modify(|entry| entry.is_redacted = is_redacted);
            self.replace_thread(number, &thread)?;
        }
        self.delete_embeddings(|number| self.redactions.contains_key(&number))?;
        self.delete_derived()?;
        // The threads file also contains outdated copies of each thread.
        self.rewrite_threads()
    }
}
