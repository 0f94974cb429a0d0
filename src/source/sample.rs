//! The fictional repository of `demo`.

use anyhow::Result;

use super::{IssueListing, file};
use crate::domain::{RepoRef, Time, Visibility};

/// The issues, one JSON object on each line.
pub(super) const SAMPLE: &str = include_str!("sample.jsonl");
/// The timestamps in [`SAMPLE`] are relative to this time.
const WRITTEN_AT: &str = "2027-01-01T00:00:00Z";

/// Returns the sample with its timestamps shifted to end at `now`.
pub fn read_sample(now: Time) -> Result<Vec<IssueListing>> {
    let written_at: Time = WRITTEN_AT.parse().map_err(anyhow::Error::msg)?;
    let mut listings =
        file::parse_issues(SAMPLE.as_bytes(), Some(&RepoRef::from_path("example/inkwell")), Visibility::Public)?;
    for (issue, comments) in listings.iter_mut().flat_map(|listing| listing.issues.values_mut()) {
        let comment_times = comments.iter_mut().flat_map(|comment| [&mut comment.created, &mut comment.updated]);
        for time in comment_times.chain([&mut issue.issue.created, &mut issue.issue.updated]) {
            *time = now - written_at.duration_since(*time);
        }
    }
    Ok(listings)
}
