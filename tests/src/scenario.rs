//! Where every test starts: a namespace of its own, on the shared cluster or on a private one.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::kind::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, NAMESPACE};
use crate::sandbox::unique;
use crate::wait::block_on;
use crate::{Cluster, Holdfast, Object, User, Write, cluster, eventually, release, require};

static SHARED: LazyLock<(Arc<Cluster>, Arc<Holdfast>)> = LazyLock::new(|| Setup::default().boot());
/// Each takes over half a gigabyte.
static PRIVATE_CLUSTERS: Semaphore = Semaphore::const_new(4);
/// An API server that starts takes all the CPU that it can get.
static STARTING: Mutex<()> = Mutex::new(());

/// Acts as the cluster's administrator, in the scenario's namespace: see [`User`].
pub struct Scenario {
    holdfast: Arc<Holdfast>,
    admin: User,
    _seat: Option<SemaphorePermit<'static>>,
}

/// How a private cluster differs from the shared one.
#[derive(Default)]
#[must_use = "start it"]
pub struct Setup {
    cluster: cluster::Options,
    release: release::Options,
    without_holdfast: bool,
    namespace: Option<&'static str>,
}

impl Scenario {
    /// On the cluster that all tests share: two replicas, the chart's defaults and every CRD. Touch only the
    /// scenario's own namespace and nodes.
    pub fn shared() -> Self {
        let (cluster, holdfast) = &*SHARED;
        Self::on(cluster, Arc::clone(holdfast), None)
    }

    /// On a cluster of its own, for other settings or for faults. It costs seconds of CPU.
    pub fn private() -> Setup {
        Setup::default()
    }

    /// Another namespace, with nodes of its own, on the same cluster.
    pub fn sibling(&self) -> Self {
        Self::on(self.holdfast.cluster(), Arc::clone(&self.holdfast), None)
    }

    /// The API server's own count of its calls to one of the chart's entries, and of those that failed open.
    pub fn calls_of_webhook(&self, entry: &str) -> (usize, usize) {
        self.calls_of_webhooks_named(&format!("\"{entry}.holdfast.dev"))
    }

    /// The same count of calls, for all of Holdfast's entries together.
    pub fn calls_of_all_webhooks(&self) -> usize {
        self.calls_of_webhooks_named(".holdfast.dev\"").0
    }

    fn calls_of_webhooks_named(&self, entry: &str) -> (usize, usize) {
        let metrics = self.request("GET", "/metrics", &Value::Null);
        let total = |metric: &str| {
            let name = format!("apiserver_admission_webhook_{metric}{{");
            let series = metrics
                .admitted()
                .body
                .lines()
                .filter(|line| line.starts_with(&name) && line.contains(entry));
            series.filter_map(|line| line.rsplit_once(' ')?.1.parse::<usize>().ok()).sum()
        };
        (total("request_total"), total("fail_open_count"))
    }

    fn on(cluster: &Arc<Cluster>, holdfast: Arc<Holdfast>, seat: Option<SemaphorePermit<'static>>) -> Self {
        Self::in_namespace(&unique("t"), cluster, holdfast, seat)
    }

    fn in_namespace(
        name: &str,
        cluster: &Arc<Cluster>,
        holdfast: Arc<Holdfast>,
        seat: Option<SemaphorePermit<'static>>,
    ) -> Self {
        let admin = User::admin(cluster, name);
        admin.create(&Object::new(NAMESPACE, admin.namespace()));
        Self { holdfast, admin, _seat: seat }
    }

    pub fn holdfast(&self) -> &Holdfast {
        &self.holdfast
    }

