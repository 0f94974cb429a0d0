use crate::{
    domain::{
        CloseReason, DEFAULT_CATEGORIES, Issue, IssueNumber, Label, LabelConventions, Priority, RepositoryConfig,
    },
    triage::{PlanError, PlanInput, ReviewOverrides, WritePlan, plan_writes},
};

const LABELS: [&str; 8] = ["bug", "enhancement", "duplicate", "ui", "api", "needs-info", "P1", "P3"];

/// Issue 9, for which the model's category is `bug`.
#[derive(Default)]
struct Scenario {
    current_labels: &'static [&'static str],
    proposed_labels: &'static [&'static str],
    rejected_labels: &'static [&'static str],
    is_answered: bool,
}

impl Scenario {
    fn try_plan(&self, overrides: ReviewOverrides) -> Result<WritePlan, PlanError> {
        let mut labels = Vec::from(LABELS.map(Label::from_name));
        for name in ["size/small", "size/large"] {
            labels.push(Label { exclusive_group: Some("size".into()), ..Label::from_name(name) });
        }
        let input = PlanInput {
            conventions: &LabelConventions::without_history(
                &RepositoryConfig::with_categories(DEFAULT_CATEGORIES),
                &labels,
            ),
            knows_all_labels: true,
            issue: &Issue { number: IssueNumber(9), labels: to_strings(self.current_labels), ..Issue::default() },
            category: "bug",
            proposed_labels: &to_strings(self.proposed_labels),
            duplicate_of: None,
            rejected_labels: to_strings(self.rejected_labels),
            is_answered: self.is_answered,
        };
        plan_writes(&input, &overrides)
    }

    fn list_writes(&self, overrides: ReviewOverrides) -> Vec<String> {
        self.try_plan(overrides).unwrap().describe_writes()
    }
}

fn to_strings(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

#[test]
fn default_approval_adds_the_proposed_labels_that_are_missing() {
    let scenario = Scenario { current_labels: &["ui"], proposed_labels: &["bug", "ui"], ..Scenario::default() };
    assert_eq!(scenario.list_writes(ReviewOverrides::default()), ["+bug"]);
}

#[test]
fn deleted_rejected_and_contradicted_labels_are_omitted_with_a_remark_each() {
    let scenario = Scenario {
        current_labels: &["enhancement"],
        proposed_labels: &["obsolete-area", "gui", "api", "bug", "ui"],
        rejected_labels: &["api"],
        ..Scenario::default()
    };
    let plan = scenario.try_plan(ReviewOverrides::default()).unwrap();
    assert_eq!(plan.describe_writes(), ["+ui"]);
    let omitted: Vec<&str> = plan.remarks.iter().filter_map(|remark| remark.rsplit(' ').next()).collect();
    assert_eq!(omitted, ["gui", "api", "bug"]);
}

#[test]
fn corrected_category_replaces_the_other_category_label() {
    let scenario = Scenario { current_labels: &["bug"], proposed_labels: &["bug", "ui"], ..Scenario::default() };
    let overrides = ReviewOverrides { category: Some("Feature".into()), ..ReviewOverrides::default() };
    assert_eq!(scenario.list_writes(overrides), ["+enhancement", "+ui", "-bug"]);
}

#[test]
fn duplicate_keeps_its_category_label() {
    let scenario = Scenario { current_labels: &["bug"], ..Scenario::default() };
    let overrides = ReviewOverrides {
        duplicate_of: Some(IssueNumber(4)),
        close: Some(CloseReason::Duplicate),
        ..ReviewOverrides::default()
    };
    assert_eq!(scenario.list_writes(overrides), ["+duplicate", "close as a duplicate of #4"]);
}

#[test]
fn priority_uses_a_label_at_most_one_level_away() {
    let scenario = Scenario { current_labels: &["P1"], ..Scenario::default() };
    let set_priority = |level| {
        scenario.list_writes(ReviewOverrides {
            priority: Some(Priority::from_clamped(level)),
            ..ReviewOverrides::default()
        })
    };
    assert_eq!(set_priority(1), [""; 0]);
    assert_eq!(set_priority(4), ["+P3", "-P1"]);
    assert_eq!(set_priority(5), ["-P1"]);
}

#[test]
fn exclusive_label_removes_the_other_label_of_its_group() {
    let scenario = Scenario { current_labels: &["size/small"], ..Scenario::default() };
    let overrides = ReviewOverrides { labels: Some(to_strings(&["SIZE/LARGE"])), ..ReviewOverrides::default() };
    assert_eq!(scenario.list_writes(overrides), ["+size/large", "-size/small"]);
}

#[test]
fn information_request_adds_the_waiting_label_and_an_answer_removes_it() {
    let asking = ReviewOverrides { ask: true, ..ReviewOverrides::default() };
    assert_eq!(Scenario::default().list_writes(asking.clone()), ["+needs-info"]);
    let answered = Scenario { current_labels: &["needs-info"], is_answered: true, ..Scenario::default() };
    assert_eq!(answered.list_writes(ReviewOverrides::default()), ["-needs-info"]);
    assert_eq!(answered.list_writes(asking), [""; 0]);
}

#[test]
fn invalid_overrides_are_rejected_with_their_cause() {
    for (overrides, expected) in [
        (ReviewOverrides { category: Some("chore".into()), ..ReviewOverrides::default() }, "\"chore\""),
        (ReviewOverrides { labels: Some(to_strings(&["typo"])), ..ReviewOverrides::default() }, "\"typo\""),
        (ReviewOverrides { duplicate_of: Some(IssueNumber(9)), ..ReviewOverrides::default() }, "of itself"),
        (ReviewOverrides { close: Some(CloseReason::Duplicate), ..ReviewOverrides::default() }, "original"),
        (
            ReviewOverrides { ask: true, close: Some(CloseReason::Completed), ..ReviewOverrides::default() },
            "request information",
        ),
    ] {
        let message = Scenario::default().try_plan(overrides).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
