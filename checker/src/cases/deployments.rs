//! Deployments.

use holdfast_core::config::Reason;
use holdfast_core::engine::Code;

use super::*;
use crate::case::Event::*;
use crate::case::Verb::{Delete, Evict};
use crate::case::{BROKEN, Program};
use crate::goal::Sign::Excused;
use crate::promises::Exception;

const DEPLOYMENT: Kind = Kind::Deployment { surges: false };
const SURGING: Kind = Kind::Deployment { surges: true };

const IDLE: Hook = Hook { asks_if_idle: true, ..Hook::USUAL };
const SAYS_IDLE: Sign = Sign::Pod(PodEvent::SaysIdle);

pub(super) fn cases() -> Vec<Case> {
    [scale_downs(), rollouts(), callers()].concat()
}

fn two_pods(name: &'static str, events: &'static [Event], goal: Goal) -> Case {
    Case { pods: 2, ..case(name, DEPLOYMENT, events, goal) }
}

fn scale_downs() -> Vec<Case> {
    vec![
        case("deployment-scale", DEPLOYMENT, &[Scale(2), Scale(3), OptOut], RESUMES.after(&[Scale(3)])),
        case(
            "deployment-override",
            DEPLOYMENT,
            &[Scale(2), Skip(0), Cancel(0)],
            HOLDFAST_DELETES.after(&[Skip(0)]),
        ),
        Case {
            hook: Hook { max_concurrent: Some(1), ..Hook::USUAL },
            ..case("deployment-max-concurrent", DEPLOYMENT, &[Scale(1)], HOLDFAST_DELETES.after(&[]))
        },
        Case {
            policy_refuses_holdfast: true,
            ..case("deployment-policy", DEPLOYMENT, &[Scale(2)], CONTROLLER_DELETES.after(&[]))
        },
        Case {
            replica_set_takes_first: true,
            ..two_pods(
                "deployment-protected-last",
                &[Protect(0), Scale(1)],
                HOLDFAST_DELETES.after(&[Protect(0)]),
            )
        },
        Case {
            program: Program::FailsCancel,
            ..two_pods(
                "deployment-cancel-fails",
                &[Scale(1), Scale(2)],
                reported(Code::CancelFailed).after(&[Scale(2)]),
            )
        },
        Case { hook: IDLE, ..two_pods("deployment-idle", &[Scale(1), Scale(2)], SAYS_IDLE.after(&[])) },
        Case {
            hook: IDLE,
            policy_refuses_holdfast: true,
            ..two_pods("deployment-idle-policy", &[Scale(1)], SAYS_IDLE.after(&[]))
        },
        Case {
            hook: IDLE,
            is_protected: true,
            replica_set_takes_first: true,
            ..two_pods("deployment-idle-protected", &[Scale(1)], SAYS_IDLE.after(&[]))
        },
        Case {
            kind: SURGING,
            hook: FOR_SCALE_DOWNS,
            is_halted: true,
            ..two_pods("halted-deployment-scale-down", &[Scale(1)], called_for(Reason::ScaleDown).after(&[]))
        },
        Case {
            faults: &[Fault::FailedReads],
            bounds: SMALL,
            ..two_pods(
                "deployment-scale-in-failed-reads",
                &[Scale(1), Scale(2)],
                Excused(Exception::ScaleUpUnread).after(&[]),
            )
        },
    ]
}

fn rollouts() -> Vec<Case> {
    vec![
        Case {
            hook: NO_CANCEL,
            ..two_pods(
                "deployment-rollback-no-cancel",
                &[Roll(BROKEN), Roll(0)],
                reported(Code::PodCannotStay).after(&[Roll(0)]),
            )
        },
        Case {
            pods: 1,
            bounds: SMALL,
            ..two_pods(
                "deployment-zero-then-recreate",
                &[Scale(0), Recreate(1)],
                HOLDFAST_DELETES.after(&[Scale(0), Recreate(1)]),
            )
        },
        Case {
            pods: 1,
            kind: SURGING,
            ..two_pods(
                "deployment-replica-set-gone",
                &[Roll(1), Cancel(0), OptOut],
                reported(Code::PodCannotStay).after(&[OptOut]),
            )
        },
        two_pods("deployment-rollback", &[Roll(BROKEN), Roll(0)], RESUMES.after(&[Roll(0)])),
        Case {
            kind: SURGING,
            ..two_pods("deployment-surge", &[Roll(1)], called_for(Reason::Rollout).after(&[]))
        },
        Case {
            kind: Kind::RecreatedDeployment,
            ..two_pods(
                "deployment-recreate",
                &[Scale(1), Roll(1)],
                called_for(Reason::Rollout).after(&[Scale(1)]),
            )
        },
        Case {
            ..two_pods("deployment-orphaned", &[Roll(BROKEN), Orphan], CONTROLLER_DELETES.after(&[Orphan]))
        },
    ]
}

fn callers() -> Vec<Case> {
    vec![
        two_pods(
            "deployment-evict-once",
            &[AskOnce(Evict, 0), Scale(1), OptOut],
            HOLDFAST_EVICTS.after(&[AskOnce(Evict, 0)]),
        ),
        Case {
            pods: 1,
            ..two_pods(
                "deployment-evict-in-rollout",
                &[AskOnce(Evict, 0), Roll(1)],
                called_for(Reason::Eviction).after(&[Roll(1)]),
            )
        },
        Case {
            has_budget: true,
            ..two_pods(
                "deployment-drain",
                &[Drain(0), Uncordon(0), AskOnce(Evict, 1)],
                called_for(Reason::Eviction).after(&[Drain(0)]),
            )
        },
        Case {
            pods: 1,
            ..two_pods(
                "deployment-protected",
                &[KeepAsking(Delete, 0), Protect(0)],
                CALLER_DELETES.after(&[]),
            )
        },
        Case {
            hook: Hook { replace_first: true, ..Hook::USUAL },
            is_halted: true,
            ..case(
                "halted-deployment-replace-first",
                DEPLOYMENT,
                &[AskOnce(Evict, 0), Cancel(0)],
                reported(Code::ReplacementRequested).after(&[]),
            )
        },
    ]
}
