//! Telling people what happened: a log line, a metric and a Kubernetes Event, none of which is waited for.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use futures::{StreamExt, stream};
use holdfast_core::code::Code;
use holdfast_core::effect::{Effect, Target};
use holdfast_core::finding::{Finding, Severity};
use holdfast_core::object::Key;
use holdfast_core::rules;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tracing::{info, warn};

use crate::Cluster;
use crate::api::{Api, Url, Verb};
use crate::metrics::Metrics;
use crate::retry::Backoff;

const QUEUED: usize = 1024;
const SENT_AT_ONCE: usize = 4;
const TRIES: usize = 5;
/// How many standing findings are remembered. One that is forgotten costs a request, but no second Event.
const REMEMBERED: usize = 50_000;
/// The API's limits, in bytes.
const LONGEST_NOTE: usize = 1024;
const LONGEST_INSTANCE: usize = 128;

#[derive(Clone)]
pub struct Recorder {
    queue: mpsc::Sender<Pending>,
    seen: Arc<Mutex<HashSet<u64>>>,
    metrics: Metrics,
}

struct Pending {
    /// Ends the Event's name. The same finding gives the same name, so two leaders record it once.
    id: u64,
    about: Target,
    finding: Finding,
    time: Timestamp,
}

impl Recorder {
    /// Starts the task that sends Events, as from `instance`.
    pub fn start(cluster: &Cluster, instance: &str) -> Self {
        let (queue, mut pending) = mpsc::channel(QUEUED);
        let recorder = Self { queue, seen: Arc::default(), metrics: cluster.metrics.clone() };
        let sender = Sender {
            api: cluster.api.clone(),
            instance: instance[..instance.floor_char_boundary(LONGEST_INSTANCE)].to_owned(),
            seen: Arc::clone(&recorder.seen),
            metrics: cluster.metrics.clone(),
        };
        tokio::spawn(async move {
            let pending = stream::poll_fn(|cx| pending.poll_recv(cx));
            pending.for_each_concurrent(SENT_AT_ONCE, |event| sender.send(event)).await;
        });
        recorder
    }

    /// Reports a write that has been made.
    pub fn done(&self, Effect { target, event, hook_took, .. }: &Effect) {
        if let Some(took) = hook_took {
            self.metrics.hook_duration.observe(std::time::Duration::from(*took).as_secs_f64());
        }
        if let Some(finding) = event {
            self.record(hash((&target.uid, &target.resource_version)), target, finding);
        }
    }

    /// Reports something that is the case, once, however often it is found.
    pub fn standing(&self, about: &Target, finding: &Finding) {
        // Why a look-up failed differs from one try to the next.
        let text = (finding.code != Code::LookupFailed).then_some(&finding.message);
        let id = hash((&about.uid, <&str>::from(finding.code), text, finding.is_shown()));
        let mut seen = self.seen.lock();
        if seen.len() >= REMEMBERED {
            seen.clear();
        }
        if seen.insert(id) {
            drop(seen);
            self.record(id, about, finding);
        }
    }

    fn record(&self, id: u64, about: &Target, finding: &Finding) {
        let (kind, mode) = (about.key.resource.endpoint().kind, <&str>::from(finding.mode));
        info!(kind, object = %about.key, rule = finding.rule, mode, code = %finding.code, "{}", finding.message);
        self.metrics.count_finding(finding);
        if matches!(finding.code, Code::HookTimedOut | Code::HookOverdue) {
            self.metrics.hook_timeouts.inc();
        }
        let pending =
            || Pending { id, about: about.clone(), finding: finding.clone(), time: Timestamp::now() };
        if finding.is_shown() && self.queue.try_send(pending()).is_err() {
            self.metrics.events_dropped.inc();
            self.seen.lock().remove(&id);
        }
    }
}

/// Records the Event of a write and waits for that, for a command that is about to exit.
pub async fn record_once(cluster: &Cluster, instance: &str, Effect { target, event, .. }: &Effect) {
    let (api, metrics) = (cluster.api.clone(), cluster.metrics.clone());
    let sender = Sender { api, instance: instance.into(), seen: Arc::default(), metrics };
    if let Some(finding) = event.clone() {
        let id = hash((&target.uid, &target.resource_version));
        sender.send(Pending { id, about: target.clone(), finding, time: Timestamp::now() }).await;
    }
}

struct Sender {
    api: Api,
    instance: String,
    seen: Arc<Mutex<HashSet<u64>>>,
    metrics: Metrics,
}

impl Sender {
    async fn send(&self, pending: Pending) {
        // Events about a cluster-scoped object live in `default`.
        let namespace =
            Some(pending.about.key.namespace.as_str()).filter(|own| !own.is_empty()).unwrap_or("default");
        let url = Url::at("/apis/events.k8s.io/v1/namespaces").then(namespace).then("events");
        let (event, mut backoff) = (self.event(&pending), Backoff::default());
        for tries_left in (0..TRIES).rev() {
            let error = match self.api.call(Verb::Create(&event), &url).await {
                Err(error) if !error.is_conflict() => error,
                _ => return,
            };
            let is_final = error.code().is_some_and(|code| code < 500 && code != 429);
            if is_final || tries_left == 0 {
                warn!(object = %pending.about.key, code = %pending.finding.code, %error, "an Event was not recorded");
                self.metrics.events_dropped.inc();
                if !is_final {
                    self.seen.lock().remove(&pending.id);
                }
                return;
            }
            tokio::time::sleep(backoff.fail()).await;
        }
    }

    fn event(&self, Pending { id, about, finding, time }: &Pending) -> Value {
        let name = &about.key.name[..about.key.name.floor_char_boundary(200)];
        let note = finding.to_string();
        let rule = rules::ALL.iter().find(|rule| rule.name == finding.rule);
        let mut regarding = reference(&about.key);
        regarding["uid"] = about.uid.as_str().into();
        json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{id:016x}", name.trim_end_matches(['-', '.']))},
            "eventTime": format!("{time:.6}"),
            "type": if finding.severity == Severity::Progress { "Normal" } else { "Warning" },
            "action": rule.map_or("Review", |rule| rule.action),
            "reason": finding.code,
            "note": note[..note.floor_char_boundary(LONGEST_NOTE)],
            "regarding": regarding,
            "related": finding.related.as_ref().map(reference),
            "reportingController": "holdfast.dev/holdfast",
            "reportingInstance": self.instance,
        })
    }
}

fn reference(key: &Key) -> Value {
    let endpoint = key.resource.endpoint();
    let version = endpoint.versions.first().copied().unwrap_or_default();
    let api_version =
        if endpoint.group.is_empty() { version.into() } else { format!("{}/{version}", endpoint.group) };
    json!({"apiVersion": api_version, "kind": endpoint.kind, "namespace": key.namespace.as_str(), "name": key.name.as_str()})
}

/// Unlike the standard hasher, this one gives the same names in every build.
fn hash(value: impl Hash) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}
