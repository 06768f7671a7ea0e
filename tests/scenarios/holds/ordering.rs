//! What the leader does itself keeps its order: its calls to one pod, and its writes and the plans that they wake.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::time::Instant;

use holdfast_tests::{Calls, Fault};

use super::disruption::budget;
use super::*;

/// Reads the head of the next request, and does not answer it. The trial of a new hook only connects.
fn next_request(listener: &TcpListener) -> (String, TcpStream) {
    eventually("the pod is called", || {
        let (stream, _) = listener.accept().map_err(|error| error.to_string())?;
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head = String::from_iter(lines.take_while(|line| !line.is_empty()));
        require(!head.is_empty(), "a connection with no request").map(|()| (head, stream))
    })
}

#[test]
fn cancel_is_called_only_once_the_call_that_it_cancels_has_had_time_to_land_and_is_closed() {
    let s = Scenario::shared();
    let http = json!({"port": "http", "path": "/drain", "cancel": {"path": "/resume"}});
    let pod = start_one(&s, &on_free_port(&s, manual(&s, DAEMON_SET, json!({"http": http}))));
    let port = &pod["spec"]["containers"][0]["ports"][0]["containerPort"];
    let listener = TcpListener::bind(format!("{}:{port}", pod.text("/status/podIP"))).unwrap();
    listener.set_nonblocking(true).unwrap();
    let asked_at = Instant::now();
    ask(&s, &pod);
    let (head, mut drain) = next_request(&listener);
    assert!(head.contains("/drain"), "{head}");

    s.cli(&format!("cancel {pod}")).succeeds();

    let (head, _resume) = next_request(&listener);
    assert!(head.contains("/resume"), "{head}");
    drain.set_nonblocking(true).unwrap();
    assert_eq!(drain.read(&mut [0]).ok(), Some(0), "the call that it cancels is still open");
    // A slow machine can only make this longer.
    assert!(asked_at.elapsed() >= Duration::from_secs(2), "the call had no time to land");
}

#[test]
fn a_hook_that_the_leader_cancels_gives_its_place_in_a_budget_to_another_workload() {
    let s = Scenario::private().replicas(1).fault_proxies().start();
    let nodes = s.add_nodes(2);
    // With no gate, neither hook changes the budget's own status.
    let [first, second] = [0, 1].map(|number| {
        let kind = BOTH_KINDS[number];
        let here = json!({"kubernetes.io/hostname": nodes[number].name()});
        let set = manual(&s, kind, json!({"markPodNotReady": false, "abandonAfter": "1h"}))
            .with(json!({"spec": {"template": {"spec": {"nodeSelector": here}}}}));
        start(&s, &set, &nodes[number..=number]).remove(0)
    });
    budget(&s, json!({}), 1, 2);
    s.set_cordoned(&nodes[0], true);
    s.try_evict(&first).refused(429).saying("[PodHeld]");
    wait_for_state(&s, &first, PREPARING);
    s.try_evict(&second).refused(429).saying("[PodHeld]");
    stays_at_step(&s, &second, "disruptionBudget");
    // So the answer to the leader's write comes before its watch event.
    let delay = Fault::Delay(Duration::from_secs(1));
    let _lag = s.holdfast().replica(0).proxy().inject(Calls::to("hooked").watches(), delay);

    s.set_cordoned(&nodes[0], false);

    wait_until_in_service(&s, &first);
    wait_for_state(&s, &second, PREPARING);
}
