//! Single plans for clusters that the checker does not reach.

use holdfast_core::admission::Route;
use holdfast_core::engine::Write;
use holdfast_core::facts::{Answers, consult};
use holdfast_core::hooks::{self, Memory};
use holdfast_core::k8s::names::{EFFECTIVE, HOLD, HOOKED, PRE_DELETE, STATE};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::world::{World, codes, delete, everything, merged, node, object, owned_by, parse, pod, read};

fn daemon_set(rest: Value) -> Value {
    let metadata = json!({"labels": {PRE_DELETE: "default"}, "annotations": {EFFECTIVE: "{}"}});
    merged(object("apps/v1", "DaemonSet", "agent", json!({"metadata": metadata})), rest)
}

fn newer_revision(set: &Value) -> Value {
    let metadata = json!({"labels": {"controller-revision-hash": "new"}, "ownerReferences": owned_by(set)});
    object("apps/v1", "ControllerRevision", "agent-new", json!({"metadata": metadata, "revision": 2}))
}

fn requested(set: &Value, number: usize, via: &str) -> Value {
    let hold = json!({
        "version": 1, "requestedBy": "a", "via": via, "waitingFor": "turn",
        "since": "2030-01-01T11:59:00Z", "deadline": (via != "controller").then_some("2030-01-01T12:04:00Z"),
    });
    let metadata = json!({
        "labels": {HOOKED: "true", STATE: "DeleteRequested"},
        "annotations": {HOLD: hold.to_string()},
        "ownerReferences": owned_by(set),
    });
    pod(&format!("agent-{number}"), json!({"metadata": metadata, "spec": {"nodeName": format!("n{number}")}}))
}

/// The values that the plan for the first object writes to pods, and how many live reads it took.
fn planned(objects: &[Value]) -> (Vec<String>, usize) {
    let (world, (resource, set), mut answers) = (World::new("", objects), read(&objects[0]), Answers::new());
    let unit = set.meta().key(resource);
    loop {
        let (plan, needs) = consult(world.snapshot.cache(), &answers, |facts| {
            hooks::plan(&unit, &everything(), &Memory::default(), world.context(facts))
        });
        if needs.is_empty() {
            let values = plan.effects.into_iter().flat_map(|effect| match effect.write {
                Write::EditPod(edit) => [edit.labels, edit.annotations].concat(),
                _ => Vec::new(),
            });
            return (values.filter_map(|(_, value)| value).collect(), answers.len());
        }
        answers.extend(needs.into_iter().map(|need| (need.clone(), world.snapshot.answer(&need))));
    }
}

fn started(values: &[String]) -> usize {
    values.iter().filter(|value| *value == "PreparingDelete").count()
}

#[test]
fn pods_on_nodes_that_take_no_new_pod_do_not_widen_the_budget() {
    // Three nodes should run a pod. The third has none, unless the controller ignores its taint.
    let set = daemon_set(json!({"status": {"desiredNumberScheduled": 3}}));
    for (taint, expected) in [("example.com/leaving", 0), ("node.kubernetes.io/unschedulable", 1)] {
        let taints = json!({"spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]}});
        let nodes = [
            node("n0", json!({}), true),
            node("n1", json!({}), true),
            merged(node("n2", json!({}), true), taints),
        ];
        let pods = (0..3).map(|number| requested(&set, number, "controller"));
        let objects: Vec<_> =
            [set.clone(), newer_revision(&set)].into_iter().chain(nodes).chain(pods).collect();
        assert_eq!(started(&planned(&objects).0), expected, "{taint}");
    }
}

#[test]
fn hundreds_of_nodes_that_stop_matching_start_their_hooks_within_a_bounded_number_of_reads() {
    let set = daemon_set(json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "other"}}}}}));
    let nodes = (0..300).map(|number| node(&format!("n{number}"), json!({}), true));
    let pods = (0..300).map(|number| requested(&set, number, "controller"));
    let (values, reads) = planned(&[set.clone()].into_iter().chain(nodes).chain(pods).collect::<Vec<_>>());
    assert_eq!(started(&values), 64);
    assert!(reads < 140, "{reads}");
}

