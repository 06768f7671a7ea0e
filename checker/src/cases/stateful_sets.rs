//! StatefulSets.

use holdfast_core::config::{FailurePolicy, OnTimeout, Reason};
use holdfast_core::engine::Code;

use super::*;
use crate::case::Event::*;
use crate::case::Verb::{Delete, Evict};
use crate::case::{BROKEN, PEER};
use crate::goal::Sign::Excused;
use crate::promises::Exception;

const ORDERED: Kind = Kind::StatefulSet { is_ordered: true };
const PARALLEL: Kind = Kind::StatefulSet { is_ordered: false };

pub(super) fn cases() -> Vec<Case> {
    [ordered(), parallel(), callers()].concat()
}

fn ordered() -> Vec<Case> {
    vec![
        Case {
            bounds: SMALL,
            ..case(
                "statefulset-rollout",
                ORDERED,
                &[Roll(BROKEN), Scale(2), Roll(0)],
                HOLDFAST_DELETES.after(&[Scale(2)]),
            )
        },
        Case {
            pods: 2,
            bounds: SMALL,
            ..case("statefulset-opt-out", ORDERED, &[Scale(1), OptOut], RESUMES.after(&[OptOut]))
        },
        Case {
            bounds: SMALL,
            ..case(
                "statefulset-lost-pod",
                ORDERED,
                &[AskOnce(Evict, 0), Lose(2)],
                Excused(Exception::NoLeader).after(&[Lose(2)]),
            )
        },
        Case {
            hook: FOR_SCALE_DOWNS,
            bounds: SMALL,
            ..case(
                "statefulset-scale-down",
                ORDERED,
                &[Scale(1), AskOnce(Evict, 1), Roll(1)],
                called_for(Reason::ScaleDown).after(&[AskOnce(Evict, 1)]),
            )
        },
        Case {
            hook: FOR_SCALE_DOWNS,
            bounds: SMALL,
            ..case(
                "statefulset-orphaned",
                ORDERED,
                &[Orphan, Remake(2)],
                called_for(Reason::ScaleDown).after(&[Remake(2)]),
            )
        },
        Case {
            pods: 2,
            policy_refuses_holdfast: true,
            ..case("statefulset-policy", ORDERED, &[Roll(1)], CONTROLLER_DELETES.after(&[]))
        },
        Case {
            pods: 2,
            hook: Hook { on_timeout: OnTimeout::Hold, ..Hook::USUAL },
            bounds: SMALL,
            ..case("statefulset-hold", ORDERED, &[Scale(1), Scale(2)], reported(Code::HookOverdue).after(&[]))
        },
    ]
}

fn parallel() -> Vec<Case> {
    vec![
        case("statefulset-parallel", PARALLEL, &[Scale(1), Scale(3)], RESUMES.after(&[Scale(3)])),
        Case {
            hook: Hook { max_concurrent: Some(1), ..Hook::USUAL },
            ..case(
                "statefulset-max-concurrent",
                PARALLEL,
                &[Scale(1), AskOnce(Delete, 0)],
                called_for(Reason::ScaleDown).after(&[AskOnce(Delete, 0)]),
            )
        },
        Case {
            pods: 2,
            min_ready: 45,
            bounds: SMALL,
            ..case(
                "statefulset-parallel-min-ready",
                PARALLEL,
                &[Lose(0), Roll(1)],
                HOLDFAST_DELETES.after(&[Lose(0)]),
            )
        },
        Case {
            max_unavailable: 2,
            ..case(
                "statefulset-max-unavailable",
                PARALLEL,
                &[Roll(BROKEN), Lose(0), Roll(0)],
                RESUMES.after(&[Roll(0)]),
            )
        },
        Case {
            is_halted: true,
            bounds: SMALL,
            ..case(
                "halted-statefulset-parallel",
                PARALLEL,
                &[AskOnce(Delete, 0), OptOut],
                RESUMES.after(&[OptOut]),
            )
        },
    ]
}

