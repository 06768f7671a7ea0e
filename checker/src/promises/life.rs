//! What has happened to one pod.

use holdfast_core::config::{OnTimeout, Reason};
use holdfast_core::engine::Code;

use super::{PodEvent, Scene};
use crate::case::{BROKEN, Fault, Network, Program, TIMEOUT, Time, Verb};
use crate::kubernetes::store::{Owner, Pod};

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) struct Life {
    pub(super) has_been_ready: bool,
    /// Since its container last started.
    pub(super) has_been_available: bool,
    /// It was made in an outage, and has not been labelled as hooked since.
    pub(super) awaits_label: bool,
    pub(super) is_overridden: bool,
    /// There has been a fault since the pod was last at rest.
    pub(super) has_met_fault: bool,
    /// That was a time of failed reads, which matters only under a PodDisruptionBudget.
    pub(super) has_met_failed_reads: bool,
    /// That was an outage, or a time with neither reads nor writes, in which its deletion would fail open.
    pub(super) has_met_open_outage: bool,

    /// Of its present hold.
    pub(super) hook: HookProgress,
    /// The reason in the last call of its present hook.
    told: Option<u8>,
    /// Its container has had the hook's call, and no `cancel` since.
    pub(crate) is_told_to_drain: bool,
    pub(super) has_restarted_since_hook: bool,
    /// Its container restarted when its hook had begun, and its call had yet to arrive.
    pub(super) has_restarted_before_call: bool,
    /// Its container has restarted in mid-hook, and has not been called since.
    has_restarted_since_call: bool,
    /// Its new container has answered, and is called again since Holdfast cannot tell which container that was.
    pub(super) owes_second_answer: bool,
    /// It has been told to drain, or its call was due and Holdfast cannot tell. Nothing can tell it to resume.
    pub(super) has_no_way_back: bool,
    /// It was protected before anyone asked for it.
    pub(super) was_protected_in_service: bool,
    /// `holdfast cancel` has kept it since it was last told to drain.
    pub(super) is_kept_by_hand: bool,
    /// While it was held, a write that the leader no longer allowed for started a hook.
    pub(super) has_met_forgotten_start: bool,

    /// What a caller has asked for, for as long as the pod is held.
    pub(super) request: Option<CallersRequest>,
    /// The reasons that are true of it, or have been since time last passed with no fault.
    pub(super) reasons: Reasons,
    /// Its ReplicaSet controlled it after the last step.
    was_member: bool,
    /// It has left its ReplicaSet, which makes another.
    pub(super) is_replaced: bool,
    /// Its Deployment has since had all that it needs without it.
    pub(super) has_had_replacement: bool,
    /// The most pods that its ReplicaSet has had, from when time last passed until it left. One that wants as
    /// many has no pod to spare.
    pub(super) replica_set_size: usize,
    /// Since time last passed, closing its gate would have done harm.
    pub(super) has_needed_open_gate: bool,

    /// An Event says that its hook has run out of time, cannot run, or was skipped.
    pub(super) is_reported: bool,
    /// The leader has ended its hook at the deadline, so a later outage takes nothing from it.
    pub(super) has_timed_out: bool,
    /// An Event has said that its next call does not come last.
    pub(super) is_reported_as_not_last: bool,
    /// The last Event about the end of its hook or its hold, where the report of an outage may need that.
    pub(crate) last_end: Option<Code>,

    /// A rollout has told it to prepare, or marked it. With a `preStop` hook it would be terminating.
    pub(super) is_taken: bool,
    /// The most pods that a rollout could have taken at once with this one, less those that it has taken since.
    pub(super) rollout_room: u8,
    /// The same for evictions and the PodDisruptionBudget, since time last passed.
    pub(super) eviction_room: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(super) enum HookProgress {
    #[default]
    NotCalled,
    Called {
        deadline: Time,
    },
    Answered {
        at: Time,
        deadline: Time,
    },
    /// Its container has restarted, or is of the broken version and has refused the call. Or the call is left to
    /// the kubelet.
    CutShort {
        at: Time,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) struct CallersRequest {
    /// `Delete` if there have been both, since that has less to wait for.
    pub(super) verb: Verb,
    pub(super) has_eviction: bool,
    /// There have been only evictions from a cordoned node.
    pub(super) is_drains: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(super) struct Reasons(u8);

impl Reasons {
    pub(super) fn has(self, reason: Reason) -> bool {
        self.0 & (1 << reason as u8) != 0
    }

    fn add(&mut self, reason: Reason) {
        self.0 |= 1 << reason as u8;
    }
}

impl Life {
    pub(super) fn note(&mut self, scene: Scene<'_>, pod: &Pod, event: PodEvent) {
        match event {
            PodEvent::Created => self.awaits_label = scene.has(Fault::Outage),
            PodEvent::CallerAsks(verb) => {
                let is_drains = verb == Verb::Evict && scene.node_of(pod).is_cordoned;
                let earlier = self.request.unwrap_or(CallersRequest { verb, has_eviction: false, is_drains });
                self.request = Some(CallersRequest {
                    verb: if earlier.verb == Verb::Delete { Verb::Delete } else { verb },
                    has_eviction: earlier.has_eviction || verb == Verb::Evict,
                    is_drains: earlier.is_drains && is_drains,
                });
                self.reasons.add(verb.reason());
            }
            PodEvent::Called(reason) => {
                let reason = reason.map(|reason| reason as u8);
                let is_for_new_reason = self.told.zip(reason).is_some_and(|(told, reason)| told != reason);
                self.told = reason;
                if self.hook == HookProgress::NotCalled || is_for_new_reason {
                    self.hook = HookProgress::Called { deadline: scene.now() - scene.hook().delay + TIMEOUT };
                }
                // Under `onTimeout: hold` a restarted container is called again, whatever an earlier call has got from it.
                if let HookProgress::Answered { deadline, .. } = self.hook
                    && self.has_restarted_since_call
                    && scene.hook().on_timeout == OnTimeout::Hold
                {
                    self.hook = HookProgress::Called { deadline };
                }
                self.owes_second_answer = matches!(self.hook, HookProgress::Answered { .. })
                    && pod.restarts > 0
                    && scene.hook().on_timeout == OnTimeout::Hold;
                self.has_restarted_since_call = false;
                self.is_kept_by_hand &= pod.state().is_none();
                self.is_reported_as_not_last = false;
                let is_lost = pod.version() == BROKEN || scene.case.network != Network::Open;
                self.is_told_to_drain = !is_lost;
                self.has_no_way_back |=
                    !scene.hook().has_cancel || scene.case.program == Program::FailsCancel || is_lost;
            }
            PodEvent::AnswersWithError if scene.case.network != Network::Open => {
                // No `cancel` gets through either.
                self.has_no_way_back = true;
                if scene.has_kubelet_to_fall_back_on(pod) {
                    self.cut_short(scene);
                }
            }
            PodEvent::AnswersWithError if pod.version() == BROKEN => self.cut_short(scene),
            PodEvent::Answers => {
                let at = scene.now();
                self.hook = match self.hook {
                    HookProgress::Called { deadline } => HookProgress::Answered { at, deadline },
                    HookProgress::Answered { deadline, .. } if self.owes_second_answer => {
                        HookProgress::Answered { at, deadline }
                    }
                    progress => progress,
                };
                (self.is_told_to_drain, self.owes_second_answer) = (true, false);
            }
            PodEvent::Resumes => {
                self.end_hook();
                (self.is_told_to_drain, self.is_taken, self.is_kept_by_hand) = (false, false, false);
            }
            PodEvent::Restarts => {
                (self.is_told_to_drain, self.has_been_available) = (false, false);
                self.has_restarted_since_hook = pod.state() == Some("ReadyToDelete");
                if pod.state() == Some("PreparingDelete") {
                    self.has_restarted_before_call = self.hook == HookProgress::NotCalled;
                    self.has_restarted_since_call = true;
                    self.cut_short(scene);
                }
            }
            PodEvent::CancelledByHand => (self.is_kept_by_hand, self.has_no_way_back) = (true, false),
            PodEvent::Reported(code) => self.note_report(scene, code),
            PodEvent::HoldfastAsks(_)
            | PodEvent::FailsClosed(_)
            | PodEvent::StrangerIsRefused
            | PodEvent::ForgottenStartLands
            | PodEvent::Terminates { .. }
            | PodEvent::KruiseMarks
            | PodEvent::SaysIdle
            | PodEvent::AnswersWithError
            | PodEvent::Removed(_) => {}
        }
    }

    fn cut_short(&mut self, scene: Scene<'_>) {
        if matches!(self.hook, HookProgress::Called { .. }) && scene.hook().on_timeout == OnTimeout::Proceed {
            self.hook = HookProgress::CutShort { at: scene.now() };
        }
    }

    fn note_report(&mut self, scene: Scene<'_>, code: Code) {
        self.is_reported |= matches!(code, Code::HookTimedOut | Code::HoldNotRecorded | Code::HookSkipped);
        self.has_timed_out |= code == Code::HookTimedOut;
        self.is_reported_as_not_last |= code == Code::DrainOrderLost;
        let is_end = matches!(
            code,
            Code::HookFinished
                | Code::HookTimedOut
                | Code::HookFailed
                | Code::HookCutShort
                | Code::HoldCancelled
                | Code::HoldAbandoned
        );
        if is_end && scene.hook().fails_open() {
            self.last_end = Some(code);
        }
    }

    /// What a hook has done or said counts for no later one.
    fn end_hook(&mut self) {
        (self.hook, self.told, self.has_restarted_since_call, self.owes_second_answer) = Default::default();
        self.has_timed_out = false;
        (self.is_reported, self.has_restarted_since_hook, self.has_restarted_before_call) =
            Default::default();
    }

    /// After each step.
    pub(super) fn follow(&mut self, scene: Scene<'_>, pod: &Pod) {
        self.has_been_ready |= pod.is_ready();
        self.has_been_available |= pod.is_available(scene.case, scene.now());
        self.awaits_label &= !pod.is_hooked();
        self.has_met_fault |= scene.world.has_any_fault();
        self.has_met_failed_reads |= scene.has(Fault::FailedReads) && scene.case.has_budget;
        let is_cut_off = scene.has(Fault::FailedReads) && scene.has(Fault::RefusedWrites);
        self.has_met_open_outage |= (scene.has(Fault::Outage) || is_cut_off) && scene.hook().fails_open();
        let cannot_resume = !scene.hook().has_cancel || scene.case.program == Program::FailsCancel;
        let is_in_delay =
            pod.gate.is_some_and(|gate| !gate.is_true && scene.now() < gate.since + scene.hook().delay);
        self.has_no_way_back |=
            cannot_resume && pod.state() == Some("PreparingDelete") && (!is_in_delay || self.has_met_fault);
        if pod.state().is_none() {
            self.was_protected_in_service = pod.is_protected();
            self.end_hook();
            (self.request, self.is_reported_as_not_last, self.has_met_forgotten_start) = (None, false, false);
        }
        let is_left_to_kubelet = scene.node_of(pod).is_edge && scene.has_kubelet_to_fall_back_on(pod);
        if is_left_to_kubelet && pod.state() == Some("ReadyToDelete") && self.hook == HookProgress::NotCalled
        {
            self.hook = HookProgress::CutShort { at: scene.now() };
        }
        self.has_needed_open_gate |= scene.hook().mark_pod_not_ready && scene.needs_open_gate(pod);
        if pod.has_left_replica_set(scene.case) {
            // It leaves for a caller only if there is one at that moment.
            self.is_replaced |= self.was_member && self.request.is_some();
            self.has_had_replacement |= self.is_replaced && scene.has_replacement(pod);
        } else if pod.owner == Owner::ReplicaSet {
            (self.is_replaced, self.has_had_replacement) = (false, false);
            let is_counted =
                |other: &&Pod| other.version() == pod.version() && !scene.life(other).is_replaced;
            self.replica_set_size =
                self.replica_set_size.max(scene.store().own_pods().filter(is_counted).count());
        }
        self.was_member = pod.owner == Owner::ReplicaSet;
    }

    pub(super) fn add_true_reasons(&mut self, scene: Scene<'_>, pod: &Pod, is_scaling_down: bool) {
        let is_surplus = (is_scaling_down && !pod.is_peer()) || scene.is_beyond_deployments_size(pod);
        let reasons = [
            scene.store().is_outdated(pod).then_some(Reason::Rollout),
            is_surplus.then_some(Reason::ScaleDown),
            scene.node_of(pod).is_cordoned.then_some(Reason::Drain),
            scene.fate(pod),
            // Holdfast deletes a pod whose `cancel` has failed, and a fault may have hidden its first reason.
            (self.has_no_way_back && self.has_met_fault).then_some(Reason::Delete),
            self.request.map(|request| request.verb.reason()),
            self.request.filter(|request| request.has_eviction).map(|_| Reason::Eviction),
        ];
        reasons.into_iter().flatten().for_each(|reason| self.reasons.add(reason));
    }

    /// Time passes with no fault.
    pub(super) fn forget_races(&mut self, scene: Scene<'_>, pod: &Pod) {
        self.has_met_fault &= pod.state().is_some()
            || self.is_told_to_drain
            || self.has_no_way_back
            || !pod.is_gate_open()
            || self.awaits_label;
        if self.has_met_fault {
            return;
        }
        (self.has_met_failed_reads, self.has_met_open_outage) = Default::default();
        // A hook that is in its delay has had its room, and calls with the reason that it began for.
        // So does one that runs again because its `cancel` has failed.
        let is_in_delay = pod.state() == Some("PreparingDelete") && self.hook == HookProgress::NotCalled;
        let may_run_again = self.has_no_way_back && scene.hook().has_cancel;
        if !is_in_delay && !may_run_again {
            (self.reasons, self.eviction_room, self.has_needed_open_gate) = Default::default();
        }
        if self.was_member {
            self.replica_set_size = 0;
        }
        // An uncordon withdraws a drain's request, unless the pod's replacement has been asked for.
        let is_withdrawn = !scene.node_of(pod).is_cordoned && !self.is_replaced;
        self.request.take_if(|request| request.is_drains && is_withdrawn);
    }
}
