//! The time from the opening of an issue to a maintainer's first comment.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use crate::{
    domain::{HOUR, Time},
    ledger::ReceiptFilter,
    queue::IssueCatalog,
};

const MAX_WEEKS: usize = 12;

/// The issues and pull requests that non-maintainers opened in one week.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WeeklyResponseTimes {
    /// The date of the week's Monday.
    pub week: String,
    pub opened: usize,
    pub answered: usize,
    /// The median time to a maintainer's first comment, among the `answered` issues.
    pub median_hours: Option<f64>,
}

/// Returns the newest `MAX_WEEKS` weeks in which an issue was opened, oldest first.
pub fn compute_response_times(catalog: &IssueCatalog, filter: &ReceiptFilter) -> Vec<WeeklyResponseTimes> {
    let repositories = catalog.index.repositories();
    let requested_key = filter.repo.as_ref().map(|name| repositories.resolve_reference(name).map(|repo| repo.key));
    let mut response_times: BTreeMap<Time, Vec<Option<Duration>>> = BTreeMap::new();
    for repo in repositories.iter().filter(|repo| requested_key.is_none_or(|key| key == Some(repo.key))) {
        let view = catalog.get_repo_view(repo);
        let config = &view.conventions.config;
        for entry in view.cache.iter().flat_map(|cache| cache.iter_entries()) {
            let created = entry.issue.created;
            let is_in_range =
                filter.since.is_none_or(|since| since <= created) && filter.until.is_none_or(|until| created <= until);
            let is_external = config.includes_issue(&entry.issue) && !config.is_maintainer(&entry.issue.author);
            if created != Time::default() && is_in_range && is_external && !entry.lacks_comments() {
                let monday = created.truncate_to_week();
                response_times
                    .entry(monday)
                    .or_default()
                    .push(entry.thread_summary().first_response.map(|time| time.duration_since(created)));
            }
        }
    }
    let skipped_count = response_times.len().saturating_sub(MAX_WEEKS);
    response_times
        .into_iter()
        .skip(skipped_count)
        .map(|(monday, response_times)| summarize_week(monday, &response_times))
        .collect()
}

fn summarize_week(monday: Time, response_times: &[Option<Duration>]) -> WeeklyResponseTimes {
    let mut answered: Vec<Duration> = response_times.iter().flatten().copied().collect();
    answered.sort_unstable();
    let answered_count = answered.len();
    let median = (answered_count > 0).then(|| (answered[(answered_count - 1) / 2] + answered[answered_count / 2]) / 2);
    let median_hours = median.map(|median| (median.div_duration_f64(HOUR) * 10.0).round() / 10.0);
    WeeklyResponseTimes {
        week: monday.format_date(),
        opened: response_times.len(),
        answered: answered_count,
        median_hours,
    }
}
