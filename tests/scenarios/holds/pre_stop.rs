//! What the API server and the command line show of a hook that is also the pod's `preStop`. The real-kubelet suite
//! shows what its containers get.

use holdfast_tests::kind::DISRUPTION_BUDGET;
use holdfast_tests::{OtherWebhook, Recorder, Reply, User};

use super::*;

/// The author's grace period, and the same with the hook's `timeout` in it.
const OWN: u64 = 30;
const GROWN: u64 = 330;

/// A hook whose call comes only after the scenario's [`finish`], and is then answered.
fn calling(s: &Scenario, kind: Kind, fields: Value) -> Object {
    let hook = json!({"http": {"port": "http"}, "markPodNotReady": false, "order": ["handlers", "http"]});
    on_free_port(s, manual(s, kind, Object(hook).with(fields).0))
}

/// Takes a held pod to the end of its hook.
fn see_through(s: &Scenario, pod: &Object) {
    let _endpoint = Endpoint::answering(pod, 200);
    finish(s, pod);
    wait_for_state(s, pod, READY);
}

/// The members of a StatefulSet, which stay until their callers ask again.
fn members_after_their_hooks(
    s: &Scenario,
    count: usize,
    ask_once: fn(&User, &Object) -> Reply,
) -> Vec<Object> {
    let ring = calling(s, STATEFUL_SET, json!({"maxConcurrent": count, "removeAfterHook": false}));
    let pods = start_replicas(s, &ring.with(json!({"spec": {"podManagementPolicy": "Parallel"}})), count);
    pods.iter().for_each(|pod| _ = ask_once(s, pod).refused(429));
    pods.iter().for_each(|pod| see_through(s, pod));
    pods
}

/// The pod as its kubelet first saw it terminating.
#[track_caller]
fn as_removed(recorder: &Recorder, pod: &Object) -> Object {
    eventually(&format!("{pod} is terminating"), || {
        let mut versions = recorder.moments().into_iter().map(|moment| (*moment.pod).clone());
        versions.find(|seen| seen.uid() == pod.uid() && seen.is_terminating()).ok_or("it is not".into())
    })
}

