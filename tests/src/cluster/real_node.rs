//! A cluster of one node with a real kubelet and containerd, in the namespaces of `tests/kubelet/isolate`.

use std::fs::{self, Permissions};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::{Cluster, Options};
use crate::kind::NODE;
use crate::sandbox::{Process, Sandbox, tail};
use crate::{Command, Object, Tool, User, eventually, require};

/// The `kubernetes` Service's own address, so that pods need no kube-proxy.
pub(super) const API_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 96, 0, 1)), 443);
const NAME: &str = "node";
const BRIDGE: &str = "pods0";
/// `isolate` makes this in its private `/run`.
const ISOLATED: &str = "/run/holdfast-isolated";

pub struct RealNode {
    kubelet: Mutex<Option<Process>>,
    _containerd: Process,
    admin: User,
}

impl RealNode {
    /// The node's address, which is also that of a pod on the host network.
    pub const ADDRESS: &str = "10.244.0.1";
    /// Where pods send DNS queries. Nothing listens there unless a test does.
    pub const DNS: &str = "10.96.0.10";

    /// Takes the archives of all images, since none can be pulled, and the name of one that idles.
    pub fn start(archives: &[impl AsRef<Path>], idle_image: &str) -> Self {
        assert!(Path::new(ISOLATED).exists(), "a kubelet would change this machine: use tests/kubelet/run");
        network(&Sandbox::default());
        let cluster = Arc::new(Cluster::start(Options { real_node: true, ..Options::default() }));
        let sandbox = cluster.sandbox();
        let containerd = containerd(sandbox, idle_image);
        let node = Self {
            kubelet: Mutex::default(),
            _containerd: containerd,
            admin: User::admin(&cluster, "default"),
        };
        archives.iter().for_each(|archive| node.import_image(archive.as_ref()));
        node.restart_kubelet();
        eventually("the node takes pods", || {
            let stored = node.admin.try_get(&node.object()).object();
            let is_open = stored.is_ready() && stored.items("/spec/taints").is_empty();
            require(is_open, format_args!("{stored:?}\n{}", tail(&sandbox.read("kubelet.log"))))
        });
        node
    }

    pub fn import_image(&self, archive: &Path) {
        let import =
            Command::of(self.admin.cluster().sandbox(), "ctr").words("--namespace k8s.io images import");
        import.args([archive]).run().succeeds();
    }

    pub fn admin(&self) -> &User {
        &self.admin
    }

    pub fn object(&self) -> Object {
        Object::new(NODE, NAME)
    }

    /// Kills the kubelet. Containers keep running.
    pub fn stop_kubelet(&self) {
        *self.kubelet.lock() = None;
    }

    /// Kills the kubelet, if it runs, and starts it. Containers keep running meanwhile.
    pub fn restart_kubelet(&self) {
        let mut kubelet = self.kubelet.lock();
        *kubelet = None;
        let sandbox = self.admin.cluster().sandbox();
        let identity = self.admin.acting_as(&format!("system:node:{NAME}"), &["system:nodes"]);
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "clusterDNS": [Self::DNS], "clusterDomain": "cluster.local", "resolvConf": "",
            // How soon a changed ConfigMap reaches its mounts.
            "syncFrequency": "3s",
            // The rest keeps its hands off the machine, and the machine's state off the tests.
            "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "oomScoreAdj": 0, "failSwapOn": false,
            "makeIPTablesUtilChains": false, "localStorageCapacityIsolation": false,
            "evictionHard": {"memory.available": "0%"}, "imageGCHighThresholdPercent": 100,
            "volumePluginDir": sandbox.path("volume-plugins"),
            // Only these namespaces can reach it.
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
        });
        let command = Command::new(sandbox, Tool::Kubelet)
            .args(["--config", &sandbox.write("kubelet.json", config.to_string())])
            .args(["--kubeconfig", &identity.kubeconfig()])
            .args(["--hostname-override", NAME, "--node-ip", Self::ADDRESS]);
        *kubelet = Some(command.serve("kubelet.log"));
    }
}

/// One bridge, with no way out, that owns every address that is not a pod's.
fn network(sandbox: &Sandbox) {
    let steps = [
        "link set lo up".to_owned(),
        // A bridge with no address of its own takes that of a pod, and changes it as pods come and go.
        format!("link add {BRIDGE} address 02:00:00:00:00:01 up type bridge"),
        format!("address add {}/24 dev {BRIDGE}", RealNode::ADDRESS),
        format!("address add {} dev {BRIDGE}", API_SERVER.ip()),
        format!("address add {} dev {BRIDGE}", RealNode::DNS),
    ];
    Command::of(sandbox, "ip").words("-batch -").stdin(steps.join("\n") + "\n").run().succeeds();
}

fn containerd(sandbox: &Sandbox, idle_image: &str) -> Process {
    let addresses =
        json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
    let bridge = json!({"type": "bridge", "bridge": BRIDGE, "isGateway": true, "ipam": addresses});
    let plugins = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
    sandbox.write("cni/pods.conflist", plugins.to_string());
    // Only a rootless runc tolerates cgroups that it cannot write to.
    let runc = sandbox.write("runc", "#!/bin/sh\nexec runc --rootless=true \"$@\"\n");
    fs::set_permissions(&runc, Permissions::from_mode(0o755)).expect("an executable script");
    let config = format!(
        r#"
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = {idle_image:?}
        disable_apparmor = true
        disable_cgroup = true
        restrict_oom_score_adj = true
        cni.bin_dir = "/usr/lib/cni"
        cni.conf_dir = {cni:?}
        containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
        containerd.runtimes.runc.options.BinaryName = {runc:?}
        "#,
        cni = sandbox.path("cni"),
    );
    let config = sandbox.write("containerd.toml", config);
    let process = Command::of(sandbox, "containerd").args(["--config", &config]).serve("containerd.log");
    eventually("containerd answers", || {
        let version = Command::of(sandbox, "ctr").words("version").run();
        require(version.code == Some(0), tail(&sandbox.read("containerd.log")))
    });
    process
}
