//! Putting Holdfast's marks on pods, and taking them off again.

use super::*;

#[test]
fn a_new_pod_is_born_with_its_label_and_gate_and_keeps_its_own_gates() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let own = json!({"conditionType": "example.test/own"});
    let recorder = s.record_pods();

    let set = s.create(
        &hooked(&s, DAEMON_SET, json!({}))
            .with(json!({"spec": {"template": {"spec": {"readinessGates": [own]}}}})),
    );

    eventually("the gate is open", || {
        let pods = s.pods_of(&set);
        require(pods.iter().any(|pod| pod.condition(GATE) == Some(true)), format_args!("{pods:#?}"))
    });
    let born = &recorder.moments()[0].pod;
    assert_eq!(born.label(HOOKED), Some("true"));
    assert_eq!(born.items("/spec/readinessGates"), [own, json!({"conditionType": GATE})]);
}

#[test]
fn running_pods_of_both_kinds_are_adopted_when_their_namespace_opts_in() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(2);
    let plain = |kind| manual(&s, kind, json!({})).with(json!({"metadata": {"labels": null}}));
    let pods = BOTH_KINDS.map(|kind| start(&s, &plain(kind), &nodes));
    let stranger = s.run(&s.pod("stranger", &nodes[0]));

    s.label(&s.own_namespace(), OPT_IN, "default");

    for pods in &pods {
        wait_until_hooked(&s, pods);
        ask(&s, &pods[0]);
        assert!(wait_for_step(&s, &pods[0], "handlers").is_ready(), "a running pod cannot be given a gate");
        assert!(s.wait_for_event(&pods[0], "HookStarted").text("/message").contains("no readiness gate"));

        s.label(&pods[1], HOOKED, None);
        wait_until_hooked(&s, pods);
    }
    assert_eq!(s.get(&stranger).label(HOOKED), None);
}

#[test]
fn opting_out_in_mid_hook_undoes_everything() {
    let s = Scenario::shared();
    assert_undone_by(&s, |sets| {
        s.label(&sets[0], OPT_IN, None);
        s.label(&sets[1], OPT_IN, "disabled");
    });
}

/// `change` meets a DaemonSet of each kind, each with one pod in mid-hook and one at rest.
pub(super) fn assert_undone_by(s: &Scenario, change: impl FnOnce(&[Object; 2])) {
    let nodes = s.add_nodes(2);
    let sets = BOTH_KINDS.map(|kind| manual(s, kind, json!({})));
    let pods = sets.each_ref().map(|set| start(s, set, &nodes));
    for pods in &pods {
        ask(s, &pods[0]);
        wait_for_step(s, &pods[0], "handlers");
    }

    change(&sets);

    for (set, pods) in sets.iter().zip(&pods) {
        let stored = s.wait_until(set, "has no hook", |set| set.annotation(EFFECTIVE).is_none());
        assert_eq!(stored.annotation("holdfast.dev/pre-delete-injected"), None);
        assert_eq!(stored["spec"]["lifecycle"], Value::Null);
        for pod in pods {
            s.wait_until(pod, "is not hooked", |pod| pod.label(HOOKED).is_none());
            assert_eq!(wait_until_in_service(s, pod).condition(GATE), Some(true));
        }
        s.wait_for_event(&pods[0], "HoldCancelled");
        s.delete(&pods[1]);
    }
}

#[test]
fn the_override_drops_the_hold_frees_the_turn_and_is_never_overwritten() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pods = start(&s, &set, &s.add_nodes(2));
    for (pod, step) in pods.iter().zip(["handlers", "turn"]) {
        ask(&s, pod);
        wait_for_step(&s, pod, step);
    }

    s.kubectl(&format!("label {} {HOOKED}=false --overwrite", pods[0])).succeeds();

    wait_until_in_service(&s, &pods[0]);
    wait_for_step(&s, &pods[1], "handlers");
    s.dry_run().try_evict(&pods[0]).admitted();

    s.label(&set, OPT_IN, None);
    s.wait_until(&pods[1], "is not hooked", |pod| pod.label(HOOKED).is_none());
    s.label(&set, OPT_IN, "default");
    wait_until_hooked(&s, &pods[1..]);
    assert_eq!(s.get(&pods[0]).label(HOOKED), Some("false"));
    s.delete(&pods[0]);
}

#[test]
fn the_override_lets_a_rollout_go_on() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    set_image(&s, &set, NEXT_IMAGE);
    wait_for_step(&s, &pod, "handlers");

    s.label(&pod, HOOKED, "false");

    assert_eq!(s.wait_for_pods(&set, 1)[0].label(HOOKED), Some("true"));
}