#[track_caller]
fn grace_period(recorder: &Recorder, pod: &Object) -> u64 {
    as_removed(recorder, pod)["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap()
}

fn evict_with(s: &User, pod: &Object, options: Value) -> Reply {
    let eviction = Object::new(Kind::new("policy/v1", "Eviction"), pod.name());
    s.request("POST", &format!("{}/eviction", s.path(pod)), &eviction.with(json!({"deleteOptions": options})))
}

#[test]
fn the_callers_own_options_hold_and_its_request_succeeds() {
    let s = Scenario::shared();
    type DeleteOptions = fn(&Object) -> Value;
    let options: [(DeleteOptions, u64); 4] = [
        (|_| json!({}), OWN),
        (|pod| json!({"preconditions": {"uid": pod.uid()}}), OWN),
        (|_| json!({"gracePeriodSeconds": 100}), 100),
        (|pod| json!({"preconditions": {"resourceVersion": pod["metadata"]["resourceVersion"]}}), GROWN),
    ];
    let pods = members_after_their_hooks(&s, 2 * options.len(), User::try_delete);
    let recorder = s.record_pods();

    for (pair, (options, expected)) in pods.chunks(2).zip(options) {
        let [deleted, evicted] = [&pair[0], &pair[1]].map(|pod| s.get(pod));
        s.request("DELETE", &s.path(&deleted), &options(&deleted)).admitted().without_warnings();
        evict_with(&s, &evicted, options(&evicted)).admitted().without_warnings();

        assert_eq!([&deleted, &evicted].map(|pod| grace_period(&recorder, pod)), [expected; 2]);
        let was_evicted = |pod| as_removed(&recorder, pod).condition("DisruptionTarget") == Some(true);
        assert_eq!([&deleted, &evicted].map(was_evicted), [false, true]);
    }
}

#[test]
fn a_burst_of_deletes_and_evictions_all_get_the_authors_grace_period() {
    let s = Scenario::shared();
    let pods = members_after_their_hooks(&s, 24, User::try_delete);
    // They are slow to go. A caller whose pod has gone before its own request is carried out gets NotFound.
    let finalizers = |names: Value| {
        pods.iter().for_each(|pod| _ = s.patch(pod, json!({"metadata": {"finalizers": names}})));
    };
    finalizers(json!(["example.test/lingering"]));
    let recorder = s.record_pods();

    std::thread::scope(|scope| {
        for pair in pods.chunks(2) {
            scope.spawn(|| _ = s.try_delete(&pair[0]).admitted());
            scope.spawn(|| _ = s.try_evict(&pair[1]).admitted());
        }
    });

    assert_eq!(Vec::from_iter(pods.iter().map(|pod| grace_period(&recorder, pod))), [OWN; 24]);
    finalizers(json!(null));
}

#[test]
fn no_pod_goes_for_a_request_that_does_not_remove_it() {
    let s = Scenario::shared();
    let pod = members_after_their_hooks(&s, 1, User::try_delete).remove(0);

    s.dry_run().try_delete(&pod).admitted();
    evict_with(&s, &pod, json!({"dryRun": ["All"]})).admitted();
    evict_with(&s, &pod, json!({"preconditions": {"uid": "another"}})).refused(409);
    s.assert_alive(&pod);

    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "ring"}}});
    let budget = s.create(&Object::new(DISRUPTION_BUDGET, "ring").with(json!({"spec": spec})));
    s.wait_until(&budget, "is counted", |budget| budget["status"]["currentHealthy"] == 1);
    s.try_evict(&pod).refused(429).saying("disruption budget").without_warnings();
    s.assert_alive(&pod);

    let freeze = OtherWebhook::refusing_deletes(&s, &s.name("freeze"), |_| true);
    eventually("the other webhook is called", || s.dry_run().try_delete(&pod).having(403)).saying("frozen");
    s.try_delete(&pod).refused(403).saying("frozen");
    s.assert_alive(&pod);

    // First, since that refusal may have withdrawn the request, and a pod with no `cancel` is then replaced.
    s.label(&pod, "holdfast.dev/protect", "true");
    s.label(&pod, HOOKED, "false");
    drop(freeze);
    eventually("the other webhook has gone", || {
        let answer = s.dry_run().try_delete(&pod);
        require(answer.message().contains("[PodProtected]"), answer.message())
    });
    s.try_delete(&pod).refused(403).saying("[PodProtected]");
    s.assert_alive(&pod);
}

#[test]
fn a_forged_review_that_leaves_out_a_pods_protection_does_not_remove_it() {
    let s = Scenario::shared();
    let pod = members_after_their_hooks(&s, 1, User::try_delete).remove(0);
    s.label(&pod, "holdfast.dev/protect", "true");
    let mut unprotected = s.get(&pod);
    unprotected.0["metadata"]["labels"].as_object_mut().unwrap().remove("holdfast.dev/protect");

    crate::trust::forge(&s, &unprotected, "mallory");

    s.assert_alive(&pod);
}

#[test]
fn a_caller_is_admitted_with_a_warning_if_holdfast_may_not_remove_the_pod() {
    let s = Scenario::shared();
    let pod = members_after_their_hooks(&s, 1, User::try_delete).remove(0);
    let is_holdfast = |request: &Value| request["userInfo"]["username"].to_string().contains("holdfast");
    let _freeze = OtherWebhook::refusing_deletes(&s, &s.name("freeze"), is_holdfast);
    let namesake = s.acting_as("holdfast-namesake", &["system:masters"]).dry_run();
    eventually("the other webhook is called", || namesake.try_delete(&pod).having(403)).saying("frozen");
    let recorder = s.record_pods();

    s.try_delete(&pod).admitted().warning("[WriteFailed]").warning("keeps the grace period");

    assert_eq!(grace_period(&recorder, &pod), GROWN);
}

