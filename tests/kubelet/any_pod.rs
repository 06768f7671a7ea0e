//! Hooks on pods that belong to no DaemonSet, Deployment or StatefulSet.

use holdfast_tests::kind::{CRD, POD};
use holdfast_tests::{Kind, Object, Tool, Value, eventually, json, require};

use crate::site::{NODE, STATE, Site, TIMEOUT, container};
use crate::worker::Call::Http;
use crate::worker::Guard::Hook;
use crate::worker::{Journal, OPT_IN, OVERRIDES, Worker, side_by_side};

const JOB: Kind = Kind::new("batch/v1", "Job");
const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet");
const BROKER: Kind = Kind::new("example.test/v1", "Broker");
const ROLLOUT: Kind = Kind::new("argoproj.io/v1alpha1", "Rollout");
const JOB_EXAMPLE: &str = include_str!("../../examples/pre-delete/job.yaml");
const OPERATOR_EXAMPLE: &str = include_str!("../../examples/pre-delete/operator-pod.yaml");

#[test]
fn any_pod_finishes_its_job() {
    let exec = json!({"command": ["/worker/drain", "$(HOLDFAST_REASON)", ""], "cancel": {"command": ["/worker/resume"]}});
    let s = Site::installed(json!({
        "exec": {"allNamespaces": true},
        "cleanup": {"wait": "1s", "force": true},
        "config": {"preDelete": {"profiles": {"command": {"exec": exec}}}},
    }));
    let probe = pod(&s, "probe", 0);
    eventually("pods get their hook", || {
        let stored = s.dry_run().try_create(&probe).object();
        require(stored.label("holdfast.dev/hooked").is_some(), format_args!("{stored:?}"))
    });
    let owners = Owners { broker: custom_resource(&s, BROKER), rollout: custom_resource(&s, ROLLOUT) };

    let stories: [fn(&Site, &Owners); 5] = [
        an_operators_one_delete_is_enough,
        a_rollouts_scale_down_takes_only_its_surplus,
        |s, _| whoever_patches_a_pod_chooses_no_command(s),
        |s, _| the_jobs_example_writes_its_checkpoint(s),
        |s, _| the_operators_example_hands_its_sessions_over(s),
    ];
    side_by_side(stories, |story| story(&s, &owners));
    // There is one node to cordon.
    an_uncordon_calls_cancel(&s, &owners);
    a_drain_waits_for_each_job(&s, &owners);
    an_opt_out_and_an_uninstall_take_a_profiles_command_back(&s);
}

/// An owner reference to an object of each kind. No controller acts on them.
struct Owners {
    broker: Value,
    rollout: Value,
}

fn custom_resource(s: &Site, kind: Kind) -> Value {
    let (group, version) = kind.group_and_version();
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    s.create(&Object::new(CRD, &format!("{}.{group}", kind.plural())).with(json!({"spec": {
        "group": group, "scope": "Namespaced", "names": {"kind": kind.name, "plural": kind.plural()},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    }})));
    let owner = eventually("the kind is served", || s.try_create(&Object::new(kind, "owner")).having(201));
    let uid = owner.object().uid().to_owned();
    json!({"apiVersion": kind.api_version, "kind": kind.name, "name": "owner", "uid": uid, "controller": true})
}

/// The template of a worker that has opted in, and whose job has this many seconds left.
fn template(s: &Site, name: &str, job: u64) -> Value {
    let worker = Worker { job, ..Worker::with(Hook(Http)) };
    let hook = Object(worker.hook(Http)).with(json!({"http": {"cancel": {"path": "/resume"}}}));
    let template = Object(worker.deployment(s, name)["spec"]["template"].clone());
    template.labelled(OPT_IN, "default").annotated(OVERRIDES, &hook.0.to_string()).0
}

fn pod(s: &Site, name: &str, job: u64) -> Object {
    Object::new(POD, name).with(template(s, name, job))
}

