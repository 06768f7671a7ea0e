//! Starts the floor and Holdfast on loopback, with one certificate.

use std::net::SocketAddr;
use std::path::PathBuf;

use holdfast_bench::{https, objects};
use holdfast_tests::{Command, Entry, Running, Sandbox, StandIn, Tool};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::process::Process;
use crate::size::Size;

pub(crate) struct Servers {
    pub(crate) runtime: Runtime,
    /// It signs itself, so it is also what a client has to trust.
    pub(crate) cert: String,
    key: String,
    sandbox: Sandbox,
}

/// Dropping it kills the process.
pub(crate) struct Server<'a> {
    pub(crate) address: SocketAddr,
    running: Running<'a>,
}

impl Server<'_> {
    pub(crate) fn process(&self) -> Process {
        Process(self.running.pid())
    }
}

impl Servers {
    pub(crate) fn new() -> anyhow::Result<Self> {
        let (sandbox, pair) =
            (Sandbox::default(), rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?);
        let cert = sandbox.write("tls.crt", pair.cert.pem());
        let key = sandbox.write("tls.key", pair.signing_key.serialize_pem());
        Ok(Self { runtime: Runtime::new()?, cert, key, sandbox })
    }

    pub(crate) fn floor(&self) -> anyhow::Result<Server<'_>> {
        let address = self.sandbox.reserve_port();
        let command = Command::of(&self.sandbox, &sibling("holdfast-floor")?);
        let running = command.args([&address.to_string(), &self.cert, &self.key]).start();
        running.wait_for_output("listening");
        Ok(Server { address, running })
    }

    /// Holdfast as the leader of a cluster that a stand-in API server makes up.
    pub(crate) fn holdfast(&self, size: Size) -> anyhow::Result<(Server<'_>, StandIn)> {
        self.holdfast_with(size.entries(), "")
    }

    /// The same with any objects, and this config.
    pub(crate) fn holdfast_with(
        &self,
        entries: impl Iterator<Item = Entry>,
        config: &str,
    ) -> anyhow::Result<(Server<'_>, StandIn)> {
        let (api, address) = (StandIn::serving(entries), self.sandbox.reserve_port());
        let config = self.sandbox.write(&format!("config-{}", address.port()), config);
        let listener = self.runtime.block_on(tokio::net::TcpListener::bind(address))?;
        self.runtime.spawn(https::serve(listener, https::acceptor(&self.cert, &self.key)?, api.router()));
        let cluster = json!({"server": format!("https://{address}"), "certificate-authority": self.cert});
        let kubeconfig = json!({
            "current-context": "bench",
            "clusters": [{"name": "bench", "cluster": cluster}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
        });
        let kubeconfig =
            self.sandbox.write(&format!("kubeconfig-{}", address.port()), kubeconfig.to_string());
        let server = self.serve(&["--kubeconfig", &kubeconfig, "--config", &config], "synced");
        api.wait_for_leader();
        Ok((server, api))
    }

    /// Holdfast with every fact in memory, even that a node does not exist.
    pub(crate) fn holdfast_on_snapshot(&self, nodes: usize) -> Server<'_> {
        let items: Vec<_> = (0..nodes).map(objects::node).chain([objects::daemon_set()]).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        self.serve(&["--snapshot", &self.sandbox.write("snapshot.json", list.to_string())], "listening")
    }

    fn serve(&self, source: &[&str], last_words: &str) -> Server<'_> {
        let (address, admin) = (self.sandbox.reserve_port(), self.sandbox.reserve_port());
        let running = Command::new(&self.sandbox, Tool::Holdfast)
            .words(&format!("serve --listen {address} --admin-listen {admin}"))
            .args(["--tls-cert", &self.cert, "--tls-key", &self.key])
            .args(source)
            .start();
        running.wait_for_output(last_words);
        Server { address, running }
    }
}

/// Another of this package's programs.
pub(crate) fn sibling(name: &str) -> anyhow::Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}
