//! What a person or a controller can do to a cluster.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{Api, escaped};
use crate::cluster::kubeconfig;
use crate::kind::{EVENT, POD};
use crate::wait::block_on;
use crate::{Cluster, Command, Kind, Object, Outcome, Recorder, Reply, Tool, eventually, require};

/// An identity with a default namespace. A `try_` method returns the answer; the others expect success.
#[derive(Clone)]
pub struct User {
    cluster: Arc<Cluster>,
    api: Api,
    credentials: Value,
    namespace: String,
    dry_run: bool,
}

impl User {
    pub(crate) fn admin(cluster: &Arc<Cluster>, namespace: &str) -> Self {
        Self {
            cluster: Arc::clone(cluster),
            api: cluster.admin.clone(),
            credentials: json!({"token": cluster.admin_token}),
            namespace: namespace.to_owned(),
            dry_run: false,
        }
    }

    /// Someone else, such as a controller's account, with the rights that they already have.
    pub fn acting_as(&self, name: &str, groups: &[&str]) -> Self {
        let api = self.cluster.admin.impersonating(name, groups);
        Self {
            api,
            credentials: json!({"token": self.cluster.admin_token, "as": name, "as-groups": groups}),
            ..self.clone()
        }
    }

    /// The same user with another default namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// The same user, whose API calls are server-side dry runs.
    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The object's API path.
    pub fn path(&self, object: &Object) -> String {
        format!("{}/{}", self.collection(object), object.name())
    }

