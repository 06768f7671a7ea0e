//! Rollouts where a policy lets only Kubernetes' own components delete pods.

use super::*;

const IS_KUBERNETES: &str = "request.userInfo.username.startsWith('system:serviceaccount:kube-system:') \
    || request.userInfo.username.startsWith('system:node:')";

fn rolls_with_each_hook_run_or_reported(s: &Scenario, kind: Kind) {
    let workload = on_free_port(s, hooked(s, kind, json!({"http": {"port": "http", "path": "/flush"}})));
    let old = match kind {
        DAEMON_SET => start(s, &workload, &s.add_nodes(2)),
        _ => start_replicas(s, &workload, 2),
    };
    let endpoints: Vec<_> = old.iter().map(|pod| Endpoint::answering(pod, 200)).collect();
    freeze(s, ("", "pods", "DELETE"), IS_KUBERNETES);
    eventually("the policy is in force", || s.dry_run().try_delete(&old[0]).having(422)).saying("frozen");

    set_image(s, &workload, NEXT_IMAGE);

    s.wait_for_pods(&workload, 2);
    for (pod, endpoint) in old.iter().zip(&endpoints) {
        eventually(&format!("the hook of {pod} has run or is reported"), || {
            let (calls, events) = (endpoint.calls(), s.events(&workload));
            let reports = |event: &Object| {
                event["reason"] == "HookSkipped" && event.text("/message").contains(pod.name())
            };
            let has_run = !calls.is_empty() && calls.iter().all(|call| call == "/flush rollout");
            require(has_run || events.iter().any(reports), format_args!("{calls:?}\n{events:#?}"))
        });
    }
}

#[test]
fn a_daemon_sets_rollout_ends_where_only_controllers_may_delete_pods() {
    rolls_with_each_hook_run_or_reported(&Scenario::shared(), DAEMON_SET);
}

#[test]
fn a_stateful_sets_rollout_ends_where_only_controllers_may_delete_pods() {
    rolls_with_each_hook_run_or_reported(&Scenario::shared(), STATEFUL_SET);
}

#[test]
fn a_deployments_rollout_ends_where_only_controllers_may_delete_pods() {
    rolls_with_each_hook_run_or_reported(&Scenario::shared(), DEPLOYMENT);
}
