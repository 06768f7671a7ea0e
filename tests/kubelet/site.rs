//! Where every test starts: a namespace for workloads, and a Helm release that is uninstalled afterwards.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::thread;

use holdfast_tests::kind::{MUTATING_WEBHOOKS, NAMESPACE, POD, VALIDATING_WEBHOOKS};
use holdfast_tests::{
    Command, Kind, Object, Outcome, RealNode, Reply, Tool, User, Value, eventually, json, require,
};

/// The release, its namespace and its objects.
pub(crate) const NAME: &str = "holdfast";
pub(crate) const PROTECT: &str = "holdfast.dev/protect";
pub(crate) const STATE: &str = "holdfast.dev/state";
/// Less than the harness waits for a command, so that Helm's and kubectl's own errors are seen.
pub(crate) const TIMEOUT: &str = "--timeout=110s";
const APP_IMAGE: &str = "example.test/app:test";

pub(crate) static NODE: LazyLock<RealNode> = LazyLock::new(|| {
    let folder = PathBuf::from(std::env::var_os("HOLDFAST_TEST_IMAGES").expect("use tests/kubelet/run"));
    let node =
        RealNode::start(&["holdfast.tar", "release.tar", "app.tar"].map(|name| folder.join(name)), APP_IMAGE);
    node.admin().create(&Object::new(NAMESPACE, NAME));
    node
});

/// Acts as the cluster's administrator, in the workloads' namespace.
pub(crate) struct Site {
    admin: User,
    /// The same, in Holdfast's namespace.
    pub(crate) home: User,
    helm: Tool,
}

impl Site {
    pub(crate) fn new(helm: Tool) -> Self {
        let site = Self { admin: new_namespace(), home: NODE.admin().within(NAME), helm };
        site.enforce_pod_security("restricted");
        site
    }

    pub(crate) fn installed(values: Value) -> Self {
        let site = Self::new(Tool::Helm4);
        site.deploy("install", values).succeeds();
        site
    }

    pub(crate) fn enforce_pod_security(&self, level: &str) {
        self.label(&Object::new(NAMESPACE, NAME), "pod-security.kubernetes.io/enforce", level);
    }

    pub(crate) fn helm(&self, line: &str) -> Command<'_> {
        self.home.command(self.helm).words(line)
    }

    /// `helm install` or `helm upgrade`, until the replicas are ready.
    pub(crate) fn deploy(&self, verb: &str, values: Value) -> Outcome {
        let values =
            Object(json!({"image": {"repository": "example.test/holdfast", "tag": "test"}})).with(values);
        let line = format!("{verb} {NAME} charts/holdfast --wait {TIMEOUT} --values -");
        self.helm(&line).stdin(values.0.to_string()).run()
    }

    pub(crate) fn uninstall(&self) -> Outcome {
        self.helm(&format!("uninstall {NAME} --wait {TIMEOUT}")).run()
    }

    pub(crate) fn replicas(&self) -> Vec<Object> {
        self.home.list(POD, "app.kubernetes.io/component=webhook")
    }

    /// Waits until the Deployment has rolled out, and its old pods are gone.
    #[track_caller]
    pub(crate) fn wait_for_replicas(&self, count: usize) -> Vec<Object> {
        self.home.kubectl(&format!("rollout status deployment/{NAME} {TIMEOUT}")).succeeds();
        eventually(&format!("there are {count} replicas, all Ready"), || {
            let pods = self.replicas();
            let settled =
                pods.len() == count && pods.iter().all(|pod| pod.is_ready() && !pod.is_terminating());
            require(settled, format_args!("{pods:#?}")).map(|()| pods)
        })
    }

    /// The entries of both webhook configurations.
    pub(crate) fn webhooks(&self) -> Vec<Object> {
        let configurations =
            [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS].into_iter().flat_map(|kind| self.list(kind, ""));
        configurations.flat_map(|found| found.items("/webhooks").to_vec()).map(Object).collect()
    }

    /// Creates a pod and waits until it is Ready.
    #[track_caller]
    pub(crate) fn run(&self, pod: &Object) -> Object {
        self.wait_until(&self.create(pod), "is Ready", Object::is_ready)
    }

    /// Waits until Holdfast itself, and not a failure policy, refuses to delete a protected pod.
    #[track_caller]
    pub(crate) fn wait_until_guarded(&self, pod: &Object) {
        eventually(&format!("Holdfast guards {pod}"), || guarded(&self.dry_run().try_delete(pod)));
    }

    /// Creates an opted-in DaemonSet, and returns its one pod once that is Ready.
    #[track_caller]
    pub(crate) fn run_hooked(&self, daemon_set: &Object) -> Object {
        // The API server takes a moment to notice a new webhook, and this one fails open.
        eventually("DaemonSets get their hook", || {
            let stored = self.dry_run().try_create(daemon_set).object();
            require(
                stored.annotation("holdfast.dev/pre-delete-effective").is_some(),
                format_args!("{stored:?}"),
            )
        });
        self.create(daemon_set);
        let pod = self.wait_for_pod_of(daemon_set);
        assert_eq!(pod["spec"]["readinessGates"], json!([{"conditionType": "holdfast.dev/in-service"}]));
        pod
    }

    #[track_caller]
    pub(crate) fn wait_for_pod_of(&self, workload: &Object) -> Object {
        eventually(&format!("{workload} has one Ready pod"), || {
            match self.list(POD, &format!("app={}", workload.name())).as_slice() {
                [pod] if pod.is_ready() && !pod.is_terminating() => Ok(pod.clone()),
                pods => Err(format!("{pods:#?}")),
            }
        })
    }

    /// Asserts that a pod still runs the very container that it ran before.
    #[track_caller]
    pub(crate) fn assert_undisturbed(&self, before: &Object) {
        self.assert_alive(before);
        let now = self.get(before);
        for field in ["containerID", "state"] {
            let of = |pod: &Object| pod["status"]["containerStatuses"][0][field].clone();
            assert_eq!(of(&now), of(before), "the container of {before} has changed");
        }
    }

    /// Makes room for the next test, faster than the chart's own clean-up would.
    fn clear(&self) {
        self.patch(&NODE.object(), json!({"spec": {"unschedulable": false}}));
        self.delete(&Object::new(NAMESPACE, self.namespace()));
        self.helm(&format!("uninstall {NAME} --no-hooks --ignore-not-found")).run().succeeds();
        self.replicas().iter().for_each(|replica| self.wait_until_gone(replica));
        self.home.kubectl(&format!("delete secret {NAME}-ca --ignore-not-found")).succeeds();
    }
}