fn owned(object: Object, owner: &Value) -> Object {
    object.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn replica_set(s: &Site, name: &str, replicas: usize, rollout: &Value) -> Object {
    let selector = json!({"matchLabels": {"app": name}});
    let spec = json!({"replicas": replicas, "selector": selector, "template": template(s, name, 4)});
    owned(Object::new(REPLICA_SET, name).with(json!({"spec": spec})), rollout)
}

/// Creates `object`, and returns its pods once they are busy and Ready.
fn start(s: &Site, object: &Object, count: usize) -> Vec<Object> {
    s.kubectl_on("create", object).succeeds().not_saying("Warning");
    let pods = eventually(&format!("{object} has {count} Ready pods"), || {
        let pods = s.list(POD, &format!("app={}", object.name()));
        require(pods.len() == count && pods.iter().all(Object::is_ready), format_args!("{pods:?}"))
            .map(|()| pods)
    });
    pods.iter().for_each(|pod| _ = Journal::wait_for(s, pod, "job began"));
    pods
}

#[track_caller]
fn assert_job_is_kept(s: &Site, pod: &Object, reasons: &[&str]) {
    let journal = Journal::wait_for(s, pod, "SIGTERM");
    assert!(journal.has_kept_its_job(), "{pod}: {journal:?}");
    assert_eq!(journal.after("call: "), reasons, "{pod}");
}

fn an_operators_one_delete_is_enough(s: &Site, owners: &Owners) {
    let broker = start(s, &owned(pod(s, "deleted", 4), &owners.broker), 1).remove(0);
    let operator = s.acting_as("system:serviceaccount:brokers:operator", &["system:masters"]);

    operator.try_delete(&broker).refused(429).saying("[PodHeld]");

    assert_job_is_kept(s, &broker, &["delete", "termination"]);
}

fn a_rollouts_scale_down_takes_only_its_surplus(s: &Site, owners: &Owners) {
    let set = replica_set(s, "shrunk", 3, &owners.rollout);
    let pods = start(s, &set, 3);

    s.patch(&set, json!({"spec": {"replicas": 2}}));

    let left = eventually("two pods are left", || {
        let left = s.list(POD, "app=shrunk");
        require(left.len() == 2, format_args!("{left:?}")).map(|()| left)
    });
    let (kept, gone): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| left.iter().any(|it| it.uid() == pod.uid()));
    assert_eq!((kept.len(), gone.len()), (2, 1));
    assert_job_is_kept(s, gone[0], &["termination"]);
    for pod in kept {
        s.assert_undisturbed(pod);
        assert_eq!(Journal::of(s, pod).after("call: "), [""; 0]);
    }
}

