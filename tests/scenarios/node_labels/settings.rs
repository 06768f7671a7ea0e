//! Outages, failures, and other scopes and modes.

use holdfast_tests::{Calls, Fault, Scenario, eventually, in_seconds, json, require};

use super::{DOOMED, needing_ssd, try_relabel};
use crate::protect::protected;

#[test]
fn the_guard_follows_failures_outages_and_the_config() {
    let s = Scenario::private().replicas(1).fault_proxies().start();

    a_failed_lookup_admits_the_change_and_says_so(&s);
    a_pod_that_was_doomed_during_an_outage_gets_an_event(&s.sibling());
    heartbeats_never_reach_the_webhook(&s.sibling());
    scope_all_guards_every_pod_and_warn_mode_none(&s.sibling());
}

fn a_failed_lookup_admits_the_change_and_says_so(s: &Scenario) {
    let node = s.add_node("node", &[("disk", "ssd")]);
    let pod = s.run(&needing_ssd(protected(s, "db", &node)));
    let failing = s.holdfast().replica(0).proxy().inject(Calls::to("spec.nodeName"), Fault::Status(500));

    let unchecked = || s.holdfast().metric("holdfast_admitted_unchecked_total", &[("subject", "Node")]);

    // A pod that is known to be protected needs no look-up.
    eventually("the pod is known", || try_relabel(&s.dry_run(), &node, json!({"disk": null})).having(403))
        .saying(DOOMED);
    s.label(&pod, "holdfast.dev/protect", None);
    eventually("the pod is forgotten", || {
        try_relabel(&s.dry_run(), &node, json!({"disk": null})).having(200)
    })
    .admitted();
    let hits = failing.hits();
    assert_eq!(unchecked(), 0.0);
    try_relabel(s, &node, json!({"disk": null})).admitted().warning("[LookupFailed]");
    assert_eq!(unchecked(), 1.0);

    // The second is the reconciler's, which has to try again.
    failing.wait_for_hits(hits + 2);
    failing.lift();
    s.wait_for_event(&pod, "PodDoomed");
}

fn a_pod_that_was_doomed_during_an_outage_gets_an_event(s: &Scenario) {
    let node = s.add_node("node", &[("disk", "ssd")]);
    let pod = s.run(&needing_ssd(protected(s, "db", &node)));
    s.holdfast().replica(0).stop();

    try_relabel(s, &node, json!({"disk": null})).admitted();
    s.holdfast().start();

    let event = s.wait_for_event(&pod, "PodDoomed");
    let rescue = format!("kubectl label node {} --overwrite disk=ssd", node.name());
    assert!(event.text("/message").ends_with(&rescue), "{event:?}");
}

fn heartbeats_never_reach_the_webhook(s: &Scenario) {
    let charts_own_timeout = json!({"webhook": {"nodeLabels": {"timeoutSeconds": null}}});
    s.holdfast().reconfigure(charts_own_timeout);
    let node = s.add_node("node", &[("disk", "ssd")]);
    s.run(&needing_ssd(protected(s, "db", &node)));
    let kubelet = s.acting_as(&format!("system:node:{}", node.name()), &["system:nodes"]);
    let (before, failed_before) = s.calls_of_webhook("node-labels");
    s.holdfast().set_silent(true);

    for beat in 0..20 {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": in_seconds(beat)});
        kubelet.patch_status(&node, json!({"conditions": [ready]}));
    }
    s.annotate(&node, "note", "not a label");
    s.label(&node, "disk", "ssd");
    s.patch(&node, json!({"spec": {"taints": [{"key": "busy", "effect": "PreferNoSchedule"}]}}));
    assert_eq!(s.calls_of_webhook("node-labels"), (before, failed_before));

    // A real change does go there, and is admitted when the timeout is up.
    try_relabel(s, &node, json!({"disk": null})).admitted();
    assert_eq!(s.calls_of_webhook("node-labels"), (before + 1, failed_before + 1));

    s.holdfast().set_silent(false);
    s.holdfast().reconfigure(json!({"webhook": {"nodeLabels": {"timeoutSeconds": 10}}}));
}

fn scope_all_guards_every_pod_and_warn_mode_none(s: &Scenario) {
    let (node, system_node) = (s.add_node("node", &[("disk", "ssd")]), s.add_node("dns", &[("disk", "ssd")]));
    s.run(&needing_ssd(s.pod("web", &node)));
    s.run(&needing_ssd(s.pod("dns", &system_node).in_namespace("kube-system")));
    let remove = |node| try_relabel(&s.dry_run(), node, json!({"disk": null}));

    s.holdfast().reconfigure(json!({"config": {"nodeLabels": {"scope": "all"}}}));
    eventually("the plain pod is guarded", || remove(&node).having(403)).saying("/web needs");
    remove(&system_node).admitted().warning("kube-system/dns needs");

    s.holdfast().reconfigure(json!({"config": {"nodeLabels": {"mode": "warn"}}}));
    eventually("the rule only warns", || remove(&node).having(200)).warning(DOOMED);

    s.holdfast().reconfigure(json!({"config": {"nodeLabels": {"mode": "audit"}}}));
    eventually("the rule is silent", || {
        let reply = remove(&node);
        require(reply.admitted().warnings().is_empty(), reply)
    });
}
