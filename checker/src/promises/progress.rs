//! Nothing waits without a cause, and everything ends.

use holdfast_core::config::{OnDrain, OnTimeout, Reason};
use holdfast_core::k8s::names::{EFFECTIVE, HOOKED, PRE_DELETE, PRE_STOP, PROTECT, REPLICAS};

use super::life::HookProgress;
use super::{Exception, Happening, Property, Scene, budgets};
use crate::case::{BROKEN, Kind, Time, Verb};
use crate::kubernetes::controllers;
use crate::kubernetes::store::{Condition, FAILURE_POLICY, Pod, Store};

/// How long a caller has to come back, before Holdfast removes the pod for it.
const TIME_TO_COME_BACK: Time = 10;

/// With no fault, a hook that a caller or a drain has asked for starts at once, unless something visible keeps it.
pub(super) const HOOK_STARTS: Property = Property {
    name: "HookStarts",
    holds: |scene, pod, happening| {
        let life = scene.life(pod);
        let is_waiting = matches!(pod.state(), None | Some("DeleteRequested"));
        if happening.pause_until().is_none() || !is_waiting || life.has_met_fault || !scene.has_hook(pod) {
            return true;
        }
        let verb = life.request.map(|request| request.verb).or(scene.persistent_caller(pod));
        let is_drained = scene.has_drainer(pod) && scene.hook().is_for(Reason::Drain);
        (verb.is_none() && !is_drained) || has_cause_to_wait(scene, pod, verb)
    },
    exceptions: &[],
};

/// With no fault, a hook ends with the pod's answer, or at its deadline unless it says `onTimeout: hold`.
pub(super) const HOOK_ENDS: Property = Property {
    name: "HookEnds",
    holds: |scene, pod, happening| {
        let life = scene.life(pod);
        let is_running =
            pod.state() == Some("PreparingDelete") && !life.has_met_fault && !life.owes_second_answer;
        match (happening.pause_until().filter(|_| is_running), life.hook) {
            (Some(until), HookProgress::Called { deadline }) => {
                until <= deadline || scene.hook().on_timeout == OnTimeout::Hold
            }
            (Some(_), HookProgress::Answered { .. } | HookProgress::CutShort { .. }) => false,
            (Some(_), HookProgress::NotCalled) | (None, _) => true,
        }
    },
    exceptions: &[],
};

/// With no fault, once its hook is over a pod goes: at its caller's next try, or after 10 s where Holdfast may
/// remove it for that caller. And a drain ends once all of its hooks are over.
pub(super) const REQUEST_IS_CARRIED_OUT: Property = Property {
    name: "RequestIsCarriedOut",
    holds: |scene, pod, happening| {
        let life = scene.life(pod);
        let is_over =
            scene.is_hook_over(pod) && !life.has_met_fault && !life.owes_second_answer && !pod.is_protected();
        let Some(until) = happening.pause_until().filter(|_| is_over) else { return true };
        let may_be_evicted = scene.store().budget_admits(scene.case, pod);
        let caller_would_get_it =
            scene.persistent_caller(pod).is_some_and(|verb| verb == Verb::Delete || may_be_evicted);
        let mut on_its_node = scene.store().at(pod.id.place);
        let drain_would_end = scene.has_drainer(pod) && on_its_node.all(|other| scene.is_hook_over(other));

        let end = match life.hook {
            HookProgress::Answered { at, .. } | HookProgress::CutShort { at } => at,
            HookProgress::Called { deadline } => deadline,
            HookProgress::NotCalled => return true,
        };
        // An eviction from a drained node joins the drain, which removes no DaemonSet's pod.
        let request =
            life.request.filter(|request| !(request.is_drains && scene.hook().is_for(Reason::Drain)));
        let stands_in = (scene.hook().remove_after_hook || life.is_replaced)
            && !scene.case.policy_refuses_holdfast
            && scene.case.kind != Kind::Pods { have_owner: false };
        let would_pass = request.is_some_and(|request| request.verb == Verb::Delete || may_be_evicted);
        let holdfast_would_remove_it = stands_in && would_pass && end + TIME_TO_COME_BACK < until;
        // The drain waits while Holdfast has its time to carry another caller's request out.
        let drain_may_wait = stands_in && request.is_some() && until <= end + 2 * TIME_TO_COME_BACK;
        !caller_would_get_it && (!drain_would_end || drain_may_wait) && !holdfast_would_remove_it
    },
    exceptions: &[],
};

