//! Parses a file of issues: JSON objects, arrays of them, nested arrays, or a sequence of any of those.

use std::{collections::BTreeMap, fmt, io::BufRead, path::Path};

use anyhow::Result;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};

use crate::{
    cache::RepositoryCache,
    domain::{Comment, IssueNumber, IssueWithBody, Label, RepoRef, Repository, Visibility},
    forge::api_types::ApiIssue,
    system::{error::HintContext, files, json},
};

/// One repository's issues in a file.
pub struct IssueListing {
    pub repository: Repository,
    pub issues: BTreeMap<IssueNumber, (IssueWithBody, Vec<Comment>)>,
}

impl IssueListing {
    /// Adds the issues to `cache`. Issues that only an earlier file listed remain as training data.
    pub fn write_to_cache(self, cache: &mut RepositoryCache) -> Result<()> {
        let listed_numbers: Vec<IssueNumber> = self.issues.keys().copied().collect();
        for (number, (issue, comments)) in self.issues {
            cache.upsert_issue(issue)?;
            cache.replace_comments(number, comments)?;
        }
        cache.set_listed(|number| listed_numbers.binary_search(&number).is_ok());
        let labels = cache.iter_issues().flat_map(|issue| &issue.labels);
        let labels: BTreeMap<String, Label> =
            labels.map(|label| (label.to_lowercase(), Label::from_name(label))).collect();
        cache.set_labels(labels.into_values().collect());
        Ok(())
    }
}

/// Returns one listing for each host and repository that the file names. `repo` applies to issues that have no URL.
pub fn read_issue_file(path: &Path, repo: Option<&RepoRef>, visibility: Visibility) -> Result<Vec<IssueListing>> {
    let message = || format!("cannot read issues from {}", path.display());
    parse_issues(files::open_text_file(path, files::MAX_LARGE_FILE_BYTES)?, repo, visibility)
        .with_hint(message, "`gh issue list --json number,title,body,url,labels,state` creates such a file")
}

/// Like [`read_issue_file`], for any reader.
pub fn parse_issues(
    bytes: impl BufRead,
    repo: Option<&RepoRef>,
    visibility: Visibility,
) -> serde_json::Result<Vec<IssueListing>> {
    let mut json = serde_json::Deserializer::from_reader(json::LenientReader::new(bytes));
    let mut collector =
        ListingCollector { repo, private: visibility == Visibility::Private, listings: BTreeMap::new() };
    // If another value follows, `end` consumes only whitespace and fails.
    loop {
        (&mut collector).deserialize(&mut json)?;
        if json.end().is_ok() {
            return Ok(collector.listings.into_values().collect());
        }
    }
}

/// Validates each issue as it is parsed, so that an error has its line number.
struct ListingCollector<'a> {
    repo: Option<&'a RepoRef>,
    private: bool,
    listings: BTreeMap<(Option<String>, String), IssueListing>,
}

impl<'de> DeserializeSeed<'de> for &mut ListingCollector<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut ListingCollector<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an issue or a list of issues")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<(), A::Error> {
        let mut api_issue = ApiIssue::deserialize(MapAccessDeserializer::new(fields))?;
        api_issue.validate_fields().map_err(Error::custom)?;
        let repo = api_issue.parse_repo().or(self.repo.cloned());
        let RepoRef { host, path } =
            repo.ok_or_else(|| Error::custom("pass --repo owner/name, since there is no `url` in the issue"))?;
        let listing = self.listings.entry((host.clone(), path.to_lowercase())).or_insert_with(|| IssueListing {
            repository: Repository { host, path, private: self.private, has_issues: true, ..Repository::default() },
            issues: BTreeMap::new(),
        });
        let comments = api_issue.take_comments();
        let issue = api_issue.into_issue();
        // Pages of a listing can repeat an issue.
        if listing
            .issues
            .get(&issue.issue.number)
            .is_none_or(|(existing, _)| existing.issue.updated <= issue.issue.updated)
        {
            listing.issues.insert(issue.issue.number, (issue, comments));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        domain::{RepoRef, Visibility},
        source::sample::SAMPLE,
    };

    #[test]
    fn corrupt_byte_is_rejected_at_its_line_or_changes_no_other_issue() {
        let lines: Vec<&str> = SAMPLE.split_inclusive('\n').take(6).collect();
        let parse_bytes = |bytes: &[u8]| {
            super::parse_issues(bytes, Some(&RepoRef::from_path("a/b")), Visibility::Public)
                .map(|mut all| all.remove(0).issues)
        };
        let expected = parse_bytes(lines.concat().as_bytes()).unwrap();
        let mut random = fastrand::Rng::with_seed(3);
        let mut error_count = 0;
        for _ in 0..500 {
            let line = random.usize(..lines.len());
            let mut bytes = lines.concat().into_bytes();
            // Skip the issue's number, since a change there would create another issue.
            bytes[lines[..line].concat().len() + random.usize(12..lines[line].len() - 2)] = random.u8(..);
            match parse_bytes(&bytes) {
                Ok(issues) => {
                    assert!(
                        expected.iter().all(|(number, issue)| number.0 == line as u64 + 1 || issues[number] == *issue)
                    )
                }
                Err(error) => {
                    assert!((line + 1..=line + 2).contains(&error.line()), "line {}: {error}", line + 1);
                    error_count += 1;
                }
            }
        }
        assert!((100..400).contains(&error_count));
    }
}
