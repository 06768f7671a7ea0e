//! What a kind of workload has to tell the hold. No code outside a kind's own file asks which kind it has.

use std::collections::BTreeSet;

use json_patch::PatchOperation;

use crate::config::{Config, Hook, Reason};
use crate::engine::{Context, Finding, PodEdit};
use crate::facts::Unknown;
use crate::hold::{Membership, Request, Via};
use crate::k8s::caller::Caller;
use crate::k8s::labels::Labels;
use crate::k8s::object::{Meta, Object, Pod, Ports, Resource};
use crate::k8s::selector::Selector;
use crate::text::Duration;

/// A kind, and what it can tell of a pod with no workload at hand.
pub(crate) trait Kind: Sync {
    fn traits(&self) -> &'static Traits;

    /// `None` if `object` is not of this kind.
    fn read<'a>(&self, object: &'a Object) -> Option<Workload<'a>>;

    /// The name of the pod's workload, if that is of this kind.
    fn workload_name<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        let owner = pod.meta.controller.as_ref()?;
        (owner.resource == Some(self.traits().resource)).then_some(&owner.name)
    }

    /// Whether `pod` is of this kind, even if it no longer names its workload.
    fn has_pod(&self, pod: &Pod) -> bool {
        self.workload_name(pod).is_some()
    }

    /// The workload that `pod` itself describes, if its kind keeps the hook there.
    fn read_from_pod<'a>(&self, _pod: &'a Pod) -> Option<Workload<'a>> {
        None
    }

    /// Who `caller` is to a pod of this kind that it evicts. Most controllers only delete.
    fn evictor(&self, _caller: &Caller, _config: &Config) -> Sender {
        Sender::Other
    }

    /// Who `caller` is to a pod of this kind that it deletes.
    fn sender(&self, caller: &Caller, _config: &Config) -> Sender {
        if caller.may_be(self.traits().controller_account) { Sender::Controller } else { Sender::Other }
    }

    /// Whether the controller has asked for `pod` by marking it, which no webhook sees.
    fn has_marked(&self, _pod: &Pod) -> bool {
        false
    }

    /// Whether the object between the pod and its workload is gone or going. The garbage collector would take a pod
    /// that was handed back to it.
    fn has_lost_its_set(&self, _pod: &Pod, _cx: Context<'_>) -> Result<bool, Unknown> {
        Ok(false)
    }

    /// Whether `pod` runs on though its workload is gone, and its own owner references do not show that.
    fn is_orphaned(&self, _pod: &Pod, _cx: Context<'_>) -> Result<bool, Unknown> {
        Ok(false)
    }

    /// Adds what gives `pod` this membership. `workload` is needed only for a pod to leave.
    fn edit_owners(
        &self,
        _pod: &Pod,
        _membership: Membership,
        _workload: Option<&Meta>,
        _edit: &mut PodEdit,
    ) {
    }
}

/// What is true of every workload of a kind.
pub(crate) struct Traits {
    pub(crate) resource: Resource,
    /// The service account in `kube-system` that its controller deletes pods as.
    pub(crate) controller_account: &'static str,
    /// The reason for which one of its pods goes and does not come back.
    pub(crate) fate: Reason,
    /// Its namespace's label and `preDelete.scope` can opt it in. So Holdfast watches all workloads of this kind,
    /// and has the right to whatever `preDelete.kinds` says.
    pub(crate) opts_in_by_namespace: bool,
    /// Drainers leave its pods on the node, so its hook may have `onDrain`.
    pub(crate) is_skipped_by_drains: bool,
    /// Any pod can stand in for any other, so its hook may have `idle` and `replaceFirst`.
    pub(crate) has_interchangeable_pods: bool,
    /// Its controller asks for more pods than it has room for, so its requests take turns even with no `maxConcurrent`.
    pub(crate) controller_takes_turns: bool,
    /// Holdfast knows its other pods and what its controller wants. So it has rollouts, its hook may have
    /// `maxConcurrent`, and its controller can be relied on to clear a pod that has stopped.
    pub(crate) has_known_controller: bool,
    /// Its hook is written on each pod, so there is no other object to read or to write.
    pub(crate) keeps_hook_on_pod: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sender {
    /// The pod's own controller, whose deletion is its request.
    Controller,
    /// A controller whose deletions are never held.
    PassingController,
    Other,
}

/// One workload, in the terms that all kinds share.
pub(crate) struct Workload<'a> {
    pub(crate) traits: &'static Traits,
    pub(crate) meta: &'a Meta,
    pub(crate) selector: &'a Selector,
    pub(crate) template: Template<'a>,
    /// How many pods it is meant to have.
    pub(crate) desired: usize,
    /// How many pods it has, by its controller's last count.
    pub(crate) pod_count: usize,
    /// Whether its controller has acted on this spec.
    pub(crate) is_observed: bool,
    /// How many hooks may run at once, unless the hook has `maxConcurrent`.
    pub(crate) concurrency: usize,
    pub(crate) min_ready: Duration,
    pub(crate) controller: Box<dyn Controller + 'a>,
}

