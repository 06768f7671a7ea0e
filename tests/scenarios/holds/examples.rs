//! The manifests in `examples/pre-delete/` do what their comments say.

use std::fs;
use std::path::Path;

use super::history::{assert_hooked_then_removed, fewest_served};
use super::*;

/// Applies an example, kept to the scenario's nodes and on a free port, and returns its workload.
pub(super) fn apply(s: &Scenario, manifests: &str) -> Object {
    let objects = serde_saphyr::from_multiple(manifests).expect("YAML").into_iter().map(Object);
    let (sets, others): (Vec<_>, Vec<_>) = objects.partition(|object| object.kind().api_version == "apps/v1");
    let here = json!({"spec": {"template": {"spec": {"nodeSelector": s.node_selector()}}}});
    let set = sets[0].clone().with(here);
    let has_port = set.0.pointer("/spec/template/spec/containers/0/ports").is_some();
    let set = if has_port { on_free_port(s, set) } else { set };
    for object in others.iter().chain([&set]) {
        s.kubectl_on("apply", object).succeeds().not_saying("Warning");
    }
    set
}

#[test]
fn the_ingress_leaves_its_service_once_its_replacement_serves() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let set = apply(&s, include_str!("../../../examples/pre-delete/ingress.yaml"));
    let pods = s.wait_for_pods(&set, 1);
    let recorder = s.record_pods();

    s.kubectl(&format!("rollout restart {set}")).succeeds();
    s.wait_until_gone(&pods[0]);

    let moments = recorder.moments();
    assert_hooked_then_removed(&moments, &pods);
    assert_eq!(fewest_served(&moments, &set), 1);
    let old = || moments.iter().map(|moment| &moment.pod).filter(|pod| pod.uid() == pods[0].uid());
    let first = |test: fn(&Object) -> bool| old().find(|pod| test(pod)).unwrap();
    let (unready, done) = (first(|pod| !pod.is_ready()), first(|pod| pod.label(STATE) == Some(READY)));
    assert_eq!(unready.label(STATE), Some(PREPARING));
    assert!(time(done, "since") >= time(unready, "since") + Duration::from_secs(20));
}

#[test]
fn the_log_shipper_flushes_before_it_is_stopped() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let set = apply(&s, include_str!("../../../examples/pre-delete/log-shipper.yaml"));
    let pods = s.wait_for_pods(&set, 1);
    let (endpoint, recorder) = (Endpoint::answering(&pods[0], 503), s.record_pods());

    s.kubectl(&format!("rollout restart {set}")).succeeds();
    endpoint.wait_for_more_requests(2);
    s.assert_alive(&pods[0]);
    endpoint.answer(200);

    s.wait_until_gone(&pods[0]);
    assert_eq!(endpoint.requests()[0], "GET /cgi-bin/flush");
    assert_hooked_then_removed(&recorder.moments(), &pods);
}

#[test]
fn the_log_shipper_resumes_when_its_node_is_uncordoned() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let set = apply(&s, include_str!("../../../examples/pre-delete/log-shipper.yaml"));
    let endpoint = Endpoint::answering(&s.wait_for_pods(&set, 1)[0], 200);

    s.drain(&node).finish().succeeds();
    s.set_cordoned(&node, false);

    eventually("it is told to resume", || {
        let requests = endpoint.requests();
        require(requests == ["GET /cgi-bin/flush", "POST /cgi-bin/resume"], format_args!("{requests:?}"))
    });
}

#[test]
fn the_queue_worker_finishes_its_job_and_takes_work_again_if_it_stays() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let workers = apply(&s, include_str!("../../../examples/pre-delete/queue-worker.yaml"));
    let pods = s.wait_for_pods(&workers, 3);
    let endpoints: Vec<_> = pods.iter().map(|pod| Endpoint::answering(pod, 503)).collect();
    wait_until_older_than_any_new_pod(&pods);

    scale(&s, &workers, 2);
    let leaving = wait_for_hooks(&s, &workers, 1).remove(0);
    let endpoint = &endpoints[pods.iter().position(|pod| pod.uid() == leaving.uid()).unwrap()];
    endpoint.wait_for_more_requests(1);
    scale(&s, &workers, 3);

    eventually("it is told to resume", || {
        let requests = endpoint.requests();
        require(requests.last().unwrap() == "POST /cgi-bin/resume", format_args!("{requests:?}"))
    });
    assert_eq!(endpoint.requests()[..2], ["GET /cgi-bin/idle", "GET /cgi-bin/drain"]);
    wait_until_in_service(&s, &leaving);
}

#[test]
fn the_ring_decommissions_on_a_scale_down_only() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let ring = apply(&s, include_str!("../../../examples/pre-delete/ring.yaml"));
    s.delete(&s.wait_for_pods(&ring, 3)[2]);
    let last = s.wait_for_pods(&ring, 3).remove(2);
    let (endpoint, recorder) = (Endpoint::answering(&last, 200), s.record_pods());

    scale(&s, &ring, 2);

    s.wait_until_gone(&last);
    assert_eq!(endpoint.requests(), ["POST /cgi-bin/decommission"]);
    let moments = recorder.moments();
    assert!(
        moments.iter().all(|it| it.pod.uid() != last.uid() || it.pod.is_ready() || it.pod.is_terminating())
    );
}

#[test]
fn the_single_replica_survives_a_drain() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let single = apply(&s, include_str!("../../../examples/pre-delete/single-replica.yaml"));
    assert!(s.list(Kind::new("policy/v1", "PodDisruptionBudget"), "").is_empty());
    super::replacing::drain_only_pod(&s, &single);
}

#[test]
fn every_example_installs_under_the_values_for_production() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
    let values = fs::read_to_string(examples.join("values/production.yaml")).unwrap();
    let s = Scenario::private().replicas(1).values(serde_saphyr::from_str(&values).unwrap()).start();
    let files =
        Vec::from_iter(fs::read_dir(examples.join("pre-delete")).unwrap().map(|file| file.unwrap().path()));
    assert!(files.len() >= 8, "{files:?}");

    for mode in ["warn", "enforce"] {
        s.holdfast().reconfigure(json!({"config": {"mode": mode}}));
        for file in &files {
            let s = s.sibling();
            s.label(&s.own_namespace(), "drain-hooks", "allowed");
            let applied = s.kubectl(&format!("apply --filename {}", file.display()));

            // Under `warn`, each workload is told what its hook would do.
            let is_expected = |line: &&str| mode == "warn" && line.contains("[PodHeld]");
            let mut warnings = applied.succeeds().stderr.lines().filter(|line| !is_expected(line));
            assert_eq!(warnings.next(), None, "{} under {mode}", file.display());
        }
    }
}
