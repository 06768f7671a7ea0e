//! The config file. Its doc comments are the chart's schema and values reference.

mod exec;
mod hook;
mod http;
mod idle;
mod mode;
mod request_target;
mod values;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::exec::ExecHook;
pub(crate) use self::exec::expand;
pub use self::hook::{FailurePolicy, Hook, OnDrain, Step};
pub(crate) use self::http::HttpHook;
pub use self::http::{Method, Scheme};
pub use self::idle::Idle;
pub use self::mode::Mode;
pub use self::request_target::request_target;
pub use crate::hold::{OnTimeout, Reason};
use crate::input;
use crate::k8s::caller::CONTROLLER_MANAGER;
use crate::k8s::object::Resource;
use crate::k8s::selector::Selector;
use crate::k8s::{labels, names};
use crate::text::{Duration, Quoted};

/// The profile that `scope: all` gives, which always exists.
pub(crate) const DEFAULT_PROFILE: &str = "default";

/// Holdfast's config file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Caps every rule's mode: `disabled`, `audit`, `warn` or `enforce`. Set `warn` to try Holdfast out.
    pub(crate) mode: Mode,
    pub(crate) exclude: Exclude,
    pub(crate) exempt: Exempt,
    pub(crate) prepull: Prepull,
    pub pre_delete: PreDelete,
    pub protect: Protect,
    pub(crate) workflows: Workflows,
    pub node_labels: NodeLabels,
    pub(crate) node_release: NodeRelease,
    pub orphans: Orphans,
    pub(crate) keys: Keys,
}

impl Config {
    /// Each rule's mode in the result is the one in force, under the top-level `mode`.
    pub fn parse(file: &[u8]) -> Result<Self, input::Error> {
        input::typed::<Self>(file)?.complete(file, "")
    }

    /// For a caller who may not read the installed config. A workload's hook is then the one that it shows.
    pub fn unknown() -> Self {
        Self {
            pre_delete: PreDelete { profiles: BTreeMap::new(), ..PreDelete::default() },
            ..Self::default()
        }
    }

    /// The same, with the profiles of `installed`. Only they say which commands a pod's own hook may have.
    pub fn unknown_but_for_profiles_of(installed: Self) -> Self {
        let profiles = installed.pre_delete.profiles;
        Self { pre_delete: PreDelete { profiles, ..PreDelete::default() }, ..Self::default() }
    }

    /// [`Self::unknown`], with the modes, the kinds and the profiles' names from the part that the chart lets tenants read.
    pub fn parse_public(file: &[u8]) -> Result<Self, input::Error> {
        let mut config = input::typed::<Self>(file)?;
        config.cap_modes();
        config.pre_delete.public_profiles =
            std::mem::take(&mut config.pre_delete.profiles).into_keys().collect();
        Ok(config)
    }

    /// Adds the default profile to what was read at the path `prefix` of `file`, and checks it.
    fn complete(mut self, file: &[u8], prefix: &str) -> Result<Self, input::Error> {
        self.pre_delete.profiles.entry(DEFAULT_PROFILE.into()).or_insert_with(default_profile);
        self.check().map_err(|(path, cause)| {
            let path = format!("{prefix}{path}");
            let documents = input::documents(file).unwrap_or_default();
            let line = documents.first().map(|document| document.line_of(&path));
            input::Error { line, cause: format!("{path}: {cause}") }
        })?;
        self.cap_modes();
        Ok(self)
    }

    fn cap_modes(&mut self) {
        // With no `..`, a new section does not compile until it is listed.
        let Self {
            mode,
            exclude: _,
            exempt: _,
            prepull,
            pre_delete,
            protect,
            workflows,
            node_labels,
            node_release,
            orphans,
            keys,
        } = self;
        for own in [
            &mut prepull.mode,
            &mut pre_delete.mode,
            &mut protect.mode,
            &mut workflows.mode,
            &mut node_labels.mode,
            &mut node_release.mode,
            &mut orphans.mode,
            &mut keys.mode,
        ] {
            *own = (*own).min(*mode);
        }
    }