#[test]
fn holdfasts_own_removal_is_not_broken_off_when_it_outlasts_the_review() {
    let s = Scenario::shared();
    let pod = members_after_their_hooks(&s, 1, User::try_delete).remove(0);
    // It is slower than a review may be, and slower still for the caller. It refuses only the dry runs that show it is on.
    let _slow = OtherWebhook::refusing_deletes(&s, &s.name("slow"), |request| {
        let is_holdfast = request["userInfo"]["username"].to_string().contains("holdfast");
        if request["dryRun"] != true {
            std::thread::sleep(std::time::Duration::from_secs(if is_holdfast { 4 } else { 9 }));
        }
        request["dryRun"] == true && !is_holdfast
    });
    eventually("the other webhook is called", || s.dry_run().try_delete(&pod).having(403)).saying("frozen");
    let recorder = s.record_pods();

    // The pod may have gone by the time that this is carried out.
    _ = s.try_delete(&pod);

    assert_eq!(grace_period(&recorder, &pod), OWN);
}

#[test]
fn each_controller_and_a_caller_that_gives_up_leave_the_authors_grace_period() {
    let s = Scenario::shared();
    let workloads = [DAEMON_SET, DEPLOYMENT, STATEFUL_SET].map(|kind| calling(&s, kind, json!({})));
    let abandoned = s.sibling();
    let left = start_replicas(&abandoned, &calling(&abandoned, STATEFUL_SET, json!({})), 1);
    let recorders = [s.record_pods(), abandoned.record_pods()];
    ask(&abandoned, &left[0]);
    see_through(&abandoned, &left[0]);
    s.add_nodes(1);

    for workload in &workloads {
        let pod = s.wait_for_pods(&s.create(workload), 1).remove(0);
        assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], GROWN);
        let _endpoint = Endpoint::answering(&pod, 200);
        finish(&s, &pod);
        set_image(&s, workload, NEXT_IMAGE);
        assert_eq!(grace_period(&recorders[0], &pod), OWN, "{workload}");
    }
    assert_eq!(grace_period(&recorders[1], &left[0]), OWN);
}

#[test]
fn a_hook_that_times_out_leaves_the_kubelet_its_time_only_if_the_call_never_arrived() {
    let s = Scenario::shared();
    let hook =
        json!({"http": {"port": "http"}, "markPodNotReady": false, "timeout": "4s", "maxConcurrent": 2});
    let ring = on_free_port(&s, hooked(&s, STATEFUL_SET, hook));
    let pods = start_replicas(&s, &ring.with(json!({"spec": {"podManagementPolicy": "Parallel"}})), 2);
    let (_busy, recorder) = (Endpoint::answering(&pods[0], 503), s.record_pods());

    pods.iter().for_each(|pod| _ = s.try_delete(pod).refused(429));
    for pod in &pods {
        wait_for_state(&s, pod, READY);
        eventually("the pod may go", || s.try_delete(pod).having(200)).admitted();
    }

    assert_eq!([&pods[0], &pods[1]].map(|pod| grace_period(&recorder, pod)), [OWN, OWN + 4]);
}

#[test]
fn a_pod_that_kruise_deletes_after_its_hook_has_the_authors_grace_period() {
    let s = Scenario::shared();
    let pod = start_one(&s, &calling(&s, KRUISE_DAEMON_SET, json!({})));
    let recorder = s.record_pods();
    s.label(&pod, "lifecycle.apps.kruise.io/state", PREPARING);
    see_through(&s, &pod);

    s.acting_as("system:serviceaccount:kruise-system:kruise-manager", &["system:masters"]).delete(&pod);

    assert_eq!(grace_period(&recorder, &pod), OWN);
}

