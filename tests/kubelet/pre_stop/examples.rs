//! The scripts in `examples/pre-delete/` do what their comments say.

use holdfast_tests::{Object, Running, Tool, eventually, json, require};

use crate::site::{Site, container};
use crate::worker::{OVERRIDES, side_by_side, site};

const QUEUE_WORKER: &str = include_str!("../../../examples/pre-delete/queue-worker.yaml");
const COMMAND: &str = include_str!("../../../examples/pre-delete/command.yaml");
const LOG_SHIPPER: &str = include_str!("../../../examples/pre-delete/log-shipper.yaml");
const RING: &str = include_str!("../../../examples/pre-delete/ring.yaml");

#[test]
fn each_examples_call_returns_when_its_work_is_done_or_its_deadline_has_passed() {
    let s = site();
    let stories: [fn(&Site); 6] = [
        |s| finishes_its_work_on_the_kubelets_call_alone(s, QUEUE_WORKER, "job"),
        |s| finishes_its_work_on_the_kubelets_call_alone(s, COMMAND, "batch"),
        |s| keeps_to_its_deadline(s, QUEUE_WORKER),
        |s| keeps_to_its_deadline(s, COMMAND),
        the_shipper_flushes_on_the_kubelets_call_alone,
        a_member_that_is_handed_back_has_all_its_data,
    ];
    side_by_side(stories, |story| story(&s));
}

fn finishes_its_work_on_the_kubelets_call_alone(s: &Site, manifest: &str, work: &str) {
    let workload = example(manifest, "deleted", |text| text.replace("sleep 5", "sleep 8"));
    let (_, log) = start(s, &workload);
    log.wait_for_output(&format!("{work} began"));
    s.kubectl(&format!("delete {workload}")).succeeds();
    let log = log.finish().stdout;
    assert!(log.contains("SIGTERM"), "{log}");
    assert_eq!(log.matches("began").count(), log.matches("done").count(), "{log}");
}

/// If the kubelet's call waited for the endless work, SIGTERM would come only after the grace period of 10 minutes.
fn keeps_to_its_deadline(s: &Site, manifest: &str) {
    let workload = example(manifest, "endless", |text| text.replace("sleep 5", "sleep 3600"));
    let overrides = workload.annotation(OVERRIDES).unwrap().replace("timeout: 30m\n", "") + "timeout: 3s\n";
    let patient = json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 600}}}});
    let (pod, log) = start(s, &workload.annotated(OVERRIDES, &overrides).with(patient));
    log.wait_for_output("began");
    s.cli(&format!("delete {pod} --strict")).exits(1).saying("its hook timed out");
    log.finish().saying("SIGTERM");
}

fn the_shipper_flushes_on_the_kubelets_call_alone(s: &Site) {
    let shipper = example(LOG_SHIPPER, "deleted", str::to_owned);
    let (pod, log) = start(s, &shipper);
    eventually("it has buffered a line", || {
        require(s.kubectl(&format!("exec {pod} -- /busybox test -s /tmp/buffer")).code == Some(0), "not yet")
    });
    s.kubectl(&format!("delete {shipper}")).succeeds();
    log.finish().saying("shipped").saying("SIGTERM, with 0 lines lost");
}

fn a_member_that_is_handed_back_has_all_its_data(s: &Site) {
    let ring = example(RING, "shrinking", str::to_owned);
    let (member, log) = start(s, &ring);
    let scale = |replicas: u32| s.patch(&ring, json!({"spec": {"replicas": replicas}}));

    scale(0);
    log.wait_for_output("copied shard 1");
    scale(1);
    log.wait_for_output("rejoined with 8 of 8 shards");
    s.assert_undisturbed(&member);

    scale(0);
    let log = log.finish().stdout;
    assert!(log.ends_with("copied shard 8\nleft the ring\nSIGTERM\n"), "{log}");
}

/// The example under a name of its own, with one pod and the only image that there is here.
fn example(manifest: &str, suffix: &str, edit: fn(&str) -> String) -> Object {
    let mut workload = Object(serde_saphyr::from_str(&edit(manifest)).unwrap());
    let name = format!("{}-{suffix}", workload.name());
    workload.0["spec"]["template"]["spec"]["containers"][0]["image"] = container()["image"].clone();
    let (labels, replicas) = (json!({"app": name}), workload["spec"]["replicas"].as_u64().map(|_| 1));
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    workload.with(json!({"metadata": {"name": name}, "spec": spec}))
}

/// Returns the workload's pod, and a `kubectl logs` that ends with its container.
fn start<'a>(s: &'a Site, workload: &Object) -> (Object, Running<'a>) {
    s.kubectl_on("apply", workload).succeeds().not_saying("Warning");
    let pod = s.wait_for_pod_of(workload);
    let log = s.command(Tool::Kubectl).words(&format!("logs --follow {pod}")).start();
    (pod, log)
}