    /// A name for something cluster-wide, which no other scenario uses.
    pub fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.namespace())
    }

    /// The scenario's namespace, to label or delete.
    pub fn own_namespace(&self) -> Object {
        Object::new(NAMESPACE, self.namespace())
    }

    /// A user called [`name(suffix)`](Self::name), with these RBAC rules in all namespaces.
    #[track_caller]
    pub fn user(&self, suffix: &str, rules: Value) -> User {
        let name = self.name(suffix);
        let verb = rules[0]["verbs"][0].clone();
        let first_right =
            json!({"group": rules[0]["apiGroups"][0], "resource": rules[0]["resources"][0], "verb": verb});
        self.create(&Object::new(CLUSTER_ROLE, &name).with(json!({"rules": rules})));
        self.create(&Object::new(CLUSTER_ROLE_BINDING, &name).with(json!({
            "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": name}],
        })));
        if !verb.is_null() {
            let review = json!({"spec": {"user": name, "resourceAttributes": first_right}});
            eventually(&format!("{name} has their rights"), || {
                let answer =
                    self.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review);
                require(answer.object()["status"]["allowed"] == true, answer)
            });
        }
        self.acting_as(&name, &[])
    }

    /// Every write so far to what is in the namespace or is named after it, oldest first.
    pub fn writes(&self) -> Vec<Write> {
        self.cluster().writes_mentioning(self.namespace())
    }

    /// Those of [`writes`](Self::writes) that Holdfast made, apart from its dry runs.
    pub fn writes_by_holdfast(&self) -> Vec<Write> {
        let holdfast = self.holdfast.username();
        self.writes().into_iter().filter(|write| write.user == holdfast && !write.dry_run).collect()
    }
}

impl Deref for Scenario {
    type Target = User;

    fn deref(&self) -> &User {
        &self.admin
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "namespace {} of the cluster in {}",
                self.namespace(),
                self.cluster().sandbox().path("")
            );
            self.holdfast.print_logs(self.namespace());
        }
    }
}

impl Setup {
    /// The API server also takes the tokens of [`Cluster::oidc`].
    pub fn oidc(mut self) -> Self {
        self.cluster.oidc = true;
        self
    }

    /// The chart's values. A `null` brings back the chart's own default.
    pub fn values(mut self, values: Value) -> Self {
        self.release.values = values;
        self
    }

    /// The controllers keep to Kubernetes' default of 20 requests a second.
    pub fn paced_controllers(mut self) -> Self {
        self.cluster.paced_controllers = true;
        self
    }

    /// As in `--feature-gates`.
    pub fn feature_gates(mut self, gates: &'static str) -> Self {
        self.cluster.feature_gates = gates;
        self
    }

    /// In place of a random name.
    pub fn namespace(mut self, name: &'static str) -> Self {
        self.namespace = Some(name);
        self
    }

    /// Two by default.
    pub fn replicas(mut self, count: usize) -> Self {
        self.release.replicas = count;
        self
    }

    /// Puts a [`Proxy`](crate::Proxy) between each replica and the API server.
    pub fn fault_proxies(mut self) -> Self {
        self.release.proxies = true;
        self
    }

    /// Leaves [`Holdfast::install`] to the test.
    pub fn without_holdfast(mut self) -> Self {
        self.without_holdfast = true;
        self
    }

    /// Leaves [`Cluster::install_crds`] to the test.
    pub fn without_crds(mut self) -> Self {
        self.cluster.without_crds = true;
        self
    }

    /// Runs every controller as `system:kube-controller-manager`.
    pub fn one_controller_user(mut self) -> Self {
        self.cluster.one_controller_user = true;
        self
    }

    /// Has the API server present a certificate to webhooks: see [`Cluster::sandbox`].
    pub fn client_certificate(mut self) -> Self {
        self.cluster.client_certificate = true;
        self
    }

    /// Serves watches of pods from etcd's own history, so that a [`Recorder`] outlives an API server restart.
    pub fn without_watch_cache(mut self) -> Self {
        self.cluster.without_watch_cache = true;
        self
    }

    /// Runs one more of the controller manager's controllers.
    pub fn controller(mut self, name: &'static str) -> Self {
        self.cluster.more_controllers.push(name);
        self
    }

    pub fn start(self) -> Scenario {
        let seat = block_on(PRIVATE_CLUSTERS.acquire()).expect("an open semaphore");
        let namespace = self.namespace.map_or_else(|| unique("t"), String::from);
        let (cluster, holdfast) = self.boot();
        Scenario::in_namespace(&namespace, &cluster, holdfast, Some(seat))
    }

    fn boot(self) -> (Arc<Cluster>, Arc<Holdfast>) {
        let cluster = {
            let _turn = STARTING.lock();
            Arc::new(Cluster::start(self.cluster))
        };
        let holdfast = Arc::new(Holdfast::new(&cluster, self.release));
        if !self.without_holdfast {
            holdfast.install();
        }
        (cluster, holdfast)
    }
}
