//! Telling people what happened: a log line, a metric and a Kubernetes Event, none of which is waited for.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use backon::Retryable;
use futures::{FutureExt, StreamExt, stream};
use holdfast_core::config::Config;
use holdfast_core::engine::{Code, Effect, Finding, Severity};
use holdfast_core::k8s::object::{Key, Target};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tracing::{info, warn};

use crate::Cluster;
use crate::client::{ApiClient, Error, api_resource};
use crate::metrics::Metrics;
use crate::places::{Quota, Share};
use crate::retry::PAUSES;

const QUEUED: usize = 2048;
const QUEUED_FOR_ONE_NAMESPACE: usize = 1024;
const SENT_AT_ONCE: usize = 4;
const RETRIES: usize = 4;
/// How many standing findings are remembered. One that is forgotten costs a request, but no second Event.
const REMEMBERED: usize = 50_000;
/// The API's limits, in bytes.
const LONGEST_NOTE: usize = 1024;
const LONGEST_INSTANCE: usize = 128;

#[derive(Clone)]
pub struct Recorder {
    queue: mpsc::UnboundedSender<(Pending, Share)>,
    room: Quota,
    seen: Arc<Mutex<HashSet<u64>>>,
    metrics: Metrics,
    config: watch::Receiver<Arc<Config>>,
}

struct Pending {
    /// Ends the Event's name. The same finding gives the same name, so two leaders record it once.
    id: u64,
    about: Target,
    finding: Finding,
    time: Timestamp,
    /// Other replicas report it too, so only the one whose Event is the first counts it.
    is_shared: bool,
}

impl Recorder {
    /// Starts the task that sends Events, as from `instance`.
    pub fn start(cluster: &Cluster, instance: &str, config: watch::Receiver<Arc<Config>>) -> Self {
        let (queue, mut pending) = mpsc::unbounded_channel();
        let room = Quota::new(QUEUED, QUEUED_FOR_ONE_NAMESPACE);
        let recorder = Self { queue, room, seen: Arc::default(), metrics: cluster.metrics.clone(), config };
        let sender = Sender {
            api: cluster.api.clone(),
            instance: instance[..instance.floor_char_boundary(LONGEST_INSTANCE)].to_owned(),
            seen: Arc::clone(&recorder.seen),
            metrics: cluster.metrics.clone(),
        };
        tokio::spawn(async move {
            let pending = stream::poll_fn(|cx| pending.poll_recv(cx));
            let send = |(event, share): (Pending, Share)| sender.send(event).map(move |()| drop(share));
            pending.for_each_concurrent(SENT_AT_ONCE, send).await;
        });
        recorder
    }

    /// Reports a write that has been made.
    pub(crate) fn done(&self, Effect { target, event, hook_took, .. }: &Effect) {
        if let Some(took) = hook_took {
            self.metrics.hook_duration.observe(std::time::Duration::from(*took).as_secs_f64());
        }
        if let Some(finding) = event {
            self.record(hash((&target.uid, &target.resource_version)), target, finding);
        }
    }

    /// Reports something that is the case, once, however often it is found.
    pub(crate) fn standing(&self, about: &Target, finding: &Finding) {
        if let Some(id) = self.unless_seen(about, finding, 0) {
            self.record(id, about, finding);
        }
    }

    /// The same for a review's finding, which has been logged and counted with the review.
    pub(crate) fn event_only(&self, about: &Target, finding: &Finding) {
        if finding.code == Code::DrainBlocked {
            self.metrics.drains_blocked.inc();
            self.metrics.blocked_drains.note_refusal(&about.key, std::time::Instant::now());
        }
        // An Event lasts an hour, and the same request may come again next week.
        if let Some(id) = self.unless_seen(about, finding, Timestamp::now().as_second() / 1800) {
            self.send(id, about, finding, false);
        }
    }

    /// Reports something about the object with this UID that every replica sees.
    pub(crate) fn once_for_all_replicas(&self, uid: &str, about: &Target, finding: &Finding) {
        log(about, finding);
        if !self.send(hash((uid, <&str>::from(finding.code))), about, finding, true) {
            self.metrics.count_finding(finding);
        }
    }

    fn unless_seen(&self, about: &Target, finding: &Finding, period: i64) -> Option<u64> {
        // Why a look-up failed differs from one try to the next.
        let text = (finding.code != Code::LookupFailed).then_some(&finding.message);
        let id =
            hash((&about.uid, <&str>::from(finding.code), text, finding.is_shown())) ^ period.cast_unsigned();
        let mut seen = self.seen.lock();
        if seen.len() >= REMEMBERED {
            seen.clear();
        }
        seen.insert(id).then_some(id)
    }

