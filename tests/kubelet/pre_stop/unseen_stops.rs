//! A container that stops in a way that no hold covers still finishes its job.

use holdfast_tests::{Kind, Object, Tool, json};

use crate::site::{NODE, Site, pod};
use crate::worker::Call::{Exec, Http};
use crate::worker::Guard::{self, HoldOnly, Hook, PlainPreStop};
use crate::worker::{Journal, Worker, side_by_side, site, wait_for_busy_pod, with_container};

/// The last one shows that a story does lose the job if the kubelet has no call.
const GUARDS: [Guard; 5] = [PlainPreStop(Http), PlainPreStop(Exec), Hook(Http), Hook(Exec), HoldOnly];

/// Creates the Deployment, has its pod stopped, and returns that pod.
type Story = fn(&Site, Object) -> Object;

#[test]
fn no_job_is_lost_when_a_workload_is_uninstalled_renamed_or_replaced() {
    tell(
        &site(),
        &GUARDS,
        &[("uninstall", helm_uninstall), ("rename", rename), ("selector", replace_selector)],
    );
}

#[test]
fn no_job_is_lost_to_an_early_scale_down_a_liveness_probe_or_preemption() {
    let s = site();
    let urgent = Object::new(Kind::new("scheduling.k8s.io/v1", "PriorityClass"), s.namespace());
    s.create(&urgent.with(json!({"value": 1000})));
    tell(
        &s,
        &GUARDS,
        &[("pending", scale_down_while_pending), ("liveness", fail_liveness), ("preempt", preempt)],
    );
    // In an early scale-down it is a race whether the API already says Running, and so whether a hold alone would do.
    tell(&s, &GUARDS[..4], &[("early", scale_down_at_once), ("restart", restart_after_the_hook)]);
}

#[test]
fn no_job_is_lost_to_a_no_execute_taint() {
    let s = site();
    let pods = side_by_side(GUARDS, |guard| {
        let intolerant = json!({"spec": {"template": {"spec": {"tolerations": null}}}});
        s.wait_for_pod_of(&s.create(&Worker::with(guard).deployment(&s, &guard.to_string()).with(intolerant)))
    });
    pods.iter().for_each(|pod| _ = Journal::wait_for(&s, pod, "job began"));

    s.patch(
        &NODE.object(),
        json!({"spec": {"taints": [{"key": "example.test/out", "effect": "NoExecute"}]}}),
    );
    let journals = side_by_side(&pods, |pod| Journal::wait_for(&s, pod, "SIGTERM"));
    s.patch(&NODE.object(), json!({"spec": {"taints": null}}));

    judge(GUARDS.into_iter().zip(journals).map(|(guard, journal)| ("taint", guard, journal)).collect());
}

