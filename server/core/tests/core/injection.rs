use fastrand::Rng;
use holdfast_core::admission::Route;
use holdfast_core::engine::Write;
use holdfast_core::hooks::erase;
use holdfast_core::k8s::names::{EFFECTIVE, HOOKED, OVERRIDES, PRE_DELETE};
use json_patch::PatchOperation;
use serde_json::{Value, json};

use crate::world::{World, codes, create, merged, object, owned_by, pod, read, update};

const CONFIG: &str = "preDelete: {profiles: {quiet: {}, stubborn: {onTimeout: hold, timeout: 2h}}}";

fn set(profile: &str, overrides: Option<&str>) -> Value {
    let annotations = overrides.map(|text| json!({OVERRIDES: text}));
    object(
        "apps/v1",
        "DaemonSet",
        "agent",
        json!({"metadata": {"labels": {PRE_DELETE: profile}, "annotations": annotations}}),
    )
}

fn patched(object: &Value, edits: &[PatchOperation]) -> Value {
    let mut object = object.clone();
    json_patch::patch(&mut object, edits).expect("a patch that applies");
    object
}

/// Whether all of `part` is in `whole`, unchanged.
fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(part), _) => part.iter().all(|(key, value)| is_within(value, &whole[key])),
        (Value::Array(part), Value::Array(whole)) => whole.starts_with(part),
        _ => part == whole,
    }
}

