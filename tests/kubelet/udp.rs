//! What a UDP client gets, through a real kube-proxy, while its pod finishes its work.

use std::net::UdpSocket;
use std::time::Duration;

use holdfast_tests::kind::{POD, SERVICE};
use holdfast_tests::{Object, eventually, json, require};

use crate::site::{NODE, Site};
use crate::worker::Call::Http;
use crate::worker::Guard::{self, Hook, PlainPreStop};
use crate::worker::{Journal, OVERRIDES, Worker};

/// A DNS question for the address of `pod`.
const QUESTION: &[u8] = b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\x03pod\0\0\x01\0\x01";

/// kubernetes#137986
#[test]
fn a_session_stays_with_its_pod_through_a_hook_as_it_does_through_a_pre_stop() {
    let (s, proxy) = (Site::installed(json!({})), NODE.start_kube_proxy());
    for guard in [PlainPreStop(Http), Hook(Http)] {
        let web = s.create(&deployment(&s, guard));
        let ports = json!([{"port": 53, "protocol": "UDP"}]);
        let service = Object::new(SERVICE, web.name())
            .with(json!({"spec": {"selector": {"app": web.name()}, "type": "NodePort", "ports": ports}}));
        let service = s.create(&service);
        s.wait_until(&web, "is available", |web| web["status"]["availableReplicas"] == 2);
        let (session, address) = eventually("a pod answers", || {
            let session = UdpSocket::bind("0.0.0.0:0").unwrap();
            session
                .connect(proxy.node_port(service["spec"]["ports"][0]["nodePort"].as_u64().unwrap()))
                .unwrap();
            session.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
            ask(&session).map(|address| (session, address))
        });
        let pods = s.list(POD, &format!("app={}", web.name()));
        let pod = pods.iter().find(|pod| pod.text("/status/podIP") == address).unwrap();

        let reply = s.try_delete(pod);
        assert_eq!(reply.code, if guard == Hook(Http) { 429 } else { 200 }, "{reply}");

        let is_called = || !Journal::of(&s, pod).after("call: ").is_empty();
        eventually("it is called", || require(is_called(), "not yet"));
        let pause = || std::thread::sleep(Duration::from_millis(200));
        let answers = Vec::from_iter((0..40).map(|_| (ask(&session), pause()).0));
        let own = answers.iter().filter(|answer| answer.as_ref() == Ok(&address)).count();
        println!("{guard}: {own} of 40 packets reached their own pod");
        assert_eq!(own, 40, "{answers:?}");
    }
}

/// Two workers with a long job, each beside the node's own dnsmasq, which answers with the pod's address.
fn deployment(s: &Site, guard: Guard) -> Object {
    let worker = Worker { job: 30, ..Worker::with(guard) };
    let mut web = worker.deployment(s, &guard.to_string()).with(json!({"spec": {"replicas": 2}}));
    if let Hook(call) = guard {
        web = web.annotated(
            OVERRIDES,
            &Object(worker.hook(call)).with(json!({"markPodNotReady": true})).0.to_string(),
        );
    }
    let spec = &mut web.0["spec"]["template"]["spec"];
    let serve = "/busybox chroot /node /usr/sbin/dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --address=/pod/$(ADDRESS)";
    let dns = crate::site::container().with(json!({
        "name": "dns", "command": Vec::from_iter(serve.split(' ')),
        "env": [{"name": "ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "volumeMounts": [{"name": "node", "mountPath": "/node", "readOnly": true}],
        // It has to outlast the worker's job.
        "lifecycle": {"preStop": {"sleep": {"seconds": if guard == Hook(Http) { 1 } else { 30 }}}},
    }));
    spec["containers"].as_array_mut().unwrap().push(dns.0);
    spec["volumes"].as_array_mut().unwrap().push(json!({"name": "node", "hostPath": {"path": "/"}}));
    web
}

/// The address of the pod that answers.
fn ask(session: &UdpSocket) -> Result<String, String> {
    let mut answer = [0; 512];
    let length =
        session.send(QUESTION).and_then(|_| session.recv(&mut answer)).map_err(|error| error.to_string())?;
    let address = answer[..length].last_chunk::<4>().ok_or("a short answer")?;
    Ok(std::net::Ipv4Addr::from(*address).to_string())
}
