//! Holdfast as its chart installs it, except that the replicas are local processes.

mod balancer;
mod chart;
mod replica;
mod standalone;
mod webhooks;

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::balancer::{Balancer, Mode};
use self::chart::Container;
pub use self::replica::Replica;
pub use self::standalone::Standalone;
use crate::kind::{self, CONFIG_MAP, DEPLOYMENT, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use crate::sandbox::{tail, unique};
use crate::{Cluster, Command, Kind, Object, Tool, User, eventually, require};

const NAME: &str = "holdfast";
const EFFECTS: &str = "holdfast-effects";
const NAMESPACE: &str = "holdfast";
/// These fail open after a short wait, which a loaded machine could use up.
const IMPATIENT_WEBHOOKS: [&str; 8] = [
    "hookedPods",
    "workflowPods",
    "evictions",
    "nodeLabels",
    "daemonSets",
    "daemonSetPods",
    "keys",
    "drains",
];

pub(crate) struct Options {
    pub(crate) values: Value,
    pub(crate) replicas: usize,
    pub(crate) proxies: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { values: json!({}), replicas: 2, proxies: false }
    }
}

/// The release `holdfast`, in the namespace `holdfast`.
pub struct Holdfast {
    replicas: Vec<Replica>,
    balancer: Balancer,
    values: Mutex<Value>,
    applied: Mutex<Vec<Object>>,
    admin: User,
    cluster: Arc<Cluster>,
}

impl Holdfast {
    pub(crate) fn new(cluster: &Arc<Cluster>, options: Options) -> Self {
        let admin = User::admin(cluster, NAMESPACE);
        admin.create(&Object::new(kind::NAMESPACE, NAMESPACE));
        let replicas: Vec<_> =
            (0..options.replicas).map(|number| Replica::new(cluster, number, options.proxies)).collect();
        let balancer = Balancer::start(replicas.iter().map(|replica| replica.ports).collect());
        let mut values = json!({"webhook": {"url": format!("https://{}", balancer.address)}});
        for webhook in IMPATIENT_WEBHOOKS {
            values["webhook"][webhook]["timeoutSeconds"] = 10.into();
        }
        let values = Object(values).with(options.values);
        Self {
            replicas,
            balancer,
            values: Mutex::new(values.0),
            applied: Mutex::default(),
            admin,
            cluster: Arc::clone(cluster),
        }
    }

    /// Applies the chart, starts every replica and waits until the webhooks are in force.
    #[track_caller]
    pub fn install(&self) {
        self.apply_chart();
        self.start();
    }

    /// Upgrades the release with these values merged into the present ones, and waits until the new webhook
    /// configurations and config are in force. New arguments take a restart.
    #[track_caller]
    pub fn reconfigure(&self, values: Value) {
        let config = || {
            self.rendered(CONFIG_MAP)
                .into_iter()
                .find(|map| map.name() == NAME)
                .map(|map| map["data"].clone())
        };
        let reloads = |replica: &Replica| replica.log().matches("the config is reloaded").count();
        let live = self.replicas.iter().filter(|replica| replica.get("/healthz").is_some());
        let live: Vec<_> = live.map(|replica| (replica, reloads(replica))).collect();
        let old_config = config();

        json_patch::merge(&mut self.values.lock(), &values);
        self.apply_chart();
        self.wait_until_in_force();
        if config() != old_config {
            for (replica, before) in live {
                eventually(&format!("{} has reloaded its config", replica.name()), || {
                    require(reloads(replica) > before, tail(&replica.log()))
                });
            }
        }
    }

    /// Renders and applies the chart, removes what it no longer holds, and starts nothing.
    #[track_caller]
    pub fn apply_chart(&self) {
        let objects = chart::render(self.cluster.sandbox(), &self.values.lock());
        for object in &objects {
            self.admin.try_apply(object, "helm").admitted();
        }
        let before = std::mem::replace(&mut *self.applied.lock(), objects.clone());
        for dropped in
            before.iter().filter(|old| objects.iter().all(|new| self.admin.path(new) != self.admin.path(old)))
        {
            self.admin.delete(dropped);
        }
        self.sync_mounts();
        let container = self.container();
        let path = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{}/token", container.account());
        let issued = self
            .admin
            .request("POST", &path, &json!({"spec": {"expirationSeconds": 86400}}))
            .admitted()
            .object();
        for replica in &self.replicas {
            replica.configure(&container, issued.text("/status/token"));
        }
    }

    /// Does what a kubelet does after a mounted ConfigMap or Secret has changed.
    pub fn sync_mounts(&self) {
        self.container().sync_mounts(&self.admin);
    }

    /// Starts the replicas that are not running, all at once, and waits until the webhooks are in force.
    #[track_caller]
    pub fn start(&self) {
        self.replicas.iter().filter(|replica| !replica.is_running()).for_each(Replica::launch);
        self.replicas.iter().for_each(Replica::wait_until_ready);
        self.wait_until_in_force();
    }

    /// Kills every replica, and leaves the webhooks registered.
    pub fn kill(&self) {
        self.replicas.iter().for_each(Replica::kill);
    }

    /// While silent, the Service accepts connections and never answers. Either way the open connections are
    /// closed, so the next review goes to the next ready replica.
    pub fn set_silent(&self, silent: bool) {
        self.balancer.set_mode(if silent { Mode::Silent } else { Mode::ToReadyReplicas });
    }

    /// While this is set, each new connection goes to the next replica, ready or not. The open ones are closed.
    pub fn keep_sending_to_dead_replicas(&self, is_set: bool) {
        self.balancer.set_mode(if is_set { Mode::ToAnyReplica } else { Mode::ToReadyReplicas });
    }

