//! A rule, and the one function that runs rules.

use super::context::Context;
use super::decision::Decision;
use super::removal;
use super::subject::Subject;
use crate::config::{Config, Mode};

#[derive(Clone, Copy)]
pub struct Rule {
    /// Its key in the config file.
    pub name: &'static str,
    /// The `action` of its Events.
    pub action: &'static str,
    pub mode: fn(&Config) -> Mode,
    pub(crate) judge: fn(Subject<'_>, Context<'_>, &mut Decision),
}

/// What `rules` make of `subject`. Their order is only the order of their findings.
pub fn decide_by(rules: &[Rule], subject: Subject<'_>, cx: Context<'_>) -> Decision {
    let judge = |subject: Subject<'_>| decide_everywhere(rules, subject, cx);
    match subject {
        Subject::Eviction { pod, caller, .. } if cx.identity.namespace.as_deref() == Some(&pod.namespace) => {
            removal::decide_marker_eviction(pod, caller, cx, judge)
        }
        _ if cx.excludes(subject.namespace()) => Decision::default(),
        Subject::Removal(asked) => removal::decide(asked, cx, judge),
        Subject::Eviction { pod, uid, caller } => removal::decide_eviction(pod, uid, caller, cx, judge),
        _ => judge(subject),
    }
}

/// The same with no exclusions, which suits only a rule that never refuses.
pub(crate) fn decide_everywhere(rules: &[Rule], subject: Subject<'_>, cx: Context<'_>) -> Decision {
    let (mut all, mut changes) = (Decision::default(), Vec::new());
    for rule in rules {
        let mode = (rule.mode)(cx.config);
        if mode == Mode::Disabled {
            continue;
        }
        let mut own = Decision::default();
        (rule.judge)(subject, cx, &mut own);
        own.attribute(rule.name, mode);
        if mode == Mode::Warn {
            // A controller shows no warning to anyone, so what repeats a finding is still recorded.
            all.notices.extend(own.notices.drain(..).filter(|(_, notice)| own.findings.contains(notice)));
        }
        if mode == Mode::Enforce
            && !(own.edits.is_empty() && own.effects.is_empty() && own.notices.is_empty())
        {
            changes.push((own.refusal(), own.edits, own.effects, own.notices));
        }
        all.findings.append(&mut own.findings);
    }
    // Nothing is set in motion, such as a hold, for a request that another rule refuses more firmly.
    let firmest = all.refusal();
    for (_, edits, effects, notices) in changes.into_iter().filter(|(refusal, ..)| *refusal == firmest) {
        all.edits.extend(edits);
        all.effects.extend(effects);
        all.notices.extend(notices);
    }
    all
}