    fn record(&self, id: u64, about: &Target, finding: &Finding) {
        log(about, finding);
        if finding.severity == Severity::Routine {
            return;
        }
        self.metrics.count_finding(finding);
        if matches!(finding.code, Code::HookTimedOut | Code::HookOverdue) {
            self.metrics.hook_timeouts.inc();
        }
        self.send(id, about, finding, false);
    }

    /// False if the queue is full.
    fn send(&self, id: u64, about: &Target, finding: &Finding, is_shared: bool) -> bool {
        let pending = || Pending {
            id,
            about: about.clone(),
            finding: finding.clone(),
            time: Timestamp::now(),
            is_shared,
        };
        let is_queued = || {
            self.room
                .try_take(&about.key.namespace)
                .is_some_and(|share| self.queue.send((pending(), share)).is_ok())
        };
        let is_dropped = finding.is_recorded(&self.config.borrow()) && !is_queued();
        if is_dropped {
            self.metrics.events_dropped.inc();
            self.seen.lock().remove(&id);
        }
        !is_dropped
    }
}

fn log(about: &Target, finding: &Finding) {
    let (kind, mode) = (about.key.resource.endpoint().kind, <&str>::from(finding.mode));
    info!(kind, object = %about.key, rule = finding.rule, mode, code = %finding.code, "{}", finding.message);
}

/// Records the Event of a write and waits for that, for a command that is about to exit.
pub async fn record_once(cluster: &Cluster, instance: &str, Effect { target, event, .. }: &Effect) {
    let (api, metrics) = (cluster.api.clone(), cluster.metrics.clone());
    let sender = Sender { api, instance: instance.into(), seen: Arc::default(), metrics };
    if let Some(finding) = event.clone() {
        let id = hash((&target.uid, &target.resource_version));
        sender
            .send(Pending { id, about: target.clone(), finding, time: Timestamp::now(), is_shared: false })
            .await;
    }
}

struct Sender {
    api: ApiClient,
    instance: String,
    seen: Arc<Mutex<HashSet<u64>>>,
    metrics: Metrics,
}

impl Sender {
    async fn send(&self, pending: Pending) {
        // Events about a cluster-scoped object live in `default`.
        let namespace =
            Some(pending.about.key.namespace.as_str()).filter(|own| !own.is_empty()).unwrap_or("default");
        let (api, event) = (Api::<Event>::namespaced(self.api.kube(), namespace), self.event(&pending));
        let create = || async { Ok(api.create(&PostParams::default(), &event).await?) };
        let created = create.retry(PAUSES.with_max_times(RETRIES)).when(Error::is_temporary).await;
        if pending.is_shared && !created.as_ref().is_err_and(Error::is_conflict) {
            self.metrics.count_finding(&pending.finding);
        }
        if let Some(error) = created.err().filter(|error| !error.is_conflict()) {
            warn!(object = %pending.about.key, code = %pending.finding.code, %error, "an Event was not recorded");
            self.metrics.events_dropped.inc();
            if error.is_temporary() {
                self.seen.lock().remove(&pending.id);
            }
        }
    }

    fn event(&self, Pending { id, about, finding, time, .. }: &Pending) -> Event {
        let name = &about.key.name[..about.key.name.floor_char_boundary(200)];
        let name = format!("{}.{id:016x}", name.trim_end_matches(['-', '.']));
        let note = finding.to_string();
        let rule = holdfast_core::ALL.iter().find(|rule| rule.name == finding.rule);
        Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            event_time: Some(MicroTime(*time)),
            type_: Some(if finding.severity == Severity::Progress { "Normal" } else { "Warning" }.into()),
            action: Some(rule.map_or("Review", |rule| rule.action).into()),
            reason: Some(finding.code.to_string()),
            note: Some(note[..note.floor_char_boundary(LONGEST_NOTE)].into()),
            regarding: Some(ObjectReference { uid: Some(about.uid.clone()), ..reference(&about.key) }),
            related: finding.related.as_ref().map(reference),
            reporting_controller: Some("holdfast.dev/holdfast".into()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        }
    }
}

fn reference(key: &Key) -> ObjectReference {
    let resource = api_resource(key.resource, key.resource.endpoint().versions[0]);
    ObjectReference {
        api_version: Some(resource.api_version),
        kind: Some(resource.kind),
        namespace: Some(key.namespace.to_string()),
        name: Some(key.name.to_string()),
        ..ObjectReference::default()
    }
}

/// Unlike the standard hasher, this one gives the same names in every build.
fn hash(value: impl Hash) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}
