//! Records changes to a repository itself: its id, its name and its visibility.

use anyhow::{Result, bail};

use super::error::PrivateSourceError;
use crate::{
    app::App,
    domain::{RepoName, RepoOrigin, Repository},
    forge::{ForgeErrorKind, RetryPolicy},
    ledger::{Index, Note, NoteDetail, ReceiptSubject, RecordedRepo, Repositories},
    source::Source,
};

/// Whether a new private source may be added to the ledger. Reading the ledger then requires the access token.
pub struct AdmissionPolicy {
    allows_private: bool,
}

impl AdmissionPolicy {
    /// Reads the policy from the ledger. An empty or already private ledger needs no consent.
    pub fn new(app: &App, has_consent: bool) -> Result<Self> {
        Ok(Self::from_index(&*app.ledger.read_index()?, has_consent))
    }

    /// Like [`Self::new`], for an index that is already locked.
    pub fn from_index(index: &Index, has_consent: bool) -> Self {
        Self { allows_private: has_consent || index.is_empty() || index.is_private() }
    }

    /// Fails if `repository` may not be added. A recorded repository that has become private is accepted, and makes
    /// the ledger private immediately.
    pub fn check_repository(&self, app: &App, repository: &Repository) -> Result<()> {
        let is_recorded =
            app.ledger.read_index()?.repositories().find_by_identity(&repository.name(), repository.origin).is_some();
        self.check_visibility(repository, is_recorded)
    }

    /// Fails at start-up if the first scan would reject `source`. Forge errors are left to that scan.
    pub fn check_before_serving(&self, app: &App, source: &Source) -> Result<()> {
        let Source::Forge(repo) = source else { return Ok(()) };
        if self.allows_private || app.ledger.read_index()?.repositories().find_by_name(repo).is_some() {
            return Ok(());
        }
        match app.forges.find_forge(repo)?.fetch_repository(&repo.path, RetryPolicy::NoRetry) {
            Ok(repository) => self.check_repository(app, &repository),
            Err(_) => Ok(()),
        }
    }

    /// Fails if `repository` is private and needs consent. `is_recorded` is whether the ledger already has it.
    pub fn check_visibility(&self, repository: &Repository, is_recorded: bool) -> Result<()> {
        let is_file = repository.origin.is_file();
        if repository.private && !self.allows_private && (is_file || !is_recorded) {
            let name = repository.name();
            bail!(if is_file { PrivateSourceError::File(name) } else { PrivateSourceError::Forge(name) });
        }
        Ok(())
    }
}

/// Appends a note for each change to a recorded repository's id, name or visibility. `requested_name` is the name by
/// which it was fetched.
pub fn record_identity(app: &App, requested_name: &RepoName, repository: &Repository) -> Result<()> {
    let name = repository.name();
    let append_note = |name: &RepoName, event, message: String| {
        let subject =
            ReceiptSubject { private: repository.private, ..ReceiptSubject::from_repo(name, repository.origin) };
        app.ledger.append_note(subject, Note::new(event, message))
    };
    // Receipts from a file with either name belong to this repository, so that a rename causes no new decisions.
    for candidate in [&name, requested_name] {
        let is_from_file = app
            .ledger
            .read_index()?
            .repositories()
            .find_by_name(candidate)
            .is_some_and(|recorded| recorded.origin.is_file());
        if is_from_file {
            let append_identified = || {
                append_note(
                    candidate,
                    NoteDetail::Identified,
                    "The earlier receipts under this name are about this repository".into(),
                )
            };
            if repository.private { record_while_private(app, append_identified)? } else { append_identified()? }
        }
    }
    let index = app.ledger.read_index()?;
    let Some(recorded) = index.repositories().find_by_identity(&name, repository.origin) else { return Ok(()) };
    let was_private = recorded.is_private_on_forge;
    let old_name = Some(recorded.name().clone()).filter(|old| *old != name);
    drop(index);
    if repository.private && !was_private {
        record_private(app, &name, repository.origin, "is private")?;
    } else if !repository.private && was_private {
        append_note(&name, NoteDetail::Public, "The repository is public again".into())?;
    }
    if let Some(old) = old_name {
        append_note(&name, NoteDetail::Renamed, format!("The repository {old} is now {name}"))?;
    }
    Ok(())
}

