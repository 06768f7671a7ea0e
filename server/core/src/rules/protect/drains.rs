//! A protected pod on a node that is out of service: how long it may block the drain.

use jiff::Timestamp;

use super::{RULE, is_protected};
use crate::config::Mode;
use crate::engine::{Code, Context, Decision, Effect, Finding, PodEdit, Removal, Write, label_command};
use crate::k8s::names::{BLOCKED_SINCE, PROTECT, RELEASE_AT, UNBLOCKED_AT};
use crate::k8s::object::{Key, Name, Node, Pod, Resource, Target};
use crate::text::{Duration, time};

/// The age at which a pod that has never started has nothing to lose.
const TIME_TO_START: Duration = Duration::from_secs(10 * 60);
/// Blocks that are closer than this count as one: the cluster autoscaler gives up, and returns 10 minutes later.
const LONGEST_PAUSE: Duration = Duration::from_secs(30 * 60);

/// When the pod's protection yields to the drain of its node, if that is known yet.
pub(super) fn end_of_block(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    drained_node(pod, cx)?;
    let never_started = pod.meta.creation_timestamp.filter(|_| !pod.has_run).map(|made| made + TIME_TO_START);
    never_started.into_iter().chain(end_by_config(pod, cx)).min()
}

fn end_by_config(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    // A clock that cannot be written must not keep the pod for ever.
    let since = blocked_since(pod, cx).or_else(|| Some(cx.facts.failed_write(pod, cx.now)?.since));
    Some(since? + cx.config.protect.max_block?)
}

/// The Event for a removal that passes because of `protect.maxBlock`.
pub(super) fn yielded(pod: &Pod, cx: Context<'_>) -> Option<(Target, Finding)> {
    let most =
        cx.config.protect.max_block.filter(|_| end_by_config(pod, cx).is_some_and(|end| end <= cx.now))?;
    let message =
        format!("pod {} has blocked its node's drain for protect.maxBlock ({most}), and may go", pod.key());
    Some((pod.target(), Finding::warning(Code::ProtectionExpired, message)))
}

/// What to record for a pod whose node has just gone.
pub fn lost_with_node(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<(Target, Finding)> {
    let has_yielded = cx.has_released(node) || end_by_config(pod, cx).is_some_and(|end| end <= cx.now);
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
        && blocked_since(stored, cx).is_none()
    {
        let edit = PodEdit {
            annotations: vec![(BLOCKED_SINCE, Some(format!("{:.3}", cx.now))), (UNBLOCKED_AT, None)],
            ..PodEdit::default()
        };
        out.effects.push(Effect::new(stored.target(), Write::EditPod(edit)));
    }
}

/// By the cache: a drainer that was refused asks again.
pub(super) fn drained_node<'a>(pod: &Pod, cx: Context<'a>) -> Option<&'a Node> {
    cx.facts.cached::<Node>(&Key::node(pod.node.as_ref()?)).filter(|node| node.is_out_of_service())
}

pub(super) fn blocked_since(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    past_time(pod, BLOCKED_SINCE, cx).filter(|_| end_of_pause(pod, cx).is_none_or(|end| cx.now < end))
}

/// When a block that was interrupted is forgotten.
pub(super) fn end_of_pause(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    Some(past_time(pod, UNBLOCKED_AT, cx)? + LONGEST_PAUSE)
}

/// A time that is damaged or far ahead would make the block endless, so it counts as none.
fn past_time(pod: &Pod, key: &str, cx: Context<'_>) -> Option<Timestamp> {
    time::parse(pod.meta.annotation(key)?).ok().filter(|time| *time <= cx.now + time::CLOCK_SKEW)
}