    /// The checks that the types cannot make. An error is a path and a cause. The chart's `_validate.tpl` repeats them.
    fn check(&self) -> Result<(), (String, String)> {
        let check = |path: &str, selector: &Selector| {
            selector.check().map_err(|error| (format!("{path}.{}", error.path), error.to_string()))
        };
        check("protect.namespaceSelector", &self.protect.namespace_selector)?;
        check("preDelete.namespaceSelector", &self.pre_delete.namespace_selector)?;
        check("preDelete.drainNamespaceSelector", &self.pre_delete.drain_namespace_selector)?;
        for (index, selector) in self.pre_delete.drain_skips.iter().enumerate() {
            check(&format!("preDelete.drainSkips[{index}]"), selector)?;
        }
        for (name, hook) in &self.pre_delete.profiles {
            if name.is_empty() || name == names::DISABLED || labels::check_value(name).is_err() {
                let cause = format!("{} must be a label value other than \"disabled\"", Quoted(name));
                return Err(("preDelete.profiles".into(), cause));
            }
            hook.check().map_err(|(field, cause)| (format!("preDelete.profiles.{name}.{field}"), cause))?;
        }
        Ok(())
    }
}

/// Where no rule applies.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Exclude {
    /// Namespaces that Holdfast leaves alone. Its own is always one of them.
    pub(crate) namespaces: Vec<String>,
}

impl Default for Exclude {
    fn default() -> Self {
        Self { namespaces: ["kube-system", "kube-public", "kube-node-lease"].map(String::from).into() }
    }
}

/// Who passes every guard on pods and nodes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Exempt {
    /// Users who pass every guard on pods and nodes.
    pub(crate) users: Vec<String>,
    /// Groups whose members pass every guard on pods and nodes.
    pub(crate) groups: Vec<String>,
}

/// Checks of KubeEdge's and OpenKruise's node jobs.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Prepull {
    /// `disabled`, `audit`, `warn` or `enforce`.
    pub(crate) mode: Mode,
    /// What to do about a job that names a node which is not Ready: `warn` or `refuse`.
    pub(crate) not_ready: NotReady,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NotReady {
    #[default]
    Warn,
    Refuse,
}

/// Hooks that run before a workload's pod is removed.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PreDelete {
    /// `disabled`, `audit`, `warn` or `enforce`.
    pub(crate) mode: Mode,
    /// The kinds that can have hooks, of `DaemonSet`, `Deployment`, `StatefulSet` and `Pod`, which is a pod of any other owner or of none.
    pub(crate) kinds: Vec<WorkloadKind>,
    /// `labelled`: DaemonSets that opt in. `all`: every other one too, with the `default` profile.
    pub(crate) scope: HookScope,
    /// The namespaces where workloads may have hooks. Empty means all.
    pub(crate) namespace_selector: Selector,
    /// The namespaces where hooks may use `onDrain`. Empty means all. Elsewhere the hook runs without it.
    pub(crate) drain_namespace_selector: Selector,
    /// The longest `timeout` or `abandonAfter` that a workload's overrides get. Lowering it cuts running holds too.
    pub(crate) max_timeout: Duration,
    /// Label selectors for the pods that your drainers leave on the node. `onDrain: last` does not wait for them.
    pub(crate) drain_skips: Vec<Selector>,
    /// The cluster autoscaler's `--max-pod-eviction-time`. Under its taint, `onDrain: last` waits for half of it at most.
    pub(crate) autoscaler_timeout: Duration,
    /// With false, `DeleteRequested`, `HookStarted`, `HookFinished` and `PodDeleted` are only logged and counted, which saves two Events for each pod. Then only the log says why a pod stayed in service, and the report of an outage cannot tell whose hook had ended before it.
    pub(crate) step_events: bool,
    /// Hooks, by the name that the label `holdfast.dev/pre-delete` gives.
    pub profiles: BTreeMap<String, Hook>,
    /// See [`Config::parse_public`].
    #[serde(skip)]
    pub(crate) public_profiles: Vec<String>,
}

