//! Hooks that fail, are skipped, or outlast a fault, and what is said about them.

use std::io::{Read, Write};
use std::net::TcpListener;

use holdfast_tests::{Calls, Fault, Tool, in_seconds};

use super::gate::{serves_through_its_hook, service};
use super::*;

#[test]
fn a_failing_http_step_says_why_in_status_in_delete_and_in_the_timeouts_event() {
    let s = Scenario::shared();
    let hook = json!({"http": {"port": "http"}, "timeout": "25s", "maxConcurrent": 3});
    let pods = start(&s, &on_free_port(&s, hooked(&s, DAEMON_SET, hook)), &s.add_nodes(3));
    let _endpoints = [Endpoint::answering(&pods[0], 500), Endpoint::answering(&pods[1], 404)];
    let errors = ["HTTP 500", "HTTP 404", "connection refused"];

    let deletions: Vec<_> =
        pods.iter().map(|pod| s.command(Tool::Holdfast).words(&format!("delete {pod}")).start()).collect();

    eventually("status shows each error", || {
        let table = s.cli("status").stdout;
        let shows = |(pod, error): (&Object, &str)| {
            table.lines().any(|row| row.contains(pod.name()) && row.contains(error))
        };
        require(pods.iter().zip(errors).all(shows), &table)
    });
    for ((pod, error), deletion) in pods.iter().zip(errors).zip(deletions) {
        deletion.finish().succeeds().saying(error);
        assert!(s.wait_for_event(pod, "HookTimedOut").text("/message").contains(error));
        let writes = s.writes_by_holdfast();
        let field = format!(r#"lastError\":\"{error}"#);
        let saying =
            writes.iter().filter(|write| write.code == 200 && write.body.to_string().contains(&field));
        assert_eq!(saying.count(), 1, "it is written when it changes, and not at each attempt");
    }
}

#[test]
fn status_shows_the_time_left_for_the_delay_rather_than_for_the_whole_hook() {
    let s = Scenario::shared();
    let pod = start_one(
        &s,
        &hooked(&s, DAEMON_SET, json!({"markPodNotReady": false, "delay": "30m", "timeout": "1h"})),
    );
    ask(&s, &pod);
    let held = wait_for_step(&s, &pod, "delay");

    let report: Value = serde_json::from_str(&s.cli("status -o json").stdout).unwrap();

    let end = time(&held, "since") + Duration::from_secs(30 * 60);
    assert_eq!(
        (&report["items"][0]["stepUntil"], &report["items"][0]["until"]),
        (&json!(end), &hold(&held)["deadline"])
    );
    let table = s.cli("status").stdout;
    assert!(["30m", "29m", "28m", "27m"].iter().any(|left| table.contains(&format!("   {left}"))), "{table}");
}

#[test]
fn a_pod_that_is_reported_unready_keeps_its_hook_and_one_whose_container_is_down_is_reported() {
    let s = Scenario::shared();
    let (set, nodes) = (manual(&s, DAEMON_SET, json!({})), s.add_nodes(3));
    let pods = start(&s, &set, &nodes);
    // The first is as a kubelet reports it that has just restarted.
    for ((pod, node), seconds_ago) in pods.iter().zip(&nodes).zip([0, 600]) {
        s.cluster().stop_kubelet(node);
        let mut status = s.get(pod)["status"].clone();
        status["containerStatuses"][0]["state"]["running"]["startedAt"] = in_seconds(-3600).into();
        for condition in status["conditions"].as_array_mut().unwrap() {
            if condition["type"] == "Ready" || condition["type"] == "ContainersReady" {
                (condition["status"], condition["lastTransitionTime"]) =
                    ("False".into(), in_seconds(-seconds_ago).into());
            }
        }
        s.patch_status(pod, status);
    }

    s.stop_container(&pods[2]);
    s.wait_until(&pods[2], "is down", |pod| !pod.is_ready());

    pods[..2].iter().for_each(|pod| ask(&s, pod));
    s.delete(&pods[2]);

    pods[..2].iter().for_each(|pod| _ = wait_for_step(&s, pod, "handlers"));
    let event = s.wait_for_event(&set, "HookSkipped");
    assert!(
        event.text("/message").contains(pods[2].name()) && event.text("/message").contains("not run"),
        "{event:?}"
    );
}

#[test]
fn hooks_outlast_faults_or_are_reported() {
    let fail_open = json!({"webhook": {"hookedPods": {"failurePolicy": "Ignore"}}});
    let s = Scenario::private().values(fail_open).fault_proxies().start();
    a_hook_that_is_skipped_is_reported_once_and_clean_up_is_not(&s.sibling());
    a_pod_that_went_while_the_watch_was_down_is_reported(&s.sibling());
    the_gate_stays_open_if_the_services_cannot_be_read(&s.sibling());
    with_no_leader_a_new_pod_becomes_ready_and_guards_its_namespace(&s.sibling());
}

fn a_hook_that_is_skipped_is_reported_once_and_clean_up_is_not(s: &Scenario) {
    let set = manual(s, DAEMON_SET, json!({}));
    let pods = start(s, &set, &s.add_nodes(5));
    let skipped = || s.holdfast().metric("holdfast_findings_total", &[("code", "HookSkipped")]);
    ask(s, &pods[0]);
    finish(s, &pods[0]);
    wait_for_state(s, &pods[0], READY);
    s.delete(&pods[0]);
    s.label(&pods[1], HOOKED, "false");
    s.delete(&pods[1]);
    ask(s, &pods[2]);
    wait_for_step(s, &pods[2], "handlers");

    // As when the API server calls a replica that has just been killed.
    s.holdfast().set_silent(true);
    std::thread::scope(|scope| pods[2..4].iter().for_each(|pod| _ = scope.spawn(|| s.delete(pod))));
    s.holdfast().set_silent(false);

    let reports = || {
        let events = s.events(&set).into_iter().filter(|event| event["reason"] == "HookSkipped");
        events.map(|event| event.text("/message").to_owned()).collect::<Vec<_>>()
    };
    eventually("both are reported", || {
        require(reports().len() == 2 && skipped() == 2.0, format_args!("{:?}", reports()))
    });
    for (pod, outcome) in pods[2..].iter().zip(["cut short", "not run"]) {
        assert!(
            reports().iter().any(|text| text.contains(pod.name()) && text.contains(outcome)),
            "{:?}",
            reports()
        );
    }
    s.kubectl(&format!("delete {set}")).succeeds();
    s.wait_until_gone(&pods[4]);
    holds_for(2 * A_WHILE, "nothing else is reported", || require(skipped() == 2.0, skipped()));
}

fn a_pod_that_went_while_the_watch_was_down_is_reported(s: &Scenario) {
    let set = manual(s, DAEMON_SET, json!({}));
    let [pod, other] = start(s, &set, &s.add_nodes(2)).try_into().unwrap();
    // That shows that the leader's watch has come as far as both pods running.
    ask(s, &other);
    wait_for_step(s, &other, "handlers");
    let inject = |calls: Calls, fault: Fault| -> Vec<_> {
        s.holdfast().replicas().iter().map(|it| it.proxy().inject(calls.clone(), fault.clone())).collect()
    };
    let watches = Calls::to("/api/v1/pods").containing("labelSelector=holdfast.dev%2Fhooked").watches();
    let _unheard = inject(watches.clone(), Fault::Stall);
    s.holdfast().set_silent(true);
    s.delete(&pod);
    s.holdfast().set_silent(false);
    s.wait_until_gone(&pod);

    let _expired = inject(watches.first(1), Fault::Expire);

    assert!(s.wait_for_event(&set, "HookSkipped").text("/message").contains(pod.name()));
}

fn the_gate_stays_open_if_the_services_cannot_be_read(s: &Scenario) {
    let set = manual(s, DAEMON_SET, json!({}));
    let pods = start(s, &set, &s.add_nodes(2));
    s.create(&service(&set, json!({})));
    let _failing = s.holdfast().leader().proxy().inject(Calls::to("/services"), Fault::Status(500));

    assert!(serves_through_its_hook(s, &pods[0]));

    assert!(s.wait_for_event(&pods[0], "HookStarted").text("/message").contains("could not read"));
}

fn with_no_leader_a_new_pod_becomes_ready_and_guards_its_namespace(s: &Scenario) {
    let replicas = s.holdfast().replicas();
    let _no_election: Vec<_> =
        replicas.iter().map(|it| it.proxy().inject(Calls::to("/leases"), Fault::Status(500))).collect();
    s.holdfast().leader().kill();
    s.holdfast().set_silent(false);

    let pod = start_one(s, &hooked(s, DAEMON_SET, json!({})));

    s.run(&crate::protect::protected(s, "db", &Object::new(NODE, node_of(&pod))));
    s.holdfast().wait_until_evictions_fail_closed(s.namespace());
    assert_eq!((pod.condition(GATE), s.holdfast().metric("holdfast_leader", &[])), (Some(true), 0.0));
}

#[test]
fn a_restart_of_the_api_server_cuts_no_call() {
    let s = Scenario::private().start();
    let set = on_free_port(&s, hooked(&s, DAEMON_SET, json!({"http": {"port": "http"}})));
    let pod = start_one(&s, &set);
    let port = pod["spec"]["containers"][0]["ports"][0]["containerPort"].as_u64().unwrap();
    let handler = TcpListener::bind(format!("{}:{port}", pod.text("/status/podIP"))).unwrap();
    handler.set_nonblocking(true).unwrap();
    set_image(&s, &set, NEXT_IMAGE);
    // The check that the port can be reached connects too, and sends nothing.
    let next_call = || {
        let mut connections = handler.incoming().map_while(Result::ok);
        connections.find(|mut call: &std::net::TcpStream| call.read(&mut [0; 1024]).unwrap() > 0)
    };
    let mut call = eventually("the pod is asked", || next_call().ok_or(String::from("not yet")));

    s.cluster().stop_api_server();
    eventually("the Lease has run out", || {
        require(s.holdfast().metric("holdfast_leader", &[]) == 0.0, "it has not")
    });
    s.cluster().start_api_server();
    s.holdfast().leader();
    call.write_all(Endpoint::reply(200).as_bytes()).unwrap();

    s.wait_for_event(&pod, "HookFinished");
    assert!(next_call().is_none(), "the pod was asked again");
    s.wait_until_gone(&pod);
}
