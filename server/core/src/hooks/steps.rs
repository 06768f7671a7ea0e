//! The steps of a running hook, and which one it waits for.

use std::collections::BTreeSet;
use std::net::IpAddr;

use jiff::Timestamp;

use super::hold::{Hold, WaitingFor};
use crate::config::{Hook, HttpHook};
use crate::engine::Context;
use crate::facts::Query;
use crate::k8s::names::{HOOKED, STATE, kruise};
use crate::k8s::object::{Key, Pod, Resource};
use crate::text::Duration;

/// How long the kubelet is given to report a closed gate before the delay starts without it.
const GATE_PATIENCE: Duration = Duration::from_secs(10);
/// How often dependents are looked for. Most are unguarded pods, which nothing watches.
const DEPENDENTS_POLL: Duration = Duration::from_secs(1);

/// One run of one pod's hook. A hook that is cancelled and started again is asked again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId {
    pub pod: Key,
    pub uid: String,
    pub since: Timestamp,
}

/// A request to repeat until the pod answers it. It can only go to the pod's own IP and a declared port.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub ip: IpAddr,
    pub port: u16,
    pub http: HttpHook,
}

pub(super) struct Wait {
    pub(super) step: WaitingFor,
    /// When to look again, if no event would say so.
    pub(super) recheck: Option<Timestamp>,
    pub(super) call: Option<Call>,
}

impl Wait {
    fn of(step: WaitingFor, recheck: Option<Timestamp>) -> Option<Self> {
        Some(Self { step, recheck, call: None })
    }
}

/// What a hook that starts now waits for first.
pub(super) fn first(pod: &Pod, hook: &Hook) -> WaitingFor {
    let has_delay = !hook.delay.is_zero() || (hook.mark_pod_not_ready && pod.has_gate);
    if has_delay || hook.http.is_none() { WaitingFor::Delay } else { WaitingFor::Http }
}

/// `None` once the hook is done. The hold remembers a finished delay or HTTP step, for a new leader.
pub(super) fn pending(
    pod: &Pod,
    hold: &Hold,
    hook: &Hook,
    answered: &BTreeSet<CallId>,
    cx: Context<'_>,
) -> Option<Wait> {
    if hold.waiting_for <= WaitingFor::Delay {
        let end = delay_start(pod, hold, hook) + hook.delay;
        let gate_is_open = hook.mark_pod_not_ready && pod.has_gate && pod.in_service != Some(false);
        if cx.now < end || gate_is_open {
            return Wait::of(WaitingFor::Delay, Some(end).filter(|end| cx.now < *end));
        }
    }
    if hold.waiting_for <= WaitingFor::Http
        && let Some(http) = &hook.http
        && let Some(port) = pod.ports.find(&http.port)
    {
        let id = CallId { pod: pod.key(), uid: pod.meta.uid.clone(), since: hold.since };
        if !answered.contains(&id) {
            let call = pod.ip.map(|ip| Call { id, ip, port, http: http.clone() });
            return Some(Wait { step: WaitingFor::Http, recheck: None, call });
        }
    }
    if has_dependents(pod, hook, cx) {
        return Wait::of(WaitingFor::Dependents, Some(cx.now + DEPENDENTS_POLL));
    }
    if has_handlers(pod, hook) { Wait::of(WaitingFor::Handlers, None) } else { None }
}

/// The delay is for traffic to move away, so it counts from when the pod really stopped being Ready.
fn delay_start(pod: &Pod, hold: &Hold, hook: &Hook) -> Timestamp {
    if !hook.mark_pod_not_ready || !pod.has_gate {
        return hold.since;
    }
    let latest = hold.since + GATE_PATIENCE;
    match pod.readiness_changed_at {
        _ if pod.is_ready => latest,
        // That time is by the node's clock.
        Some(changed) => changed.clamp(hold.since, latest),
        None => hold.since,
    }
}

/// True as well when that cannot be told: the deadline ends the wait.
fn has_dependents(pod: &Pod, hook: &Hook, cx: Context<'_>) -> bool {
    let Some((selector, node)) = hook.dependents.as_ref().zip(pod.node.as_ref()) else {
        return false;
    };
    let pods = cx.facts.list_to_prove_none::<Pod>(Query::all(Resource::Pod).on_node(node).matching(selector));
    pods.ok().is_none_or(|pods| pods.iter().any(|other| other.key() != pod.key() && !other.is_finished()))
}

/// Kruise's rules: any one is enough, and a missing label reads as empty.
fn has_handlers(pod: &Pod, hook: &Hook) -> bool {
    let mut labels =
        hook.labels_handler.iter().filter(|(key, _)| ![HOOKED, STATE, kruise::STATE].contains(key));
    labels.any(|(key, value)| pod.meta.label(key).unwrap_or_default() == value)
        || hook.finalizers_handler.iter().any(|finalizer| pod.meta.finalizers.contains(finalizer))
}
