//! `replaceFirst` where the Deployment cannot have all of its replicas beside the pod.

use super::beside::{Way, both_ways, halt_rollout, wait_for_serving};
use super::history::{assert_removed_after_hooks, fewest_serving};
use super::*;

const GIVEN_UP: &str = "ReplacementGivenUp";

/// Longer than any wait of a scenario, so that no wait for a replacement ends by it.
fn replace_first() -> Value {
    json!({"replaceFirst": true, "timeout": "9m"})
}

fn has_given_up(s: &Scenario, pod: &Object) -> bool {
    s.events(pod).iter().any(|event| event["reason"] == GIVEN_UP)
}

/// The only pod of a Deployment with a host port, on the only node. Its eviction has been asked for.
fn evict_with_no_room(s: &Scenario, way: Way) -> (Object, Object) {
    let mut web = way.deployment(s, replace_first());
    web.0["spec"]["template"]["spec"]["containers"][0]["ports"][0]["hostPort"] = json!(8080);
    let pod = start_replicas(s, &web, 1).remove(0);
    way.evict(s, &pod);
    (web, pod)
}

/// Once the scheduler has found no room for a replacement, says as an autoscaler does that a node is coming.
pub(super) fn promise_a_node(s: &Scenario, web: &Object, reason: &str) {
    let pod = eventually("a replacement is unschedulable", || {
        let pods = s.pods_of(web);
        pods.iter()
            .find(|pod| pod.condition("PodScheduled") == Some(false))
            .cloned()
            .ok_or_else(|| summary(&pods))
    });
    let about = json!({"apiVersion": "v1", "kind": "Pod", "namespace": s.namespace(), "name": pod.name(), "uid": pod.uid()});
    s.create(&Object::new(EVENT, &format!("{}.autoscaler", pod.name())).with(json!({
        "involvedObject": about, "type": "Normal", "reason": reason, "message": "a node is on its way",
        "source": {"component": "autoscaler"}, "count": 1,
        "firstTimestamp": in_seconds(0), "lastTimestamp": in_seconds(0),
    })));
}

#[test]
fn replace_first_in_a_halted_rollout_passes_once_the_replacement_is_available() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = with_strategy(way.deployment(s, replace_first()), json!(1), json!(0));
        start_replicas(s, &web, 4);
        let old = halt_rollout(s, way, &web, (3, 1));
        let recorder = s.record_pods();

        way.evict(s, &old[0]);

        let evicted = way.wait_for_leaving(s, &old[..1], 1);
        let serving = wait_for_serving(s, &web, 3);
        way.see_off(s, &evicted);
        serving.iter().for_each(|pod| _ = wait_until_in_service(s, pod));
        let moments = recorder.moments();
        way.assert_left_in_order(&moments, &evicted);
        assert_eq!(fewest_serving(&moments, &web), if way == Way::Hook { 3 } else { 2 });
        assert!(!has_given_up(s, &old[0]));
    });
}

#[test]
fn replace_first_gives_up_before_its_timeout_where_no_second_pod_fits() {
    both_ways(&Scenario::shared(), |s, way| {
        let recorder = s.record_pods();

        let (web, pod) = evict_with_no_room(s, way);

        let evicted = way.wait_for_leaving(s, std::slice::from_ref(&pod), 1);
        way.finish(s, &pod);
        if way == Way::Hook {
            s.wait_for_event(&pod, GIVEN_UP);
            wait_for_state(s, &pod, READY);
            s.try_evict(&pod).admitted();
        }
        s.wait_until_gone(&pod);
        s.wait_for_pods(&web, 1);
        way.assert_left_in_order(&recorder.moments(), &evicted);
    });
}

#[test]
fn replace_first_waits_for_a_node_that_an_autoscaler_has_promised() {
    let unpromised = Scenario::shared();
    let promised = ["TriggeredScaleUp", "Nominated"].map(|reason| {
        let s = unpromised.sibling();
        let (web, pod) = evict_with_no_room(&s, Way::Hook);
        promise_a_node(&s, &web, reason);
        (s, web, pod)
    });

    // This one begins last, so the others would have given up before it.
    let (_, pod) = evict_with_no_room(&unpromised, Way::Hook);
    unpromised.wait_for_event(&pod, GIVEN_UP);

    for (s, web, pod) in promised {
        stays_at_step(&s, &pod, "replacement");
        let recorder = s.record_pods();
        s.add_node("promised", &[]);
        wait_for_step(&s, &pod, "handlers");
        finish(&s, &pod);
        eventually("the pod is evicted", || require(s.try_evict(&pod).code == 404, "it is there"));
        assert!(!has_given_up(&s, &pod));
        let moments = recorder.moments();
        assert_eq!(fewest_serving(&moments, &web), 1);
        assert_removed_after_hooks(&moments, &[pod]);
    }
}