#[test]
fn an_eviction_that_a_budget_blocks_does_not_hold_up_a_rollout() {
    let set = daemon_set(json!({"status": {"desiredNumberScheduled": 1}}));
    let full = json!({"spec": {"selector": {}, "minAvailable": 1}, "status": {"desiredHealthy": 1}});
    let budget = object("policy/v1", "PodDisruptionBudget", "all", full);
    let mut objects = vec![set.clone(), budget, node("n0", json!({}), true), requested(&set, 0, "eviction")];
    assert!(planned(&objects).0[0].contains(r#""waitingFor":"disruptionBudget""#));
    objects.push(newer_revision(&set));
    assert!(planned(&objects).0[0].contains(r#""via":"controller""#));
}

#[test]
fn what_a_later_version_wrote_in_a_hold_is_written_back() {
    let set = daemon_set(json!({}));
    let mut pod = requested(&set, 0, "migration");
    let hold = &mut pod["metadata"]["annotations"][HOLD];
    *hold = hold.as_str().unwrap().replacen('{', r#"{"reason":"migration","#, 1).into();
    let (values, _) = planned(&[set, pod, node("n0", json!({}), true)]);
    assert_eq!(values[0], "PreparingDelete");
    assert!(
        values[1].contains(r#""via":"migration""#) && values[1].contains(r#""reason":"migration""#),
        "{values:?}"
    );
}

#[test]
fn a_failed_pod_that_kruise_has_marked_is_released() {
    let set = daemon_set(json!({"apiVersion": "apps.kruise.io/v1beta1"}));
    let labels = json!({HOOKED: "true", "lifecycle.apps.kruise.io/state": "PreparingDelete"});
    let failed = pod(
        "a",
        json!({"metadata": {"labels": labels, "ownerReferences": owned_by(&set)}, "status": {"phase": "Failed"}}),
    );
    assert_eq!(planned(&[set, failed, node("n1", json!({}), true)]).0, ["false"]);
}

#[test]
fn a_hold_ends_at_its_deadline_though_a_finalizer_keeps_its_deleted_workload() {
    let set = daemon_set(json!({"metadata": {"deletionTimestamp": "2030-01-01T11:00:00Z"}}));
    let (resource, unit) = read(&set);
    let mut world = World::new("", &[set.clone(), requested(&set, 0, "eviction")]);
    let plan = |world: &World| {
        let unit = unit.meta().key(resource);
        world
            .snapshot
            .settle(|facts| hooks::plan(&unit, &everything(), &Memory::default(), world.context(facts)))
    };

    let early = plan(&world);
    assert_eq!((early.effects.len(), early.recheck), (0, "2030-01-01T12:04:00Z".parse().ok()));

    world.now = early.recheck.unwrap();
    let Write::EditPod(edit) = plan(&world).effects.remove(0).write else { panic!("not an edit") };
    assert!(edit.labels.contains(&(STATE, None)) && edit.annotations.contains(&(HOLD, None)), "{edit:?}");
}

#[test]
fn a_replacement_is_adopted_in_a_surge_though_its_daemon_set_does_not_count_it() {
    let set = daemon_set(json!({
        "spec": {"selector": {}, "updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}},
        "status": {"desiredNumberScheduled": 1, "currentNumberScheduled": 1},
    }));
    let unmarked =
        pod("new", json!({"metadata": {"ownerReferences": owned_by(&set)}, "spec": {"nodeName": "n0"}}));
    let old = requested(&set, 0, "delete");
    let (values, _) = planned(&[set, old, unmarked, node("n0", json!({}), true)]);
    assert_eq!(values.iter().filter(|value| *value == "true").count(), 1, "{values:?}");
}

#[test]
fn a_write_that_keeps_failing_goes_after_the_others() {
    let set = daemon_set(json!({}));
    let (resource, unit) = read(&set);
    let nodes = (0..2).map(|number| node(&format!("n{number}"), json!({}), true));
    let pods = (0..2).map(|number| requested(&set, number, "eviction"));
    let mut world = World::new("", &[set.clone()].into_iter().chain(nodes).chain(pods).collect::<Vec<_>>());
    world.now += SignedDuration::from_mins(5);
    let mut cache = world.snapshot.cache().clone();
    cache.failed_writes.note_failure("uid-agent-0", "timed out", false, world.now);

    let plan = world.snapshot.settle_behind(&cache, |facts| {
        hooks::plan(&unit.meta().key(resource), &everything(), &Memory::default(), world.context(facts))
    });

    let order: Vec<_> = plan.effects.iter().map(|effect| &effect.target.uid).collect();
    assert_eq!(order[order.len() - 2..], ["uid-agent-1", "uid-agent-0"]);
}

#[test]
fn a_caller_that_backs_off_is_admitted_once_writes_have_failed_for_as_long_as_the_hook_may_take() {
    let set = daemon_set(json!({}));
    let pod = pod("a", json!({"metadata": {"labels": {HOOKED: "true"}, "ownerReferences": owned_by(&set)}}));
    let world = World::new("", &[set, pod.clone(), node("n1", json!({}), true)]);
    let review = parse(&delete(&pod, "operator"));

    for (minutes_ago, expected) in [([6, 2], "PodHeld!"), ([7, 2], "HoldNotRecorded"), ([26, 21], "PodHeld!")]
    {
        let mut cache = world.snapshot.cache().clone();
        for time in minutes_ago.map(|minutes| world.now - SignedDuration::from_mins(minutes)) {
            cache.failed_writes.note_failure("uid-a", "timed out", false, time);
        }
        let decision = world
            .snapshot
            .settle_behind(&cache, |facts| review.decide(Route::Validate, world.context(facts)));
        assert_eq!(codes(&decision), expected, "{minutes_ago:?}");
    }
}
