//! The command lines of the control plane, trimmed to what scenarios need.

use std::net::SocketAddr;

use super::{Options, audit, credentials};
use crate::sandbox::{Process, Sandbox};
use crate::{Command, Tool};

/// On 1.30, taint eviction relies on an index that the node lifecycle controller makes.
const CONTROLLERS: &str = "daemonset,deployment,replicaset,statefulset,job,disruption,garbagecollector,podgc,\
    namespace,pvc-protection,nodelifecycle,taint-eviction-controller,clusterrole-aggregation";

pub(super) fn etcd(sandbox: &Sandbox, address: SocketAddr) -> Process {
    let peer = format!("http://{}", sandbox.reserve_port());
    Command::new(sandbox, Tool::Etcd)
        .args(["--data-dir", &sandbox.path("etcd")])
        .words(&format!("--listen-client-urls=http://{address} --advertise-client-urls=http://{address}"))
        .words(&format!("--listen-peer-urls={peer} --initial-advertise-peer-urls={peer}"))
        .words(&format!("--initial-cluster=default={peer} --unsafe-no-fsync"))
        .env("ETCD_UNSUPPORTED_ARCH", if cfg!(target_arch = "aarch64") { "arm64" } else { "" })
        .serve("etcd.log")
}

pub(super) fn api_server(
    sandbox: &Sandbox,
    address: SocketAddr,
    etcd: SocketAddr,
    options: &Options,
    more_flags: Vec<String>,
) -> Process {
    let files = [
        ("tls-cert-file", "server.crt"),
        ("tls-private-key-file", "server.key"),
        ("token-auth-file", "tokens.csv"),
        ("service-account-key-file", "accounts.pub"),
        ("service-account-signing-key-file", "accounts.key"),
        ("audit-log-path", audit::LOG),
    ];
    let client_certificate =
        options.client_certificate.then(|| credentials::webhook_client_settings(sandbox));
    Command::new(sandbox, Tool::ApiServer)
        .args(files.map(|(flag, file)| format!("--{flag}={}", sandbox.path(file))))
        .args(["--audit-policy-file", &sandbox.write("audit-policy.json", audit::policy().to_string())])
        .args(client_certificate.map(|path| format!("--admission-control-config-file={path}")))
        .args(more_flags)
        .args([feature_gates(options)])
        .args(options.without_watch_cache.then_some("--watch-cache-sizes=pods#0"))
        .words(&format!("--etcd-servers=http://{etcd} --secure-port={}", address.port()))
        .words(&format!("--bind-address={0} --advertise-address={0}", address.ip()))
        .words("--endpoint-reconciler-type=none")
        .words(
            "--service-cluster-ip-range=10.96.0.0/16 --service-account-issuer=https://kubernetes.default.svc",
        )
        .words("--authorization-mode=Node,RBAC")
        // OpenShift has the second.
        .words("--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement")
        .words(if options.real_node {
            // With no kube-proxy, a webhook's Service is reached through its endpoints.
            "--enable-aggregator-routing --kubelet-preferred-address-types=InternalIP"
        } else {
            // With these, new namespaces and nodes would be of no use until a controller had seen them.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
        })
        .words("--enable-priority-and-fairness=false --profiling=false --audit-log-maxsize=10000")
        // A webhook behind a Service is called over HTTP/1.1. One HTTP/2 connection would also send every
        // review to the same replica.
        .env("DISABLE_HTTP2", "1")
        .serve("apiserver.log")
}

pub(super) fn controller_manager(sandbox: &Sandbox, kubeconfig: &str, options: &Options) -> Process {
    let usual = if options.real_node { "*" } else { CONTROLLERS };
    let controllers = [&[usual], options.more_controllers.as_slice()].concat().join(",");
    client(sandbox, Tool::ControllerManager, kubeconfig)
        .args([format!("--controllers={controllers}"), feature_gates(options)])
        .args([format!("--use-service-account-credentials={}", !options.one_controller_user)])
        .args(
            options
                .paced_controllers
                .then_some(["--kube-api-qps=20", "--kube-api-burst=30"])
                .into_iter()
                .flatten(),
        )
        // Simulated nodes send no heartbeats.
        .args((!options.real_node).then_some("--node-monitor-period=24h"))
        .words("--node-monitor-grace-period=240h --node-startup-grace-period=240h")
        .args(["--root-ca-file", &sandbox.path("ca.crt")])
        // The default lies outside the sandbox, and the controller manager creates it.
        .args(["--flex-volume-plugin-dir", &sandbox.path("volume-plugins")])
        .serve("controllers.log")
}

pub(super) fn scheduler(sandbox: &Sandbox, kubeconfig: &str) -> Process {
    client(sandbox, Tool::Scheduler, kubeconfig).serve("scheduler.log")
}

fn feature_gates(options: &Options) -> String {
    let everywhere = std::env::var("HOLDFAST_TEST_FEATURE_GATES").unwrap_or_default();
    format!("--feature-gates={everywhere},{}", options.feature_gates)
}

fn client<'a>(sandbox: &'a Sandbox, tool: Tool, kubeconfig: &str) -> Command<'a> {
    Command::new(sandbox, tool)
        .args(["--kubeconfig", kubeconfig])
        .words("--leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000")
}