fn tell(s: &Site, guards: &[Guard], stories: &[(&'static str, Story)]) {
    let cases = stories.iter().flat_map(|story| guards.iter().map(move |guard| (*story, *guard)));
    judge(side_by_side(cases, |((name, story), guard)| {
        let pod = story(s, Worker::with(guard).deployment(s, &format!("{name}-{guard}")));
        (name, guard, Journal::wait_for(s, &pod, "SIGTERM"))
    }));
}

fn judge(outcomes: Vec<(&str, Guard, Journal)>) {
    for (story, guard, journal) in &outcomes {
        let job = if journal.has_kept_its_job() { "done" } else { "LOST" };
        println!("{story:10} {:11} job {job}, calls {:?}", guard.to_string(), journal.after("call: "));
    }
    for (story, guard, journal) in &outcomes {
        assert_eq!(journal.has_kept_its_job(), *guard != HoldOnly, "{story}, {guard}: {journal:?}");
        if let Hook(_) = guard {
            assert!(journal.after("call: ").contains(&"termination"), "{story}, {guard}: {journal:?}");
        }
    }
}

fn start(s: &Site, deployment: &Object) -> Object {
    s.wait_for_pod_of(&s.create(deployment));
    wait_for_busy_pod(s, deployment)
}

fn helm_uninstall(s: &Site, deployment: Object) -> Object {
    let (name, sandbox) = (deployment.name(), s.cluster().sandbox());
    sandbox.write(&format!("{name}/Chart.yaml"), "{apiVersion: v2, name: tenant, version: 1.0.0}");
    sandbox.write(&format!("{name}/templates/worker.yaml"), deployment.0.to_string());
    s.command(Tool::Helm4).args(["install", name, &sandbox.path(name)]).run().succeeds();
    s.wait_for_pod_of(&deployment);
    let pod = wait_for_busy_pod(s, &deployment);
    s.command(Tool::Helm4).args(["uninstall", name]).run().succeeds();
    pod
}

fn rename(s: &Site, deployment: Object) -> Object {
    let pod = start(s, &deployment);
    let name = format!("{}-2", deployment.name());
    s.create(&selecting(deployment.clone(), &name).with(json!({"metadata": {"name": name}})));
    s.kubectl(&format!("delete {deployment}")).succeeds();
    pod
}

fn replace_selector(s: &Site, deployment: Object) -> Object {
    let pod = start(s, &deployment);
    let label = format!("{}-2", deployment.name());
    s.kubectl_on("replace --force", &selecting(deployment, &label)).succeeds();
    pod
}

fn selecting(deployment: Object, app: &str) -> Object {
    let labels = json!({"app": app});
    deployment.with(
        json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
    )
}

/// The kubelet reports a container only after its `postStart`, so this holds open what is otherwise a short race.
fn scale_down_while_pending(s: &Site, deployment: Object) -> Object {
    let wait = "until [ -e /journal/$POD.started ]; do /busybox sleep 0.5; done";
    let post_start =
        json!({"lifecycle": {"postStart": {"exec": {"command": ["/busybox", "sh", "-c", wait]}}}});
    let pod = scale_down_at_once(s, with_container(deployment, post_start));
    assert_eq!(s.wait_until(&pod, "is terminating", Object::is_terminating)["status"]["phase"], "Pending");
    s.cluster().sandbox().write(&format!("{}/{}.started", s.namespace(), pod.name()), "");
    pod
}

fn scale_down_at_once(s: &Site, deployment: Object) -> Object {
    s.create(&deployment.clone().with(json!({"spec": {"replicas": 0}})));
    s.patch(&deployment, json!({"spec": {"replicas": 1}}));
    let pod = wait_for_busy_pod(s, &deployment);
    s.patch(&deployment, json!({"spec": {"replicas": 0}}));
    pod
}

fn fail_liveness(s: &Site, deployment: Object) -> Object {
    let pod = start(s, &failing_liveness_once_it_drains(deployment.clone()));
    s.patch(&deployment, json!({"spec": {"replicas": 0}}));
    pod
}

/// The caller asks only once, so a hooked pod stays for 10 s after its hook. The kubelet restarts it meanwhile.
fn restart_after_the_hook(s: &Site, deployment: Object) -> Object {
    let pod = start(s, &failing_liveness_once_it_drains(deployment.clone()));
    let is_held = s.try_delete(&pod).code == 429;
    s.wait_until_gone(&pod);
    let journal = Journal::of(s, &pod);
    assert_eq!(journal.after("job "), ["began", "done"].repeat(if is_held { 2 } else { 1 }), "{deployment}");
    pod
}

fn failing_liveness_once_it_drains(deployment: Object) -> Object {
    let command = json!(["/busybox", "test", "!", "-e", "/state/draining"]);
    let probe = json!({"exec": {"command": command}, "periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 1});
    with_container(deployment, json!({"livenessProbe": probe}))
}

/// A more urgent pod needs the worker's port on the host.
fn preempt(s: &Site, deployment: Object) -> Object {
    let port = s.cluster().sandbox().reserve_port().port();
    let ports = json!([{"name": "admin", "containerPort": 8080, "hostPort": port}]);
    let victim = start(s, &with_container(deployment.clone(), json!({"ports": ports})));
    let mut urgent = pod(deployment.name()).with(json!({"spec": {"priorityClassName": s.namespace()}}));
    urgent.0["spec"]["containers"][0]["ports"] = ports;
    s.create(&urgent);
    s.wait_for_event(&victim, "Preempted");
    victim
}
