//! The rules and the hooks together: the one decision behind the webhook, the reconcilers and the CLI.

use crate::engine::{Context, Decision, Rule, Subject, decide_by};
use crate::hooks;
use crate::rules::RULES;

/// Every rule, and the hooks' own.
pub const ALL: &[Rule] = &{
    let mut all = [hooks::RULE; RULES.len() + 1];
    all.split_at_mut(RULES.len()).0.copy_from_slice(RULES);
    all
};

/// What Holdfast makes of `subject`.
pub fn decide(subject: Subject<'_>, cx: Context<'_>) -> Decision {
    decide_by(ALL, subject, cx)
}
