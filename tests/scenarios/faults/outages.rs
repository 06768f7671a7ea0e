//! An API server that is down, refuses or hangs.

use std::thread;
use std::time::Duration;

use holdfast_tests::{
    Calls, Fault, Injected, Object, Replica, Scenario, eventually, holds_for, json, require, review,
};

use super::{job_naming, try_job, wait_for_cached_nodes};
use crate::trust::hooked;

#[test]
fn holdfast_answers_through_every_outage_and_recovers_with_no_restart() {
    let s = Scenario::private().fault_proxies().without_holdfast().start();
    let node = s.add_edge_node("edge");
    let pod = s.run(&s.pod("db", &node).labelled("holdfast.dev/protect", "true"));

    it_waits_for_an_api_server_that_is_down_at_start_up(&s);
    a_slow_look_up_blocks_no_other_request_and_is_answered_in_time(&s, &node);
    a_failed_look_up_is_never_called_missing(&s, &node, &pod);
    a_hold_outlasts_failed_writes(&s.sibling());
    it_answers_from_its_cache_while_the_api_server_is_away(&s, &node);
}

fn it_waits_for_an_api_server_that_is_down_at_start_up(s: &Scenario) {
    let replicas = s.holdfast().replicas();
    s.holdfast().apply_chart();
    s.cluster().stop_api_server();
    replicas.iter().for_each(Replica::launch);

    for replica in replicas {
        let tries = eventually("it has tried four lists", || {
            let times = replica.proxy().times(&Calls::to("/nodes").reads());
            require(times.len() >= 4, times.len()).map(|()| times)
        });
        assert!(tries[3] - tries[2] > Duration::from_millis(1400), "retries do not back off: {tries:?}");
        assert_eq!(["/healthz", "/readyz"].map(|probe| replica.get(probe).unwrap().0), [200, 503]);
    }

    s.cluster().start_api_server();
    replicas.iter().for_each(Replica::wait_until_ready);
    s.holdfast().wait_until_in_force();
    try_job(s, &s.name("absent")).refused(422).saying("[NodeNotFound]");
}

fn a_slow_look_up_blocks_no_other_request_and_is_answered_in_time(s: &Scenario, node: &Object) {
    let hanging = inject(s, &Calls::to("/nodes/").reads(), &Fault::Hold);
    thread::scope(|scope| {
        let slow = scope.spawn(|| try_job(s, &s.name("absent")));
        eventually("a look-up hangs", || require(hanging.iter().any(|fault| fault.hits() > 0), "none"));

        let body = review("CREATE", &job_naming(&[node.name()]), "someone").0.to_string();
        for replica in s.holdfast().replicas() {
            assert_eq!(replica.post("/validate", body.clone()).object()["response"]["allowed"], true);
        }

        assert!(!slow.is_finished(), "the other requests waited for the slow one");
        // The API server's own timeout would be a 500.
        slow.join().unwrap().refused(503).saying("[LookupFailed]").not_saying("[NodeNotFound]");
    });
}

fn a_failed_look_up_is_never_called_missing(s: &Scenario, node: &Object, pod: &Object) {
    for fault in [Fault::Status(403), Fault::Status(429), Fault::Status(500), Fault::Cut] {
        let failing = inject(s, &Calls::all(), &fault);
        try_job(s, &s.name("absent")).refused(503).saying("[LookupFailed]").not_saying("[NodeNotFound]");
        try_job(s, node.name()).admitted().without_warnings();
        s.try_delete(pod).refused(403).saying("[PodProtected]");
        s.try_evict(pod).refused(429).saying("[PodProtected]");
        assert!(s.holdfast().replicas().iter().all(Replica::is_ready), "{fault:?}");

        drop(failing);
        try_job(s, &s.name("absent")).refused(422).saying("[NodeNotFound]");
    }
}

fn a_hold_outlasts_failed_writes(s: &Scenario) {
    const STATE: &str = "holdfast.dev/state";
    let node = s.add_node("node", &[]);
    let set = s.create(&hooked(s, "agent", json!({"labelsHandler": {"busy": "true"}})));
    let pod = s.label(&s.wait_for_pods(&set, 1)[0], "busy", "true");
    let refuse_writes = |code| inject(s, &Calls::to(&s.path(&pod)).method("PATCH"), &Fault::Status(code));

    for code in [429, 500] {
        let _refused = refuse_writes(code);
        s.try_delete(&pod).refused(429).warning("[WriteFailed]");
    }
    s.try_delete(&pod).refused(429);
    s.wait_until(&pod, "has closed its gate", |pod| !pod.is_ready());

    let refused = refuse_writes(500);
    s.label(&pod, "busy", None);
    eventually("the leader tries again", || {
        let hits: usize = refused.iter().map(Injected::hits).sum();
        require(hits >= 2, hits)
    });
    s.try_delete(&pod).refused(429);
    drop(refused);
    s.wait_until(&pod, "has ended its hook", |pod| pod.label(STATE) == Some("ReadyToDelete"));
    s.delete(&pod);

    // A lack of rights is no passing fault.
    s.wait_until_gone(&pod);
    let pod = s.wait_for_pods(&set, 1).remove(0);
    let _forbidden = inject(s, &Calls::to(&s.path(&pod)).method("PATCH"), &Fault::Status(403));
    s.try_delete(&pod).admitted().warning("[HoldNotRecorded]");
    s.delete(&node);
}

fn it_answers_from_its_cache_while_the_api_server_is_away(s: &Scenario, node: &Object) {
    let (replicas, authorities) = (s.holdfast().replicas(), s.holdfast().ca_bundle());
    s.holdfast().leader();
    s.cluster().stop_api_server();

    eventually("the leader has stepped down", || {
        require(s.holdfast().metric("holdfast_leader", &[]) == 0.0, "it leads")
    });
    let last_contact = || s.holdfast().metric("holdfast_cache_last_contact_timestamp_seconds", &[]);
    let frozen = last_contact();
    holds_for(Duration::from_secs(1), "every replica is ready, and shows that its facts age", || {
        require(replicas.iter().all(Replica::is_ready) && last_contact() == frozen, last_contact())
    });
    for replica in replicas {
        let ask = |name: &str| {
            let body = review("CREATE", &job_naming(&[name]), "someone").0.to_string();
            replica.post_trusting(&authorities, "/validate", body).admitted().object()
        };
        assert_eq!(ask(node.name())["response"]["allowed"], true);
        assert_eq!(ask("absent")["response"]["status"]["code"], 503);
    }

    s.cluster().start_api_server();
    s.add_edge_node("later");
    replicas.iter().for_each(|replica| wait_for_cached_nodes(replica, 2));
    s.holdfast().leader();
    assert!(last_contact() > frozen);
    try_job(s, &s.name("absent")).refused(422).saying("[NodeNotFound]");
}

/// The same fault for every replica.
fn inject(s: &Scenario, calls: &Calls, fault: &Fault) -> Vec<Injected> {
    s.holdfast()
        .replicas()
        .iter()
        .map(|replica| replica.proxy().inject(calls.clone(), fault.clone()))
        .collect()
}