/// What a hook needs to know of a pod template.
#[derive(Clone, Copy)]
pub(crate) struct Template<'a> {
    pub(crate) ports: &'a Ports,
    /// The container that its annotation names as kubectl's default.
    pub(crate) default_container: Option<&'a str>,
    pub(crate) is_load_balanced: bool,
}

/// One workload's controller. An answer rests on the cluster's state, and is certain if the workload and `cx` are live.
pub(crate) trait Controller {
    /// What it wants of `pods`, which are all of the workload's.
    fn assess<'v>(
        &self,
        pods: &'v [&'v Pod],
        preference: &'v Preference,
        cx: Context<'v>,
    ) -> Box<dyn Assessment + 'v>
    where
        Self: 'v;

    /// Why `pod` would not come back, whoever removes it.
    fn fate(&self, _pod: &Pod, _cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(None)
    }

    /// Which reason it has, given that it asks for `pod`. `None` if it can have none.
    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown>;

    /// Whether this removal may rest on a preparing pod being taken for one that serves. It then waits for the
    /// leader, even where it needs no hook.
    fn needs_leader(&self, _pod: &Pod, _via: Via, _cx: Context<'_>) -> bool {
        false
    }

    /// Whether `pod` is its own, though the pod's controller reference names another object.
    fn owns_indirectly(&self, _pod: &Pod) -> bool {
        false
    }

    /// How many of `pods` are in [`Workload::pod_count`].
    fn count(&self, pods: &[&Pod]) -> usize {
        pods.len()
    }

    /// Whether a rollout makes pods that [`Workload::pod_count`] leaves out.
    fn makes_uncounted_pods(&self) -> bool {
        false
    }

    /// False if a new pod shows that it was made from a later version of the workload.
    fn may_have_made(&self, _pod: &Pod) -> bool {
        true
    }

    /// An annotation that each new pod gets, for a later assessment to read.
    fn annotation_for_new_pod(&self) -> Option<(&'static str, String)> {
        None
    }

    /// Why a replacement could not run beside the pod that it replaces, whichever that is.
    fn obstacle_to_replacement(&self) -> Option<&'static str> {
        None
    }

    /// What goes wrong in this workload's rollouts under `hook`.
    fn warning_about(&self, _hook: &Hook) -> Option<Finding> {
        None
    }

    /// `Some` if a rollout leaves a node with none of its pods in service.
    fn lone_pods(&self) -> Option<LonePods<'_>> {
        None
    }

    /// What the workload lacks in its spec for `hook`. `last` is the hook that it had.
    fn spec_additions(&self, _hook: &Hook, _last: Option<&Hook>) -> SpecAdditions {
        SpecAdditions::default()
    }

    /// What Holdfast once added to its spec, and `hook` no longer calls for.
    fn spec_removals(&self, _hook: Option<&Hook>) -> Vec<PatchOperation> {
        Vec::new()
    }

    /// The field in which the overrides have changed `profile`, though whoever can write them may not.
    fn check_overrides(&self, _hook: &Hook, _profile: &Hook) -> Result<(), String> {
        Ok(())
    }

    /// What may be believed of a hook that is stored on the workload.
    fn trusted_part_of(&self, stored: Hook, _cx: Context<'_>) -> Hook {
        stored
    }

    /// The reasons that a pod of this name may have gone for. Empty if it was not one of the workload's.
    fn reasons_by_name(&self, pod_name: &str) -> &'static [Reason];
}

