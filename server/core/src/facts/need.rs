//! Questions for the API server, and its answers.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;

use crate::k8s::object::{Key, Object, Pod, PodPhase, Resource, Target};
use crate::k8s::selector::Selector;
use crate::text::one_line;

/// A fact that a rule asked for and that only the API server can give.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Get(Key),
    List(Query),
    /// Whether a dry run of this removal, by Holdfast, would be admitted.
    DryRun {
        pod: Target,
        is_eviction: bool,
    },
    /// Whether an autoscaler has said that it adds a node for this pod.
    NodePromise(Key),
    /// A list that a hold waits on. The leader answers it from a watch, and plans again when it changes.
    Watched(Query),
    /// A read that the verdict can do without, and that is given up if it would keep the answer waiting.
    IfQuick(Box<Need>),
}

impl Need {
    /// Empty for what is cluster-wide.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Get(key) | Self::NodePromise(key) | Self::DryRun { pod: Target { key, .. }, .. } => {
                &key.namespace
            }
            Self::List(query) | Self::Watched(query) => query.namespace.as_deref().unwrap_or_default(),
            Self::IfQuick(need) => need.namespace(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Answer {
    /// What was found. A `Get` that finds nothing is an empty list, as is an admitted dry run.
    Objects(Vec<Arc<Object>>),
    /// A dry run was refused.
    Refused(Objection),
    /// The answer to [`Need::NodePromise`].
    IsNodePromised(bool),
    Unknown(Unknown),
}

/// Why a dry run of a removal was refused.
#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    pub by: Objector,
    /// The API server's, to show to a user.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objector {
    /// RBAC or a ValidatingAdmissionPolicy. Both run before validating webhooks.
    Policy,
    Webhook,
    /// A webhook that fails closed gave no answer.
    FailedWebhook,
    /// A PodDisruptionBudget.
    Budget,
}

/// The answers gathered for one decision.
pub type Answers = BTreeMap<Need, Answer>;

/// Why a fact is not known. It is never evidence that something is missing.
#[derive(Clone, Debug, PartialEq)]
pub enum Unknown {
    /// Asked for, and not answered yet or in time.
    Unanswered,
    Failed(String),
    /// The reader lacks the right.
    Forbidden(String),
    Malformed(String),
    /// Past a limit on size, which any tenant can bring about.
    TooLarge(String),
}

impl Unknown {
    pub fn failed(cause: impl fmt::Display) -> Self {
        Self::Failed(one_line(&cause.to_string(), 300).into_owned())
    }

    pub fn forbidden(cause: impl fmt::Display) -> Self {
        Self::Forbidden(one_line(&cause.to_string(), 300).into_owned())
    }

    pub(crate) fn is_malformed(&self) -> bool {
        matches!(self, Self::Malformed(_) | Self::TooLarge(_))
    }
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unanswered => f.write_str("the API server did not answer in time"),
            Self::Failed(cause) | Self::Forbidden(cause) => f.write_str(cause),
            Self::Malformed(cause) | Self::TooLarge(cause) => write!(f, "it is malformed ({cause})"),
        }
    }
}

/// A list of objects, narrowed in the ways that the API server can do for us.
#[derive(Clone, Debug)]
pub struct Query {
    pub resource: Resource,
    pub namespace: Option<CompactString>,
    pub selector: Selector,
    /// Only pods bound to this node.
    pub node: Option<CompactString>,
    /// Only pods in the phase Pending.
    pub(crate) is_pending: bool,
    /// The selector as the API spells it, or `None` if it is malformed.
    labels: Option<String>,
}

impl Query {
    pub fn all(resource: Resource) -> Self {
        let (selector, labels) = (Selector::default(), Some(String::new()));
        Self { resource, namespace: None, selector, node: None, is_pending: false, labels }
    }

    pub(crate) fn selected(resource: Resource, namespace: &str, selector: &Selector) -> Self {
        Self::all(resource).in_namespace(namespace).matching(selector)
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: self.resource.is_namespaced().then(|| namespace.into()), ..self }
    }

    pub fn matching(self, selector: &Selector) -> Self {
        Self { labels: selector.to_query().ok(), selector: selector.clone(), ..self }
    }

    pub fn on_node(self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self }
    }

    pub(crate) fn pending(self) -> Self {
        Self { is_pending: true, ..self }
    }

    /// The list that is watched for this one, so that many share a watch: that of a namespace's ReplicaSets, of all
    /// budgets, or of the selected pods on all nodes.
    pub fn widened(&self) -> Self {
        let mut wide = match (self.resource, &self.namespace) {
            (Resource::ReplicaSet, Some(namespace)) => Self::all(self.resource).in_namespace(namespace),
            _ => self.clone(),
        };
        wide.node.take_if(|_| !self.selector.is_empty());
        wide.namespace.take_if(|_| self.resource == Resource::PodDisruptionBudget);
        wide
    }

    /// Whether anything could match. A query that cannot is never put in a URL.
    pub fn is_possible(&self) -> bool {
        self.labels.is_some()
            && self.namespace.iter().chain(&self.node).all(|name| crate::k8s::object::is_name(name))
    }

    pub fn label_selector(&self) -> &str {
        self.labels.as_deref().unwrap_or_default()
    }

    pub fn field_selector(&self) -> String {
        let node = self.node.as_ref().map(|node| format!("spec.nodeName={node}"));
        let phase = self.is_pending.then(|| "status.phase=Pending".to_owned());
        node.into_iter().chain(phase).collect::<Vec<_>>().join(",")
    }

    /// Whether the API server would list `object`, which is of this query's resource.
    pub fn matches(&self, object: &Object) -> bool {
        let (meta, pod) = (object.meta(), object.view::<Pod>());
        self.namespace.as_ref().is_none_or(|namespace| *namespace == meta.namespace)
            && (self.node.is_none() || pod.is_some_and(|pod| pod.node == self.node))
            && self.selector.matches(&meta.labels)
            && (!self.is_pending || pod.is_some_and(|pod| pod.phase == PodPhase::Pending))
    }

    fn identity(&self) -> impl Ord {
        (self.resource, &self.namespace, &self.labels, &self.node, self.is_pending)
    }
}

impl Ord for Query {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for Query {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Query {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Query {}
