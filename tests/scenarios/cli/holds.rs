//! `holdfast status`, `delete` and `cancel`.

use std::time::{Duration, Instant};

use holdfast_tests::kind::POD;
use holdfast_tests::{Scenario, Tool, eventually, json, require};

use super::{PROTECT, STATE, hooked, reader, report, run_hooked, wait_for_state};

#[test]
fn status_shows_a_held_rollout_and_follows_it() {
    let s = Scenario::shared();
    let (node, reader) = (s.add_node("node", &[]), reader(&s));
    let set = hooked(&s, "agent", "{delay: 0s, dependents: {matchLabels: {app: client}}, timeout: 10m}");
    let pod = run_hooked(&s, &set, 1).remove(0);
    let client = s.run(&s.pod("client", &node).labelled("app", "client"));
    reader.cli("status").succeeds().saying("No pod is held or protected in namespace");
    let watch = reader.command(Tool::Holdfast).words("status --watch").start();
    watch.wait_for_output("WAITING FOR");

    s.patch(&set, set.clone().running("example.test/app:2").0);
    watch.wait_for_output("its dependents to leave the node");
    let entry = &report(reader.cli("status -o json").succeeds())["items"][0];
    for (field, value) in [
        ("pod", pod.name()),
        ("node", node.name()),
        ("state", "PreparingDelete"),
        ("requestedBy", "system:serviceaccount:kube-system:daemon-set-controller"),
        ("via", "controller"),
    ] {
        assert_eq!(entry[field], value);
    }
    assert!(entry["until"].as_str() > entry["since"].as_str());
    reader.within("default").cli("status").succeeds().not_saying(pod.name());
    reader.within("default").cli("status -A").succeeds().saying(pod.name()).saying(s.namespace());

    s.delete(&client);
    watch.wait_for_output("Released");
    s.wait_for_pods(&set, 1);
    let output = watch.output();
    let rows = output.lines().filter(|row| row.starts_with(pod.name()));
    let states: Vec<_> = rows.filter_map(|row| row.split_whitespace().nth(2).map(String::from)).collect();
    assert!(
        states.ends_with(&["PreparingDelete", "ReadyToDelete", "Released"].map(String::from)),
        "{states:?}"
    );
}

#[test]
fn delete_sees_a_forty_second_hook_through() {
    let s = Scenario::shared();
    s.add_node("node", &[]);
    let pod = run_hooked(&s, &hooked(&s, "agent", "delay: 40s"), 1).remove(0);
    let user =
        s.user("deleter", json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "delete"]}]));

    let start = Instant::now();
    let outcome = user.cli(&format!("delete pod/{}", pod.name()));
    outcome.succeeds().saying("PreparingDelete: waiting for the hook's delay").saying("deleted");
    assert!(start.elapsed() >= Duration::from_secs(40));
    assert_eq!(s.try_get(&pod).code, 404);
    let deletions =
        s.writes().into_iter().filter(|write| write.verb == "delete" && !write.dry_run && write.code == 200);
    assert_eq!(deletions.map(|write| write.user).next(), Some(s.name("deleter")));
}

#[test]
fn cancel_puts_a_pod_back_in_service_and_stops_a_waiting_delete() {
    let s = Scenario::shared();
    s.add_node("node", &[]);
    let pod = run_hooked(&s, &hooked(&s, "agent", "delay: 4m"), 1).remove(0);
    s.cli(&format!("cancel {pod}")).succeeds().saying("is not held");

    s.cli(&format!("delete {pod} --timeout 5s")).exits(1).saying("the time is up").saying("holdfast cancel");
    let delete = s.command(Tool::Holdfast).words(&format!("delete {pod}")).start();
    delete.wait_for_output("PreparingDelete");
    s.wait_until(&pod, "is out of service", |pod| !pod.is_ready());
    reader(&s).cli(&format!("cancel {pod}")).exits(2).saying("cannot patch");

    s.cli(&format!("cancel pod {}", pod.name())).succeeds().saying("back in service");
    delete.finish().exits(1).saying("its hold was cancelled");
    s.wait_until(&pod, "is in service", |pod| pod.is_ready() && pod.label(STATE).is_none());
    s.wait_for_event(&pod, "HoldCancelled");
    s.assert_alive(&pod);
}

#[test]
fn delete_now_skips_the_hook_but_no_other_guard() {
    let s = Scenario::shared();
    s.add_node("node", &[]);
    let pod = run_hooked(&s, &hooked(&s, "agent", "delay: 4m"), 1).remove(0);

    s.label(&pod, PROTECT, "true");
    for flag in ["", "--now"] {
        s.cli(&format!("delete {pod} {flag}")).exits(1).saying("[PodProtected]");
    }
    assert_eq!(s.get(&pod).label("holdfast.dev/hooked"), Some("true"));
    s.label(&pod, PROTECT, None);
    reader(&s).cli(&format!("delete {pod}")).exits(2).saying("cannot delete resource \"pods\"");

    s.try_evict(&pod).refused(429);
    wait_for_state(&s, &pod, "PreparingDelete");
    s.cli(&format!("delete {pod} --now")).succeeds();
    eventually("the pod is replaced", || {
        let pods = s.list(POD, "");
        require(pods.len() == 1 && pods[0].uid() != pod.uid(), format_args!("{pods:?}"))
    });
    s.cli(&format!("delete {pod}")).exits(2).saying("does not exist");
}
