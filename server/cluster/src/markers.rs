//! Making a marker pod from the chart's PodTemplate, which also owns it and so takes it along when it goes.

use k8s_openapi::api::core::v1::{Pod, PodTemplate};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::{Api, Resource};
use serde::Deserialize;

use crate::Cluster;
use crate::client::Error;

/// The namespace and the name of the PodTemplate.
#[derive(Clone, Default)]
pub(crate) struct Template(String, String);

impl Cluster {
    /// The same cluster, whose markers are those of the installation `name` in `namespace`.
    pub fn installed_as(self, namespace: &str, name: &str) -> Self {
        Self { marker: Template(namespace.into(), format!("{name}-marker")), ..self }
    }

    /// Untyped, so that the template reaches the pod whole, whichever fields this version knows.
    pub(crate) async fn create_marker(&self, node: &str) -> Result<(), Error> {
        let Template(namespace, name) = &self.marker;
        let (templates, pods) = (ApiResource::erase::<PodTemplate>(&()), ApiResource::erase::<Pod>(&()));
        let api = |kind| Api::<DynamicObject>::namespaced_with(self.api.kube(), namespace, kind);
        let template = api(&templates).get(name).await?;
        let mut pod = DynamicObject::deserialize(&template.data["template"]).map_err(Error::unreadable)?;
        let owner: Option<OwnerReference> = template.owner_ref(&templates);
        pod.metadata.owner_references =
            owner.map(|owner| vec![OwnerReference { controller: Some(true), ..owner }]);
        pod.data["spec"]["nodeName"] = node.into();
        Ok(api(&pods).create(&PostParams::default(), &pod).await.map(drop)?)
    }
}
