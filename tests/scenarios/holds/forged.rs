//! What a forged review can do to a Deployment, if the secret path leaks.

use super::beside::wait_for_serving;
use super::history::{fewest_serving, hooks_started, pods_at};
use super::*;
use crate::trust::forge;

#[test]
fn forged_deletes_take_no_pod_of_a_deployment_until_its_replacement_serves() {
    let s = Scenario::shared();
    let web = hooked(&s, DEPLOYMENT, json!({}));
    let old = start_replicas(&s, &web, 2);
    let recorder = s.record_pods();

    old.iter().for_each(|pod| forge(&s, pod, "mallory"));

    old.iter().for_each(|pod| s.wait_until_gone(pod));
    wait_for_serving(&s, &web, 2);
    let moments = recorder.moments();
    assert!(fewest_serving(&moments, &web) >= 1);
    for pod in &old {
        let removal =
            moments.iter().find(|moment| moment.pod.uid() == pod.uid() && moment.pod.is_terminating());
        let others =
            pods_at(removal.expect("a removal"), &web).filter(|pod| pod.is_ready() && !has_begun(pod));
        assert!(others.count() >= 2, "when {pod} was removed");
    }
}

#[test]
fn a_forged_delete_takes_no_pod_where_no_replacement_can_start() {
    let s = Scenario::shared();
    // Longer than Holdfast waits for a caller before it removes a pod itself.
    let web = hooked(&s, DEPLOYMENT, json!({"abandonAfter": "15s"}));
    let pods = start_replicas(&s, &web, 3);
    s.kubectl(&format!("cordon {}", node_of(&pods[0]))).succeeds();
    let recorder = s.record_pods();

    pods.iter().for_each(|pod| forge(&s, pod, "mallory"));

    pods.iter().for_each(|pod| _ = s.wait_for_event(pod, "HoldAbandoned"));
    wait_until_settled(&s, &web, &pods, 3);
    assert_eq!(recorder.most_at_once(has_begun), 1);
    assert!(fewest_serving(&recorder.moments(), &web) >= 2);
}

#[test]
fn a_forged_scale_down_starts_no_hook_and_moves_no_pod() {
    let s = Scenario::shared();
    let web = hooked(&s, DEPLOYMENT, json!({}));
    let pods = start_replicas(&s, &web, 3);
    let recorder = s.record_pods();

    pods.iter().for_each(|pod| forge(&s, pod, "system:serviceaccount:kube-system:replicaset-controller"));

    wait_until_settled(&s, &web, &pods, 3);
    let moments = recorder.moments();
    assert!(hooks_started(&moments).is_empty());
    for Moment { pod, .. } in &moments {
        assert!(is_among(pod, &pods) && pod.is_ready() && controller(pod) == "ReplicaSet", "{pod:?}");
    }
}
