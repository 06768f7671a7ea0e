//! Kubernetes' DaemonSets, and Kruise's.

use holdfast_core::config::{FailurePolicy, OnDrain, OnTimeout, Reason};
use holdfast_core::engine::Code;

use super::*;
use crate::case::Event::*;
use crate::case::Verb::{Delete, Evict};
use crate::case::{BROKEN, Neighbour};
use crate::goal::Sign::{DrainEnds, Excused};
use crate::kubernetes::store::AUTHORS_GRACE_PERIOD;
use crate::promises::Exception;

const DAEMON_SET: Kind = Kind::DaemonSet { surges: false };
const SURGING: Kind = Kind::DaemonSet { surges: true };

const FIRST: Hook = Hook { on_drain: OnDrain::First, ..Hook::USUAL };
const LAST: Hook = Hook { on_drain: OnDrain::Last, ..Hook::USUAL };

pub(super) fn cases() -> Vec<Case> {
    [rollouts(), halted_rollouts(), callers(), drains(), faults(), kruise()].concat()
}

fn rollouts() -> Vec<Case> {
    vec![
        case("daemonset-rollback", DAEMON_SET, &[Roll(BROKEN), Roll(0)], RESUMES.after(&[Roll(0)])),
        Case {
            hook: NO_GATE,
            ..case(
                "daemonset-no-gate",
                DAEMON_SET,
                &[Roll(BROKEN), AskOnce(Delete, 0)],
                HOLDFAST_DELETES.after(&[AskOnce(Delete, 0)]),
            )
        },
        Case {
            hook: NO_GATE,
            ..case("daemonset-opt-out", DAEMON_SET, &[Roll(BROKEN), OptOut], RESUMES.after(&[OptOut]))
        },
        Case {
            ..case(
                "daemonset-nodes",
                DAEMON_SET,
                &[Unlabel(0), Relabel(0), Roll(BROKEN)],
                called_for(Reason::NodeChange).after(&[]),
            )
        },
        Case {
            pods: 2,
            policy_refuses_holdfast: true,
            ..case(
                "daemonset-policy",
                DAEMON_SET,
                &[Roll(1)],
                Excused(Exception::HoldfastMayNotRemove).after(&[]),
            )
        },
        Case {
            pods: 2,
            ..case(
                "daemonset-surge",
                SURGING,
                &[Roll(1), Roll(BROKEN)],
                called_for(Reason::Rollout).after(&[Roll(1), Roll(BROKEN)]),
            )
        },
        Case {
            pods: 1,
            bounds: SMALL,
            ..case(
                "daemonset-broken-version",
                DAEMON_SET,
                &[Roll(BROKEN), Roll(1)],
                reported(Code::HookFailed).after(&[Roll(1)]),
            )
        },
        Case {
            pods: 2,
            ..case(
                "daemonset-requests-stand",
                DAEMON_SET,
                &[Roll(BROKEN)],
                Excused(Exception::HaltedRollout).after(&[]),
            )
        },
        Case {
            pods: 1,
            hook: NO_CANCEL,
            bounds: SMALL,
            ..case(
                "daemonset-no-cancel",
                DAEMON_SET,
                &[Roll(1), Roll(0), Cancel(0), AskOnce(Delete, 0)],
                Excused(Exception::KeptByHand).after(&[]),
            )
        },
        Case {
            pods: 1,
            bounds: SMALL,
            ..case(
                "daemonset-duplicate",
                DAEMON_SET,
                &[CreateTwice(0), AskOnce(Delete, 0)],
                Excused(Exception::Duplicate).after(&[]),
            )
        },
    ]
}

fn halted_rollouts() -> Vec<Case> {
    let halted = |name, kind, events, goal| Case { is_halted: true, ..case(name, kind, events, goal) };
    vec![
        Case {
            bounds: SMALL,
            ..halted(
                "halted-daemonset-opt-out",
                DAEMON_SET,
                &[AskOnce(Delete, 0), OptOut, Cancel(0)],
                RESUMES.after(&[OptOut]),
            )
        },
        Case {
            hook: FIRST,
            bounds: SMALL,
            ..halted(
                "halted-daemonset-drain",
                DAEMON_SET,
                &[Drain(0), Uncordon(0)],
                RESUMES.after(&[Uncordon(0)]),
            )
        },
        Case {
            hook: NO_GATE,
            program: Program::FailsProbe,
            bounds: SMALL,
            ..halted(
                "halted-daemonset-probe",
                DAEMON_SET,
                &[AskOnce(Evict, 0), Cancel(0)],
                RESUMES.after(&[Cancel(0)]),
            )
        },
        Case {
            hook: Hook { reasons: Some(&[Reason::Delete]), ..Hook::USUAL },
            min_ready: 45,
            ..halted(
                "halted-daemonset-min-ready",
                DAEMON_SET,
                &[AskOnce(Delete, 0), Cancel(0)],
                RESUMES.after(&[Cancel(0)]),
            )
        },
        halted("halted-daemonset-surge", SURGING, &[AskOnce(Delete, 2), OptOut], RESUMES.after(&[OptOut])),
    ]
}

