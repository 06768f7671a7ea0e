//! Node labels that running pods need. A kubelet that restarts kills each pod that no longer matches.

use super::protect;
use crate::config::PodScope;
use crate::engine::{Code, Context, Decision, Finding, Refusal, Rule, Severity, Subject};
use crate::facts::{Query, WatchKind};
use crate::k8s::affinity::Mismatch;
use crate::k8s::caller::Caller;
use crate::k8s::object::{DaemonSet, Name, Node, Object, Pod, Resource};

pub const RULE: Rule =
    Rule { name: "nodeLabels", action: "CheckPlacement", mode: |config| config.node_labels.mode, judge };

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    match subject {
        Subject::NodeUpdate { new, old, caller }
            if new.meta.labels != old.meta.labels && !cx.exempts(caller) =>
        {
            guard(new, old, caller, cx, out);
        }
        Subject::Existing(Object::Pod(pod)) if pod.is_active() && pod.daemon_set().is_none() => {
            audit(pod, cx, out)
        }
        _ => {}
    }
}

fn guard(new: &Node, old: &Node, caller: &Caller, cx: Context<'_>, out: &mut Decision) {
    let node = Name(&new.meta.name);
    // A cordoned node is being worked on, and a kubelet that is refused cannot register.
    let may_refuse = !new.is_cordoned && !caller.is_kubelet();
    let broken_term =
        |pod: &Pod| mismatch(pod, new, cx).filter(|_| pod.is_active() && mismatch(pod, old, cx).is_none());
    let refuses = |pod: &Pod| may_refuse && is_guarded(pod, cx);

    // The cache is enough to refuse. Then the node's other pods could only add warnings.
    let protected = Vec::from_iter(cx.facts.cached_pods_on(WatchKind::ProtectedPods, &new.meta.name));
    let on_node = Query::all(Resource::Pod).on_node(&new.meta.name);
    let pods = match protected.iter().any(|pod| refuses(pod) && broken_term(pod).is_some()) {
        true => Ok(cx.facts.list_if_quick(on_node).unwrap_or(protected)),
        false => cx.facts.list(on_node),
    };
    let pods = match pods {
        Ok(pods) => pods,
        Err(_) if cx.facts.will_run_again() => return,
        Err(unknown) => {
            return out.report(Finding::could_not_check(format_args!("the pods on node {node}"), &unknown));
        }
    };
    let doomed = pods.into_iter().filter_map(|pod| Some((pod, broken_term(pod)?)));
    let (refused, warned): (Vec<_>, Vec<_>) = doomed.partition(|(pod, _)| refuses(pod));

    let describe = |severity, (pod, term): (&Pod, Mismatch)| {
        let fate = match pod.daemon_set() {
            Some(_) => "its DaemonSet would remove it at once",
            None => "the kubelet's next restart would kill it",
        };
        let message = format!("pod {} needs {term} on node {node}, so {fate}", pod.key());
        Finding::new(Code::PodDoomed, severity, message)
    };
    let remedy = format!("Move the pod first, or cordon the node: kubectl cordon {node}");
    out.report_each(refused, |case| describe(Severity::Refusal(Refusal::Forbidden), case).remedy(&remedy));
    out.report_each(warned, |case| describe(Severity::Warning, case));
}

/// The term that `node` fails. For a DaemonSet's pod, its template decides.
fn mismatch(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<Mismatch> {
    let daemon_set = pod.daemon_set().and_then(|key| cx.facts.get::<DaemonSet>(&key).ok()?);
    let placement = daemon_set.map_or(&pod.placement, |daemon_set| &daemon_set.placement);
    placement.mismatch(&node.meta.name, &node.meta.labels)
}

fn is_guarded(pod: &Pod, cx: Context<'_>) -> bool {
    pod.daemon_set().is_none()
        && !pod.is_mirror()
        && !cx.excludes(&pod.meta.namespace)
        && (cx.config.node_labels.scope == PodScope::All || protect::is_protected(pod, cx).unwrap_or(false))
}

fn audit(pod: &Pod, cx: Context<'_>, out: &mut Decision) {
    let doom = |cx: Context<'_>| {
        let found =
            cx.node_of(pod)?.and_then(|node| Some((node.meta.key(Resource::Node), mismatch(pod, node, cx)?)));
        Ok(found)
    };
    let confirmed = doom(cx).and_then(|cached| if cached.is_some() { doom(cx.live()) } else { Ok(None) });
    match confirmed {
        Ok(None) => {}
        Ok(Some((node, term))) => {
            let message = format!(
                "pod {} needs {term}, which node {node} fails, so the kubelet's next restart kills it",
                pod.key()
            );
            let remedy = match term.remedy() {
                Some(labels) => format!("To save it: kubectl label node {node} --overwrite {labels}"),
                None => "No label can satisfy that: move the pod".into(),
            };
            out.report(Finding::warning(Code::PodDoomed, message).remedy(remedy).related(node));
        }
        Err(unknown) => {
            out.report(Finding::could_not_check(format_args!("the node of pod {}", pod.key()), &unknown))
        }
    }
}
