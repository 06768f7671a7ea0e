//! The real image and chart on a real kubelet. `tests/kubelet/run` gives each module of tests a cluster, on
//! which they run one at a time.
//!
//! | Module | What it shows |
//! |---|---|
//! | `any_pod` | A bare pod, a Job's, a custom resource's and a Rollout's each finish their job in a drain, and an uncordon calls `cancel`. An operator's one delete is enough, a scale-down takes only its surplus, and a patch chooses no command. |
//! | `availability` | No fail-closed call fails through a rolling restart, an upgrade, a leaf rotation and a CA rotation. Four callers that never retry try to delete a protected pod, and fresh handshakes check each certificate against the `caBundle`. With no replica, only guarded pods are blocked, the overrides work, and Holdfast comes back. |
//! | `commands` | `exec` hooks: reasons, retries, `cancel`, a change of leader, a kubelet restart, each cause of failure, endless output, forged annotations, and `idle`. |
//! | `drains` | With the values for one node, `kubectl drain` stops the application, waits for a shipper's hook, and exits 0. |
//! | `exits` | A server that exits once it has drained is not drained again. Under `onTimeout: hold`, a member that is killed in mid-handover stays, and is called again. |
//! | `helm` | Install, two upgrades and a rollback on Helm 3 and 4; equal renders; bad values; `helm test`; `hostNetwork`. |
//! | `ingress` | Through a real kube-proxy, a client in a network namespace of its own loses no request in a rollout of the ingress example, with or without Holdfast, nor while the last endpoint runs its hook. |
//! | `packages` | From the files of `release/package` alone: the binary serves a review, and the chart and `install.yaml` each guard a cluster. |
//! | `pre_stop` | Beside a plain `preStop`, a hook loses no job to an uninstall, a new name or selector, an early scale-down, a liveness probe, preemption or a taint. After its hook a pod has its author's grace period. A load-balanced pod sleeps. The kubelet's call is the same as Holdfast's. |
//! | `rehearsals` | `holdfast try`, by a tenant and under `warn`: a call that waits, one that does not, a wrong path or `cancel`, an interruption and `--replace`. |
//! | `uninstalls` | On Helm 3 and 4, an uninstall during a call fails, says why and leaves Holdfast working, until it is forced. |
//! | `unreachable` | A rollout loses no job on an edge node, with Holdfast's packets dropped, or with no right to exec. It prints the times beside a plain `preStop`'s. |
//! | `upgrades` | On Helm 3 and 4, an upgrade from the previous release and a rollback to it, in mid-hook. That release's own chart and binary run. No hook is lost, no deletion of a guarded pod is admitted meanwhile, and no eviction afterwards. |
//! | `workloads` | A container leaves its Service and answers its hook before SIGTERM. A protected pod, and a pod's hook, survive a kubelet restart. The config reloads. An uninstall with pods on hold leaves nothing behind. |
//!
//! Each cluster lives in private network, mount and PID namespaces (`isolate`), and leaves no process, mount,
//! cgroup or kernel setting behind. So pods' resource limits are not enforced. Only `ingress` has a kube-proxy:
//! elsewhere the API server calls a Service's endpoints directly.

#![cfg(test)]

mod any_pod;
mod availability;
mod commands;
mod drains;
mod exits;
mod helm;
mod ingress;
mod packages;
mod pre_stop;
mod rehearsals;
mod udp;
mod uninstalls;
mod unreachable;
mod upgrades;
mod workloads;

mod handshake;
mod site;
mod traffic;
mod worker;

use holdfast_tests::Tool;

/// `run` calls this while there is still a network to install them from.
#[test]
fn the_tools_are_installed() {
    use Tool::{ApiServer, ControllerManager, Etcd, Helm3, Helm4, KubeProxy, Kubectl, Kubelet, Scheduler};
    for tool in [Etcd, ApiServer, ControllerManager, Scheduler, Kubelet, KubeProxy, Kubectl, Helm3, Helm4] {
        assert!(tool.path().is_file(), "{tool:?} is not in its package");
    }
    println!("Helm is in {}", Helm4.path().parent().unwrap().display());
}
