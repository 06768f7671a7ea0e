//! `holdfast serve` with no control plane: on a snapshot, or against a [`StandIn`].

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use super::NAMESPACE;
use super::replica::{Ports, sum_of};
use crate::api::Api;
use crate::cluster::{kubeconfig, write_keys};
use crate::sandbox::{Process, tail};
use crate::wait::block_on;
use crate::{Command, Object, Reply, Sandbox, StandIn, Tool, eventually, memory_of, require};

const LOG: &str = "holdfast.log";
/// Stacks count as memory, so their number must not follow the machine.
const THREADS: usize = 2;

pub struct Standalone {
    process: Process,
    ports: Ports,
    api: Api,
    sandbox: Sandbox,
}

impl Standalone {
    /// `flags` are separated by spaces.
    #[track_caller]
    pub fn on_snapshot(objects: &[Object], flags: &str) -> Self {
        Self::start_on(objects, flags, THREADS)
    }

    /// On a snapshot, as on a node with this many cores.
    #[track_caller]
    pub fn with_threads(objects: &[Object], threads: usize) -> Self {
        Self::start_on(objects, "", threads)
    }

    #[track_caller]
    fn start_on(objects: &[Object], flags: &str, threads: usize) -> Self {
        let sandbox = Sandbox::default();
        let items: Vec<_> = objects.iter().map(|object| &object.0).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        let source = format!("--snapshot={}", sandbox.write("snapshot.json", list.to_string()));
        Self::start(sandbox, &source, flags, threads)
    }

    #[track_caller]
    pub fn against(api_server: &StandIn) -> Self {
        let sandbox = Sandbox::default();
        let source =
            format!("--kubeconfig={}", kubeconfig(&sandbox, &api_server.url(), NAMESPACE, &json!({})));
        Self::start(sandbox, &source, "", THREADS)
    }

    #[track_caller]
    fn start(sandbox: Sandbox, source: &str, flags: &str, threads: usize) -> Self {
        write_keys(&sandbox).expect("certificates");
        let ports = Ports { webhook: sandbox.reserve_port(), admin: sandbox.reserve_port() };
        let mut process = Command::new(&sandbox, Tool::Holdfast)
            .args(["serve", source])
            .args(["--tls-cert", &sandbox.path("server.crt"), "--tls-key", &sandbox.path("server.key")])
            .words(&format!("--listen={} --admin-listen={} {flags}", ports.webhook, ports.admin))
            .env("TOKIO_WORKER_THREADS", &threads.to_string())
            .serve(LOG);
        eventually("Holdfast is ready", || {
            assert!(process.exit_status().is_none(), "Holdfast ended:\n{}", sandbox.read(LOG));
            require(block_on(ports.is_ready()), tail(&sandbox.read(LOG)))
        });
        Self { process, ports, api: Api::new(ports.webhook, sandbox.read("ca.crt").as_bytes()), sandbox }
    }

    /// From now on, an allocation past this many bytes in all ends the process.
    pub fn cap_memory(&self, bytes: u64) {
        let pid = Pid::from_raw(self.process.id().cast_signed()).expect("a process");
        let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
        prlimit(Some(pid), Resource::Data, limit).expect("a limit on a child");
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn memory(&self) -> u64 {
        memory_of(self.process.id())
    }

    pub fn post(&self, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        block_on(self.api.call_with("POST", path, "application/json", body))
    }

    /// Sends a review `count` times at once, on a connection each. The replies lack their headers.
    pub fn curl_at_once(&self, protocol: &str, review: &[u8], count: usize) -> Vec<Reply> {
        let review = self.sandbox.write("review.json", review);
        let start = |_| {
            let mut curl = std::process::Command::new("curl");
            curl.args([protocol, "--silent", "--noproxy", "*", "--cacert", &self.sandbox.path("ca.crt")])
                .args(["--json", &format!("@{review}"), "--write-out", "%{http_code}"])
                .arg(format!("https://{}/validate?timeout=30s", self.ports.webhook));
            curl.stdout(std::process::Stdio::piped()).spawn().expect("curl")
        };
        let running: Vec<_> = (0..count).map(start).collect();
        let outputs = running.into_iter().map(|curl| curl.wait_with_output().expect("curl's output").stdout);
        let reply = |output| {
            let mut body = String::from_utf8(output).expect("text");
            let code = body.split_off(body.len() - 3).parse().expect("a status");
            Reply { request: "POST /validate".into(), code, headers: Default::default(), body }
        };
        outputs.map(reply).collect()
    }

    /// The `response` to a review, which has the API server's longest timeout.
    #[track_caller]
    pub fn validate(&self, review: &Object) -> Object {
        Object(
            self.post("/validate?timeout=30s", review.0.to_string()).admitted().object()["response"].clone(),
        )
    }

    /// As [`Replica::metric`](crate::Replica::metric).
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        sum_of(&block_on(self.ports.get("/metrics"))?.1, name, labels)
    }

    pub fn log(&self) -> String {
        self.sandbox.read(LOG)
    }
}

impl Drop for Standalone {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the end of Holdfast's log\n{}", tail(&self.log()));
        }
    }
}
