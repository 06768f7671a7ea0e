//! What is wrong with the way an object is written, which the API server never shows to a webhook.

use strum::IntoEnumIterator;

use crate::engine::{Code, Finding};
use crate::input::Document;
use crate::k8s::object::{Endpoint, Resource};
use crate::text::{Quoted, nearest};

/// Each warning about `document`, with its line.
pub fn warnings(document: &Document) -> Vec<(usize, Finding)> {
    let repeats = document.repeated_keys().into_iter().map(|repeat| {
        let finding = Finding::warning(Code::RepeatedKey, repeat.cause);
        (repeat.line.unwrap_or(document.line()), finding.remedy("As with kubectl, only the last one counts"))
    });
    let group = wrong_group(document).map(|finding| (document.line_of("apiVersion"), finding));
    group
        .into_iter()
        .chain(repeats)
        .map(|(line, finding)| (line, Finding { rule: "manifest", ..finding }))
        .collect()
}

fn wrong_group(document: &Document) -> Option<Finding> {
    let (api_version, kind) = (document.value["apiVersion"].as_str()?, document.value["kind"].as_str()?);
    let (written, _) =
        api_version.split_once('/').filter(|_| Resource::of_api_version(api_version, kind).is_none())?;
    let meant =
        Resource::iter().rev().find(|known| known.endpoint().kind == kind && is_slip(written, *known))?;
    let Endpoint { group, versions, .. } = meant.endpoint();
    let right = format!("{group}/{}", versions.first()?);
    let message =
        format!("the {kind} that Holdfast knows is not in {}, so this one is not judged", Quoted(written));
    let remedy = format!("Write {}", right.trim_start_matches('/'));
    Some(Finding::warning(Code::WrongApiGroup, message).at("apiVersion").remedy(remedy))
}

/// Many projects have a Node, a Service or a Workflow of their own, so for such kinds the group has to look like
/// an attempt at the right one.
fn is_slip(written: &str, meant: Resource) -> bool {
    let group = meant.endpoint().group;
    let is_like_group = match group.rsplit('.').nth(1) {
        Some(project) => written.contains(project) || nearest(written, [group], 4).is_some(),
        // A custom resource's group has a dot, and these have none.
        None => {
            !written.contains('.')
                || written.strip_suffix(".k8s.io") == Some(if group.is_empty() { "core" } else { group })
        }
    };
    is_like_group || Resource::JOBS.contains(&meant)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_in_the_group_gets_the_right_one_and_another_projects_kind_nothing() {
        for (api_version, kind, right) in [
            ("kubeedge.io/v1alpha2", "ImagePrePullJob", Some("operations.kubeedge.io/v1alpha2")),
            ("apps/v1", "ImagePullJob", Some("apps.kruise.io/v1beta1")),
            ("kruise.io/v1alpha1", "DaemonSet", Some("apps.kruise.io/v1beta1")),
            ("extensions/v1beta1", "DaemonSet", Some("apps/v1")),
            ("apps.k8s.io/v1", "StatefulSet", Some("apps/v1")),
            ("core/v1", "Pod", Some("v1")),
            ("argo.io/v1alpha1", "Workflow", Some("argoproj.io/v1alpha1")),
            ("operations.kubeedge.io/v1alpha1", "ImagePrePullJob", None),
            ("apps.kruise.io/v1beta1", "StatefulSet", None),
            ("serving.knative.dev/v1", "Service", None),
            ("longhorn.io/v1beta2", "Node", None),
            ("config.openshift.io/v1", "Node", None),
            ("chaos-mesh.org/v1alpha1", "Workflow", None),
            ("servicebus.azure.com/v1api20211101", "Namespace", None),
            ("apigateway.aws.upbound.io/v1beta1", "Deployment", None),
        ] {
            let text = format!("kind: {kind}\napiVersion: {api_version}");
            let found = warnings(&crate::input::documents(text.as_bytes()).unwrap()[0]);
            let found: Vec<_> =
                found.into_iter().map(|(line, finding)| (line, finding.remedy.unwrap())).collect();
            assert_eq!(found, Vec::from_iter(right.map(|right| (2, format!("Write {right}")))), "{text}");
        }
    }
}
