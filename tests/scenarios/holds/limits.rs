//! The administrator's limits bind, for hooks that exist and for those that run.

use super::drains::drained;
use super::*;

#[test]
fn lowering_max_timeout_ends_a_tenants_hold_on_a_drain_and_shortens_the_next() {
    let s = Scenario::private().replicas(1).start();
    let (nodes, set) = (s.add_nodes(2), drained(&s, "first", json!({"timeout": "1h"})));
    let pods = start(&s, &set, &nodes);
    let drain = s.drain(&nodes[0]);
    stays_at_step(&s, &pods[0], "handlers");

    s.holdfast().reconfigure(json!({"config": {"preDelete": {"maxTimeout": "3s"}}}));

    drain.finish().succeeds();
    s.drain(&nodes[1]).finish().succeeds();
    pods.iter().for_each(|pod| _ = s.wait_for_event(pod, "HookTimedOut"));
    assert!(s.wait_for_event(&set, "InvalidOverrides").text("/message").contains("(3s); it is cut to that"));
    assert!(s.get(&set).annotation(EFFECTIVE).unwrap().contains(r#""timeout":"3s""#));
}

#[test]
fn an_effective_hook_that_a_tenant_wrote_gets_nothing_that_only_a_profile_may_say() {
    let s = Scenario::shared();
    let written = json!({"onTimeout": "hold", "failurePolicy": "Fail", "timeout": "100h"});
    let web = s
        .workload(DEPLOYMENT, "web")
        .annotated(OVERRIDES, "not: valid")
        .annotated(EFFECTIVE, &written.to_string());
    s.create(&web);

    let hook: Value =
        serde_json::from_str(s.label(&web, OPT_IN, "default").annotation(EFFECTIVE).unwrap()).unwrap();

    assert_eq!(
        json!([hook["onTimeout"], hook["failurePolicy"], hook["timeout"]]),
        json!(["proceed", null, "1h"])
    );
}

#[test]
fn dependents_that_no_drain_removes_get_a_warning() {
    let s = Scenario::shared();
    let labels = json!({"spec": {"template": {"metadata": {"labels": {"role": s.namespace()}}}}});
    s.create(&s.workload(DAEMON_SET, "proxy").with(labels));
    let with = |selector| s.dry_run().try_create(&drained(&s, "first", json!({"dependents": selector})));

    with(json!({})).admitted().warning("[DependentsNeverLeave] dependents selects the drain's own marker");
    with(json!({"matchLabels": {"role": s.namespace()}})).admitted().warning("the pods of a DaemonSet");
    with(json!({"matchLabels": {"role": "client"}})).admitted().without_warnings();
}

#[test]
fn hooks_and_drain_hooks_work_only_in_the_namespaces_that_are_selected_for_them() {
    let selectors = json!({"namespaceSelector": {"matchLabels": {"hooks": "yes"}}, "drainNamespaceSelector": {"matchLabels": {"drains": "yes"}}});
    let s = Scenario::private().replicas(1).values(json!({"config": {"preDelete": selectors}})).start();
    let (node, set) = (s.add_node("node", &[]), drained(&s, "first", json!({})));
    s.try_create(&set)
        .admitted()
        .warning("[KeyHasNoEffect]")
        .warning("preDelete.namespaceSelector leaves out");
    let pod = s.wait_for_pods(&set, 1).remove(0);
    s.dry_run().try_delete(&pod).admitted();

    s.label(&s.own_namespace(), "hooks", "yes");
    wait_until_hooked(&s, std::slice::from_ref(&pod));
    ask(&s.dry_run(), &pod);
    s.cli("audit").exits(1).saying("onDrain has no effect");
    s.drain(&node).finish().succeeds().not_saying("evicting");
    s.set_cordoned(&node, false);

    s.label(&s.own_namespace(), "drains", "yes");
    s.wait_until(&set, "has onDrain", |set| {
        set.annotation(EFFECTIVE).is_some_and(|it| it.contains("onDrain"))
    });
    let drain = s.drain(&node);
    wait_for_step(&s, &pod, "handlers");
    s.label(&s.own_namespace(), "hooks", None);
    drain.finish().succeeds();
    wait_until_in_service(&s, &pod);
}

#[test]
fn the_values_for_production_hold_nothing_under_warn_and_then_keep_a_member_that_has_data() {
    let values: Value =
        serde_saphyr::from_str(include_str!("../../../examples/values/production.yaml")).unwrap();
    let s = Scenario::private().replicas(1).values(values).start();
    let ring = manual(&s, STATEFUL_SET, json!({})).labelled(OPT_IN, "data");
    let members = start_replicas(&s, &ring, 3);
    scale(&s, &ring, 2);
    s.wait_until_gone(&members[2]);
    s.wait_for_event(&ring, "PodHeld");
    s.cli("audit -A").succeeds();

    s.holdfast().reconfigure(json!({"config": {"mode": "enforce"}}));
    s.wait_until(&members[1], "fails closed", |pod| pod.label("holdfast.dev/failure-policy").is_some());
    s.holdfast().kill();

    s.try_delete(&members[1]).refused(500);
}

#[test]
fn a_profile_can_be_named_only_in_the_namespaces_that_it_selects() {
    let data = json!({"onTimeout": "hold", "namespaceSelector": {"matchLabels": {"team": "data"}}});
    let values = json!({"config": {"preDelete": {"profiles": {"data": data}}}});
    let s = Scenario::private().replicas(1).values(values).start();
    let ring = s.workload(STATEFUL_SET, "ring").labelled(OPT_IN, "data");
    let offered = "Name one of: default, disabled";
    s.try_create(&ring).refused(422).saying("[ProfileNotAllowed]").saying(offered);
    s.try_create(&ring.clone().labelled(OPT_IN, "dtaa")).refused(422).saying(offered);

    s.label(&s.own_namespace(), "team", "data");

    let widened = ring.clone().annotated(OVERRIDES, "namespaceSelector: {}");
    s.try_create(&widened).refused(422).saying("namespaceSelector: only a profile may set it");
    let effective = s.create(&ring).annotation(EFFECTIVE).unwrap().to_owned();
    assert!(effective.contains(r#""onTimeout":"hold""#) && !effective.contains("team"), "{effective}");

    s.label(&s.own_namespace(), "team", None);

    s.wait_until(&ring, "no longer holds past its deadline", |ring| {
        ring.annotation(EFFECTIVE).is_some_and(|hook| hook.contains(r#""onTimeout":"proceed""#))
    });
    s.cli("audit").exits(1).saying("[ProfileNotAllowed]");
}
