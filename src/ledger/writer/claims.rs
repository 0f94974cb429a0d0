//! Stores the numbered claims of each review that is being sent.
//!
//! The gate claims each write before it makes it. A claim can be created only once, so two instances never make the
//! same write. A claim survives a crash, so the next attempt knows which writes may have happened.

use std::{fs, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result};

use crate::ledger::{ClaimResult, Ledger, Receipt};

/// The hash distinguishes the claims of two ledgers that use one directory in turn.
fn format_claim_name(review: &Receipt, claim_index: usize) -> String {
    format!("send-{}-{}-{claim_index}", review.seq, review.prev.to_short_hex())
}

impl Ledger {
    fn build_claim_path(&self, review: &Receipt, claim_index: usize) -> PathBuf {
        self.directory.claims_path().join(format_claim_name(review, claim_index))
    }

    /// Returns the claims of `review`, oldest first.
    pub fn read_claims(&self, review: &Receipt) -> Result<Vec<Vec<u8>>> {
        let read_claim = |claim_index| match &self.replica {
            Some(replica) => replica.read_claim(&format_claim_name(review, claim_index)),
            None => match fs::read(self.build_claim_path(review, claim_index)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                read => read.map(Some).context("cannot read the gate's claims"),
            },
        };
        (0..).map_while(|claim_index| read_claim(claim_index).transpose()).collect()
    }

    /// Creates claim number `claim_index`. Without a replica it always succeeds, since the gate's lock excludes other
    /// processes.
    pub fn create_claim(&self, review: &Receipt, claim_index: usize, content: &[u8]) -> Result<ClaimResult> {
        if let Some(replica) = &self.replica {
            return replica.create_claim(&format_claim_name(review, claim_index), content);
        }
        let path = self.build_claim_path(review, claim_index);
        let written =
            fs::create_dir_all(self.directory.claims_path()).and_then(|()| self.local.disk.write(&path, content));
        if written.is_err() {
            let _ = fs::remove_file(&path);
        }
        self.directory.check_write(written)?;
        self.local
            .sync_paths(&[path, self.directory.claims_path(), self.directory.0.clone()])
            .map(|()| ClaimResult::Acquired)
    }

    /// Deletes the local claims of `review`. Call it after its action is recorded.
    pub fn delete_claims(&self, review: &Receipt) {
        for claim_index in 0.. {
            if fs::remove_file(self.build_claim_path(review, claim_index)).is_err() {
                break;
            }
        }
    }
}
