//! The release's four webhook configurations, read only as far as this crate changes them.

use std::{borrow::Cow, fmt, marker::PhantomData};

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, WebhookClientConfig};
use kube::{Api, Resource, api::ObjectMeta, core::ClusterResourceScope};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Metrics,
    tracked::{Followed, Object},
};

/// The two configurations of the kind `K`, which is validating or mutating.
#[derive(Clone)]
pub(crate) struct Configurations<K> {
    /// `NAME`, whose entries the chart renders.
    pub(crate) chart: Followed<Configuration<K>>,
    /// `NAME-effects`, which the chart renders empty and the replicas fill.
    pub(crate) effects: Followed<Configuration<K>>,
}

impl<K: Object> Configurations<K> {
    pub(crate) fn follow(client: &kube::Client, name: &str, metrics: &Metrics) -> Self {
        let follow = |name| Followed::start(Api::all(client.clone()), name, metrics.clone());
        Self { chart: follow(name.to_owned()), effects: follow(format!("{name}-effects")) }
    }
}

#[derive(Clone, Deserialize)]
pub(crate) struct Configuration<K> {
    pub(crate) metadata: ObjectMeta,
    #[serde(default, rename = "webhooks")]
    pub(crate) entries: Vec<Entry>,
    #[serde(skip)]
    kind: PhantomData<K>,
}

/// One entry of either kind.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) client_config: WebhookClientConfig,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) match_conditions: Vec<MatchCondition>,
    failure_policy: String,
    /// Kept so that a copy is whole, whichever fields a later Kubernetes adds.
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

impl Entry {
    pub(crate) fn fails_open(&self) -> bool {
        self.failure_policy == "Ignore"
    }

    pub(crate) fn ca_bundle(&self) -> &[u8] {
        self.client_config.ca_bundle.as_ref().map_or(&[], |bundle| &bundle.0)
    }
}

/// Only the name, since the annotations and the paths can hold the secret.
impl<K> fmt::Debug for Configuration<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Configuration").field("name", &self.metadata.name).finish_non_exhaustive()
    }
}

impl<K: Resource<DynamicType = ()>> Resource for Configuration<K> {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind(unit: &()) -> Cow<'_, str> {
        K::kind(unit)
    }

    fn group(unit: &()) -> Cow<'_, str> {
        K::group(unit)
    }

    fn version(unit: &()) -> Cow<'_, str> {
        K::version(unit)
    }

    fn plural(unit: &()) -> Cow<'_, str> {
        K::plural(unit)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
