//! Where a property need not hold.

use holdfast_core::config::Reason;
use strum::{Display, EnumIter};

use super::life::HookProgress;
use super::{Scene, progress};
use crate::case::{BROKEN, Fault, Kind, Program, Time};
use crate::kubernetes::store::Pod;

/// How long past a hook's deadline any replica keeps a pod from its controller.
const TIME_TO_RESTORE: Time = 5 * 60;

/// Each has its row in `docs/faults.md` under this name, and a case that needs it.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumIter)]
pub enum Exception {
    #[strum(to_string = "A drain ends on a lagging cache")]
    DrainOnLaggingCache,
    #[strum(to_string = "A duplicate")]
    Duplicate,
    #[strum(to_string = "The gate would do harm")]
    GateWouldDoHarm,
    #[strum(to_string = "Kruise marks first")]
    KruiseMarksFirst,
    #[strum(to_string = "Kept by hand")]
    KeptByHand,
    Drained,
    #[strum(to_string = "Drained and protected")]
    DrainedAndProtected,
    #[strum(to_string = "A halted rollout")]
    HaltedRollout,
    #[strum(to_string = "Holdfast may not remove it")]
    HoldfastMayNotRemove,
    #[strum(to_string = "No leader")]
    NoLeader,
    #[strum(to_string = "A withdrawal that cannot be recorded")]
    UnrecordedWithdrawal,
    #[strum(to_string = "An eviction in an outage")]
    EvictionInOutage,
    #[strum(to_string = "A rollout in an outage")]
    RolloutInOutage,
    #[strum(to_string = "Protected while reads fail")]
    ProtectedInFailedReads,
    #[strum(to_string = "A budget that cannot be read")]
    BudgetUnread,
    #[strum(to_string = "A scale-up that cannot be read")]
    ScaleUpUnread,
    #[strum(to_string = "Not labelled yet")]
    NotLabelledYet,
    #[strum(to_string = "A forgotten write")]
    ForgottenWrite,
    #[strum(to_string = "A long fault")]
    LongFault,
}

impl Exception {
    pub(super) fn applies(self, scene: Scene<'_>, pod: &Pod) -> bool {
        let (case, store, life) = (scene.case, scene.store(), scene.life(pod));
        let lagging = scene.lagging_store().pod(pod.id);
        match self {
            Self::DrainOnLaggingCache => lagging.is_none_or(|lagging| {
                !lagging.is_running || (lagging.state() == Some("ReadyToDelete") && pod.state().is_none())
            }),
            Self::Duplicate => {
                let mut beside = store.at(pod.id.place).chain(scene.lagging_store().at(pod.id.place));
                case.kind.is_daemon_set() && beside.any(|other| is_kept_instead(scene, other, pod))
            }
            Self::GateWouldDoHarm => life.has_needed_open_gate,
            Self::KruiseMarksFirst => {
                case.kind == Kind::Kruise
                    && scene.world.history.is_rollout_new
                    && !(pod.is_ready() && lagging.is_some_and(Pod::is_ready))
            }
            Self::KeptByHand => {
                life.is_kept_by_hand && (!scene.hook().has_cancel || case.program == Program::FailsCancel)
            }
            Self::DrainedAndProtected => {
                life.has_no_way_back && pod.is_protected() && pod.state() == Some("ReadyToDelete")
            }
            Self::Drained => {
                let is_drained = scene.hook().is_for(Reason::Drain) && scene.node_of(pod).is_cordoned;
                is_drained && pod.state() == Some("ReadyToDelete") && progress::controllers_are_done(scene)
            }
            Self::HaltedRollout => {
                let is_halted =
                    store.workload.uid.is_some() && store.pods.iter().any(|pod| pod.version() == BROKEN);
                let is_only_requested = pod.state() == Some("DeleteRequested") && life.request.is_none();
                is_halted
                    && is_only_requested
                    && store.is_outdated(pod)
                    && progress::is_in_service(scene, pod)
                    && progress::controllers_are_done(scene)
            }
            Self::HoldfastMayNotRemove => case.policy_refuses_holdfast,
            Self::BudgetUnread => life.has_met_failed_reads,
            Self::ScaleUpUnread => {
                scene.has(Fault::FailedReads) && pod.has_left_replica_set(case) && !life.is_replaced
            }
            Self::NoLeader => !scene.world.has_leader(),
            Self::UnrecordedWithdrawal => {
                life.has_met_fault && life.is_told_to_drain && !store.budget_admits(case, pod)
            }
            Self::EvictionInOutage => {
                let is_evicted =
                    life.request.is_some_and(|request| request.has_eviction) || scene.has_drainer(pod);
                scene.has(Fault::Outage) && case.kind.is_daemon_set() && is_evicted
            }
            Self::ProtectedInFailedReads => {
                scene.has(Fault::FailedReads) && lagging.is_some_and(|lagging| !lagging.is_protected())
            }
            Self::RolloutInOutage => life.has_met_open_outage,
            Self::NotLabelledYet => life.awaits_label,
            Self::ForgottenWrite => life.has_met_forgotten_start,
            Self::LongFault => {
                let deadline = match life.hook {
                    HookProgress::Called { deadline } | HookProgress::Answered { deadline, .. } => deadline,
                    HookProgress::NotCalled | HookProgress::CutShort { .. } => return false,
                };
                life.has_met_fault && deadline + TIME_TO_RESTORE <= scene.now()
            }
        }
    }
}

/// Whether a DaemonSet takes `pod` for a copy of `elder`, which no hook has taken out of service.
fn is_kept_instead(scene: Scene<'_>, elder: &Pod, pod: &Pod) -> bool {
    let is_like =
        !scene.case.kind.surges() || scene.store().is_outdated(elder) == scene.store().is_outdated(pod);
    let is_free_of_hooks = elder.gate.is_none_or(|gate| gate.is_true) && !scene.life(elder).is_told_to_drain;
    (elder.created, elder.id) < (pod.created, pod.id) && is_like && is_free_of_hooks
}
