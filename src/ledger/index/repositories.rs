//! Identifies the repository that each receipt is about.
//!
//! A repository's identity is its host and its id on the forge, whatever names it has had. Receipts from a file have
//! no id, and belong to the repository that had their name last.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::{
    domain::{RepoName, RepoOrigin, RepoRef, Seq},
    ledger::{
        Facets, NoteEvent, ReceiptSubject,
        format::record::{ReceiptEvent, ReceiptKind},
    },
};

/// An index into the ledger's list of repositories.
pub type RepoKey = u32;

/// What the ledger records about one repository.
#[derive(Default)]
pub struct RecordedRepo {
    pub key: RepoKey,
    pub origin: RepoOrigin,
    /// Newest first, and never empty.
    pub names: Vec<RepoName>,
    /// The name that its prompts always use.
    pub first_name: RepoName,
    /// Whether the forge last reported it as private or missing.
    pub is_private_on_forge: bool,
    /// Whether it has receipts from a file that was not declared public. A forge's visibility does not apply to
    /// those.
    pub has_private_file: bool,
    /// Whether it was added on the page, and not removed since.
    pub is_watched: bool,
    /// Whether it was removed on the page, and not added or scanned since. It then has no cards.
    pub is_removed: bool,
}

impl RecordedRepo {
    /// Its current name.
    pub fn name(&self) -> &RepoName {
        &self.names[0]
    }

    /// Whether reading its receipts needs an access token.
    pub fn is_private(&self) -> bool {
        self.is_private_on_forge || self.has_private_file
    }

    /// Returns the subject for a new receipt about it.
    pub fn to_subject(&self) -> ReceiptSubject {
        let private = self.is_private_on_forge || (self.has_private_file && self.origin.is_file());
        ReceiptSubject { private, ..ReceiptSubject::from_repo(self.name(), self.origin) }
    }
}

type Host = Option<String>;

/// Every repository in the ledger.
#[derive(Default)]
pub struct Repositories {
    all: Vec<RecordedRepo>,
    by_id: HashMap<(Host, u64), RepoKey>,
    /// Maps a lower-case name to the repository that had it last.
    by_name: HashMap<(Host, String), RepoKey>,
    /// The repository of each entry in the index's facets.
    keys_by_facets: Vec<RepoKey>,
}

/// One combination of facets, with the first and the last receipt that have it.
type FacetSpan<'a> = (&'a Facets, (Seq, Seq));

impl Repositories {
    /// `spans` has the first and last receipt of each of `facets`.
    pub(super) fn new(facets: &[Facets], spans: &[(Seq, Seq)]) -> Self {
        let facet_spans: Vec<FacetSpan> = facets.iter().zip(spans.iter().copied()).collect();
        let mut repositories = Self::default();
        let mut groups: Vec<Vec<FacetSpan>> = Vec::new();
        let mut allocate_key = || {
            groups.push(Vec::new());
            groups.len() as RepoKey - 1
        };
        let mut identified: Vec<&FacetSpan> =
            facet_spans.iter().filter(|(facets, _)| facets.repo_id.is_some()).collect();
        identified.sort_by_key(|(facets, (_, last))| (has_fetched_name(facets), *last));
        for (facets, _) in identified {
            let id = (facets.host.clone(), facets.repo_id.unwrap_or_default());
            let key = *repositories.by_id.entry(id).or_insert_with(&mut allocate_key);
            repositories.by_name.insert(build_name_key(&facets.to_repo_name()), key);
        }
        for (facets, _) in &facet_spans {
            let key = match facets.repo_id {
                Some(id) => repositories.by_id[&(facets.host.clone(), id)],
                None => *repositories
                    .by_name
                    .entry(build_name_key(&facets.to_repo_name()))
                    .or_insert_with(&mut allocate_key),
            };
            repositories.keys_by_facets.push(key);
        }
        for (facet_span, key) in facet_spans.iter().zip(&repositories.keys_by_facets) {
            groups[*key as usize].push(*facet_span);
        }
        repositories.all = (0..).zip(groups).map(|(key, facet_spans)| summarize_repo(key, facet_spans)).collect();
        repositories
    }

    /// Iterates over the repositories, without the placeholder for receipts that are about none.
    pub fn iter(&self) -> impl Iterator<Item = &RecordedRepo> {
        self.all.iter().filter(|repo| !repo.name().path.is_empty())
    }

    /// Returns the repository with `key`. Panics if the key is from another ledger.
    pub fn get(&self, key: RepoKey) -> &RecordedRepo {
        &self.all[key as usize]
    }

