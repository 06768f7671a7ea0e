//! Where an HTTP hook can be led.

use holdfast_tests::{Endpoint, Object, Scenario, Value, json};

use super::hooked;

/// Runs a pod that declares `port` and no other.
fn run_pod(s: &Scenario, port: u16, http: Value) -> Object {
    s.add_nodes(1);
    let mut set = hooked(s, "agent", json!({"http": http}));
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": port}]);
    s.wait_for_pods(&s.create(&set), 1).remove(0)
}

fn run_hook(s: &Scenario, pod: &Object) {
    s.try_delete(pod).refused(429);
    s.wait_until(pod, "has run its hook", |pod| pod.label("holdfast.dev/state") == Some("ReadyToDelete"));
}

#[test]
fn a_hook_reaches_only_its_pod_whatever_its_path_holds_or_its_reply_says() {
    let s = Scenario::shared();
    let elsewhere = Endpoint::at("127.0.0.1:0", vec![Endpoint::reply(200)]);
    let (other, port) = (elsewhere.address, s.cluster().sandbox().reserve_port().port());
    let path = format!("@{other}/a b HTTP/1.1\r\nHost: {other}\r\n\r\nGET http://{other}/#");
    let pod = run_pod(&s, port, json!({"port": port, "path": path}));
    let replies = vec![
        format!("HTTP/1.1 307 Temporary Redirect\r\nLocation: http://{other}/\r\n\r\n"),
        format!("HTTP/1.1 200 OK\r\nPadding: {}\r\n\r\n", "x".repeat(1 << 20)),
        "\x1b[2Jnot HTTP\r\n\r\n".into(),
        // The status is all that is read, so a body that never ends costs nothing.
        "HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n\r\nstart".into(),
    ];
    let own = Endpoint::at((pod.text("/status/podIP"), port), replies);

    run_hook(&s, &pod);

    let requests = own.heads();
    assert_eq!(requests.len(), 4, "only the last reply ends the hook: {requests:#?}");
    for request in requests {
        let hosts: Vec<_> = request.lines().filter(|line| line.to_lowercase().starts_with("host:")).collect();
        assert_eq!(hosts, [format!("host: {}", own.address)]);
        assert!(request.starts_with(&format!("GET /@{other}/a%20b%20HTTP/1.1%0D%0A")), "{request}");
    }
    assert_eq!(elsewhere.heads(), [""; 0]);
}

#[test]
fn a_port_that_the_pod_does_not_declare_is_never_called() {
    let s = Scenario::shared();
    let [declared, private] = [(); 2].map(|()| s.cluster().sandbox().reserve_port().port());
    let pod = run_pod(&s, declared, json!({"port": declared}));
    // The template gains the port, and this pod is not replaced.
    let mut set = hooked(&s, "agent", json!({"http": {"port": private}}));
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": private}]);
    s.patch(&set, set.clone().with(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})).0);
    let listener = Endpoint::at((pod.text("/status/podIP"), private), vec![Endpoint::reply(200)]);

    run_hook(&s, &pod);

    s.wait_for_event(&pod, "UndeclaredPort");
    assert_eq!(listener.heads(), [""; 0]);
}