fn callers() -> Vec<Case> {
    vec![
        Case {
            pods: 2,
            min_ready: 45,
            ..case(
                "statefulset-evict-each-once",
                PARALLEL,
                &[AskOnce(Evict, 0), AskOnce(Evict, 1)],
                HOLDFAST_EVICTS.after(&[AskOnce(Evict, 0), AskOnce(Evict, 1)]),
            )
        },
        Case {
            pods: 2,
            hook: NO_CANCEL,
            ..case(
                "statefulset-no-cancel",
                ORDERED,
                &[Scale(1), Scale(2), AskOnce(Evict, 1)],
                reported(Code::PodCannotStay).after(&[Scale(2)]),
            )
        },
        Case {
            pods: 1,
            hook: NO_GATE,
            has_budget: true,
            has_peer: true,
            faults: &[Fault::LateWrite],
            bounds: SMALL,
            ..case(
                "statefulsets-late-write",
                ORDERED,
                &[AskOnce(Evict, 0), AskOnce(Evict, PEER)],
                reported(Code::RemovalBlocked).after(&[]),
            )
        },
        Case {
            pods: 1,
            hook: NO_GATE,
            has_budget: true,
            has_peer: true,
            faults: &[Fault::FailedReads],
            bounds: SMALL,
            ..case(
                "statefulsets-budget-unread",
                ORDERED,
                &[AskOnce(Evict, 0), AskOnce(Evict, PEER)],
                Excused(Exception::BudgetUnread).after(&[]),
            )
        },
        Case {
            pods: 1,
            hook: Hook { failure_policy: Some(FailurePolicy::Fail), ..Hook::USUAL },
            bounds: SMALL,
            ..case(
                "statefulset-fails-closed",
                ORDERED,
                &[AskOnce(Evict, 0), Scale(0)],
                Sign::Pod(PodEvent::FailsClosed(Evict)).after(&[]),
            )
        },
        Case {
            pods: 1,
            faults: &[Fault::NoProof, Fault::RefusedWrites],
            bounds: SMALL,
            ..case(
                "statefulset-stranger",
                ORDERED,
                &[Forge(Delete, 0), Forge(Evict, 0), KeepAsking(Delete, 0)],
                Sign::Pod(PodEvent::StrangerIsRefused).after(&[]),
            )
        },
        Case {
            has_budget: true,
            bounds: SMALL,
            ..case(
                "statefulset-remove-after-hook",
                ORDERED,
                &[AskOnce(Evict, 0), Lose(2)],
                HOLDFAST_EVICTS.after(&[Lose(2)]),
            )
        },
        Case {
            has_budget: true,
            bounds: SMALL,
            faults: &[Fault::RefusedWrites],
            ..case(
                "statefulset-unrecorded-withdrawal",
                ORDERED,
                &[AskOnce(Evict, 0), Lose(2)],
                Excused(Exception::UnrecordedWithdrawal).after(&[Lose(2)]),
            )
        },
        Case {
            pods: 1,
            bounds: SMALL,
            ..case("statefulset-drain", ORDERED, &[Drain(0), Uncordon(0)], RESUMES.after(&[Uncordon(0)]))
        },
        Case {
            pods: 1,
            policy_refuses_holdfast: true,
            ..case(
                "statefulset-policy-and-drain",
                ORDERED,
                &[Drain(0), KeepAsking(Delete, 0)],
                Sign::Pod(PodEvent::Removed(Remover::Caller(Evict))).after(&[Drain(0)]),
            )
        },
        Case {
            pods: 1,
            hook: NO_GATE,
            has_budget: true,
            has_peer: true,
            bounds: LONG,
            ..case(
                "statefulsets-share-a-budget",
                ORDERED,
                &[Drain(0), KeepAsking(Evict, PEER), Uncordon(0)],
                reported(Code::RemovalBlocked).after(&[]),
            )
        },
    ]
}
