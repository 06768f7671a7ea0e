//! The workloads that are checked. In one run, any of a case's events may happen at any moment, each at most once.

use crate::case::Event::*;
use crate::case::Verb::{Delete, Evict};
use crate::case::{BROKEN, Case, Kind, Neighbour};

const DAEMON_SET: Kind = Kind::DaemonSet { surges: false };
const SURGING_DAEMON_SET: Kind = Kind::DaemonSet { surges: true };
const ORDERED_SET: Kind = Kind::StatefulSet { is_ordered: true };
const PARALLEL_SET: Kind = Kind::StatefulSet { is_ordered: false };
const DEPLOYMENT: Kind = Kind::Deployment { surges: false };
const SURGING_DEPLOYMENT: Kind = Kind::Deployment { surges: true };

const NO_GATE: &str = "markPodNotReady: false";
const ON_DRAIN: &str = "onDrain: first";
const LAST: &str = "onDrain: last";
const EXEC: &str = "exec: {command: [/, $(HOLDFAST_REASON)], cancel: {command: [/cancel]}}";
const IDLE: &str = "idle: {http: {port: 80, path: /idle}}";
const SCALE_DOWNS: &str = "reasons: [scaleDown]";

pub fn cases() -> Vec<Case> {
    let case = Case::new;
    let halted = |name, kind, events| Case { is_halted: true, ..case(name, kind, events) };
    vec![
        case("daemonset-rollback", DAEMON_SET, &[Roll(BROKEN), Roll(0)]),
        Case { hook: NO_GATE, ..case("daemonset-no-gate", DAEMON_SET, &[Roll(BROKEN), AskOnce(Delete, 0)]) },
        Case { hook: NO_GATE, ..case("daemonset-opt-out", DAEMON_SET, &[Roll(BROKEN), OptOut]) },
        case("daemonset-nodes", DAEMON_SET, &[Unlabel(0), Relabel(0), Roll(BROKEN)]),
        Case {
            has_budget: true,
            ..case("daemonset-budget", DAEMON_SET, &[KeepAsking(Evict, 0), AskOnce(Evict, 1)])
        },
        Case {
            hook: ON_DRAIN,
            pods: 2,
            ..case("daemonset-drain-in-rollout", DAEMON_SET, &[Roll(1), Drain(0)])
        },
        Case {
            hook: ON_DRAIN,
            ..case("daemonset-drain-and-delete", DAEMON_SET, &[AskOnce(Delete, 0), Drain(0), Uncordon(0)])
        },
        Case {
            hook: LAST,
            pods: 1,
            neighbour: Some(Neighbour::Protected),
            ..case("daemonset-last", DAEMON_SET, &[Drain(0), NeighbourLeaves, Uncordon(0)])
        },
        Case {
            hook: LAST,
            pods: 1,
            neighbour: Some(Neighbour::LeftOut),
            ..case("daemonset-order-lost", DAEMON_SET, &[Drain(0), KeepAsking(Evict, 0), DrainAgain(0)])
        },
        Case {
            hook: EXEC,
            pods: 1,
            ..case("daemonset-exec", DAEMON_SET, &[AskOnce(Delete, 0), OptOut, Cancel(0)])
        },
        Case { only_controllers_delete: true, pods: 2, ..case("daemonset-policy", DAEMON_SET, &[Roll(1)]) },
        Case { pods: 2, ..case("daemonset-surge", SURGING_DAEMON_SET, &[Roll(1), Roll(BROKEN)]) },
        halted("halted-daemonset-opt-out", DAEMON_SET, &[AskOnce(Delete, 0), OptOut, Cancel(0)]),
        Case { hook: ON_DRAIN, ..halted("halted-daemonset-drain", DAEMON_SET, &[Drain(0), Uncordon(0)]) },
        Case {
            fails_probe: true,
            hook: NO_GATE,
            ..halted("halted-daemonset-probe", DAEMON_SET, &[AskOnce(Evict, 0), Cancel(0)])
        },
        Case {
            hook: "reasons: [delete]",
            min_ready: 45,
            ..halted("halted-daemonset-min-ready", DAEMON_SET, &[AskOnce(Delete, 0), Cancel(0)])
        },
        halted("halted-daemonset-surge", SURGING_DAEMON_SET, &[AskOnce(Delete, 2), OptOut]),
        case("kruise", Kind::Kruise, &[Roll(BROKEN), AskOnce(Delete, 0), OptOut]),
        halted("halted-kruise", Kind::Kruise, &[AskOnce(Delete, 0), Cancel(0)]),
        case("statefulset-rollout", ORDERED_SET, &[Roll(BROKEN), Scale(2), Roll(0)]),
        Case {
            hook: "removeAfterHook: true",
            has_budget: true,
            ..case("statefulset-remove-after-hook", ORDERED_SET, &[AskOnce(Delete, 0), Lose(2)])
        },
        Case {
            hook: "failurePolicy: Fail",
            pods: 2,
            ..case("statefulset-fail", ORDERED_SET, &[Scale(1), OptOut])
        },
        case("statefulset-lost-pod", ORDERED_SET, &[AskOnce(Evict, 0), Lose(2)]),
        Case {
            hook: SCALE_DOWNS,
            ..case("statefulset-scale-down", ORDERED_SET, &[Scale(1), AskOnce(Evict, 1), Roll(1)])
        },
        Case { hook: SCALE_DOWNS, ..case("statefulset-orphaned", ORDERED_SET, &[Orphan, Remake(2)]) },
        Case {
            only_controllers_delete: true,
            pods: 2,
            ..case("statefulset-policy", ORDERED_SET, &[Roll(1)])
        },
        case("statefulset-parallel", PARALLEL_SET, &[Scale(1), Scale(3)]),
        Case {
            min_ready: 45,
            pods: 2,
            ..case("statefulset-parallel-min-ready", PARALLEL_SET, &[Lose(0), Roll(1)])
        },
        Case {
            max_unavailable: 2,
            ..case("statefulset-max-unavailable", PARALLEL_SET, &[Roll(BROKEN), Lose(0), Roll(0)])
        },
        halted("halted-statefulset-parallel", PARALLEL_SET, &[AskOnce(Delete, 0), OptOut]),
        case("deployment-scale", DEPLOYMENT, &[Scale(2), Scale(3), OptOut]),
        Case { hook: IDLE, pods: 2, ..case("deployment-idle", DEPLOYMENT, &[Scale(1), Scale(2)]) },
        Case {
            hook: IDLE,
            pods: 2,
            only_controllers_delete: true,
            ..case("deployment-idle-policy", DEPLOYMENT, &[Scale(1)])
        },
        case("deployment-override", DEPLOYMENT, &[Scale(2), Skip(0), Cancel(0)]),
        Case { pods: 2, ..case("deployment-evict-once", DEPLOYMENT, &[AskOnce(Evict, 0), Scale(1), OptOut]) },
        Case { pods: 1, ..case("deployment-evict-in-rollout", DEPLOYMENT, &[AskOnce(Evict, 0), Roll(1)]) },
        case("deployment-rollback", DEPLOYMENT, &[Roll(BROKEN), Roll(0)]),
        Case { pods: 2, ..case("deployment-surge", SURGING_DEPLOYMENT, &[Roll(1)]) },
        Case {
            has_budget: true,
            pods: 2,
            ..case("deployment-drain", DEPLOYMENT, &[Drain(0), Uncordon(0), AskOnce(Evict, 1)])
        },
        Case {
            hook: "replaceFirst: true",
            ..halted("halted-deployment-replace-first", DEPLOYMENT, &[AskOnce(Evict, 0), Cancel(0)])
        },
        Case {
            hook: SCALE_DOWNS,
            pods: 2,
            ..halted("halted-deployment-scale-down", SURGING_DEPLOYMENT, &[Scale(1)])
        },
        Case { only_controllers_delete: true, ..case("deployment-policy", DEPLOYMENT, &[Scale(2)]) },
        Case { pods: 2, ..case("deployment-recreate", Kind::RecreatedDeployment, &[Scale(1), Roll(1)]) },
    ]
}
