//! A control plane of real programs, with simulated kubelets.

mod audit;
mod burst;
mod components;
mod crds;
mod credentials;
mod kube_proxy;
mod kubelet;
mod oidc;
mod real_node;

use std::net::SocketAddr;

use parking_lot::Mutex;
use serde_json::{Value, json};

pub use self::audit::Write;
use self::credentials::Tokens;
pub(crate) use self::credentials::{kubeconfig, write_keys};
pub use self::kubelet::FAILS_PROBE;
use self::kubelet::Kubelets;
pub use self::oidc::OidcProvider;
pub use self::real_node::RealNode;
use crate::api::Api;
use crate::kind::{CONFIG_MAP, CRD};
use crate::sandbox::{Process, Sandbox, tail, unique};
use crate::wait::block_on;
use crate::{Kind, Object, Reply, eventually, require};

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) without_crds: bool,
    pub(crate) one_controller_user: bool,
    pub(crate) client_certificate: bool,
    pub(crate) without_watch_cache: bool,
    pub(crate) paced_controllers: bool,
    /// For the API server and the controller manager.
    pub(crate) feature_gates: &'static str,
    pub(crate) oidc: bool,
    /// For [`RealNode`]: every controller runs, and pods can reach the API server.
    pub(crate) real_node: bool,
    pub(crate) more_controllers: Vec<&'static str>,
}

pub struct Cluster {
    // Fields are dropped in this order, so the sandbox comes after all that uses it.
    kubelets: Kubelets,
    api_server: Mutex<Option<Process>>,
    components: Vec<Process>,
    pub(crate) admin: Api,
    pub(crate) admin_token: String,
    pub(crate) address: SocketAddr,
    etcd: SocketAddr,
    oidc: Option<OidcProvider>,
    options: Options,
    sandbox: Sandbox,
}

impl Cluster {
    pub(crate) fn start(options: Options) -> Self {
        let sandbox = Sandbox::default();
        write_keys(&sandbox).expect("certificates");
        let tokens = Tokens::write(&sandbox, options.one_controller_user);
        let address = if options.real_node { real_node::API_SERVER } else { sandbox.reserve_port() };
        let etcd = sandbox.reserve_port();
        let admin = Api::new(address, sandbox.read("ca.crt").as_bytes())
            .with_header("authorization", &format!("Bearer {}", tokens.admin));
        let mut cluster = Self {
            kubelets: Kubelets::new(&admin),
            api_server: Mutex::default(),
            components: vec![components::etcd(&sandbox, etcd)],
            admin,
            admin_token: tokens.admin,
            address,
            etcd,
            oidc: options.oidc.then(|| OidcProvider::start(&sandbox).expect("an OIDC provider")),
            options,
            sandbox,
        };
        cluster.start_api_server();
        // The garbage collector looks for new kinds only every 30 s, so they come first.
        if !cluster.options.without_crds {
            cluster.install_crds();
        }
        let (sandbox, url) = (&cluster.sandbox, cluster.url());
        let config = |token| kubeconfig(sandbox, &url, "default", &json!({"token": token}));
        cluster.components.extend([
            components::controller_manager(sandbox, &config(tokens.controllers), &cluster.options),
            components::scheduler(sandbox, &config(tokens.scheduler)),
        ]);
        cluster
    }

    /// The cluster's folder. Its `ca.crt` signs the API server's client certificate, `client.crt`, and
    /// `server.crt`, which is valid for 127.0.0.1. Each has a `.key` beside it, except the CA.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    #[track_caller]
    pub fn oidc(&self) -> &OidcProvider {
        self.oidc.as_ref().expect("a cluster that was started with `oidc()`")
    }

    pub fn api_server_pid(&self) -> u32 {
        self.api_server.lock().as_ref().expect("a running API server").id()
    }

    /// Kills the API server. What it stored is kept.
    pub fn stop_api_server(&self) {
        *self.api_server.lock() = None;
    }

    /// Starts the API server, or restarts it, and waits until it is ready.
    pub fn start_api_server(&self) {
        self.stop_api_server();
        let oidc = self.oidc.as_ref().map(|oidc| oidc.api_server_flags(&self.sandbox)).unwrap_or_default();
        let mut process = components::api_server(&self.sandbox, self.address, self.etcd, &self.options, oidc);
        let logs = || ["etcd.log", "apiserver.log"].map(|log| tail(&self.sandbox.read(log))).join("\n\n");
        eventually("the API server is ready", || {
            assert!(process.exit_status().is_none(), "the API server ended:\n{}", logs());
            self.call("GET", "/readyz", &Value::Null)
                .having(200)
                .map_err(|seen| format!("{seen}\n{}", logs()))
        })
        .admitted();
        *self.api_server.lock() = Some(process);
    }

    /// Installs the CRDs of KubeEdge, OpenKruise and Argo, and waits until they are served.
    pub fn install_crds(&self) {
        let definitions = crds::definitions();
        for crd in &definitions {
            self.call("POST", &CRD.path(""), crd).admitted();
        }
        for crd in &definitions {
            let version = format!("{}/{}", crd.text("/spec/group"), crd.text("/spec/versions/0/name"));
            let path = Kind::new(&version, crd.text("/spec/names/kind")).path("default");
            eventually(&format!("{crd} is served"), || self.call("GET", &path, &Value::Null).having(200))
                .admitted();
        }
    }

    /// Has a node's kubelet leave its pods as they are: not started, or terminating.
    pub fn stop_kubelet(&self, node: &Object) {
        self.kubelets.stop(node.name());
    }

    pub fn start_kubelet(&self, node: &Object) {
        self.kubelets.start(node.name());
    }

    /// Every write that the API server has answered, oldest first.
    pub fn writes(&self) -> Vec<Write> {
        self.writes_mentioning("")
    }

    pub(crate) fn writes_mentioning(&self, text: &str) -> Vec<Write> {
        // A request is logged after it is answered, so the log is read up to a later one.
        let marker = unique("audit-marker");
        self.call("DELETE", &format!("{}/{marker}", CONFIG_MAP.path("default")), &Value::Null).refused(404);
        let log = eventually("the audit log has caught up", || {
            let log = self.sandbox.read(audit::LOG);
            require(log.contains(&marker), "no marker").map(|()| log)
        });
        log.lines()
            .filter(|line| line.contains(text) && !line.contains("audit-marker"))
            .filter_map(Write::parse)
            .collect()
    }

    fn call(&self, method: &str, path: &str, body: &Value) -> Reply {
        block_on(self.admin.call(method, path, body))
    }
}
