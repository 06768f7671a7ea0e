//! Stories that need a cluster of their own: outages, other settings, and metrics that count exactly.

use holdfast_tests::Replica;

use super::history::{assert_hooked_then_removed, fewest_served};
use super::marks::assert_undone_by;
use super::removals::clean_up_passes;
use super::*;

/// Not killed, so that the next leader need not wait out the Lease.
fn stop_all(s: &Scenario) {
    s.holdfast().replicas().iter().filter(|replica| replica.is_running()).for_each(Replica::stop);
}

#[test]
fn holds_outlast_their_leader_and_an_outage() {
    let s = Scenario::private().values(json!({"shutdownDelay": "0s"})).start();
    a_new_leader_keeps_the_deadline(&s.sibling());
    what_happens_in_an_outage_is_repaired(&s.sibling());
    cleanup_frees_every_pod_that_it_may_write(&s.sibling());
}

fn a_new_leader_keeps_the_deadline(s: &Scenario) {
    let nodes = s.add_nodes(1);
    // One deadline passes while nobody leads, and the other is still far off.
    let timeouts = [(DAEMON_SET, "5m"), (KRUISE_DAEMON_SET, "8s")];
    let [patient, hasty] = timeouts.map(|(kind, timeout)| {
        let hook = json!({"markPodNotReady": false, "http": {"port": "http"}, "timeout": timeout});
        start(s, &on_free_port(s, hooked(s, kind, hook)), &nodes).remove(0)
    });
    let (endpoint, _silent) = (Endpoint::silent(&patient), Endpoint::silent(&hasty));
    let (leader, recorder) = (s.holdfast().leader(), s.record_pods());
    ask(s, &patient);
    eventually("the pod is asked", || require(endpoint.requests().len() == 1, "it is not"));
    let before = s.get(&patient);
    ask(s, &hasty);
    s.wait_until(&hasty, "has begun its hook", has_begun);

    leader.kill();

    eventually("the new leader asks again", || require(endpoint.requests().len() > 1, "it has not"));
    assert_eq!(hold(&s.get(&patient)), hold(&before));
    ask(s, &patient);
    s.wait_for_event(&hasty, "HookTimedOut");
    let moments = recorder.moments();
    let versions = moments.iter().map(|moment| &moment.pod).filter(|pod| pod.uid() == hasty.uid());
    let mut deadlines: Vec<_> =
        versions.filter(|pod| pod.label(STATE) == Some(PREPARING)).map(|pod| time(pod, "deadline")).collect();
    deadlines.dedup();
    assert_eq!(deadlines.len(), 1);
    assert!(time(&s.get(&hasty), "since") >= deadlines[0]);
}

fn what_happens_in_an_outage_is_repaired(s: &Scenario) {
    let nodes = s.add_nodes(3);
    let set = manual(s, DAEMON_SET, json!({"maxConcurrent": 2}));
    let pods = start(s, &set, &nodes);
    for pod in &pods[..2] {
        ask(s, pod);
        wait_for_step(s, pod, "handlers");
    }

    stop_all(s);
    s.label(&pods[0], HOOKED, "false");
    finish(s, &pods[1]);
    s.try_delete(&pods[2]).refused(500);
    s.delete(&s.label(&pods[2], HOOKED, "false"));
    s.wait_until_gone(&pods[2]);
    let kruise_set = manual(s, KRUISE_DAEMON_SET, json!({}));
    let mut missed = start(s, &kruise_set, &nodes);
    missed.push(eventually("the deleted pod is replaced", || {
        s.pods_of(&set).into_iter().find(|pod| node_of(pod) == nodes[2].name()).ok_or("not yet".into())
    }));
    assert!(missed.iter().all(|pod| pod.label(HOOKED).is_none()));
    assert_eq!(s.get(&kruise_set).annotation(EFFECTIVE), None);

    s.holdfast().start();

    wait_until_hooked(s, &missed);
    missed.iter().for_each(|pod| s.assert_alive(pod));
    let repaired = s.wait_until(&kruise_set, "has its hook", |set| set.annotation(EFFECTIVE).is_some());
    assert_eq!(repaired["spec"]["lifecycle"]["preDelete"]["labelsHandler"][HOOKED], "true");
    assert_eq!(wait_until_in_service(s, &pods[0]).label(HOOKED), Some("false"));
    wait_for_state(s, &pods[1], READY);
}

fn cleanup_frees_every_pod_that_it_may_write(s: &Scenario) {
    let set = manual(s, DAEMON_SET, json!({"maxConcurrent": 3}));
    let pods = start(s, &set, &s.add_nodes(3));
    for pod in &pods {
        ask(s, pod);
        wait_for_step(s, pod, "handlers");
    }
    let held_since = "holdfast.dev/held-since";
    s.annotate(&pods[1], held_since, &*holdfast_tests::in_seconds(0));
    stop_all(s);
    let binding = freeze(s, ("", "pods", "UPDATE"), &format!("object.metadata.name != '{}'", pods[0].name()));
    let patch = || s.dry_run().try_patch(&pods[0], json!({"metadata": {"labels": {"probe": ""}}}));
    eventually("the policy is in force", || patch().having(422)).saying("frozen");
    let is_clean = |pod: &Object| {
        let pod = wait_until_in_service(s, pod);
        assert_eq!((pod.label(HOOKED), pod.annotation(held_since)), (None, None));
    };

    s.cli("cleanup --wait 0s --force --namespace holdfast")
        .exits(2)
        .saying("1 object(s)")
        .saying(pods[0].name())
        .saying("frozen");
    pods[1..].iter().for_each(is_clean);
    assert_eq!(s.get(&set).annotation(EFFECTIVE), None);

    s.delete(&binding);
    eventually("the policy is gone", || patch().having(200)).admitted();
    s.cli("cleanup --wait 0s --force --namespace holdfast").succeeds();
    is_clean(&pods[0]);
}