    /// Waits until every webhook has a caBundle, the replicas that run have put the secret path in place, and the
    /// API server acts on the configurations as stored.
    #[track_caller]
    pub fn wait_until_in_force(&self) {
        for kind in [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS] {
            if self.rendered(kind).iter().any(|configuration| configuration.name() == NAME) {
                let has_replica = self.replicas.iter().any(Replica::is_ready);
                eventually(&format!("each {} is complete", kind.name), || {
                    let [chart, effects] =
                        [NAME, EFFECTS].map(|name| self.admin.get(&Object::new(kind, name)));
                    let has_bundles = webhooks::have_ca_bundles(&chart);
                    let has_copies = !has_replica || webhooks::has_copies_in_force(&chart, &effects);
                    require(has_bundles && has_copies, format_args!("{chart:?}\n{effects:?}"))
                });
            }
            self.wait_until_loaded(kind);
        }
    }

    /// The secret that the API server now puts at the end of a review's path.
    #[track_caller]
    pub fn secret(&self) -> String {
        let effects = self.admin.get(&Object::new(VALIDATING_WEBHOOKS, EFFECTS));
        effects.text("/webhooks/0/clientConfig/url").rsplit_once('/').expect("an entry").1.to_owned()
    }

    pub fn namespaces_whose_evictions_fail_closed(&self) -> Vec<String> {
        webhooks::guarded_namespaces(&self.admin.get(&Object::new(VALIDATING_WEBHOOKS, NAME)))
    }

    #[track_caller]
    pub fn wait_until_evictions_fail_closed(&self, namespace: &str) {
        eventually(&format!("evictions in {namespace} fail closed"), || {
            let listed = self.namespaces_whose_evictions_fail_closed();
            require(listed.iter().any(|name| name == namespace), format_args!("{listed:?}"))
        });
        self.wait_until_loaded(VALIDATING_WEBHOOKS);
    }

    /// The API server learns of configurations from a watch, in order. So once a new one takes effect, all
    /// earlier changes have too. This one fails a single probe, by a match condition that cannot be evaluated.
    #[track_caller]
    fn wait_until_loaded(&self, kind: Kind) {
        let name = unique("marker");
        let marker = self.admin.create(&Object::new(kind, &name).with(json!({"webhooks": [{
            "name": "marker.test.holdfast.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": format!("https://{}", self.balancer.address)},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
            "objectSelector": {"matchLabels": {"marker": name}},
            "matchConditions": [{"name": "fails", "expression": "object.absent == 1"}],
        }]})));
        let probe = Object::new(CONFIG_MAP, &name).labelled("marker", &name);
        eventually(&format!("the API server has loaded each {}", kind.name), || {
            let reply = self.admin.dry_run().try_create(&probe);
            require(reply.message().contains("object.absent"), reply)
        });
        self.admin.delete(&marker);
    }

    pub fn replicas(&self) -> &[Replica] {
        &self.replicas
    }

    pub fn replica(&self, number: usize) -> &Replica {
        &self.replicas[number]
    }

    /// Waits until exactly one replica says that it leads.
    #[track_caller]
    pub fn leader(&self) -> &Replica {
        eventually("one replica leads", || {
            let leads = |replica: &&Replica| replica.metric("holdfast_leader", &[]) == Some(1.0);
            match self.replicas.iter().filter(leads).collect::<Vec<_>>()[..] {
                [leader] => Ok(leader),
                ref leaders => Err(format!("{} leaders", leaders.len())),
            }
        })
    }

    /// A metric's sum over the running replicas: see [`Replica::metric`].
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.replicas.iter().filter_map(|replica| replica.metric(name, labels)).sum()
    }

    pub fn namespace(&self) -> &'static str {
        NAMESPACE
    }

    /// Who Holdfast is to the API server.
    pub fn username(&self) -> String {
        format!("system:serviceaccount:{NAMESPACE}:{}", self.container().account())
    }

    /// The chart's objects of one kind, as last applied.
    pub fn rendered(&self, kind: Kind) -> Vec<Object> {
        let applied = self.applied.lock();
        applied
            .iter()
            .filter(|object| object.kind() == kind)
            .map(|object| match kind.is_namespaced() {
                true => object.clone().in_namespace(NAMESPACE),
                false => object.clone(),
            })
            .collect()
    }

    /// `helm template` with the release's values.
    pub fn template(&self, helm: Tool) -> Command<'_> {
        chart::template(self.cluster.sandbox(), helm, &self.values.lock())
    }

    /// The PEM certificates that the API server trusts for Holdfast.
    pub fn ca_bundle(&self) -> Vec<u8> {
        ca_bundle(&self.admin)
    }

    #[track_caller]
    fn container(&self) -> Container {
        Container::of(self.rendered(DEPLOYMENT).first().expect("a chart that has been applied"))
    }

    pub(crate) fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// On a shared cluster, the end of a log is about other scenarios.
    pub(crate) fn print_logs(&self, namespace: &str) {
        let logs: Vec<_> = self.replicas.iter().map(Replica::log).collect();
        for (replica, log) in self.replicas.iter().zip(&logs) {
            eprintln!("--- the end of {}'s log\n{}", replica.name(), tail(log));
        }
        let lines = logs.iter().flat_map(|log| log.lines());
        let mut own: Vec<_> = lines.filter(|line| line.contains(namespace)).collect();
        // Each begins with its time.
        own.sort_unstable();
        eprintln!("--- the last lines about {namespace}\n{}", tail(&own.join("\n")));
    }
}

fn ca_bundle(admin: &User) -> Vec<u8> {
    let configuration = admin.get(&Object::new(VALIDATING_WEBHOOKS, NAME));
    STANDARD.decode(configuration.text("/webhooks/0/clientConfig/caBundle")).expect("base64")
}
