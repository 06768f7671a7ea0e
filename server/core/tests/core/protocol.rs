use base64::Engine;
use holdfast_core::admission::{Review, Route};
use serde_json::{Value, json};

use crate::world::{World, create, delete, evict, merged, node, object, owned_by, parse, pod};

fn set() -> Value {
    object(
        "apps/v1",
        "DaemonSet",
        "agent",
        json!({"metadata": {"labels": {"holdfast.dev/pre-delete": "default"}}}),
    )
}

fn hooked() -> Value {
    pod(
        "hooked",
        json!({"metadata": {"labels": {"holdfast.dev/hooked": "true"}, "ownerReferences": owned_by(&set())}}),
    )
}

fn protected() -> Value {
    let reason = json!({"holdfast.dev/protect-reason": "a\nb\u{1b}[2J"});
    pod("db", json!({"metadata": {"labels": {"holdfast.dev/protect": "true"}, "annotations": reason}}))
}

fn world(config: &str) -> World {
    World::new(config, &[set(), hooked(), protected(), node("n1", json!({}), true)])
}

#[test]
fn each_refusal_has_its_code_and_any_delete_but_a_controllers_is_told_to_retry() {
    let job = object("apps.kruise.io/v1beta1", "ImagePullJob", "job", json!({}));
    let dry_run = json!({"request": {"dryRun": true}});
    for (review, code, retry) in [
        (create(&job), 422, None),
        (delete(&protected(), "operator"), 403, None),
        (evict(&protected(), "operator"), 429, None),
        (delete(&hooked(), "operator"), 429, Some(3)),
        (merged(delete(&hooked(), "operator"), dry_run), 429, None),
        (delete(&hooked(), "system:serviceaccount:tools:bot"), 429, Some(3)),
        (delete(&hooked(), "system:admin"), 429, Some(3)),
        (delete(&hooked(), "system:serviceaccount:kube-system:job-controller"), 429, None),
        (delete(&hooked(), "system:serviceaccount:kruise-system:kruise-manager"), 429, None),
        (evict(&hooked(), "operator"), 429, None),
    ] {
        let answer = world("").answer(Route::Validate, &review);
        assert_eq!(
            (&answer["apiVersion"], &answer["kind"]),
            (&json!("admission.k8s.io/v1"), &json!("AdmissionReview"))
        );
        let response = &answer["response"];
        assert_eq!((&response["uid"], &response["allowed"]), (&json!("review-1"), &json!(false)));
        assert_eq!(
            (&response["status"]["code"], &response["status"]["details"]["retryAfterSeconds"]),
            (&json!(code), &json!(retry))
        );
    }
}

#[test]
fn a_patch_is_base64_and_comes_only_from_mutate() {
    let response = world("").answer(Route::Mutate, &create(&set()))["response"].take();
    let patch =
        base64::engine::general_purpose::STANDARD.decode(response["patch"].as_str().unwrap()).unwrap();
    assert_eq!(
        (&response["patchType"], &serde_json::from_slice::<Value>(&patch).unwrap()[0]["op"]),
        (&json!("JSONPatch"), &json!("add"))
    );
    let admitted = json!({"uid": "review-1", "allowed": true});
    assert_eq!(world("").answer(Route::Validate, &create(&set()))["response"], admitted);
    assert_eq!(world("").answer(Route::Mutate, &delete(&protected(), "operator"))["response"], admitted);
    assert_eq!(
        world("").answer(Route::Validate, &create(&object("v1", "Secret", "s", json!({}))))["response"],
        admitted
    );
}

#[test]
fn each_mode_goes_one_step_further() {
    for (mode, allowed, warnings, audit) in [
        ("disabled", true, 0, json!(null)),
        ("audit", true, 0, json!({"audit": "PodProtected"})),
        ("warn", true, 1, json!({"warn": "PodProtected"})),
        ("enforce", false, 0, json!({"enforce": "PodProtected"})),
    ] {
        let answer = world(&format!("protect: {{mode: {mode}}}"))
            .answer(Route::Validate, &delete(&protected(), "operator"));
        let response = &answer["response"];
        let shown = response["warnings"].as_array().cloned().unwrap_or_default();
        assert_eq!(
            (&response["allowed"], shown.len(), &response["auditAnnotations"]),
            (&json!(allowed), warnings, &audit)
        );
        // The API server drops a warning that holds a control character.
        assert!(shown.iter().all(|warning| !warning.as_str().unwrap().contains(char::is_control)));
    }
}

#[test]
fn a_dry_run_gets_the_verdict_and_no_write_wherever_it_says_so() {
    let real = evict(&hooked(), "operator");
    assert_eq!(world("").validate(&real).effects.len(), 1);
    for flag in [json!({"dryRun": true}), json!({"object": {"deleteOptions": {"dryRun": ["All"]}}})] {
        let decision = world("").validate(&merged(real.clone(), json!({"request": flag})));
        assert_eq!((decision.refusal().is_some(), decision.effects.len()), (true, 0));
    }
}

#[test]
fn the_order_of_fields_does_not_matter() {
    let review = delete(&protected(), "operator");
    let fields =
        review["request"].as_object().unwrap().iter().rev().map(|(key, value)| format!("\"{key}\":{value}"));
    let reversed = format!(
        r#"{{"request":{{{}}},"apiVersion":"admission.k8s.io/v1"}}"#,
        fields.collect::<Vec<_>>().join(",")
    );
    assert_eq!(Review::parse(reversed.as_bytes()).unwrap(), parse(&review));
}

#[test]
fn what_is_not_a_review_is_answered_in_the_protocol_if_it_has_a_uid() {
    let damaged = merged(create(&set()), json!({"request": {"userInfo": 7}})).to_string();
    let answer: Value =
        serde_json::from_slice(&Review::parse(damaged.as_bytes()).unwrap_err().answer().unwrap()).unwrap();
    assert_eq!(
        (&answer["response"]["uid"], &answer["response"]["status"]["code"]),
        (&json!("review-1"), &json!(400))
    );
    for body in [&b""[..], b"{}", b"\xff", br#"{"apiVersion":"admission.k8s.io/v1","request":{}}"#] {
        assert_eq!(Review::parse(body).unwrap_err().answer(), None);
    }
}