#[test]
fn while_holdfast_is_down_delete_now_is_short_and_a_missed_hook_is_left_to_the_kubelet() {
    let s =
        Scenario::private().values(json!({"webhook": {"hookedPods": {"failurePolicy": "Ignore"}}})).start();
    let web = calling(&s, DEPLOYMENT, json!({}));
    let pods = start_replicas(&s, &web, 2);
    let recorder = s.record_pods();
    s.holdfast().kill();

    s.cli(&format!("delete {} --now", pods[0])).succeeds();
    s.delete(&pods[1]);

    assert_eq!([&pods[0], &pods[1]].map(|pod| grace_period(&recorder, pod)), [OWN, GROWN]);
}

#[test]
fn a_skipped_hook_says_whether_the_kubelet_had_the_call() {
    for (has_pre_stop, words) in
        [(true, "the kubelet had the hook's call"), (false, "the kubelet did not have")]
    {
        let s = Scenario::shared();
        let ring = calling(&s, STATEFUL_SET, json!({"preStop": has_pre_stop}));
        let (pod, recorder) = (start_replicas(&s, &ring, 1).remove(0), s.record_pods());
        s.set_ready(&Object::new(NODE, node_of(&pod)), false);

        eventually("the pod goes with no hook", || s.dry_run().try_delete(&pod).having(200)).admitted();
        eventually("each replica knows that", || s.try_delete(&pod).having(200)).admitted();

        assert!(s.wait_for_event(&ring, "HookSkipped").text("/message").contains(words));
        assert_eq!(grace_period(&recorder, &pod), if has_pre_stop { GROWN } else { OWN });
    }
}

#[test]
fn apply_audit_and_explain_name_the_pods_that_lack_the_pre_stop_or_keep_an_old_one() {
    let s = Scenario::shared();
    let with = |call: Value| hooked(&s, DEPLOYMENT, Object(json!({"markPodNotReady": false})).with(call).0);
    let first = with(json!({"http": {"port": "http", "path": "/first"}}));
    let older = start_replicas(&s, &with(json!({})), 1).remove(0);
    let reports = |code: &str, pod: &Object| {
        for line in ["audit".to_owned(), format!("explain {first}")] {
            s.cli(&line).saying(code).saying(pod.name());
        }
    };
    let overriding = |web: &Object| s.try_patch(web, json!({"metadata": web["metadata"]}));

    overriding(&first).admitted().warning("[PreStopMissing]");
    assert!(!s.get(&first).annotation(EFFECTIVE).unwrap().contains("preStop"));
    reports("PreStopMissing", &older);

    eventually("new pods get the call", || {
        let copy = Object::new(POD, "copy").with(json!({"spec": older["spec"], "metadata": {
            "labels": older["metadata"]["labels"], "ownerReferences": older["metadata"]["ownerReferences"],
        }}));
        require(s.dry_run().create(&copy).annotation("holdfast.dev/pre-stop").is_some(), "not yet")
    });
    scale(&s, &first, 2);
    let newer = s.wait_for_pods(&first, 2).into_iter().find(|pod| pod.uid() != older.uid()).unwrap();
    overriding(&first).admitted().without_warnings();
    for call in [
        json!({"http": {"port": "http", "path": "/first", "method": "POST"}}),
        json!({"http": {"port": "http", "path": "/first"}, "reasons": ["scaleDown"]}),
        json!({"http": {"port": "http", "path": "/first"}, "preStop": false}),
        json!({"http": {"port": "http", "path": "/second"}}),
    ] {
        let is_post = call["http"]["method"] == "POST";
        let reply = overriding(&with(call));
        reply.admitted().warning("[StalePreStop]").warning(newer.name());
        assert_eq!(reply.warnings().concat().contains("[NoPreStop]"), is_post);
        reports("StalePreStop", &newer);
        overriding(&first).admitted();
    }

    s.label(&first, OPT_IN, None);
    s.wait_until(&newer, "is not hooked", |pod| pod.label(HOOKED).is_none());
    s.cli("audit").exits(1).saying("StalePreStop").saying(newer.name()).not_saying(older.name());
}