/// Marks the recorded repository that `find` returns as private, because the forge no longer shows it.
pub fn mark_repository_missing(app: &App, find: impl FnOnce(&Repositories) -> Option<&RecordedRepo>) -> Result<()> {
    let index = app.ledger.read_index()?;
    let recorded = find(index.repositories()).filter(|recorded| !recorded.is_private_on_forge);
    let Some((name, origin)) = recorded.map(|recorded| (recorded.name().clone(), recorded.origin)) else {
        return Ok(());
    };
    drop(index);
    record_private(app, &name, origin, "can no longer be found")
}

fn record_private(app: &App, name: &RepoName, origin: RepoOrigin, description: &str) -> Result<()> {
    let note = Note::new(
        NoteDetail::Private,
        format!("The repository {description}, so reading this ledger now needs its token"),
    );
    record_while_private(app, || {
        app.ledger.append_note(ReceiptSubject { private: true, ..ReceiptSubject::from_repo(name, origin) }, note)
    })
}

/// Fails closed: the ledger is treated as private even if `append_receipt` fails, or if an older copy of the
/// ledger is restored later.
fn record_while_private(app: &App, append_receipt: impl FnOnce() -> Result<()>) -> Result<()> {
    app.ledger.force_private();
    append_receipt()
}

/// Checks the visibility of each recorded forge repository that is not in `scanned`.
pub fn check_unscanned_repositories(app: &App, scanned: &[Repository]) {
    let Ok(index) = app.ledger.read_index() else { return };
    let is_scanned =
        |name: &RepoName, origin| scanned.iter().any(|repo| repo.host == name.host && repo.origin == origin);
    let unscanned =
        index.repositories().iter().filter(|repo| !repo.origin.is_file() && !is_scanned(repo.name(), repo.origin));
    let unscanned: Vec<(RepoName, RepoOrigin)> = unscanned.map(|repo| (repo.name().clone(), repo.origin)).collect();
    drop(index);
    let check_visibility_on_forge = |(name, origin): &(RepoName, RepoOrigin)| match app
        .forges
        .find_forge(name)?
        .fetch_repository(&name.path, RetryPolicy::NoRetry)
    {
        Ok(repository) if repository.origin == *origin => record_identity(app, name, &repository),
        Err(error) if error.kind != ForgeErrorKind::NotFound => Err(error.into()),
        _ => mark_repository_missing(app, |recorded| recorded.find_by_identity(name, *origin)),
    };
    let mut has_failed = false;
    for repo in &unscanned {
        has_failed |= check_visibility_on_forge(repo).is_err();
    }
    let has_private =
        app.ledger.read_index().map_or(true, |index| index.repositories().iter().any(|repo| repo.is_private_on_forge));
    if !has_failed && !has_private {
        app.ledger.clear_forced_private();
    }
}

/// Lists the names under which a repository's settings are looked up, newest first.
pub fn list_repository_names(repository: &Repository, recorded: Option<&RecordedRepo>) -> Vec<RepoName> {
    [repository.name()].into_iter().chain(recorded.into_iter().flat_map(|recorded| recorded.names.clone())).collect()
}

/// Restores the cards of a repository that was removed on the page, and is now a source again.
pub fn record_rescan(app: &App, repository: &Repository) -> Result<()> {
    let is_removed = app
        .ledger
        .read_index()?
        .repositories()
        .find_by_identity(&repository.name(), repository.origin)
        .is_some_and(|recorded| recorded.is_removed);
    if is_removed {
        app.ledger.append_note(
            ReceiptSubject::from(repository),
            Note::new(NoteDetail::Identified, "The repository is scanned again"),
        )?;
    }
    Ok(())
}
