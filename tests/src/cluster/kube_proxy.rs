//! A real kube-proxy on a [`RealNode`], and a client that reaches the node as a load balancer would.

use serde_json::json;

use super::RealNode;
use super::real_node::API_SERVER;
use crate::sandbox::{Process, Sandbox};
use crate::{Command, Tool};

/// The node's address on the link to the client's network namespace.
const NODE: &str = "192.0.2.1";

pub struct KubeProxy<'a> {
    sandbox: &'a Sandbox,
    _process: Process,
}

impl RealNode {
    /// Its rules outlast it, so this suits only a cluster's last test.
    pub fn start_kube_proxy(&self) -> KubeProxy<'_> {
        let sandbox = self.admin().cluster().sandbox();
        for step in [
            "netns add outside",
            "link add to-outside up type veth peer name eth0 netns outside",
            &format!("address add {NODE}/24 dev to-outside"),
            "-n outside address add 192.0.2.2/24 dev eth0",
            "-n outside link set eth0 up",
        ] {
            Command::of(sandbox, "ip").words(step).run().succeeds();
        }
        // The API server owns its Service's address and publishes no endpoint, so kube-proxy would reject its
        // traffic. kube-proxy's rules apply only to tracked connections.
        let api = API_SERVER.ip();
        let chains = ["prerouting", "output"].map(|hook| {
            format!("chain {hook} {{ type filter hook {hook} priority raw; ip daddr {api} notrack; ip saddr {api} notrack; }}\n")
        });
        let table = format!("table ip api-server {{\n{}}}\n", chains.concat());
        Command::of(sandbox, "nft").words("--file -").stdin(table).run().succeeds();
        let config = json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
            "mode": "nftables", "clusterCIDR": "10.244.0.0/24", "hostnameOverride": self.object().name(),
            "clientConnection": {"kubeconfig": self.admin().kubeconfig()}, "nodePortAddresses": [format!("{NODE}/32")],
            // These settings belong to the machine, and not to a namespace.
            "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"}, "oomScoreAdj": 0,
        });
        let config = sandbox.write("kube-proxy.json", config.to_string());
        let process =
            Command::new(sandbox, Tool::KubeProxy).args(["--config", &config]).serve("kube-proxy.log");
        KubeProxy { sandbox, _process: process }
    }
}

impl KubeProxy<'_> {
    /// The address of a node port, which the test's own process can reach.
    pub fn node_port(&self, port: u64) -> String {
        format!("{NODE}:{port}")
    }

    /// Whether one HTTP request to this node port succeeds.
    pub fn answers_from_outside(&self, port: u64) -> bool {
        let line =
            format!("netns exec outside curl --silent --fail --noproxy * --max-time 5 http://{NODE}:{port}/");
        Command::of(self.sandbox, "ip").words(&line).run().code == Some(0)
    }
}
