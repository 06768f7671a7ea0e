//! Pods that have their own hook, and pods that Holdfast cannot reach.

use holdfast_core::config::Reason;
use holdfast_core::engine::Code;

use super::*;
use crate::case::Event::*;
use crate::case::Verb::{Delete, Evict};

const OWNED: Kind = Kind::Pods { have_owner: true };
const BARE: Kind = Kind::Pods { have_owner: false };
const DAEMON_SET: Kind = Kind::DaemonSet { surges: false };
const LEFT_TO_KUBELET: Sign = reported(Code::HookLeftToKubelet);

pub(super) fn cases() -> Vec<Case> {
    vec![
        Case {
            pods: 2,
            ..case(
                "owned-pod",
                OWNED,
                &[AskOnce(Delete, 1), Scale(1), OptOut],
                HOLDFAST_DELETES.after(&[AskOnce(Delete, 1)]),
            )
        },
        Case {
            pods: 1,
            hook: Hook { is_exec: true, ..Hook::USUAL },
            bounds: SMALL,
            ..case("owned-pod-command", OWNED, &[Drain(0), Uncordon(0), OptOut], RESUMES.after(&[OptOut]))
        },
        Case {
            pods: 2,
            has_budget: true,
            ..case(
                "owned-pod-budget",
                OWNED,
                &[AskOnce(Evict, 0), KeepAsking(Evict, 1)],
                called_for(Reason::Eviction).after(&[AskOnce(Evict, 0), KeepAsking(Evict, 1)]),
            )
        },
        Case {
            pods: 1,
            ..case(
                "bare-pod",
                BARE,
                &[AskOnce(Delete, 0), KeepAsking(Evict, 0), Skip(0)],
                RESUMES.after(&[AskOnce(Delete, 0)]),
            )
        },
        Case {
            pods: 2,
            network: Network::NoRoute,
            faults: &[Fault::RefusedWrites, Fault::LateWrite, Fault::NoLeader, Fault::Outage],
            ..case(
                "daemonset-no-route",
                DAEMON_SET,
                &[Roll(1), AskOnce(Delete, 0), Roll(0)],
                LEFT_TO_KUBELET.after(&[Roll(1)]),
            )
        },
        Case {
            pods: 2,
            network: Network::Edge,
            ..case(
                "daemonset-edge",
                DAEMON_SET,
                &[Roll(1), AskOnce(Delete, 0), Roll(0)],
                LEFT_TO_KUBELET.after(&[Roll(1)]),
            )
        },
    ]
}
