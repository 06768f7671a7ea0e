//! Answers as they are on the wire.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdfast_tests::kind::DAEMON_SET;
use holdfast_tests::{Object, Standalone, json, review};

use crate::faults::{edge_node, job_naming};

/// kube-rs#1172, kube-rs#1781
#[test]
fn every_answer_has_its_envelope_and_uid_and_a_patch_is_base64() {
    let holdfast = Standalone::on_snapshot(&[edge_node("edge")], "");
    let response = |route, review: Object| {
        let reply = holdfast.post(route, review.0.to_string());
        let answer = reply.admitted().object();
        assert_eq!(reply.headers["content-type"], "application/json");
        let envelope = ["/apiVersion", "/kind", "/response/uid"].map(|field| answer.text(field));
        assert_eq!(envelope, ["admission.k8s.io/v1", "AdmissionReview", "review-1"]);
        answer["response"].clone()
    };
    let creating = |object: &Object| review("CREATE", object, "someone");

    let admitted = response("/validate", creating(&job_naming(&["edge"])));
    assert_eq!(admitted, json!({"uid": "review-1", "allowed": true}));

    let typo = creating(&job_naming(&["egde"]));
    let malformed = creating(&job_naming(&["edge"]).with(json!({"spec": []})));
    let unreadable = typo.clone().with(json!({"request": {"userInfo": 1}}));
    for (review, code) in [(typo, 422), (malformed, 422), (unreadable, 400)] {
        let refused = response("/validate", review);
        assert!(refused["allowed"] == false && refused["status"]["code"] == code, "{refused}");
    }

    let mut set =
        Object::new(DAEMON_SET, "agent").in_namespace("team").labelled("holdfast.dev/pre-delete", "default");
    let patched = response("/mutate", creating(&set));
    assert!(patched["allowed"] == true && patched["patchType"] == "JSONPatch", "{patched}");
    let patch = STANDARD.decode(patched["patch"].as_str().unwrap()).unwrap();
    json_patch::patch(&mut set.0, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
    assert!(set.annotation("holdfast.dev/pre-delete-effective").is_some());
}
