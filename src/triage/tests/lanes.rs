use std::time::Duration;

use crate::{
    cache::{CacheStore, RepositoryCache},
    domain::{
        Author, Comment, DAY, DEFAULT_CATEGORIES, HOUR, Issue, IssueWithBody, Label, RepoOrigin, Repository,
        RepositoryConfig, Seq, Time,
    },
    ledger::{
        ActionEvent, ApprovalDetail, Decision, Outcome, OutcomeEvent, ReviewDetail,
        test_ledger::{ISSUE, TestLedger},
    },
    triage::{IssueView, Lane, LaneReason},
};

const AUTHOR: &str = "reporter";
const MAINTAINER: &str = "maintainer";

/// One open issue with a decision.
struct Scenario {
    receipts: TestLedger,
    decision: Seq,
    cache: RepositoryCache,
    comment_count: u64,
}

impl Scenario {
    fn new(current_labels: &[&str], proposed_labels: &[&str]) -> Self {
        let to_strings = |names: &[&str]| names.iter().map(ToString::to_string).collect();
        let decision = Decision { verdict: "bug".into(), labels: to_strings(proposed_labels), ..Decision::default() };
        let (receipts, decision) = TestLedger::with_decision(decision);
        let repository = Repository {
            path: "acme/widget".into(),
            origin: RepoOrigin::Forge(1),
            has_issues: true,
            ..Repository::default()
        };
        let mut cache = CacheStore::new(receipts.ledger.directory.cache_path()).open_repository(repository);
        cache.set_labels(["bug", "ui", "needs-info"].map(Label::from_name).into());
        let issue = Issue {
            number: ISSUE,
            open: true,
            author: create_author(AUTHOR),
            labels: to_strings(current_labels),
            created: receipts.ledger.clock.now(),
            ..Issue::default()
        };
        cache.upsert_issue(IssueWithBody { issue, body: "It crashes.".into() }).unwrap();
        cache.replace_events(ISSUE, Vec::new());
        Self { receipts, decision, cache, comment_count: 0 }
    }

    fn now(&self) -> Time {
        self.receipts.ledger.clock.now()
    }

    fn advance_clock(&self, duration: Duration) {
        self.receipts.ledger.clock.advance(duration);
    }

    fn add_comment(&mut self, login: &str) {
        self.advance_clock(HOUR);
        self.comment_count += 1;
        let comment =
            Comment { id: self.comment_count, author: create_author(login), created: self.now(), ..Comment::default() };
        self.cache.upsert_comments(vec![(ISSUE, comment)]).unwrap();
    }

    fn compute_lane(&mut self) -> Option<Lane> {
        let config = RepositoryConfig::with_categories(DEFAULT_CATEGORIES);
        self.cache.refresh_thread_summaries(&config, &self.cache.repository.name()).unwrap();
        let index = self.receipts.ledger.read_index().unwrap();
        let conventions = self.cache.build_conventions(&config);
        let view = IssueView::new(ISSUE, index.find_receipt_history(self.decision), &conventions, Some(&self.cache));
        view.compute_lane_reason(self.now()).unwrap().map(LaneReason::to_lane)
    }
}

fn create_author(login: &str) -> Author {
    Author { login: login.into(), is_member: login == MAINTAINER, ..Author::default() }
}

#[test]
fn issue_is_new_until_a_maintainer_comments() {
    for (proposed_labels, expected) in [(&[][..], Lane::Settled), (&["ui"], Lane::Suggested)] {
        let mut scenario = Scenario::new(&["bug"], proposed_labels);
        scenario.add_comment("bystander");
        assert_eq!(scenario.compute_lane(), Some(Lane::New));
        scenario.add_comment(MAINTAINER);
        assert_eq!(scenario.compute_lane(), Some(expected));
    }
}

#[test]
fn waiting_label_leads_to_overdue_after_14_days_and_to_answered_after_the_authors_comment() {
    let mut scenario = Scenario::new(&["needs-info"], &[]);
    scenario.add_comment(MAINTAINER);
    scenario.advance_clock(14 * DAY - HOUR);
    assert_eq!(scenario.compute_lane(), Some(Lane::Waiting));
    scenario.add_comment("bystander");
    assert_eq!(scenario.compute_lane(), Some(Lane::Overdue));
    scenario.add_comment(AUTHOR);
    assert_eq!(scenario.compute_lane(), Some(Lane::Answered));
}

#[test]
fn information_request_enters_waiting_lane_without_label() {
    let mut scenario = Scenario::new(&[], &[]);
    let approval = ApprovalDetail { ask: true, ..ApprovalDetail::default() };
    scenario.receipts.append_review(scenario.decision, ReviewDetail::Approved(approval.into()));
    assert_eq!(scenario.compute_lane(), Some(Lane::Waiting));
    scenario.add_comment(AUTHOR);
    assert_eq!(scenario.compute_lane(), Some(Lane::Answered));
}

#[test]
fn snooze_ends_at_its_date_or_with_the_authors_comment() {
    let endings: [fn(&mut Scenario); 2] =
        [|scenario| scenario.advance_clock(DAY), |scenario| scenario.add_comment(AUTHOR)];
    for end_snooze in endings {
        let mut scenario = Scenario::new(&[], &[]);
        scenario.receipts.append_review(scenario.decision, ReviewDetail::Snoozed { until: scenario.now() + DAY });
        assert_eq!(scenario.compute_lane(), Some(Lane::Snoozed));
        end_snooze(&mut scenario);
        assert_eq!(scenario.compute_lane(), Some(Lane::New));
    }
}

#[test]
fn approval_settles_an_issue_unless_it_fails_or_is_undone() {
    let mut scenario = Scenario::new(&[], &["ui"]);
    let decision = scenario.decision;
    let approval = scenario.receipts.append_approval(decision);
    assert_eq!(scenario.compute_lane(), Some(Lane::Settled));
    scenario.receipts.append_action(decision, approval, ActionEvent::Failed);
    assert_eq!(scenario.compute_lane(), Some(Lane::Failed));
    scenario.receipts.append_undo(decision, approval);
    assert_eq!(scenario.compute_lane(), Some(Lane::New));
}

#[test]
fn closed_issue_has_no_lane() {
    let mut scenario = Scenario::new(&[], &[]);
    scenario.receipts.append(Outcome { decision: scenario.decision, event: OutcomeEvent::Closed, category: None });
    assert_eq!(scenario.compute_lane(), None);
}