#[test]
fn overrides_are_checked() {
    for (profile, overrides, expected) in [
        ("default", "delay: 1s\ntimeout: 1h", ""),
        ("default", r#"{"markPodNotReady": null}"#, ""),
        ("default", "", ""),
        ("default", "dealy: 1s", "InvalidOverrides!"),
        ("default", "[1]", "InvalidOverrides!"),
        ("default", "timeout: 61m", "InvalidOverrides!"),
        ("default", "abandonAfter: 2d", "InvalidOverrides!"),
        ("default", "maxConcurrent: 0", "InvalidOverrides!"),
        ("default", "onTimeout: hold", "InvalidOverrides!"),
        ("stubborn", "delay: 1s", ""),
        ("default", "http: {port: admin}", "UndeclaredPort!"),
        ("default", "timeout: 5s", "DelayExceedsTimeout"),
        ("typo", "", "UnknownProfile!"),
        ("disabled", "dealy: 1s", ""),
    ] {
        let decision = World::new(CONFIG, &[]).decide(Route::Mutate, &create(&set(profile, Some(overrides))));
        assert_eq!(codes(&decision), expected, "{profile} {overrides}");
    }
}

#[test]
fn a_profile_that_has_gone_leaves_the_stored_hook_and_not_the_one_that_the_request_claims() {
    let new = set("quiet", None);
    let stored = patched(&new, &World::new(CONFIG, &[]).decide(Route::Mutate, &create(&new)).edits);
    let forged =
        merged(stored.clone(), json!({"metadata": {"annotations": {EFFECTIVE: r#"{"onTimeout":"hold"}"#}}}));
    let decision = World::new("", &[]).decide(Route::Mutate, &update(&stored, &forged));
    assert_eq!((codes(&decision).as_str(), patched(&forged, &decision.edits)), ("UnknownProfile", stored));
}

#[test]
fn an_authors_false_stays_after_kruise_has_dropped_it() {
    let mark = |value| json!({"spec": {"lifecycle": {"preDelete": {"markPodNotReady": value}}}});
    let set = merged(
        merged(set("default", None), json!({"apiVersion": "apps.kruise.io/v1beta1"})),
        mark(json!(false)),
    );
    let edits = |set: &Value| World::new("", &[]).decide(Route::Mutate, &create(set)).edits;
    assert_eq!(edits(&merged(patched(&set, &edits(&set)), mark(Value::Null))), []);
}

#[test]
fn an_author_cannot_supply_the_last_effective_hook() {
    let old = set("disabled", Some("dealy: 1s"));
    let new = set("default", Some("dealy: 1s"));
    let forged =
        merged(new.clone(), json!({"metadata": {"annotations": {EFFECTIVE: r#"{"onTimeout":"hold"}"#}}}));
    assert_eq!(
        patched(&forged, &World::new("", &[]).decide(Route::Mutate, &update(&old, &forged)).edits),
        new
    );
}

#[test]
fn opting_in_warns_once_that_running_pods_get_no_gate() {
    let running = |profile| merged(set(profile, None), json!({"status": {"currentNumberScheduled": 2}}));
    let decide = |old: &Value, new: &Value| World::new(CONFIG, &[]).decide(Route::Mutate, &update(old, new));
    let opting_in = decide(&running("disabled"), &running("default"));
    let stored = patched(&running("default"), &opting_in.edits);
    assert_eq!(codes(&opting_in), "GateMissing");
    assert_eq!(codes(&decide(&stored, &stored)), "");
    assert_eq!(codes(&decide(&running("disabled"), &running("quiet"))), "");
}

fn any_daemon_set(random: &mut Rng) -> Value {
    let mut maybe = |value: Value| if random.bool() { value } else { Value::Null };
    let pre_delete = json!({
        "labelsHandler": maybe(json!({"example.com/a~b": "true"})),
        "finalizersHandler": maybe(json!(["example.com/flush"])),
        "markPodNotReady": maybe(json!(false)),
    });
    let pre_delete = merged(maybe(json!({"markPodNotReady": true})), pre_delete);
    let lifecycle = json!({"preDelete": maybe(pre_delete), "preNormal": maybe(json!({}))});
    let rest = json!({
        "apiVersion": "apps.kruise.io/v1beta1",
        "metadata": {"annotations": maybe(json!({"team": "a"}))},
        "spec": {"lifecycle": maybe(lifecycle), "template": {"spec": {"future": [1]}}},
    });
    let overrides = ["markPodNotReady: false", "delay: 1s"].get(random.usize(..4)).copied();
    let set = merged(set(["default", "quiet"][random.usize(..2)], overrides), rest);
    if random.u8(..4) == 0 {
        merged(set, json!({"apiVersion": "apps/v1", "spec": {"lifecycle": null}}))
    } else {
        set
    }
}

/// An empty map means the same as none.
fn pruned(value: &Value) -> Value {
    let Value::Object(fields) = value else { return value.clone() };
    fields
        .iter()
        .map(|(key, value)| (key.clone(), pruned(value)))
        .filter(|(_, value)| *value != json!({}))
        .collect()
}

#[test]
fn a_patch_applies_only_adds_is_idempotent_and_can_be_undone() {
    let mut random = Rng::with_seed(1);
    for _ in 0..1000 {
        let set = any_daemon_set(&mut random);
        let gates = [json!(null), json!([]), json!([{"conditionType": "other"}])][random.usize(..3)].clone();
        let labels = [json!(null), json!({}), json!({"app": "a"}), json!({HOOKED: "false"})]
            [random.usize(..4)]
        .clone();
        let pod = pod(
            "p",
            json!({"metadata": {"labels": labels, "ownerReferences": owned_by(&set)}, "spec": {"readinessGates": gates}}),
        );
        let world = World::new(CONFIG, std::slice::from_ref(&set));

        for original in [&set, &pod] {
            let edits = world.decide(Route::Mutate, &create(original)).edits;
            let injected = patched(original, &edits);
            assert!(edits.iter().all(|edit| matches!(edit, PatchOperation::Add(_))), "{edits:?}");
            assert!(is_within(original, &injected), "{original} {injected}");
            assert_eq!(injected["spec"]["template"], original["spec"]["template"]);
            assert_eq!(world.decide(Route::Mutate, &create(&injected)).edits, [], "{injected}");
        }

        let injected = patched(&set, &world.decide(Route::Mutate, &create(&set)).edits);
        let Some(Write::Patch(undo)) = erase(&read(&injected).1, None).map(|effect| effect.write) else {
            panic!("nothing to undo in {injected}");
        };
        assert_eq!(pruned(&patched(&injected, &undo)), pruned(&set));
    }
}
