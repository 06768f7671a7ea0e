//! What the reports say while no replica answers.

use holdfast_core::engine::Removal;
use holdfast_core::facts::{Answer, Answers, Need, Objection, Objector, Unknown, consult};
use holdfast_core::k8s::caller::Caller;
use holdfast_core::k8s::object::Pod;
use holdfast_core::reports::availability::Availability;
use holdfast_core::reports::outage::Passage::{Fails, Passes};
use holdfast_core::reports::outage::by_default;
use holdfast_core::reports::preview::{self, Outcome};
use serde_json::{Value, json};

use crate::world::{World, merged, node, object, owned_by, pod, read};

const PROTECT: &str = "holdfast.dev/protect";

fn labelled(pod: &Value, key: &str, value: &str) -> Value {
    merged(pod.clone(), json!({"metadata": {"labels": {key: value}}}))
}

#[test]
fn by_default_guarded_pods_fail_closed() {
    let plain = pod("a", json!({}));
    let (protected, hooked) =
        (labelled(&plain, PROTECT, "true"), labelled(&plain, "holdfast.dev/hooked", "true"));
    let with = |pod: &Value, patch| merged(pod.clone(), patch);
    let policy = |pod: &Value, policy| labelled(pod, "holdfast.dev/failure-policy", policy);
    let owners = owned_by(&object("apps/v1", "DaemonSet", "agent", json!({})));
    let daemon = with(&hooked, json!({"metadata": {"ownerReferences": owners}}));
    let on_host = with(&daemon, json!({"spec": {"hostNetwork": true}}));
    let critical = with(&daemon, json!({"spec": {"priorityClassName": "system-node-critical"}}));
    let expired = with(
        &protected,
        json!({"metadata": {"annotations": {"holdfast.dev/protect-until": "2020-01-01T00:00:00Z"}}}),
    );
    let finished = with(&hooked, json!({"status": {"phase": "Succeeded"}}));
    let overridden = labelled(&plain, "holdfast.dev/hooked", "false");
    let neighbour = labelled(&pod("b", json!({})), PROTECT, "true");
    let open = json!({"metadata": {"namespace": null, "labels": {"holdfast.dev/evictions": "open"}}});
    let open = object("v1", "Namespace", "apps", open);

    // The pod that is removed comes first. The results are for a deletion, and for an eviction.
    for (case, config, objects, expected) in [
        ("plain", "", vec![&plain], [Passes, Passes]),
        ("protected", "", vec![&protected], [Fails, Fails]),
        ("protection expired", "", vec![&expired], [Fails, Passes]),
        ("hooked", "", vec![&hooked], [Fails, Fails]),
        ("hooked, profile says Ignore", "", vec![&policy(&hooked, "Ignore")], [Passes, Fails]),
        ("of a DaemonSet", "", vec![&daemon], [Fails, Passes]),
        ("on the host network", "", vec![&on_host], [Passes, Passes]),
        ("node-critical", "", vec![&critical], [Passes, Passes]),
        ("node-critical, profile says Fail", "", vec![&policy(&critical, "Fail")], [Fails, Passes]),
        ("finished", "", vec![&finished], [Passes, Passes]),
        ("plain, beside a guarded pod", "", vec![&plain, &neighbour], [Passes, Fails]),
        ("overridden, beside a guarded pod", "", vec![&overridden, &neighbour], [Passes, Fails]),
        ("in an open namespace", "", vec![&protected, &open], [Fails, Passes]),
        ("protected under warn", "mode: warn", vec![&protected], [Passes, Passes]),
        ("hooked under warn", "mode: warn", vec![&hooked], [Passes, Passes]),
        ("in an excluded namespace", "exclude: {namespaces: [apps]}", vec![&protected], [Passes, Passes]),
        ("by an exempt user", "exempt: {users: [ada]}", vec![&protected], [Passes, Passes]),
    ] {
        let world = World::new(config, &objects.iter().copied().cloned().collect::<Vec<_>>());
        let (removed, caller) = (read(objects[0]).1, &Caller::named("ada"));
        let pod = removed.view::<Pod>().unwrap();
        let passage = |is_eviction| {
            let removal = Removal { pod, caller, is_eviction };
            world.snapshot.settle(|facts| by_default(removal, world.context(facts))).unwrap()
        };
        assert_eq!([false, true].map(passage), expected, "{case}");
    }
}

#[test]
fn a_dry_run_overrules_the_defaults_and_an_assumption_is_named() {
    let protected = labelled(&pod("a", json!({})), PROTECT, "true");
    let world = World::new("", &[protected.clone(), node("n1", json!({}), true)]);
    let (removed, caller) = (read(&protected).1, &Caller::named("ada"));
    let removal = Removal { pod: removed.view().unwrap(), caller, is_eviction: true };
    let failed_call =
        r#"Internal error occurred: failed calling webhook "guarded-evictions.holdfast.dev": EOF"#;
    let failed_call = Objection { by: Objector::FailedWebhook, message: failed_call.into() };

    for (dry_run, outcome, ending) in [
        (Answer::Refused(failed_call), Outcome::Held, "fails until Holdfast is back"),
        (Answer::Objects(Vec::new()), Outcome::Admitted, "would pass though the pod is protected"),
        (Answer::Unknown(Unknown::failed("403")), Outcome::Held, "default failure policies)"),
    ] {
        let mut answers = Answers::new();
        let fate = loop {
            let (fate, needs) = consult(world.snapshot.cache(), &answers, |facts| {
                preview::removal(removal, Some(Availability::Down), world.context(facts))
            });
            if needs.is_empty() {
                break fate;
            }
            for need in needs {
                let is_dry_run = matches!(need, Need::DryRun { .. });
                let answer = if is_dry_run { dry_run.clone() } else { world.snapshot.answer(&need) };
                answers.insert(need, answer);
            }
        };
        assert_eq!((fate.outcome, fate.findings.len()), (outcome, 1), "{fate:?}");
        assert!(fate.findings[0].message.ends_with(ending), "{fate:?}");
    }
}