impl Default for PreDelete {
    fn default() -> Self {
        Self {
            mode: Mode::Enforce,
            kinds: vec![
                WorkloadKind::DaemonSet,
                WorkloadKind::Deployment,
                WorkloadKind::StatefulSet,
                WorkloadKind::Pod,
            ],
            scope: HookScope::Labelled,
            namespace_selector: Selector::default(),
            drain_namespace_selector: Selector::default(),
            max_timeout: Duration::from_secs(60 * 60),
            drain_skips: vec![
                Selector::new([("cluster.x-k8s.io/drain", "skip")].into_iter().collect(), Vec::new()),
                Selector::has("upgrade.cattle.io/controller"),
            ],
            autoscaler_timeout: Duration::from_secs(2 * 60),
            step_events: true,
            profiles: [(DEFAULT_PROFILE.into(), default_profile())].into(),
            public_profiles: Vec::new(),
        }
    }
}

impl PreDelete {
    /// See [`Config::unknown`]. A config that was read always has the default profile.
    pub fn is_known(&self) -> bool {
        !self.profiles.is_empty()
    }

    /// Whether `kinds` lets this kind have hooks.
    pub fn covers(&self, resource: Resource) -> bool {
        WorkloadKind::of(resource).is_some_and(|kind| self.kinds.contains(&kind))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub(crate) enum WorkloadKind {
    DaemonSet,
    Deployment,
    StatefulSet,
    Pod,
}

impl WorkloadKind {
    pub(crate) fn of(resource: Resource) -> Option<Self> {
        match resource {
            Resource::DaemonSet | Resource::KruiseDaemonSet => Some(Self::DaemonSet),
            Resource::Deployment => Some(Self::Deployment),
            Resource::StatefulSet => Some(Self::StatefulSet),
            Resource::Pod => Some(Self::Pod),
            _ => None,
        }
    }
}

fn default_profile() -> Hook {
    Hook { mark_pod_not_ready: true, delay: Duration::from_secs(10), ..Hook::default() }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HookScope {
    Labelled,
    All,
}

/// The guard on pods labelled `holdfast.dev/protect`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Protect {
    /// `disabled`, `audit`, `warn` or `enforce`.
    pub(crate) mode: Mode,
    /// The namespaces where pods may protect themselves. Empty means all.
    pub(crate) namespace_selector: Selector,
    /// The age, counted from its start, at which a pod loses its protection, whenever that was put on it.
    pub(crate) max_duration: Option<Duration>,
    /// How long the protected pods of one namespace may refuse a node's drain, from the first refusal. Blocks within 30 minutes of each other count as one. The clock is on the node, so this lets Holdfast patch nodes.
    pub(crate) max_block: Option<Duration>,
    /// Annotate protected pods so that Karpenter and the cluster autoscaler pick another node.
    pub tell_autoscalers: bool,
    /// Users who may delete protected pods, so that rollouts and scaling go on.
    pub(crate) controllers: Vec<String>,
}

impl Default for Protect {
    fn default() -> Self {
        let controllers = [
            "system:serviceaccount:kube-system:daemon-set-controller",
            "system:serviceaccount:kube-system:job-controller",
            "system:serviceaccount:kube-system:replicaset-controller",
            "system:serviceaccount:kube-system:replication-controller",
            "system:serviceaccount:kube-system:statefulset-controller",
            CONTROLLER_MANAGER,
            "system:serviceaccount:kruise-system:kruise-manager",
        ];
        Self {
            mode: Mode::Enforce,
            namespace_selector: Selector::default(),
            max_duration: None,
            max_block: None,
            tell_autoscalers: false,
            controllers: controllers.map(String::from).into(),
        }
    }
}

/// The guard on Argo's agents and exit handlers.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Workflows {
    /// `disabled`, `audit`, `warn` or `enforce`.
    pub(crate) mode: Mode,
    /// How long a pod's removal is refused, counted from the first refusal.
    pub(crate) max_hold: Duration,
    /// The users that Argo's controller runs as.
    pub(crate) controllers: Vec<String>,
}

impl Default for Workflows {
    fn default() -> Self {
        let controllers = [
            "system:serviceaccount:argo:argo",
            "system:serviceaccount:argo:argo-workflows-workflow-controller",
            "system:serviceaccount:argo:argo-argo-workflows-workflow-controller",
        ];
        Self {
            mode: Mode::Enforce,
            max_hold: Duration::from_secs(15 * 60),
            controllers: controllers.map(String::from).into(),
        }
    }
}

/// The guard on node labels that running pods need.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NodeLabels {
    /// `disabled`, `audit`, `warn` or `enforce`.
    pub(crate) mode: Mode,
    /// Refuse a label change that would kill a `protected` pod, or any pod (`all`).
    pub scope: PodScope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PodScope {
    #[default]
    Protected,
    All,
}

/// The node annotation `holdfast.dev/release-at`, which ends all protection and holds on a node that is out of service.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NodeRelease {
    /// `disabled`, `audit`, `warn` or `enforce`. The annotation counts only under `enforce`.
    pub(crate) mode: Mode,
}

