//! What the hold has to know of a kind's controller.

use crate::config::Reason;
use crate::engine::Context;
use crate::facts::Unknown;
use crate::hooks::hold::{Phase, Via};
use crate::k8s::object::Pod;

/// Whether the controller can do without one more pod, besides those whose hooks are just starting.
pub(crate) type Budget<'a> = Box<dyn Fn(&Pod, &[&Pod]) -> bool + 'a>;

/// An answer rests on the cluster's state, never on a request. It is certain if the workload and `cx` are live.
pub(crate) trait Controller<'a> {
    /// Why `pod` would not come back, whoever removes it.
    fn fate(&self, _pod: &Pod, _cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(None)
    }

    /// Why it wants `pod` gone, if it does and asks by deleting.
    fn removal_reason(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown>;

    /// Which reason it has, given that it asks for `pod`. `None` if it can have none.
    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown>;

    /// Whether this removal may rest on a preparing pod being taken for one that serves. It then waits for the
    /// leader, even where it needs no hook.
    fn needs_leader(&self, _pod: &Pod, _via: Via, _cx: Context<'_>) -> bool {
        false
    }

    /// Whether `pod` is to go, though the controller would ask for it late or never.
    fn is_unasked_surplus(&self, _pod: &Pod, _pods: &[&Pod], _cx: Context<'_>) -> bool {
        false
    }

    /// The room that its rollout or scale-down has, with these pods.
    fn budget<'s>(&'s self, pods: &'s [&'a Pod], cx: Context<'a>) -> Budget<'s>;

    /// Whether closing the gate of `pod` would stall it, or make it take the pod whatever its budget.
    fn needs_pod_ready(&self, _pod: &Pod, _phase: &Phase, _pods: &[&Pod], _cx: Context<'_>) -> bool {
        false
    }

    /// Whether it takes `pod` only once the hook of another has ended.
    fn waits_for_other_hook(&self, _pod: &Pod, _pods: &[&Pod]) -> bool {
        false
    }

    /// Whether Holdfast deletes `pod` for it now, since it may not ask again.
    fn leaves_deletion_to_holdfast(&self, _pod: &Pod, _cx: Context<'_>) -> Result<bool, Unknown> {
        Ok(true)
    }
}
