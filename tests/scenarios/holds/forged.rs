//! What a forged review can do to a Deployment, if the secret path leaks.

use super::beside::wait_for_serving;
use super::history::{fewest_serving, hooks_started, pods_at};
use super::*;
use crate::trust::forge;

#[test]
fn forged_deletes_take_a_deployments_pods_one_at_a_time_and_each_is_replaced_first() {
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
fn forged_deletes_take_only_one_pod_where_no_replacement_can_start() {
    let s = Scenario::shared();
    // Longer than Holdfast waits for a caller before it removes a pod itself.
    let web = hooked(&s, DEPLOYMENT, json!({"abandonAfter": "15s"}));
    let pods = start_replicas(&s, &web, 3);
    s.kubectl(&format!("cordon {}", node_of(&pods[0]))).succeeds();
    let recorder = s.record_pods();

    pods.iter().for_each(|pod| forge(&s, pod, "mallory"));

    eventually("one pod has gone, and the other requests are abandoned", || {
        let abandoned = pods.iter().filter(|pod| !s.events_for(pod, "HoldAbandoned").is_empty()).count();
        require((recorder.deletions(), abandoned) == (1, 2), summary(&s.pods_of(&web)))
    });
    assert!(wait_for_serving(&s, &web, 2).iter().all(|pod| is_among(pod, &pods) && is_in_service(pod)));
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