impl Deref for Site {
    type Target = User;

    fn deref(&self) -> &User {
        &self.admin
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if !thread::panicking() {
            return self.clear();
        }
        // A second panic that got out of here would abort the process, and lose the first one's message.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let logs = "logs --selector app.kubernetes.io/name=holdfast --prefix --tail 30";
            for line in ["get pods --all-namespaces", "events --all-namespaces --types Warning", logs] {
                eprintln!("{}", self.home.kubectl(line));
            }
            self.clear();
        }));
    }
}

/// The administrator in a new namespace, once that can take pods.
pub(crate) fn new_namespace() -> User {
    let admin = NODE.admin().within(&format!("t-{}", fastrand::u32(..)));
    admin.create(&Object::new(NAMESPACE, admin.namespace()));
    admin.wait_until(&Object::new(Kind::new("v1", "ServiceAccount"), "default"), "exists", |_| true);
    admin
}

/// Whether this is Holdfast's own refusal to delete a protected pod.
pub(crate) fn guarded(reply: &Reply) -> Result<(), String> {
    require(reply.code == 403 && reply.message().contains("[PodProtected]"), reply)
}

pub(crate) fn pod(name: &str) -> Object {
    Object::new(POD, name).with(json!({"spec": {"containers": [container().0]}}))
}

pub(crate) fn protected_pod(name: &str) -> Object {
    pod(name).labelled(PROTECT, "true")
}

pub(crate) fn container() -> Object {
    Object(json!({"name": "app", "image": APP_IMAGE}))
}

/// A DaemonSet of either kind or a Deployment, whose pods have the label `app: NAME`.
pub(crate) fn workload(kind: Kind, name: &str) -> Object {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod(name)["spec"]});
    Object::new(kind, name)
        .with(json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}))
}

/// A DaemonSet with the default profile, and these fields overridden.
pub(crate) fn hooked(kind: Kind, name: &str, overrides: Value) -> Object {
    workload(kind, name)
        .labelled("holdfast.dev/pre-delete", "default")
        .annotated("holdfast.dev/pre-delete-overrides", &overrides.to_string())
}

/// Overrides for a hook that outlasts any test.
pub(crate) fn endless() -> Value {
    json!({"delay": "30m", "timeout": "1h"})
}
