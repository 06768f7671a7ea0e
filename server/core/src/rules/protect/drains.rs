//! A protected pod on a node that is out of service: how long it may block the drain.

use jiff::Timestamp;

use super::{RULE, clock, is_protected};
use crate::config::Mode;
use crate::engine::{Code, Context, Decision, Finding, Removal, label_command};
use crate::k8s::names::{PROTECT, RELEASE_AT};
use crate::k8s::object::{Name, Node, Pod, Resource, Target};
use crate::text::Duration;

/// The age at which a pod that has never started has nothing to lose.
const TIME_TO_START: Duration = Duration::from_secs(10 * 60);

/// When the pod's protection yields to the drain of its node, if that is known yet.
pub(super) fn end_of_block(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    known_end(pod, drained_node(pod, cx)?, cx)
}

/// The same for a drain of `node` that begins now.
pub(crate) fn end_in_a_drain(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<Timestamp> {
    known_end(pod, node, cx).into_iter().chain(cx.config.protect.max_block.map(|most| cx.now + most)).min()
}

fn known_end(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<Timestamp> {
    let never_started = pod.meta.creation_timestamp.filter(|_| !pod.has_run).map(|made| made + TIME_TO_START);
    [never_started, end_by_config(pod, node, cx), cx.release_time(node)].into_iter().flatten().min()
}

fn end_by_config(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<Timestamp> {
    let most = cx.config.protect.max_block?;
    // A clock that cannot be written must not keep the pod for ever.
    let failing_since = || Some(cx.facts.failed_write_to_node(node, cx.now)?.since);
    Some(clock::blocked_since(pod, node, cx).or_else(failing_since)? + most)
}

/// The Event for a removal that passes because of `protect.maxBlock`.
pub(super) fn yielded(pod: &Pod, cx: Context<'_>) -> Option<(Target, Finding)> {
    let end = end_by_config(pod, drained_node(pod, cx)?, cx)?;
    let most = cx.config.protect.max_block.filter(|_| end <= cx.now)?;
    let message =
        format!("pod {} has blocked its node's drain for protect.maxBlock ({most}), and may go", pod.key());
    Some((pod.target(), Finding::warning(Code::ProtectionExpired, message)))
}

/// What to record for a pod whose node has just gone.
pub fn lost_with_node(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<(Target, Finding)> {
    let has_yielded = cx.has_released(node) || end_by_config(pod, node, cx).is_some_and(|end| end <= cx.now);
    let is_guarded = cx.config.protect.mode == Mode::Enforce && pod.is_active() && !has_yielded;
    (is_guarded && is_protected(pod, cx).ok()?).then_some(())?;
    let message = format!("the protected pod {} went with node {}", pod.key(), Name(&node.meta.name));
    let finding = Finding { rule: RULE.name, ..Finding::warning(Code::ProtectedPodLost, message) };
    let owner = pod.meta.controller_key().zip(pod.meta.controller.as_ref());
    let owner =
        owner.map(|(key, it)| Target { key, uid: it.uid.to_string(), resource_version: String::new() });
    Some((owner.unwrap_or_else(|| pod.target()), finding.related(pod.key())))
}

pub(super) fn note_refusal(
    Removal { pod, is_eviction, .. }: Removal<'_>,
    cx: Context<'_>,
    out: &mut Decision,
) {
    let Some(node) = drained_node(pod, cx) else {
        return;
    };
    if is_eviction {
        let message = format!("the protected pod {} blocks the drain", pod.key());
        let remedy = format!(
            "To override: {}. To end all protection and holds on the node: kubectl annotate node {} {RELEASE_AT}=now",
            label_command(pod, format_args!("{PROTECT}-")),
            Name(&node.meta.name)
        );
        let finding = Finding::warning(Code::DrainBlocked, message).remedy(remedy).related(pod.key());
        out.notices.push((Target::new(Resource::Node, &node.meta), finding));
    }
    // The reviewed pod is only the caller's word.
    if cx.config.protect.max_block.is_some()
        && let Some(stored) = cx.facts.cached::<Pod>(&pod.key())
        && (&stored.meta.uid, &stored.node) == (&pod.meta.uid, &pod.node)
    {
        out.effects.extend(clock::start(stored, node, cx));
    }
}

/// The pod's node, if it is known to be out of service.
pub(super) fn drained_node<'a>(pod: &Pod, cx: Context<'a>) -> Option<&'a Node> {
    cx.node_of(pod).ok().flatten().filter(|node| node.is_out_of_service())
}
