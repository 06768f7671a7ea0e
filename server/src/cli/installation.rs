//! Finding the installed Holdfast's namespace and config, by the labels on its ConfigMap.

use anyhow::{Context, bail};
use holdfast_cluster::client::{ApiClient, Error};
use holdfast_core::config::Config;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{Api, ListParams};

/// Where the docs install Holdfast, and where `serve` takes itself to be.
pub(super) const USUAL_NAMESPACE: &str = "holdfast";
const LABELS: &str = "app.kubernetes.io/name=holdfast,app.kubernetes.io/component=config";
const PUBLIC_CONFIG: &str = "holdfast-public";
const FILE: &str = "config.yaml";
/// Annotation on the ConfigMap, with the value `url` where the chart has `webhook.url`.
const CALLED_BY: &str = "holdfast.dev/called-by";

pub(super) enum Installed {
    Yes(Box<Installation>),
    No,
    /// The user may read only the public part.
    Public(Box<PublicPart>),
    /// The user may not look for it.
    Unknown,
}

impl Installed {
    pub(super) fn found(&self) -> Option<&Installation> {
        if let Self::Yes(installation) = self { Some(installation) } else { None }
    }
}

impl From<Option<Installation>> for Installed {
    fn from(found: Option<Installation>) -> Self {
        found.map_or(Self::No, |installation| Self::Yes(Box::new(installation)))
    }
}

pub(super) struct Installation(ConfigMap);

impl Installation {
    /// `None` if Holdfast is not installed.
    pub(super) async fn find(api: &ApiClient, namespace: Option<&str>) -> anyhow::Result<Option<Self>> {
        let found = match list(api, namespace).await {
            // Rights in that one namespace are enough. Finding nothing there proves nothing.
            Err(error) if error.code() == Some(403) && namespace.is_none() => {
                list(api, Some(USUAL_NAMESPACE)).await.ok().filter(|found| !found.is_empty()).ok_or(error)
            }
            found => found,
        };
        let mut found = found?;
        if let [first, second, ..] = &found[..] {
            bail!(
                "both {} and {} are labelled as Holdfast's config: choose with --holdfast-namespace",
                first.name(),
                second.name()
            );
        }
        Ok(found.pop())
    }

    pub(super) fn namespace(&self) -> &str {
        self.0.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// What the chart's objects are named after.
    pub(super) fn release_name(&self) -> &str {
        self.0.metadata.name.as_deref().unwrap_or_default()
    }

    /// Whether the API server calls something other than the Deployment's pods.
    pub(super) fn is_called_by_url(&self) -> bool {
        self.0.annotations().get(CALLED_BY).is_some_and(|value| value == "url")
    }

    pub(super) fn config(&self) -> anyhow::Result<Config> {
        let file = self.0.data.as_ref().and_then(|data| data.get(FILE));
        let file = file.with_context(|| format!("ConfigMap {} has no {FILE}", self.name()))?;
        Config::parse(file.as_bytes()).with_context(|| {
            format!("{FILE} of ConfigMap {} is broken, or is for a newer Holdfast than this", self.name())
        })
    }

    fn name(&self) -> String {
        format!("{}/{}", self.namespace(), self.release_name())
    }
}

/// What the chart lets tenants read.
pub(super) struct PublicPart {
    pub(super) config: Config,
    pub(super) namespace: String,
    /// The name of the leader's Lease.
    pub(super) lease: String,
}

impl PublicPart {
    /// `None` if it cannot be had.
    pub(super) async fn find(api: &ApiClient, namespace: Option<&str>) -> Option<Self> {
        let namespace = namespace.unwrap_or(USUAL_NAMESPACE);
        let mut data =
            Api::<ConfigMap>::namespaced(api.kube(), namespace).get(PUBLIC_CONFIG).await.ok()?.data?;
        let config = Config::parse_public(data.get(FILE)?.as_bytes()).ok()?;
        Some(Self { config, namespace: namespace.into(), lease: data.remove("lease")? })
    }
}

async fn list(api: &ApiClient, namespace: Option<&str>) -> Result<Vec<Installation>, Error> {
    let maps = Api::<ConfigMap>::all(api.kube()).constrain(namespace.unwrap_or_default());
    Ok(maps.list(&ListParams::default().labels(LABELS)).await?.into_iter().map(Installation).collect())
}
