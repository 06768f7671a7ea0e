//! The real image and chart on a real kubelet. `tests/kubelet/run` gives each module of tests a cluster, on
//! which they run one at a time.

#![cfg(test)]

mod availability;
mod commands;
mod drains;
mod helm;
mod ingress;
mod packages;
mod workloads;

mod handshake;
mod site;
mod traffic;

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
