//! Resolves the references by which a user names a receipt, an issue or a repository.

use anyhow::{Context, Result, bail, ensure};

use crate::{
    domain::{RepoRef, Seq, parse_issue_ref, text::suggest_name},
    ledger::{Decision, Index, ReceiptKind, parse_prompt_key},
};

const MIN_HASH_DIGITS: usize = 12;

/// Resolves a receipt number, a prefix of a prompt hash, or `owner/repo#N`, which means the issue's current decision
/// or else its last receipt. Fails if no receipt matches.
pub fn resolve_receipt_ref(index: &Index, reference: &str) -> Result<Seq> {
    let reference = reference.trim();
    if let Some((Some(repo), number)) = parse_issue_ref(reference) {
        let history = index.find_history(index.repositories().resolve_reference(&repo).map(|repo| repo.key), number);
        let seq = history.compute_state().current_decision.or(history.iter_seqs().next_back());
        return seq
            .with_context(|| format!("the ledger has no receipt about {reference}{}", suggest_repo(index, &repo)));
    }
    if reference.len() < MIN_HASH_DIGITS
        && let Ok(seq) = reference.parse()
    {
        index.read_line(seq)?;
        return Ok(seq);
    }
    let digits = reference.to_lowercase();
    let is_hash = digits.len() >= MIN_HASH_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    ensure!(
        is_hash,
        "{reference:?} is not a receipt reference: expected a receipt number, {MIN_HASH_DIGITS} or more characters of a prompt hash, or owner/repo#N"
    );
    let get_prefix = |key: u64| key >> (64 - 4 * MIN_HASH_DIGITS);
    let requested_prefix = get_prefix(parse_prompt_key(&digits));
    for seq in index.iter_matching(|facets| facets.kind == ReceiptKind::Decision).rev() {
        if get_prefix(index.get_entry(seq).key) == requested_prefix
            && index.read_record::<Decision>(seq)?.prompt_hash.starts_with(&digits)
        {
            return Ok(seq);
        }
    }
    bail!("no decision has a prompt hash that starts with {reference}")
}

/// Returns a message that suggests the most similar name if `repo` matches no repository in `index`, or else `None`.
pub fn describe_unknown_repo(index: &Index, repo: &RepoRef) -> Option<String> {
    if index.repositories().resolve_reference(repo).is_some() {
        return None;
    }
    Some(format!("the ledger has no receipt about {repo}{}", suggest_repo(index, repo)))
}

/// Returns ` (did you mean "x"?)`, or an empty string if `repo` is known or no name is similar.
fn suggest_repo(index: &Index, repo: &RepoRef) -> String {
    let repositories = index.repositories();
    if repositories.resolve_reference(repo).is_some() {
        return String::new();
    }
    let names = repositories.iter().map(|recorded| recorded.name());
    let suggestion = suggest_name(&repo.to_string(), names.map(ToString::to_string));
    if !suggestion.is_empty() || repo.host.is_some() {
        return suggestion;
    }
    // A reference without a host also resolves to a repository on another host, so compare the paths alone.
    let other_paths = repositories.iter().map(|recorded| &recorded.name().path);
    suggest_name(&repo.path, other_paths.filter(|path| !path.eq_ignore_ascii_case(&repo.path)))
}