/// Holdfast may exec here, and the command would leave a note in the journal.
fn whoever_patches_a_pod_chooses_no_command(s: &Site) {
    let [deleted, cancelled] = ["patched", "cancelled"].map(|name| start(s, &pod(s, name, 0), 1).remove(0));
    s.kubectl("create role patcher --verb=patch --resource=pods").succeeds();
    s.kubectl("create rolebinding patcher --role=patcher --user=patcher").succeeds();
    let command = json!(["/worker/drain", "forged", ""]);
    let hook =
        json!({"delay": "0s", "exec": {"command": command, "cancel": {"command": command}}}).to_string();
    let forged =
        json!({"metadata": {"annotations": {OVERRIDES: hook, "holdfast.dev/pre-delete-effective": hook}}});
    let patcher = s.acting_as("patcher", &[]);
    eventually("it may patch", || patcher.try_patch(&deleted, forged.clone()).having(200))
        .warning("exec: only a profile");
    patcher.patch(&cancelled, Object(forged).annotated("holdfast.dev/cancel", r#"{"exec":true}"#).0);

    s.cli(&format!("try {deleted}")).exits(2).saying("exec: only a profile");
    s.cli(&format!("delete {deleted} --strict")).succeeds();

    assert_eq!(Journal::wait_for(s, &deleted, "SIGTERM").after("call: "), ["termination"]);
    assert_eq!(Journal::of(s, &cancelled).after("call: "), [""; 0]);
}

fn example(manifest: &str) -> Object {
    let image = container()["image"].as_str().unwrap().to_owned();
    Object(serde_saphyr::from_str(&manifest.replace("busybox:1.37", &image)).unwrap())
}

fn the_jobs_example_writes_its_checkpoint(s: &Site) {
    let job = example(JOB_EXAMPLE);
    s.kubectl_on("apply", &job).succeeds().not_saying("Warning");
    let pod = s.wait_for_pod_of(&job);
    let log = s.command(Tool::Kubectl).words(&format!("logs --follow {pod}")).start();
    log.wait_for_output("frame began");

    s.try_evict(&pod).refused(429);

    let log = log.finish().stdout;
    assert!(log.ends_with("frame done\nSIGTERM\n"), "{log}");
    s.delete(&job);
}

fn the_operators_example_hands_its_sessions_over(s: &Site) {
    let broker = example(OPERATOR_EXAMPLE);
    s.kubectl_on("apply", &broker).succeeds().not_saying("Warning");
    s.wait_until(&broker, "is Ready", Object::is_ready);
    s.kubectl_on("apply", &broker).succeeds();
    let log = s.command(Tool::Kubectl).words(&format!("logs --follow {broker}")).start();
    log.wait_for_output("serving");

    s.cli(&format!("delete {broker} --strict")).succeeds();

    assert_eq!(log.finish().stdout, "serving\nsessions handed over\nSIGTERM\n");
}

/// A bare pod, a Job's pod and a custom resource's pod, which have the label `story: STORY`.
fn one_of_each(s: &Site, story: &str, job: u64, owners: &Owners) -> Vec<Object> {
    let job_name = format!("{story}-job");
    let job_template = Object(template(s, &job_name, job)).with(json!({"spec": {"restartPolicy": "Never"}}));
    let objects = [
        pod(s, &format!("{story}-bare"), job),
        owned(pod(s, &format!("{story}-owned"), job), &owners.broker),
        Object::new(JOB, &job_name).with(json!({"spec": {"backoffLimit": 0, "template": job_template.0}})),
    ];
    side_by_side(objects, |object| s.label(&start(s, &object, 1)[0], "story", story))
}

fn drain(story: &str) -> String {
    format!("drain {} --force --pod-selector story={story} {TIMEOUT}", NODE.object().name())
}

fn an_uncordon_calls_cancel(s: &Site, owners: &Owners) {
    let pods = one_of_each(s, "aborted", 600, owners);
    let drain = s.command(Tool::Kubectl).words(&drain("aborted")).start();
    pods.iter().for_each(|pod| _ = Journal::wait_for(s, pod, "call: eviction"));

    drop(drain);
    s.kubectl(&format!("uncordon {}", NODE.object().name())).succeeds();

    for pod in &pods {
        Journal::wait_for(s, pod, "cancel");
        s.wait_until(pod, "is not held", |pod| pod.label(STATE).is_none());
        s.assert_undisturbed(pod);
    }
}

fn a_drain_waits_for_each_job(s: &Site, owners: &Owners) {
    let mut pods = one_of_each(s, "drained", 4, owners);
    let replicas = start(s, &replica_set(s, "rolled", 2, &owners.rollout), 2);
    pods.push(s.label(&replicas[0], "story", "drained"));

    s.kubectl(&drain("drained")).succeeds().saying("[PodHeld]");

    pods.iter().for_each(|pod| assert_job_is_kept(s, pod, &["eviction", "termination"]));
    s.assert_undisturbed(&replicas[1]);
    s.kubectl(&format!("uncordon {}", NODE.object().name())).succeeds();
}

fn an_opt_out_and_an_uninstall_take_a_profiles_command_back(s: &Site) {
    let pods = side_by_side(["opted-out", "uninstalled"], |name| {
        let manifest = pod(s, name, 600).labelled(OPT_IN, "command").annotated(OVERRIDES, "{}");
        let pod = start(s, &manifest, 1).remove(0);
        s.try_delete(&pod).refused(429);
        Journal::wait_for(s, &pod, "call: delete");
        pod
    });

    s.label(&pods[0], OPT_IN, None);
    Journal::wait_for(s, &pods[0], "cancel");
    s.uninstall().succeeds();

    assert!(Journal::of(s, &pods[1]).time_of("cancel").is_some());
    for pod in &pods {
        let stored = s.get(pod);
        assert!(
            stored.label(STATE).is_none() && stored.annotation("holdfast.dev/pre-delete-effective").is_none()
        );
        s.assert_undisturbed(pod);
    }
}