/// No closed gate keeps a StatefulSet from replacing a lost pod. Other controllers replace theirs regardless.
pub(super) const LOST_POD_IS_REPLACED: Property = Property {
    name: "LostPodIsReplaced",
    holds: |scene, pod, happening| {
        let (store, is_ordered) = (scene.store(), scene.case.kind == Kind::StatefulSet { is_ordered: true });
        if happening.pause_until().is_none()
            || !is_ordered
            || store.workload.uid.is_none()
            || pod.is_gate_open()
        {
            return true;
        }
        (pod.id.place..store.workload.replicas).all(|place| store.at(place).next().is_some())
    },
    exceptions: &[Exception::NoLeader, Exception::UnrecordedWithdrawal],
};

/// Once the world is quiet, every pod is in service with no mark of a hold, and no controller wants anything more.
pub(super) const COMES_TO_REST: Property = Property {
    name: "ComesToRest",
    holds: |scene, pod, happening| {
        happening != Happening::Rest
            || (is_in_service(scene, pod) && has_no_marks(pod) && controllers_are_done(scene))
    },
    exceptions: &[Exception::Drained, Exception::DrainedAndProtected, Exception::HaltedRollout],
};

/// `verb` is that of the pod's caller, if it has one.
fn has_cause_to_wait(scene: Scene<'_>, pod: &Pod, verb: Option<Verb>) -> bool {
    let (hook, node) = (scene.hook(), scene.node_of(pod));
    let has_turn = |other: &Pod| {
        other.has_left_replica_set(scene.case)
            || matches!(other.state(), Some("PreparingDelete" | "ReadyToDelete"))
    };
    let is_drains =
        verb == Some(Verb::Evict) && scene.life(pod).request.is_some_and(|request| request.is_drains);
    let takes_turns = (verb.is_some() && !is_drains) || hook.max_concurrent.is_some();
    let is_budget_full =
        || scene.case.has_budget && budgets::eviction_room(scene, &scene.world.history, pod) == 0;
    (takes_turns && (scene.siblings(pod).any(has_turn) || scene.world.history.has_vacancy(scene.now())))
        || (verb.is_some() && pod.is_protected())
        || (verb == Some(Verb::Evict) && is_budget_full())
        || (hook.replace_first && scene.life(pod).is_replaced && !scene.has_replacement(pod))
        || (hook.on_drain == OnDrain::Last && node.is_cordoned && node.neighbour.is_some())
}

/// As far as its version allows, and with its label if it has been Ready and should have a hook.
pub(super) fn is_in_service(scene: Scene<'_>, pod: &Pod) -> bool {
    let is_labelled =
        pod.labels.contains_key(HOOKED) || !scene.has_hook(pod) || !scene.life(pod).has_been_ready;
    is_labelled
        && pod.is_gate_open()
        && (pod.is_ready() || pod.version() == BROKEN)
        && !pod.has_left_replica_set(scene.case)
}

fn has_no_marks(pod: &Pod) -> bool {
    let mut keys = pod.labels.keys().chain(pod.annotations.keys());
    keys.all(|key| {
        [PRE_DELETE, EFFECTIVE, HOOKED, FAILURE_POLICY, PRE_STOP, PROTECT, REPLICAS].contains(&key.as_str())
    })
}

/// Whether they would ask for nothing, even if no hook kept a pod unready.
pub(super) fn controllers_are_done(scene: Scene<'_>) -> bool {
    let mut store = Store::clone(scene.store());
    for pod in store.pods.iter_mut().filter(|pod| pod.version() != BROKEN) {
        pod.ready = Condition { is_true: true, since: Time::MIN };
    }
    controllers::requests(scene.case, &store, scene.now()).is_empty()
}
