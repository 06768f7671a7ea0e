//! The gate stays open wherever closing it would do worse than no hook.

use holdfast_tests::kind::{POD, SERVICE};

use super::disruption::budget;
use super::*;

const WOULD_DROP: &str = "GateWouldDropTraffic";

pub(super) fn service(set: &Object, fields: Value) -> Object {
    let spec = json!({"selector": {"app": set.name()}, "ports": [{"port": 80, "targetPort": "http"}]});
    Object::new(SERVICE, set.name()).with(json!({"spec": spec})).with(json!({"spec": fields}))
}

/// Starts the pod's hook, and returns whether the pod is still Ready at the hook's last step.
pub(super) fn serves_through_its_hook(s: &Scenario, pod: &Object) -> bool {
    ask(s, pod);
    wait_for_step(s, pod, "handlers").is_ready()
}

#[test]
fn the_last_ready_endpoint_stays_in_service_and_pods_that_are_preparing_count_as_gone() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({"maxConcurrent": 3}));
    let pods = start(&s, &set, &s.add_nodes(3));
    s.create(&service(&set, json!({})));

    pods.iter().for_each(|pod| ask(&s, pod));

    let mut serving: Vec<_> = pods.iter().map(|pod| wait_for_step(&s, pod, "handlers")).collect();
    serving.retain(Object::is_ready);
    let [last] = &serving[..] else { panic!("{serving:#?}") };
    let event = s.wait_for_event(last, WOULD_DROP);
    assert!(event.text("/message").contains("maxSurge") && event.text("/message").contains("preStop"));
    finish(&s, last);
    assert!(wait_for_state(&s, last, READY).is_ready());
    s.delete(last);
}

#[test]
fn only_an_endpoint_that_could_take_the_traffic_lets_the_gate_close() {
    let port = json!({"spec": {"containers": [{"name": "app", "image": "a", "ports": [{"name": "http", "containerPort": 80}]}]}});
    for (fields, other_node, other_fields, stays) in [
        (json!({}), 1, port.clone(), false),
        (json!({}), 1, json!({}), true),
        (json!({"internalTrafficPolicy": "Local"}), 1, port.clone(), true),
        (json!({"type": "NodePort", "externalTrafficPolicy": "Local"}), 1, port.clone(), true),
        (json!({"internalTrafficPolicy": "Local"}), 0, port, false),
        (json!({"publishNotReadyAddresses": true}), 1, json!({}), false),
    ] {
        let s = Scenario::shared();
        let nodes = [s.add_node("own", &[]), s.sibling().add_node("other", &[])];
        let set = manual(&s, DAEMON_SET, json!({}))
            .with(json!({"spec": {"template": {"metadata": {"labels": {"tier": "web"}}}}}));
        let pod = start(&s, &set, &nodes[..1]).remove(0);
        s.run(&s.pod("other", &nodes[other_node]).labelled("tier", "web").with(other_fields.clone()));
        s.create(
            &service(&set, json!({"selector": {"app": null, "tier": "web"}})).with(json!({"spec": fields})),
        );

        assert_eq!(serves_through_its_hook(&s, &pod), stays, "{fields} {other_node} {other_fields}");
    }
}

#[test]
fn opting_in_check_and_audit_warn_of_a_local_service_unless_the_rollout_surges() {
    for kind in BOTH_KINDS {
        let s = Scenario::shared();
        let set = hooked(&s, kind, json!({}));
        s.create(&service(&set, json!({"internalTrafficPolicy": "Local"})));
        let check = |set: &Object| {
            s.command(holdfast_tests::Tool::Holdfast).words("check -f -").stdin(set.0.to_string()).run()
        };

        check(&set).saying(WOULD_DROP);
        // A look-up that can only add a warning is left out when Holdfast is busy.
        eventually("opting in warns", || {
            let reply = s.dry_run().try_create(&set);
            require(reply.warnings().iter().any(|warning| warning.contains(WOULD_DROP)), reply)
        });
        s.create(&set);
        s.cli("audit").saying(WOULD_DROP);

        let surging = rolling(set.clone(), json!({"maxSurge": 1, "maxUnavailable": 0}));
        check(&surging).not_saying(WOULD_DROP);
        check(&hooked(&s, kind, json!({"markPodNotReady": false}))).not_saying(WOULD_DROP);
    }
}

#[test]
fn a_gated_pod_is_evicted_under_a_budget_that_wants_no_healthy_pod() {
    let s = Scenario::shared();
    let set = hooked(&s, DAEMON_SET, json!({"delay": "1s"}));
    let pod = start_one(&s, &set);
    budget(&s, set["spec"]["selector"].clone(), 0, 1);

    s.try_evict(&pod).refused(429).saying("[PodHeld]");

    assert!(wait_for_state(&s, &pod, READY).is_ready());
    s.try_evict(&pod).admitted();
}

#[test]
fn a_debug_copy_of_a_held_pod_becomes_ready() {
    let s = Scenario::shared();
    let pod = start_one(&s, &manual(&s, DAEMON_SET, json!({})));
    assert!(!serves_through_its_hook(&s, &pod));

    // The legacy profile keeps the labels, as does `--set-image` alone. The DaemonSet would adopt and delete that copy.
    s.kubectl(&format!("debug {pod} --profile=general --copy-to=copy --image={NEXT_IMAGE} --same-node"))
        .succeeds();
    assert_eq!(s.get(&Object::new(POD, "copy")).label(HOOKED), None);
    let held = s.get(&pod);
    let marks = json!({"labels": {STATE: held.label(STATE)}, "annotations": {HOLD: held.annotation(HOLD)}});
    s.create(&Object::new(POD, "marked").with(json!({"metadata": marks, "spec": held["spec"]})));

    for name in ["copy", "marked"] {
        s.wait_until(&Object::new(POD, name), "is in service", is_in_service);
    }
}

#[test]
fn a_udp_port_keeps_the_gate_open_for_a_hook_with_a_call_and_for_no_other() {
    let call = json!({"http": {"port": "http"}});
    for (protocol, address, hook, stays) in [
        ("UDP", "", &call, true),
        ("TCP", "", &call, false),
        ("UDP", "None", &call, false),
        ("UDP", "", &json!({}), false),
    ] {
        let s = Scenario::shared();
        let set = on_free_port(&s, manual(&s, DAEMON_SET, hook.clone()));
        let pod = start(&s, &set, &s.add_nodes(2)).remove(0);
        let _endpoint = Endpoint::answering(&pod, 200);
        s.create(&service(
            &set,
            json!({"clusterIP": address, "ports": [{"port": 53, "protocol": protocol}]}),
        ));

        assert_eq!(serves_through_its_hook(&s, &pod), stays, "{protocol} {address} {hook}");
        assert_eq!(s.wait_for_event(&pod, "HookStarted").text("/message").contains("UDP port"), stays);
    }
}
