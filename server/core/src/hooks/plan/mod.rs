//! The leader's half: all the writes that one DaemonSet and its pods are due, from their present state alone.

mod advance;
mod start;

use std::collections::BTreeSet;

use jiff::Timestamp;

use self::advance::Pass;
use super::marks::{self, Marks};
use super::steps::{Call, CallId};
use super::{RULE, flaws, inject, profile};
use crate::config::Mode;
use crate::engine::{Code, Context, Effect, Finding, Write};
use crate::facts::{Query, Unknown, WatchKind};
use crate::k8s::names::{HOOKED, STATE};
use crate::k8s::object::{DaemonSet, Key, Pod, Resource, Target};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// At most one for each object, the most urgent first.
    pub effects: Vec<Effect>,
    /// Standing problems, each to be recorded once as an Event.
    pub notices: Vec<(Target, Finding)>,
    /// The HTTP hooks that should be under way. Any other is over.
    pub calls: Vec<Call>,
    /// When to plan again, if nothing changes before.
    pub recheck: Option<Timestamp>,
    /// A look-up that failed, and left a part of the work undone.
    pub failure: Option<Unknown>,
}

impl Plan {
    fn recheck_by(&mut self, time: Option<Timestamp>) {
        self.recheck = self.recheck.into_iter().chain(time).min();
    }
}

/// What [`plan`] is called with to take care of `pod`: its DaemonSet, or itself if it has none.
pub fn unit_of(pod: &Pod) -> Key {
    pod.daemon_set().unwrap_or_else(|| pod.key())
}

/// `answered` holds the calls of earlier plans that their pods have answered.
pub fn plan(unit: &Key, answered: &BTreeSet<CallId>, cx: Context<'_>) -> Plan {
    let mut plan = Plan::default();
    let hooked = cx.facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&unit.namespace));
    let pods: Vec<_> = hooked.filter(|pod| unit_of(pod) == *unit).collect();

    if let Err(unknown) = plan_unit(unit, &pods, answered, cx, &mut plan) {
        // Whatever else is unknown, a new pod must not be kept from becoming Ready.
        let unheld = pods.iter().filter(|pod| pod.is_active() && pod.meta.label(STATE).is_none());
        plan.effects.extend(unheld.filter_map(|pod| Marks::at_rest(pod.meta.label(HOOKED)).put_on(pod)));
        plan.failure = Some(unknown);
    }
    let events = plan.effects.iter_mut().filter_map(|effect| effect.event.as_mut());
    for finding in events.chain(plan.notices.iter_mut().map(|(_, finding)| finding)) {
        (finding.rule, finding.mode) = (RULE.name, Mode::Enforce);
    }
    plan
}

fn plan_unit<'a>(
    unit: &Key,
    pods: &[&'a Pod],
    answered: &'a BTreeSet<CallId>,
    cx: Context<'a>,
    plan: &mut Plan,
) -> Result<(), Unknown> {
    let set = if unit.resource == Resource::Pod { None } else { cx.facts.get::<DaemonSet>(unit)? };
    let Some(set) = set.filter(|set| !set.meta.is_terminating()) else {
        // The garbage collector is about to remove these pods, or to orphan them, which brings them back here.
        let orphans = pods.iter().filter(|_| unit.resource == Resource::Pod);
        plan.effects.extend(orphans.filter_map(|pod| withdraw(pod, None)));
        return Ok(());
    };
    // In a cluster full of DaemonSets that never opted in, those cost no request.
    let is_marked = !pods.is_empty() || !inject::removals(set, None).is_empty();
    let standing = if is_marked { profile::confirmed(set, cx)? } else { profile::standing(set, cx)? };
    let hook = standing.hook.as_ref();

    plan.notices.extend(flaws::problems(set, &standing).into_iter().map(|finding| (set.target(), finding)));
    let mut edits = inject::removals(set, hook);
    edits.extend(hook.into_iter().flat_map(|hook| inject::additions(set, hook)));
    if !edits.is_empty() {
        plan.effects.push(Effect::new(set.target(), Write::Patch(edits)));
    }

    let Some(hook) = hook else {
        plan.effects.extend(pods.iter().filter_map(|pod| withdraw(pod, Some(set))));
        return Ok(());
    };
    let own: Vec<_> = pods.iter().copied().filter(|pod| pod.meta.is_controlled_by(&set.meta)).collect();
    let mut pass = Pass { set, hook, answered, cx, plan };
    pass.advance_all(&own);
    // Unmarked pods are in no cache. The controller's count says when there are any to look for.
    if own.len() < set.scheduled || set.scheduled == 0 {
        let unmarked = pass.list(&set.selector.without(HOOKED));
        pass.adopt(&unmarked);
    }
    Ok(())
}

/// Takes a pod's marks away, but for the override, which is not Holdfast's to change.
fn withdraw(pod: &Pod, set: Option<&DaemonSet>) -> Option<Effect> {
    let kept = pod.meta.label(HOOKED).filter(|value| *value == "false").or(marks::needed_label(pod, set));
    let effect = Marks::at_rest(kept).put_on(pod).filter(|_| !pod.meta.is_terminating())?;
    let event = Finding::progress(Code::HoldCancelled, "the pod no longer has a preDelete hook");
    Some(if pod.meta.label(STATE).is_some() { effect.with_event(event) } else { effect })
}

fn pods_of(set: &DaemonSet) -> Query {
    Query::all(Resource::Pod).in_namespace(&set.meta.namespace)
}
