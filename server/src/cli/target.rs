//! `pod/NAME` or `pod NAME`, as kubectl takes them.

use anyhow::{Context, bail, ensure};
use holdfast_cluster::Cluster;
use holdfast_cluster::metrics::Metrics;
use holdfast_core::k8s::object::{Key, Object, Pod, Resource};
use holdfast_core::text::Quoted;

use crate::flags::ClusterArgs;

/// The object that `kind` and `name` stand for, which has to be of one of the `allowed` kinds.
pub(super) fn parse<'a>(
    kind: &'a str,
    name: Option<&'a str>,
    allowed: &[Resource],
) -> anyhow::Result<(Resource, &'a str)> {
    let forms =
        allowed.iter().filter(|it| !it.is_custom()).map(|resource| format!("{}/NAME", singular(*resource)));
    let forms = forms.collect::<Vec<_>>().join(" or ");
    let (kind, name) = match (kind.split_once('/'), name) {
        (Some(pair), None) => pair,
        (None, Some(name)) => (kind, name),
        (Some(_), Some(extra)) => bail!("expected one {forms}, but {} follows it", Quoted(extra)),
        (None, None) => bail!("expected {forms}, found {}", Quoted(kind)),
    };
    let resource = match kind.to_ascii_lowercase().as_str() {
        "po" | "pod" | "pods" => Some(Resource::Pod),
        "no" | "node" | "nodes" => Some(Resource::Node),
        "ds" | "daemonset" | "daemonsets" | "daemonset.apps" => Some(Resource::DaemonSet),
        "deploy" | "deployment" | "deployments" | "deployment.apps" => Some(Resource::Deployment),
        "sts" | "statefulset" | "statefulsets" | "statefulset.apps" => Some(Resource::StatefulSet),
        "daemon" | "daemonset.apps.kruise.io" | "daemonsets.apps.kruise.io" => {
            Some(Resource::KruiseDaemonSet)
        }
        _ => None,
    };
    let resource = resource.filter(|resource| allowed.contains(resource));
    let resource = resource.with_context(|| format!("expected {forms}, found the kind {}", Quoted(kind)))?;
    ensure!(Key::node(name).is_possible(), "{} is not the name of a {}", Quoted(name), singular(resource));
    Ok((resource, name))
}

pub(super) fn singular(resource: Resource) -> String {
    resource.endpoint().kind.to_ascii_lowercase()
}

pub(super) fn parse_namespace(name: &str) -> Result<String, &'static str> {
    let is_name = Key::namespace(name).is_possible();
    is_name.then(|| name.into()).ok_or("a namespace's name has lower-case letters, digits and dashes")
}

/// The pod that `delete` or `cancel` is to change.
#[derive(Debug, clap::Args)]
pub(super) struct PodArgs {
    /// pod/NAME, or "pod" with the name after it
    #[arg(value_name = "pod/NAME")]
    kind: String,
    #[arg(hide = true)]
    name: Option<String>,

    /// The pod's namespace [default: the context's]
    #[arg(short, long, value_parser = parse_namespace)]
    namespace: Option<String>,
}

impl PodArgs {
    pub(super) async fn connect(&self, cluster: &ClusterArgs) -> anyhow::Result<(Cluster, Key)> {
        let (_, name) = parse(&self.kind, self.name.as_deref(), &[Resource::Pod])?;
        let client = cluster.connect().await?;
        let key = Key::pod(self.namespace.as_deref().unwrap_or(client.default_namespace()), name);
        Ok((Cluster::new(client, Metrics::default(), None), key))
    }
}

/// The pod as it is now, which has to exist.
pub(super) async fn read_pod(cluster: &Cluster, key: &Key) -> anyhow::Result<Pod> {
    match cluster.api().get(key).await.with_context(|| format!("cannot read pod {key}"))? {
        Some(Object::Pod(pod)) => Ok(*pod),
        Some(Object::Malformed(pod)) => bail!("pod {key} is malformed: {}", pod.cause),
        _ => bail!("pod {key} does not exist"),
    }
}