#[test]
fn holds_follow_the_config() {
    let strict = json!({"timeout": "2s", "onTimeout": "hold"});
    let values = json!({
        "config": {"preDelete": {"profiles": {"strict": strict}}},
        "webhook": {"hookedPods": {"failurePolicy": "Fail"}},
        "shutdownDelay": "0s",
    });
    let s = Scenario::private().values(values).start();
    on_timeout_hold_keeps_the_pod_and_the_metrics_show_it(&s.sibling());
    the_override_works_with_holdfast_down_and_failing_closed(&s.sibling());

    let excluded = s.sibling();
    let configure = |config: Value| s.holdfast().reconfigure(json!({"config": config}));
    assert_undone_by(&excluded, |_| configure(json!({"exclude": {"namespaces": [excluded.namespace()]}})));

    assert_undone_by(&s.sibling(), |_| configure(json!({"preDelete": {"mode": "warn"}})));
    a_hook_is_previewed(&s.sibling());

    configure(json!({"preDelete": {"mode": "enforce"}}));
    // A disabled rule has fewer rights, which must still be enough to undo its work.
    assert_undone_by(&s.sibling(), |_| configure(json!({"preDelete": {"mode": "disabled"}})));
}

fn a_hook_is_previewed(s: &Scenario) {
    const PREVIEW: &str = r#"would be held for this hook: {"markPodNotReady":true,"delay":"7s""#;
    let set = hooked(s, DAEMON_SET, json!({"delay": "7s"}));
    let says = |reply: holdfast_tests::Reply| {
        assert!(
            reply.admitted().warnings().iter().any(|it| it.replace('\\', "").contains(PREVIEW)),
            "{reply}"
        );
    };
    says(s.dry_run().try_create(&set));
    let pods = start(s, &set, &s.add_nodes(2));
    says(s.try_delete(&pods[0]));
    says(s.try_evict(&pods[1]));
}

fn the_override_works_with_holdfast_down_and_failing_closed(s: &Scenario) {
    let pod = start_one(s, &manual(s, DAEMON_SET, json!({})));
    stop_all(s);

    s.try_delete(&pod).refused(500);
    s.label(&pod, HOOKED, "false");
    s.delete(&pod);

    s.holdfast().start();
}

fn on_timeout_hold_keeps_the_pod_and_the_metrics_show_it(s: &Scenario) {
    let pods = start(s, &manual(s, DAEMON_SET, json!({})).labelled(OPT_IN, "strict"), &s.add_nodes(2));
    let leader = s.holdfast().leader();
    let shows = |expected: [f64; 6]| {
        eventually(&format!("the metrics are {expected:?}"), || {
            let held = |state| leader.metric("holdfast_holds", &[("state", state)]);
            let plain = |name| leader.metric(name, &[]);
            let seen = [
                held(REQUESTED),
                held(PREPARING),
                held(READY),
                plain("holdfast_holds_overdue"),
                plain("holdfast_hook_timeouts_total"),
                plain("holdfast_hook_duration_seconds_count"),
            ];
            require(seen == expected.map(Some), format_args!("{seen:?}"))
        });
    };
    shows([0.0; 6]);

    ask(s, &pods[0]);
    assert_eq!(s.wait_for_event(&pods[0], "HookOverdue")["type"], "Warning");
    ask(s, &pods[1]);
    stays_at_step(s, &pods[0], "handlers");
    ask(s, &pods[0]);
    shows([1.0, 1.0, 0.0, 1.0, 1.0, 0.0]);

    finish(s, &pods[0]);
    shows([1.0, 0.0, 1.0, 0.0, 1.0, 1.0]);
    assert!(leader.metric("holdfast_hook_duration_seconds_sum", &[]) >= Some(2.0));
}

#[test]
fn where_all_controllers_share_one_user_rollouts_are_held_and_clean_up_is_not() {
    let values = json!({"webhook": {"hookedPods": {"failurePolicy": "Fail"}}, "shutdownDelay": "0s"});
    let s = Scenario::private().one_controller_user().values(values).start();
    let set = rolling(hooked(&s, DAEMON_SET, json!({"delay": "200ms"})), json!({"maxUnavailable": 2}));
    let old = start(&s, &set, &s.add_nodes(5));
    let recorder = s.record_pods();

    set_image(&s, &set, NEXT_IMAGE);
    s.wait_for_pods(&set, 5);

    let moments = recorder.moments();
    assert_hooked_then_removed(&moments, &old);
    assert!(fewest_served(&moments, &set) >= 3);
    let mut askers = moments.iter().map(|moment| hold(&moment.pod)["requestedBy"].clone());
    assert!(askers.any(|user| user == "system:kube-controller-manager"));
    clean_up_passes(&s);
    a_daemon_set_can_go_with_holdfast_down(&s.sibling());
}

fn a_daemon_set_can_go_with_holdfast_down(s: &Scenario) {
    let set = manual(s, DAEMON_SET, json!({}));
    let pod = start_one(s, &set);
    stop_all(s);

    s.delete(&set);

    s.wait_until_gone(&pod);
}
