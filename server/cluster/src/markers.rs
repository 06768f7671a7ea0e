//! Making a marker pod from the chart's PodTemplate. That and the chart's DaemonSet own it, and take it along.

use holdfast_core::engine::{Effect, Finding, Write};
use holdfast_core::hooks;
use holdfast_core::k8s::object::{Key, Target};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Pod, PodTemplate};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::{Api, Resource};
use serde::Deserialize;

use crate::Cluster;
use crate::client::{Error, Refuser};
use crate::marker_template::MarkerTemplate;

impl Cluster {
    /// The finding, if a dry run of making the marker for `node` fails. A caller who may not try learns nothing.
    pub async fn try_marker(&self, node: &Key) -> Option<Finding> {
        let error =
            self.create_marker(&node.name, PostParams { dry_run: true, field_manager: None }).await.err()?;
        let target = Target { key: node.clone(), uid: String::new(), resource_version: String::new() };
        let finding = Finding::could_not_write(&Effect::new(target, Write::CreateMarker), &error);
        (error.refuser() != Some(Refuser::Authorizer) && self.marker.is_some())
            .then_some(Finding { rule: hooks::RULE.name, ..finding })
    }

    /// Untyped, so that the template reaches the pod whole, whichever fields this version knows.
    pub(crate) async fn create_marker(&self, node: &str, params: PostParams) -> Result<(), Error> {
        let MarkerTemplate { namespace, name } = self.marker.as_ref().ok_or(Error::NotInstalled)?;
        let (templates, pods) = (ApiResource::erase::<PodTemplate>(&()), ApiResource::erase::<Pod>(&()));
        let api = |kind| Api::<DynamicObject>::namespaced_with(self.api.kube(), namespace, kind);
        let sets = ApiResource::erase::<DaemonSet>(&());
        let (of_templates, of_sets) = (api(&templates), api(&sets));
        let (template, set) = tokio::try_join!(of_templates.get(name), of_sets.get_opt(name))?;
        let mut pod = DynamicObject::deserialize(&template.data["template"]).map_err(Error::unreadable)?;
        let controller =
            template.owner_ref(&templates).map(|it| OwnerReference { controller: Some(true), ..it });
        // Karpenter and the descheduler leave out a pod that any DaemonSet owns. The others go by its controller.
        let owners = controller.into_iter().chain(set.and_then(|set| set.owner_ref(&sets)));
        pod.metadata.owner_references = Some(owners.collect());
        pod.data["spec"]["nodeName"] = node.into();
        Ok(api(&pods).create(&params, &pod).await.map(drop)?)
    }
}
