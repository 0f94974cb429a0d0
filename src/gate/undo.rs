//! The writes that revert an action. Anything that someone else has changed since is not reverted.

use super::{forge_state::LiveIssue, job::DeliveryJob};
use crate::{
    domain::{Changes, Comment, IssueEvent, LabelConventions, labels, secrets::mask_secrets},
    forge::ForgeWrite,
    ledger::Action,
};

/// Lists the writes that revert the job's action. `completed` is what earlier attempts of this undo applied. Each
/// change that cannot be reverted is pushed to `remarks`.
pub fn list_undo_writes(
    job: &DeliveryJob,
    live: &LiveIssue,
    comment: Option<&Comment>,
    conventions: &LabelConventions,
    completed: &Action,
    remarks: &mut Vec<String>,
) -> Vec<ForgeWrite> {
    let Some(undone) = &job.undone_action else { return Vec::new() };
    let undo = UndoPlanner { job, undone, live, completed };
    let mut skip = |reason: String| remarks.push(format!("Not reverted, because {reason}"));
    let mut writes = Vec::new();
    if undone.closed.is_some() && !live.issue.open {
        if undo.was_state_changed_by_others() {
            skip("someone closed it again".into());
        } else {
            writes.push(ForgeWrite::Reopen);
        }
    }
    if let Some(comment) = comment {
        let is_edited = match job.build_comment_body() {
            Some(posted) => comment.body.trim() != mask_secrets(&posted),
            None => comment.updated > comment.created,
        };
        if is_edited {
            skip("someone edited the comment".into());
        } else {
            writes.push(ForgeWrite::DeleteComment(comment.id));
        }
    }
    writes.extend(ForgeWrite::from_changes(undo.plan_changes(conventions, &mut skip)));
    if comment.is_some() || completed.url.is_some() {
        remarks.push("Notifications about the comment cannot be recalled".into());
    }
    writes
}

struct UndoPlanner<'a> {
    job: &'a DeliveryJob,
    undone: &'a Action,
    live: &'a LiveIssue,
    completed: &'a Action,
}

impl UndoPlanner<'_> {
    fn was_state_changed_by_others(&self) -> bool {
        self.has_other_events(IssueEvent::is_about_state, |action| action.closed.is_some() || action.reopened)
    }

    fn was_label_changed_by_others(&self, label: &str) -> bool {
        let changes_label = |Action { changes, .. }: &Action| {
            changes.labels.iter().chain(&changes.removed_labels).any(|changed| labels::is_same_label(changed, label))
        };
        self.has_other_events(|event| event.is_about(label), changes_label)
    }

    /// Whether there are more matching events than the gate's own matching actions explain.
    fn has_other_events(
        &self,
        matches_event: impl Fn(&IssueEvent) -> bool,
        matches_action: impl Fn(&Action) -> bool,
    ) -> bool {
        let Some(before) = self.undone.last_event else { return false };
        let events = self.live.events.iter().filter(|event| event.id > before && matches_event(event));
        let actions = [self.undone, self.completed].into_iter().chain(&self.job.later_actions);
        events.count() > actions.filter(|action| matches_action(action)).count()
    }

    fn plan_changes(&self, conventions: &LabelConventions, skip: &mut impl FnMut(String)) -> Changes {
        let issue = &self.live.issue;
        let applied = &self.undone.changes;
        let mut changes = Changes::default();
        for label in applied.labels.iter().filter(|label| issue.has_label(label)) {
            if self.was_label_changed_by_others(label) {
                skip(format!("someone added {label} again"));
            } else {
                changes.removed_labels.push(label.clone());
            }
        }
        let remaining_labels: Vec<&String> =
            issue.labels.iter().filter(|label| !changes.removed_labels.contains(label)).collect();
        for label in applied.removed_labels.iter().filter(|label| !issue.has_label(label)) {
            if conventions.find_label(label).is_none() {
                skip(format!("someone deleted the label {label}"));
            } else if self.was_label_changed_by_others(label)
                || remaining_labels.iter().any(|other| conventions.displaces(label, other))
            {
                skip(format!("someone has changed {label}"));
            } else {
                changes.labels.push(label.clone());
            }
        }
        if applied.changes_type() && issue.issue_type == applied.issue_type {
            changes.issue_type = applied.removed_type.clone();
            changes.removed_type = applied.issue_type.clone();
        } else if applied.changes_type() && issue.issue_type != applied.removed_type {
            skip("someone has changed the type".into());
        }
        changes
    }
}
