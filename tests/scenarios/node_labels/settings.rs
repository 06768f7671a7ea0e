//! Load, outages, failures, and other scopes and modes.

use holdfast_tests::kind::NODE;
use holdfast_tests::{Calls, Fault, Object, Scenario, eventually, in_seconds, json, require};

use super::{DOOMED, labels, needing_ssd, try_relabel};
use crate::protect::protected;

const FLEET: usize = 500;

/// The API server's own count of something about the node-labels webhook.
fn counted(s: &Scenario, metric: &str) -> usize {
    let metrics = s.request("GET", "/metrics", &json!(null));
    let name = format!("apiserver_admission_webhook_{metric}{{");
    let is_wanted = |line: &&str| line.starts_with(&name) && line.contains("node-labels.holdfast.dev");
    let series = metrics.admitted().body.lines().filter(is_wanted);
    series.map(|line| line.rsplit_once(' ').unwrap().1.parse::<usize>().unwrap()).sum()
}

/// The webhook's calls so far, and how many of them failed open.
fn calls(s: &Scenario) -> (usize, usize) {
    (counted(s, "request_total"), counted(s, "fail_open_count"))
}

/// How fast they are answered depends on the machine, so this takes the longest timeout that there is.
#[test]
fn a_whole_fleet_is_relabelled_at_once_and_no_call_fails_open() {
    let s = Scenario::private().values(json!({"webhook": {"nodeLabels": {"timeoutSeconds": 30}}})).start();
    let node = |number| Object::new(NODE, &format!("node-{number}")).labelled("disk", "ssd");
    let nodes: Vec<_> = (0..FLEET).map(node).collect();
    std::thread::scope(|scope| {
        for group in nodes.chunks(10) {
            scope.spawn(|| {
                group.iter().for_each(|node| _ = s.create(node));
                s.create(&needing_ssd(protected(&s, group[0].name(), &group[0])));
            });
        }
    });

    let paths: Vec<_> = nodes.iter().map(|node| s.path(node)).collect();
    let replies = s.cluster().patch_at_once(&paths, &labels(json!({"disk": "hdd"})));

    assert_eq!(calls(&s), (FLEET, 0));
    // A look-up that ran out of time would be admitted too, but with a warning.
    for (number, reply) in replies.iter().enumerate() {
        match number % 10 {
            0 => reply.refused(403).saying(&format!("/node-{number} needs")),
            _ => reply.admitted().without_warnings(),
        };
    }
}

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

    try_relabel(s, &node, json!({"disk": null})).admitted().warning("[LookupFailed]");

    // The second is the reconciler's, which has to try again.
    failing.wait_for_hits(2);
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
    let (before, failed_before) = calls(s);
    s.holdfast().set_silent(true);

    for beat in 0..20 {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": in_seconds(beat)});
        kubelet.patch_status(&node, json!({"conditions": [ready]}));
    }
    s.annotate(&node, "note", "not a label");
    s.label(&node, "disk", "ssd");
    s.patch(&node, json!({"spec": {"taints": [{"key": "busy", "effect": "PreferNoSchedule"}]}}));
    assert_eq!(calls(s), (before, failed_before));

    // A real change does go there, and is admitted when the timeout is up.
    try_relabel(s, &node, json!({"disk": null})).admitted();
    assert_eq!(calls(s), (before + 1, failed_before + 1));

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
