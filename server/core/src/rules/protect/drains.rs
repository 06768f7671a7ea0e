//! A protected pod on a node that is out of service: how long it may block the drain.

use jiff::Timestamp;

use crate::engine::{Code, Context, Decision, Effect, Finding, PodEdit, Removal, Write, label_command};
use crate::k8s::names::{BLOCKED_SINCE, PROTECT, RELEASE_AT};
use crate::k8s::object::{Key, Name, Node, Pod, Resource, Target};
use crate::text::{Duration, time};

/// The age at which a pod that has never started has nothing to lose.
const TIME_TO_START: Duration = Duration::from_secs(10 * 60);

/// When the pod's protection yields to the drain of its node, if that is known yet.
pub(super) fn end_of_block(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    drained_node(pod, cx)?;
    let never_started = pod.meta.creation_timestamp.filter(|_| !pod.has_run).map(|made| made + TIME_TO_START);
    // A clock that cannot be written must not keep the pod for ever.
    let since = blocked_since(pod, cx).or_else(|| Some(cx.facts.failed_write(pod, cx.now)?.since));
    let by_config = since.zip(cx.config.protect.max_block).map(|(since, most)| since + most);
    never_started.into_iter().chain(by_config).min()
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
            annotations: vec![(BLOCKED_SINCE, Some(format!("{:.3}", cx.now)))],
            ..PodEdit::default()
        };
        out.effects.push(Effect::new(stored.target(), Write::EditPod(edit)));
    }
}

/// By the cache: a drainer that was refused asks again.
pub(super) fn drained_node<'a>(pod: &Pod, cx: Context<'a>) -> Option<&'a Node> {
    cx.facts.cached::<Node>(&Key::node(pod.node.as_ref()?)).filter(|node| node.is_out_of_service())
}

/// A time that is damaged or far ahead would make the block endless, so it counts as none.
fn blocked_since(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    time::parse(pod.meta.annotation(BLOCKED_SINCE)?).ok().filter(|since| *since <= cx.now + time::CLOCK_SKEW)
}
