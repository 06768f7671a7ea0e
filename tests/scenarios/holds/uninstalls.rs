//! `cleanup` in the middle of a hook.

use holdfast_tests::Tool;

use super::*;

/// A StatefulSet on its way from 3 members to 1, whose last is busy with its hook.
fn shrinking(s: &Scenario) -> (Vec<Object>, [Endpoint; 2]) {
    let http = json!({"port": "http", "path": "/drain", "cancel": {"path": "/resume"}});
    let ring = on_free_port(s, hooked(s, STATEFUL_SET, json!({"http": http})));
    let members = start_replicas(s, &ring, 3);
    let endpoints = [1, 2].map(|index| Endpoint::answering(&members[index], 503));
    scale(s, &ring, 1);
    endpoints[1].wait_for_more_requests(1);
    (members, endpoints)
}

#[test]
fn it_waits_for_the_hook_that_runs_and_starts_no_other() {
    let s = Scenario::private().replicas(1).start();
    let (members, [next, busy]) = shrinking(&s);

    let mut cleanup = s.command(Tool::Holdfast).words("cleanup --call-pods").start();
    busy.wait_for_more_requests(6);
    assert!(cleanup.is_running());
    s.assert_alive(&members[2]);
    busy.answer(200);

    cleanup.finish().succeeds().not_saying("cut short");
    s.wait_until_gone(&members[2]);
    s.wait_until_gone(&members[1]);
    assert!(next.requests().is_empty() && !busy.requests().contains(&"GET /resume".into()));
}

#[test]
fn forced_it_names_the_hook_that_it_cuts_short_and_does_not_tell_that_pod_that_it_stays() {
    let s = Scenario::private().replicas(1).start();
    let (members, [_, busy]) = shrinking(&s);

    let cleaned = s.cli("cleanup --call-pods --wait 2s --force");

    cleaned.succeeds().saying(&format!("the hook of pod {}/ring-2 is cut short", s.namespace()));
    let reports = s.events_for(&Object::new(STATEFUL_SET, "ring"), "HookSkipped");
    let words = "ring-2 short; the kubelet had the hook's call";
    assert!(reports.iter().any(|event| event.text("/message").contains(words)), "{reports:#?}");
    s.wait_until_gone(&members[2]);
    assert!(!busy.requests().contains(&"GET /resume".into()));
}

#[test]
fn it_names_the_surplus_pods_that_had_yet_to_get_their_turn() {
    let s = Scenario::private().replicas(1).start();
    let web = manual(&s, DEPLOYMENT, json!({"maxConcurrent": 1}));
    start_replicas(&s, &web, 4);
    scale(&s, &web, 1);
    wait_for_hooks(&s, &web, 1);
    eventually("all of the surplus has been asked for", || {
        let held = s.list(POD, STATE);
        require(held.len() >= 3, summary(&held))
    });

    s.cli("cleanup --wait 0s").exits(1).saying("cut 3 preDelete hook(s) short").saying("waits for its turn");
    let cleaned = s.cli("cleanup --wait 0s --force");

    assert_eq!(cleaned.succeeds().stderr.matches("is cut short").count(), 3);
    assert_eq!(s.events_for(&web, "HookSkipped").len(), 3);
    s.wait_for_pods(&web, 1);
}

/// Argo CD runs a chart's `pre-delete` hooks for any deletion of its Application, and can wait for them for ever.
#[test]
fn the_values_for_gitops_leave_no_hook_for_a_deletion_and_cleanup_still_strands_no_pod() {
    let values = serde_saphyr::from_str(include_str!("../../../examples/values/gitops.yaml")).unwrap();
    let s = Scenario::private().replicas(1).values(values).start();
    let rendered = s.holdfast().template(Tool::Helm4).run();
    let hooks =
        rendered.succeeds().stdout.lines().filter_map(|line| line.trim().strip_prefix("helm.sh/hook:"));
    assert_eq!(Vec::from_iter(hooks.map(str::trim)), ["test"]);
    let web = manual(&s, DEPLOYMENT, json!({}));
    start_replicas(&s, &web, 2);
    scale(&s, &web, 1);
    wait_for_hooks(&s, &web, 1);

    s.cli("cleanup --namespace holdfast --name holdfast --wait 1s --force").succeeds();

    let pod = s.wait_for_pods(&web, 1).remove(0);
    assert!(controller(&pod) == "ReplicaSet" && is_in_service(&pod), "{pod:?}");
    assert_eq!(s.list(holdfast_tests::kind::VALIDATING_WEBHOOKS, ""), []);
}
