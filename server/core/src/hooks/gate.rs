//! When a hook must leave its pod in service.
//!
//! kube-proxy sends nothing to a pod that is not Ready, but falls back to one that is terminating and still
//! serves. So closing the gate of a Service's last ready endpoint drops traffic that would have been served
//! without Holdfast.

use super::hold;
use super::workload::Workload;
use crate::config::Hook;
use crate::engine::{Code, Context, Finding};
use crate::facts::{Query, Unknown, WatchKind};
use crate::k8s::object::{Name, Pod, Resource, Service};

const REMEDY: &str = "Roll with maxSurge, and add a preStop sleep for the load balancer's health check";

/// The finding, if a Service has no other ready endpoint for what `pod` serves. `starting` count as gone.
pub(super) fn last_endpoint(
    pod: &Pod,
    starting: &[&Pod],
    cx: Context<'_>,
) -> Result<Option<Finding>, Unknown> {
    for service in cx.facts.list::<Service>(services(&pod.meta.namespace))? {
        if service.routes_by_readiness(&pod.meta.labels) && !has_other_endpoint(service, pod, starting, cx)? {
            let message = format!(
                "pod {} is the last ready endpoint of Service {}{}, so it stays in service during its hook",
                pod.key(),
                Name(&service.meta.name),
                if service.is_local() { " on its node" } else { "" }
            );
            return Ok(Some(finding(service, message)));
        }
    }
    Ok(None)
}

/// From the pods, since EndpointSlices lag behind them and know nothing of hooks.
fn has_other_endpoint(
    service: &Service,
    pod: &Pod,
    starting: &[&Pod],
    cx: Context<'_>,
) -> Result<bool, Unknown> {
    let stays = |other: &Pod| {
        service.can_take_over(other, pod)
            && !hold::has_begun(other)
            && starting.iter().chain([&pod]).all(|leaving| leaving.meta.name != other.meta.name)
    };
    // One other endpoint is proof enough, which saves listing them all.
    let mut hooked = cx.facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&pod.meta.namespace));
    if let Some(other) = hooked.find(|other| stays(other))
        && cx.facts.live().get::<Pod>(&other.key())?.is_some_and(stays)
    {
        return Ok(true);
    }
    let selected = Query::all(Resource::Pod).in_namespace(&pod.meta.namespace).matching(&service.selector());
    let selected = match pod.node.as_ref().filter(|_| service.is_local()) {
        Some(node) => selected.on_node(node),
        None => selected,
    };
    Ok(cx.facts.list::<Pod>(selected)?.into_iter().any(stays))
}

/// The same finding ahead of time: with no surge, each pod of a DaemonSet is the only endpoint on its node.
pub(super) fn local_service<'a>(
    workload: &Workload<'_>,
    hook: &Hook,
    list: impl FnOnce(Query) -> Option<Vec<&'a Service>>,
) -> Option<Finding> {
    if !hook.mark_pod_not_ready || workload.surges || !workload.is_daemon_set() {
        return None;
    }
    let mut services = list(services(&workload.meta.namespace))?.into_iter();
    let service = services.find(|it| it.is_local() && it.routes_by_readiness(workload.pod_labels))?;
    let outcome = match workload.controller.via() {
        hold::Via::Kruise => "Kruise drops that node's traffic when it takes the pod out of service",
        _ => "markPodNotReady would drop that node's traffic, and the pod stays in service instead",
    };
    let message = format!(
        "Service {} has a Local traffic policy, and each pod of DaemonSet {} is its only endpoint on a node, \
         so {outcome}",
        Name(&service.meta.name),
        workload.key()
    );
    Some(finding(service, message))
}

fn services(namespace: &str) -> Query {
    Query::all(Resource::Service).in_namespace(namespace)
}

fn finding(service: &Service, message: String) -> Finding {
    let service = service.meta.key(Resource::Service);
    Finding::warning(Code::GateWouldDropTraffic, message).remedy(REMEDY).related(service)
}