fn callers() -> Vec<Case> {
    let one_pod =
        |name, events, goal| Case { pods: 1, bounds: SMALL, ..case(name, DAEMON_SET, events, goal) };
    vec![
        one_pod(
            "daemonset-grace-period",
            &[KeepAsking(Evict, 0), Skip(0)],
            Sign::Pod(PodEvent::Terminates { grace_period: AUTHORS_GRACE_PERIOD }).after(&[]),
        ),
        Case {
            has_budget: true,
            bounds: SMALL,
            ..case(
                "daemonset-budget",
                DAEMON_SET,
                &[KeepAsking(Evict, 0), AskOnce(Evict, 1)],
                called_for(Reason::Eviction).after(&[KeepAsking(Evict, 0), AskOnce(Evict, 1)]),
            )
        },
        Case {
            hook: Hook { is_exec: true, ..Hook::USUAL },
            ..one_pod("daemonset-exec", &[AskOnce(Delete, 0), OptOut, Cancel(0)], RESUMES.after(&[OptOut]))
        },
        Case {
            hook: Hook { delay: 20, ..Hook::USUAL },
            ..one_pod(
                "daemonset-delay",
                &[KeepAsking(Delete, 0), Cancel(0)],
                called_for(Reason::Delete).after(&[]),
            )
        },
        Case {
            program: Program::FailsCall,
            ..one_pod(
                "daemonset-call-fails",
                &[KeepAsking(Delete, 0)],
                Sign::Pod(PodEvent::AnswersWithError).after(&[]),
            )
        },
        Case {
            program: Program::FailsCancel,
            ..one_pod(
                "daemonset-cancel-fails",
                &[Roll(1), Roll(0), Cancel(0)],
                HOLDFAST_DELETES.after(&[Roll(0)]),
            )
        },
        Case {
            hook: Hook { on_timeout: OnTimeout::Hold, ..Hook::USUAL },
            program: Program::FailsCall,
            ..one_pod(
                "daemonset-hold",
                &[KeepAsking(Delete, 0), Skip(0)],
                reported(Code::HookOverdue).after(&[]),
            )
        },
        Case {
            ..one_pod(
                "daemonset-restart",
                &[KeepAsking(Delete, 0), Restart(0)],
                reported(Code::HookCutShort).after(&[Restart(0)]),
            )
        },
        Case {
            hook: Hook { on_timeout: OnTimeout::Hold, ..Hook::USUAL },
            ..one_pod(
                "daemonset-restart-under-hold",
                &[AskOnce(Delete, 0), Restart(0)],
                reported(Code::HookWaiting).after(&[Restart(0)]),
            )
        },
        Case {
            hook: Hook { remove_after_hook: false, ..Hook::USUAL },
            ..one_pod(
                "daemonset-left-to-its-caller",
                &[AskOnce(Delete, 0), AskOnce(Evict, 0)],
                reported(Code::HoldAbandoned).after(&[]),
            )
        },
        Case {
            hook: NO_CANCEL,
            ..one_pod(
                "daemonset-no-cancel-protected",
                &[AskOnce(Delete, 0), Protect(0), OptOut],
                Excused(Exception::DrainedAndProtected).after(&[]),
            )
        },
        Case {
            ..one_pod(
                "daemonset-protected",
                &[AskOnce(Delete, 0), KeepAsking(Evict, 0), Protect(0)],
                RESUMES.after(&[Protect(0)]),
            )
        },
    ]
}

