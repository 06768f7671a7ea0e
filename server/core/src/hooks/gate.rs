//! When a hook must leave its pod in service.
//!
//! kube-proxy sends nothing to a pod that is not Ready, but falls back to one that is terminating and still
//! serves. So closing the gate of a Service's last ready endpoint drops traffic that would have been served
//! without Holdfast. It also keeps the UDP sessions of a terminating pod, and moves those of an unready one.

use super::kinds::Workload;
use crate::config::Hook;
use crate::engine::{Code, Context, Finding};
use crate::facts::{Query, Unknown};
use crate::k8s::object::{Name, Pod, Resource, Service};

/// Whether closing the gate would move UDP sessions that the hook's call is there to wait for.
pub(super) fn would_move_sessions(pod: &Pod, hook: &Hook, cx: Context<'_>) -> Result<bool, Unknown> {
    Ok(hook.has_call() && services_of(pod, cx)?.into_iter().any(Service::proxies_udp))
}

/// Those that `pod` would leave if its gate closed.
fn services_of<'a>(pod: &Pod, cx: Context<'a>) -> Result<Vec<&'a Service>, Unknown> {
    let mut services =
        cx.facts.watched::<Service>(Query::all(Resource::Service).in_namespace(&pod.meta.namespace))?;
    services.retain(|service| service.routes_by_readiness(&pod.meta.labels));
    Ok(services)
}

/// The finding, if a Service has no other ready endpoint for what `pod` serves. `gone` do not count.
pub(super) fn last_endpoint(pod: &Pod, gone: &[&Pod], cx: Context<'_>) -> Result<Option<Finding>, Unknown> {
    for service in services_of(pod, cx)? {
        let is_gone = |other: &Pod| gone.iter().chain([&pod]).any(|going| going.meta.name == other.meta.name);
        let stays = |other: &Pod| {
            service.can_take_over(other, pod) && !other.hold().hook_has_begun() && !is_gone(other)
        };
        // From the pods, since EndpointSlices lag behind them and know nothing of hooks. One other endpoint is
        // proof enough, which saves listing them all.
        let other = cx.hooked_pods(Some(&pod.meta.namespace)).find(|other| stays(other));
        let is_served = other.map_or(Ok(None), |other| cx.facts.live().get(&other.key()))?.is_some_and(stays);
        let all = Query::selected(Resource::Pod, &pod.meta.namespace, &service.selector());
        let all = if service.is_local() { all.on_node(pod.node_name()) } else { all };
        if !is_served && !cx.facts.list(all)?.into_iter().any(stays) {
            let place = if service.is_local() { " on its node" } else { "" };
            let role = format!("the last ready endpoint of Service {}{place}", Name(&service.meta.name));
            let message = format!("pod {} is {role}, so it stays in service during its hook", pod.key());
            return Ok(Some(finding(service, message)));
        }
    }
    Ok(None)
}

/// The same finding ahead of time: with no surge, each pod of a DaemonSet is the only endpoint on its node.
pub(super) fn local_service(workload: &Workload<'_>, hook: &Hook, cx: Context<'_>) -> Option<Finding> {
    let pods = workload.controller.lone_pods().filter(|_| hook.mark_pod_not_ready)?;
    let all = Query::all(Resource::Service).in_namespace(&workload.meta.namespace);
    let mut services = cx.facts.list_if_quick::<Service>(all)?.into_iter();
    let service = services.find(|service| service.is_local() && service.routes_by_readiness(pods.labels))?;
    let outcome = pods.outcome;
    let policy = format!("Service {} has a Local traffic policy", Name(&service.meta.name));
    let role = format!("each pod of {workload} is its only endpoint on a node");
    Some(finding(service, format!("{policy}, and {role}, so {outcome}")))
}

fn finding(service: &Service, message: String) -> Finding {
    let remedy = "Roll with maxSurge, and add a preStop sleep for the load balancer's health check";
    let service = service.meta.key(Resource::Service);
    Finding::warning(Code::GateWouldDropTraffic, message).remedy(remedy).related(service)
}
