//! Bad input is reported on the object. It wedges nothing and deletes nothing.

use holdfast_tests::in_seconds;

use super::history::assert_hooked_then_removed;
use super::*;

#[test]
fn an_undeclared_port_is_reported_and_never_called_and_the_rollout_goes_on() {
    let s = Scenario::shared();
    let set = on_free_port(&s, hooked(&s, DAEMON_SET, json!({"http": {"port": "admin"}})));
    s.dry_run().try_create(&set).admitted().warning("[UndeclaredPort]");
    let pod = start_one(&s, &set);
    let (endpoint, recorder) = (Endpoint::answering(&pod, 503), s.record_pods());

    set_image(&s, &set, NEXT_IMAGE);
    s.wait_for_pods(&set, 1);

    for object in [&set, &pod] {
        assert!(s.wait_for_event(object, "UndeclaredPort").text("/message").contains("admin"));
    }
    assert!(endpoint.requests().is_empty());
    assert_hooked_then_removed(&recorder.moments(), &[pod]);
}

/// Values for the state label and the hold annotation, and what the Event says of them.
fn unreadable_holds() -> Vec<(Option<&'static str>, Option<String>, &'static str)> {
    let finished = |fields| {
        let hold = json!({
            "version": 1, "requestedBy": "someone", "via": "controller", "waitingFor": "caller",
            "since": in_seconds(0), "deadline": in_seconds(600),
        });
        Some(Object(hold).with(fields).0.to_string())
    };
    vec![
        (Some(READY), finished(json!({"version": 2})), "version 2"),
        (Some(READY), Some("{\"version\": 1, \"via".into()), "damaged"),
        (Some(READY), None, "damaged"),
        (None, finished(json!({})), "damaged"),
        (Some("Later"), finished(json!({})), "not a state"),
        (Some(PREPARING), finished(json!({"waitingFor": "http", "deadline": null})), "do not fit"),
        (
            Some(PREPARING),
            finished(json!({"waitingFor": "delay", "since": in_seconds(86_400)})),
            "do not fit",
        ),
    ]
}

fn damage(s: &Scenario, pod: &Object, state: Option<&str>, hold: Option<String>) {
    s.patch(pod, json!({"metadata": {"labels": {STATE: state}, "annotations": {HOLD: hold}}}));
}

#[test]
fn an_unreadable_hold_is_reported_and_dropped_and_the_pod_stays() {
    let s = Scenario::shared();
    let cases = unreadable_holds();
    let pods = start(&s, &manual(&s, DAEMON_SET, json!({})), &s.add_nodes(cases.len()));

    for (pod, (state, hold, cause)) in pods.iter().zip(cases) {
        ask(&s, pod);
        wait_for_step(&s, pod, "handlers");

        damage(&s, pod, state, hold);

        let event = s.wait_for_event(pod, "HoldUnreadable");
        assert!(event["type"] == "Warning" && event.text("/message").contains(cause), "{event:?}");
        wait_until_in_service(&s, pod);
    }
}

#[test]
fn a_hold_that_is_damaged_in_mid_rollout_starts_over() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    set_image(&s, &set, NEXT_IMAGE);

    for (state, hold, _) in unreadable_holds().into_iter().take(2) {
        wait_for_step(&s, &pod, "handlers");
        damage(&s, &pod, state, hold);
    }

    stays_at_step(&s, &pod, "handlers");
    finish(&s, &pod);
    s.wait_for_pods(&set, 1);
}