    /// Whether any repository is private.
    pub fn has_private(&self) -> bool {
        self.all.iter().any(RecordedRepo::is_private)
    }

    /// The number of keys, including the placeholder's.
    pub fn key_count(&self) -> usize {
        self.all.len()
    }

    /// Returns the repository that had `name` last.
    pub fn find_by_name(&self, name: &RepoName) -> Option<&RecordedRepo> {
        self.by_name.get(&build_name_key(name)).map(|key| self.get(*key))
    }

    /// Returns the recorded repository that a source reports. A repository with the same name but another id does not
    /// match.
    pub fn find_by_identity(&self, name: &RepoName, origin: RepoOrigin) -> Option<&RecordedRepo> {
        let RepoOrigin::Forge(id) = origin else { return self.find_by_name(name) };
        match self.by_id.get(&(name.host.clone(), id)) {
            Some(key) => Some(self.get(*key)),
            None => self.find_by_name(name).filter(|known| known.origin.is_file()),
        }
    }

    /// Returns the repository that a user means, by any name that it has had. GitHub's host is not recorded. Another
    /// host can be omitted if only one repository has that name.
    pub fn resolve_reference(&self, reference: &RepoRef) -> Option<&RecordedRepo> {
        let find_on_any_host = || {
            let mut matches = self
                .iter()
                .filter(|repo| repo.names.iter().any(|name| name.path.eq_ignore_ascii_case(&reference.path)));
            match (matches.next(), matches.next()) {
                (Some(only), None) if reference.host.is_none() => Some(only),
                _ => None,
            }
        };
        let is_other_forge = reference.host.is_some() && self.iter().any(|repo| repo.name().host == reference.host);
        let find_on_github =
            || if is_other_forge { None } else { self.find_by_name(&RepoName::from_github_path(&reference.path)) };
        let literal_name = RepoName { host: reference.host.clone(), path: reference.path.clone() };
        self.find_by_name(&literal_name).or_else(find_on_github).or_else(find_on_any_host)
    }

    /// The repository of each entry in the index's facets.
    pub(in crate::ledger) fn keys_by_facets(&self) -> &[RepoKey] {
        &self.keys_by_facets
    }
}

fn build_name_key(name: &RepoName) -> (Host, String) {
    (name.host.clone(), name.path.to_lowercase())
}

/// Whether the receipt's repository name had just been fetched. A review only repeats an older name.
fn has_fetched_name(facets: &Facets) -> bool {
    let is_scan_note = matches!(
        facets.event,
        ReceiptEvent::Note(NoteEvent::Identified | NoteEvent::Renamed | NoteEvent::Watched | NoteEvent::Public)
    );
    facets.repo_id.is_some() && (is_scan_note || matches!(facets.kind, ReceiptKind::Decision | ReceiptKind::Failure))
}

fn summarize_repo(key: RepoKey, mut facet_spans: Vec<FacetSpan>) -> RecordedRepo {
    facet_spans.sort_by_key(|(facets, (_, last))| Reverse((has_fetched_name(facets), *last)));
    let mut names: Vec<RepoName> = Vec::new();
    for (facets, _) in &facet_spans {
        if !names.iter().any(|name| name.path.eq_ignore_ascii_case(&facets.repo)) {
            names.push(facets.to_repo_name());
        }
    }
    let find_last_matching = |predicate: &dyn Fn(&Facets) -> bool| {
        facet_spans.iter().filter(|facet_span| predicate(facet_span.0)).map(|facet_span| facet_span.1.1).max()
    };
    let find_last_note = |event| find_last_matching(&|facets| facets.event == ReceiptEvent::Note(event));
    let is_from_file = |facets: &Facets| facets.repo_id.is_none() && facets.kind != ReceiptKind::Note;
    let first = facet_spans.iter().min_by_key(|(facets, (first, _))| (facets.repo_id.is_none(), *first));
    RecordedRepo {
        key,
        origin: facet_spans.iter().find_map(|(facets, _)| facets.repo_id).map_or(RepoOrigin::File, RepoOrigin::Forge),
        first_name: first.map(|(facets, _)| facets.to_repo_name()).unwrap_or_default(),
        is_private_on_forge: find_last_matching(&|facets| facets.private && !is_from_file(facets))
            > find_last_note(NoteEvent::Public),
        has_private_file: find_last_matching(&|facets| facets.private && is_from_file(facets)).is_some(),
        is_removed: find_last_note(NoteEvent::Unwatched)
            > find_last_note(NoteEvent::Watched).max(find_last_note(NoteEvent::Identified)),
        is_watched: find_last_note(NoteEvent::Watched) > find_last_note(NoteEvent::Unwatched),
        names,
    }
}
