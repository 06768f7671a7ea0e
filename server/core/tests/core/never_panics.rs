//! Sound objects with random fields replaced by awkward values, put through every way into the core.

use std::collections::BTreeSet;

use fastrand::Rng;
use holdfast_core::admission::{Review, Route};
use holdfast_core::engine::Subject;
use holdfast_core::hooks::{self, Memory};
use holdfast_core::k8s::object::Resource;
use serde_json::{Value, json};

use crate::world::{CONTROLLER, World, create, delete, evict, node, object, owned_by, pod, read, update};

fn samples() -> Vec<Value> {
    let selector = json!({"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "NotIn", "values": ["d"]}]});
    let term = json!({"matchExpressions": [{"key": "size", "operator": "Gt", "values": ["1"]}]});
    let spec = json!({
        "nodeName": "n1",
        "containers": [{"ports": [{"name": "admin", "containerPort": 80}]}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
    });
    let set = object(
        "apps/v1",
        "DaemonSet",
        "agent",
        json!({
            "metadata": {"labels": {"holdfast.dev/pre-delete": "default"}, "annotations": {"holdfast.dev/pre-delete-overrides": "http: {port: admin}"}},
            "spec": {"selector": selector, "minReadySeconds": 1, "template": {"spec": spec}, "updateStrategy": {"rollingUpdate": {"maxUnavailable": "50%"}}},
            "status": {"desiredNumberScheduled": 2, "currentNumberScheduled": 1, "numberMisscheduled": 1},
        }),
    );
    let stateful = object(
        "apps/v1",
        "StatefulSet",
        "db",
        json!({
            "spec": {"replicas": 1, "ordinals": {"start": 0}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]},
        }),
    );
    let hold = r#"{"version":1,"requestedBy":"a","via":"delete","since":"2030-01-01T11:59:00Z","deadline":"2030-01-01T12:01:00Z","waitingFor":"turn"}"#;
    let hooked = pod(
        "hooked",
        json!({"spec": spec, "metadata": {
            "labels": {"a": "b", "holdfast.dev/hooked": "true", "holdfast.dev/state": "DeleteRequested"},
            "annotations": {"holdfast.dev/hold": hold},
            "ownerReferences": owned_by(&set),
        }}),
    );
    let stuck = pod(
        "db-0",
        json!({"spec": spec, "status": {"phase": "Pending", "startTime": "2030-01-01T00:00:00Z"}, "metadata": {
            "creationTimestamp": "2030-01-01T00:00:00Z",
            "labels": {"holdfast.dev/protect": "true"},
            "annotations": {"holdfast.dev/protect-until": "2031-01-01", "holdfast.dev/protect-reason": "a"},
            "ownerReferences": owned_by(&stateful),
        }}),
    );
    let job =
        |spec| object("operations.kubeedge.io/v1alpha2", "NodeUpgradeJob", "job", json!({"spec": spec}));
    let by_name = job(json!({"nodeNames": ["n1", "n2"], "image": "a/b:c"}));
    let by_selector = job(json!({"labelSelector": selector, "failureTolerate": "0.5"}));
    vec![node("n1", json!({"size": "2", "a": "b"}), true), set, stateful, hooked, stuck, by_name, by_selector]
}

fn damage(value: &mut Value, random: &mut Rng) {
    let count = value.as_object().map(|fields| fields.len()).or(value.as_array().map(Vec::len)).unwrap_or(0);
    match value {
        Value::Object(fields) if count > 0 && random.u8(..10) > 0 => {
            damage(fields.values_mut().nth(random.usize(..count)).expect("a field"), random);
        }
        Value::Array(items) if count > 0 && random.u8(..10) > 0 => {
            damage(&mut items[random.usize(..count)], random)
        }
        _ => {
            let awkward = json!([
                null,
                true,
                -1,
                0,
                u64::MAX,
                i64::MAX,
                1e308,
                [],
                {},
                [[]],
                "",
                "é\n\u{1b}[2J\u{202e}",
                "../..",
                "-",
                "18446744073709551615%",
                "9999-12-30T22:00:00Z",
                "-009999-01-02T01:59:59Z",
                "delay: 100000d",
                "é".repeat(300),
            ]);
            *value = awkward[random.usize(..awkward.as_array().map_or(0, Vec::len))].clone();
        }
    }
}

#[test]
fn no_input_makes_the_core_panic_or_breaks_a_line() {
    let (mut random, samples, mut found) = (Rng::with_seed(1), samples(), BTreeSet::new());
    for _ in 0..500 {
        let mut objects = samples.clone();
        let index = random.usize(..objects.len());
        for _ in 0..random.usize(1..5) {
            damage(&mut objects[index][["metadata", "spec", "status"][random.usize(..3)]], &mut random);
        }
        let (new, old) = (&objects[index], &samples[index]);
        let world = World::new("protect: {maxDuration: 100000d}", &objects);
        let mut findings = Vec::new();

        for mut review in [
            create(new),
            update(old, new),
            update(new, old),
            delete(new, "a"),
            delete(new, CONTROLLER),
            evict(new, "a"),
        ] {
            if random.u8(..8) == 0 {
                damage(&mut review, &mut random);
            }
            let Ok(review) = Review::parse(review.to_string().as_bytes()) else { continue };
            for route in [Route::Validate, Route::Mutate] {
                let decision = world.snapshot.settle(|facts| review.decide(route, world.context(facts)));
                let answer: Value = serde_json::from_slice(&review.answer(&decision)).unwrap();
                assert_eq!(answer["response"]["uid"], review.uid);
                findings.extend(decision.findings);
            }
        }
        let (_, object) = read(new);
        findings.extend(
            world
                .snapshot
                .settle(|facts| holdfast_core::decide(Subject::Existing(&object), world.context(facts)))
                .findings,
        );
        let unit = holdfast_core::k8s::object::Key::new(Resource::DaemonSet, "apps", "agent");
        let plan = world.snapshot.settle(|facts| {
            hooks::plan(&unit, &crate::world::everything(), &Memory::default(), world.context(facts))
        });
        findings.extend(plan.effects.into_iter().filter_map(|effect| effect.event));

        for finding in findings {
            assert!(
                !finding.to_string().contains(|c: char| c.is_control() || c == '\u{202e}'),
                "{finding:?}"
            );
            found.insert(finding.code);
        }
    }
    assert!(found.len() >= 15, "the damage reaches too few rules: {found:?}");
}