pub(crate) struct LonePods<'a> {
    pub(crate) labels: &'a Labels,
    /// What becomes of a node's traffic under `markPodNotReady`.
    pub(crate) outcome: &'static str,
}

#[derive(Default)]
pub(crate) struct SpecAdditions {
    pub(crate) edits: Vec<PatchOperation>,
    pub(crate) annotation: Option<(&'static str, &'static str)>,
}

/// Which pods should go first, where the controller would take any.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Preference {
    /// The UIDs of the pods that have said that they are idle.
    pub(crate) idle: BTreeSet<String>,
    /// Holdfast may not delete pods, and a controller deletes only those that it has picked itself.
    pub(crate) controller_chooses: bool,
}

/// What a controller wants of its pods at one moment. All that it counts, it counts once.
pub(crate) trait Assessment {
    /// Why it wants `pod` gone, if it does and asks by deleting.
    fn wants_gone(&self, pod: &Pod) -> Result<Option<Reason>, Unknown>;

    /// Whether `pod` is to go, though the controller would ask for it late or never.
    fn wants_gone_unasked(&self, _pod: &Pod) -> bool {
        false
    }

    /// Whether it can do without `pod`, besides those whose hooks are just `starting`.
    fn has_room_for(&self, pod: &Pod, starting: &[&Pod]) -> bool;

    /// Whether closing the gate of `pod` would stall it, or make it take the pod whatever its budget.
    fn needs_ready(&self, _pod: &Pod, _request: &Request) -> bool {
        false
    }

    /// Who deletes `pod` after its hook, given that the controller wants it gone.
    fn deleter(&self, _pod: &Pod) -> Result<Deleter, Unknown> {
        Ok(Deleter::Holdfast)
    }

    /// Whether the controller goes on counting `pod` once its hook has started.
    fn membership_in_hook(&self, _pod: &Pod, request: &Request, _hook: &Hook) -> Result<Membership, Unknown> {
        Ok(request.membership)
    }

    /// Whether the controller has to count `pod` again, though its hook goes on.
    fn needs_back(&self, _pod: &Pod) -> bool {
        false
    }

    /// Whether the workload has all that it needs without `pod`, which the controller no longer counts.
    fn has_replaced(&self, _pod: &Pod) -> Result<bool, Unknown> {
        Ok(false)
    }

    /// Whether there is a choice of which pods go.
    fn choice(&self) -> Choice<'_> {
        Choice::NothingToRemove
    }

    /// Whether the [`Preference`] or a protected pod may make Holdfast pick other pods than the controller does.
    fn overrules_controller(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Deleter {
    /// The controller may not ask again.
    Holdfast,
    /// Holdfast, once a deletion that the controller may have sent has been refused.
    HoldfastAfterController,
    /// The controller, when it next asks.
    Controller,
    /// The controller, once the hook of another pod has ended.
    ControllerAfterOtherHook,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Choice<'a> {
    NothingToRemove,
    /// Pods are to go, and it is settled which.
    Settled,
    /// A scale-down could take any of these.
    Among(Vec<&'a Pod>),
}

/// For pods whose workload is gone, or has no hook.
pub(crate) struct WantsNothing;

impl Assessment for WantsNothing {
    fn wants_gone(&self, _: &Pod) -> Result<Option<Reason>, Unknown> {
        Ok(None)
    }

    fn has_room_for(&self, _: &Pod, _: &[&Pod]) -> bool {
        true
    }
}