fn drains() -> Vec<Case> {
    let one_pod =
        |name, events, goal| Case { pods: 1, bounds: SMALL, ..case(name, DAEMON_SET, events, goal) };
    vec![
        Case {
            hook: FIRST,
            ..one_pod("daemonset-drain", &[Drain(0), Uncordon(0)], Excused(Exception::Drained).after(&[]))
        },
        Case {
            hook: FIRST,
            pods: 2,
            ..case(
                "daemonset-drain-in-rollout",
                DAEMON_SET,
                &[Roll(1), Drain(0)],
                DrainEnds.after(&[Roll(1)]),
            )
        },
        Case {
            hook: FIRST,
            bounds: SMALL,
            ..case(
                "daemonset-drain-and-delete",
                DAEMON_SET,
                &[AskOnce(Delete, 0), Drain(0), Uncordon(0)],
                DrainEnds.after(&[AskOnce(Delete, 0)]),
            )
        },
        Case {
            hook: FIRST,
            ..one_pod(
                "daemonset-drain-and-new-pod",
                &[Drain(0), Lose(0)],
                Excused(Exception::DrainOnLaggingCache).after(&[]),
            )
        },
        Case {
            hook: Hook { max_concurrent: Some(1), ..FIRST },
            pods: 2,
            ..case(
                "daemonset-drains-take-turns",
                DAEMON_SET,
                &[Drain(0), Drain(1)],
                called_for(Reason::Drain).after(&[Drain(0), Drain(1)]),
            )
        },
        Case {
            hook: FIRST,
            ..one_pod(
                "daemonset-cordon-and-delete",
                &[Cordon(0), AskOnce(Delete, 0)],
                HOLDFAST_DELETES.after(&[Cordon(0)]),
            )
        },
        Case {
            hook: Hook { has_cancel: false, ..FIRST },
            ..one_pod(
                "daemonset-drain-no-cancel",
                &[Drain(0), Uncordon(0), Restart(0)],
                HOLDFAST_DELETES.after(&[Uncordon(0)]),
            )
        },
        Case {
            hook: LAST,
            neighbour: Some(Neighbour::Protected),
            ..one_pod(
                "daemonset-last",
                &[Drain(0), NeighbourLeaves, Uncordon(0)],
                called_for(Reason::Drain).after(&[NeighbourLeaves]),
            )
        },
        Case {
            hook: LAST,
            neighbour: Some(Neighbour::LeftOut),
            ..one_pod(
                "daemonset-order-lost",
                &[Drain(0), KeepAsking(Evict, 0), DrainAgain(0)],
                reported(Code::DrainOrderLost).after(&[DrainAgain(0)]),
            )
        },
    ]
}

/// Each has a goal that takes a fault.
fn faults() -> Vec<Case> {
    let excused = |exception| Excused(exception).after(&[]);
    let two_pods = |name, events, goal| Case { pods: 2, ..case(name, DAEMON_SET, events, goal) };
    const FAILS_OPEN: Hook = Hook { failure_policy: Some(FailurePolicy::Ignore), ..Hook::USUAL };
    vec![
        Case {
            kind: SURGING,
            pods: 1,
            faults: &[Fault::FailedReads],
            bounds: SMALL,
            ..two_pods(
                "daemonset-surge-in-failed-reads",
                &[Roll(1), Roll(BROKEN)],
                CONTROLLER_DELETES.after(&[Roll(BROKEN)]),
            )
        },
        Case {
            hook: FAILS_OPEN,
            ..two_pods("daemonset-fails-open", &[AskOnce(Delete, 0)], reported(Code::HookSkipped).after(&[]))
        },
        Case {
            hook: Hook { mark_pod_not_ready: false, ..FAILS_OPEN },
            ..two_pods("daemonset-rollout-in-outage", &[Roll(1)], excused(Exception::RolloutInOutage))
        },
        Case {
            pods: 1,
            ..two_pods(
                "daemonset-eviction-in-outage",
                &[KeepAsking(Evict, 0)],
                excused(Exception::EvictionInOutage),
            )
        },
        Case {
            pods: 1,
            bounds: SMALL,
            ..two_pods("daemonset-made-in-outage", &[Lose(0), Roll(1)], excused(Exception::NotLabelledYet))
        },
        Case {
            faults: &[Fault::LateWrite, Fault::NoLeader],
            bounds: &[Bound { events: 1, faults: 2 }],
            ..two_pods("daemonset-late-write", &[Roll(1)], excused(Exception::ForgottenWrite))
        },
        Case {
            pods: 1,
            bounds: SMALL,
            ..two_pods(
                "daemonset-protected-in-a-fault",
                &[KeepAsking(Evict, 0), Protect(0)],
                excused(Exception::ProtectedInFailedReads),
            )
        },
        Case {
            pods: 1,
            ..two_pods(
                "daemonset-fails-closed",
                &[AskOnce(Delete, 0)],
                Sign::Pod(PodEvent::FailsClosed(Delete)).after(&[]),
            )
        },
        Case {
            pods: 1,
            hook: FIRST,
            faults: &[Fault::NoProof],
            bounds: SMALL,
            ..two_pods(
                "daemonset-no-proof",
                &[Drain(0), Roll(1), Forge(Evict, 0)],
                reported(Code::HookSkipped).after(&[Drain(0)]),
            )
        },
        Case {
            hook: Hook { remove_after_hook: false, ..NO_GATE },
            program: Program::FailsProbe,
            is_halted: true,
            faults: &[Fault::RefusedWrites],
            longest_fault: 400,
            ..two_pods("daemonset-long-fault", &[AskOnce(Evict, 0)], excused(Exception::LongFault))
        },
    ]
}

fn kruise() -> Vec<Case> {
    vec![
        case(
            "kruise",
            Kind::Kruise,
            &[Roll(BROKEN), AskOnce(Delete, 0), OptOut],
            Excused(Exception::KruiseMarksFirst).after(&[]),
        ),
        Case {
            is_halted: true,
            bounds: SMALL,
            ..case(
                "halted-kruise",
                Kind::Kruise,
                &[AskOnce(Delete, 0), Cancel(0)],
                Excused(Exception::GateWouldDoHarm).after(&[]),
            )
        },
    ]
}
