//! A scale-down asks a large Deployment's pods over a bounded number of connections.

use std::net::TcpListener;

use holdfast_tests::kind::DEPLOYMENT;
use holdfast_tests::{Scenario, json};

use super::start;

#[test]
fn a_scale_down_of_1000_silent_pods_opens_128_connections_and_goes_on() {
    let (_machine, s) = start(Scenario::private().replicas(1));
    s.add_nodes(10);
    let port = s.cluster().sandbox().reserve_port().port();
    let hook = json!({"delay": "0s", "markPodNotReady": false, "idle": {"http": {"port": port}}});
    let mut workers = s.workload(DEPLOYMENT, "workers").with(json!({"spec": {"replicas": 0}}));
    workers.0["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"] = port.into();
    s.create(
        &workers
            .clone()
            .labelled("holdfast.dev/pre-delete", "default")
            .annotated("holdfast.dev/pre-delete-overrides", &hook.to_string()),
    );
    for count in (200..=1000).step_by(200) {
        s.patch(&workers, json!({"spec": {"replicas": count}}));
        s.wait_until(&workers, "is available", |it| it["status"]["availableReplicas"] == count);
    }
    // The kernel completes each connection, and nobody answers.
    let listen = |pod: &holdfast_tests::Object| TcpListener::bind((pod.text("/status/podIP"), port)).unwrap();
    let listeners = Vec::from_iter(s.pods_of(&workers).iter().map(listen));

    s.patch(&workers, json!({"spec": {"replicas": 990}}));

    s.wait_for_pods(&workers, 990);
    let has_request = |listener: &&TcpListener| {
        listener.set_nonblocking(true).unwrap();
        listener.incoming().map_while(Result::ok).any(|stream| stream.peek(&mut [0]).unwrap() > 0)
    };
    let asked = listeners.iter().filter(has_request).count();
    println!("{asked} of 1000 silent pods were asked");
    assert!((1..=128).contains(&asked), "{asked}");
}