/// The search for pods that are permanently stuck.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Orphans {
    /// `disabled`, `audit`, `warn` or `enforce`. Only `enforce` deletes.
    pub mode: Mode,
    /// How old a pod must be to count as stuck.
    pub min_age: Duration,
}

impl Default for Orphans {
    fn default() -> Self {
        Self { mode: Mode::Warn, min_age: Duration::from_secs(5 * 60) }
    }
}

/// Warnings about Holdfast's labels and annotations: misspelt, misplaced or with no effect.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Keys {
    /// `disabled`, `audit` or `warn`. This rule never refuses, so `enforce` is the same as `warn`.
    pub(crate) mode: Mode,
}

impl Default for Keys {
    fn default() -> Self {
        Self { mode: Mode::Warn }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_file_and_the_written_defaults_are_the_defaults() {
        assert_eq!(Config::parse(b"").unwrap(), Config::default());
        let written = serde_json::to_vec(&Config::default()).unwrap();
        assert_eq!(Config::parse(&written).unwrap(), Config::default());
    }

    #[test]
    fn off_and_false_are_disabled() {
        for word in ["disabled", "off", "false", "\"off\"", "\"false\""] {
            let config = Config::parse(format!("prepull: {{mode: {word}}}").as_bytes()).unwrap();
            assert_eq!(config.prepull.mode, Mode::Disabled, "{word}");
        }
    }

    #[test]
    fn the_top_level_mode_lowers_every_rules_mode_and_raises_none() {
        let config = Config::parse(b"{mode: audit, protect: {mode: off}}").unwrap();
        for (name, section) in serde_json::to_value(config).unwrap().as_object().unwrap() {
            let expected = if name == "protect" { "disabled" } else { "audit" };
            assert!(section.get("mode").is_none_or(|mode| mode == expected), "{name}: {section}");
        }
    }

    #[test]
    fn the_default_profile_outlives_other_profiles() {
        let config = Config::parse(b"preDelete: {profiles: {slow: {delay: 1m}}}").unwrap();
        assert_eq!(config.pre_delete.profiles.keys().collect::<Vec<_>>(), ["default", "slow"]);
    }

    #[test]
    fn a_fault_is_named_with_its_line_and_path() {
        for (file, said) in [
            ("\nprotect: {mode: on}", "protect.mode"),
            ("\nprotekt: {}", "protekt"),
            ("\npreDelete: {profiles: {disabled: {}}}", "preDelete.profiles"),
            ("\npreDelete: {profiles: {a: {timeout: 0s}}}", "preDelete.profiles.a.timeout"),
            ("\npreDelete: {profiles: {a: {http: {port: 0}}}}", "preDelete.profiles.a.http.port"),
            ("\nprotect: {namespaceSelector: {matchLabels: {'a b': c}}}", "protect.namespaceSelector"),
        ] {
            let error = Config::parse(file.as_bytes()).unwrap_err();
            assert!(error.cause.contains(said), "{file}: {error}");
            assert_eq!(error.line, Some(2), "{file}");
        }
    }
}
