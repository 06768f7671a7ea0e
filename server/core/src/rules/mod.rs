//! The rules, and the one function that runs them.
//!
//! A rule judges as if it were enforced. Its mode, the exclusions and all that always passes are applied
//! here, so no rule can get them wrong.

pub mod node_labels;
pub mod orphans;
pub mod pre_delete;
pub mod prepull;
pub mod protect;
mod removal;
pub mod workflows;

use crate::caller::Caller;
use crate::config::{Config, Mode};
use crate::context::Context;
use crate::decision::Decision;
use crate::subject::Subject;

pub struct Rule {
    /// Its key in the config file.
    pub name: &'static str,
    /// The `action` of its Events.
    pub action: &'static str,
    pub mode: fn(&Config) -> Mode,
    judge: fn(Subject<'_>, Context<'_>, &mut Decision),
}

pub const ALL: &[Rule] =
    &[prepull::RULE, protect::RULE, workflows::RULE, pre_delete::RULE, node_labels::RULE, orphans::RULE];

/// What every rule makes of `subject`.
pub fn decide(subject: Subject<'_>, cx: Context<'_>) -> Decision {
    decide_by(ALL, subject, cx)
}

/// What some of the rules make of `subject`.
pub fn decide_by(rules: &[Rule], subject: Subject<'_>, cx: Context<'_>) -> Decision {
    match subject {
        _ if cx.excludes(subject.namespace()) => Decision::default(),
        Subject::NodeUpdate { caller, .. } if is_exempt(caller, cx) => Decision::default(),
        Subject::Removal(asked) => removal::decide(rules, asked, cx),
        Subject::Eviction { pod, uid, caller } => removal::decide_eviction(rules, pod, uid, caller, cx),
        _ => run(rules, subject, cx),
    }
}

fn run(rules: &[Rule], subject: Subject<'_>, cx: Context<'_>) -> Decision {
    let mut all = Decision::default();
    for rule in rules {
        let mode = (rule.mode)(cx.config);
        if mode == Mode::Disabled {
            continue;
        }
        let mut own = Decision::default();
        (rule.judge)(subject, cx, &mut own);
        // The order of `ALL` counts here: a hook must not start for a removal that another guard refuses.
        if mode == Mode::Enforce && all.refusal().is_none() {
            all.edits.append(&mut own.edits);
            all.effects.append(&mut own.effects);
        }
        all.findings.append(&mut own.findings);
        all.attribute(rule.name, mode);
    }
    all
}

fn is_exempt(caller: &Caller, cx: Context<'_>) -> bool {
    let exempt = &cx.config.exempt;
    cx.identity.username.as_deref() == Some(&caller.username)
        || caller.is_any_of(&exempt.users)
        || exempt.groups.iter().any(|group| caller.is_in(group))
}
