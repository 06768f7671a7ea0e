//! Making a node's drain wait for the hooks of its DaemonSet pods, which drainers skip.
//!
//! A node that is taken out of service gets a marker pod. Its eviction asks for each such pod's hook, and is
//! refused until they have ended. `leader::markers` adds the markers that were missed, and removes them.

use jiff::Timestamp;
use serde::Serialize;

use super::drainers;
use crate::config::{Hook, OnDrain};
use crate::engine::{Code, Context, Decision, Effect, Finding, Refusal, Removal, Write};
use crate::facts::WatchKind;
use crate::hold::{Phase, Via, WaitingFor};
use crate::hooks::container::{can_have_hook, may_be_held};
use crate::hooks::kinds::{Workload, kind_of};
use crate::hooks::machine::Asker;
use crate::hooks::webhook::removal;
use crate::k8s::caller::Caller;
use crate::k8s::names::RELEASE_AT;
use crate::k8s::object::{Name, Node, Pod, Resource, Target};
use crate::text::Duration;

/// A hook that a drain would run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DrainHook {
    pub when: Stage,
    pub at_least: Duration,
    pub at_most: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    First,
    #[strum(to_string = "on its eviction")]
    OnEviction,
    Last,
}

/// Before the update is answered, so that the drainer lists the marker.
pub(crate) fn node_update(new: &Node, old: &Node, cx: Context<'_>, out: &mut Decision) {
    // The API server repeats a review when its write meets a conflict. The cache may show one that has just gone.
    let is_there = |marker: &Pod| cx.facts.live().get(&marker.key()).ok().flatten().is_some_and(is_in_place);
    if !old.is_out_of_service() && needs_marker(new, cx) && !markers(&new.meta.name, cx).any(is_there) {
        out.effects.push(create_marker(new));
    }
}

pub(crate) fn marker_eviction(node: &Node, caller: &Caller, cx: Context<'_>, out: &mut Decision) {
    let (mut awaited, mut waits_for_others) = (Vec::new(), false);
    for pod in pods_to_hook(node, cx) {
        let mut own = Decision::default();
        removal::judge_as(Asker::Drain, Removal { pod, caller, is_eviction: true }, cx, &mut own);
        awaited.extend(own.refusal().map(|_| pod.key().to_string()));
        waits_for_others |= matches!(pod.hold(), Phase::Requested { waiting_for: WaitingFor::OtherPods, .. });
        out.findings.extend(own.findings.into_iter().filter(|finding| finding.refuses().is_none()));
        out.effects.extend(own.effects);
        out.notices.extend(own.notices);
    }
    if !awaited.is_empty() {
        let (name, awaited) = (Name(&node.meta.name), awaited.join(", "));
        let here = waits_for_others.then(|| cx.facts.list_if_quick(drainers::pods_on(&node.meta.name)));
        let others = here
            .flatten()
            .map(|here| drainers::remaining(here, node, cx))
            .filter(|others| !others.is_empty());
        let after = others
            .map(|others| format!(", and onDrain: last waits for {}", Pod::names(&others)))
            .unwrap_or_default();
        let message = format!("the drain of node {name} waits for the preDelete hooks of {awaited}{after}");
        let skip = format!("kubectl annotate node {name} {RELEASE_AT}=now");
        let remedy = format!("To follow them: holdfast status --node {name}. To skip them: {skip}");
        out.report(Finding::refusal(Code::DrainHeld, Refusal::NotYet, message).remedy(remedy));
    }
}

pub(crate) fn needs_marker(node: &Node, cx: Context<'_>) -> bool {
    node.is_out_of_service() && !cx.has_released(node) && pods_to_hook(node, cx).next().is_some()
}

pub(crate) fn create_marker(node: &Node) -> Effect {
    let event = Finding::progress(Code::MarkerCreated, "a drain now waits for this node's DaemonSet hooks");
    Effect::new(Target::new(Resource::Node, &node.meta), Write::CreateMarker).with_event(event)
}

/// Those in the cache.
pub(crate) fn markers<'a>(node: &str, cx: Context<'a>) -> impl Iterator<Item = &'a Pod> {
    let all = cx.facts.all_cached::<Pod>(WatchKind::Markers, cx.identity.namespace.as_deref());
    all.filter(move |pod| cx.is_marker(pod) && pod.node.as_deref() == Some(node) && is_in_place(pod))
}

/// In any phase: a full node fails its marker, and kubectl evicts it all the same.
pub(crate) fn is_in_place(marker: &Pod) -> bool {
    !marker.meta.is_terminating()
}

/// The node's pods whose hook a drain runs, and that has yet to end.
fn pods_to_hook<'a>(node: &Node, cx: Context<'a>) -> impl Iterator<Item = &'a Pod> {
    cx.facts.hooked_pods_on(&node.meta.name).filter(move |pod| {
        let is_skipped = kind_of(pod).is_some_and(|kind| kind.traits().is_skipped_by_drains);
        let is_due = !pod.hold().is_finished_for_drain() || pod.hold().runs_again();
        is_skipped && is_due && hook_of(pod, cx).is_some_and(|hook| !hook.on_drain.is_skip())
    })
}

fn hook_of(pod: &Pod, cx: Context<'_>) -> Option<Hook> {
    if !may_be_held(pod, cx) {
        return None;
    }
    Workload::hooked(pod, cx).map(|(_, hook)| hook).filter(|hook| can_have_hook(pod, hook, cx))
}

/// When the last of the node's drain hooks ended, or now if one has yet to.
pub(crate) fn last_activity(node: &str, cx: Context<'_>) -> Option<Timestamp> {
    let activity = |pod: &Pod| {
        let request = pod.hold().request().filter(|request| request.via == Via::Drain)?;
        Some(if pod.hold().finish().is_some() { request.since } else { cx.now })
    };
    cx.facts.hooked_pods_on(node).filter(|pod| pod.is_active()).filter_map(activity).max()
}

/// What a drain would run for `pod`, which it evicts or skips.
pub(crate) fn drain_hook(pod: &Pod, is_held_on_eviction: bool, cx: Context<'_>) -> Option<DrainHook> {
    let is_released = cx.node_of(pod).is_ok_and(|node| node.is_some_and(|node| cx.has_released(node)));
    let phase = pod.hold();
    let hook =
        hook_of(pod, cx).filter(|_| !is_released && (phase.finish().is_none() || phase.runs_again()))?;
    let when = match hook.on_drain {
        OnDrain::First => Stage::First,
        OnDrain::Last => Stage::Last,
        OnDrain::Skip => is_held_on_eviction.then_some(Stage::OnEviction)?,
    };
    Some(DrainHook { when, at_least: hook.delay.min(hook.timeout), at_most: hook.timeout })
}