    fn collection(&self, object: &Object) -> String {
        object.kind().path(object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace))
    }

    /// Any API call. A PATCH is a JSON merge patch, and `null` is no body.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Reply {
        block_on(self.api.call(method, &self.marked(path), body))
    }

    fn marked(&self, path: &str) -> String {
        let separator = if path.contains('?') { '&' } else { '?' };
        if self.dry_run { format!("{path}{separator}dryRun=All") } else { path.to_owned() }
    }

    pub fn try_get(&self, object: &Object) -> Reply {
        self.request("GET", &self.path(object), &Value::Null)
    }

    pub fn try_create(&self, object: &Object) -> Reply {
        self.request("POST", &self.collection(object), object)
    }

    pub fn try_patch(&self, object: &Object, patch: Value) -> Reply {
        self.request("PATCH", &self.path(object), &patch)
    }

    /// A server-side apply that takes over conflicting fields.
    pub fn try_apply(&self, object: &Object, manager: &str) -> Reply {
        let path = self.marked(&format!("{}?force=true&fieldManager={manager}", self.path(object)));
        block_on(self.api.call_with("PATCH", &path, "application/apply-patch+yaml", object.0.to_string()))
    }

    pub fn try_delete(&self, object: &Object) -> Reply {
        self.request("DELETE", &self.path(object), &Value::Null)
    }

    pub fn try_force_delete(&self, pod: &Object) -> Reply {
        self.request("DELETE", &format!("{}?gracePeriodSeconds=0", self.path(pod)), &Value::Null)
    }

    /// One collection delete, of the pods that a label selector matches.
    pub fn try_delete_pods(&self, selector: &str) -> Reply {
        self.request("DELETE", &self.selection(POD, selector), &Value::Null)
    }

    pub fn try_evict(&self, pod: &Object) -> Reply {
        let eviction = Object::new(Kind::new("policy/v1", "Eviction"), pod.name());
        self.request("POST", &format!("{}/eviction", self.path(pod)), &eviction)
    }

    #[track_caller]
    pub fn get(&self, object: &Object) -> Object {
        self.try_get(object).admitted().object()
    }

    #[track_caller]
    pub fn create(&self, object: &Object) -> Object {
        self.try_create(object).admitted().object()
    }

    #[track_caller]
    pub fn patch(&self, object: &Object, patch: Value) -> Object {
        self.try_patch(object, patch).admitted().object()
    }

    #[track_caller]
    pub fn patch_status(&self, object: &Object, status: Value) -> Object {
        self.request("PATCH", &format!("{}/status", self.path(object)), &json!({"status": status}))
            .admitted()
            .object()
    }

    /// Sets a label, or removes it with `None`.
    #[track_caller]
    pub fn label<'a>(&self, object: &Object, key: &str, value: impl Into<Option<&'a str>>) -> Object {
        self.patch(object, json!({"metadata": {"labels": {key: value.into()}}}))
    }

    /// Sets an annotation, or removes it with `None`.
    #[track_caller]
    pub fn annotate<'a>(&self, object: &Object, key: &str, value: impl Into<Option<&'a str>>) -> Object {
        self.patch(object, json!({"metadata": {"annotations": {key: value.into()}}}))
    }

    #[track_caller]
    pub fn delete(&self, object: &Object) {
        self.try_delete(object).admitted();
    }

    /// What a label selector matches, by name. An empty one matches all.
    #[track_caller]
    pub fn list(&self, kind: Kind, selector: &str) -> Vec<Object> {
        self.request("GET", &self.selection(kind, selector), &Value::Null).admitted().object().members(kind)
    }

    fn selection(&self, kind: Kind, selector: &str) -> String {
        format!("{}?labelSelector={}", kind.path(&self.namespace), escaped(selector))
    }

    /// The Events about an object of this kind and name, from any namespace.
    #[track_caller]
    pub fn events(&self, object: &Object) -> Vec<Object> {
        let kind = object.kind();
        let mut about = format!("involvedObject.kind={},involvedObject.name={}", kind.name, object.name());
        if kind.is_namespaced() {
            about += ",involvedObject.namespace=";
            about += object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
        }
        let path = format!("/api/v1/events?fieldSelector={}", escaped(&about));
        self.request("GET", &path, &Value::Null).admitted().object().members(EVENT)
    }

    /// Those with one reason.
    pub fn events_for(&self, object: &Object, reason: &str) -> Vec<Object> {
        self.events(object).into_iter().filter(|event| event["reason"] == reason).collect()
    }

    #[track_caller]
    pub fn wait_for_event(&self, object: &Object, reason: &str) -> Object {
        eventually(&format!("{object} has an Event {reason}"), || {
            let events = self.events(object);
            events
                .iter()
                .find(|event| event["reason"] == reason)
                .cloned()
                .ok_or_else(|| format!("{events:#?}"))
        })
    }

    /// Waits until the stored object passes `test`. `what` follows its name, as in "is ready".
    #[track_caller]
    pub fn wait_until(&self, object: &Object, what: &str, test: impl Fn(&Object) -> bool) -> Object {
        eventually(&format!("{object} {what}"), || {
            let stored = self.try_get(object).having(200)?.object();
            if test(&stored) { Ok(stored) } else { Err(format!("{stored:?}")) }
        })
    }

    /// Waits until the object is gone, or replaced by another of its name.
    #[track_caller]
    pub fn wait_until_gone(&self, object: &Object) {
        eventually(&format!("{object} is gone"), || {
            let reply = self.try_get(object);
            let replaced =
                reply.is_success() && !object.uid().is_empty() && reply.object().uid() != object.uid();
            require(reply.code == 404 || replaced, format_args!("{:?}", reply.object()))
        });
    }

    /// Asserts that this very object is still there and is not terminating.
    #[track_caller]
    pub fn assert_alive(&self, object: &Object) {
        let stored = self.get(object);
        assert!(stored.uid() == object.uid() && !stored.is_terminating(), "{object} was removed: {stored:?}");
    }

    /// Starts to record every change to the namespace's pods.
    pub fn record_pods(&self) -> Recorder {
        Recorder::start(self)
    }

    /// The path of a kubeconfig for this user.
    pub fn kubeconfig(&self) -> String {
        kubeconfig(self.cluster.sandbox(), &self.cluster.url(), &self.namespace, &self.credentials)
    }

    /// A program with this user's kubeconfig, to give arguments and input to or to run in the background.
    pub fn command(&self, tool: Tool) -> Command<'_> {
        Command::new(self.cluster.sandbox(), tool).env("KUBECONFIG", &self.kubeconfig())
    }

    /// Runs kubectl with arguments that are separated by spaces.
    #[track_caller]
    pub fn kubectl(&self, line: &str) -> Outcome {
        self.command(Tool::Kubectl).words(line).run()
    }

    /// Runs `kubectl LINE -f -` on a manifest.
    #[track_caller]
    pub fn kubectl_on(&self, line: &str, manifest: &Object) -> Outcome {
        self.command(Tool::Kubectl).words(line).words("-f -").stdin(manifest.0.to_string()).run()
    }

    /// Runs `holdfast` with arguments that are separated by spaces.
    #[track_caller]
    pub fn cli(&self, line: &str) -> Outcome {
        self.command(Tool::Holdfast).words(line).run()
    }
}
