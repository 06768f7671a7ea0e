//! One `holdfast serve` process.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::chart::{Container, set_flag};
use super::{NAME, NAMESPACE, ca_bundle};
use crate::api::Api;
use crate::cluster::kubeconfig;
use crate::sandbox::{Process, tail};
use crate::wait::block_on;
use crate::{Cluster, Command, Proxy, Reply, Tool, User, eventually, require};

#[derive(Clone, Copy)]
pub(super) struct Ports {
    pub(super) webhook: SocketAddr,
    pub(super) admin: SocketAddr,
}

impl Ports {
    pub(super) async fn is_ready(self) -> bool {
        self.get("/readyz").await.is_some_and(|(code, _)| code == 200)
    }

    pub(super) async fn get(self, path: &str) -> Option<(u16, String)> {
        let mut stream = TcpStream::connect(self.admin).await.ok()?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.ok()?;
        let (head, body) = answer.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
    }
}

#[derive(Default)]
struct State {
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    process: Option<Process>,
    paused: bool,
}

/// It keeps its name, ports and log across restarts.
pub struct Replica {
    name: String,
    pub(super) ports: Ports,
    proxy: Option<Proxy>,
    state: Mutex<State>,
    cluster: Arc<Cluster>,
}

impl Replica {
    pub(super) fn new(cluster: &Arc<Cluster>, number: usize, proxied: bool) -> Self {
        Self {
            name: format!("{NAME}-{number}"),
            ports: Ports {
                webhook: cluster.sandbox().reserve_port(),
                admin: cluster.sandbox().reserve_port(),
            },
            proxy: proxied.then(|| Proxy::start(cluster)),
            state: Mutex::default(),
            cluster: Arc::clone(cluster),
        }
    }

    /// Settles what the next start runs.
    pub(super) fn configure(&self, container: &Container, token: &str) {
        let sandbox = self.cluster.sandbox();
        let server = self.proxy.as_ref().map_or_else(|| self.cluster.url(), Proxy::url);
        let mut arguments = container.arguments(sandbox, &self.name);
        for (flag, value) in [
            ("--kubeconfig", kubeconfig(sandbox, &server, NAMESPACE, &json!({"token": token})).as_str()),
            ("--listen", &self.ports.webhook.to_string()),
            ("--admin-listen", &self.ports.admin.to_string()),
            ("--shutdown-delay", "1s"),
            ("--log-format", "json"),
        ] {
            set_flag(&mut arguments, flag, value);
        }
        let mut state = self.state.lock();
        state.arguments = arguments;
        state.environment = container.environment(&self.name);
    }

    /// Starts it and waits until it is ready.
    #[track_caller]
    pub fn start(&self) {
        self.launch();
        self.wait_until_ready();
    }

    /// Starts it without waiting.
    #[track_caller]
    pub fn launch(&self) {
        assert!(!self.is_running(), "{} is running already", self.name);
        let mut state = self.state.lock();
        let command = Command::new(self.cluster.sandbox(), Tool::Holdfast)
            .args(&state.arguments)
            .env("HOSTNAME", &self.name);
        let command =
            state.environment.iter().fold(command, |command, (name, value)| command.env(name, value));
        state.process = Some(command.serve(&format!("{}.log", self.name)));
        state.paused = false;
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        eventually(&format!("{} is ready", self.name), || {
            assert!(self.is_running(), "{} ended:\n{}", self.name, tail(&self.log()));
            let answer = self.get("/readyz");
            require(matches!(answer, Some((200, _))), format_args!("{answer:?}\n{}", tail(&self.log())))
        });
    }

    /// SIGKILL.
    pub fn kill(&self) {
        self.state.lock().process = None;
    }

    /// SIGTERM, without waiting.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// SIGTERM, and waits for a clean exit.
    #[track_caller]
    pub fn stop(&self) {
        self.terminate();
        assert_eq!(self.wait_for_exit(), Some(0), "the exit code of {}", self.name);
    }

    /// Its exit code, or `None` if a signal ended it.
    #[track_caller]
    pub fn wait_for_exit(&self) -> Option<i32> {
        eventually(&format!("{} ends", self.name), || match &mut self.state.lock().process {
            Some(process) => process.exit_status().map(|status| status.code()).ok_or("it runs".to_owned()),
            None => Ok(None),
        })
    }

    /// SIGSTOP. Connections that it has stay open.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
        self.state.lock().paused = true;
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
        self.state.lock().paused = false;
    }

    fn signal(&self, signal: Signal) {
        self.state.lock().process.as_mut().expect("a replica that was started").signal(signal);
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn pid(&self) -> Option<u32> {
        self.state.lock().process.as_ref().map(Process::id)
    }

    pub fn is_running(&self) -> bool {
        self.state.lock().process.as_mut().is_some_and(|process| process.exit_status().is_none())
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.get("/readyz"), Some((200, _)))
    }

    pub fn webhook_address(&self) -> SocketAddr {
        self.ports.webhook
    }

    #[track_caller]
    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("a scenario that was set up with fault_proxies()")
    }

    /// The status and body of a GET on the admin port, if it answers.
    pub fn get(&self, path: &str) -> Option<(u16, String)> {
        if self.state.lock().paused {
            return None;
        }
        block_on(async { timeout(Duration::from_secs(20), self.ports.get(path)).await.ok()? })
    }

    /// The sum of a metric's series that have all these labels, or `None` if there is no such series.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        sum_of(&self.get("/metrics")?.1, name, labels)
    }

    pub fn log(&self) -> String {
        self.cluster.sandbox().read(&format!("{}.log", self.name))
    }

    /// The first line of its log that holds `text`, as JSON.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> Value {
        eventually(&format!("{} logs {text:?}", self.name), || {
            let log = self.log();
            let mut lines = log.lines().filter(|line| line.contains(text));
            lines.find_map(|line| serde_json::from_str(line).ok()).ok_or_else(|| tail(&log))
        })
    }

    /// Posts straight to its webhook port, trusting the registered caBundle and showing no certificate.
    pub fn post(&self, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        self.post_trusting(&ca_bundle(&User::admin(&self.cluster, NAMESPACE)), path, body)
    }

    /// The same with these PEM certificates, which takes no API server.
    pub fn post_trusting(&self, authorities: &[u8], path: &str, body: impl Into<Vec<u8>>) -> Reply {
        let api = Api::new(self.ports.webhook, authorities);
        block_on(api.call_with("POST", path, "application/json", body))
    }
}

pub(super) fn sum_of(text: &str, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
    let samples = text.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
    samples
        .filter(|(series, _)| series.is_empty() || series.starts_with('{'))
        .filter(|(series, _)| {
            labels.iter().all(|(key, value)| series.contains(&format!("{key}=\"{value}\"")))
        })
        .filter_map(|(_, value)| value.parse::<f64>().ok())
        .reduce(|sum, value| sum + value)
}
