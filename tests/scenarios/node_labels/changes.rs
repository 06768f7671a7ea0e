//! What is refused, what is warned of, and what passes in silence.

use holdfast_tests::kind::DAEMON_SET;
use holdfast_tests::{Scenario, in_seconds, json};

use super::{DOOMED, labels, needing_ssd, requiring, term, try_relabel};
use crate::protect::{PROTECT, protected};

#[test]
fn removing_or_changing_a_label_that_a_protected_pod_selects_is_refused() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[("disk", "ssd")]);
    s.run(&needing_ssd(protected(&s, "db", &node)));

    for change in ["disk-", "disk=hdd --overwrite", "disk- --dry-run=server"] {
        s.kubectl(&format!("label node {} {change}", node.name()))
            .exits(1)
            .saying(DOOMED)
            .saying(&format!("{}/db needs nodeSelector disk=ssd", s.namespace()))
            .saying(&format!("kubectl cordon {}", node.name()));
    }
    let status = format!("{}/status", s.path(&node));
    s.request("PATCH", &status, &labels(json!({"disk": null}))).refused(403).saying(DOOMED);

    assert_eq!(s.get(&node).label("disk"), Some("ssd"));
    assert!(s.writes_by_holdfast().is_empty());
}

#[test]
fn each_operator_can_doom_a_pod_and_the_refusal_names_the_term() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[("zone", "a"), ("gpu", ""), ("cores", "8"), ("load", "2")]);
    let cases = [
        ("in", term("zone", "In", &["a", "b"]), json!({"zone": "c"}), "zone In (a, b)"),
        ("exists", term("gpu", "Exists", &[]), json!({"gpu": null}), "gpu Exists"),
        ("not-in", term("tier", "NotIn", &["spot"]), json!({"tier": "spot"}), "tier NotIn (spot)"),
        ("absent", term("old", "DoesNotExist", &[]), json!({"old": ""}), "old DoesNotExist"),
        ("more", term("cores", "Gt", &["4"]), json!({"cores": "4"}), "cores Gt 4"),
        ("less", term("load", "Lt", &["5"]), json!({"load": "low"}), "load Lt 5"),
    ];
    for (name, term, ..) in &cases {
        s.run(&protected(&s, name, &node).with(requiring(json!([term]))));
    }

    for (name, _, change, shown) in cases {
        let reply = try_relabel(&s, &node, change);
        reply.refused(403).saying(&format!("/{name} needs required node affinity {shown}"));
        assert_eq!(reply.message().matches(DOOMED).count(), 1, "{reply}");
    }
    let harmless = json!({"zone": "b", "gpu": "yes", "tier": "fixed", "cores": "5", "load": "4", "new": ""});
    try_relabel(&s, &node, harmless).admitted().without_warnings();
}

#[test]
fn a_change_is_silent_while_another_term_holds_or_no_live_pod_here_needs_the_label() {
    let s = Scenario::shared();
    let both = [("disk", "ssd"), ("zone", "a")];
    let (node, other) = (s.add_node("node", &both), s.add_node("other", &both));
    let either = json!([term("disk", "Exists", &[]), term("zone", "Exists", &[])]);
    s.run(&protected(&s, "either", &node).with(requiring(either)));
    let preferred = json!([{"weight": 1, "preference": term("disk", "Exists", &[])}]);
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
    s.run(&protected(&s, "prefers", &node).with(json!({"spec": {"affinity": affinity}})));
    s.run(&needing_ssd(protected(&s, "elsewhere", &other)));
    let finished = s.run(&needing_ssd(protected(&s, "finished", &node)));
    s.patch_status(&finished, json!({"phase": "Succeeded"}));
    let leaving = s.run(&needing_ssd(s.pod("leaving", &node)));
    s.cluster().stop_kubelet(&node);
    s.delete(&leaving);

    try_relabel(&s, &node, json!({"disk": null})).admitted().without_warnings();
    try_relabel(&s, &node, json!({"zone": null})).refused(403).saying("/either needs");
}

#[test]
fn an_unprotected_pod_gets_a_warning_and_then_an_event_with_the_label_that_saves_it() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[("disk", "ssd")]);
    let pod = s.run(&needing_ssd(s.pod("web", &node)));
    let lapsed = protected(&s, "lapsed", &node).annotated("holdfast.dev/protect-until", &in_seconds(-60));
    s.run(&needing_ssd(lapsed));

    try_relabel(&s, &node, json!({"disk": null}))
        .admitted()
        .warning("/web needs nodeSelector disk=ssd")
        .warning("/lapsed needs");

    let event = s.wait_for_event(&pod, "PodDoomed");
    assert_eq!((event.text("/type"), event.text("/action")), ("Warning", "CheckPlacement"));
    assert_eq!(event.text("/related/name"), node.name());
    // A pod that is doomed already is no reason to refuse anything, least of all its rescue.
    s.label(&pod, PROTECT, "true");
    try_relabel(&s, &node, json!({"rack": "7"})).admitted().without_warnings();
    let (_, rescue) = event.text("/message").split_once("To save it: kubectl ").unwrap();
    s.kubectl(rescue).succeeds().not_saying("Warning");
    assert_eq!(s.get(&node).label("disk"), Some("ssd"));
}

#[test]
fn a_cordoned_node_and_the_kubelet_only_get_a_warning() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[("disk", "ssd")]);
    s.run(&needing_ssd(protected(&s, "db", &node)));
    let kubelet = s.acting_as(&format!("system:node:{}", node.name()), &["system:nodes"]);
    let status = format!("{}/status", s.path(&node));

    kubelet.request("PATCH", &status, &labels(json!({"disk": "hdd"}))).admitted().warning(DOOMED);
    s.label(&node, "disk", "ssd");

    try_relabel(&s, &node, json!({"disk": null})).refused(403);
    s.kubectl(&format!("cordon {}", node.name())).succeeds();
    try_relabel(&s, &node, json!({"disk": null})).admitted().warning(DOOMED);
}

/// The controller replaces the pod's own affinity with its node's name, so only the template tells.
#[test]
fn a_daemon_sets_pod_gets_a_warning_and_its_controller_removes_it() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[("disk", "ssd")]);
    let mut template = requiring(json!([term("disk", "In", &["ssd"])]));
    template["metadata"] = json!({"labels": {PROTECT: "true"}});
    let set = s.create(&s.workload(DAEMON_SET, "agent").with(json!({"spec": {"template": template}})));
    let pod = s.wait_for_pods(&set, 1).remove(0);

    try_relabel(&s, &node, json!({"disk": null}))
        .admitted()
        .warning("disk In (ssd)")
        .warning("its DaemonSet would remove it");

    s.wait_until_gone(&pod);
}

#[test]
fn a_malformed_or_empty_term_matches_nothing_and_the_other_terms_still_count() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[("disk", "ssd"), ("cores", "8")]);
    let malformed = term("cores", "Gt", &["many"]);
    s.run(&protected(&s, "hopeless", &node).with(requiring(json!([malformed]))));
    s.run(&protected(&s, "db", &node).with(requiring(json!([malformed, {}, term("disk", "Exists", &[])]))));

    try_relabel(&s, &node, json!({"cores": null})).admitted().without_warnings();
    try_relabel(&s, &node, json!({"disk": null}))
        .refused(403)
        .saying("cores Gt many (invalid) or an empty term or disk Exists")
        .not_saying("hopeless");
}
